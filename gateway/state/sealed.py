"""Records that only their token opens, and the revocation of all of one user's records.

A token is a random string that the gateway hands out and forgets. A record is stored under a hash of its token, and
encrypted with a key made from it. So the store, the state key and the logs together open no record.

The stored form is `1.` and the base64 of a nonce and the AES-256-GCM ciphertext of a JSON object. `1` is its version.
"""

import base64
import hmac
import json
import secrets
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.state.store import Store

Content = dict[str, Any]

_VERSION = "1."
_NONCE_BYTES = 12
FOR_GOOD = 10 * 365 * 24 * 3600  # seconds: the life of what must outlast every record


def new_token() -> str:
    """43 characters that are safe in a URL."""
    return secrets.token_urlsafe(32)


def derive(token: str, purpose: str) -> str:
    """Another token, which reveals neither `token` nor what it yields for any other purpose."""
    return base64.urlsafe_b64encode(_key(token, f"derive {purpose}")).decode().rstrip("=")


def seal(token: str, kind: str, content: Content) -> str:
    """Encrypt `content`, so that it opens only with this token, and only as this kind of record."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    encrypted = AESGCM(_key(token, f"seal {kind}")).encrypt(nonce, json.dumps(content).encode(), None)
    return _VERSION + base64.urlsafe_b64encode(nonce + encrypted).decode()


def unseal(token: str, kind: str, sealed: str | None) -> Content | None:
    """What `seal` was given. None if the text is missing, altered, of another version or sealed with another token."""
    if not sealed or not sealed.startswith(_VERSION):
        return None
    try:
        raw = base64.urlsafe_b64decode(sealed.removeprefix(_VERSION))
        cipher = AESGCM(_key(token, f"seal {kind}"))
        content: Content = json.loads(cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None))
    except (InvalidTag, ValueError):
        return None
    return content


def _key(token: str, purpose: str) -> bytes:
    return hmac.digest(token.encode(errors="replace"), purpose.encode(), "sha256")


class Revocations:
    """Ends all of a user's records at once.

    Each user has a generation, which `revoke` changes. What was made in an earlier one is dead.

    Generations are random, not times, so replicas need not agree on the clock.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    async def generation(self, user: str) -> str:
        return await self._store.get(self._name(user)) or ""

    async def revoke(self, user: str) -> None:
        await self._store.set(self._name(user), secrets.token_hex(8), FOR_GOOD)

    def _name(self, user: str) -> str:
        return "generation:" + self._store.digest("generation", user.strip().casefold())


class SealedRecords:
    """The records of one kind, such as "link". Every method may raise `StoreDown`."""

    def __init__(self, store: Store, kind: str, *, room: Store | None = None) -> None:
        """`room` is a part of `store` that holds the records, for a kind that must not be able to fill all of it."""
        self._room = room or store
        self._kind = kind
        self._revocations = Revocations(store)

    async def create(self, user: str, content: Content, ttl: float) -> str:
        """Store a record that lasts `ttl` seconds, or until `user` is revoked. Returns its token."""
        token = new_token()
        record = {"user": user, "generation": await self._revocations.generation(user), "content": content}
        await self._room.set(self._name(token), seal(token, self._kind, record), ttl)
        return token

    async def open(self, token: str) -> Content | None:
        """The record's content. None if the token is unknown, has expired or was revoked."""
        record = unseal(token, self._kind, await self._room.get(self._name(token)))
        if record is None or record["generation"] != await self._revocations.generation(record["user"]):
            return None
        content: Content = record["content"]
        return content

    def _name(self, token: str) -> str:
        return f"{self._kind}:{derive(token, 'name')}"
