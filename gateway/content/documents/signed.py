"""S/MIME that carries the message inside its signature (smime.p7m). The signature is not checked."""

from asn1crypto.cms import ContentInfo

from gateway.content.body import Body
from gateway.content.documents import eml
from gateway.content.documents.output import File, Note, Output


def read(file: File) -> Output:
    yield Note("A digital signature, which was not checked.", is_gap=False)
    yield from eml.read_contents(contents(file.data))


def contents(data: bytes) -> eml.Contents:
    inner = ContentInfo.load(data)["content"]["encap_content_info"]["content"].native
    if not inner:
        return eml.Contents(Body(""), [])
    if b"content-type:" in inner[:4096].lower():
        return eml.contents(inner)
    return eml.Contents(Body(""), [File(inner, "signed file", "application/octet-stream")])
