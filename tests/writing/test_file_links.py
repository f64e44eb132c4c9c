"""Files in and out by link: with curl, in a browser, and when things go wrong."""

import base64
import http.client
import json
import random
import re
import socket
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from urllib.parse import quote, urlsplit

import pytest

from tests.company.nginx import NAME, Nginx
from tests.servers.background import find_program, wait_until
from tests.support.gateway import ALLOW_ALL, run_command
from tests.support.messages import message
from tests.writing.test_composing import BOB, body, delivered, files

pytestmark = pytest.mark.servers("dovecot")

LINKS = (*ALLOW_ALL, "--file-links", "--max-attachments-mb", "6")
DATA = random.Random(1).randbytes(5 * 2**20)


@pytest.fixture
def client(gateway, user):
    return gateway(*LINKS).client(user)


def fetch(url, method="GET", data=None, port=None, **headers):
    """The response, with its bytes as `.data`. `port` is that of another replica."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", port or parts.port, timeout=100)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", data, headers)
        response = connection.getresponse()
        response.data = response.read()
        return response
    finally:
        connection.close()


def put(url, name, data, **options):
    response = fetch(f"{url}?name={quote(name)}", "PUT", data, **options)
    return response.status, json.loads(response.data)


def download_link(client, user, name="a.bin", data=b"\0\1", content_type=None, **arguments):
    uid = user.append(message(attachments=[(name, data, content_type)]))
    return client.call("read_attachment", uid=uid, index=0, format="link", **arguments).data["url"]


def upload_link(client):
    return client.call("draft", to=BOB, bcc="cy@example.org", subject="Report", body="**Here**", upload=True).data[
        "upload_url"
    ]


def the_draft(user):
    [draft] = user.messages("Drafts")
    return draft


def test_five_megabytes_out_and_back_with_curl(client, user, tmp_path):
    uid = user.append(message(attachments=[("report.pdf", DATA)]))
    out = client.call("read_attachment", uid=uid, index=0, format="link")
    back = client.call("draft", to=BOB, subject="Report", body="Here", upload=True)
    assert len(out.text) + len(back.text) < 1500 and out.data["expires"].endswith("Z")

    curl = [find_program("curl"), "-sS", "--fail", "--noproxy", "*"]
    subprocess.run([*curl, "-OJ", out.data["url"]], cwd=tmp_path, check=True)
    assert (tmp_path / "report.pdf").read_bytes() == DATA
    upload = [*curl, "-T", tmp_path / "report.pdf", f"{back.data['upload_url']}?name=report.pdf"]
    saved = json.loads(subprocess.run(upload, check=True, capture_output=True).stdout)
    assert client.call("send", draft_uid=saved["uid"], uidvalidity=saved["uidvalidity"]).data["sent"]
    assert files(delivered(user)) == {"report.pdf": DATA}
    assert next(delivered(user).iter_attachments()).get_content_type() == "application/pdf"


def test_curl_keeps_a_name_in_any_script_but_saves_no_hidden_file(client, user, tmp_path):
    curl = [find_program("curl"), "-sS", "--fail", "--noproxy", "*"]
    for name in ("Отчёт 日本.pdf", ".bashrc", "-rf"):
        subprocess.run([*curl, "-OJ", download_link(client, user, name)], cwd=tmp_path, check=True)
    assert {file.name for file in tmp_path.iterdir()} == {"Отчёт 日本.pdf", "_bashrc", "_rf"}

    upload = [*curl, "-T", "_rf", "--url-query", "name=C++ и R&D.txt", upload_link(client)]
    subprocess.run(upload, cwd=tmp_path, check=True, capture_output=True)
    assert list(files(the_draft(user))) == ["C++ и R&D.txt"]


def test_out_and_back_in_a_browser(client, user, page, tmp_path):
    name = "Отчёт 日本 <b>.html"
    url = download_link(client, user, name, b"<script>document.title='ran'</script>" + DATA, "text/html")
    with page.expect_download() as download:
        page.evaluate("url => { location.href = url }", url)
    assert download.value.suggested_filename == "Отчёт 日本 _b_.html"  # the browser's own cleaning
    assert download.value.path().read_bytes().endswith(DATA)

    page.goto(upload_link(client))
    chosen = [(name, DATA), ("big.bin", DATA), ("note.txt", b"hi"), ("huge.bin", DATA * 2)]
    page.set_input_files("input[type=file]", [{"name": n, "mimeType": "text/html", "buffer": d} for n, d in chosen])
    page.get_by_role("status").wait_for()
    rows = page.get_by_role("listitem").all_inner_texts()
    assert [row.splitlines()[0] for row in rows] == [name, "big.bin", "note.txt", "huge.bin"]
    assert ["Attached" in row for row in rows] == [True, False, True, False]
    assert "over 6 MB" in rows[1] and "over 6 MB" in rows[3]
    assert f"uid is now {user.uids('Drafts')[0]}" in page.get_by_role("status").inner_text()
    assert files(the_draft(user)) == {name: DATA, "note.txt": b"hi"}
    assert next(the_draft(user).iter_attachments()).get_content_type() == "application/octet-stream"

    page.goto(url[:-1])
    assert "ask your assistant for a new one" in page.inner_text("main")


def test_a_download_is_never_rendered_and_its_name_stays_text(client, user):
    response = fetch(download_link(client, user, 'a"; x=é%41.svg', b"<svg/>", "image/svg+xml"))
    assert (response.data, response.headers["Content-Type"]) == (b"<svg/>", "application/octet-stream")
    assert response.headers["Content-Disposition"].encode("latin-1").decode() == (
        "attachment; filename=\"a__ x=é_41.svg\"; filename*=UTF-8''a%22%3B%20x%3D%C3%A9%2541.svg"
    )
    assert response.headers["X-Content-Type-Options"] == "nosniff" and response.headers["Cache-Control"] == "no-store"
    assert "sandbox" in response.headers["Content-Security-Policy"]


@pytest.mark.servers("dovecot", "cyrus")
def test_large_files_arrive_whole_in_every_encoding(client, user):
    text = b"".join(b"line %d = caf\xc3\xa9\r\n" % number for number in range(70_000))
    padded_lines = b"".join(base64.b64encode(DATA[at : at + 56]) + b"\r\n" for at in range(0, 840_000, 56))
    encodings = [
        ("8bit", text, text),
        ("7bit", b"x" * 1022 + b"\r\n", b"x" * 1022 + b"\r\n"),
        ("7bit", (b"x" * 510 + b"\r\n") * 2048, (b"x" * 510 + b"\r\n") * 2048),  # ends exactly with a chunk
        ("quoted-printable", text.replace(b"=", b"=3D").replace(b"\xc3\xa9", b"=C3=A9"), text),
        ("quoted-printable", b"=C3=A9x=\r\n" * 270_000, b"\xc3\xa9x" * 270_000),  # cut at several places in an escape
        ("base64", padded_lines, DATA[:840_000]),
        ("base64", base64.encodebytes(DATA[:1_000_001]).replace(b"=", b"").replace(b"\n", b"\r\n"), DATA[:1_000_001]),
    ]
    for encoding, sent, file in encodings:
        head = f"Content-Type: application/x-log; name=a.log\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n"
        uid = user.append(head.encode() + sent)
        assert fetch(client.call("read_attachment", uid=uid, index=0, format="link").data["url"]).data == file


def test_a_file_inside_a_zip(client, user):
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("q1/invoice.txt", "Total 12")
    response = fetch(download_link(client, user, "all.zip", packed.getvalue(), member="q1/invoice.txt"))
    assert response.data == b"Total 12" and 'filename="invoice.txt"' in response.headers["Content-Disposition"]
    assert client.call("read_attachment", uid=1, index=0, format="link", member="nope").code == "INVALID_ARGUMENT"


def test_a_download_that_breaks_off_is_not_taken_for_whole(gateway, user, relay, imap):
    wire = relay(imap)
    url = download_link(gateway(*LINKS).client(user.via(imap=wire)), user, data=DATA)
    wire.cut(b"<3145728.")
    with pytest.raises(http.client.IncompleteRead):
        fetch(url)


@pytest.mark.parametrize("habit", ["gives less than asked", "overstates the size", "answers NIL"])
def test_a_short_chunk_is_not_taken_for_the_end(gateway, user, scripted, imap, habit):
    def command(line):
        return line.replace(b".524288>", b".400000>") if habit == "gives less than asked" else line

    def reply(line):
        return re.sub(rb'("base64" )(\d{7})', rb"\g<1>2000000", line) if habit == "overstates the size" else line

    erased = {r"<1048576\.": ["* 1 FETCH (UID 1 BODY[2]<1048576> NIL)", "$tag OK"], r"<1048575\.": ["$tag OK"]}
    script = erased if habit == "answers NIL" else {}
    fake = scripted(script, upstream=imap.plain, rewrite_command=command, rewrite_reply=reply)
    url = download_link(gateway(*LINKS).client(user.via(imap=fake)), user, data=DATA[:1_200_000])
    if script:
        with pytest.raises(http.client.IncompleteRead):
            fetch(url)
    else:
        assert fetch(url).data == DATA[:1_200_000]


def test_stalled_transfers_hold_up_no_other_mailbox(start_gateway, new_user, own):
    gateway = start_gateway(*LINKS, "--memory-mb", "192")
    slow, other = new_user(), new_user()
    down, up = download_link(gateway.client(slow), slow, data=DATA * 2), upload_link(gateway.client(slow))

    def stall(request, data=b""):
        connection = own(socket.create_connection(("127.0.0.1", gateway.port), timeout=1))
        with suppress(TimeoutError):
            connection.sendall(f"{request}\r\nHost: localhost\r\n\r\n".encode() + data)

    for size in [5_000_000] * 3 + [900_000] * 30:
        stall(f"PUT {urlsplit(up).path}?name=a HTTP/1.1\r\nContent-Length: 6000000", DATA[:size])
    for _ in range(40):
        stall(f"GET {urlsplit(down).path} HTTP/1.1")

    client = gateway.client(other)
    assert put(upload_link(client), "a.bin", DATA)[0] == 200
    assert fetch(download_link(client, other, data=DATA)).data == DATA
    assert gateway.client(slow).call("search").code is None


def test_uploads_leave_only_the_first_version_in_trash(client, user):
    url = upload_link(client)
    first = user.raw(1, "Drafts")
    assert [put(url, "a.txt", b"%d" % number)[0] for number in range(3)] == [200] * 3
    assert files(the_draft(user)) == {"a.txt": b"0", "a (2).txt": b"1", "a (3).txt": b"2"}
    assert [user.raw(uid, "Trash") for uid in user.uids("Trash")] == [first]


def test_the_making_and_each_use_of_a_link_are_audited(start_gateway, user, tmp_path):
    client = start_gateway(*LINKS, "--audit-log", audit := tmp_path / "audit").client(user)
    down, up = download_link(client, user), upload_link(client)
    fetch(down), fetch(up), put(up, "secret.txt", b"abc")
    wait_until(lambda: audit.read_text().count("\n") == 5)
    lines = [json.loads(line) for line in audit.read_text().splitlines()]
    assert {(line["tool"], line.get("action")): line.get("attachments") for line in lines} == {
        ("read_attachment", "link"): None,
        ("draft", "link"): None,
        ("download", None): [{"source": "message", "folder": "INBOX", "uid": 1, "index": 0}],
        ("upload", "page"): None,
        ("upload", None): [{"source": "upload", "size": 3}],
    }
    assert {(line["user"], line["address"], line["outcome"]) for line in lines} == {(user.address, "127.0.0.1", "ok")}
    assert "secret" not in audit.read_text()


def test_a_link_opens_only_what_it_was_made_for(client, user):
    down, up = download_link(client, user), upload_link(client)
    assert fetch(f"{down}?name=a", "PUT", b"x").status == fetch(up, "DELETE").status == 405
    assert b"Report" not in fetch(up).data and BOB.encode() not in fetch(up).data
    assert put(up, " ", b"x")[0] == put(up, "a", b"x", **{"Content-Type": "multipart/form-data"})[0] == 400
    assert fetch(down.rpartition("/")[0] + "/" + "A" * 43).status == 404
    assert client.call("delete", uids=[1], uidvalidity=user.uidvalidity()).data["done"] == [1]
    assert fetch(down).status == 404 and not files(the_draft(user))


def test_an_upload_that_is_too_large_or_cut_off_changes_nothing(start_gateway, user, tmp_path):
    gateway = start_gateway(*LINKS, "--audit-log", tmp_path / "audit", "--log-level", "debug")
    url = upload_link(gateway.client(user))
    before = user.raw(1, "Drafts")
    request = f"PUT {urlsplit(url).path}?name=a HTTP/1.1\r\nHost: localhost\r\n"
    chunked = b"".join(b"100000\r\n" + DATA[: 2**20] + b"\r\n" for _ in range(7))
    for rest in (b"Content-Length: 7000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n" + chunked):
        with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
            connection.sendall(request.encode() + rest)
            assert connection.recv(100).startswith(b"HTTP/1.1 413")
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(request.encode() + b"Content-Length: 1000\r\n\r\nhalf")

    def outcomes():
        lines = map(json.loads, (tmp_path / "audit").read_text().splitlines())
        return [line["outcome"] for line in lines if line["tool"] == "upload" and line["user"] == user.address]

    wait_until(lambda: len(outcomes()) == 3)
    assert outcomes() == ["TOO_LARGE", "TOO_LARGE", "CONNECTION_FAILED"]
    assert user.uids("Drafts") == [1] and user.raw(1, "Drafts") == before
    assert url.rpartition("/")[2] not in gateway.log + (tmp_path / "audit").read_text()


def test_uploads_count_against_the_rates(gateway, user):
    url = upload_link(gateway(*LINKS, "--drafts-per-hour", "2", "--calls-per-minute", "4").client(user))
    assert [put(url, "a.txt", b"x")[0] for _ in range(2)] == [200, 429]
    assert [fetch(url).status for _ in range(2)] == [200, 429]


def test_uploads_at_once_on_two_replicas_all_reach_one_draft(start_gateway, user, redis, own, ca):
    env = {"MAIL_STATE_KEY": "k" * 20, "MAIL_STATE_URL": redis.url, "MAIL_PUBLIC_URL": f"https://{NAME}"}
    replicas = [start_gateway(*LINKS, env=env) for _ in range(2)]
    url = upload_link(replicas[0].client(user))
    assert url.startswith(f"https://{NAME}/files/")
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: put(url, f"{n}.txt", b"%d" % n, port=replicas[n % 2].port), range(6)))
    assert [status for status, _ in answers] == [200] * 6
    draft = the_draft(user)
    assert files(draft) == {f"{n}.txt": b"%d" % n for n in range(6)}
    assert (draft["Bcc"], draft["Subject"]) == ("cy@example.org", "Report") and "<strong>" in body(draft, "html")

    proxy, link = own(Nginx(ca, replicas)), download_link(replicas[1].client(user), user)

    def through_proxy(path):
        connection = http.client.HTTPConnection(NAME)
        plain = socket.create_connection(("127.0.0.1", proxy.port))
        connection.sock = ca.client_context.wrap_socket(plain, server_hostname=NAME)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read()

    assert through_proxy(urlsplit(link).path) == (200, b"\0\1")
    for replica in replicas:
        replica.stop()
    assert through_proxy(urlsplit(link).path)[0] == through_proxy("/health")[0] == 502
    wait_until(lambda: "/health" in (proxy.folder / "access").read_text())
    assert link.rpartition("/")[2] not in proxy.logs


def test_revoke_and_blocked_end_links(start_gateway, new_user, gateway_env, tmp_path):
    ann, cy, policy = new_user(), new_user(), tmp_path / "policy.toml"
    policy.write_text("")
    env = {"MAIL_STATE_DIR": tmp_path / "state", "MAIL_POLICY": policy}
    gateway = start_gateway(*LINKS, env=env)
    anns, cys = ([download_link(gateway.client(user), user), upload_link(gateway.client(user))] for user in (ann, cy))
    assert not any(ann.password.encode() in file.read_bytes() for file in (tmp_path / "state").iterdir())

    assert run_command("revoke", ann.address, env=gateway_env | env).returncode == 0
    assert [fetch(url).status for url in anns + cys] == [404, 404, 200, 200]
    policy.write_text(f'blocked = ["{cy.address}"]\n')
    gateway.process.send_signal(1)
    wait_until(lambda: "Reloaded the policy" in gateway.log)
    assert fetch(cys[0]).status == put(cys[1], "a", b"x")[0] == 403


def test_a_configured_login_has_links_too(start_gateway, user):
    gateway = start_gateway(*LINKS, env=user.env | {"MCP_AUTH_TOKEN": "t" * 20})
    client = gateway.client(headers={"Authorization": "Bearer " + "t" * 20})
    assert fetch(download_link(client, user)).data == b"\0\1" and put(upload_link(client), "a", b"x")[0] == 200


def test_without_links_the_model_is_told_what_base64_costs(connect, gateway, user):
    plain, uid = connect(user), user.append(message(attachments=[("a.bin", DATA[:300_000])]))
    note = plain.call("read_attachment", uid=uid, index=0, format="base64").data["note"]
    assert "400,000 characters" in note and "20 calls" in note and "--file-links" in note
    with_links = gateway(*LINKS).client(user).call("read_attachment", uid=uid, index=0, format="base64")
    assert "format link" in with_links.data["note"]
    assert plain.call("read_attachment", uid=uid, index=0, format="link").code == "NOT_ALLOWED"
    assert plain.call("draft", to=BOB, upload=True).code == "NOT_ALLOWED" and not user.uids("Drafts")
    tools = plain.tools()
    assert "upload" not in tools["draft"]["inputSchema"]["properties"]
    assert "link" not in tools["read_attachment"]["inputSchema"]["properties"]["format"]["enum"]
