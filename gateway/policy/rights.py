"""What one user may do."""

from dataclasses import dataclass, fields

from gateway.address import AllowList
from gateway.settings.model import Settings


@dataclass(frozen=True, slots=True)
class Rights:
    allow_send: bool
    send_allow: AllowList
    from_allow: AllowList
    allow_organize: bool
    allow_delete: bool
    max_recipients: int
    calls_per_minute: int
    sends_per_hour: int
    drafts_per_hour: int
    removals_per_hour: int


class Rules:
    def __init__(self, settings: Settings) -> None:
        self._floor = Rights(**{field.name: getattr(settings, field.name) for field in fields(Rights)})

    def rights(self, user: str | None) -> Rights:
        return self._floor
