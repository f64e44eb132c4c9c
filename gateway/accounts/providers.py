"""Well-known providers, as data. An unknown domain is never guessed."""

from dataclasses import dataclass

from gateway.accounts.login import address_of
from gateway.settings.endpoint import Protocol, ServerChoice


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    domains: tuple[str, ...]
    imap_host: str
    smtp_host: str
    files_sent_copy: bool = False
    visible_messages: int | None = None  # IMAP shows only this many of a folder's newest


_YAHOO_SUFFIXES = (
    "com co.uk co.in co.id co.nz co.za com.ar com.au com.br com.hk com.mx com.ph com.sg com.tw com.vn "
    "ca de dk es fr gr ie in it no pl ro se"
)

PROVIDERS = (
    Provider("Gmail", ("gmail.com", "googlemail.com"), "imap.gmail.com", "smtp.gmail.com", files_sent_copy=True),
    Provider(
        "Microsoft",
        ("outlook.com", "hotmail.com", "live.com"),
        "outlook.office365.com",
        "smtp.office365.com",
        files_sent_copy=True,
    ),
    Provider(
        "Yahoo",
        ("ymail.com", "rocketmail.com", *(f"yahoo.{suffix}" for suffix in _YAHOO_SUFFIXES.split())),
        "imap.mail.yahoo.com",
        "smtp.mail.yahoo.com",
        visible_messages=10_000,
    ),
    Provider("iCloud", ("icloud.com", "me.com", "mac.com"), "imap.mail.me.com", "smtp.mail.me.com"),
    Provider("Fastmail", ("fastmail.com", "fastmail.fm"), "imap.fastmail.com", "smtp.fastmail.com"),
    Provider("Zoho", ("zoho.com", "zohomail.com"), "imap.zoho.com", "smtp.zoho.com", files_sent_copy=True),
)
_BY_DOMAIN = {domain: provider for provider in PROVIDERS for domain in provider.domains}
_BY_HOST = {host: provider for provider in PROVIDERS for host in (provider.imap_host, provider.smtp_host)}


def provider_at(host: str) -> Provider | None:
    """A provider's habits follow the server, never the address's domain."""
    return _BY_HOST.get(host)


def default_server(user: str, protocol: Protocol) -> ServerChoice:
    address = address_of(user)
    provider = _BY_DOMAIN.get(address.domain) if address else None
    if provider is None:
        return ServerChoice()
    return ServerChoice(provider.imap_host) if protocol == "imap" else ServerChoice(provider.smtp_host, 587)
