"""The `email://status` resource. What is left of an allowance shows only once its server has accepted the secret."""

from typing import Any

from gateway.errors import Code, GatewayError
from gateway.policy.rates import Kind
from gateway.tools.tool import Call, abilities

URI = "email://status"

_RATES: dict[Kind, str] = {
    "calls": "calls_per_minute",
    "drafts": "drafts_per_hour",
    "removals": "removals_per_hour",
    "sends": "sends_per_hour",
}


async def account_status(call: Call) -> dict[str, Any]:
    """The entry of an account that its IMAP server accepts."""
    try:
        await call.mailbox.imap()
    except GatewayError as error:
        if error.code is not Code.RATE_LIMIT_EXCEEDED:  # only a secret that has worked gets that
            raise
    login, rights, settings = call.login, call.rights, call.settings
    can = abilities(call)
    sending = "send" in can
    inbox = login.imap_key
    limits = {_RATES[kind]: await _allowance(call, kind, inbox) for kind in _RATES if kind != "sends"}
    smtp = None
    if sending:
        outbox, smtp = await _smtp_account(call)
        limits[_RATES["sends"]] = await _allowance(call, "sends", outbox)
    return {
        "account": login.account,
        "state": "ok",
        "from": login.sender and login.sender.bare,
        "can": can,
        "send_allow": sending and rights.send_allow.patterns,
        "from_allow": "draft" in can and rights.from_allow.patterns,
        "confirm_send": sending and settings.confirm_send,
        "workspace": call.principal.workspace is not None,
        "smtp": smtp,
        "limits": {
            **limits,
            "max_recipients": rights.max_recipients,
            "max_message_mb": settings.max_message_mb,
            "max_attachments_mb": settings.max_attachments_mb,
        },
    }


def failure_status(error: GatewayError) -> dict[str, Any]:
    """A resource has no frames, so the server's own words are left out."""
    return {"state": error.code, "error": error.message}


async def _allowance(call: Call, kind: Kind, mailbox: str | None) -> dict[str, int | None] | str:
    if not (limit := getattr(call.rights, _RATES[kind])):
        return "no limit"
    return {"limit": limit, "left": await call.submission.rates.left(kind, mailbox, call.rights) if mailbox else None}


async def _smtp_account(call: Call) -> tuple[str | None, dict[str, Any]]:
    """Log in to SMTP, and give the key that sends are charged to, with the state. An IMAP login proves nothing here."""
    try:
        smtp = await call.submission.smtp.open(call.login, call.principal.address)
    except GatewayError as error:
        return None, failure_status(error)
    smtp.close()
    return call.login.smtp_key, {"state": "ok"}
