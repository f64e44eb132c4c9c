"""The settings' flags as command-line options."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from gateway.address import AllowList
from gateway.settings.model import FLAGS, flag_name

F = TypeVar("F", bound=Callable[..., Any])


def settings_options(*only: str) -> Callable[[F], F]:
    """Give a command every flag, or the named ones. Pass its keyword arguments through `typed_flags`."""

    def decorate(command: F) -> F:
        for name in reversed(only or FLAGS):
            flag = FLAGS[name]
            default = shown_default(name)
            command = click.option(
                flag_name(name),
                is_flag=isinstance(flag.default, bool),
                multiple=type(flag.default) in (tuple, AllowList),
                default=None,
                metavar=flag.title or None,
                help=f"{flag.description}  [default: {default}]" if default else flag.description,
            )(command)
        return command

    return decorate


def typed_flags(options: dict[str, Any]) -> dict[str, Any]:
    """What the person typed, for `load_settings`."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def shown_default(name: str) -> str:
    default = FLAGS[name].default
    return ",".join(default.patterns) if isinstance(default, AllowList) else str(default or "")
