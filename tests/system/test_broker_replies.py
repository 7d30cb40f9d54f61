# SPDX-License-Identifier: Apache-2.0
"""What comes back through the broker, and how it streams. The test plays its supervisor."""

import gzip
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead
from pathlib import Path
from queue import Queue
from threading import Event
from urllib.parse import quote

import pytest

from brokered import MASK, OTHER, SECRET, ask, head, post, route
from processes import status_of
from rig.internet import GREETING
from rig.lone_broker import PATIENCE
from rig.machine import wait_for

BAD_REPLY = 502, "bad_reply"
UPGRADE = "Connection: Upgrade", "Upgrade: websocket"
SWITCH = b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
MIB = 1 << 20
SYS_POLL = "7"  # only a wait for the supervisor uses it


def peak_memory(lone):
    return int(status_of(lone.pid)["VmHWM"][0]) << 10


def feed(origin, path="/"):
    """Each piece that is put in the queue becomes a chunk. None ends the reply."""
    pieces = Queue()
    origin.handlers[path] = lambda r: r.reply(200, iter(pieces.get, None))
    return pieces


def test_no_form_of_a_secret_comes_back_from_any_host_even_after_a_refresh(lone, origin):
    lone.plan(route("BASIC"), {"name": OTHER})
    ask(lone, head())
    pair = origin.received[0].headers["x-api-key"].split()[1]
    forms = [SECRET, pair, quote(SECRET, safe=""), SECRET.encode().hex()]
    masks = " ".join("*" * len(form) for form in forms).encode()
    text = " ".join(forms).encode()
    origin.handlers["/"] = lambda r: r.reply(302, text, {"Location": f"/?k={SECRET}"})
    origin.handlers["/drip"] = lambda r: r.reply(200, (bytes([byte]) for byte in text))

    reply = ask(lone, head())
    assert (reply.body, reply.headers["location"]) == (masks, f"/?k={MASK}")
    lone.order(secret={"name": "model", "value": b"the-next-value"})
    lone.plan(route("BASIC"), {"name": OTHER})
    assert ask(lone, head("GET /drip", host=OTHER, key=None), OTHER).body == masks
    assert [event.redacted for event in lone.finish()] == [False, True, True]


def test_neither_a_coding_nor_a_range_nor_odd_framing_hides_one(lone, origin):
    lone.plan(route())
    secret = SECRET.encode()

    def answer(status, body, fields):
        origin.handlers["/"] = lambda r: r.reply(status, body, fields)
        return ask(lone, head("GET /", "Accept-Encoding: br, gzip", "Range: bytes=0-5"))

    members = gzip.compress(secret[:9]) + gzip.compress(secret[9:])
    for coding, body in ("gzip", members), ("deflate", zlib.compress(secret)):
        reply = answer(200, body, {"Content-Encoding": coding})
        assert (reply.body.decode(), reply.headers["content-encoding"]) == (MASK, None)
    assert answer(200, secret, {"Content-Encoding": "br"}).outcome == BAD_REPLY
    assert answer(200, members[:-9], {"Content-Encoding": "gzip, gzip"}).outcome == BAD_REPLY
    assert answer(206, secret[:6], {}).outcome == BAD_REPLY
    assert answer(200, secret, {"Transfer-Encoding": "chunked"}).outcome == BAD_REPLY
    assert answer(101, b"", {"Upgrade": "websocket"}).outcome == BAD_REPLY
    with suppress(IncompleteRead):  # if the head has gone before the end is seen
        assert answer(200, members[:-9], {"Content-Encoding": "gzip"}).outcome == BAD_REPLY
    sent = {(r.headers["accept-encoding"], r.headers["range"]) for r in origin.received}
    assert sent == {("identity", None)}

    before = peak_memory(lone)
    bomb = answer(200, gzip.compress(bytes(32 * MIB), 1), {"Content-Encoding": "gzip"})
    assert (len(bomb.body), peak_memory(lone) - before < 2 * MIB) == (32 * MIB, True)


def test_each_event_of_a_stream_arrives_before_the_next_is_sent(lone, origin):
    lone.plan(route())
    pieces = feed(origin)
    response = lone.connect().send(head()).begin()

    for sent, seen in (
        ("data: one\n\n", "data: one\n\n"),
        (f"data: {SECRET[:11]}", "data: "),
        (f"{SECRET[11:]}\n\n", f"{MASK}\n\n"),
    ):
        pieces.put(sent.encode())
        assert response.read(len(seen)).decode() == seen
    (event,) = lone.finish()
    pieces.put(None)

    assert (event.decision.reason, event.status, event.redacted) == ("abandoned", 200, True)
    with pytest.raises(IncompleteRead):
        response.read()


def frame(first, payload, masked=False):
    key = b"\1\2\3\4" * masked
    data = bytes(byte ^ key[i % 4] for i, byte in enumerate(payload)) if key else payload
    return bytes([first, masked << 7 | len(payload)]) + key + data


def test_a_websocket_is_read_both_ways(lone, origin):
    lone.plan(route(), honeytokens=["planted-value"])
    secret, heard = SECRET.encode(), Queue()
    hello, leak = (frame(0x81, text, masked=True) for text in (b"hello", b"a planted-value"))

    def converse(request):
        request.send(SWITCH + b"\r\n" + frame(0x01, b"key " + secret[:7]))
        came = request.stream.read(len(hello))
        heard.put(bytes(byte ^ came[2 + i % 4] for i, byte in enumerate(came[6:])))
        request.send(frame(0x89, secret) + frame(0x80, secret[7:]))
        try:
            heard.put(request.stream.read())
        except OSError:
            heard.put(b"")

    origin.handlers["/"] = converse
    origin.handlers["/zip"] = lambda r: r.send(SWITCH + b"Sec-WebSocket-Extensions: x\r\n\r\n")
    offer = "Sec-WebSocket-Extensions: permessage-deflate"
    client = lone.connect().send(head("GET /", *UPGRADE, offer))

    assert client.begin().status == 101
    wanted = frame(0x01, b"key ") + frame(0x89, MASK.encode()) + frame(0x80, MASK.encode())
    assert client.send(hello).stream.read(len(wanted)) == wanted
    assert client.send(leak).stream.read() == b""
    assert [heard.get(timeout=PATIENCE) for _ in range(2)] == [b"hello", b""]
    assert "sec-websocket-extensions" not in origin.received[0].headers
    assert lone.next("request").decision.reason == "honeytoken"
    assert ask(lone, head("GET /zip", *UPGRADE)).outcome == BAD_REPLY


def test_connections_are_kept_on_both_sides_whatever_the_framing(lone, origin):
    lone.plan(route())
    hints = b"HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 None\r\n\r\n"
    origin.handlers["/hints"] = lambda r: r.send(hints)
    origin.handlers["/old"] = lambda r: (r.send(b"HTTP/1.0 200 OK\r\n\r\nall"), r.hang_up())
    client = lone.connect().send(head("HEAD /") + post("/", "ab") + head("GET /hints"))

    assert client.reply("HEAD").headers["content-length"] == str(len(GREETING))
    assert [client.reply().status for _ in range(2)] == [200, 204]
    client.send(head("PUT /", "Content-Length: 2", "Expect: 100-continue"))
    assert client.stream.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert client.send("cd").reply().status == 200
    assert client.send(head("GET /", key=None)).reply().status == 401
    assert client.send(head("GET /old")).reply().body == b"all"
    assert len({r.connection for r in origin.received}) == 1
    assert [r.body for r in origin.received] == [b"", b"ab", b"", b"cd", b""]

    pieces = feed(origin)
    client.send(head().replace("HTTP/1.1", "HTTP/1.0"))
    socket.socket.shutdown(client.peer, socket.SHUT_WR)
    for piece in b"after the ", b"half-close", None:
        pieces.put(piece)
    assert client.stream.read().endswith(b"Connection: close\r\n\r\nafter the half-close")


def test_only_a_harmless_request_is_repeated_when_a_kept_connection_dies(lone, origin):
    lone.plan(route())
    client = lone.connect()

    def once(request):
        is_kept = sum(r.connection == request.connection for r in origin.received) > 1
        return request.hang_up() if is_kept else request.reply(200, b"")

    origin.handlers["/"] = once
    assert [client.send(text).reply().status for text in (head(), head())] == [200, 200]
    assert client.send(post("/", "")).reply().outcome == (502, "upstream_failed")
    assert [r.method for r in origin.received] == ["GET", "GET", "GET", "POST"]


def test_no_request_follows_a_body_that_the_upstream_may_have_left_unread(lone, origin):
    lone.plan(route())
    origin.handlers["/moved"] = lambda r: r.reply(301, r.body)
    client = lone.connect()

    for text in (
        post("/", "a"),
        post("/moved", "b"),
        post("/", "c").replace("POST", "DELETE"),
        head(),
    ):
        client.send(text).reply()

    first = origin.received[0].connection
    assert [r.connection - first for r in origin.received] == [0, 0, 1, 2]


def test_an_early_reply_arrives_and_a_cut_one_looks_cut(lone, origin):
    lone.plan(route())
    origin.handlers["/full"] = lambda r: r.reply(413, b"no room")
    origin.handlers["/cut"] = lambda r: (r.reply(200, b"a\n", {"Content-Length": 9}), r.hang_up())

    early = ask(lone, head("PUT /full", f"Content-Length: {MIB}") + "x" * (MIB // 2))
    assert (early.status, early.body, early.headers["connection"]) == (413, b"no room", "close")
    with pytest.raises(IncompleteRead):
        ask(lone, head("GET /cut"))
    assert [event.decision.reason for event in lone.finish()] == ["allowed", "bad_reply"]


def test_a_slow_reader_on_either_side_holds_the_sender_back(lone, origin):
    lone.plan(route())
    ask(lone, head())
    before, go, size, block = peak_memory(lone), Event(), 48 * MIB, bytes(range(256)) * 4096
    sent, counted = Queue(), []

    def blocks():
        for _ in range(size // MIB):
            sent.put(None)
            yield block

    def slowly(request):
        go.wait(PATIENCE)
        counted.append(sum(map(len, request.pieces)))
        request.reply(200, blocks())

    def stall():
        """Returns once the sender has stopped short of its end."""
        counts = []
        wait_for(
            lambda: counts.append(sent.qsize()) or counts[-10:] == [counts[-1]] * 10, "a stall"
        )
        assert counts[-1] % (size // MIB), "nothing held the sender back"

    origin.handlers["/"] = slowly
    client = lone.connect().send(head("PUT /", f"Content-Length: {size}"))
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(lambda: [client.send(one) for one in blocks()])
        wait_for(sent.qsize, "the upload")
        stall()
        go.set()
        upload.result()
    wait_for(lambda: sent.qsize() > size // MIB, "the download")
    stall()
    response = client.begin()

    assert all(response.read(MIB) == block for _ in range(size // MIB)) and counted == [size]
    assert peak_memory(lone) - before < 2 * MIB


def test_narrowing_or_a_stricter_plan_cuts_streams_in_flight(lone, origin):
    kept = {"name": OTHER, "stays_open": True}
    lone.plan(route(), kept)
    feeds = {path: feed(origin, path) for path in ("/dropped", "/closed", "/kept")}
    dropped, closed = (lone.connect().send(head(f"GET {p}")).begin() for p in list(feeds)[:2])
    open_one = lone.connect(OTHER).send(head("GET /kept", host=OTHER, key=None)).begin()

    lone.plan(route(requests=["GET /closed"]), kept)
    with pytest.raises(IncompleteRead):
        dropped.read()
    feeds["/closed"].put(b"still\n")
    assert closed.read(6) == b"still\n"
    lone.order(narrow=True)
    with pytest.raises(IncompleteRead):
        closed.read()
    lone.plan(route(), kept)
    assert ask(lone, head()).outcome == (403, "narrowed")
    for pieces in feeds.values():
        pieces.put(b"the end")
        pieces.put(None)

    assert open_one.read() == b"the end"
    reasons = [event.decision.reason for event in lone.finish()]
    assert reasons == ["request_not_allowed", "narrowed", "narrowed", "allowed"]


def test_a_supervisor_that_lags_stops_the_requests_and_loses_no_event(lone):
    lone.plan(route())
    client, count = lone.connect(), 2000
    text = head("GET /" + "p" * 1000, key=None)

    def flood():
        for _ in range(count):
            client.send(text).reply()

    with ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood)
        call = Path(f"/proc/{lone.pid}/syscall")
        wait_for(lambda: call.read_text().split()[0] == SYS_POLL, "the broker to wait")
        assert not flooding.done()
        events = [lone.next("request") for _ in range(count)]
        flooding.result()
    assert {event.status for event in events} == {401} and lone.finish() == []
