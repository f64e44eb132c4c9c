"""Whether a server that a caller named may be dialled. No I/O."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_network

from gateway.settings.endpoint import Endpoint
from gateway.settings.values import HostRule

IpAddress = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` accepts these in some Python versions: protocol assignments, 6to4 relays, Azure's host agent,
# Teredo, 6to4, documentation.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)


def is_public(address: IpAddress) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _SPECIAL)


def port_refusal(endpoint: Endpoint, rules: Sequence[HostRule]) -> str:
    """Why the endpoint is refused before its name is even resolved, or ''."""
    if endpoint.on_usual_port or any(rule.port == endpoint.port for rule in rules):
        return ""
    return f"{endpoint.port} is not a mail port"


def refusal(endpoint: Endpoint, addresses: Sequence[IpAddress], rules: Sequence[HostRule]) -> str:
    """Why the endpoint, resolved to `addresses`, is refused, or ''. One bad address refuses them all."""
    usual = endpoint.on_usual_port
    targets = [rule.target for rule in rules if rule.port == endpoint.port or (rule.port is None and usual)]
    if endpoint.host in targets:
        return ""
    networks = [target for target in targets if not isinstance(target, str)]
    for address in addresses:
        if any(address in network for network in networks):
            continue
        if not usual:
            return port_refusal(endpoint, ())
        if not is_public(address):
            return "it is not a public address"
    return ""
