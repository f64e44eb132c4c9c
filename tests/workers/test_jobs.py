"""Jobs and their outcomes: types, isolation, limits, faults and turns."""

import asyncio
import datetime
import struct
from dataclasses import replace

import psutil
import pytest

from gateway.errors import GatewayError
from gateway.memory import MemoryBudget
from gateway.monitoring.metrics import PrometheusMetrics
from gateway.settings.model import MEGABYTE
from gateway.workers import pool, rehearsals, turns
from tests.workers.support import acts, fork_servers, living_workers, outcomes, until, with_workers


@pytest.fixture
def short_limits(monkeypatch):
    monkeypatch.setattr(pool, "_CPU_SECONDS", 0.3)
    monkeypatch.setattr(pool, "_STALL_SECONDS", 0.2)


@pytest.fixture
def no_spares(monkeypatch):
    """For tests that count the workers."""
    monkeypatch.setattr(pool.Workers, "_fork_spare", lambda *_: asyncio.sleep(0))


def test_a_result_comes_back_as_its_declared_type():
    record = acts.Record(bytes(range(256)) * 9000, "ü\0" * 9000, datetime.date(2026, 2, 3), [(1, "a"), (2, None)])
    assert with_workers(lambda parser_of: parser_of().run(acts.echo, record)) == record


def test_an_answer_is_not_trusted(tmp_path):
    forged = [
        acts.framed(acts.pickle_that_creates(tmp_path / "created")),
        acts.framed(b'{"result": 7}'),
        acts.framed(b"[" * 20_000),
        acts.framed(b'{"result": [{"\\u0000bytes": 0}, {"\\u0000bytes": 0}]}', b"twice"),
        struct.pack("!II", 1 << 30, 0),
        struct.pack("!III", 2, 1, 1 << 30),
    ]

    async def scenario(parser_of):
        return await parser_of().run_each(acts.forge, zip(forged)) + await parser_of().run_each(acts.wrong_type, [()])

    assert outcomes(with_workers(scenario)) == ["INTERNAL"] * 4 + ["TOO_LARGE"] * 2 + ["INTERNAL"]
    assert not list(tmp_path.iterdir())


def test_a_job_sees_nothing_of_an_earlier_one():
    async def scenario(parser_of):
        return [await parser_of(owner).run(acts.remember, owner) for owner in ("ann", "ann", "bob")]

    assert with_workers(scenario) == [["ann"], ["ann"], ["bob"]]


def test_a_worker_is_kept_only_for_its_own_mailbox_and_not_for_long(monkeypatch):
    monkeypatch.setattr(turns, "_QUICK_SECONDS", 600)
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 600)

    async def scenario(parser_of):
        pids = [await parser_of(owner).run(acts.whose) for owner in ("ann", "bob", "ann", "bob")]
        assert pids[:2] == pids[2:] and pids[0] != pids[1]
        crowd = await asyncio.gather(*(parser_of(number).run(acts.whose) for number in range(40)))
        assert len({*crowd, *pids}) == 42
        await until(lambda: len(living_workers()) <= 16)  # what fits the budget
        monkeypatch.setattr(pool, "_IDLE_SECONDS", 0)
        last = await parser_of("ann").run(acts.whose)
        await until(lambda: not psutil.pid_exists(last))

    with_workers(scenario, budget=MemoryBudget(128 * MEGABYTE))
    assert not fork_servers()


def test_the_next_job_finds_a_spare_that_has_seen_no_mail():
    async def scenario(parser_of):
        await parser_of("ann").run(acts.remember, "ann")
        for owner in ("bob", "ann"):
            spare = parser_of().workers._spares[False]
            await until(lambda spare=spare: spare.began)
            assert await parser_of(owner).run(acts.remembered) == (spare.began.pid, [])
        await until(lambda: len(living_workers()) == 1)
        fork_servers()[0].kill()
        await until(parser_of().workers._spares[False].ended.done)
        assert await parser_of().run(acts.act, "recovered") == "recovered"

    with_workers(scenario)


def test_rehearsals_really_read_something():
    assert "Some words" in rehearsals.read_body() and "Some words" in rehearsals.read_file()


def test_a_quiet_gateway_keeps_no_process(monkeypatch):
    monkeypatch.setattr(pool, "_QUIET_SECONDS", 0.05)

    async def scenario(parser_of):
        parser_of().workers.start()
        for _ in range(2):
            await until(lambda: not fork_servers())
            assert await parser_of().run(acts.act, "nap") == "nap"

    with_workers(scenario)


def test_cancelled_jobs_leave_no_process_and_no_descriptor(no_spares):
    async def scenario(parser_of):
        await parser_of().run(acts.act, "warm")
        await until(lambda: not living_workers())
        before = psutil.Process().num_fds()
        for steps in range(12):
            calls = [asyncio.create_task(parser_of(number).run(acts.act, "sleep")) for number in range(turns.CORES * 5)]
            for _ in range(steps):
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
        assert await parser_of().run(acts.act, "last") == "last"
        await until(lambda: not living_workers() and psutil.Process().num_fds() <= before)

    with_workers(scenario)


def test_each_part_of_a_batch_has_its_own_outcome(short_limits):
    parts = ["a", "raise", "b", "crash", "c", "allocate", "d", "spin", "e", "spin in C", "f"]
    results = with_workers(lambda parser_of: parser_of().run_each(acts.act, zip(parts)))
    assert results[::2] == parts[::2] and outcomes(results[1::2]) == ["INTERNAL"] * 2 + ["TOO_LARGE"] * 3


def test_a_batch_that_runs_out_of_time_keeps_what_is_done(no_spares):
    async def scenario(parser_of):
        await parser_of().run(acts.act, "warm")
        deadline = asyncio.get_running_loop().time() + 3
        results = await parser_of().run_each(acts.act, [("a",), ("sleep",)], deadline=deadline)
        await until(lambda: not living_workers())
        return results

    assert outcomes(with_workers(scenario)) == ["a", "TIMEOUT"]


def test_limits_count_cpu_and_not_waiting(short_limits):
    assert with_workers(lambda parser_of: parser_of().run(acts.act, "nap")) == "nap"


def test_a_page_that_is_stuck_in_c_leaves_the_pages_before_it(short_limits):
    assert with_workers(lambda parser_of: parser_of().run(acts.pages, 2)) == ["page 1", "page 2", "cut"]


def test_our_own_faults_are_internal_logged_and_counted(caplog, no_spares):
    async def scenario(parser_of):
        results = await parser_of().run_each(acts.import_module, [("no_such_library",)])
        results += await parser_of().run_each(acts.act, [("raise",)])
        for victims in (living_workers, fork_servers):
            await until(lambda: not living_workers())
            call = asyncio.create_task(parser_of().run_each(acts.act, [("sleep",)]))
            await until(living_workers)
            victims()[0].kill()
            results += await call
        return [*results, await parser_of().run(acts.act, "recovered")]

    metrics = PrometheusMetrics()
    assert outcomes(with_workers(scenario, metrics=metrics)) == ["INTERNAL"] * 4 + ["recovered"]
    logged = [record.fields for record in caplog.records]
    causes = [each.get("exception") or each["exit_code"] for each in logged]
    assert causes == [
        "ModuleNotFoundError",
        "KeyError",
        -9,
        -9,
    ]
    assert logged[1]["stack"][-1].endswith(" act") and "words from the mail" not in str(logged)
    assert metrics.registry.get_sample_value("mail_gateway_worker_faults_total") == 4


def test_a_quick_job_does_not_wait_for_slow_ones_and_too_many_of_those_are_told_to_wait(monkeypatch, no_spares):
    monkeypatch.setattr(turns, "_MOST_SLOW", slow := turns.CORES + 3)

    async def scenario(parser_of):
        calls = [asyncio.create_task(parser_of(number).run(acts.act, "spin")) for number in range(slow + 4)]
        await until(lambda: sum(call.done() for call in calls) == 4)
        await until(lambda: [worker.status() for worker in living_workers()].count("stopped") == 3)
        for owner in ("bystander", 0):
            assert await parser_of(owner).run(acts.act, "quick") == "quick"
        assert {call.exception().code for call in calls if call.done()} == {"SERVER_BUSY"}
        assert sum(not call.done() for call in calls) >= slow - 2
        for call in calls:
            call.cancel()
        await until(lambda: not living_workers())

    with_workers(scenario)


def test_a_job_in_the_middle_of_a_flood_of_another_kind_goes_early():
    async def scenario():
        queue, order = turns.Turns(lambda _: True), []

        async def job(owner, kind):
            async with queue.take(owner, kind):
                order.append(kind)
                await asyncio.sleep(0)

        await asyncio.gather(*(job(number, "body" if number == 100 else "file") for number in range(200)))
        return order.index("body")

    assert asyncio.run(scenario()) <= turns._MOST_QUICK + 1


def test_a_call_that_waits_long_for_a_turn_steps_aside(monkeypatch):
    monkeypatch.setattr(turns, "_MOST_QUICK", 1)
    monkeypatch.setattr(turns, "_QUICK_SECONDS", 600)

    async def scenario(parser_of):
        first = asyncio.create_task(parser_of().run(acts.act, "sleep"))
        await until(living_workers)

        async def step_aside():
            first.cancel()

        return await replace(parser_of("bob"), step_aside=step_aside).run(acts.act, "done"), first.cancelled()

    assert with_workers(scenario) == ("done", True)


def test_workers_together_stay_within_the_budget():
    async def scenario(parser_of):
        calls = [asyncio.create_task(parser_of(number).run(acts.act, "hold")) for number in range(4)]
        await until(lambda: sum(call.done() for call in calls) == 2)
        assert await parser_of().run(acts.act, "quick") == "quick"
        assert [call.exception().code for call in calls if call.done()] == ["SERVER_BUSY"] * 2

    with_workers(scenario, budget=MemoryBudget(176 * MEGABYTE))


def test_a_stopping_gateway_starts_no_worker():
    async def scenario(parser_of):
        await parser_of().workers.close()
        with pytest.raises(GatewayError, match="SERVER_BUSY"):
            await parser_of().run(acts.act, "late")
        assert not fork_servers()

    with_workers(scenario)
