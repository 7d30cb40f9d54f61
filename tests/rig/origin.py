# SPDX-License-Identifier: Apache-2.0
"""An upstream in the rig's internet whose threads are the test's own, so a test can script it.

    origin.handlers["/v1/echo"] = lambda request: request.reply(200, request.body)
    ...
    assert origin.received[0].headers["x-api-key"] == SECRET

A path without a handler gets 200 and the greeting. The handler under "*" takes all those.
"""

import ctypes
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import parse_headers
from io import BufferedReader
from itertools import count
from threading import Thread

from rig.internet import GREETING, NAMESPACE, ORIGIN
from rig.internet.client import Internet
from rig.isolation import CLONE_NEWNET

PORTS = (443, 8443)


def listen_there(address: str, port: int) -> socket.socket:
    """A socket stays in the network namespace of the thread that made it."""

    def make() -> socket.socket:
        with open(NAMESPACE) as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter the rig's internet")
        return socket.create_server((address, port))

    with ThreadPoolExecutor(1) as visitor:
        return visitor.submit(make).result()


class Request:
    """Its body is read when it is first asked for, or else after the handler."""

    def __init__(
        self, line: bytes, stream: BufferedReader, peer: ssl.SSLSocket, connection: int
    ) -> None:
        self.method, self.target, _ = line.decode("latin-1").split(" ")
        self.path = self.target.partition("?")[0]
        self.headers = parse_headers(stream)
        self.stream, self.peer, self.connection = stream, peer, connection
        self.certificate = peer.getpeercert(binary_form=True)
        self.so_far = bytearray()  # of the body, even if it never ends
        self.pieces = self._pieces()

    def _sized(self, left: int) -> Iterator[bytes]:
        while left:
            if not (piece := self.stream.read1(min(left, 1 << 16))):
                raise ConnectionError("the body is cut short")
            left -= len(piece)
            yield piece

    def _pieces(self) -> Iterator[bytes]:
        if self.headers["transfer-encoding"] != "chunked":
            yield from self._sized(int(self.headers["content-length"] or 0))
            return
        while size := int(self.stream.readline() or b"1", 16):
            yield from self._sized(size)
            self.stream.readline()
        self.stream.readline()

    @property
    def body(self) -> bytes:
        for piece in self.pieces:
            self.so_far += piece
        return bytes(self.so_far)

    def send(self, data: bytes) -> None:
        self.peer.sendall(data)

    def reply(
        self,
        status: int,
        body: bytes | Iterable[bytes],
        headers: Mapping[str, object] | None = None,
    ) -> None:
        """A body in pieces is sent as chunks, each as it comes."""

        def head(framing: Mapping[str, object]) -> bytes:
            fields = "".join(f"{n}: {v}\r\n" for n, v in {**framing, **(headers or {})}.items())
            return f"HTTP/1.1 {status} Said\r\n{fields}\r\n".encode()

        if isinstance(body, bytes):
            self.send(head({"Content-Length": len(body)}) + body * (self.method != "HEAD"))
            return
        self.send(head({"Transfer-Encoding": "chunked"}))
        for piece in body:
            if piece:
                self.send(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.send(b"0\r\n\r\n")

    def hang_up(self) -> None:
        raise ConnectionError("as the test asked")


def greet(request: Request) -> None:
    _ = request.body
    request.reply(200, GREETING.encode())


class Origin:
    def __init__(self, world: Internet) -> None:
        self._files = world.certificate_file, world.key_file
        self._numbers = count()
        self.reset()
        for port in PORTS:
            Thread(target=self._accept, args=(listen_there(ORIGIN, port),), daemon=True).start()

    def reset(self) -> None:
        self.received: list[Request] = []
        self.handlers: dict[str, Callable[[Request], object]] = {}
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*self._files)

    def demand_certificate(self, authority: str) -> None:
        """From now on a client needs one under this PEM. `Request.certificate` has it, as DER."""
        self.tls.load_verify_locations(cadata=authority)
        self.tls.verify_mode = ssl.CERT_REQUIRED

    def _accept(self, listener: socket.socket) -> None:
        while True:
            Thread(target=self._attend, args=(listener.accept()[0],), daemon=True).start()

    def _attend(self, plain: socket.socket) -> None:
        number = next(self._numbers)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            self.tls.wrap_socket(plain, server_side=True) as peer,
            peer.makefile("rb") as stream,
        ):
            while line := stream.readline().rstrip():
                request = Request(line, stream, peer, number)
                self.received.append(request)
                self.handlers.get(request.path, self.handlers.get("*", greet))(request)
                _ = request.body
