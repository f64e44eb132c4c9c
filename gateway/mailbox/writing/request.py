"""The arguments that `draft` and `send` share. None means "not given", which a draft fills from its saved version."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidateAs, model_validator

from gateway.address import Address, parse_address, split_addresses
from gateway.arguments import Arguments, Line, Uid, as_list
from gateway.content.compose.mime import MEDIA_TYPE, Attachment
from gateway.errors import Code, GatewayError
from gateway.mailbox.roles import ROLES
from gateway.settings.values import AnyCase

_MAX_BODY = 1_000_000
_MAX_FILES = 100
_MAX_ADDRESSES = 1000
_MAX_LIST_LENGTH = 100_000


def _addresses(items: list[str]) -> tuple[Address, ...]:
    if sum(map(len, items)) > _MAX_LIST_LENGTH:
        raise ValueError(f"is over {_MAX_LIST_LENGTH:,} characters")
    if any("\r" in item or "\n" in item for item in items):
        raise ValueError("holds a line break")
    written = [address for item in items for address in split_addresses(item)]
    addresses = []
    for position, text in enumerate(written, 1):
        try:
            addresses.append(parse_address(text))
        except ValueError as error:
            raise ValueError(f"address {position} is not valid: {error}") from None
    return tuple(addresses)


def _media_type(text: str) -> str:
    if not MEDIA_TYPE.fullmatch(media_type := text.partition(";")[0].strip().lower()):
        raise ValueError("must be like application/pdf")
    return media_type


def _plain_is_text(form: Any) -> Any:
    return "text" if form == "plain" else form


_Typed = Annotated[list[str], Field(max_length=_MAX_ADDRESSES), BeforeValidator(as_list)]
Addresses = Annotated[tuple[Address, ...], ValidateAs(cast(type[list[str]], _Typed), _addresses)]
Sender = Annotated[Address, ValidateAs(str, parse_address)]
Index = Annotated[int, Field(ge=0)]


class FileRequest(Arguments):
    """One attachment: other mail or a part of it, text, base64, or a file in the workspace."""

    uid: Uid | None = None
    index: Index | None = None
    folder: Line | None = None
    uidvalidity: Uid | None = None
    name: Line | None = None
    text: str | None = None
    base64: str | None = None
    path: Line | None = None
    content_type: Annotated[Line, AfterValidator(_media_type)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = self.model_fields_set
        if len(given & {"uid", "text", "base64", "path"}) != 1:
            raise ValueError(
                "give {uid, index}, {uid} for a whole message, {name, text}, {name, base64} or, in a workspace, {path}"
            )
        if given & {"index", "folder", "uidvalidity"} and "uid" not in given:
            raise ValueError("`index`, `folder` and `uidvalidity` need `uid`")
        if given & {"text", "base64"} and not (self.name or "").strip():
            raise ValueError("give the file a `name`")
        return self


class Request(Arguments):
    to: Addresses | None = None
    cc: Addresses | None = None
    bcc: Addresses | None = None
    reply_to: Addresses | None = None
    sender: Sender | None = Field(None, alias="from")
    subject: Line | None = None
    body: Annotated[str, Field(max_length=_MAX_BODY)] | None = None
    format: Annotated[Literal["markdown", "text", "html"], BeforeValidator(_plain_is_text), AnyCase] = "markdown"
    folder: Line = Field("", description="Of in_reply_to or forward, as its row says")
    in_reply_to: Uid | None = Field(None, description="UID to answer; sets to, subject and thread")
    reply_all: bool = False
    quote: bool = True
    forward: Uid | None = Field(None, description="UID to forward, with its attachments")
    rsvp: Annotated[Literal["accept", "decline", "tentative"], AnyCase] | None = Field(
        None, description="Answers the invitation in in_reply_to"
    )
    attachments: Annotated[list[FileRequest], Field(max_length=_MAX_FILES), BeforeValidator(as_list)] | None = None
    draft_uid: Uid | None = Field(None, description="UID in Drafts; needs uidvalidity. What you omit is kept")
    uidvalidity: Uid | None = None

    @model_validator(mode="before")
    @classmethod
    def _few_enough_to_parse(cls, given: dict[str, Any]) -> dict[str, Any]:
        if sum(str(given.get(name)).count("@") for name in ("to", "cc", "bcc", "reply_to")) > _MAX_ADDRESSES:
            raise GatewayError(Code.RECIPIENT_LIMIT_EXCEEDED, f"That is over {_MAX_ADDRESSES:,} addresses. Name fewer.")
        return given

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.in_reply_to and self.forward:
            raise ValueError("Give `in_reply_to` or `forward`, not both")
        if (self.reply_all or self.rsvp) and not self.in_reply_to:
            raise ValueError("`reply_all` and `rsvp` need `in_reply_to`, the UID of the message to answer")
        if self.rsvp and (self.reply_all or self.draft_uid):
            raise ValueError("`rsvp` writes a new message to the organizer. Leave `reply_all` and `draft_uid` out")
        if self.draft_uid and not self.uidvalidity:
            raise ValueError("`draft_uid` needs the `uidvalidity` that came with it")
        if self.is_empty:
            raise ValueError("The message is empty. Give `to`, `subject` and `body`")
        return self

    @property
    def is_empty(self) -> bool:
        given = (self.to, self.cc, self.bcc, self.subject, self.body, self.attachments)
        return not any((*given, self.in_reply_to, self.forward, self.draft_uid))

    @property
    def writes(self) -> bool:
        return True

    @property
    def original_uid(self) -> int | None:
        return self.in_reply_to or self.forward

    @property
    def changes_content(self) -> bool:
        return self.body is not None or self.attachments is not None or self.original_uid is not None

    @property
    def changes_headers(self) -> bool:
        return any(
            given is not None for given in (self.sender, self.to, self.cc, self.bcc, self.reply_to, self.subject)
        )


def fingerprint(request: Request, sender: Address, files: Sequence[Attachment | FileRequest]) -> str:
    """A hash that is the same for two ways of spelling one request. The send ledger knows a repeat by it.

    It needs no IMAP, since a draft that was sent is gone when its send is repeated. A UID stands for its message.
    The hashed text is part of the ledger's stored format: a new argument may add to it only when it is given.
    """
    draft = bool(request.draft_uid)
    rest = _spell(
        "Request",
        **dict.fromkeys(("to", "cc", "bcc", "reply_to")),
        subject=request.subject and request.subject.strip(),
        body=request.body and request.body.replace("\r\n", "\n").strip(),
        format=request.format,
        folder=_spelled_once(request.folder) if request.original_uid else "",
        **{name: getattr(request, name) for name in ("in_reply_to", "reply_all", "quote", "forward", "rsvp")},
        attachments=() if draft and request.attachments is not None else None,
        draft_uid=request.draft_uid,
        uidvalidity=request.uidvalidity if draft else None,
    )
    people = [
        sorted({address.key for address in field or ()}) or (field if draft else None)
        for field in (request.to, request.cc, request.bcc, request.reply_to)
    ]
    attached = ", ".join(_spell_file(file, request.folder) for file in files)
    return hashlib.sha256(f"({sender.key!a}, {rest}, {people!a}, [{attached}])".encode()).hexdigest()


def _spell_file(file: Attachment | FileRequest, folder: str) -> str:
    if isinstance(file, Attachment):
        return ascii((file.name, file.content_type, hashlib.sha256(file.data).hexdigest()))
    return _spell(
        "FileRequest",
        uid=file.uid,
        index=file.index,
        folder=_spelled_once(file.folder or folder),
        uidvalidity=None,
        name=file.name,
        **dict.fromkeys(("text", "base64", "path")),
        content_type=file.content_type,
    )


def _spell(kind: str, **fields: object) -> str:
    return f"{kind}({', '.join(f'{name}={value!a}' for name, value in fields.items())})"


def _spelled_once(folder: str) -> str:
    lowered = folder.lower() or "inbox"
    return lowered if lowered in ("inbox", *ROLES) else folder
