"""What the gateway has learned of a server, and of one login on it. It lasts a day, in one process."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Habit(StrEnum):
    """Something that a server does, in `doctor`'s words. All connections to one server share one set of these."""

    CHECKS_STATE_EARLY = "refuses a read that is written together with the command that opens its folder"
    ESEARCH_WITHOUT_UIDS = "answers SEARCH RETURN (ALL) with a count, but no UIDs"
    STOPS_FETCHING = "ends a FETCH early"
    OMITS_PARTS = "describes a multipart message without its parts"
    TRIED_BEHIND_LOGIN = "has been sent a command together with the login"
    RUNS_COMMANDS_BEHIND_LOGIN = "runs commands that are written together with the login"


class OwnCopy(Enum):
    """Whether a server puts a copy of sent mail in Sent by itself."""

    UNKNOWN = auto()
    FILED = auto()
    NOT_FILED = auto()


@dataclass(slots=True)
class LoginFacts:
    """What is known of one login, with one secret, on one pair of IMAP and SMTP servers."""

    capabilities: frozenset[str] = frozenset()
    """As they were after the last login with this secret. Empty if there has been none, or it failed."""
    own_copy: OwnCopy = OwnCopy.UNKNOWN
    first_filed: str = ""
    """The Message-ID of the first copy that the gateway filed. If Sent comes to hold two, the other is the server's."""
