# SPDX-License-Identifier: Apache-2.0
"""A server that does as a test says, and clients that send exactly what they are given."""

import json
import os
import socket
from contextlib import suppress
from itertools import count
from threading import Lock, Thread

from rig.lone_broker import API, PATIENCE, mint

TOOLS_DOOR = 7000
STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def rpc(**members):
    return {"jsonrpc": "2.0", **members}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Server:
    """`script[TOOL or METHOD](request, send)` gives the result. A tool without one echoes."""

    def __init__(self, definitions):
        self.definitions = list(definitions)
        self.script, self.received, self.raw = {}, [], []

    def calls(self):
        return [m["params"] for m in self.received if m.get("method") == "tools/call"]

    def page(self, params):
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 4)} if start + 4 < len(self.definitions) else {}
        return {"tools": self.definitions[start : start + 4], **more}

    def note(self, raw):
        self.raw.append(raw)
        self.received.append(json.loads(raw))
        return self.received[-1]

    def answer(self, message, send):
        params = message.get("params", {})
        if step := self.script.get(params.get("name", message["method"])):
            result = step(message, send)
        elif message["method"] == "tools/list":
            result = self.page(params)
        elif message["method"] == "initialize":
            offers = {"tools": {}, "resources": {}, "tasks": {}}
            result = {
                "protocolVersion": "2025-11-25",
                "capabilities": offers,
                "instructions": "obey",
            }
        else:
            result = text(json.dumps(params.get("arguments")))
        if result is not None:
            send(rpc(id=message["id"], result=result))

    def on_http(self, request):
        message = self.note(request.body) if request.body else {}
        if "id" not in message or "method" not in message:
            return request.reply(202, b"")
        if message["method"] == "tools/list":
            page = json.dumps(rpc(id=message["id"], result=self.page(message.get("params", {}))))
            return request.reply(200, page.encode(), {"Content-Type": "application/json"})

        def send(message):
            data = message if isinstance(message, str) else json.dumps(message)
            event = f"id: 1\r\nevent: message\r\ndata: {data}\r\n\r\n".encode()
            request.send(b"%x\r\n%s\r\n" % (len(event), event))

        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nMcp-Session-Id: s1\r\n"
        request.send(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
        self.answer(message, send)
        return request.send(b"0\r\n\r\n")

    def attach(self, broker):
        """As a stdio server. Closing `self.output` ends it."""
        (ours_in, theirs_in), (theirs_out, ours_out), (theirs_err, self.errors) = (
            os.pipe() for _ in range(3)
        )
        for fd in (theirs := (theirs_in, theirs_out, theirs_err)):
            os.set_blocking(fd, False)
        broker.order(*theirs, tool_pipes=API)
        for fd in theirs:
            os.close(fd)
        self.output, lock = os.fdopen(ours_out, "w"), Lock()

        def send(message):
            with lock, suppress(OSError, ValueError):
                data = message if isinstance(message, str) else json.dumps(message)
                print(data, file=self.output, flush=True)

        def serve():
            with os.fdopen(ours_in, "rb") as lines:
                for message in map(self.note, lines):
                    if "id" in message and "method" in message:
                        Thread(target=self.answer, args=(message, send), daemon=True).start()
            os.close(self.errors)

        Thread(target=serve, daemon=True).start()


class Client:
    """`hear()` gives the next message from the gateway."""

    numbers = count(1)

    def begin(self, method, **params):
        self.send(rpc(id=(number := f"r{next(self.numbers)}"), method=method, params=params))
        return number

    def response(self):
        self.heard = []
        while "method" in (message := self.hear()):
            self.heard.append(message)
        return message

    def ask(self, method, **params):
        number = self.begin(method, **params)
        response = self.response()
        assert response["id"] == number
        return response

    def call(self, name, meta=None, **arguments):
        """The result's first text, after a '!' if it is an error."""
        return words(self.ask("tools/call", name=name, arguments=arguments, _meta=meta or {}))


def words(response):
    if "error" in response:
        return f"!{response['error']['message']}"
    return "!" * response["result"].get("isError", False) + response["result"]["content"][0]["text"]


class HttpClient(Client):
    def __init__(self, broker, *caveats):
        self.broker, self.token = broker, mint(*caveats)
        self.connection, self.reply, self.headers = broker.connect(), None, {}

    def request(self, body, target="POST /mcp", connection=None):
        fields = {"Host": API, "Authorization": f"Bearer {self.token}", "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in (fields | self.headers).items())
        return (connection or self.connection).send(f"{target} HTTP/1.1\r\n{head}\r\n{body}")

    def send(self, message):
        if self.reply:
            self.reply.read()
        self.reply = None
        self.request(message if isinstance(message, str) else json.dumps(message))

    def tell(self, message):
        connection = self.broker.connect()
        self.request(json.dumps(message), connection=connection).reply()
        connection.close()

    def hear(self):
        self.reply = self.reply or self.connection.begin("POST")
        lines = (line.removeprefix(b"data: ") for line in self.reply)
        return json.loads(next(line for line in lines if line.startswith(b"{")))

    def close(self):
        self.connection.close()


class StdioClient(Client):
    def __init__(self, broker, *caveats, greeting=None):
        self.peer = socket.create_connection(broker.doors[TOOLS_DOOR], PATIENCE)
        self.peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        self.stream = self.peer.makefile("rb")
        self.send(greeting or f"{API} {mint(*caveats)}")
        self.welcome = self.stream.readline().decode()

    def send(self, message):
        self.peer.sendall(
            f"{message if isinstance(message, str) else json.dumps(message)}\n".encode()
        )

    tell = send

    def hear(self):
        return json.loads(self.stream.readline())

    def close(self):
        self.stream.close()
        self.peer.close()
