"""Counts the matches of a search by who sent them, or by whom they went to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.search.every import Tally, every_match
from gateway.mailbox.search.hits import Hit
from gateway.mailbox.search.matching import is_named
from gateway.mailbox.search.query import Person, Query

GroupBy = Literal["from", "to"]

_FIELDS = {"from": ("from",), "to": ("to", "cc")}
_MOST_GROUPS = 50_000
_MOST_NAMES, _MOST_REMEMBERED = 10, 5000


@dataclass(slots=True)
class Group:
    address: str
    names: Counter[str] = field(default_factory=Counter)
    count: int = 0
    unseen: int = 0
    size: int = 0
    last: int = 0
    """The date of the newest, in seconds."""
    unsubscribe: bool = False
    """Whether some of the mail says how to leave its list."""

    @property
    def name(self) -> str:
        return next((name for name, _ in self.names.most_common(1)), "")


async def group_matches(
    mailbox: Mailbox, query: Query, by: GroupBy, uidvalidity: int | None
) -> tuple[list[Group], Tally]:
    """The groups, largest first. A query that names a recipient counts that one, not those beside them."""
    groups = _Groups(by, [each for each in query.conditions if isinstance(each, Person) and each.field in _FIELDS[by]])
    headers = ("From", "List-Unsubscribe") if by == "from" else _FIELDS[by]
    tally = await every_match(mailbox, query, uidvalidity, headers, groups.add)
    if len(groups.by_address) >= _MOST_GROUPS:
        tally.skipped.append(f"Only the first {_MOST_GROUPS} addresses were counted. Narrow the search.")
    return sorted(groups.by_address.values(), key=lambda group: (-group.count, -group.last, group.address)), tally


class _Groups:
    def __init__(self, by: GroupBy, sought: list[Person]) -> None:
        self.by_address: dict[str, Group] = {}
        self._by, self._sought = by, sought
        self._senders: dict[bytes, dict[str, str]] = {}

    def add(self, hit: Hit) -> None:
        row = hit.row
        unseen, size = "\\SEEN" not in row.flags, row.size
        for address, name in self._names(hit).items():
            if (group := self.by_address.get(address)) is None:
                if len(self.by_address) >= _MOST_GROUPS:
                    continue
                group = self.by_address[address] = Group(address)
            group.count += 1
            group.unseen += unseen
            group.size += size
            if name and (name in group.names or len(group.names) < _MOST_NAMES):
                group.names[name] += 1
            # A message's date is never after its arrival, which is far quicker to read.
            if not hit.arrived or hit.arrived.timestamp() > group.last:
                group.last = max(group.last, hit.seconds)
            group.unsubscribe = group.unsubscribe or bool(hit.headers.raw("list-unsubscribe"))

    def _names(self, hit: Hit) -> dict[str, str]:
        """By address, the names of those for whom the message counts."""
        if self._by == "to":
            people = [person for name in _FIELDS["to"] for person in hit.headers.people(name) if person[1]]
            counted = (each for each in people if not self._sought or any(is_named(each, one) for one in self._sought))
            return {address.lower(): name for name, address in counted}
        if (known := self._senders.get(raw := hit.headers.raw("from"))) is None:
            known = {address.lower(): name for name, address in hit.headers.people("from")[:1]} or {"": ""}
            if len(self._senders) < _MOST_REMEMBERED and len(raw) < 300:
                self._senders[raw] = known
        return known
