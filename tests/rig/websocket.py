# SPDX-License-Identifier: Apache-2.0
"""The server's side of a WebSocket, for a handler of rig.origin."""

import base64
import hashlib
from collections.abc import Iterator
from itertools import cycle

from rig.origin import Request

ACCEPT_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
FINAL = 0x80
TEXT, CLOSE, PING, PONG = 1, 8, 9, 10


def send(request: Request, data: bytes, kind: int = TEXT) -> None:
    size = bytes([len(data)]) if len(data) < 126 else b"\x7e" + len(data).to_bytes(2)
    request.send(bytes([FINAL | kind]) + size + data)


def accept(request: Request) -> Iterator[bytes]:
    """Yields each message, until the client closes."""
    digest = hashlib.sha1((request.headers["sec-websocket-key"] + ACCEPT_SALT).encode()).digest()
    request.send(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(digest)
    )
    read, message = request.stream.read, b""
    while len(head := read(2)) == 2 and (kind := head[0] & 0x0F) != CLOSE:
        size = head[1] & 0x7F
        if size >= 126:
            size = int.from_bytes(read(2 if size == 126 else 8))
        mask = cycle(read(4))
        data = bytes(byte ^ next(mask) for byte in read(size))
        if kind == PING:
            send(request, data, PONG)
        elif kind != PONG:
            message += data
            if head[0] & FINAL:
                yield message
                message = b""
    request.hang_up()
