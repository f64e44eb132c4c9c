"""Builds the mail that tests put in a mailbox."""

import email.policy
import mimetypes
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import make_msgid

DATE = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)


def message(subject="Hello", body="A short note.", *, html=None, attachments=(), **headers):
    """The bytes of a message. `body=None` with `html` leaves out the text part.

    Each attachment is `(name, bytes or str)` or `(name, bytes or str, content_type)`. Other keywords are headers:
    `from_`, `to`, `cc`, `date`, `message_id`, `in_reply_to`, `list_unsubscribe`... None leaves one out.
    """
    mail = EmailMessage(email.policy.SMTP)
    defaults = {
        "from_": "Bob Stone <bob@example.org>",
        "to": "ann@example.org",
        "subject": subject,
        "date": DATE,
        "message_id": make_msgid(domain="example.org"),
    }
    for keyword, value in (defaults | headers).items():
        if value is not None:
            mail[keyword.strip("_").replace("_", "-").title().replace("-Id", "-ID")] = value
    if body is None:
        mail.set_content(html, subtype="html")
    else:
        mail.set_content(body)
        if html:
            mail.add_alternative(html, subtype="html")
    for attachment in attachments:
        _attach(mail, *attachment)
    return mail.as_bytes()


def _attach(mail, name, content, content_type=None):
    maintype, subtype = (content_type or mimetypes.guess_type(name)[0] or "application/octet-stream").split("/")
    if isinstance(content, str):
        mail.add_attachment(content.encode(), maintype, subtype, filename=name, params={"charset": "utf-8"})
    else:
        mail.add_attachment(content, maintype, subtype, filename=name)
