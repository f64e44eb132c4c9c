"""Content-Transfer-Encoding. Damaged or cut-off input gives what can be read of it, never an error."""

import binascii
import math
import re
import string

_NOT_BASE64 = bytes(set(range(256)) - set((string.ascii_letters + string.digits + "+/=").encode()))
_UU_BEGIN = re.compile(rb"^begin [0-7]{3,4} .*\n", re.MULTILINE)
_CUT_ESCAPE = re.compile(rb"=[0-9A-Fa-f\r]?\Z")
_PADDED_BREAK = re.compile(rb"=[ \t]++\r?\n")
# Some senders pad and start again on each line. A real part has no more such lines than this.
_MAX_PADDED_RUNS = 20_000
_UUENCODE = frozenset({"x-uuencode", "uuencode", "x-uue"})


def decode_transfer(data: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        return decode_base64(data)
    if encoding == "quoted-printable":
        return binascii.a2b_qp(_PADDED_BREAK.sub(b"=\n", data[:-2] + _CUT_ESCAPE.sub(b"", data[-2:])))
    if encoding in _UUENCODE:
        return _decode_uu(data)
    return data


def decode_base64(data: bytes) -> bytes:
    runs = data.translate(None, _NOT_BASE64).split(b"=", _MAX_PADDED_RUNS)[:_MAX_PADDED_RUNS]
    # One character left over holds no whole byte.
    return b"".join(binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==") for run in runs if run)


def split_base64(data: bytes) -> tuple[bytes, bytes]:
    """Decode one chunk of a longer text. Returns its bytes, and the characters to put before the next chunk."""
    characters = data.translate(None, _NOT_BASE64)
    end = len(characters) - len(characters.rpartition(b"=")[2]) % 4
    return decode_base64(characters[:end]), characters[end:]


def decoded_size(size: int, encoding: str) -> int:
    """About how many bytes a part of `size` encoded bytes holds."""
    if encoding == "base64":
        characters = size - 2 * math.ceil(size / 78)  # lines of 76, each with its line end
        return math.ceil(characters / 4) * 3
    return size * 45 // 63 if encoding in _UUENCODE else size


def _decode_uu(data: bytes) -> bytes:
    begin = _UU_BEGIN.search(data, 0, 4096)
    if not begin:
        return data
    decoded = bytearray()
    for line in data[begin.end() :].split(b"\n", len(data) // 40 + 4):
        if line.strip() == b"end":
            break
        if line.strip():
            length = (line[0] - 32) & 63
            try:
                decoded += binascii.a2b_uu(line.rstrip(b"\r")[: (length * 4 + 5) // 3])
            except binascii.Error:
                break
    return bytes(decoded)
