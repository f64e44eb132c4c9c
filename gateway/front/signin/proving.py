"""How a person proves that a mailbox is theirs: by its password, or at the company's provider.

Either way the login is tried on the IMAP server as a call like any other, so it passes the login guard and is audited.
"""

import logging
import secrets
from dataclasses import dataclass

from starlette.responses import Response

from gateway.accounts.oauth.sso import CALLBACK_PATH, SsoUser
from gateway.errors import Cause, Code, GatewayError
from gateway.front.dispatch import run_as_call
from gateway.front.services import Services
from gateway.front.signin.browser import Browser, redirect
from gateway.front.signin.parameters import Parameters
from gateway.front.signin.principal import Applicant, sso_content
from gateway.state.sealed import Content
from gateway.tools.tool import Call

log = logging.getLogger(__name__)

_WRONG = "That login or password is wrong. Check both, and try again."
_BLOCKED = "This login may not use the gateway. Ask your admin."


@dataclass
class Refused(Exception):
    """The login was not proved. `advice` tells the person what to do."""

    advice: str
    status: int = 400


async def by_password(services: Services, browser: Browser, form: Parameters, client: str) -> Content:
    """The login in a form, once the server has accepted it. Raises Refused."""
    login = {"user": form.get("user", "").strip(), "password": form.get("password", "")}
    if not all(login.values()):
        raise Refused("Enter your login and your password.")
    try:
        await _try(services, browser, login, client)
    except GatewayError as error:
        raise _refused(error, _WRONG) from None
    return login


async def leave_for_provider(services: Services, browser: Browser, errand: Content, *, offline: bool) -> Response:
    """Send the browser to the provider. `errand` waits in the cookie that `errand_cookie` names. Raises Refused."""
    assert services.sso
    state = secrets.token_urlsafe(16)
    try:
        url = await services.sso.authorization_url(state, *_nonce_and_verifier(browser, state), offline=offline)
    except GatewayError as error:
        raise _refused(error, error.message) from None
    response = redirect(url)
    browser.remember(response, errand_cookie(state), errand, CALLBACK_PATH)
    return response


def errand_cookie(state: str) -> str:
    """The name of the cookie that holds what one trip to the provider is for."""
    return f"sso-{state}"


async def by_provider(services: Services, browser: Browser, answer: Parameters, client: str) -> tuple[Content, SsoUser]:
    """The login that the provider's answer yields, once the server has accepted it. Raises Refused."""
    assert services.sso
    if not answer.get("code"):
        log.warning("The provider gave no code", extra={"fields": {"reason": answer.get("error", "")[:50]}})
        raise Refused(f"{services.sso.name} did not sign you in. Try again, or ask your admin to run `doctor`.")
    try:
        secrets_of_trip = _nonce_and_verifier(browser, answer["state"])
        person = await services.sso.redeem(answer["code"], answer.get("iss"), *secrets_of_trip)
    except GatewayError as error:
        raise _refused(error, f"{error.message} Start again.") from None
    if any(map(services.rules.blocking, person.logins)):
        raise Refused(_BLOCKED, 403)
    no_mailbox = f"You signed in at {services.sso.name}, but the mail server did not accept that account."
    advice = f"{no_mailbox} Use your work account, or ask your admin whether IMAP is on for it."
    refusals = []
    for user in person.logins:
        try:
            await _try(services, browser, login := {"user": user, **sso_content(person.token)}, client)
        except GatewayError as error:
            refusals.append(_refused(error, advice))
        else:
            return login, person
    raise refusals[0] if refusals else Refused(advice, 403)


async def _try(services: Services, browser: Browser, login: Content, client: str) -> None:
    async def log_in(call: Call) -> None:
        await call.session.imap()

    settings, rights = services.settings, services.rules.rights
    applicant = Applicant(settings=settings, rights_of=rights, address=browser.address, client=client, content=login)
    await run_as_call(services, applicant, "sign_in", log_in)


def _refused(error: GatewayError, if_rejected: str) -> Refused:
    if error.cause is Cause.APP_PASSWORD_NEEDED:
        return Refused("Your mail server wants an app password. Make one in your account's security settings.")
    if error.cause in (Cause.OAUTH_NEEDED, Cause.AUTH_DISABLED):
        return Refused("Your mail server does not let this mailbox log in this way. Ask your admin.", 403)
    if error.code in (Code.AUTH_FAILED, Code.INVALID_ARGUMENT):
        return Refused(if_rejected)
    if error.cause is Cause.BLOCKED:
        return Refused(_BLOCKED, 403)
    if error.code in (Code.SERVER_BUSY, Code.RATE_LIMIT_EXCEEDED):
        return Refused(error.message, 429)
    log.warning("A sign-in failed", extra={"fields": {"reason": error.message}})
    return Refused("The gateway could not check your login just now. Try again in a minute, or tell your admin.", 503)


def _nonce_and_verifier(browser: Browser, state: str) -> tuple[str, str]:
    return browser.secret(f"nonce {state}"), browser.secret(f"verifier {state}")
