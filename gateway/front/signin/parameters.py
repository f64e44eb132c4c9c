"""Reads the parameters of OAuth requests, which come in a query or a form."""

from urllib.parse import parse_qsl

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import InvalidRequestError, InvalidScopeError
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request

from gateway.accounts.principal import SCOPES
from gateway.settings.values import public_url

Parameters = ImmutableMultiDict[str, str]

_MAX_FIELDS = 50
_HABITUAL_SCOPES = {"offline_access", "openid", "profile", "email", "claudeai"}  # clients ask any server for these


async def read_form(request: Request) -> Parameters:
    """The fields of a URL-encoded body. Starlette's own reader would also take files, and write them to disk."""
    try:
        return Parameters(parse_qsl((await request.body()).decode(), max_num_fields=_MAX_FIELDS))
    except ValueError:
        raise InvalidRequestError("The body must be a URL-encoded form.") from None


def optional(parameters: Parameters, name: str) -> str:
    """A parameter's value, or ''. None may be repeated (RFC 6749, 3.1)."""
    if len(parameters.getlist(name)) > 1:
        raise InvalidRequestError(f"{name} is repeated.")
    return parameters.get(name, "")


def required(parameters: Parameters, name: str) -> str:
    if not (value := optional(parameters, name)):
        raise InvalidRequestError(f"{name} is missing.")
    return value


def requested_scopes(parameters: Parameters) -> set[str]:
    """The mail scopes that a client asks for. Empty if it leaves the choice to us."""
    scopes = set(optional(parameters, "scope").split()) - _HABITUAL_SCOPES
    if not scopes <= set(SCOPES):
        raise InvalidScopeError(f"The scopes are: {' '.join(SCOPES)}.")
    return scopes


def check_resource(parameters: Parameters, base_url: str) -> None:
    """Refuse a request for another server's token (RFC 8707). Clients name this one with or without `/mcp`."""
    for resource in filter(None, parameters.getlist("resource")):
        try:
            ours = "://" in resource and public_url(resource) == base_url
        except ValueError:
            ours = False
        if not ours:
            raise OAuth2Error(f"The only resource here is {base_url}/mcp.", error="invalid_target")
