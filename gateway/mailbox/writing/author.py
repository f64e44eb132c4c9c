"""The person that a message is written for, and the addresses that they may write from."""

from dataclasses import dataclass, replace

from gateway.accounts.login import Login
from gateway.accounts.workspace import Workspace
from gateway.address import Address, fold
from gateway.content.compose.outgoing_headers import distinct
from gateway.errors import Code, GatewayError
from gateway.settings.model import Rights


@dataclass(frozen=True, slots=True)
class Author:
    login: Login
    rights: Rights
    workspace: Workspace | None
    max_attachments_mb: float

    @property
    def user(self) -> str:
        return self.login.credentials.user

    @property
    def addresses(self) -> tuple[Address, ...]:
        """All of the person's addresses, the usual sender first."""
        return distinct((*self.login.addresses, *self.rights.from_allow.named))

    @property
    def senders(self) -> tuple[Address, ...]:
        """The usual sender, then the others that a call may choose.

        Only an address that an admin named in full counts. By `*` or `@domain` a model could write as anyone.
        """
        usual, allowed = self.login.require_sender(), self.rights.from_allow
        others = (address for address in (*self.login.aliases, *allowed.named) if allowed.allows(address, self.user))
        return distinct((usual, *(replace(address, name=address.name or usual.name) for address in others)))

    def is_login(self, sender: Address) -> bool:
        """Whether this address is the login's own, and so no shared mailbox."""
        return fold(self.user) in (sender.key, fold(sender.local))

    def sender(self, chosen: Address | None) -> Address:
        """The sender for a call's `from`. The display name is the admin's, never the call's."""
        if chosen is None:
            return self.login.require_sender()
        if found := next((sender for sender in self.senders if sender.key == chosen.key), None):
            return found
        raise GatewayError(
            Code.NOT_ALLOWED,
            "`from` must be one of the addresses below. The admin can name more, in full, in from_allow or in an "
            "account's aliases.",
            quoted="\n".join(sender.bare for sender in self.senders),
            redact=False,
        )
