"""The TypeScript SDK's client, on which most hosts are built. client.mjs drives it."""

import json
from functools import partial

from tests.interop.programs import SCRATCH
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message
from tests.support.results import Result
from tests.support.user import header_value

REVISIONS = ("2025-11-25", "2026-07-28")
LIST_FOLDERS = [("list_folders", {})]


def checks():
    for revision in REVISIONS:
        for transport in (http, stdio):
            where = f"{revision} {transport.__name__}"
            yield f"{where} every tool", partial(every_tool, revision=revision, transport=transport)
            yield f"{where} wrong password", partial(wrong_password, revision=revision, transport=transport)
    yield "Latin-1 password as typed", partial(unusual_password, password="pässwörd", encode=str)
    yield "any password in base64", partial(unusual_password, password=" 5 € 密码 ", encode=header_value)
    for revision, transport in (("2025-11-25", stdio), ("2026-07-28", stdio), ("2026-07-28", http)):
        yield (
            f"{revision} {transport.__name__} confirmed send",
            partial(confirm, revision=revision, transport=transport),
        )


def http(stage, user, password, *flags):
    gateway = stage.gateway(*ALLOW_ALL, *flags) if flags else stage.shared
    return {"url": gateway.url, "headers": {"X-Mail-User": user.address, "X-Mail-Password": password}}


def stdio(stage, user, password, *flags):
    env = stage.env | user.env | {"MAIL_PASSWORD": password}
    return {"command": "mail-gateway", "args": ["serve", "--stdio", *ALLOW_ALL, *flags], "env": env}


def every_tool(stage, revision, transport):
    user = stage.user()
    uid = user.append(message("Grüße 🎉", "At noon?", attachments=[("menu.txt", "Soup for 5 €")]))
    junk = user.append(message("Prize"))
    inbox = {"uidvalidity": user.uidvalidity()}
    calls = {
        "list_folders": {},
        "search": {"subject": "Grüße"},
        "read_message": {"uid": uid},
        "read_attachment": {"uid": uid, "index": 0},
        "draft": {"in_reply_to": uid, "body": "Perhaps."},
        "send": {"in_reply_to": uid, "body": "**Yes.**"},
        "organize": inbox | {"action": "archive", "uids": [uid]},
        "delete": inbox | {"uids": [junk]},
    }
    seen = _drive(stage, revision, transport(stage, user, user.password), [*calls.items(), ("email://status", {})])
    assert seen["tools"] == list(calls), seen["tools"]
    *answers, status = seen["answers"]
    results = dict(zip(calls, map(_succeeded, answers), strict=True))
    assert [row["subject"] for row in results["search"].data["messages"]] == ["Grüße 🎉"]
    assert "At noon?" in results["read_message"].texts[0] and "5 €" in results["read_attachment"].texts[0]
    assert [delivery.recipients for delivery in user.deliveries] == [["bob@example.org"]]
    assert [len(user.uids(folder)) for folder in ("INBOX", "Drafts", "Sent", "Archive")] == [0, 1, 1, 1]
    assert json.loads(status["result"]["contents"][0]["text"])["accounts"][0]["state"] == "ok"
    return "8 tools and the status"


def wrong_password(stage, revision, transport):
    (answer,) = _drive(stage, revision, transport(stage, stage.user(), "wrong"), LIST_FOLDERS)["answers"]
    shown = answer.get("thrown") or answer["result"]["content"][0]["text"]
    assert "AUTH_FAILED" in shown and "password" in shown, shown
    return shown


def unusual_password(stage, password, encode):
    user = stage.user(password)
    (answer,) = _drive(stage, REVISIONS[0], http(stage, user, encode(password)), LIST_FOLDERS)["answers"]
    assert _succeeded(answer).data["account"] == user.address


def confirm(stage, revision, transport):
    user = stage.user()
    calls = [("send", {"to": "bob@example.org", "subject": "Lunch", "body": "At noon?"})]
    seen = _drive(stage, revision, transport(stage, user, user.password, "--confirm-send"), calls)
    assert _succeeded(seen["answers"][0]).data["sent"] and len(user.deliveries) == 1
    assert len(seen["questions"]) == 1 and "bob@example.org" in seen["questions"][0], seen["questions"]


def _drive(stage, revision, server, calls):
    job = json.dumps({"revision": revision, "server": server, "calls": calls})
    seen = json.loads(stage.home().output("node", SCRATCH / "client.mjs", job))
    assert seen["revision"] == revision, seen["revision"]
    return seen


def _succeeded(answer):
    result = Result(json.dumps(answer))
    assert "thrown" not in answer and result.code is None, answer
    return result
