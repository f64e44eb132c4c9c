"""The hosts, OAuth servers and habits of well-known providers. The hosts of any other domain are never guessed."""

from dataclasses import dataclass

from gateway.accounts.login import address_of
from gateway.settings.endpoint import Protocol, ServerChoice


@dataclass(frozen=True, slots=True)
class OAuthServer:
    """An OAuth server's addresses and habits.

    With an `authorization_url`, people sign in by a redirect to a loopback port; with a `device_url`, by a code.
    """

    token_url: str
    scope: str = ""
    device_url: str = ""
    authorization_url: str = ""
    refuses_client_secret: bool = False
    redirect_uri: str = "http://127.0.0.1:{port}/"


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    domains: tuple[str, ...]
    imap_host: str
    smtp_host: str
    other_hosts: tuple[str, ...] = ()  # that people name themselves
    files_sent_copy: bool = False
    visible_messages: int | None = None  # IMAP shows only this many of a folder's newest
    takes_passwords: bool = True
    app_passwords: str = ""  # where one is made
    oauth: OAuthServer | None = None


def microsoft_oauth(tenant: str) -> OAuthServer:
    return OAuthServer(
        token_url=f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token",
        device_url=f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/devicecode",
        authorization_url=f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/authorize",
        redirect_uri="http://localhost:{port}",  # its portal will not register 127.0.0.1
        scope="https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access",
        refuses_client_secret=True,  # both flows are for public clients
    )


# Google's device flow refuses the mail scope. Without these two parameters it may give no refresh token.
_GOOGLE_OAUTH = OAuthServer(
    token_url="https://oauth2.googleapis.com/token",
    authorization_url="https://accounts.google.com/o/oauth2/v2/auth?access_type=offline&prompt=consent",
    scope="https://mail.google.com/",
)


def _domains(name: str, suffixes: str) -> tuple[str, ...]:
    return tuple(f"{name}.{suffix}" for suffix in suffixes.split())


_YAHOO_SUFFIXES = (
    "com co.uk co.in co.id co.nz co.za com.ar com.au com.br com.hk com.mx com.ph com.sg com.tw com.vn "
    "ca de dk es fr gr ie in it no pl ro se"
)

PROVIDERS = (
    Provider(
        "Gmail",
        ("gmail.com", "googlemail.com"),
        "imap.gmail.com",
        "smtp.gmail.com",
        other_hosts=("imap.googlemail.com", "smtp.googlemail.com"),
        files_sent_copy=True,
        app_passwords="https://myaccount.google.com/apppasswords",
        oauth=_GOOGLE_OAUTH,
    ),
    Provider(
        "Microsoft",
        (
            "msn.com",
            *_domains("outlook", "com de es fr it"),
            *_domains("hotmail", "com co.uk de es fr it"),
            *_domains("live", "com co.uk de fr it nl"),
        ),
        "outlook.office365.com",
        "smtp.office365.com",
        other_hosts=("imap-mail.outlook.com", "smtp-mail.outlook.com"),
        files_sent_copy=True,
        takes_passwords=False,
        oauth=microsoft_oauth("common"),
    ),
    Provider(
        "Yahoo",
        ("ymail.com", "rocketmail.com", *_domains("yahoo", _YAHOO_SUFFIXES)),
        "imap.mail.yahoo.com",
        "smtp.mail.yahoo.com",
        visible_messages=10_000,
        app_passwords="Yahoo's Account Security page",
    ),
    Provider(
        "iCloud",
        ("icloud.com", "me.com", "mac.com"),
        "imap.mail.me.com",
        "smtp.mail.me.com",
        app_passwords="the Apple Account's Sign-In and Security page",
    ),
    Provider(
        "Fastmail",
        ("fastmail.com", "fastmail.fm"),
        "imap.fastmail.com",
        "smtp.fastmail.com",
        app_passwords="Fastmail's Privacy & Security settings",
    ),
    Provider(
        "Zoho",
        ("zoho.com", "zohomail.com"),
        "imap.zoho.com",
        "smtp.zoho.com",
        other_hosts=tuple(
            host for name in ("imap", "smtp", "imappro", "smtppro") for host in _domains(f"{name}.zoho", "com eu in")
        ),
        files_sent_copy=True,
        app_passwords="the Zoho account's Security page",
    ),
)
_BY_DOMAIN = {domain: provider for provider in PROVIDERS for domain in provider.domains}
_BY_HOST = {host: p for p in PROVIDERS for host in (p.imap_host, p.smtp_host, *p.other_hosts)}


def provider_at(host: str) -> Provider | None:
    """The provider that runs this host, if known. Habits follow the server, never the address's domain."""
    return _BY_HOST.get(host)


def default_server(user: str, protocol: Protocol) -> ServerChoice:
    address = address_of(user)
    provider = _BY_DOMAIN.get(address.domain) if address else None
    if provider is None:
        return ServerChoice()
    return ServerChoice(provider.imap_host) if protocol == "imap" else ServerChoice(provider.smtp_host, 587)


def over_provider(choice: ServerChoice, user: str, protocol: Protocol) -> ServerChoice:
    """Fill what `choice` leaves open from the user's provider.

    The provider's port is not taken if `choice` names a security, which that port may not speak.
    """
    default = default_server(user, protocol)
    return choice.over(ServerChoice(default.host) if choice.security else default)
