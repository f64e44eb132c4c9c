"""Paging against a model: whatever comes and goes between pages, the mail that stays is shown once and in order."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
FOLDERS = ("INBOX", "Archive", "Sent")
START = datetime(2026, 1, 1, tzinfo=UTC)


class Model:
    def __init__(self, user, seed):
        self.user, self.random = user, random.Random(seed)
        self.dates, self.copies, self.with_files = {}, {}, set()

    def moment(self):
        return START + timedelta(hours=9 * self.random.randrange(25))

    def add(self):
        subject, written, arrived = f"No. {len(self.dates)}", self.moment(), self.moment()
        if self.random.random() < 0.1:
            written = None
        files = [("a.txt", "x")] * self.random.randrange(2)
        mail = message(subject, date=written, attachments=files)
        self.dates[subject] = min(written or arrived, arrived)
        folders = self.random.sample(FOLDERS, self.random.choice([1, 1, 2]))
        self.copies[subject] = [(folder, self.user.append(mail, folder, date=arrived)) for folder in folders]
        if files:
            self.with_files.add(subject)

    def remove(self):
        for folder, uid in self.copies.pop(self.random.choice(list(self.copies))):
            self.user.imap.select(folder)
            self.user.imap.uid("STORE", str(uid), "+FLAGS", r"(\Deleted)")
            self.user.imap.expunge()

    def matching(self, folder, has_attachments):
        return {
            subject
            for subject, copies in self.copies.items()
            if folder in ("*", *dict(copies)) and (subject in self.with_files or not has_attachments)
        }


@pytest.mark.parametrize("hidden", [(), EXTENSIONS], ids=["sort", "no sort"])
@pytest.mark.parametrize("seed", range(1))
def test_pages_match_the_model(connect, new_user, dovecot, hidden, seed):
    user = new_user(imap=dovecot(hide=hidden))
    client, model = connect(user), Model(user, seed)
    for _ in range(40):
        model.add()
    for folder, has_attachments in [("*", False), ("*", True), ("Archive", False)]:
        at_first, shown, cursor = model.matching(folder, has_attachments), [], ""
        while cursor is not None:
            limit = model.random.randint(1, 8)
            page = client.call("search", folder=folder, has_attachments=has_attachments, limit=limit, cursor=cursor)
            subjects = [row["subject"] for row in page.data["messages"]]
            assert set(subjects) <= model.matching(folder, has_attachments)
            assert "skipped" not in page.data
            shown += subjects
            cursor = page.data.get("next_cursor")
            model.random.choice([model.add, model.remove])()
        assert len(shown) == len(set(shown))
        assert at_first & model.copies.keys() <= set(shown)
        assert shown == sorted(shown, key=model.dates.get, reverse=True)
