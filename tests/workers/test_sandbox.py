"""Each forbidden act is really tried from inside a worker, on files, sockets and a process that the test made."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gateway.workers.sandbox import readable_paths
from tests.servers.ports import HOST
from tests.workers.support import acts, with_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux confines workers.")


@pytest.fixture
def own(tmp_path):
    (file := tmp_path / "accounts.json").write_text("secret")
    with (
        socket.create_server((HOST, 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(unix := f"\0mail-gateway-test-{os.getpid()}", family=socket.AF_UNIX),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process,
    ):
        udp.bind((HOST, 0))
        yield SimpleNamespace(file=file, tcp=tcp.getsockname(), udp=udp.getsockname(), unix=unix, pid=process.pid)


def test_every_forbidden_act_is_refused(own):
    async def scenario(parser_of):
        assert await parser_of().workers.sandbox_gaps() == []
        return {act: await parser_of().run(acts.attempt, act, own) for act in acts.FORBIDDEN}

    assert with_workers(scenario) == dict.fromkeys(acts.FORBIDDEN, "refused")
    assert list(own.file.parent.iterdir()) == [own.file] and own.file.read_text() == "secret"


def test_a_worker_holds_no_secret_and_no_descriptor_but_its_socket(monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "secret")
    environment, descriptors = with_workers(lambda parser_of: parser_of().run(acts.holdings))
    assert set(environment) == {"LC_ALL", "MALLOC_ARENA_MAX"} and len(descriptors) == 1


def test_what_readers_need_still_works():
    done = with_workers(lambda parser_of: parser_of().run(acts.ordinary_work))
    assert done == ["thread", "+0545", "П", "application/pdf", "1"]


def test_code_can_be_imported_from_any_layout_and_the_files_beside_it_stay_closed(tmp_path, monkeypatch):
    code = ["checkout/in_checkout/__init__.py", "checkout/.venv/site-packages/in_venv.py", "target/in_target.py"]
    unnamed = ["checkout/accounts.json", "checkout/.env", "checkout/state/state.db", "target/audit.jsonl"]
    named = ["checkout/in_checkout/accounts.json", "checkout/.venv/site-packages/state/state.db"]
    for name in (*code, *unnamed, *named, "target/in_target-1.dist-info/METADATA"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for folder in ("checkout", "checkout/.venv/site-packages", "target"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    monkeypatch.chdir(tmp_path / "target")

    async def scenario(parser_of):
        modules = ["in_checkout", "in_venv", "in_target"]
        assert await parser_of().run_each(acts.import_module, zip(modules)) == modules
        return [name for name in (*unnamed, *named) if await parser_of().run(acts.can_read, tmp_path / name)]

    assert with_workers(scenario, private=[tmp_path / named[0], (tmp_path / named[1]).parent]) == []


def test_a_working_directory_inside_a_package_shows_only_its_code(tmp_path):
    (package := tmp_path / "package").mkdir()
    for name in ("__init__.py", "accounts.json"):
        (package / name).touch()
    assert {path for path in readable_paths([str(tmp_path)], [package]) if path.is_relative_to(tmp_path)} == {
        package / "__init__.py"
    }


def test_libraries_that_are_links_into_a_store_can_be_read(tmp_path):
    for place in ("store", "site-packages"):
        (tmp_path / place / "a-1.dist-info").mkdir(parents=True)
    (tmp_path / "store/a-1.dist-info/METADATA").touch()
    (tmp_path / "site-packages/a-1.dist-info/METADATA").symlink_to(tmp_path / "store/a-1.dist-info/METADATA")
    assert tmp_path / "store" in readable_paths([str(tmp_path / "site-packages")], [])


def test_a_python_that_was_built_for_an_old_libc_is_confined_too(tmp_path, monkeypatch):
    """As those of conda and uv are. The stand-in for a library that is imported first takes the function away."""
    (tmp_path / "zoneinfo.py").write_text("import os\nvars(os).pop('memfd_create', None)\nTZPATH = ()")
    monkeypatch.syspath_prepend(tmp_path)
    assert with_workers(lambda parser_of: parser_of().workers.sandbox_gaps()) == []


@pytest.mark.parametrize(
    ("library", "gap", "still_refused"),
    [("pyseccomp", "Install libseccomp2", "read a file"), ("landlock", "Landlock on", "connect by TCP")],
)
def test_a_system_that_lacks_one_half_gets_the_other_and_is_told(
    library, gap, still_refused, own, tmp_path_factory, monkeypatch, caplog
):
    folder = tmp_path_factory.mktemp("lacking")
    (folder / f"{library}.py").write_text("raise RuntimeError('Unable to find it')")
    monkeypatch.syspath_prepend(folder)

    async def scenario(parser_of):
        parser_of().workers.start()
        assert await parser_of().run(acts.attempt, still_refused, own) == "refused"
        return await parser_of().workers.sandbox_gaps()

    [told] = with_workers(scenario)
    assert gap in told and [record.fields["gap"] for record in caplog.records] == [told]
