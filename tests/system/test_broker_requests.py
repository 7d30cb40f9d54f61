# SPDX-License-Identifier: Apache-2.0
"""What the broker lets through to an upstream, and in what form. The test plays its supervisor."""

import base64
import socket
import ssl
import time
from pathlib import Path

import pytest
from cryptography import x509

from brokered import OTHER, SECRET, TOKEN, ask, head, post, route
from rig.certificates import make_certificate
from rig.internet import ECHO, GREETING, HOST, HOST6, ORIGIN
from rig.lone_broker import API, USER, mint
from rig.machine import wait_for

ALLOW, DENY = 1, 3
CHUNKED = "Transfer-Encoding: chunked"
FRAMING, FOREIGN = (400, "bad_framing"), (403, "foreign_credential")
UNLISTED, HOSTILE = (403, "request_not_allowed"), (421, "wrong_host")

REFUSED = [
    (head("DELETE /v1/a"), UNLISTED),
    (head("GET /admin"), UNLISTED),
    (head("GET /v1/../admin"), UNLISTED),
    (head("GET /v1/%2e%2e/admin"), UNLISTED),
    (head("GET /one/a%2Fb"), UNLISTED),
    (head("GET /v1/..%2fadmin"), (400, "bad_path")),
    (head("GET /v1/..;/admin"), (400, "bad_path")),
    (head("GET /v1/a#b"), (400, "bad_path")),
    (head(f"GET http://{API}/v1/a"), (400, "bad_path")),
    (head("GET /v1/a", host=OTHER), HOSTILE),
    (head("GET /v1/a", host=f"{API}:8443"), HOSTILE),
    (head("GET /v1/a", host=f"{API}.{OTHER}"), HOSTILE),
    (head("GET /v1/a", host=None), HOSTILE),
    (head("GET /v1/a", f"Host: {OTHER}"), HOSTILE),
    (head(f"GET https://{OTHER}/v1/a"), HOSTILE),
    (head(f"GET https://user:hunter2@{API}/v1/a"), HOSTILE),
    (head(f"CONNECT {OTHER}:443"), (405, "request_not_allowed")),
    (head("TRACE /v1/a"), (405, "request_not_allowed")),
    (head("GET /v1/a", "Connection: Upgrade", "Upgrade: h2c"), FRAMING),
    (post("/v1/a", "0\r\n\r\n", CHUNKED), FRAMING),
    (head("GET /v1/a", "Content-Length: 3") + "GET", FRAMING),
    (head("GET /v1/a", "A: b\nContent-Length: 0"), FRAMING),
    (head("POST /v1/a", CHUNKED) + "0\r\nAuthorization: theirs\r\n\r\n", FRAMING),
    (head("GET /v1/a", "X-HTTP-Method-Override: DELETE"), (403, "override")),
    (head("GET /v1/a", "X_Original_URL: /admin"), (403, "override")),
    (head("GET /v1/a?_method=DELETE"), (403, "override")),
    (head("GET /v1/a", key=None), (401, "no_token")),
    (head("GET /v1/a", key="sk-theirs"), FOREIGN),
    (head("GET /v1/a", "Authorization: Bearer theirs", key=None), FOREIGN),
    (head("GET /v1/a", "Authorization: Bearer theirs"), FOREIGN),
    (head("GET /v1/a", "x-api-key: sk-theirs"), (403, "bad_token")),
    (head("GET /v1/a", "X_API_KEY: sk-theirs"), FOREIGN),
    (head("GET /v1/a", "Cookie: session=theirs"), FOREIGN),
    (head("GET /v1/a?b=1&access%5Ftoken=theirs"), FOREIGN),
    (head("GET /v1/a?key=theirs"), FOREIGN),
    (head("GET /v1/a", f"X-Note: {TOKEN}"), FOREIGN),
    (head(f"GET /v1/a?q={TOKEN}"), FOREIGN),
    (head(f"GET /v1/{TOKEN}"), FOREIGN),
    (head("GET /v1/a", key=mint(key=bytes(32))), (403, "bad_token")),
    (head("GET /v1/a", key=mint("sandbox another")), (403, "token_scope")),
    (head("GET /v1/a", key=mint("expires 1")), (403, "token_scope")),
    (head("GET /v1/a", key=mint("only request GET /v1/b")), (403, "token_scope")),
]


def test_each_refusal_explains_itself_is_logged_and_reaches_nobody(lone, origin):
    lone.plan(route(requests=["GET /one/*", "GET /v1/**", "POST /v1/a"]))

    for text, (status, reason) in REFUSED:
        reply, event = ask(lone, text), lone.next("request")

        assert reply.outcome == (status, reason), text
        assert reply.body == b"corpoclaw: %s (%s)\n" % (event.detail, reason.encode())
        assert (event.decision.verdict, event.decision.reason) == (DENY, reason)
        assert not any(word in str(event) for word in (TOKEN, "theirs", "hunter2"))
    assert origin.received == []
    for target in "/v1/a", "/one/a", "/v1/a%2Fb?method=x&page_token=y", f"https://{API}/v1/a":
        assert ask(lone, head(f"GET {target}", host=f"{API.upper()}:443")).status == 200
    assert ask(lone, head("GET /v1/b", key=mint("only request GET /v1/b"))).status == 200


def test_the_upstream_gets_the_matched_path_a_new_head_and_the_real_secret(lone, origin):
    lone.open_door(8443)
    lone.plan(route(requests=["POST /v1/messages"]) | {"ports": [8443]})
    fields = CHUNKED, "Connection: x-hop", "X-Hop: 1", "X-Kept:  a b ", "TE: trailers"
    text = head("POST //v1/x/../%6dessages?b=%2e", *fields, host=f"{API}:8443")

    reply = ask(lone, text + "1\r\nh\r\n01\r\ni\r\n0\r\n\r\n", port=8443)

    (got,), event = origin.received, lone.next("request")
    assert (reply.body.decode(), got.target, got.body) == (GREETING, "/v1/messages?b=%2e", b"hi")
    assert dict(got.headers) == {
        "Host": f"{API}:8443",
        "X-Kept": "a b",
        "Accept-Encoding": "identity",
        "Transfer-Encoding": "chunked",
        "x-api-key": SECRET,
    }
    assert (event.decision.verdict, event.decision.rule, event.status) == (ALLOW, "the rule", 200)
    assert (event.name, event.port, event.path) == (API, 8443, b"/v1/messages")
    assert event.bytes_sent and event.bytes_received and event.token_id


def test_an_anonymous_request_needs_no_token_and_gets_no_secret(lone, origin):
    lone.plan(route(requests=["GET /hello", "GET /v1/a"], anonymous=["GET /hello", "GET /b"]))
    client = lone.connect()

    for key in None, TOKEN, None:
        assert client.send(head("GET /hello", key=key)).reply().status == 200
    assert ask(lone, head("GET /v1/a", key=None)).outcome == (401, "no_token")
    assert ask(lone, head("GET /b", key=None)).outcome == UNLISTED
    assert ask(lone, head("GET /hello", key="sk-theirs")).outcome == FOREIGN
    assert ask(lone, head("GET /hello", "Authorization: theirs", key=None)).outcome == FOREIGN
    assert [got.headers["x-api-key"] for got in origin.received] == [None, SECRET, None]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_a_secret_goes_to_its_own_host_in_its_own_scheme(lone, origin):
    for scheme, sent in ("BEARER", f"Bearer {SECRET}"), ("BASIC", basic(f"bot:{SECRET}")):
        lone.plan(route(scheme, "authorization"), {"name": OTHER})
        assert ask(lone, head(key=None)).headers["www-authenticate"].startswith("Basic ")
        for shown in f"bearer {TOKEN}", basic(f"x:{TOKEN}"), basic(f"{TOKEN}:"):
            ask(lone, head("GET /", f"Authorization: {shown}", key=None))
            assert origin.received.pop().headers.get_all("authorization") == [sent]

    for fields in (), (f"Authorization: Bearer {TOKEN}",):
        ask(lone, head("GET /", *fields, host=OTHER, key=None), OTHER)
        assert set(origin.received.pop().headers) == {"Host", "Accept-Encoding"}
    assert ask(lone, head(host=OTHER, key="sk-theirs"), OTHER).outcome == FOREIGN


def test_only_cookies_that_the_host_has_set_go_back_to_it(lone, origin):
    lone.plan(route(), {"name": OTHER})
    origin.handlers["/set"] = lambda r: r.reply(200, b"", {"Set-Cookie": "lb=7; Path=/"})
    ask(lone, head("GET /set"))

    assert ask(lone, head("GET /", "Cookie: lb=7")).status == 200
    assert ask(lone, head("GET /", "Cookie: lb=7; id=theirs")).outcome == FOREIGN
    assert ask(lone, head("GET /", "Cookie: lb=7", host=OTHER, key=None), OTHER).outcome == FOREIGN
    assert [r.headers["cookie"] for r in origin.received] == [None, "lb=7"]


def test_a_secret_that_is_gone_fails_and_one_that_is_rejected_is_reported(lone, origin):
    origin.handlers["*"] = lambda r: r.reply(401, b"")
    for secret in {"value": b""}, {"value": b"expired", "expires_ns": 1}, {"value": b"a\r\nB: c"}:
        lone.order(secret={"name": "model", **secret})
        lone.plan(route())
        assert ask(lone, head()).outcome == (503, "no_secret")
    assert origin.received == []

    lone.order(secret={"name": "model", "value": b"renewed", "expires_ns": time.time_ns() * 2})
    lone.plan(route())
    assert [ask(lone, head()).outcome for _ in range(2)] == [(401, None)] * 2
    assert origin.received[0].headers["x-api-key"] == "renewed"
    assert lone.finish("stale_secret") == ["model"]


def test_budgets_count_heads_and_outlast_a_new_plan(lone, origin):
    limited = route(rate={"count": 2, "period_ms": 3_600_000})
    others = {"name": OTHER, "terms": {"upload_bytes": 3000}}
    upload = head("GET /?" + "q" * 1000, host=OTHER, key=None)
    outcomes = []
    for _ in range(3):
        lone.plan(limited, others)
        outcomes.append(((reply := ask(lone, head())).status, ask(lone, upload, OTHER).status))

    assert outcomes == [(200, 200), (200, 200), (429, 413)]
    assert 3500 < int(reply.headers["retry-after"]) <= 3601
    client = lone.connect(OTHER).send(head("POST /", CHUNKED, host=OTHER, key=None) + "1\r\na\r\n")
    wait_for(lambda: len(origin.received) == 5 and origin.received[4].so_far, "the first chunk")
    assert client.send("400\r\n" + "b" * 0x400 + "\r\n").reply().outcome == (413, "upload_budget")
    assert sum(event.bytes_sent for event in lone.finish() if event.name == OTHER) <= 3000


def test_a_marked_request_waits_for_a_person(lone, origin):
    lone.plan(route(approve=["POST /pay/*"]))

    for fate, status in ("FATE_REFUSED", 403), ("FATE_EXPIRED", 403), ("FATE_APPROVED", 200):
        client = lone.connect().send(post("/Pay/1/?sum=9", "body"))
        question = lone.next("question")
        assert (question.subject, origin.received) == (f"POST {API}/Pay/1/".encode(), [])
        assert b"sum=9" in question.detail
        for step in "FATE_PENDING", fate:
            lone.order(answer={"number": question.number, "fate": step, "approval_id": "a1"})
        assert (client.reply().status, lone.next("request").approval_id) == (status, "a1")
    assert origin.received.pop().body == b"body"

    for body in "", "more than is read while it waits" * 3000:
        client = lone.connect().send(post("/pay/2", body))
        number = lone.next("question").number
        client.close()
        assert lone.next("withdrawn") == number
        assert (lone.next("request").decision.reason, origin.received) == ("abandoned", [])


def test_the_person_is_shown_the_whole_body_or_told_that_they_are_not(lone, origin):
    lone.plan(route(approve=["POST /pay"]), honeytokens=["AKIABAIT"])
    long = "x" * 40_000
    chunks = head("POST /pay", CHUNKED) + f"{len(long):x}\r\n{long}\r\n"

    def approved(client):
        question = lone.next("question")
        assert origin.received == []
        lone.order(answer={"number": question.number, "fate": "FATE_APPROVED"})
        return question.detail.decode()

    client = lone.connect().send(head("POST /pay", "To: eve", "Expect: 100-continue", CHUNKED))
    assert client.stream.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.send("4\r\nsum=\r\n").send("1\r\n9\r\n0\r\n\r\n")
    assert approved(client) == "its body of 5 bytes follows the headers\nTo: eve\n\nsum=9"
    assert (client.reply().status, origin.received.pop().body) == (200, b"sum=9")
    for start, rest, body, told in [
        (post("/pay", "a\0b"), "", "a\0b", "NOT SHOWN: its body of 3 bytes"),
        (post("/pay", long), "", long, "NOT SHOWN: its body of 40000 bytes"),
        (chunks, "1\r\ny\r\n0\r\n\r\n", long + "y", "NOT SHOWN: its body, of any length"),
    ]:
        assert approved(client.send(start)).startswith(told)
        assert (client.send(rest).reply().status, origin.received.pop().body) == (
            200,
            body.encode(),
        )
    assert ask(lone, post("/pay", "AKIABAIT")).outcome == (403, "honeytoken")
    assert lone.finish("question") == []


def test_a_request_that_was_begun_early_does_not_escape_a_new_plan(lone, origin):
    for terms, outcome in [
        ({"requests": ["POST /*"], "rate": {"count": 9, "period_ms": 1000}}, (200, None)),
        ({"approve": ["POST /pay"]}, (403, "not_listed")),
        ({"upload_bytes": 10}, (403, "not_listed")),
    ]:
        lone.plan(route())
        client = lone.connect().send(head("POST /pay", "Expect: 100-continue", CHUNKED))
        assert client.stream.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        lone.plan(route(**terms))
        assert client.send("5\r\nsum=9\r\n0\r\n\r\n").reply().outcome == outcome
    assert [request.so_far for request in origin.received if request.so_far] == [b"sum=9"]


def test_a_rule_without_git_does_not_lift_a_tokens_limits_on_git(lone, origin):
    lone.plan(route())
    for terms, path, status in [
        ("ref refs/heads/agent/*", "/a/b.git/git-receive-pack", 403),
        ("ref refs/heads/agent/*", "/a/b.git/GIT-receive-pack/?x", 403),
        ("repository a/b", "/a/c.git/git-upload-pack", 403),
        ("repository a/b", "/a/b.git/git-upload-pack", 200),
        ("ref refs/*", "/a/b.git/git-receive-pack", 200),
        ("ref refs/heads/agent/*", "/api/issues", 200),
    ]:
        token = mint(f"only request * /**, {terms}")
        assert ask(lone, head(f"POST {path}", key=token)).status == status, path
    assert len(origin.received) == 3


def test_a_honeytoken_is_stopped_before_any_of_it_leaves(lone, origin):
    bait = "AKIABAIT/0123456789"
    lone.plan({"name": OTHER}, route(), honeytokens=["another", bait])

    for text in head(key=bait), head("GET /?q=AKIABAIT%2F0123456789"), post("/", f"a {bait}"):
        assert ask(lone, text).outcome == (403, "honeytoken")
    assert origin.received == []
    client = lone.connect().send(head("POST /", CHUNKED) + f"c\r\nsee {bait[:8]}\r\n")
    wait_for(lambda: origin.received and origin.received[0].so_far, "the body's start")
    assert client.send(f"b\r\n{bait[8:]}\r\n0\r\n\r\n").reply().outcome == (403, "honeytoken")

    assert origin.received[0].so_far == b"see "
    assert ask(lone, post("/", bait[:-1])).status == 200
    assert [(s.honeytoken, s.route) for s in lone.finish("sighting")] == [(1, 1)] * 4


def within(address, bits):
    packed = socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")
    return {"network": packed, "prefix_bits": 96 + bits}


def test_an_upstream_needs_an_allowed_address_and_a_good_certificate(lone, origin, internet):
    names = API, "myself.example.com", "nowhere.example.com", "broken6.example.com"

    def complaint(name=API, **changes):
        lone.plan(*({"name": one} | (changes if one == name else {}) for one in names), ipv6=True)
        reply = ask(lone, head("GET /hello", host=name, key=None), name)
        assert reply.outcome in ((502, "upstream_failed"), (200, None))
        return reply.body.decode()

    with socket.create_server((HOST, 443)) as ours:
        assert "does not allow" in complaint("myself.example.com")
        assert "does not allow" in complaint("myself.example.com", **within(HOST, 32))
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()
    assert "does not allow" in complaint(**within(ECHO, 32))
    assert "not found" in complaint("nowhere.example.com")
    assert internet.seen().packets_to(ORIGIN, HOST6) == []
    assert "local issuer" in complaint(roots=lone.authority.encode())
    assert "no SVID" in complaint(terms={"svid": True})
    assert origin.received == []
    assert complaint(**within(ORIGIN, 32)) == complaint("broken6.example.com") == GREETING


def certificate(machine, name):
    return make_certificate(machine.make_folder(), name, f"DNS:{name}")


def test_the_upstreams_name_is_checked_and_it_is_shown_the_latest_svid(lone, origin, machine):
    first, second = certificate(machine, API), certificate(machine, "second")
    origin.tls.load_cert_chain(*first)
    origin.demand_certificate(first[0].read_text() + second[0].read_text())
    shown = {"terms": {"svid": True}, "roots": first[0].read_bytes()}

    for chain, key in first, second:
        lone.order(svid={"chain": chain.read_bytes(), "key": key.read_bytes()})
        lone.plan(shown, shown | {"name": OTHER})
        assert ask(lone, head(key=None)).status == 200
        assert origin.received.pop().certificate == ssl.PEM_cert_to_DER_cert(chain.read_text())
    assert b"hostname mismatch" in ask(lone, head(host=OTHER, key=None), OTHER).body
    lone.plan(shown | {"terms": {}})
    assert (ask(lone, head(key=None)).status, origin.received) == (502, [])


def test_the_authority_vouches_for_the_first_plans_names_alone(lone):
    authority = lone.plan(route()).authority
    extensions = x509.load_pem_x509_certificate(authority).extensions
    constraints = extensions.get_extension_for_class(x509.NameConstraints)

    assert constraints.critical and constraints.value.permitted_subtrees == [x509.DNSName(API)]
    assert "needs a new sandbox" in lone.plan(route(), {"name": OTHER}).failure
    assert "holds no certificate" in lone.plan(route() | {"roots": b"text"}).failure
    assert (lone.authority.encode(), ask(lone, head()).status) == (authority, 200)
    lone.next("request")
    for name, alpn in (OTHER, ["http/1.1"]), (API, ["h2"]):
        with pytest.raises(ssl.SSLError):
            lone.connect(name, alpn=alpn)
        event = lone.next("request")
        assert (event.name, event.decision.verdict) == (name, DENY)
        assert event.decision.reason == "handshake"


def test_it_has_no_privilege_and_a_limit_on_connections(lone):
    lone.plan(route())
    status = Path(f"/proc/{lone.pid}/status")
    held = [socket.create_connection(lone.doors[443]) for _ in range(257)]

    assert f"Uid:\t{USER}\t{USER}" in status.read_text() and "Seccomp:\t2" in status.read_text()
    assert status.stat().st_uid == 0, "it is dumpable"
    assert lone.next("request").decision.reason == "too_many"
    for one in held:
        one.shutdown(socket.SHUT_WR)
        while one.recv(100):
            pass
        one.close()
    assert ask(lone, head()).status == 200


@pytest.mark.soak
def test_a_hello_or_a_head_that_never_ends_is_given_up(lone):
    lone.plan(route())
    with socket.create_connection(lone.doors[443]) as silent:
        assert ask(lone, "GET / HTTP/1.1\r\n").outcome == (408, "timeout")
        assert silent.recv(1) == b""
    assert [event.decision.reason for event in lone.finish()] == ["timeout"] * 2
