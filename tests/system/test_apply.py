# SPDX-License-Identifier: Apache-2.0
"""`policy apply`: another policy for a running sandbox."""

import json

import pytest

from background import ECHO_TWICE, PATIENCE, finish, listed, process, sandbox
from rig.agent import KILLED
from rig.egress_cases import ATTACKER, FETCH4, FILES, allow, send
from rig.internet import ECHO, GREETING, OTHER_ECHO, WEB
from rig.machine import wait_for

ECHO_9000, ECHO_9001 = (f"cidr: {ECHO}, ports: [{port}]" for port in (9000, 9001))

TWO_CONNECTIONS = f"""
import socket
kept, cut = (socket.create_connection(("{ECHO}", port)) for port in (9000, 9001))
{ECHO_TWICE}"""

READER = f"""
import socket
connection = socket.socket()
connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)  # too small for the whole file
connection.connect(("{WEB}", 80))
connection.sendall(b"GET /large HTTP/1.0\\r\\n\\r\\n")
print(connection.recv(1).decode(), flush=True)
input()
while connection.recv(65536):
    pass
"""


@pytest.mark.case("agent", "`policy apply` widens a policy, and logs who did")
def test_a_wider_policy_takes_effect_and_is_logged(agent, runtime, internet):
    with sandbox(agent, allow(on_violation="deny"), before=f"! {FETCH4}", then=FETCH4) as run:
        change = json.loads(agent.apply(allow(FILES), "--json").check().stdout)
        assert listed(agent)[0]["policy_digest"] == change["policy_digest"]
        assert finish(run)[:2] == (0, GREETING)

    [start], [logged], [stop] = (agent.events(kind) for kind in ("start", "policy", "stop"))
    assert logged["actor"].startswith("root (uid 0")
    assert logged["removed"] == ["egress.on_violation: deny"]
    assert logged["added"] == [
        f"egress.allow: {{{FILES}, ports: [443]}}",
        "egress.on_violation: kill",
    ]
    assert logged["previous_digest"] == start["policy_digest"]
    assert logged["policy_digest"] == stop["policy_digest"] != start["policy_digest"]


def test_replaced_policies_leave_the_kernel(agent, internet):
    with sandbox(agent, allow(), then=FETCH4) as run:
        for port in range(1, 15):
            agent.apply(allow(FILES, f"cidr: {ECHO}, ports: [{port}]")).check()
        [table] = (agent.state_dir / "bpf").glob("*/policy_targets")
        dump = agent.machine.run("bpftool", "--json", "map", "dump", "pinned", table).check()
        assert len(json.loads(dump.stdout)) == 8 + 2  # the cache, the policy and the one before
        assert finish(run)[:2] == (0, GREETING)


@pytest.mark.case("agent", "`policy apply` cuts only what is no longer allowed")
def test_only_forbidden_connections_are_cut_and_that_kills_nothing(agent, runtime, internet):
    argv = agent.run_argv(allow(ECHO_9000, ECHO_9001), "python3", "-IS", "-c", TWO_CONNECTIONS)
    with process(agent, argv) as run:
        assert run.stdout.readline() == "<a> <b>\n"
        assert "connections cut: 1" in agent.apply(allow(ECHO_9000), "--grace", "0").check().stdout
        assert finish(run)[:2] == (0, "<c> ConnectionResetError\n")

    seen = internet.seen()
    assert seen.bytes_to(ECHO) == b"<a><b><c>"
    closed = {e["port"]: e for e in agent.events("connection") if e["state"] == "closed"}
    assert closed[9001]["reason"] == "policy_changed"
    assert all(closed[port]["bytes_sent"] == seen.count_to(ECHO, port) for port in (9000, 9001))


def test_a_reader_is_not_left_waiting_on_a_cut_connection(agent, machine, internet):
    argv = agent.run_argv(allow(f"cidr: {WEB}"), "python3", "-IS", "-c", READER)
    with process(agent, argv) as run:
        assert run.stdout.readline() == "H\n"
        assert "connections cut: 1" in agent.apply(allow()).check().stdout
        assert "ConnectionResetError" in finish(run)[2]


def test_an_address_resolved_before_the_change_stays_usable(agent, internet):
    cached = f"{FETCH4} --resolve files.example.com:443:{WEB}"
    with sandbox(agent, allow(FILES), before=f"{FETCH4} >/dev/null", then=cached) as run:
        agent.apply(allow(ATTACKER, FILES, ECHO_9000), "--grace", "0").check()
        assert finish(run)[:2] == (0, GREETING)


@pytest.mark.case("agent", "What is newly forbidden kills only after the grace")
def test_what_is_newly_forbidden_kills_only_after_the_grace(agent, runtime, internet):
    def outcome(grace, attempts):
        then = "\n".join(f"! {attempt} || echo passed" for attempt in attempts)
        with sandbox(
            agent, allow(FILES, ECHO_9000), before=f"{FETCH4} >/dev/null", then=then
        ) as run:
            agent.apply(allow(), "--grace", grace).check()
            internet.forget()
            ended = finish(run)[:2]
        assert not any(packet.payload for packet in internet.seen().packets)
        return ended

    attempts = [f"{FETCH4} --resolve files.example.com:443:{WEB}", FETCH4, send(ECHO, 9000)]
    assert outcome("1h", attempts) == (0, "")
    for attempt in attempts[: 1 if agent.emulated else None]:
        assert outcome("0", [attempt]) == (KILLED, "")


def test_the_grace_does_not_cover_what_was_never_allowed(agent, internet):
    with sandbox(agent, allow(ECHO_9000), then=send(OTHER_ECHO, 9000)) as run:
        agent.apply(allow(), "--grace", "1h").check()
        assert finish(run)[0] == KILLED


@pytest.mark.case("agent", "What both policies allow works through a swap")
def test_what_both_policies_allow_works_through_many_swaps(agent, runtime, internet):
    loop = f"(while [ ! -e /tmp/stop ]; do {FETCH4} >/dev/null || echo failed; done) &"
    with sandbox(agent, allow(FILES), before=loop, then="touch /tmp/stop; wait") as run:
        wait_for(lambda: internet.seen().requests, "the first fetch", PATIENCE, pause=0.1)
        for number in range(3 if agent.emulated else 12):
            others = [f"name: a{i}.example.com" for i in range(number)]
            agent.apply(allow(*others, FILES), "--grace", "0").check()
        assert finish(run)[:2] == (0, "")


@pytest.mark.case("agent", "A policy that cannot be applied changes nothing")
def test_a_policy_that_cannot_be_applied_changes_nothing(agent, runtime, internet):
    with sandbox(agent, allow(FILES), then=FETCH4) as run:
        for policy, status, complaint in [
            ("egres: {}", 2, "egress"),
            ("files: {deny: [/etc/shadow]}", 1, "differs in files.deny"),
            ("limits: {memory: 1G}", 1, "differs in limits"),
            ("env: {pass: [HOME]}", 1, "differs in env"),
        ]:
            result = agent.apply(policy)
            assert (result.status, complaint in result.stderr) == (status, True), result
        assert finish(run)[:2] == (0, GREETING)
    assert agent.events("policy") == []


def test_the_time_limit_can_be_cut_short(agent):
    with sandbox(agent, "limits: {time: 1h}") as run:
        agent.apply("limits: {time: 1s}").check()
        assert run.wait() == KILLED
