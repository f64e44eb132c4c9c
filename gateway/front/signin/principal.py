"""The caller who shows a sign-in's token, and the mail login that it opens.

A sign-in's sealed content has these keys: `user`, `sender` (an address or ''), `name`, `timezone`, `request` (what the
client asked for), and either `password` or `sso` (the provider's tokens).
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from gateway.accounts.header_login import PASSWORD, TOKEN, USER, header_login
from gateway.accounts.login import Login, Proof, address_of
from gateway.accounts.oauth.token_file import Token
from gateway.accounts.principal import Principal
from gateway.errors import Cause, Code, GatewayError
from gateway.front.services import Services
from gateway.secret import Secret
from gateway.state.sealed import Content
from gateway.state.sign_ins import SignIn
from gateway.state.store import StoreDown

T = TypeVar("T")
log = logging.getLogger(__name__)

ENDED = "This sign-in has expired or ended. Connect again, and sign in."
_LOCK_SECONDS = 30  # longer than the provider may take
_POLL_SECONDS = 0.05
_SECOND_CHANCE_SECONDS = 300


def store_down() -> GatewayError:
    """The error for when a sign-in cannot be looked up. It is no 401, at which clients would drop their tokens."""
    return GatewayError(Code.SERVER_BUSY, "The gateway cannot reach its store of sign-ins. Try again in a minute.")


def sso_content(token: Token) -> Content:
    """The provider's tokens, as part of a sign-in's content."""
    refresh = token.refresh and token.refresh.value
    return {"sso": [token.access.value, refresh, token.issued_at, token.expires_at]}


def _sso_token(sign_in: SignIn) -> Token:
    access, refresh, issued_at, expires_at = sign_in.content["sso"]
    return Token(Secret(access), refresh and Secret(refresh), issued_at, expires_at)


@dataclass(frozen=True, kw_only=True)
class Applicant(Principal):
    """A person on a sign-in page, whose login is about to be tried."""

    proof = Proof.SIGN_IN_PAGE
    content: Content = field(repr=False)

    @property
    def user(self) -> str:
        return str(self.content["user"])

    async def login(self) -> Login:
        secret = {TOKEN: await self._sso_access()} if "sso" in self.content else {PASSWORD: self.content["password"]}
        login = header_login({USER: self.user, **secret}, self.settings)
        sender = address_of(self.content.get("sender", "")) or login.sender
        return replace(login, proof=self.proof, sender=sender and replace(sender, name=self.content.get("name", "")))

    def ticket(self) -> dict[str, Any]:
        raise TypeError("nothing may act for a person who has not signed in")

    async def _sso_access(self) -> str:
        return str(self.content["sso"][0])


@dataclass(frozen=True, kw_only=True)
class SignedInPrincipal(Applicant):
    """A client that acts for a person who signed in."""

    proof = Proof.SIGN_IN
    services: Services = field(repr=False)
    sign_in: SignIn

    @property
    def identity(self) -> str:
        return ascii((super().identity, self.sign_in.id))

    def ticket(self) -> dict[str, Any]:
        return {"proof": self.proof, "key": self.sign_in.key, "scopes": sorted(self.scopes)}

    async def login_rejected(self, login: Login) -> None:
        """End the sign-in, so that the client asks the person again. A provider's token is first replaced, once.

        If only SMTP rejected it, signing in again would not help, so this raises a tool error in place of the 401.
        """
        if self.services.sessions.has_worked(login):
            message = "The SMTP server rejected a login that IMAP accepts, so nothing was sent. Ask the mail admin."
            raise GatewayError(Code.SEND_FAILED, message, cause=Cause.REFUSED, step="smtp login")
        sign_ins, content, now = self.services.sign_ins, self.content, time.time()
        rejected = self.services.store.digest(login.credentials.secret.value)
        earlier, when = content.get("rejected", (rejected, now))
        try:
            if "password" in content or (earlier != rejected and now - when < _SECOND_CHANCE_SECONDS):
                await sign_ins.end(self.sign_in.id)
            else:
                await sign_ins.update(self.sign_in, {"rejected": [rejected, now]})
        except StoreDown:
            log.warning("A rejected sign-in could not be ended, and will be at its next call")

    async def _sso_access(self) -> str:
        return await current_sso_token(self.services, self.sign_in)


async def signed_in(services: Services, sign_in: SignIn | None, address: str) -> SignedInPrincipal:
    """The principal of an opened sign-in. Raises AUTH_FAILED if there is none, or if its user is blocked."""
    if sign_in is None:
        raise GatewayError(Code.AUTH_FAILED, ENDED)
    if services.rules.blocking(sign_in.user):
        await services.sign_ins.revoke(sign_in.user)
        raise GatewayError(Code.AUTH_FAILED, "The gateway's admin has blocked this login, which ended its sign-ins.")
    timezone = sign_in.content["timezone"]
    return SignedInPrincipal(
        settings=services.settings,
        rights_of=services.rules.rights,
        address=address,
        own_timezone=ZoneInfo(timezone) if timezone else None,
        scopes=sign_in.scopes,
        client=sign_in.client,
        content=sign_in.content,
        services=services,
        sign_in=sign_in,
    )


def end_blocked_sign_ins(services: Services) -> None:
    """Start to end the sign-ins of the logins that `blocked` names, so that lifting a block revives none.

    The store holds no names to match against a blocked domain, so those sign-ins end when their client next comes.
    """

    async def end_all() -> None:
        with suppress(StoreDown):
            for user in services.rules.blocked:
                if await services.sign_ins.of(user):
                    await services.sign_ins.revoke(user)

    if services.settings.sign_in:
        _detach(services, end_all())


async def current_sso_token(services: Services, sign_in: SignIn) -> str:
    """The provider's access token, refreshed first if need be. Raises AUTH_FAILED if that ended the sign-in."""
    if not _needs_refresh(services, sign_in):
        return _sso_token(sign_in).access.value
    # A call that gives up must not lose the answer: the provider may take each refresh token only once.
    outcome = await asyncio.shield(_detach(services, _refresh_once(services, sign_in)))
    if isinstance(outcome, Token):
        return outcome.access.value
    token = _sso_token(sign_in)
    if outcome.code is Code.AUTH_FAILED or time.time() >= token.expires_at or _was_rejected(services, sign_in):
        raise outcome
    return token.access.value  # an outage of the provider need not stop the mail while the old token lasts


def _detach(services: Services, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Run `work` as a task that shutdown waits for."""
    services.detached.add(task := asyncio.create_task(work))
    task.add_done_callback(services.detached.discard)
    return task


def _was_rejected(services: Services, sign_in: SignIn) -> bool:
    rejected = sign_in.content.get("rejected")
    return bool(rejected and rejected[0] == services.store.digest(_sso_token(sign_in).access.value))


def _needs_refresh(services: Services, sign_in: SignIn) -> bool:
    token = _sso_token(sign_in)
    due = token.is_due(time.time()) if token.refresh else time.time() >= token.expires_at
    return due or _was_rejected(services, sign_in)


async def _refresh_once(services: Services, stale: SignIn) -> Token | GatewayError:
    """Refresh under a lock in the store, or wait for whichever call or replica holds it."""
    lock, store = f"sign-in-refresh:{stale.id}", services.store
    try:
        if await store.add(lock, "1", _LOCK_SECONDS):
            try:
                return await _refresh(services, stale)
            finally:
                await store.delete(lock)
        for _ in range(round(_LOCK_SECONDS / _POLL_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            if not await store.get(lock):
                break
        if (sign_in := await services.sign_ins.reopen(stale.key, stale.scopes)) is None:
            return GatewayError(Code.AUTH_FAILED, ENDED)
        if _sso_token(sign_in) == _sso_token(stale):
            return GatewayError(Code.SERVER_BUSY, "The sign-in provider did not renew the token. Try again shortly.")
        return _sso_token(sign_in)
    except GatewayError as error:
        return error
    except StoreDown:
        return store_down()


async def _refresh(services: Services, stale: SignIn) -> Token:
    if (sign_in := await services.sign_ins.reopen(stale.key, stale.scopes)) is None:
        raise GatewayError(Code.AUTH_FAILED, ENDED)
    if (token := _sso_token(sign_in)) != _sso_token(stale):
        return token
    try:
        if token.refresh is None or services.sso is None:
            raise GatewayError(Code.AUTH_FAILED, ENDED)
        token = await services.sso.refresh(token.refresh)
    except GatewayError as error:
        log.warning("A sign-in's token was not refreshed", extra={"fields": {"reason": error.message}})
        if error.code is Code.AUTH_FAILED:
            await services.sign_ins.end(sign_in.id)
        raise
    await services.sign_ins.update(sign_in, sso_content(token))
    return token
