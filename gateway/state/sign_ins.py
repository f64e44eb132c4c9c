"""Sign-ins in the store, and the codes and tokens that open them.

A sign-in is one value. Its content, which holds the mail login, is sealed with a random key. That key is stored only
sealed with each live token, so it takes a token to read the login. A token is the sign-in's id, a dot, 192 random
bits, and a tag that shows it to be ours after the store has forgotten it.

Rules:
- Every change is a compare-and-swap of the whole value, so replicas never undo each other's work.
- A code works once. A refresh token works until one that was issued for it has been used, so a lost reply does no harm.
- A spent code or refresh token that comes back has been copied, and ends the sign-in (RFC 9700, 4.14.2).
  It is known by its tag, not from a list, out of which a thief could push it by refreshing often.
- A user has a bounded number of sign-ins, and a sign-in a bounded number of tokens.

Every method may raise `StoreDown`.
"""

import hmac
import json
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from gateway.settings.model import Settings
from gateway.state.sealed import FOR_GOOD, Content, Revocations, derive, new_token, seal, unseal
from gateway.state.store import Store

TokenKind = Literal["code", "access", "refresh"]

ACCESS_SECONDS = 3600
_CODE_SECONDS = 300
_NOTE_USE_SECONDS = 600  # so that most calls only read
_MAX_SIGN_INS = 50
_MAX_TOKENS = 8  # of each kind
_TAG_LENGTH = 11
_VERSION = 1
_TOKEN = re.compile(r"[\w-]{22}\.[\w-]{43}", re.ASCII)


@dataclass(slots=True)
class Stored:
    """The stored value. Anyone who has the store can read what is not sealed."""

    client: str  # its name
    returns_to: str
    scopes: list[str]  # to show: what a token may do is sealed with it
    generation: str
    created: float
    used: float
    sealed: str
    tokens: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each kind, oldest first: a token's hash, and the key sealed with that token."""
    spent_code: str = ""  # the hash of the code and its PKCE verifier
    version: int = _VERSION

    @property
    def is_connected(self) -> bool:
        """Whether the client has redeemed its code."""
        return "code" not in self.tokens


@dataclass(frozen=True, slots=True)
class SignIn:
    """A sign-in that a token has opened."""

    key: str = field(repr=False)
    content: Content = field(repr=False)
    client: str
    scopes: frozenset[str]  # those of that token

    @property
    def id(self) -> str:
        return _hash(self.key)

    @property
    def user(self) -> str:
        return str(self.content["user"])


class TokenPair(NamedTuple):
    access: str
    refresh: str


class SignIns:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        # A sign-in opens only at the gateway that it was made for, and goes only to the server that accepted it.
        self._kind = f"sign-in {settings.base_url} {settings.environment.imap.host} {settings.sso_issuer}"
        self._idle_seconds = settings.sign_in_days * 24 * 3600
        self._revocations = Revocations(store)

    async def begin(self, user: str, content: Content, client: str, returns_to: str, scopes: list[str]) -> str:
        """Store a sign-in that waits for its client, and return the authorization code."""
        key, now = new_token(), time.time()
        sealed = seal(key, self._kind, content | {"user": user})
        stored = Stored(client, returns_to, scopes, await self._revocations.generation(user), now, now, sealed)
        code = self._add_token(stored, "code", key, scopes, _CODE_SECONDS)
        await self._store.set(_name(_hash(key)), _encode(stored), _CODE_SECONDS)
        await self._add_to_index(user, _hash(key))
        return code

    async def open(self, token: str, kind: TokenKind) -> SignIn | None:
        """The sign-in of a live token of this kind, else None."""
        stored = await self._read(_id_in(token))
        opened = stored and unseal(token, kind, stored.tokens.get(kind, {}).get(_hash(token)))
        if not stored or not opened or opened["expires"] < time.time():
            return None
        sign_in = await self._unseal(stored, opened["key"], frozenset(opened["scopes"]))
        if sign_in and kind == "access" and time.time() - stored.used > min(_NOTE_USE_SECONDS, self._idle_seconds / 20):
            await self._change(sign_in.id, lambda _: True)
        return sign_in

    async def reopen(self, key: str, scopes: frozenset[str]) -> SignIn | None:
        """A sign-in that was opened earlier, as it is now. None if it has ended."""
        stored = await self._read(_hash(key))
        return await self._unseal(stored, key, scopes) if stored else None

    async def redeem(self, sign_in: SignIn, code: str, verifier: str) -> TokenPair | None:
        """Spend the code. None if another request was first."""

        def spend(stored: Stored) -> bool:
            stored.spent_code = _hash(code + verifier)
            return stored.tokens.pop("code", None) is not None

        return await self._issue(sign_in, sign_in.scopes, spend)

    async def rotate(self, sign_in: SignIn, refresh_token: str, scopes: frozenset[str]) -> TokenPair | None:
        """New tokens for a refresh token. None if it has been spent meanwhile."""
        presented = _hash(refresh_token)

        def spend(stored: Stored) -> bool:
            live = stored.tokens["refresh"]  # the last one used comes first, then those that were issued for it
            if presented not in live:
                return False
            if presented != next(iter(live)):
                stored.tokens["refresh"] = {presented: live[presented]}
            return True

        return await self._issue(sign_in, scopes, spend)

    async def end_if_replayed(self, token: str, verifier: str = "") -> bool:
        """End the sign-in of a spent refresh token, or of a spent code that comes with its PKCE verifier."""
        if (stored := await self._read(_id_in(token))) is None:
            return False
        is_refresh = hmac.compare_digest(token, self._tagged(token[:-_TAG_LENGTH], "refresh"))
        spent_refresh = is_refresh and _hash(token) not in stored.tokens.get("refresh", {})
        if replayed := spent_refresh or _hash(token + verifier) == stored.spent_code:
            await self.end(_id_in(token))
        return replayed

    async def update(self, sign_in: SignIn, changes: Content) -> None:
        """Change some of the sealed content, unless the sign-in has ended."""

        def reseal(stored: Stored) -> bool:
            content = unseal(sign_in.key, self._kind, stored.sealed) or {}
            stored.sealed = seal(sign_in.key, self._kind, content | changes)
            return True

        await self._change(sign_in.id, reseal)

    async def end(self, id: str) -> None:
        await self._store.delete(_name(id))

    async def of(self, user: str) -> dict[str, Stored]:
        """The user's sign-ins by id, the last used first."""
        return await self._live(user, json.loads(await self._store.get(self._index(user)) or "[]"))

    async def revoke(self, user: str) -> int:
        """End all of the user's sign-ins and sealed records. Returns how many clients were connected."""
        found = await self.of(user)
        await self._revocations.revoke(user)
        for id in found:
            await self.end(id)
        return sum(stored.is_connected for stored in found.values())

    async def _issue(
        self, sign_in: SignIn, scopes: frozenset[str], spend: Callable[[Stored], bool]
    ) -> TokenPair | None:
        issued: list[TokenPair] = []

        def add_tokens(stored: Stored) -> bool:
            if allowed := spend(stored):
                access = self._add_token(stored, "access", sign_in.key, sorted(scopes), ACCESS_SECONDS)
                refresh = self._add_token(stored, "refresh", sign_in.key, sorted(sign_in.scopes), FOR_GOOD)
                issued.append(TokenPair(access, refresh))
            return allowed

        return issued[-1] if await self._change(sign_in.id, add_tokens) else None

    def _add_token(self, stored: Stored, kind: TokenKind, key: str, scopes: list[str], seconds: float) -> str:
        token = self._tagged(f"{_hash(key)}.{secrets.token_urlsafe(24)}", kind)
        live = stored.tokens.setdefault(kind, {})
        live[_hash(token)] = seal(token, kind, {"key": key, "scopes": scopes, "expires": round(time.time() + seconds)})
        if len(live) > _MAX_TOKENS:
            del live[list(live)[1 if kind == "refresh" else 0]]  # the first refresh token may be all its client has
        return token

    def _tagged(self, start: str, kind: TokenKind) -> str:
        return start + derive(self._store.digest("token", start), kind)[:_TAG_LENGTH]

    async def _change(self, id: str, edit: Callable[[Stored], bool]) -> bool:
        """Apply `edit`, and count that as a use. False if the sign-in has ended, or `edit` returned False."""
        while stored := self._decode(before := await self._store.get(_name(id))):
            if not edit(stored):
                break
            stored.used = time.time()
            if before and await self._store.swap(_name(id), before, _encode(stored), self._idle_seconds):
                return True
        return False

    async def _read(self, id: str) -> Stored | None:
        return self._decode(await self._store.get(_name(id))) if id else None

    def _decode(self, value: str | None) -> Stored | None:
        fields = json.loads(value) if value else {}
        if fields.get("version") != _VERSION or time.time() - fields["used"] > self._idle_seconds:
            return None
        return Stored(**fields)

    async def _unseal(self, stored: Stored, key: str, scopes: frozenset[str]) -> SignIn | None:
        content = unseal(key, self._kind, stored.sealed)
        if content is None or stored.generation != await self._revocations.generation(content["user"]):
            return None
        return SignIn(key, content, stored.client, scopes)

    async def _live(self, user: str, ids: list[str]) -> dict[str, Stored]:
        generation = await self._revocations.generation(user)
        found = [(id, stored) for id in ids if (stored := await self._read(id)) and stored.generation == generation]
        return dict(sorted(found, key=lambda item: -item[1].used))

    async def _add_to_index(self, user: str, id: str) -> None:
        """List a new sign-in under its user. If they have too many, the one unused for longest ends."""
        name = self._index(user)
        await self._store.add(name, "[]", FOR_GOOD)
        while True:
            before = await self._store.get(name) or "[]"
            ids = [id, *await self._live(user, json.loads(before))]
            if await self._store.swap(name, before, json.dumps(ids[:_MAX_SIGN_INS]), FOR_GOOD):
                break
            await self._store.add(name, "[]", FOR_GOOD)
        for oldest in ids[_MAX_SIGN_INS:]:
            await self.end(oldest)

    def _index(self, user: str) -> str:
        return "sign-ins:" + self._store.digest("sign-ins", user.strip().casefold())


def _hash(token: str) -> str:
    return derive(token, "name")[:22]


def is_token(text: str) -> bool:
    """Whether it has the form of our codes and tokens."""
    return _TOKEN.fullmatch(text) is not None


def _id_in(token: str) -> str:
    return token.partition(".")[0] if is_token(token) else ""


def _name(id: str) -> str:
    return f"sign-in:{id}"


def _encode(stored: Stored) -> str:
    return json.dumps(asdict(stored), separators=(",", ":"))
