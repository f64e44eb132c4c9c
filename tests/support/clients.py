"""Bare JSON-RPC clients for MCP, which show exactly what a server said. Threads may share one."""

import contextlib
import http.client
import itertools
import json
import threading
from concurrent.futures import Future

from tests.servers.ports import LOOPBACK
from tests.support.results import Result

REVISION = "2025-11-25"
PATIENCE = 100


class Client:
    _ids = itertools.count(1)

    def call(self, tool, /, **arguments):
        """`from_` stands for `from`."""
        arguments = {name.removesuffix("_"): value for name, value in arguments.items()}
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def request(self, method, params=None):
        return self.send({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}})

    def initialize(self, capabilities=None):
        about = {"name": "tests", "version": "1"}
        answer = self.request(
            "initialize", {"protocolVersion": REVISION, "capabilities": capabilities or {}, "clientInfo": about}
        )
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return answer

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list").result["tools"]}

    def resource(self, uri="email://status"):
        """The resource's text."""
        answer = self.request("resources/read", {"uri": uri})
        assert answer.code is None, answer
        return answer.result["contents"][0]["text"]


class HttpClient(Client):
    """A header whose value is None is left out; one whose value is a list is repeated."""

    def __init__(self, port, headers=None):
        self.port, self.headers = port, headers or {}

    def with_headers(self, headers):
        return HttpClient(self.port, self.headers | headers)

    def send(self, message):
        usual = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISION,
        }
        answer = self.http("POST", "/mcp", json.dumps(message).encode(), usual)
        if session := answer.headers.get("Mcp-Session-Id"):
            self.headers = self.headers | {"Mcp-Session-Id": session}
        return answer

    def http(self, method, path, body=b"", headers=None):
        headers = {
            "Host": f"{LOOPBACK}:{self.port}",
            "Content-Length": str(len(body)),
            **(headers or {}),
        } | self.headers
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE)) as connection:
            connection.connect()
            connection.putrequest(method, path, skip_host=True)
            for name, values in headers.items():
                for value in values if isinstance(values, list) else [values]:
                    if value is not None:
                        connection.putheader(name, value.encode() if isinstance(value, str) else value)
            with contextlib.suppress(ConnectionError):  # A server may refuse a large body before it has all of it.
                connection.endheaders(body)
            response = connection.getresponse()
            return Result(response.read().decode(), response.status, response.headers)


class StdioClient(Client):
    """Talks to a child process. `answer`, a function, gives the result for each request that the server makes."""

    patience = PATIENCE

    def __init__(self, process, answer=None):
        self.process, self.answer = process, answer
        self._waiting = {}
        self._writing = threading.Lock()
        self._ended = Future()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message):
        answer = Future()
        if is_request := "id" in message and "method" in message:
            self._waiting[message["id"]] = answer
            self._ended.add_done_callback(lambda ended: answer.done() or answer.set_exception(ended.exception()))
        with self._writing:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
        return answer.result(self.patience) if is_request else None

    def _read(self):
        try:
            for line in self.process.stdout:
                message = json.loads(line)
                if "method" not in message:
                    self._waiting.pop(message["id"]).set_result(Result(line.decode()))
                elif "id" in message:
                    self.send({"jsonrpc": "2.0", "id": message["id"], "result": self.answer(message)})
            raise EOFError("The server closed its output.")
        except Exception as error:
            self._ended.set_exception(error)
