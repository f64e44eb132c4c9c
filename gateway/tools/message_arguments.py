"""The arguments that `draft` and `send` share."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.address import Address, parse_address, split_addresses
from gateway.content.compose.mime import MEDIA_TYPE
from gateway.errors import Code, GatewayError
from gateway.mailbox.writing.request import FileRequest, Request
from gateway.settings.values import AnyCase
from gateway.tools.arguments import Arguments, Line, Uid, as_list
from gateway.tools.tool import Listing, Offer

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


Addresses = Annotated[list[str], Field(max_length=_MAX_ADDRESSES), BeforeValidator(as_list), AfterValidator(_addresses)]
Index = Annotated[int, Field(ge=0)]


class File(Arguments):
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
    def _has_one_source(self) -> "File":
        given = self.model_fields_set
        if len(given & {"uid", "text", "base64", "path"}) != 1:
            raise ValueError("give {uid, index}, {name, text}, {name, base64} or, in a workspace, {path}")
        if ("uid" in given) != ("index" in given) or (given & {"folder", "uidvalidity"} and "uid" not in given):
            raise ValueError("`uid` needs `index`, and `index`, `folder` and `uidvalidity` need `uid`")
        if given & {"text", "base64"} and not (self.name or "").strip():
            raise ValueError("give the file a `name`")
        return self


class MessageArguments(Arguments):
    to: Addresses | None = None
    cc: Addresses | None = None
    bcc: Addresses | None = None
    reply_to: Addresses | None = None
    subject: Line | None = None
    body: Annotated[str, Field(max_length=_MAX_BODY)] | None = None
    format: Annotated[Literal["markdown", "text", "html"], BeforeValidator(_plain_is_text), AnyCase] = "markdown"
    folder: Line = Field("", description="Of in_reply_to or forward")
    in_reply_to: Uid | None = Field(None, description="UID to answer; sets to, subject and thread")
    reply_all: bool = False
    quote: bool = True
    forward: Uid | None = Field(None, description="UID to forward, with its attachments")
    rsvp: Annotated[Literal["accept", "decline", "tentative"], AnyCase] | None = Field(
        None, description="Answers the invitation in in_reply_to"
    )
    attachments: Annotated[list[File], Field(max_length=_MAX_FILES), BeforeValidator(as_list)] | None = None
    draft_uid: Uid | None = Field(None, description="UID in Drafts; needs uidvalidity. What you omit is kept")
    uidvalidity: Uid | None = None

    @model_validator(mode="before")
    @classmethod
    def _few_enough_to_parse(cls, given: dict[str, Any]) -> dict[str, Any]:
        if sum(str(given.get(name)).count("@") for name in ("to", "cc", "bcc", "reply_to")) > _MAX_ADDRESSES:
            raise GatewayError(Code.RECIPIENT_LIMIT_EXCEEDED, f"That is over {_MAX_ADDRESSES:,} addresses. Name fewer.")
        return given

    @model_validator(mode="after")
    def _makes_sense(self) -> "MessageArguments":
        if self.in_reply_to and self.forward:
            raise ValueError("Give `in_reply_to` or `forward`, not both")
        if (self.reply_all or self.rsvp) and not self.in_reply_to:
            raise ValueError("`reply_all` and `rsvp` need `in_reply_to`, the UID of the message to answer")
        if self.rsvp and (self.reply_all or self.draft_uid):
            raise ValueError("`rsvp` writes a new message to the organizer. Leave `reply_all` and `draft_uid` out")
        if self.draft_uid and not self.uidvalidity:
            raise ValueError("`draft_uid` needs the `uidvalidity` that came with it")
        given = (self.to, self.cc, self.bcc, self.subject, self.body, self.attachments)
        if not any((*given, self.in_reply_to, self.forward, self.draft_uid)):
            raise ValueError("The message is empty. Give `to`, `subject` and `body`")
        return self

    @property
    def writes(self) -> bool:
        return True

    def request(self) -> Request:
        fields: dict[str, Any] = {name: getattr(self, name) for name in MessageArguments.model_fields}
        if self.attachments is not None:
            fields["attachments"] = tuple(FileRequest(**dict(file)) for file in self.attachments)
        return Request(**fields)


def describe_attachments(listing: Listing, offer: Offer) -> None:
    attachments = listing["inputSchema"]["properties"]["attachments"]
    attachments["description"] = "Each {uid,index,folder} of other mail, {name,text} or {name,base64}"
    del attachments["items"]["properties"]["uidvalidity"]  # taken, but not worth its room in the listing
    if offer.workspace:
        attachments["description"] += ", or a workspace {path}"
    else:
        del attachments["items"]["properties"]["path"]
