# SPDX-License-Identifier: Apache-2.0
"""The test is the host's root: it is the supervisor, the workload, and the network in between."""

import socket
from contextlib import contextmanager

import pytest

from custody import HOST, new_value, write_secret
from rig import evidence
from rig.enclave import enclave
from rig.lone_broker import KEY, PATIENCE, LoneBroker, mint, schema

OTHER = "other.example.com"
SECRET = new_value()
CREDENTIAL = {"env": "API_KEY", "header": "x-api-key"}
ROUTE = {"name": HOST, "ports": [443], "secret": "model", "terms": {"credential": CREDENTIAL}}
NOTHING_OF_THE_HOSTS = {"token_key": b"", "system_roots": b""}


@pytest.fixture(scope="module")
def there(machine, world):
    folder = machine.make_folder()
    entry = {"file": write_secret(folder / "key", SECRET), "hosts": [HOST]}
    strangers = evidence.certify("Another root", None, ca=True).pem.decode()
    bound = {"ca_file": write_secret(folder / "ca", world.ca), "requests": ["GET /v1/**"]}
    elsewhere = {"ca_file": write_secret(folder / "strangers", strangers)}
    secrets = {"name": "model", **entry, **bound}, {"name": "elsewhere", **entry, **elsewhere}
    with enclave(machine, *secrets) as running:
        yield running


@contextmanager
def session(there, *routes):
    """Yields the courier, and a function that starts a request with the sandbox's token."""
    host = LoneBroker("", there.address)
    host.plan(*routes, **NOTHING_OF_THE_HOSTS)
    host.open_door()
    host.order(mint={"items": ["sandbox box"]})
    own = host.next("reply").value.decode()

    def get(path, token=own, name=HOST):
        head = f"GET {path} HTTP/1.1\r\nHost: {name}\r\n"
        return host.connect(name).send(head + f"x-api-key: {token}\r\n" * bool(token) + "\r\n")

    yield host, get
    host.finish()


def last_words(there, *frames):
    """Why the enclave ends a connection on which it gets just these."""
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as stream:
        line.settimeout(PATIENCE)
        line.connect(there.address.removeprefix("unix:"))
        packed = [schema()["enclave.Frame"](**frame).SerializeToString() for frame in frames]
        line.sendall(b"".join(len(one).to_bytes(4) + one for one in packed))
        while True:
            frame = schema()["enclave.Frame"].FromString(
                stream.read(int.from_bytes(stream.read(4)))
            )
            assert frame.WhichOneof("type"), "it has ended without a word"
            assert SECRET.encode() not in frame.SerializeToString()
            if frame.report.lost:
                return frame.report.lost


@pytest.mark.case("broker", "The host's root asks the enclave for another host, header or CA")
def test_a_plan_is_held_to_the_enclaves_own_bindings(there, origin, world):
    def terms(**more):
        return {"terms": {"credential": CREDENTIAL, **more}}

    for complaint, change in [
        (f"not bound secret 'model' to {OTHER}:443", {"name": OTHER}),
        (f"not bound secret 'model' to {HOST}:8443", {"ports": [443, 8443]}),
        ("no CA from the host", {"roots": world.ca.encode()}),
        ("not a usual header", {"terms": {"credential": {"header": "user-agent"}}}),
        ("none of the rule's requests", terms(requests=["POST /v1/keys"])),
        ("certain requests only", terms(git={})),
        ("terms that it does not hold", terms(mcp={"path": "/m"})),
        ("malformed", terms(requests=["GET /v1/../keys"])),
        ("malformed", {"ports": []}),
        ("no secret 'other'", {"secret": "other"}),
    ]:
        plan = {"routes": [ROUTE | change]}
        assert complaint in last_words(there, {"hello": 1}, {"order": {"plan": plan}})
    for complaint, order in [
        ("no token key", {"plan": {"routes": [ROUTE], "token_key": KEY}}),
        ("no roots", {"plan": {"routes": [ROUTE], "system_roots": world.ca.encode()}}),
        ("no such order", {"secret": {"name": "model", "value": b"chosen"}}),
        ("no such order", {"svid": {}}),
        ("challenge is malformed, or early", {"challenge": bytes(32)}),
    ]:
        assert complaint in last_words(there, {"hello": 1}, {"order": order})
    assert "another protocol" in last_words(there, {"hello": 2})
    assert "broken the protocol" in last_words(there, {"hello": 1}, {"report": {"left": True}})
    assert not origin.received

    with session(there, ROUTE) as (host, get):
        assert get("/v1/a").reply().status == 200
        assert get("/keys").reply().outcome == (403, "request_not_allowed")
        assert get("/v1/a", mint("sandbox box")).reply().outcome == (403, "bad_token")
        host.order(mint={"items": ["sandbox box"]})
        assert "has had its token" in host.next("reply").failure
    assert [request.headers["x-api-key"] for request in origin.received] == [SECRET]


def test_a_server_that_the_secrets_ca_has_not_signed_gets_nothing(there, origin, world):
    """Although the host has that server's CA on another route, which is its to choose."""
    plain = {"name": OTHER, "roots": world.ca.encode()}
    with session(there, ROUTE | {"secret": "elsewhere"}, plain, {"name": "no.example.com"}) as (
        _,
        get,
    ):
        assert get("/", "", OTHER).reply().status == 200
        refused = get("/v1/a").reply()
        assert refused.status == 502 and b"certificate" in refused.body
        assert b"not found" in get("/", "", "no.example.com").reply().body
    assert [request.headers["x-api-key"] for request in origin.received] == [None]


def test_an_echo_is_masked_even_if_the_host_cuts_the_connection_within_it(there, origin):
    def until_closed(request):
        request.send(f"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nkey {SECRET[:-2]}".encode())
        if request.path == "/v1/whole":
            request.send(SECRET[-2:].encode())
            request.peer.unwrap()
        request.hang_up()

    origin.handlers["*"] = until_closed
    with session(there, ROUTE) as (host, get):
        assert get("/v1/whole").reply().body == b"key " + b"*" * len(SECRET)
        seen = b""
        stream = get("/v1/cut").stream
        while piece := stream.read1():
            seen += piece
        assert SECRET[:8].encode() not in seen
        assert [host.next("request").decision.reason for _ in "ab"] == ["allowed", "bad_reply"]
