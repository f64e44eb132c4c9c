"""What a caller asks to have written. None means "not given", which a draft fills from its saved version."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.address import Address
from gateway.content.compose.mime import Attachment
from gateway.mailbox.roles import ROLES

Addresses = tuple[Address, ...]


@dataclass(frozen=True, slots=True)
class FileRequest:
    uid: int | None
    index: int | None
    folder: str | None
    uidvalidity: int | None
    name: str | None
    text: str | None
    base64: str | None
    path: str | None
    content_type: str | None


@dataclass(frozen=True, slots=True)
class Request:
    to: Addresses | None
    cc: Addresses | None
    bcc: Addresses | None
    reply_to: Addresses | None
    subject: str | None
    body: str | None
    format: str
    folder: str
    in_reply_to: int | None
    reply_all: bool
    quote: bool
    forward: int | None
    rsvp: str | None
    attachments: tuple[FileRequest, ...] | None
    draft_uid: int | None
    uidvalidity: int | None

    @property
    def original_uid(self) -> int | None:
        return self.in_reply_to or self.forward

    @property
    def changes_content(self) -> bool:
        return self.body is not None or self.attachments is not None or self.original_uid is not None

    @property
    def changes_heading(self) -> bool:
        return any(given is not None for given in (self.to, self.cc, self.bcc, self.reply_to, self.subject))

    def fingerprint(self, sender: Address, files: Sequence[Attachment | FileRequest]) -> str:
        """The same for two ways of spelling one request.

        It needs no IMAP, since a draft that was sent is gone when its send is repeated. A UID stands for its message.
        """
        rest = replace(
            self,
            to=None,
            cc=None,
            bcc=None,
            reply_to=None,
            attachments=None if self.attachments is None or not self.draft_uid else (),
            subject=self.subject and self.subject.strip(),
            body=self.body and self.body.replace("\r\n", "\n").strip(),
            folder=_spelled_once(self.folder) if self.original_uid else "",
            uidvalidity=self.uidvalidity if self.draft_uid else None,
        )
        people = [
            sorted({address.key for address in field or ()}) or (field if self.draft_uid else None)
            for field in (self.to, self.cc, self.bcc, self.reply_to)
        ]
        attached = [
            (file.name, file.content_type, hashlib.sha256(file.data).hexdigest())
            if isinstance(file, Attachment)
            else replace(file, folder=_spelled_once(file.folder or self.folder), uidvalidity=None)
            for file in files
        ]
        return hashlib.sha256(ascii((sender.key, rest, people, attached)).encode()).hexdigest()


def _spelled_once(folder: str) -> str:
    lowered = folder.lower() or "inbox"
    return lowered if lowered in ("inbox", *ROLES) else folder
