"""A call's SMTP connection, logged in under the login guard."""

from gateway.mailbox.call import Call
from gateway.smtp.connect import Connection, authenticate, connect


async def log_in_to_smtp(call: Call) -> Connection:
    """The caller closes it."""
    login, guard = call.login, call.services.guard
    endpoint, credentials = login.require_smtp(), login.smtp_credentials
    async with guard.attempt(endpoint, credentials, call.caller_address, configured=login.configured) as attempt:
        smtp = await connect(call.services.network, endpoint)
        try:
            # The admin may point their own login at a relay that asks for none. A caller must prove theirs.
            if smtp.offers_login or not login.configured:
                attempt.secret_sent = True
                await authenticate(smtp, credentials)
        except BaseException:
            smtp.close()
            raise
    return smtp
