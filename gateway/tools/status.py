"""The `email://status` resource."""

from typing import Any

from gateway import __version__
from gateway.mailbox.call import Call

URI = "email://status"


async def account_status(call: Call) -> dict[str, Any]:
    """One account's entry. Nothing is revealed before its server has accepted the secret."""
    await call.imap()
    return {"account": call.login.account, "version": __version__}
