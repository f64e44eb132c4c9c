from gateway.mailbox.call import Call
from gateway.mailbox.folders import list_folders
from gateway.tools.arguments import Arguments, Line
from gateway.tools.framing import Result
from gateway.tools.tool import READS, Tool


class ListFolders(Arguments):
    folder: Line | None = None


async def run(call: Call, arguments: ListFolders) -> Result:
    folders = await list_folders(await call.imap())
    return Result({"folders": [{"name": folder.name} for folder in folders.selectable]})


TOOL = Tool("list_folders", "List folders.", ListFolders, run, READS)
