"""npm's `oidc-provider` as the company's identity provider, and the Dovecot settings that trust it."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx2
import playwright
from filelock import FileLock

from tests.servers.background import find_program
from tests.servers.ports import LOOPBACK, free_port
from tests.support.gateway import Program

SOURCE = Path(__file__).with_name("oidc")
INSTALLED = Path(__file__).parents[2] / ".cache" / "oidc"
NODE = Path(playwright.__file__).with_name("driver") / "node"  # Debian's is too old for the provider
CLIENT_ID, CLIENT_SECRET = "gateway", "secret-of-the-gateway"


class OidcProvider(Program):
    def __init__(self):
        port = free_port()
        self.issuer = f"http://{LOOPBACK}:{port}"
        # A native client may return to any port of loopback, so every gateway of a test run can be this one client.
        uris = [f"http://{LOOPBACK}/sso/callback"]
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "redirect_uris": uris}
        super().__init__([NODE, _install(), json.dumps({"port": port, "client": client})])
        self.await_port(port)
        self.gateway_env = {
            "MAIL_SIGN_IN": "sso",
            "MAIL_SSO_ISSUER": self.issuer,
            "MAIL_SSO_CLIENT_ID": CLIENT_ID,
            "MAIL_SSO_CLIENT_SECRET": CLIENT_SECRET,
            "MAIL_SSO_SCOPE": "mail",
        }

    def control(self, user, **changes):
        """Returns the user's `refreshes` and latest `token`, after any of these changes:

        lifetime  the `expires_in` of their next access tokens, which last an hour all the same
        claims    to add to theirs
        revoke    "token" for the latest access token; "grant" for the refresh token too
        down      while true, the token endpoint answers 503
        """
        change = {"login": user.address, **changes}
        return httpx2.post(f"{self.issuer}/control", json=change, trust_env=False, verify=False).json()

    def dovecot_passdb(self, folder):
        """Dovecot's `oauth2` passdb, which asks this provider about each token. Dovecot must reach `folder`."""
        settings = {
            "introspection_mode": "post",
            "introspection_url": f"{self.issuer}/token/introspection",
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "username_attribute": "sub",
            "active_attribute": "active",
            "active_value": "true",
        }
        (folder / "oauth2.conf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        return f"driver = oauth2\n  args = {folder}/oauth2.conf"


def _install():
    """Installs the locked versions, unless they are there. npm uses the caller's own registry settings."""
    INSTALLED.mkdir(parents=True, exist_ok=True)
    wanted, done = (SOURCE / "package-lock.json").read_text(), INSTALLED / "installed.json"
    with FileLock(INSTALLED / "lock"):
        shutil.copytree(SOURCE, INSTALLED, dirs_exist_ok=True)  # Node looks for packages beside the script
        if not done.exists() or done.read_text() != wanted:
            quietly = ("--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")
            subprocess.run([find_program("npm"), "ci", *quietly], cwd=INSTALLED, check=True)
            done.write_text(wanted)
    return INSTALLED / "provider.mjs"
