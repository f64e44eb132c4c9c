"""Every flag, declared once. The command line and the `MAIL_*` variables are made from this."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from gateway.address import Address, AllowList
from gateway.secret import Secret
from gateway.settings import values as v
from gateway.settings.endpoint import ServerChoice, is_loopback

MEGABYTE = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Environment:
    """What has a variable but no flag: the environment's own login, its servers and the tokens."""

    user: str | None = None
    password: Secret | None = None
    oauth_token: Secret | None = None
    sender: Address | None = None
    imap: ServerChoice = field(default_factory=ServerChoice)
    smtp: ServerChoice = field(default_factory=ServerChoice)
    smtp_user: str | None = None
    smtp_password: Secret | None = None
    auth_token: Secret | None = None
    gate_token: Secret | None = None
    state_key: Secret | None = None
    run_key: Secret = field(default_factory=lambda: Secret(secrets.token_hex(32)), compare=False)
    """No variable, but made anew at each start. All --workers get it, and it is never written down."""
    sso_client_secret: Secret | None = None


def _flag(default: Any, placeholder: str, description: str, *, secret: bool = False) -> Any:
    return Field(default, title=placeholder, description=description, repr=not secret)


class Rights(BaseModel):
    """What one user may do. Each field is a flag, which sets everyone's floor, and a key of a rule in --policy."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    allow_send: v.Switch = _flag(False, "", "Let send deliver mail, to --send-allow only.")
    send_allow: v.Recipients = _flag(AllowList(), "PATTERNS", "Allowed recipients: ann@example.org, @example.org or *.")
    from_allow: v.Senders = _flag(AllowList(("*",)), "PATTERNS", "Allowed From addresses: the same patterns, or self.")
    allow_organize: v.Switch = _flag(False, "", "Offer organize: move, flag, trash and folders.")
    allow_delete: v.Switch = _flag(False, "", "Offer delete, which erases for good.")
    max_recipients: v.Count = _flag(25, "N", "To, Cc and Bcc together.")
    calls_per_minute: v.Rate = _flag(60, "N", "Per mailbox; 0 is no limit.")
    sends_per_hour: v.Rate = _flag(50, "N", "Per mailbox; 0 is no limit.")
    drafts_per_hour: v.Rate = _flag(100, "N", "Per mailbox; 0 is no limit.")
    removals_per_hour: v.Rate = _flag(2000, "N", "Messages trashed or erased, per mailbox; 0 is no limit.")


class Settings(Rights):
    """The checked flags and variables of one run."""

    environment: InstanceOf[Environment] = Environment()

    stdio: v.Switch = _flag(False, "", "Speak MCP on stdin and stdout instead of HTTP.")
    bind: v.ListenAddress = _flag(v.Listen("127.0.0.1", 8033), "HOST:PORT", "Where to listen.")
    public_url: v.PublicUrl | None = _flag(None, "URL", "Where people reach the gateway; else --bind, if loopback.")
    public_host: v.PublicHosts = _flag((), "NAMES", "Host and Origin values to accept, besides loopback names.")
    trusted_proxy: v.Networks = _flag((), "CIDRS", "Proxies whose X-Forwarded-For is believed.")
    pin_servers: v.Switch = _flag(False, "", "Use only IMAP_HOST and SMTP_HOST, whatever callers name.")
    host_allow: v.HostRules = _flag((), "HOSTS", "Private servers that headers may name: name, CIDR or name:port.")
    ca_file: v.ExistingPath | None = _flag(None, "FILE", "Certificates to trust, besides the system's.")

    sign_in: Annotated[Literal["password", "sso"], v.AnyCase] | None = _flag(
        None, "KIND", "Let people sign in with a browser: password or sso. Pins the servers."
    )
    sso_issuer: v.Issuer | None = _flag(None, "ISSUER", "An OpenID Connect issuer's URL, google or microsoft:TENANT.")
    sso_client_id: str | None = _flag(None, "ID", "The gateway's client id at that issuer.")
    sso_scope: v.Words = _flag((), "SCOPES", "The issuer's scopes that open a mailbox.")
    client_allow: v.ClientRules = _flag((), "HOSTS", "More clients that may sign in: host or scheme:. none clears.")
    sign_in_days: v.Amount = _flag(30, "DAYS", "A sign-in ends after so long without use.")

    read_only: v.Switch = _flag(False, "", "Offer only the four reading tools, without mark_read.")
    no_sent_copy: v.Switch = _flag(False, "", "Do not file a copy of sent mail.")
    confirm_send: v.Switch = _flag(False, "", "Have the person confirm each send in their client.")

    timezone: v.Timezone | None = _flag(None, "NAME", "For dates and days, such as Europe/Berlin; else the machine's.")

    connect_timeout: v.Amount = _flag(15, "SECONDS", "To reach a mail server.")
    call_timeout: v.Amount = _flag(55, "SECONDS", "For a whole tool call.")
    max_message_mb: v.Amount = _flag(50, "MB", "The most that one call downloads.")
    max_attachments_mb: v.Amount = _flag(18, "MB", "Attachments of one outgoing message.")
    memory_mb: Annotated[int, Field(ge=128)] = _flag(1024, "MB", "For mail in flight, per process, with its workers.")
    reuse_sessions: v.Rate = _flag(0, "SECONDS", "How long an IMAP session may serve the same credentials again.")

    accounts: str | None = _flag(None, "FILE", "JSON file of accounts.", secret=True)
    default_account: str | None = _flag(None, "ID", "The account of a call that names none; else the first.")
    file_links: v.Switch = _flag(False, "", "Offer download and upload links for attachments.")
    workspace: v.ExistingPath | None = _flag(None, "FOLDER", "The one folder for attachment files.")

    policy: v.ExistingPath | None = _flag(None, "FILE", "Per-user rules, in TOML. Pins the servers.")
    audit_log: v.AnyPath | None = _flag(None, "FILE", "Append one JSON line a call.")
    state_dir: v.AnyPath | None = _flag(None, "FOLDER", "Holds the embedded store; by default the user's state folder.")
    state_url: str | None = _flag(None, "URL", "Redis or Valkey, in place of the embedded store.", secret=True)
    workers: v.Count = _flag(1, "N", "Server processes.")
    metrics_bind: v.ListenAddress | None = _flag(None, "HOST:PORT", "Serve Prometheus metrics here.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], v.AnyCase] = _flag(
        "info", "LEVEL", "debug, info, warning or error."
    )
    log_format: Annotated[Literal["text", "json"], v.AnyCase] | None = _flag(
        None, "FORMAT", "text or json; by default text on a terminal."
    )

    @property
    def pinned(self) -> bool:
        return self.pin_servers or self.policy is not None or self.sign_in is not None

    @property
    def base_url(self) -> str | None:
        """Where people reach the gateway, with no final slash. None if that is not known."""
        return self.public_url or (f"http://{self.bind}" if is_loopback(self.bind.host) else None)

    @property
    def public_names(self) -> tuple[str, ...]:
        """The hosts that a request may name, besides loopback's."""
        return (*self.public_host, *([v.public_host(self.base_url)] if self.base_url else []))

    @property
    def state_folder(self) -> Path:
        import platformdirs  # slow to import, and `--help` does without

        return (self.state_dir or platformdirs.user_state_path("mail-gateway", appauthor=False)).absolute()

    @property
    def has_configured_login(self) -> bool:
        return bool(self.environment.user or self.accounts)

    @property
    def max_message_bytes(self) -> int:
        return int(self.max_message_mb * MEGABYTE)

    @property
    def max_attachments_bytes(self) -> int:
        return int(self.max_attachments_mb * MEGABYTE)


_OWN = [name for name in Settings.model_fields if name not in Rights.model_fields and name != "environment"]
_RIGHTS_AT = _OWN.index("read_only") + 1
FLAGS = {name: Settings.model_fields[name] for name in (*_OWN[:_RIGHTS_AT], *Rights.model_fields, *_OWN[_RIGHTS_AT:])}
"""In the order of `--help`."""


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_name(name: str) -> str:
    return "MAIL_" + name.upper()
