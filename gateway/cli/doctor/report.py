"""What `doctor` found."""

import platform
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway import __version__
from gateway.secret import Secret

Status = Literal["ok", "warn", "fail"]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Status
    detail: str
    remedy: str = ""
    cause: str = ""  # a `Cause`, for scripts
    server_said: str = ""
    facts: str = ""
    """What a bug report shows in place of `detail`. It holds no address, host, name, secret or mail."""


@dataclass(frozen=True, slots=True)
class ClientSetup:
    note: str
    claude_code: list[list[str]]  # the words of one command, in lines
    configuration: dict[str, Any]


@dataclass(slots=True)
class Report:
    sections: dict[str, list[Check]] = field(default_factory=dict)
    client: ClientSetup | None = None

    @property
    def counts(self) -> Counter[Status]:
        return Counter(check.status for checks in self.sections.values() for check in checks)

    def anonymous(self) -> "Report":
        """The report for strangers: each check's name, outcome, cause and `facts`, under titles that name nobody."""
        system = f"{__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
        sections = {"mail-gateway": [Check("version", "ok", system)]}
        for title, checks in self.sections.items():
            kind = title.partition(" ")[0]
            number = sum(other.startswith("Account") for other in sections) + 1
            sections[f"Account {number}" if kind == "Account" else kind] = [
                Check(check.name, check.status, "\n".join(filter(None, (check.cause, check.facts))), cause=check.cause)
                for check in checks
            ]
        return Report(sections)


def failed(name: str, message: str, status: Status = "fail", *, cause: str = "", server_said: str = "") -> Check:
    """A check that did not pass, from one of our error messages.

    The message's first sentence says what is wrong, and the rest what to do.
    """
    problem, stop, remedy = message.partition(". ")
    return Check(
        name, status, problem + stop.strip(), remedy or "Correct it, and run doctor again.", cause, server_said
    )


def length_of(secret: Secret) -> str:
    return f"{len(secret.value)} characters"
