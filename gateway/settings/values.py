"""The kinds of value that a flag takes, read as people type them."""

import ipaddress
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from gateway.address import AllowList
from gateway.settings.endpoint import in_url, is_loopback, split_host_port

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network


class Listen(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{in_url(self.host)}:{self.port}"

    @property
    def dialled(self) -> "Listen":
        """Where a client on this machine connects, since it cannot dial a wildcard address."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))


class HostRule(NamedTuple):
    """One entry of --host-allow. With no port it covers the mail ports."""

    target: str | IpNetwork
    port: int | None


def items(value: str | list[str] | tuple[str, ...]) -> list[str]:
    """The items of a list value, which may be repeated, or separated by commas, semicolons or spaces."""
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list | tuple) or not all(isinstance(item, str) for item in values):
        raise ValueError("expected a list of strings")
    return re.findall(r"[^\s,;]+", " ".join(values))


def problem_of(error: Mapping[str, Any]) -> str:
    """What a validator found wrong, in its own words."""
    return str(error["msg"]).removeprefix("Value error, ")


def parse_timezone(name: str) -> ZoneInfo:
    """The zone with this IANA name, in any case."""
    if known := _zone_names().get(name.strip().replace(" ", "_").lower()):
        return ZoneInfo(known)
    raise ValueError("expected an IANA time zone, such as Europe/Berlin or UTC")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "yes", "false", "0", "no", ""):
        raise ValueError("expected true, 1, yes, false, 0 or no")
    return word in ("true", "1", "yes")


def _listen(value: str) -> Listen:
    text = value.strip()
    host, port = split_host_port(f"0.0.0.0{text}" if re.fullmatch(r":\d+", text) else text)
    if port is None:
        raise ValueError("expected host:port, such as 127.0.0.1:8033")
    return Listen(host, port)


def _host_rule(text: str) -> HostRule:
    host, port = (text, None) if "/" in text else split_host_port(text)
    try:
        return HostRule(ipaddress.ip_network(host, strict=False), port)
    except ValueError:
        if "/" in text:
            raise
        return HostRule(host, port)


def public_host(text: str) -> str:
    host, _ = split_host_port(re.sub(r"(?i)^https?://", "", text).partition("/")[0])
    return in_url(host)


def public_url(text: str) -> str:
    """The origin of a URL, as a browser spells it. People paste it with `/mcp`, or without its scheme."""
    parts = urlsplit(text.strip() if "://" in text else f"https://{text.strip()}")
    if parts.path.rstrip("/") not in ("", "/mcp") or parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError("expected an address with no path, such as https://mail.example.org")
    host, port = split_host_port(parts.netloc)
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(host)):
        raise ValueError("expected https://, or http:// on loopback")
    usual_port = port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{in_url(host)}" + ("" if usual_port else f":{port}")


def _issuer(value: str) -> str:
    text = value.strip()
    if re.fullmatch(r"(?i)google|microsoft: *[\w.-]+", text):
        if re.search(r"(?i):\s*(common|organizations|consumers)$", text):
            raise ValueError("name the company's own tenant, or anyone with a Microsoft account could sign in")
        return text.lower().replace(" ", "")
    parts = urlsplit(text)
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise ValueError("expected google, microsoft:TENANT, or an issuer's https:// URL")
    return text.removesuffix("/.well-known/openid-configuration")


def _client_rule(text: str) -> str:
    """One entry of --client-allow, as `none`, `loopback`, a `scheme:`, a `host` or a `host:port`."""
    text = text.lower()
    if scheme := re.fullmatch(r"(?!https?://.)([a-z][a-z0-9+.-]*):(/.*)?", text):
        if scheme[1] in ("http", "https", "javascript", "data", "blob", "file", "vbscript", "about"):
            raise ValueError(f"{scheme[1]}: cannot be allowed as a whole; name a host, or an app's own scheme")
        return f"{scheme[1]}:"
    host, port = split_host_port(re.sub(r"^https?://", "", text).partition("/")[0])
    if is_loopback(host):
        return "loopback"
    return in_url(host) + ("" if port in (None, 443) else f":{port}")


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


Switch = Annotated[bool, PlainValidator(_switch)]
Rate = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
AnyPath = Annotated[Path, BeforeValidator(lambda value: Path(str(value).strip()).expanduser())]
ExistingPath = Annotated[AnyPath, AfterValidator(_existing)]
Timezone = Annotated[ZoneInfo, PlainValidator(parse_timezone)]
ListenAddress = Annotated[Listen, PlainValidator(_listen)]
Recipients = Annotated[AllowList, PlainValidator(lambda value: AllowList.parse(items(value)))]
Senders = Annotated[AllowList, PlainValidator(lambda value: AllowList.parse(items(value), accept_self=True))]
HostRules = Annotated[tuple[HostRule, ...], PlainValidator(lambda value: tuple(map(_host_rule, items(value))))]
PublicHosts = Annotated[tuple[str, ...], PlainValidator(lambda value: tuple(map(public_host, items(value))))]
PublicUrl = Annotated[str, PlainValidator(public_url)]
Issuer = Annotated[str, PlainValidator(_issuer)]
Words = Annotated[tuple[str, ...], PlainValidator(lambda value: tuple(items(value)))]
ClientRules = Annotated[tuple[str, ...], PlainValidator(lambda value: tuple(map(_client_rule, items(value))))]
Networks = Annotated[
    tuple[IpNetwork, ...],
    PlainValidator(lambda value: tuple(ipaddress.ip_network(item, strict=False) for item in items(value))),
]
