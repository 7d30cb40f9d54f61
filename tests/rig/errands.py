# SPDX-License-Identifier: Apache-2.0
"""Small jobs for `Machine.call`. In a guest they cost far less than starting a program."""

import os
import socket
import struct
from pathlib import Path
from threading import Thread


def write(path: Path, content: bytes, mode: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if mode is not None:
        path.chmod(mode)


def make_folder(parent: Path) -> Path:
    folder = parent / os.urandom(4).hex()
    folder.mkdir()
    folder.chmod(0o755)
    return folder


def matching(root: Path, pattern: str) -> list[Path]:
    return list(root.glob(pattern))


def ask(path: Path, question: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(question.encode())
        return connection.makefile("rb").read()


def exchange(place: tuple[str, int], data: bytes) -> tuple[int, bytes]:
    """Gives the client's port, and all that the server answered."""

    def send() -> None:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)

    with socket.create_connection(place) as client:
        Thread(target=send).start()
        return client.getsockname()[1], client.makefile("rb").read()


def replace(path: Path, old: bytes, new: bytes) -> None:
    path.write_bytes(path.read_bytes().replace(old, new))


def listener_pid(path: Path) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", credentials)[0])


def has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
