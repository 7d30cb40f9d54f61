# SPDX-License-Identifier: Apache-2.0
"""The resolver and the echo origins."""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

from rig.internet import NAMES

TYPE_OF_FAMILY = {socket.AF_INET: 1, socket.AF_INET6: 28}
ANSWERED = 0x8180
NXDOMAIN = 3

queries: list[str] = []


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def serve_tcp(address: str, port: int, handle: Callable[[socket.socket], object]) -> None:
    listener = socket.create_server((address, port), family=family_of(address))

    def attend(connection: socket.socket) -> None:
        with connection, suppress(OSError):  # a killed client is no news here
            handle(connection)

    def accept() -> None:
        while True:
            Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()

    Thread(target=accept, daemon=True).start()


def serve_udp(address: str, port: int, answer: Callable[[bytes], bytes]) -> None:
    server = socket.socket(family_of(address), socket.SOCK_DGRAM)
    server.bind((address, port))

    def attend() -> None:
        while True:
            data, peer = server.recvfrom(1 << 16)
            with suppress(OSError, IndexError, struct.error):
                server.sendto(answer(data), peer)

    Thread(target=attend, daemon=True).start()


def echo(connection: socket.socket) -> None:
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def resolve(query: bytes) -> bytes:
    labels, end = [], 12
    while length := query[end]:
        labels.append(query[end + 1 : end + 1 + length].decode("latin-1"))
        end += 1 + length
    (wanted,) = struct.unpack_from("!H", query, end + 1)
    queries.append(".".join(labels))

    name = ".".join(labels).lower()
    records = []
    for address in NAMES.get(name, []):
        if TYPE_OF_FAMILY[family_of(address)] == wanted:
            packed = socket.inet_pton(family_of(address), address)
            records.append(struct.pack("!HHHIH", 0xC00C, wanted, 1, 60, len(packed)) + packed)
    flags = ANSWERED if name in NAMES else ANSWERED | NXDOMAIN
    header = query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
    return header + query[12 : end + 5] + b"".join(records)


def resolve_stream(connection: socket.socket) -> None:
    with connection.makefile("rb") as stream:
        while size := int.from_bytes(stream.read(2)):
            reply = resolve(stream.read(size))
            connection.sendall(len(reply).to_bytes(2) + reply)
