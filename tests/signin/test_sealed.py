"""Records that only their token opens."""

import asyncio

from gateway.front.pages.render import notice_page
from gateway.monitoring.metrics import Metrics
from gateway.secret import Secret
from gateway.state.sealed import Revocations, SealedRecords, new_token, seal, unseal
from gateway.state.sqlite_store import SqliteStore


def test_only_its_token_and_kind_open_a_record():
    token = new_token()
    sealed = seal(token, "link", {"password": "hunter2"})
    assert unseal(token, "link", sealed) == {"password": "hunter2"}
    assert unseal(new_token(), "link", sealed) is None
    assert unseal(token, "grant", sealed) is None
    for damaged in (None, "", "1.", "1.é", sealed[:-8], "2" + sealed[1:]):
        assert unseal(token, "link", damaged) is None


def test_revoking_ends_one_users_earlier_records(tmp_path):
    async def run():
        store = SqliteStore(tmp_path, Secret("a key"), Metrics())
        records = SealedRecords(store, "link")
        ann, bob = [await records.create(user, {"of": user}, 60) for user in ("ann@example.org", "bob@example.org")]
        await Revocations(store).revoke(" Ann@Example.org")
        later = await records.create("ann@example.org", {"of": "later"}, 60)
        return [await records.open(token) for token in (ann, bob, later)]

    assert asyncio.run(run()) == [None, {"of": "bob@example.org"}, {"of": "later"}]


def test_a_page_escapes_its_values():
    page = notice_page(404, "<b>Gone</b>", "Ask again.")
    assert b"&lt;b&gt;Gone" in page.body and b"<script" not in page.body
