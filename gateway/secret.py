"""A password or token that does not print."""

import base64
import re
from dataclasses import dataclass, field

_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{8,}={0,2}")
_HIDDEN = "[secret]"
_SHORT = 8  # a shorter secret turns up inside ordinary words, where a blank would spell it out


@dataclass(frozen=True, slots=True)
class Secret:
    value: str = field(repr=False)

    def redact(self, text: str) -> str:
        """Remove the secret from a server's words: as typed, as an IMAP quoted string, and inside a SASL response."""
        raw = self.value.encode()
        # Base64 spells the same bytes in three ways, depending on how many bytes come before them.
        spellings = [base64.b64encode(raw[skip : skip + (len(raw) - skip) // 3 * 3]).decode() for skip in range(3)]
        text = _BASE64_RUN.sub(lambda run: _HIDDEN if any(s and s in run[0] for s in spellings) else run[0], text)
        escaped = self.value.replace("\\", "\\\\").replace('"', '\\"')
        if len(self.value) < _SHORT:
            return re.sub(rf"(?<!\w)(?:{re.escape(escaped)}|{re.escape(self.value)})(?!\w)", _HIDDEN, text)
        return text.replace(escaped, _HIDDEN).replace(self.value, _HIDDEN)
