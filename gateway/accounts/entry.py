"""One account as the accounts file spells it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator, ValidationInfo

from gateway.accounts.providers import OAuthServer, microsoft_oauth, provider_at
from gateway.address import CONTROLS, Address, parse_address, split_addresses
from gateway.secret import Secret
from gateway.settings.endpoint import (
    Protocol,
    Security,
    ServerChoice,
    is_loopback,
    parse_host,
    parse_port,
    parse_security,
)
from gateway.settings.values import Switch

_MAX_LINE = 1000
_TLS_PORTS = (993, 465)


def _text(parse: Callable[[str], Any]) -> PlainValidator:
    def validate(value: Any) -> Any:
        if not isinstance(value, str):
            raise ValueError("expected text in double quotes")
        if re.search("[\0\ud800-\udfff]", value):
            raise ValueError("holds an escape that is not a character")
        return parse(value)

    return PlainValidator(validate)


def _line(text: str) -> str:
    text = text.strip()
    if not 0 < len(text) <= _MAX_LINE or CONTROLS.search(text):
        raise ValueError(f"expected one line of 1 to {_MAX_LINE} characters")
    return text


def _password(text: str) -> Secret:
    if "\r" in text or "\n" in text:
        raise ValueError("cannot hold a line break")
    return Secret(text)


def _aliases(value: Any) -> tuple[Address, ...]:
    items = [value] if isinstance(value, str) else value
    if type(items) is not list or not all(isinstance(item, str) for item in items):
        raise ValueError('expected a list of addresses, such as ["Support <support@example.org>"]')
    aliases: list[Address] = []
    for text in split_addresses(",".join(line for item in items for line in item.splitlines())):
        for word in text.split() if all("@" in word for word in text.split()) else [text]:
            try:
                if word.startswith(("@", "*")):
                    raise ValueError("name each address in full")
                aliases.append(parse_address(word))
            except ValueError as error:
                raise ValueError(f"alias {len(aliases) + 1} is not valid: {error}") from None
    return tuple(aliases)


def _url(text: str) -> str:
    url = urlsplit(text := _line(text))
    secure = url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname or ""))
    if not secure or not url.hostname or "@" in url.netloc:
        raise ValueError("expected an https URL, with no password in it")
    return text


def _tenant(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text.strip(), re.ASCII):
        raise ValueError("expected the tenant's ID or domain")
    return text.strip()


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    # Clients start the gateway in any folder, so a path cannot depend on the current one.
    assert isinstance(info.context, Path)
    return info.context / path.expanduser()


def _never(skip: bool) -> bool:
    if skip:
        raise ValueError("certificates are always verified; remove this, and trust the server's CA with ca_file")
    return skip


Line = Annotated[str, _text(_line)]
Host = Annotated[str, _text(parse_host)]
Port = Annotated[int, PlainValidator(lambda value: parse_port(str(value).removesuffix(".0")))]
SecurityName = Annotated[Security, _text(parse_security)]
Url = Annotated[str, _text(_url)]
FilePath = Annotated[Path, _text(lambda text: Path(_line(text))), AfterValidator(_beside_the_file)]


class Entry(BaseModel):
    """One account's fields, checked.

    Validate it with the accounts file's folder as the context. A ValueError of its methods starts with the field.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)

    id: Annotated[Line, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
    email: Annotated[Address, _text(lambda text: parse_address(text.strip()))]
    name: Line | None = None
    aliases: Annotated[tuple[Address, ...], PlainValidator(_aliases)] = ()
    signature: Annotated[str, _text(lambda text: "\n".join(text.splitlines()).strip("\n"))] = ""
    username: Line | None = None
    password: Annotated[Secret, _text(_password)] | None = None

    imap_host: Host | None = None
    imap_port: Port | None = None
    imap_security: SecurityName | None = None
    smtp_host: Host | None = None
    smtp_port: Port | None = None
    smtp_security: SecurityName | None = None
    ca_file: FilePath | None = None
    use_starttls: Switch | None = None
    insecure_skip_verify: Annotated[Switch, AfterValidator(_never)] = False

    auth_method: (
        Annotated[Literal["password", "oauth2"], BeforeValidator(lambda value: str(value).strip().lower())] | None
    ) = None
    oauth_client_id: Line | None = None
    oauth_client_secret: Annotated[Secret, _text(lambda text: Secret(_line(text)))] | None = None
    oauth_token_file: FilePath | None = None
    oauth_tenant: Annotated[str, _text(_tenant)] | None = None
    oauth_token_url: Url | None = None
    oauth_device_url: Url | None = None
    oauth_authorization_url: Url | None = None
    oauth_scope: Line | None = None

    @property
    def uses_oauth(self) -> bool:
        return self.auth_method == "oauth2" if self.auth_method else bool(self.oauth_client_id and not self.password)

    def server(self, protocol: Protocol) -> ServerChoice:
        if protocol == "imap":
            choice = ServerChoice(self.imap_host, self.imap_port, self.imap_security)
        else:
            choice = ServerChoice(self.smtp_host, self.smtp_port, self.smtp_security)
        # `use_starttls` is one switch for two servers, so it yields to whatever is known of this one.
        if self.use_starttls is None or choice.security or not choice.host or choice.port in _TLS_PORTS:
            return choice
        return replace(choice, security="starttls" if self.use_starttls else "tls")

    def oauth_server(self, imap_host: str) -> OAuthServer:
        provider = provider_at(imap_host)
        known = microsoft_oauth(self.oauth_tenant) if self.oauth_tenant else provider and provider.oauth
        scope = self.oauth_scope or (known.scope if known else "")
        flows = self.oauth_device_url or "", self.oauth_authorization_url or ""
        if self.oauth_token_url and any(flows):
            return OAuthServer(self.oauth_token_url, scope, *flows)
        if known and not self.oauth_token_url and not any(flows):
            return replace(known, scope=scope)
        raise ValueError(
            "oauth_token_url: an OAuth server other than Google's or Microsoft's needs this, "
            "and oauth_device_url or oauth_authorization_url"
        )
