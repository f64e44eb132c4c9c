from gateway.mailbox.call import Call
from gateway.mailbox.writing.drafts import save_draft
from gateway.tools.framing import Result
from gateway.tools.message_arguments import MessageArguments, describe_attachments
from gateway.tools.tool import WRITES, Tool

_DESCRIPTION = (
    "Save a new message, reply or forward in Drafts for the person to review. Sends nothing. "
    "With draft_uid, replaces that draft and returns a new uid."
)


async def run(call: Call, arguments: MessageArguments) -> Result:
    saved = await save_draft(call, arguments.request())
    return Result(
        {
            "drafted": True,
            "folder": saved.folder,
            "uid": saved.uid,
            "uidvalidity": saved.uidvalidity,
            "recipients": saved.recipients,
            "message_id": saved.message_id,
            "warning": " ".join(saved.warnings),
        }
    )


TOOL = Tool("draft", _DESCRIPTION, MessageArguments, run, WRITES, adapt=describe_attachments)
