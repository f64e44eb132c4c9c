"""Real mail and documents, through the tools."""

import json
from pathlib import PurePath

import pytest

from tests.support.corpus import CORPUS, needs_corpus
from tests.support.messages import message

pytestmark = [needs_corpus, pytest.mark.servers("dovecot")]

EXPECTED = json.loads((CORPUS / "expected.json").read_text()) if CORPUS.is_dir() else []
MAIL = [entry for entry in EXPECTED if entry["file"].startswith("mail/")]
DOCUMENTS = [entry for entry in EXPECTED if entry["file"].startswith("documents/")]
UNNAMED = {"unnamed", "message.eml", "headers.txt", "invite.ics"}
# Puts every part past the first piece that is fetched.
PADDING = b"".join(b"X-Padding: %s\r\n" % (b"x" * 900) for _ in range(80))


def collapse(text):
    return " ".join(text.split())


def missing(phrases, text):
    return [phrase for phrase in phrases if collapse(phrase) not in collapse(text)]


def source(entry):
    return (CORPUS / entry["file"]).read_bytes()


def test_mail_reads_as_expected(client, user, subtests):
    for entry in MAIL:
        with subtests.test(entry["file"]):
            result = client.call("read_message", uid=user.append(source(entry)), max_chars=200_000)
            names = [attachment["name"] for attachment in result.data["attachments"]]
            if "subject" in entry:
                assert result.data["headers"]["subject"] == collapse(entry["subject"])
            assert missing(entry.get("body_contains", []) + entry.get("tnef_body_contains", []), result.texts[0]) == []
            assert set(entry.get("tnef_attachments_include", [])) <= set(names)
            if "attachments" in entry:
                assert [name for name in names if name not in UNNAMED] == entry["attachments"]


def test_mail_reads_the_same_whole_and_part_by_part(client, user, subtests):
    for entry in MAIL:
        with subtests.test(entry["file"]):
            whole = client.call("read_message", uid=user.append(source(entry)))
            in_parts = client.call("read_message", uid=user.append(PADDING + source(entry)))
            assert in_parts.texts == whole.texts
            assert in_parts.data | {"uid": 0} == whole.data | {"uid": 0}


def test_mail_reads_as_expected_when_attached(client, user, subtests):
    for entry in MAIL:
        with subtests.test(entry["file"]):
            uid = user.append(message(attachments=[("saved.eml", source(entry), "application/octet-stream")]))
            [text] = client.call("read_attachment", uid=uid, index=0, max_chars=200_000).texts
            assert missing([entry.get("subject", ""), *entry.get("body_contains", [])], text) == []
            assert missing(entry.get("attachments", []), text) == []


def test_documents_are_read_by_what_they_are(client, user, subtests):
    for entry in DOCUMENTS:
        for name in (PurePath(entry["file"]).name, "file"):
            with subtests.test(f"{entry['file']} as {name}"):
                uid = user.append(message(attachments=[(name, source(entry), "application/octet-stream")]))
                result = client.call("read_attachment", uid=uid, index=0, max_chars=200_000)
                if "text_contains" in entry:
                    assert missing(entry["text_contains"], result.texts[0]) == []
                else:
                    assert "has_text" not in result.data
                    assert ("password" in result.data["note"]) == ("password" in entry["note"])


def test_a_picture_inside_winmail_dat_can_be_seen(client, user):
    uid = user.append((CORPUS / "mail/mimekit/rich-text.eml").read_bytes())
    listed = client.call("read_message", uid=uid).data["attachments"]
    [index] = [attachment["index"] for attachment in listed if attachment["name"].startswith("kitten")]
    assert client.call("read_attachment", uid=uid, index=index).images[0].mime_type == "image/jpeg"
