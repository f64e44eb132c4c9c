"""An IMAP server that follows a script, alone or in front of a real one: for faults and for providers' habits."""

import contextlib
import io
import re
import socket
import threading

from tests.servers.background import Stoppable
from tests.servers.ports import LOOPBACK, Endpoint, free_port

GREETING = "* OK [CAPABILITY IMAP4rev1 LITERAL+ SASL-IR STARTTLS AUTH=PLAIN AUTH=XOAUTH2] Ready"
LITERAL = re.compile(rb"\{(\d+)(\+?)\}\r\n\Z")
TOKEN = re.compile(rb'[()]|"(?:[^"\\]|\\.)*"|\{(\d+)\+?\}\r\n|(?:[^ ()\[]|\[[^\]]*\])+')
ALONE = {
    "^CAPABILITY": ["* CAPABILITY IMAP4rev1 LITERAL+ SASL-IR AUTH=PLAIN AUTH=XOAUTH2", "$tag OK Done"],
    "^(LOGIN|AUTHENTICATE|NOOP|ID)": "$tag OK Done",
    "^LOGOUT": ["* BYE", "$tag OK Done"],
    "": "$tag BAD Not in the script",
}


def DROP(talk):
    raise EOFError


def STALL(talk):
    while True:
        talk.read_line()


class ScriptedImap(Stoppable):
    """`script` maps a regex, searched in each command without its tag and in any case, to a reply. The first wins.

    A reply is a str (a line: CRLF is added), bytes (sent as they are), DROP, STALL, a function of the `Talk` that
    returns a reply, or a list or generator of these. `$tag` stands for the command's tag.

    Commands that the script leaves out go to `upstream`, a plain endpoint, through `rewrite_command`, and each
    response comes back through `rewrite_reply`. Both take and return bytes, literals included; b"" drops a response.
    With no upstream, any login succeeds and the rest is BAD. `commands` holds all that was received, without tags.
    """

    def __init__(
        self,
        context,
        script=None,
        *,
        greeting=None,
        security="tls",
        upstream=None,
        rewrite_command=bytes,
        rewrite_reply=bytes,
    ):
        self.context, self.script, self.greeting, self.upstream = context, script or {}, greeting, upstream
        self.rewrite_command, self.rewrite_reply = rewrite_command, rewrite_reply
        self.endpoint = Endpoint(free_port(), security)
        self.commands = []
        self.connections = 0
        self._talks = set()
        self._listener = socket.create_server((LOOPBACK, self.endpoint.port))
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def open_connections(self):
        return len(self._talks)

    def stop(self):
        for connection in [self._listener, *(talk.socket for talk in list(self._talks))]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._converse, args=[Talk(self, connection)], daemon=True).start()

    def _converse(self, talk):
        self._talks.add(talk)
        with contextlib.suppress(OSError, EOFError), contextlib.closing(talk):
            talk.run()
        self._talks.remove(talk)


class ThreeScripts:
    """A server that follows one script on a TLS, a STARTTLS and a plain port. `commands` are those of the first."""

    def __init__(self, ca, script, **options):
        self._fronts = [
            ScriptedImap(ca.server_context, script, security=security, **options)
            for security in ("tls", "starttls", "plain")
        ]
        self.tls, self.starttls, self.plain = (front.endpoint for front in self._fronts)
        self.endpoint, self.commands = self.tls, self._fronts[0].commands

    def stop(self):
        for front in self._fronts:
            front.stop()


class _Received(io.RawIOBase):
    """A socket to read, whose position is how much has come from it."""

    def __init__(self, connection):
        self._connection, self._count = connection, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        self._count += (size := self._connection.recv_into(buffer))
        return size

    def tell(self):
        return self._count


class _Wire:
    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.file = connection, io.BufferedReader(_Received(connection), 65536)

    @property
    def has_more(self):
        """Whether more came in the same read as what has been consumed."""
        return self.file.tell() < self.file.raw.tell()

    def read_line(self):
        if line := self.file.readline():
            return line
        raise EOFError

    def read_whole(self, invite_literals=False):
        """One command or response, with its literals."""
        whole = line = self.read_line()
        while literal := LITERAL.search(line):
            if invite_literals and not literal[2]:
                self.socket.sendall(b"+ Go on\r\n")
                whole = whole[:-3] + b"+}\r\n"
            whole += self.file.read(int(literal[1])) + (line := self.read_line())
        return whole

    def close(self):
        self.file.close()
        self.socket.close()


class Talk(_Wire):
    """One connection, as a reply function sees it: `tag`, `command`, `send`, `read_line`, `forward`, `start_tls`.

    `state` is the function's to fill.
    """

    def __init__(self, server, connection):
        super().__init__(connection)
        self.server, self.upstream = server, None
        self.tag, self.command, self.status = b"*", b"", b""
        self.state = {}

    def run(self):
        server = self.server
        if server.endpoint.security == "tls":
            self.start_tls()
        greeting = GREETING
        if server.upstream:
            self.upstream = _Wire(socket.create_connection((LOOPBACK, server.upstream.port)))
            greeting = server.rewrite_reply(self.upstream.read_whole())
        self.send(greeting if server.greeting is None else server.greeting)
        defaults = {"^STARTTLS": ["$tag OK Begin", Talk.start_tls], **({"": Talk.forward} if self.upstream else ALONE)}
        while True:
            self.tag, _, self.command = self.read_whole(invite_literals=True)[:-2].partition(b" ")
            text = self.command.decode(errors="replace")
            server.commands.append(text)
            rules = [*server.script.items(), *defaults.items()]
            self.send(next(reply for pattern, reply in rules if re.search(pattern, text, re.I)))

    def send(self, reply):
        if isinstance(reply, str):
            self.send(f"{reply}\r\n".encode())
        elif isinstance(reply, bytes):
            self.socket.sendall(reply.replace(b"$tag", self.tag))
        elif callable(reply):
            self.send(reply(self))
        else:
            for piece in reply or ():
                self.send(piece)

    def forward(self):
        """Lets the real server answer the current command. `status` is then its last line."""
        self.upstream.socket.sendall(b"%b %b\r\n" % (self.tag, self.server.rewrite_command(self.command)))
        response = b""
        while not response.startswith(self.tag + b" "):
            response = self.upstream.read_whole()
            self.socket.sendall(self.server.rewrite_reply(response))
            # Literals were sent along with the command, so this can only be a challenge.
            if response.startswith(b"+"):
                self.upstream.socket.sendall(self.read_line())
        self.status = response

    def start_tls(self):
        self.file.close()
        _Wire.__init__(self, self.server.context.wrap_socket(self.socket, server_side=True))

    def close(self):
        super().close()
        if self.upstream:
            self.upstream.close()


def parse_command(command):
    """A command as nested lists of strings."""
    stack, position = [[]], 0
    while token := TOKEN.search(command, position):
        text, position = token[0], token.end()
        if text == b"(":
            stack[-1].append(inner := [])
            stack.append(inner)
        elif text == b")":
            stack.pop()
        else:
            if token[1]:
                text, position = command[position : position + int(token[1])], position + int(token[1])
            elif text.startswith(b'"'):
                text = re.sub(rb"\\(.)", rb"\1", text[1:-1])
            stack[-1].append(text.decode(errors="surrogateescape"))
    return stack[0]
