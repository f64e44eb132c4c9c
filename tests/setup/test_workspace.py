import asyncio
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.accounts.workspace import Workspace
from gateway.errors import ConfigError, GatewayError
from tests.setup.accounts import load, write_accounts
from tests.support.messages import message

GMAIL = {"id": "a", "email": "ann@gmail.com", "password": "x"}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    (tmp_path / "files" / "sub").mkdir(parents=True)
    (tmp_path / "files" / "sub" / "note.txt").write_text("hello")
    return tmp_path / "files"


def save(root, name, data=b"new"):
    return Path(asyncio.run(Workspace(root).save(name, data)))


def read(root, path, limit=100):
    try:
        return asyncio.run(Workspace(root).read(str(path), limit))
    except GatewayError as error:
        return error.code


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("Rechnung März.pdf", "Rechnung März.pdf"),
        ("請求書.xlsx", "請求書.xlsx"),
        ("../outside.txt", "outside.txt"),
        ("..\\..\\run.bat", "run.bat"),
        (".mcp.json", "mcp.json"),
        (".bashrc", "bashrc"),
        ("--force", "force"),
        ("..", "attachment"),
        ("", "attachment"),
        ("a\0b\n$(c).txt", "a_b___c_.txt"),
        ("photo\u202egpj.exe", "photo_gpj.exe"),
        ("é" * 500 + ".pdf", "é" * 90 + ".pdf"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_names_are_made_safe(root, name, saved):
    path = save(root, name)
    assert (path, path.read_bytes(), path.stat().st_mode & 0o777) == (root / saved, b"new", 0o600)


@given(name=st.text() | st.text("./\\ -a\0"))
def test_any_name_lands_in_the_folder_and_reads_back(root, name):
    path = save(root, name)
    assert path.parent == root and path.name[0] not in ".-" and read(root, path) == b"new"


def test_nothing_is_overwritten(root):
    (root / "a.txt").symlink_to(root.parent / "outside.txt")
    (root / "a-2.txt").symlink_to(root.parent / "absent.txt")

    async def save_many():
        return await asyncio.gather(*(Workspace(root).save("a.txt", b"%d" % number) for number in range(120)))

    paths = asyncio.run(save_many())
    assert [Path(path).read_text() for path in paths] == [str(number) for number in range(120)]
    assert (root.parent / "outside.txt").read_text() == "private" and not (root.parent / "absent.txt").exists()


def test_reading_inside(root):
    (root / "link").symlink_to("sub/note.txt")
    for path in ("sub/note.txt", root / "sub/note.txt", "sub/../sub/note.txt", "link"):
        assert read(root, path, limit=5) == b"hello"
    assert read(root, "sub/note.txt", limit=4) == "TOO_LARGE"


def test_no_path_leads_outside(root):
    (root / "link").symlink_to(root.parent / "outside.txt")
    (root / "up").symlink_to(root.parent)
    for path in (
        "../outside.txt",
        "../absent.txt",
        root.parent / "outside.txt",
        "link",
        "up/outside.txt",
        f"{root}2/a",
    ):
        assert read(root, path) == "NOT_ALLOWED"


def test_only_regular_files_are_read(root):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    for path in ("pipe", "sub", "", "absent", "loop", "a\0b", "a/" * 5000, "sub/note.txt/more"):
        assert read(root, path) == "INVALID_ARGUMENT"


def test_a_link_swapped_in_after_the_check_is_not_followed(root, monkeypatch):
    (root.parent / "note.txt").write_text("private")
    workspace, resolve = Workspace(root), os.path.realpath

    def resolve_then_swap(path):
        resolved = resolve(path)
        (root / "sub").rename(root / "old")
        (root / "sub").symlink_to(root.parent)
        return resolved

    with monkeypatch.context() as patch, pytest.raises(GatewayError, match="not a readable file"):
        patch.setattr(os.path, "realpath", resolve_then_swap)
        asyncio.run(workspace.read("sub/note.txt", 100))


def test_a_workspace_may_hold_no_secrets(root):
    assert load(write_accounts(root.parent, GMAIL), workspace=root).ids == ("a",)
    (link := root.parent / "link.json").symlink_to(write_accounts(root / "sub", GMAIL))
    with pytest.raises(ConfigError, match=r"--workspace: .* contains .*link.json"):
        load(link, workspace=root)
    oauth = {"auth_method": "oauth2", "oauth_client_id": "c", "oauth_token_file": "files/later/token.json"}
    with pytest.raises(ConfigError, match=r"--workspace: .* contains .*token.json"):
        load(write_accounts(root.parent, GMAIL | oauth), workspace=root)
    with pytest.raises(ConfigError, match=r"--workspace: .* contains .*audit.jsonl"):
        load(write_accounts(root.parent, GMAIL), workspace=root, audit_log=root / "audit.jsonl")
    with pytest.raises(ConfigError, match=r"--workspace: .* contains .*state"):
        load(write_accounts(root.parent, GMAIL), workspace=root, state_dir=root / "state")


@pytest.mark.servers("dovecot")
def test_files_are_for_configured_logins_only(root, user, start_gateway):
    token = "a-token-of-the-owner"
    gateway = start_gateway("--workspace", root, env=user.env | {"MCP_AUTH_TOKEN": token})
    uid = user.append(message("Menu", "Attached.", attachments=[("../menu.txt", "Soup")]))
    saving = {"uid": uid, "index": 0, "format": "save"}
    attaching = {"to": "bob@example.org", "subject": "Menu", "body": "Here.", "attachments": [{"path": "menu.txt"}]}

    owner = gateway.client(headers={"Authorization": f"Bearer {token}"})
    assert owner.call("read_attachment", **saving).code is None and (root / "menu.txt").read_text().strip() == "Soup"
    assert owner.call("draft", **attaching).data["drafted"]
    assert [part.get_filename() for part in user.messages("Drafts")[0].iter_attachments()] == ["menu.txt"]

    visitor = gateway.client(user)
    assert visitor.call("read_attachment", **saving).code == visitor.call("draft", **attaching).code == "NOT_ALLOWED"
    assert sorted(path.name for path in root.iterdir()) == ["menu.txt", "sub"]
