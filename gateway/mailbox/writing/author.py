"""The person that a message is written for."""

from dataclasses import dataclass

from gateway.accounts.login import Login, address_of
from gateway.accounts.workspace import Workspace
from gateway.address import Address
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
        """The person's own addresses, the usual sender first."""
        return (self.login.require_sender(), *filter(None, [address_of(self.user)]))
