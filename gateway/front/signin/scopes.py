"""The rights that a person can give a client, and how the pages word them."""

from gateway.accounts.principal import DELETE, DRAFT, ORGANIZE, READ, RIGHT_OF_SCOPE, SEND
from gateway.policy.rules import Rules
from gateway.settings.model import Settings

WORDING = {
    READ: ("Read", "Search and read your mail and its attachments"),
    DRAFT: ("Draft", "Write drafts for you to review"),
    SEND: ("Send", "Send mail as you, to recipients your admin allows"),
    ORGANIZE: ("Organize", "Move, flag and trash mail, and manage folders"),
    DELETE: ("Delete", "Erase mail for good"),
}


def grantable_scopes(settings: Settings, rules: Rules) -> list[str]:
    """The scopes that the flags or some rule allow to somebody: the page is shown before we know who is asking."""
    if settings.read_only:
        return [READ]

    def anyone_has(right: str) -> bool:
        return getattr(settings, right) or any(rule.grants.get(right) for rule in rules.all)

    return [READ, DRAFT, *(scope for scope, right in RIGHT_OF_SCOPE.items() if anyone_has(right))]
