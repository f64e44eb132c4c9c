"""A message that policy has passed. Only `policy.approval` builds one, and SMTP accepts nothing else."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Approved:
    sender: str
    recipients: tuple[str, ...]  # the whole envelope, as bare addresses
    data: bytes = field(repr=False)
