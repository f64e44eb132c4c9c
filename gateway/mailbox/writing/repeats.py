"""Recognises a repeated send by its copy in Sent, after the ledger has forgotten it.

The Message-ID of a send with a key is `<KEY.CONTENT@domain>`, both parts hashes, so Sent can tell a repeat from another
message under the same key. That of a draft sent without a key, like any that 1.0.0 made, has only one part.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from gateway.address import Address, fold
from gateway.content.headers import Headers
from gateway.imap.fetch import fetch, header_fields, peek
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import visit
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Files
from gateway.mailbox.writing.filing import with_message_id
from gateway.mailbox.writing.outgoing import new_message_id
from gateway.mailbox.writing.request import Request, fingerprint
from gateway.policy.ledger import Receipt, key_already_used

_RECIPIENT_FIELDS = ("To", "Cc", "Bcc")
_FOUND_IN_SENT = "Nothing was sent now: this is the earlier message, as the Sent folder has it. A new key sends again."


@dataclass(frozen=True, slots=True)
class Identity:
    """What one send is known by."""

    key: str  # the idempotency key, or ""
    content: str  # of the whole request, for the ledger
    message_id: str
    short_id: str
    """The Message-ID without its second part; "" unless the send is once for good, as a key's or a draft's is."""

    @classmethod
    def of(cls, author: Author, sender: Address, request: Request, files: Files, key: str) -> Self:
        """The identity of a request. This hashes its files, so run it in a thread."""
        account = author.login.imap_key  # several may share one SMTP login, and UIDs mean nothing across them
        content = fingerprint(request, sender, files)
        lasting = bool(key or request.draft_uid)
        message_id = new_message_id(author.login.require_sender(), ascii((account, key or content)) if lasting else "")
        short_id = message_id if lasting else ""
        if key:
            # Recipients see this hash, so it must not let them test a guess at the Bcc.
            seen = fingerprint(request.model_copy(update={"bcc": None}), sender, files) if request.bcc else content
            message_id = message_id.replace("@", f".{sha256(ascii((key, seen)).encode()).hexdigest()[:12]}@", 1)
        return cls(key, f"{account} {content}", message_id, short_id)


async def sent_before(mailbox: Mailbox, author: Author, request: Request, identity: Identity) -> Receipt | None:
    """The receipt of the same send, if Sent has its copy. Raises INVALID_ARGUMENT if the key was another message's."""
    session, folders = await mailbox.imap(), await mailbox.folders()
    own = list(dict.fromkeys((identity.message_id, identity.short_id)))
    # The whole Message-IDs too, as Gmail matches no part of one.
    wanted = [*own, identity.short_id.partition("@")[0]] if identity.key else own
    shared = (folders.shared_sent(sender) for sender in author.senders if not author.is_login(sender))
    for folder in filter(None, (folders.roles.get("sent"), *shared)):
        _, found = await visit(session, folder, lambda session: with_message_id(session, wanted))
        same = [uid for uid, message_id in found.items() if message_id in own]
        if found and not same:
            raise key_already_used()
        rows = await fetch(session, same[-1:], peek(header_fields("Subject", *_RECIPIENT_FIELDS)))
        for uid, row in rows.items():
            copy = Headers(row.section("HEADER.FIELDS") or b"")
            if identity.key and _differs(copy, request, compare_subject=found[uid] == identity.short_id):
                raise key_already_used()
            recipients = [address for field in _RECIPIENT_FIELDS for _, address in copy.people(field) if address]
            return Receipt(recipients, found[uid], folder.name, [_FOUND_IN_SENT], duplicate=True)
    return None


def _differs(copy: Headers, request: Request, *, compare_subject: bool) -> bool:
    """Whether the request names a recipient or a subject that the copy lacks. Some servers file it without its Bcc."""
    had = {fold(address).replace('"', "") for field in _RECIPIENT_FIELDS for _, address in copy.people(field)}
    named = (*(request.to or ()), *(request.cc or ()), *((request.bcc or ()) if copy.raw("Bcc") else ()))
    if any(address.key.isascii() and address.key not in had for address in named):
        return True
    return compare_subject and bool(request.subject) and (request.subject or "").split() != copy.text("Subject").split()
