"""A JSON-RPC answer, taken apart as a test wants it."""

import base64
import functools
import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

FRAME = re.compile(r"^-----BEGIN (\w+) ([0-9a-f]{16,})-----\n(.*?)\n?^-----END \1 \2-----$", re.S | re.M)


class Frame(NamedTuple):
    kind: str
    nonce: str
    content: str


class Image(NamedTuple):
    mime_type: str
    data: bytes


@dataclass(repr=False)
class Result:
    """`body` is the answer as it came. `status` and `headers` are HTTP's, and absent on stdio."""

    body: str
    status: int | None = None
    headers: dict = field(default_factory=dict)

    def __repr__(self):
        return f"<Result {self.status} {self.body[:2000]}>"

    @functools.cached_property
    def json(self):
        """The JSON-RPC message, be it the whole body or the last event of a stream; {} if there is none."""
        messages = re.findall(r"^(?:data: ?)?(\{.*)", self.body, re.M)
        return json.loads(messages[-1]) if messages else {}

    @property
    def result(self):
        return self.json.get("result", {})

    @property
    def error(self):
        return self.json.get("error")

    @property
    def blocks(self):
        return [block["text"] for block in self.result.get("content", []) if block["type"] == "text"]

    @property
    def text(self):
        """All that a model would read."""
        return "\n".join(self.blocks) if self.result else self.body

    @property
    def code(self):
        """None for success. Else a tool's code ("NOT_ALLOWED"), or JSON-RPC's (-32040), or else HTTP's (413)."""
        if self.result.get("isError"):
            return self.text.partition(":")[0]
        if isinstance(self.error, dict):
            return self.error["code"]
        return self.status if self.status and self.status >= 400 else None

    @property
    def frames(self):
        return [Frame(*found) for block in self.blocks for found in FRAME.findall(block)]

    @property
    def data(self):
        """The Computed object. Asking a failed call for it fails the test, and shows the error."""
        return json.loads(self._contents("Computed")[0])

    @property
    def texts(self):
        return self._contents("PrivateCommunication")

    @property
    def images(self):
        blocks = [block for block in self.result.get("content", []) if block["type"] == "image"]
        return [Image(block["mimeType"], base64.b64decode(block["data"])) for block in blocks]

    def _contents(self, kind):
        if self.code is not None:
            raise AssertionError(f"The call failed: {self.text[:2000]}")
        return [frame.content for frame in self.frames if frame.kind == kind]
