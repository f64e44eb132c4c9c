"""A scripted model on loopback, with which Claude Code makes real tool calls and needs no account."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.background import Stoppable
from tests.servers.ports import LOOPBACK, free_port

PREFIX = "mcp__mail__"


class Model(Stoppable):
    """It makes one call a turn, and then stops. `results` holds the text that came back for each.

    A step is a tool's name and its arguments, or a function of the results so far that returns those.
    """

    def __init__(self, *steps):
        self.steps, self.results = steps, []
        port = free_port()
        self.env = {
            "ANTHROPIC_BASE_URL": f"http://{LOOPBACK}:{port}",
            "ANTHROPIC_API_KEY": "none-is-needed",
            "ENABLE_TOOL_SEARCH": "false",  # else a model must look the tools up first
            "MCP_CONNECTION_NONBLOCKING": "false",  # else the first turn does not wait for a slow start
            "MCP_CONNECT_TIMEOUT_MS": "60000",
        }
        self._server = ThreadingHTTPServer((LOOPBACK, port), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def next_block(self, request):
        """The one content block of the answer, and the delta that fills it."""
        if any(tool["name"].startswith(PREFIX) for tool in request.get("tools", [])):
            blocks = [block for turn in request["messages"] for block in turn["content"] if isinstance(block, dict)]
            self.results = [_text(block["content"]) for block in blocks if block["type"] == "tool_result"]
            for step in self.steps[len(self.results) :][:1]:
                name, arguments = step(self.results) if callable(step) else step
                block = {"type": "tool_use", "id": f"toolu_{len(self.results)}", "name": PREFIX + name, "input": {}}
                return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}


def _text(content):
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        block, delta = self.server.model.next_block(request)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(request['messages'])}", "type": "message", "role": "assistant", "content": []}
        stop_reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        events = {
            "message_start": {"message": message | {"model": request["model"], "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, data in events.items():
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n".encode())

    def log_message(self, *_):
        pass
