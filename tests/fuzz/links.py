"""No request to `/files/` crashes or succeeds without its token, and no file's name escapes its header.

An input is four lines: the method, what follows `/files/`, a content type, and a body. DOWN and UP stand for the tokens
of two links into a mailbox on the embedded server. NAMED is a new link, to a file whose sender named it as the body.
"""

import asyncio
import functools
import logging
import re
import tempfile
from pathlib import Path
from urllib.parse import quote

import httpx2

from gateway.cli.services import build_services
from gateway.front.authentication import header_principal
from gateway.front.dispatch import call_tool
from gateway.front.http import create_app
from gateway.settings.load import load_settings
from gateway.tools.framing import render
from tests.servers.certificates import Authority
from tests.servers.embedded import Embedded
from tests.servers.smtp import Smtp
from tests.support.gateway import NO_RATES
from tests.support.messages import message
from tests.support.user import User

FILE = b"\0The file\xff"
METHODS = ["GET", "PUT", "POST", "HEAD", "DELETE"]
SEEDS = [
    b"0\nDOWN\ntext/html\n",
    b"0\nUP\ntext/html\n",
    b"0\nNAMED\n\nreport.pdf",
    b'0\nNAMED\n\n../a";\r\nSet-Cookie: x=\xe2\x80\xae',
    b"0\nDOWNx\n\n",
    b"1\nUP?name=a.txt\ntext/plain\nHello\r\n.\r\n",
    b"1\nUP?name=a.eml\n\nSubject: x\r\n\r\nHello",
    b"1\nUP?name=%C3%9C%0d%0aBcc:%20eve@example.org\n\n\xff",
    b"1\nUP?name=a\nmultipart/form-data; boundary=x\n--x",
    b"1\nDOWN?name=a\n\nx",
]
WORDS = [
    word.encode()
    for word in (
        *("DOWN", "UP", "NAMED", "?name=", "&name=", "%00", "%0d%0a", "%ff", "%ed%a0%80", "%e2%80%a8", "=?utf-8?q?"),
        *("?=", ".eml", ".ics", ".html", ".txt", ".gz", "../", "message/rfc822", *"\"';\\*%"),
    )
]


class Stage:
    """A gateway in this process, and one mailbox with a link of each kind."""

    def __init__(self):
        logging.disable()
        self._folder, self.run = tempfile.TemporaryDirectory(), asyncio.new_event_loop().run_until_complete
        ca = Authority(Path(self._folder.name))
        self.user = User(imap := Embedded(ca), smtp := Smtp(ca))
        flags = {"file_links": True, "state_dir": self._folder.name, "ca_file": ca.file, "reuse_sessions": 600}
        self._services = build_services(load_settings(flags, NO_RATES | imap.tls.env("imap") | smtp.tls.env("smtp")))
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(create_app(self._services)))

    def download_token(self, name):
        named = b"filename*=utf-8''" + quote(name, safe="").encode()
        uid = self.user.append(message(attachments=[("a.bin", FILE)]).replace(b'filename="a.bin"', named))
        return self._token("read_attachment", uid=uid, index=0, format="link")

    def upload_token(self):
        """Empties Drafts first, so that no input depends on those before it."""
        self.user.imap.select("Drafts")
        self.user.imap.store("1:*", "+FLAGS", r"\Deleted")
        self.user.imap.close()
        return self._token("draft", to="bob@example.org", subject="Report", upload=True)

    def _token(self, tool, **arguments):
        principal = header_principal(self._services, self.user.login_headers)
        result = render(self.run(call_tool(self._services, principal, tool, arguments, None)))
        return re.search(r"/files/([\w-]+)", result.content[0].text)[1]


stage = functools.cache(Stage)


def check(data):
    choice, target, content_type, body = [*data.split(b"\n", 3), b"", b"", b""][:4]
    method, target = METHODS[(sum(choice) - ord("0")) % len(METHODS)], quote(target, safe="%&=?")
    word = re.match(r"DOWN|UP|NAMED|", target)[0]
    token = stage().upload_token() if word == "UP" else word and stage().download_token(body * (word == "NAMED") or "a")
    url = f"http://127.0.0.1:8033/files/{token}{target.removeprefix(word)}"
    headers = {"Content-Type": content_type, "Accept": content_type}
    response = stage().run(stage().http.request(method, url, content=body, headers=headers))

    assert response.status_code < 500
    assert stage().user.password not in response.text
    if response.is_success:
        assert token and target.partition("?")[0] == word
    if word == "UP":
        [draft] = stage().user.messages("Drafts")
        assert (draft["To"], draft["Bcc"], draft["Subject"]) == ("bob@example.org", None, "Report")
        attached = list(draft.iter_attachments())
        assert len(attached) == (method == "PUT" and response.is_success)
        assert all(file.is_multipart() or file.get_payload(decode=True) == body for file in attached)
    elif response.is_success:
        assert (method, response.content) == ("GET", FILE)
        disposition = r'attachment; filename="[^"\\/\x00-\x1f.][^"\\/\x00-\x1f]*"; filename\*=UTF-8\'\'[\w%.~-]+'
        assert re.fullmatch(disposition, response.headers["content-disposition"])
