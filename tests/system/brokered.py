# SPDX-License-Identifier: Apache-2.0
"""What the tests of a lone broker share: a route with a credential, and requests for it."""

from rig.lone_broker import API, LoneBroker, Reply, mint

SECRET = "sk-live/4f9a+c2e7d1b80356"
MASK = "*" * len(SECRET)
TOKEN = mint("sandbox box")
OTHER = "other.example.com"


def route(scheme: str = "PLAIN", header: str = "x-api-key", **terms) -> dict:
    credential = {"env": "KEY", "header": header, "scheme": f"SCHEME_{scheme}", "user": "bot"}
    return {"secret": "model", "terms": {"credential": credential, **terms}}


def head(line: str = "GET /", *fields: str, host: str | None = API, key: str | None = TOKEN) -> str:
    usual = [f"Host: {host}"] * bool(host) + [f"x-api-key: {key}"] * bool(key)
    return "\r\n".join([f"{line} HTTP/1.1", *usual, *fields, "", ""])


def post(path: str, body: str, *fields: str) -> str:
    return head(f"POST {path}", f"Content-Length: {len(body)}", *fields) + body


def ask(lone: LoneBroker, text: str, name: str = API, port: int = 443) -> Reply:
    """On a connection of its own."""
    client = lone.connect(name, port)
    reply = client.send(text).reply()
    client.close()
    return reply
