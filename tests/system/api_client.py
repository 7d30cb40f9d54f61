# SPDX-License-Identifier: Apache-2.0
"""The agent's socket as another program would use it, with protoc for its messages."""

import socket
import struct
import subprocess

from background import PATIENCE
from rig import SOURCE


def connect(agent):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(agent.state_dir / "agent.sock"))
    return connection


def protoc(action, data):
    argv = ["protoc", f"-I{SOURCE}", action, "schemas/api.proto"]
    return subprocess.run(argv, input=data, capture_output=True, check=True).stdout


def send(connection, text):
    request = protoc("--encode=corpoclaw.Request", text.encode())
    connection.sendall(struct.pack(">I", len(request)) + request)


def receive(connection):
    header, descriptors, *_ = socket.recv_fds(connection, 4, 3)
    size, body = struct.unpack(">I", header)[0], b""
    while len(body) < size:
        body += connection.recv(size - len(body))
    return protoc("--decode=corpoclaw.Reply", body).decode(), descriptors
