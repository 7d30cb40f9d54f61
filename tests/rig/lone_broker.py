# SPDX-License-Identifier: Apache-2.0
"""corpoclaw-broker without a sandbox: the test plays its supervisor and its workload."""

import base64
import hmac
import os
import socket
import ssl
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from email.message import Message
from functools import cache
from http.client import HTTPResponse
from importlib import import_module
from typing import Any

from rig import BUILD, SOURCE
from rig.internet import RESOLVER

API = "api.example.com"
KEY = bytes(range(32))
USER = 0x71000000
PATIENCE = 60


@cache
def schema() -> Any:
    command = ["protoc", "--include_imports", "-o", "/dev/stdout", "schemas/enclave.proto"]
    compiled = subprocess.run(command, cwd=SOURCE, capture_output=True, check=True).stdout
    files = import_module("google.protobuf.descriptor_pb2").FileDescriptorSet.FromString(compiled)
    return import_module("google.protobuf.message_factory").GetMessages(files.file)


def mint(*caveats: str, key: bytes = KEY) -> str:
    """A macaroon in libmacaroons' second format."""

    def section(text: str) -> bytes:
        return bytes([2, len(text)]) + text.encode() + b"\0"

    signature = hmac.digest(b"macaroons-key-generator", key, "sha256")
    for text in ("root", *caveats):
        signature = hmac.digest(signature, text.encode(), "sha256")
    raw = b"\2" + b"".join(map(section, ("root", *caveats))) + b"\0\6\x20" + signature
    return "ccap1_" + base64.urlsafe_b64encode(raw).decode().rstrip("=")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def outcome(self) -> tuple[int, str | None]:
        return self.status, self.headers["corpoclaw-reason"]


class Lent:
    """A stream for HTTPResponse, which would close it, and with it what follows the reply."""

    def __init__(self, stream: object) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def makefile(self, _: str) -> "Lent":
        return self

    def close(self) -> None:
        pass

    flush = close


class Client:
    """One connection, which sends exactly what it is given."""

    def __init__(self, peer: ssl.SSLSocket) -> None:
        self.peer, self.stream = peer, peer.makefile("rb")

    def send(self, data: str | bytes) -> "Client":
        self.peer.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        return self

    def begin(self, method: str = "GET") -> HTTPResponse:
        lent: Any = Lent(self.stream)
        response = HTTPResponse(lent, method=method)
        response.begin()
        return response

    def reply(self, method: str = "GET") -> Reply:
        response = self.begin(method)
        return Reply(response.status, response.headers, response.read())

    def close(self) -> None:
        self.stream.close()
        self.peer.close()


class LoneBroker:
    """Its doors are on the rig's loopback. With `enclave`, it is a courier to that address."""

    def __init__(self, roots: str | bytes, enclave: str = "") -> None:
        argv = ["corpoclaw-broker", str(USER)]
        argv = ["corpoclaw-courier", str(USER), enclave] if enclave else argv
        self.roots = roots.encode() if isinstance(roots, str) else roots
        self.line, theirs = socket.socketpair()
        self.line.settimeout(PATIENCE)
        self._stream = self.line.makefile("rb")
        self._unread: list[Any] = []
        self.doors: dict[int, tuple[str, int]] = {}
        with theirs:
            self.pid = os.posix_spawn(
                BUILD / "lib/corpoclaw" / argv[0],
                argv,
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 3)],
            )

    def order(self, *fds: int, **fields: Any) -> None:
        packed = schema()["broker.Order"](**fields).SerializeToString()
        socket.send_fds(self.line, [len(packed).to_bytes(4) + packed], fds)

    def plan(self, *routes: dict[str, Any], **more: Any) -> Any:
        """Returns the answer. Having it, the broker has also obeyed all earlier orders."""
        usual = {"name": API, "ports": [443], "rule": "the rule", "terms": {}}
        plan = {"sandbox": "box", "task": "job", "dns": RESOLVER, "token_key": KEY}
        plan |= {"system_roots": self.roots, "routes": [usual | route for route in routes]}
        self.order(plan=plan | more)
        ready = self.next("ready")
        self.authority = ready.authority.decode()
        return ready

    def open_door(self, port: int = 443, service: int = 0) -> None:
        with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            self.order(listener.fileno(), door={"port": port, "service": service})
            self.doors[port] = listener.getsockname()

    def _read(self) -> bool:
        if size := self._stream.read(4):
            packed = self._stream.read(int.from_bytes(size))
            self._unread.append(schema()["broker.Report"].FromString(packed))
        return bool(size)

    def next(self, kind: str) -> Any:
        """Waits for the next report of that kind."""
        while not (found := [r for r in self._unread if r.WhichOneof("type") == kind]):
            assert self._read(), "the broker has ended"
        self._unread.remove(found[0])
        return getattr(found[0], kind)

    def connect(
        self, name: str = API, port: int = 443, alpn: Sequence[str] = ("h2", "http/1.1")
    ) -> Client:
        context = ssl.create_default_context(cadata=self.authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(alpn)
        plain = socket.create_connection(self.doors[port], PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Client(context.wrap_socket(plain, server_hostname=name))

    def finish(self, kind: str = "request") -> list[Any]:
        """Ends it, and returns the reports of that kind that nobody has taken."""
        if self.pid:
            self.order(finish=True)
            while self._read():
                pass
            pid, self.pid = self.pid, 0
            self._stream.close()
            self.line.close()
            assert os.waitpid(pid, 0)[1] == 0
        return [getattr(r, kind) for r in self._unread if r.WhichOneof("type") == kind]
