"""Whatever an SMTP server does at any step, a send ends on time, says truly what happened, and leaves no socket."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.background import wait_until
from tests.support.gateway import ALLOW_ALL

pytestmark = pytest.mark.servers("dovecot")

LOGGING_IN = (0, b"^EHLO", b"^AUTH")
ENVELOPE = (b"^MAIL", b"^RCPT")
DATA, DOT = b"^DATA", rb"(^|\n)\.\r\n"
FAILED, UNKNOWN = "SEND_FAILED", "SEND_OUTCOME_UNKNOWN"
BROKEN = ("CONNECTION_FAILED", FAILED, FAILED, UNKNOWN)
# What the server says before it falls silent, and the code while logging in, in the envelope, at DATA and at the dot.
FAULTS = {
    "stall": (lambda secret: b"", ("TIMEOUT", "TIMEOUT", UNKNOWN, UNKNOWN)),
    "421": (lambda secret: b"421 4.3.2 Closing " + secret + b"\r\n", ("SERVER_BUSY", FAILED, FAILED, FAILED)),
    "garbage": (lambda secret: b"\xff\0 " + secret + b"\r\n", BROKEN),
    "endless line": (lambda secret: itertools.repeat(b"2" * 16384), BROKEN),
    "endless reply": (lambda secret: itertools.repeat(b"250-more\r\n" * 1000), BROKEN),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_at_each_step(gateway, new_user, relay, smtp, fault):
    words, (logging_in, envelope, data, dot) = FAULTS[fault]
    expected = dict.fromkeys(LOGGING_IN, logging_in) | dict.fromkeys(ENVELOPE, envelope) | {DATA: data, DOT: dot}
    server = gateway(*ALLOW_ALL, "--call-timeout", "1.2") if fault == "stall" else gateway(*ALLOW_ALL)
    routes = {step: (new_user(), relay(smtp)) for step in expected}

    def send(step):
        user, wire = routes[step]
        wire.stall(step, say=words(user.password.encode()))
        result = server.client(user.via(smtp=wire)).call("send", to="bob@example.org", body="Hi")
        assert user.password not in result.body + server.log and not user.deliveries
        if fault != "stall" or result.code != UNKNOWN:  # such a send goes on after its call
            wait_until(lambda: not wire.open_connections)
        return result.code

    with ThreadPoolExecutor(len(expected)) as pool:
        assert dict(zip(expected, pool.map(send, expected), strict=True)) == expected
