"""Reading one place in a file, and file links. They have the form of `Actions`; a link's "tool" is an HTTP method."""

import functools
import json
from urllib.parse import urlsplit

from tests.benchmarks.actions import SPARE, has, says
from tests.benchmarks.documents import order_book, order_sheet
from tests.benchmarks.mail import prose
from tests.benchmarks.timing import expect
from tests.reading.files import zipped
from tests.support.messages import message

PAGES, ROWS, MEMBERS, LINKED_BYTES = 20, 10_000, 20, 1_000_000


class FileActions:
    """Each file has `scale` times its usual size, and what is asked for is at its end."""

    def __init__(self, user, client, scale):
        self.client, self.scale = client, scale
        self.uid = user.append(_mail_with_files(scale), SPARE)

    def reading(self):
        pages, rows, members = PAGES * self.scale, ROWS * self.scale, MEMBERS * self.scale

        def read(index, expected, **arguments):
            return lambda: ("read_attachment", self._file(index) | arguments, says(expected))

        last_order, last_row = f"Order {45 * pages - 1}", f"Order {rows - 1}"
        return {
            "find: PDF": read(0, f'"Page {pages}"', find=last_order),
            "pages": read(0, last_order, pages=str(pages)),
            "find: sheet": read(1, f"{last_row} ", find=last_row),
            "rows": read(1, f"{rows}\t{last_row}\t", rows=str(rows)),
            "find: ZIP": read(2, f"{members}.txt", find=f"Receipt {members}."),
            "member": read(2, f"Receipt {members}.", member=f"{members}.txt"),
        }

    def links(self):
        data = _linked_text(self.scale)
        download = "read_attachment", self._file(3) | {"format": "link"}, has("url")
        upload = "draft", {"subject": "Notes", "upload": True}, has("upload_url")

        def path(call, key):
            tool, arguments, check = call
            return urlsplit(expect(self.client.call(tool, **arguments), check).data[key]).path

        return {
            "link: make one": lambda: download,
            "link: download": lambda: ("GET", {"path": path(download, "url")}, lambda answer: answer.body == data),
            "draft: upload": lambda: upload,
            "link: upload page": lambda: ("GET", {"path": path(upload, "upload_url")}, says('type="file"')),
            "link: upload": lambda: (
                "PUT",
                {"path": path(upload, "upload_url") + "?name=notes.bin", "body": data.encode()},
                lambda answer: json.loads(answer.body)["size"] == len(data),
            ),
        }

    def _file(self, index):
        return {"folder": SPARE, "uid": self.uid, "index": index}


def _linked_text(scale):
    return prose(LINKED_BYTES * scale)


@functools.cache
def _mail_with_files(scale):
    receipts = {
        f"{number}.txt": f"Receipt {number}.\n{prose(5000, number)}" for number in range(1, MEMBERS * scale + 1)
    }
    files = {
        "orders.pdf": order_book(PAGES * scale),
        "orders.xlsx": order_sheet(ROWS * scale),
        "receipts.zip": zipped(receipts),
        "notes.bin": _linked_text(scale).encode(),
    }
    return message(attachments=files.items())
