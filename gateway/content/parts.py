"""A message's MIME tree, and which of its parts are the body and which are attachments.

Rules:
- Every decision is made from the structure alone, so all tools number the attachments alike.
- An attached message is a leaf: its own parts are not the outer message's.
- Whoever builds a tree keeps it within MAX_DEPTH and MAX_PARTS, and sets `truncated` on the root if that cut it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.content.transfer import decoded_size

MAX_DEPTH = 40
MAX_PARTS = 500
MAX_INVITATION_BYTES = 1024 * 1024

_REPORT_TYPES = frozenset(
    {
        "message/delivery-status",
        "message/global-delivery-status",
        "message/disposition-notification",
        "message/feedback-report",
    }
)
_BODY_TYPES = _REPORT_TYPES | {"text/plain", "text/html", "text/enriched", "text/richtext", "text/markdown"}
_OTHER_RENDERINGS = frozenset({"text/x-amp-html", "text/watch-html"})
_SIGNATURE_TYPES = frozenset(
    {"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
)
_PKCS7_TYPES = frozenset({"application/pkcs7-mime", "application/x-pkcs7-mime"})
_USUAL_NAMES = {
    "message/rfc822": "message.eml",
    "text/calendar": "invite.ics",
    "text/rfc822-headers": "headers.txt",
    "application/ms-tnef": "winmail.dat",
}
# Sizes, in bytes as sent
_LARGEST_LOGO = 50_000
_PHOTO_AMONG_TEXT = 400_000
_BLANK = 4  # line ends
_FEW_WORDS = 200  # "Sent from my iPhone", and the names of the pictures
_FEW_TAGS = 6000  # Outlook wraps an empty mail in some 3,000


@dataclass(slots=True, eq=False)
class Part:
    section: str
    """The IMAP section: "1.2", or "" for a multipart root."""
    content_type: str = "text/plain"
    params: dict[str, str] = field(default_factory=dict)
    disposition: str = ""
    filename: str = ""
    encoding: str = "7bit"
    size: int = 0
    """Bytes before transfer decoding."""
    content_id: str = ""
    children: list["Part"] = field(default_factory=list)
    truncated: bool = False

    @property
    def charset(self) -> str:
        return self.params.get("charset", "")

    @property
    def name(self) -> str:
        """The file name, or a plain one for a part that has none."""
        return self.filename or _USUAL_NAMES.get(self.content_type, "unnamed")

    @property
    def decoded_size(self) -> int:
        return decoded_size(self.size, self.encoding)

    @property
    def is_multipart(self) -> bool:
        return self.content_type.startswith("multipart/")

    @property
    def is_html(self) -> bool:
        return self.content_type == "text/html"

    @property
    def is_tnef(self) -> bool:
        return self.content_type.endswith("ms-tnef") or self.filename.lower() == "winmail.dat"


def leaves(part: Part) -> Iterator[Part]:
    if not part.is_multipart:
        yield part
    for child in part.children:
        yield from leaves(child)


def body_parts(root: Part, *, html: bool = False) -> list[Part]:
    """The parts that make up the body, in order. Among alternatives, plain text is taken unless `html` is set."""
    if chosen := _body_parts(root, html):
        return chosen
    # A few mail programs give the body itself a file name.
    first = next(leaves(root), None)
    return [first] if first and first.content_type in _BODY_TYPES and first.disposition != "attachment" else []


def body_forms(root: Part) -> tuple[list[Part], list[Part]]:
    """The body's parts with plain text preferred, and with HTML preferred. The second is empty if they are the same."""
    plain, html = body_parts(root), body_parts(root, html=True)
    return plain, [] if html == plain else html


def attachments(root: Part) -> list[Part]:
    """Every part that has a file name or is not body text. An attachment's index is its place in this list."""
    return [part for part in leaves(root) if not _is_body_text(part) and part.content_type not in _OTHER_RENDERINGS]


def has_attachments(root: Part) -> bool:
    return any(paper_clips(root))


def paper_clips(root: Part) -> Iterator[Part]:
    """The parts that a person would call attached: logos, signatures and an invitation's own data don't count."""
    return _files(root, _smallest_photo(root), related=False)


def calendar_part(root: Part) -> Part | None:
    for part in leaves(root):
        if part.content_type in ("text/calendar", "application/ics") or part.filename.lower().endswith(".ics"):
            return part
    return None


def is_encrypted(root: Part) -> bool:
    return any(
        part.content_type == "application/pgp-encrypted"
        or part.content_type == "application/x-microsoft-rpmsg-message"
        or (part.content_type in _PKCS7_TYPES and not is_opaque_signed(part))
        for part in leaves(root)
    )


def is_opaque_signed(part: Part) -> bool:
    """Whether this is S/MIME that wraps the message inside its signature."""
    return part.content_type in _PKCS7_TYPES and part.params.get("smime-type", "").lower() == "signed-data"


def _is_body_text(part: Part) -> bool:
    if part.content_type in _REPORT_TYPES:
        return not part.filename
    return part.content_type in _BODY_TYPES and not part.filename and part.disposition != "attachment"


def _body_parts(part: Part, html: bool) -> list[Part]:
    if not part.is_multipart:
        return [part] if _is_body_text(part) else []
    found = [parts for child in part.children if (parts := _body_parts(child, html))]
    if part.content_type == "multipart/alternative" and found:
        rich = [parts for parts in found if any(leaf.is_html and leaf.size > _BLANK for leaf in parts)]
        if html and rich:
            return rich[-1]  # as mail programs do
        wanted = "text/html" if html else "text/plain"
        return max(found, key=lambda parts: sum(p.size + 1 for p in parts if p.content_type == wanted))
    return [leaf for parts in found for leaf in parts]


def _smallest_photo(root: Part) -> int:
    """The size from which a picture inside the body counts as attached, and not as decoration.

    The less text the message has, the smaller that is.
    """
    texts = [part for part in leaves(root) if _is_body_text(part)]
    plain = [part.size for part in texts if not part.is_html]
    html = sum(part.size for part in texts if part.is_html)
    if sum(plain) > _FEW_WORDS or html > (_FEW_TAGS if plain else _FEW_TAGS // 4):
        return _PHOTO_AMONG_TEXT
    return _LARGEST_LOGO if sum(plain or [html]) > _BLANK else 0


def _files(part: Part, smallest_photo: int, related: bool) -> Iterator[Part]:
    for child in part.children:
        yield from _files(child, smallest_photo, related or part.content_type == "multipart/related")
    if not part.is_multipart and _is_file(part, smallest_photo, related):
        yield part


def _is_file(part: Part, smallest_photo: int, related: bool) -> bool:
    kind = part.content_type
    if _is_body_text(part) or kind in _SIGNATURE_TYPES or kind in _OTHER_RENDERINGS or kind in _PKCS7_TYPES:
        return False
    if part.disposition == "attachment":
        return True
    if kind.startswith("image/"):
        if related:
            return part.size >= smallest_photo
        return not part.content_id or part.size >= min(smallest_photo, _LARGEST_LOGO)
    return bool(part.filename) or not kind.startswith("text/")
