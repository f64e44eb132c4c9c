"""An attached message: its headers, its body, then the text of the files in it."""

from dataclasses import dataclass, field

from gateway.content import uuencode
from gateway.content.body import Body, message_body, part_source
from gateway.content.documents.output import File, Hidden, Member, Note, Output
from gateway.content.headers import Headers, show_person
from gateway.content.mime import MimeTree
from gateway.content.parts import attachments, body_forms, is_encrypted
from gateway.content.transfer import decode_transfer
from gateway.content.warnings import remark_warnings


@dataclass
class Contents:
    """What a message holds, whether it came as MIME, in winmail.dat or inside a signature."""

    body: Body
    files: list[File]
    notes: list[Note] = field(default_factory=list)


def read(file: File) -> Output:
    data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    headers = Headers(data)
    for name in ("From", "To", "Cc"):
        if people := headers.people(name):
            yield f"{name}: {', '.join(map(show_person, people))}"
    for name in ("Date", "Subject"):
        if value := headers.text(name):
            yield f"{name}: {value}"
    yield ""
    yield from read_contents(contents(data))


def read_contents(found: Contents) -> Output:
    yield from found.notes
    if found.body.hidden:
        yield Hidden(found.body.hidden)
    yield from (Note(warning, is_gap=False) for warning in remark_warnings(found.body))
    if found.body.cut:
        yield Note("The message is nested too deeply: only its start was read.")
    yield found.body.text
    yield from map(_member, found.files)


def _member(file: File) -> Member:
    return Member(file.name, len(file.data), lambda: file)


def contents(data: bytes) -> Contents:
    tree = MimeTree(data)
    root = tree.root
    plain, html = ([(part, tree.data[part]) for part in parts] for parts in body_forms(root))
    files = [
        File(decode_transfer(tree.data[part], part.encoding), part.name, part.content_type, part.charset)
        for part in attachments(root)
    ]
    files += [File(data, name) for part in plain for name, data in uuencode.files_in(part_source(*part))]
    found = Contents(message_body(plain, html, "full links"), files)
    if tree.truncated:
        found.notes.append(Note("The message has too many parts, or they are nested too deeply: some were not read."))
    if is_encrypted(root):
        found.notes.append(Note("The message is encrypted, so its text cannot be read."))
    return found
