"""Opens SMTP connections and logs them in, under the login guard."""

from dataclasses import dataclass

from gateway.accounts.login import Login, Proof
from gateway.errors import during
from gateway.net.network import Network
from gateway.sessions.guard import Guard
from gateway.smtp.connect import Connection, authenticate, connect


@dataclass(frozen=True, slots=True)
class SmtpLogins:
    network: Network
    guard: Guard

    async def open(self, login: Login, caller_address: str) -> Connection:
        """A logged-in connection, which the caller closes."""
        endpoint, credentials = login.require_smtp(), login.smtp_credentials
        async with self.guard.attempt(endpoint, credentials, caller_address, proof=login.proof) as attempt:
            with during("smtp connect"):
                smtp = await connect(self.network, endpoint, login.sender)
            try:
                # The admin may point their own login at a relay that asks for none. A caller must prove theirs.
                if smtp.offers_login or login.proof is not Proof.CONFIGURED:
                    attempt.secret_sent = True
                    await authenticate(smtp, credentials)
            except BaseException:
                smtp.close()
                raise
        return smtp
