"""What a server has been seen to do. All connections to one server share one set of these."""

from enum import StrEnum


class Habit(StrEnum):
    """Each value is what `doctor --report` prints."""

    CHECKS_STATE_EARLY = "refuses a read that is written together with the command that opens its folder"
    ESEARCH_WITHOUT_UIDS = "answers SEARCH RETURN (ALL) with a count, but no UIDs"
    STOPS_FETCHING = "ends a FETCH early"
    OMITS_PARTS = "describes a multipart message without its parts"
    RUNS_COMMANDS_BEHIND_LOGIN = "runs commands that are written together with the login"
