# SPDX-License-Identifier: Apache-2.0
"""The web origin: plain files, git's smart protocol, a Python index and an npm registry."""

import socket
import ssl
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from rig.certificates import make_certificate
from rig.internet import GREETING, LARGE, NAMES, WEB, WEB6, packages

requests: list[dict[str, str | None]] = []
server_names: WeakKeyDictionary[object, str | None] = WeakKeyDictionary()


def make_certificates() -> None:
    """Leaves ca.pem, server.pem and server.key in the current folder."""
    names = ",".join([*(f"DNS:{name}" for name in NAMES), f"IP:{WEB}", f"IP:{WEB6}"])
    make_certificate(Path(), "ca")
    make_certificate(Path(), "server", names, signed=True)


def tls_context(only_curve: str | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if only_curve:
        context.set_ecdh_curve(only_curve)
    context.load_cert_chain("server.pem", "server.key")
    context.sni_callback = lambda connection, name, _: server_names.update({connection: name})
    return context


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.headers.get("Host", "")
        requests.append(
            {
                "server_name": server_names.get(self.connection),
                "host": host,
                "method": self.command,
                "path": self.path,
                "body": body.decode("latin-1"),
            }
        )
        if host == "git.example.com":
            root = packages.repositories(Path.cwd())
            self.reply(200, *packages.git(self.command, self.path, self.headers, body, root))
        elif self.path in ("/hello", "/upload"):
            self.reply(200, "text/plain", GREETING.encode())
        elif self.path == "/large":
            self.reply(200, "application/octet-stream", LARGE)
        elif page := packages.pages().get(host + self.path):
            self.reply(200, *page)
        else:
            self.reply(404, "text/plain", b"not found\n")

    do_POST = do_GET

    def reply(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def attend(connection: socket.socket) -> None:
    no_server: Any = None
    Handler(connection, connection.getpeername(), no_server)


def attend_tls(context: ssl.SSLContext, connection: socket.socket) -> None:
    with context.wrap_socket(connection, server_side=True) as secured:
        attend(secured)
