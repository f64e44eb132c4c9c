"""What one user may do: the flags are everyone's floor, each matching rule adds to it, and `blocked` shuts out.

A rule's keys only grant. One that seems to take away is refused, so that no admin relies on it: `except` and `blocked`
are the ways to do that.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

from gateway.address import AllowList
from gateway.errors import Cause, Code, GatewayError
from gateway.policy.rule_file import Rule, loose_patterns_for, patterns_for, read_policy
from gateway.settings.model import Rights, Settings, flag_name


class Rules:
    """The rules of --policy, and the rights that they give each user."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._floor = Rights.model_construct(**{name: getattr(settings, name) for name in Rights.model_fields})
        self.all: list[Rule] = []
        self.blocked: frozenset[str] = frozenset()
        self._by_pattern: dict[str, list[Rule]] = {}
        self.reload()

    def reload(self) -> None:
        """Read the file again. Raises ConfigError, and then the rules stay as they were."""
        if (path := self._settings.policy) is None:
            return
        rules, blocked = read_policy(path)
        for rule in rules:
            for key, problem in self._problems(rule, rules):
                raise rule.mistake(path, key, problem)
        by_pattern: dict[str, list[Rule]] = {}
        for rule in rules:
            for pattern in rule.users:
                by_pattern.setdefault(pattern, []).append(rule)
        self.all, self.blocked, self._by_pattern = rules, blocked, by_pattern

    def blocking(self, user: str) -> str | None:
        """The entry of `blocked` that covers this login, if any."""
        if not (self.blocked and user):
            return None
        return next((pattern for pattern in loose_patterns_for(user) if pattern in self.blocked), None)

    def require_unblocked(self, user: str) -> None:
        """Raises NOT_ALLOWED for a blocked login. Call it before anything connects in that login's name."""
        if self.blocking(user):
            message = "The gateway's admin has blocked this login. Do not retry: the person can ask their admin."
            raise GatewayError(Code.NOT_ALLOWED, message, cause=Cause.BLOCKED, step="policy")

    def rights(self, user: str | None) -> Rights:
        if not user:
            return self._floor
        return reduce(_with_rule, (rule for rule in self.naming(user) if not rule.leaves_out(user)), self._floor)

    def naming(self, user: str) -> list[Rule]:
        """The rules whose `users` cover this login, in the file's order. Their `except` may still leave it out."""
        if not self.all:
            return []
        found = {rule.number: rule for pattern in patterns_for(user) for rule in self._by_pattern.get(pattern, ())}
        return [found[number] for number in sorted(found)]

    def _problems(self, rule: Rule, rules: list[Rule]) -> Iterator[tuple[str, str]]:
        """Each key of the rule that would not do what it seems to, and why."""

        def granted_elsewhere(key: str) -> Rule | None:
            return next((other for other in rules if other.grants.get(key) and _overlap(rule, other)), None)

        for key, value in rule.grants.items():
            names_senders = key == "from_allow" and len(value.named) == len(value.patterns) > 0  # `*` grants none
            if _is_stricter(value, getattr(self._floor, key)) and not names_senders:
                yield key, f"it is stricter than {flag_name(key)}, and rules only grant. Tighten the flag instead"
            if value is False and (other := granted_elsewhere(key)):
                yield key, f"it cannot take away what rule {other.number} grants. Name them in that rule's `except`"
        if rule.grants.get("allow_send") and not self._settings.environment.smtp.host:
            yield "allow_send", "a policy file pins the servers, so sending needs SMTP_HOST"
        if "send_allow" in rule.grants and not (self._floor.allow_send or granted_elsewhere("allow_send")):
            yield "send_allow", "it does nothing without allow_send = true"


def _with_rule(rights: Rights, rule: Rule) -> Rights:
    return rights.model_copy(update={key: _wider(getattr(rights, key), value) for key, value in rule.grants.items()})


def _wider(one: Any, other: Any) -> Any:
    if isinstance(one, AllowList):
        return AllowList(tuple(dict.fromkeys(one.patterns + other.patterns)))
    return max(one, other, key=_size)


def _is_stricter(value: Any, floor: Any) -> bool:
    if isinstance(value, AllowList):
        return "*" in floor.patterns and "*" not in value.patterns
    return _size(value) < _size(floor)


def _size(value: bool | int) -> float:
    """How much a switch or a number grants, for comparing. A rate of 0 is no limit."""
    return value if isinstance(value, bool) else value or math.inf


def _overlap(one: Rule, other: Rule) -> bool:
    def covers(wide: Rule, narrow: Rule) -> bool:
        shared = (user for user in narrow.users if set(patterns_for(user)) & set(wide.users))
        return any(not (wide.leaves_out(user) or narrow.leaves_out(user)) for user in shared)

    return covers(one, other) or covers(other, one)
