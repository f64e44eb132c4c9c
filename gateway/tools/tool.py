"""What a tool is, and how it is listed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic

from gateway.accounts.login import Login
from gateway.accounts.principal import Principal
from gateway.arguments import A
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.deliver import Ask, Submission
from gateway.monitoring.audit import Record
from gateway.sessions.call_session import CallSession
from gateway.settings.model import Rights, Settings
from gateway.state.links import Links
from gateway.tools.framing import Result

Listing = dict[str, Any]  # one entry of `tools/list`

READS = {"readOnlyHint": True, "openWorldHint": False}
WRITES = {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False}
DESTROYS = {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False}

# Every listed character costs the model on every turn. Limits are enforced, and their errors name them.
_LISTED_KEYWORDS = ("type", "description", "enum", "items", "properties", "required", "default")


@dataclass(frozen=True, slots=True)
class Offer:
    """What decides which tools one caller sees."""

    rights: Rights
    read_only: bool
    workspace: bool
    accounts: tuple[str, ...]
    other_senders: bool
    scopes: frozenset[str]
    file_links: bool

    @classmethod
    def to(cls, principal: Principal) -> "Offer":
        return cls(
            principal.rights,
            principal.read_only,
            principal.workspace is not None,
            principal.accounts,
            principal.has_aliases or bool(principal.rights.from_allow.named),
            principal.scopes,
            principal.settings.file_links,
        )


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call. Only a tool sees all of it, and hands each operation the parts that it uses."""

    principal: Principal
    login: Login
    rights: Rights
    settings: Settings
    session: CallSession
    mailbox: Mailbox
    submission: Submission
    links: Links | None
    record: Record
    ask: Ask | None = None

    @property
    def author(self) -> Author:
        return Author(self.login, self.rights, self.principal.workspace, self.settings.max_attachments_mb)


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    run: Callable[[Call, A], Awaitable[Result]]
    annotations: dict[str, bool]
    withheld: Callable[[Offer], str] = lambda offer: ""
    """Why this caller does not get the tool, or ''. It is then neither listed nor run."""
    adapt: Callable[[Listing, Offer], None] = lambda listing, offer: None
    """Edits the listing for this caller. `run` must enforce whatever this hides."""

    def listing(self, offer: Offer) -> Listing:
        full = self.arguments.model_json_schema()
        schema = _compact(full, full.get("$defs", {}))
        schema["additionalProperties"] = False
        if len(offer.accounts) > 1:
            schema["properties"]["account"] = {"type": "string"}
        listing = {
            "name": self.name,
            "description": self.description,
            "inputSchema": schema,
            "annotations": dict(self.annotations),
        }
        self.adapt(listing, offer)
        return listing


def abilities(call: Call) -> list[str]:
    """What this caller can do, in the words of `list_folders` and the status resource."""
    if call.settings.read_only:
        return ["read"]
    rights = call.rights
    granted = {
        "read": True,
        "draft": True,
        "send": rights.allow_send and bool(rights.send_allow.patterns),
        "organize": rights.allow_organize,
        "delete": rights.allow_delete,
    }
    return [name for name, allowed in granted.items() if allowed and f"mail:{name}" in call.principal.scopes]


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """A flat schema: no references, no titles, and optional arguments without their `null`."""
    forms = [form for form in schema.get("anyOf", ()) if form != {"type": "null"}]
    if len(forms) == 1:
        schema = forms[0] | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    compact = {keyword: schema[keyword] for keyword in _LISTED_KEYWORDS if schema.get(keyword)}
    if len(forms) > 1:
        compact["anyOf"] = [_compact(form, definitions) for form in forms]
    if "items" in compact:
        compact["items"] = _compact(compact["items"], definitions)
    if "properties" in compact:
        compact.pop("description", None)  # a model's docstring is for us
        compact["properties"] = {name: _compact(item, definitions) for name, item in compact["properties"].items()}
    return compact
