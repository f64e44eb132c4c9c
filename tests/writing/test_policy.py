"""Nothing passes the allow-list, the caps or the rates."""

import email
import email.policy
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.address import Address, AllowList, parse_address
from gateway.content.compose.outgoing_headers import OutgoingHeaders, header_block
from gateway.errors import GatewayError
from gateway.policy.approval import approve
from gateway.policy.rules import Rules
from gateway.settings.model import Settings
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

BOB, EVE = "bob@example.org", "eve@evil.test"
ANN = Address("ann", "example.org")
RIGHTS = (
    Rules(Settings()).rights(None).model_copy(update={"allow_send": True, "send_allow": AllowList(("@example.org",))})
)
STRICT = ("--from-allow", "self", "--max-recipients", "2", "--max-attachments-mb", "0.01", "--no-sent-copy")
RATES = ("--sends-per-hour", "2", "--drafts-per-hour", "1")
TRICKS = [
    EVE,
    f"{BOB} <{EVE}>",
    f'"{BOB}" <{EVE}>',
    f"<{BOB}> <{EVE}>",
    f"{BOB}, {EVE}",
    f"{BOB};{EVE}",
    f"{BOB} {EVE}",
    f"team: {EVE};",
    f"{EVE} ({BOB})",
    f"({EVE}){BOB}",
    '"eve@evil.test"@example.org',
    "eve@evil.test@example.org",
    "eve%evil.test@example.org",
    "evil.test!eve@example.org",
    f"<@evil.test:{BOB}>",
    "=?utf-8?q?eve=40evil.test=2C_a?=@example.org",
    "eve@sub.example.org",
    "eve@example.org.evil.test",
    "eve@notexample.org",
    "eve@exаmple.org",
    "eve@ｅxample.org",
    "eve＠evil.test@example.org",
    "\u212aim@example.org",
    "eve@example.org.",
    "eve@[192.0.2.1]",
    f"{BOB}\0{EVE}",
    f"{BOB}> NOTIFY=SUCCESS",
    f"{BOB}\u2028Bcc: {EVE}",
]
PIECES = [*'"<>(),;:@\\%! .\t', BOB, EVE, "example.org", "=?utf-8?q?", "?=", "=0D=0ABcc:_", "=40", "é", "\u202e", "Bob"]
noise = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
named = noise.map(lambda name: '"' + name.replace("\\", "\\\\").replace('"', '\\"') + f'" <{BOB}>')
recipient = st.one_of(st.just("cy@example.org"), named, named, named, noise)


def header_addresses(data):
    mail = email.message_from_bytes(data, policy=email.policy.default)
    fields = [field for name in ("To", "Cc", "Bcc", "Reply-To") for field in mail.get_all(name, [])]
    return {address.addr_spec for field in fields for address in field.addresses}


def test_no_trick_passes_in_any_field(client, user):
    for trick in TRICKS:
        for field in ("to", "cc", "bcc", "reply_to"):
            result = client.call("send", **{"to": BOB, "body": "Hi", field: trick})
            assert result.code in ("NOT_ALLOWED", "INVALID_ARGUMENT"), (field, trick)
    assert not user.deliveries


def test_derived_recipients_are_judged(client, user):
    for headers in ({"from_": EVE}, {"reply_to": EVE}, {"cc": EVE}, {"to": f"team: {EVE};"}):
        result = client.call("send", in_reply_to=user.append(message(**headers)), reply_all=True, body="Hi")
        assert result.code == "NOT_ALLOWED" and result.frames[0].content == EVE
    assert not user.deliveries


def test_whatever_the_arguments_the_envelope_is_within_the_list(client, user):
    lists = st.lists(recipient, max_size=2)

    @given(st.fixed_dictionaries({"to": recipient, "subject": noise}, optional={"cc": lists, "bcc": lists}))
    def sends(arguments):
        before = len(user.deliveries)
        result = client.call("send", **arguments, body=f"{before}\r.\r\nMAIL FROM:<{EVE}>\n.\nRCPT TO:<{EVE}>")
        assert result.code in (None, "NOT_ALLOWED", "INVALID_ARGUMENT")
        assert len(user.deliveries) == before + (result.code is None)
        for delivery in user.deliveries[before:]:
            assert delivery.recipients == result.data["recipients"]
            assert all(address.partition("@")[2] == "example.org" for address in delivery.recipients)
            assert header_addresses(delivery.data) <= set(delivery.recipients)

    sends()
    assert len(user.deliveries) > 5


@settings(max_examples=300)
@given(name=noise | st.text(max_size=300), subject=noise | st.text(max_size=1000))
def test_names_and_subjects_stay_text(name, subject):
    heading = OutgoingHeaders(
        ANN, (Address("bob", "example.org", name), Address("cy", "example.org", name)), subject=subject
    )
    data = header_block(heading, "<1@example.org>", datetime.now(UTC)) + b"\r\n"

    assert approve(heading, data, RIGHTS, ANN.bare).recipients == (BOB, "cy@example.org")
    assert header_addresses(data) == {BOB, "cy@example.org"}
    assert data.isascii() and max(map(len, data.splitlines())) <= 998
    if subject.isprintable():
        assert (email.message_from_bytes(data, policy=email.policy.default)["Subject"] or "") == subject.strip()


@pytest.mark.parametrize(
    "extra", [f"Bcc: {BOB}", f"Resent-To: {BOB}", f"To: {BOB}", f"Cc: {EVE}", f"X: y\nCc: {EVE}", f"junk\r\nCc: {EVE}"]
)
def test_approval_reads_the_final_bytes(extra):
    heading = OutgoingHeaders(ANN, (parse_address(BOB),))
    data = header_block(heading, "<1@example.org>", datetime.now(UTC)) + f"{extra}\r\n\r\n".encode()
    with pytest.raises(GatewayError, match="differs from what was approved"):
        approve(heading, data, RIGHTS, ANN.bare)


def test_sending_is_off_by_default(gateway, user, smtp):
    client = gateway().client(user)
    result = client.call("send", to=BOB, body="Hi")
    assert result.code == "NOT_ALLOWED" and "`draft`" in result.text and not smtp.attempts[user.address]
    assert "draft" in client.tools()["send"]["description"]
    assert "sending is off" in client.call("draft", to=BOB, body="Hi").data["warning"]


@pytest.fixture
def strict(gateway, user):
    return gateway(*ALLOW_ALL, *STRICT, *RATES).client(user)


@pytest.mark.parametrize("tool", ["draft", "send"])
def test_sender_and_size_limits_bind_both_tools(strict, user, tool):
    uid = user.append(message(attachments=[("a.bin", bytes(6000))]))
    half = {"name": "a.txt", "text": "x" * 6000}
    assert strict.with_headers({"X-Mail-From": "ceo@example.org"}).call(tool, to=BOB).code == "NOT_ALLOWED"
    assert strict.call(tool, to=BOB, attachments=[half, half]).code == "TOO_LARGE"
    assert strict.call(tool, to=BOB, forward=uid, attachments=[half]).code == "TOO_LARGE"
    assert (user.deliveries, user.uids("Drafts")) == ([], [])


def test_the_recipient_cap_counts_each_person_once(strict, user):
    refused = strict.call("send", to=BOB, cc="cy@example.org", bcc="dee@example.org")
    assert refused.code == "RECIPIENT_LIMIT_EXCEEDED"
    assert strict.call("send", to=[BOB] * 1001).code == "RECIPIENT_LIMIT_EXCEEDED"
    result = strict.call("send", to=BOB, cc=[BOB.upper(), "cy@example.org"], bcc=BOB)
    assert result.data["recipients"] == [BOB, "cy@example.org"]
    assert "sent_folder" not in result.data and not user.uids("Sent")


def test_hourly_limits_count_only_what_the_owner_did(strict, user):
    for number in range(3):
        strict.with_headers({"X-Mail-Password": "wrong"}).call("send", to=BOB, body=str(number))
    codes = [strict.call("send", to=BOB, body=text).code for text in ("1", "1", "2", "3", "1")]
    assert codes == [None, None, None, "RATE_LIMIT_EXCEEDED", None] and len(user.deliveries) == 2
    assert [strict.call("draft", body="Hi").code for _ in range(2)] == [None, "RATE_LIMIT_EXCEEDED"]
