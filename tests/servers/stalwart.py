"""An imitation of Stalwart, in front of Dovecot.

Stalwart checks all the commands that arrive together against the connection's state, and refuses those that do not
fit it, before it runs any of the others.
"""

import re

from tests.servers.background import Stoppable
from tests.servers.dovecot import Dovecot
from tests.servers.scripted import ThreeScripts

ANY_TIME = rb"(CAPABILITY|NOOP|LOGOUT|ID|LOGIN|AUTHENTICATE)\b"
IN_A_FOLDER = rb"(UID )?(FETCH|SEARCH|SORT|THREAD|STORE|COPY|MOVE|EXPUNGE|CLOSE|UNSELECT)\b"


class Stalwart(ThreeScripts, Stoppable):
    name = "stalwart"
    prefix = ""
    separator = "/"

    def __init__(self, ca):
        self._dovecot = Dovecot(ca, hide=("IDLE",))
        self.add_user, self.login_attempts = self._dovecot.add_user, self._dovecot.login_attempts
        super().__init__(ca, {"^(?!STARTTLS)": _check_then_run}, upstream=self._dovecot.plain)

    def stop(self):
        super().stop()
        self._dovecot.stop()


def _check_then_run(talk):
    state, accepted = talk.state.get("name", "new"), talk.state.setdefault("accepted", [])
    if state == "new" and not re.match(ANY_TIME, talk.command, re.I):
        talk.send("$tag NO Not authenticated.")
    elif state != "selected" and re.match(IN_A_FOLDER, talk.command, re.I):
        talk.send("$tag BAD No mailbox is selected.")
    else:
        accepted.append((talk.tag, talk.command))
    while accepted and not talk.has_more:
        talk.tag, talk.command = accepted.pop(0)
        talk.forward()
        name, ok = talk.command.split()[0].upper(), talk.status.split()[1] == b"OK"
        if name in (b"SELECT", b"EXAMINE"):
            talk.state["name"] = "selected" if ok else "authenticated"
        elif ok and name in (b"LOGIN", b"AUTHENTICATE", b"CLOSE", b"UNSELECT"):
            talk.state["name"] = "authenticated"
