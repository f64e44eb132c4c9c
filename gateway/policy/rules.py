"""What one user may do: the flags are everyone's floor, and each matching rule adds to it.

Rules only grant, since a login's alias would slip past a rule that takes away. One that seems to take away is refused,
so that no admin relies on it.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

from gateway.address import AllowList
from gateway.policy.rule_file import Rule, patterns_for, read_rules
from gateway.settings.model import Rights, Settings, flag_name


class Rules:
    """The rules of --policy, and the rights that they give each user."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._floor = Rights.model_construct(**{name: getattr(settings, name) for name in Rights.model_fields})
        self.all: list[Rule] = []
        self._by_pattern: dict[str, list[Rule]] = {}
        self.reload()

    def reload(self) -> None:
        """Raises ConfigError, and then the rules stay as they were."""
        if (path := self._settings.policy) is None:
            return
        rules = read_rules(path)
        for rule in rules:
            for key, problem in self._problems(rule, rules):
                raise rule.mistake(path, key, problem)
        by_pattern: dict[str, list[Rule]] = {}
        for rule in rules:
            for pattern in rule.users:
                by_pattern.setdefault(pattern, []).append(rule)
        self.all, self._by_pattern = rules, by_pattern

    def rights(self, user: str | None) -> Rights:
        return reduce(_with_rule, self.matching(user), self._floor)

    def matching(self, user: str | None) -> list[Rule]:
        """The rules that add to this user's rights, in the file's order."""
        if not user or not self.all:
            return []
        found = {rule.number: rule for pattern in patterns_for(user) for rule in self._by_pattern.get(pattern, ())}
        return [found[number] for number in sorted(found)]

    def _problems(self, rule: Rule, rules: list[Rule]) -> Iterator[tuple[str, str]]:
        def granted_elsewhere(key: str) -> Rule | None:
            return next((other for other in rules if other.grants.get(key) and _overlap(rule, other)), None)

        for key, value in rule.grants.items():
            # Even beside `*`, naming a sender in full grants something: the model may then choose it.
            names_senders = key == "from_allow" and len(value.named) == len(value.patterns) > 0
            if _is_stricter(value, getattr(self._floor, key)) and not names_senders:
                yield key, f"it is stricter than {flag_name(key)}, and rules only grant. Tighten the flag instead"
            if value is False and (other := granted_elsewhere(key)):
                yield key, f"it cannot take away what rule {other.number} grants. Narrow that rule's users instead"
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
    """A rate of 0 is no limit."""
    return value if isinstance(value, bool) else value or math.inf


def _overlap(one: Rule, other: Rule) -> bool:
    def covers(wide: Rule, narrow: Rule) -> bool:
        return any(pattern in wide.users for user in narrow.users for pattern in patterns_for(user))

    return covers(one, other) or covers(other, one)
