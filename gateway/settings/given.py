"""What the person has set, in a form that `doctor` can show and put in a client's configuration."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway.secret import Secret
from gateway.settings.model import FLAGS, Settings, variable_name

_SERVER_VARIABLES = tuple(f"{p}_{part}" for p in ("IMAP", "SMTP") for part in ("HOST", "PORT", "SECURITY"))
_OPEN_VARIABLES = ("MAIL_USER", "MAIL_FROM", *_SERVER_VARIABLES, "SMTP_USER")
_SECRET_VARIABLES = (
    "MAIL_PASSWORD",
    "MAIL_OAUTH_TOKEN",
    "SMTP_PASSWORD",
    "MCP_AUTH_TOKEN",
    "MAIL_GATE_TOKEN",
    "MAIL_STATE_KEY",
    "MAIL_SSO_CLIENT_SECRET",
)
_OF_OTHER_SERVERS = {
    "IMAP_USER": "MAIL_USER",
    "IMAP_PASSWORD": "MAIL_PASSWORD",
    "EMAIL_IMAP_EMAIL": "MAIL_USER",
    "EMAIL_IMAP_PASSWORD": "MAIL_PASSWORD",
    "EMAIL_CONFIG_FILE": "MAIL_ACCOUNTS",
    "EMAIL_ACCOUNTS": "MAIL_ACCOUNTS",
    "EMAIL_DEFAULT_ACCOUNT": "MAIL_DEFAULT_ACCOUNT",
}

Given = dict[str, str | Secret]


def accounts_path(source: str) -> Path | None:
    """The file that --accounts names, or None where it holds the JSON itself.

    JSON that a shell or an env file has mangled must not be taken for a path: an error would then print it.
    """
    if re.search(r"[\[{]", source) and not os.path.exists(source):  # noqa: PTH110 (Path raises on long text)
        return None
    return Path(source.strip()).expanduser().absolute()


def given_variables(settings: Settings, flags: Mapping[str, Any], environ: Mapping[str, str] = os.environ) -> Given:
    """The variables that would give these settings in any folder."""
    given: Given = {name: environ[name].strip() for name in _OPEN_VARIABLES if environ.get(name, "").strip()}
    given |= {name: Secret(environ[name]) for name in _SECRET_VARIABLES if environ.get(name)}
    for name, flag in FLAGS.items():
        if not (typed := flags.get(name, environ.get(variable_name(name), "").strip())):
            continue
        text = ",".join(typed) if isinstance(typed, tuple) else "true" if typed is True else typed
        value = accounts_path(text) if name == "accounts" else getattr(settings, name)
        if isinstance(value, Path):
            given[variable_name(name)] = str(value.absolute())
        else:
            given[variable_name(name)] = text if flag.repr else Secret(text)
    return given


def foreign_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Variables of other mail servers for MCP that are set, each with the name that we read instead."""
    return {theirs: ours for theirs, ours in _OF_OTHER_SERVERS.items() if environ.get(theirs) and not environ.get(ours)}
