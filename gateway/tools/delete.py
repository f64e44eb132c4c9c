"""The `delete` tool."""

from dataclasses import asdict
from typing import Self

from pydantic import Field, model_validator

from gateway.arguments import MAX_UIDS, Arguments, Line, Uid, Uids
from gateway.mailbox.tidying import folders, messages
from gateway.tools.framing import Result
from gateway.tools.tool import DESTROYS, Call, Tool


class Delete(Arguments):
    folder: Line = ""
    uids: Uids | None = Field(None, min_length=1, max_length=MAX_UIDS)
    uidvalidity: Uid | None = None
    expect_messages: int | None = Field(None, ge=0, description="Deletes the folder itself if it holds this many")

    @model_validator(mode="after")
    def _messages_or_a_folder(self) -> Self:
        if (self.uids is None) == (self.expect_messages is None):
            raise ValueError("give either uids with uidvalidity, or expect_messages to delete the folder itself")
        if self.uids and not self.uidvalidity:
            raise ValueError("uids need the uidvalidity that came with them")
        return self

    @property
    def writes(self) -> bool:
        return True


async def run(call: Call, arguments: Delete) -> Result:
    if arguments.expect_messages is not None:
        name = await folders.delete(call.mailbox, arguments.folder or "INBOX", arguments.expect_messages)
        return Result({"deleted_folder": name})
    selection = messages.Selection(arguments.folder, arguments.uidvalidity or 0, arguments.uids or [], call.record)
    return Result(asdict(await messages.erase(call.mailbox, selection)))


TOOL = Tool(
    "delete",
    "Erase uids (uidvalidity required) or a folder for good, with no undo. Prefer organize's trash.",
    Delete,
    run,
    DESTROYS,
    withheld=lambda offer: "" if offer.rights.allow_delete else "delete is off. The admin can set --allow-delete.",
)
