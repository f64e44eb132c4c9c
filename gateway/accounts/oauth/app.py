"""What one account needs to talk to its OAuth server."""

import shlex
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gateway.accounts.providers import OAuthServer
from gateway.errors import Code, GatewayError
from gateway.secret import Secret


@dataclass(frozen=True, slots=True)
class OAuthApp:
    account: str
    user: str
    server: OAuthServer
    client_id: str
    client_secret: Secret | None
    token_file: Path
    tls: ssl.SSLContext
    timeout: float

    def sign_in_needed(self, why: str) -> GatewayError:
        command = shlex.join(["mail-gateway", "login", self.account])
        return GatewayError(Code.AUTH_FAILED, f"Account {self.account}: {why}. In a terminal, run `{command}`.")


def default_token_file(user: str) -> Path:
    """Where a login's tokens are kept. It is named after the login, as two accounts files may use the same id."""
    import platformdirs

    return platformdirs.user_data_path("mail-gateway", appauthor=False) / "tokens" / f"{quote(user.lower(), '@')}.json"
