# SPDX-License-Identifier: Apache-2.0
"""Upload budgets and narrowed egress, from the far side."""

import socket

import pytest

from background import PATIENCE, finish, go, process, sandbox
from governed import events_of, govern, send
from rig.agent import KILLED
from rig.egress_cases import ATTACKER, CURL, FILES, allow
from rig.internet import ECHO, OTHER_ECHO, WEB

BUDGET = 64 * 1024

# Sends that many KiB, each on a connection or in a datagram of its own, and waits for each echo.
DRIP = f"""
import socket, sys
for number in range(int(sys.argv[1])):
    with socket.socket(type=(socket.SOCK_STREAM, socket.SOCK_DGRAM)[number % 2]) as s:
        s.connect(("{ECHO}", 9000))
        s.send(b"x" * 1024)
        s.recv(1024, socket.MSG_WAITALL)
"""

TWO_FLOWS_AND_A_PORT = f"""
import socket
def attempt(action):
    try:
        return action()
    except OSError as error:
        return type(error).__name__
def echo(connection, word):
    connection.sendall(word)
    return connection.recv(99).decode()
listener = socket.create_server(("", 3000))
kept, cut = (socket.create_connection(("{ECHO}", port)) for port in (9000, 9001))
address = socket.gethostbyname("attacker.example.net")
print(echo(kept, b"<a>"), echo(cut, b"<b>"), address, flush=True)
input()
client = listener.accept()[0]
attempt(lambda: echo(socket.create_connection(("{OTHER_ECHO}", 9000)), b"too much"))
print(
    attempt(lambda: echo(kept, b"<c>")),
    attempt(lambda: echo(cut, b"<d>")),
    attempt(lambda: socket.create_connection(("{WEB}", 8443))),
    attempt(lambda: socket.gethostbyname("attacker.example.net")),
    socket.gethostbyname("files.example.com"),
    flush=True,
)
attempt(lambda: client.sendall(b"<e>"))
input()
"""


@pytest.mark.case("egress", "Past an upload budget, in many small flows", needs="soak vm-soak")
def test_a_budget_holds_over_all_flows(run, runtime, internet, events):
    policy = allow(f"cidr: {ECHO}, upload: 64KiB", f"cidr: {ECHO}, protocol: udp")
    run(policy, "python3", "-IS", "-c", DRIP, "64").check()
    assert len(internet.seen().bytes_to(ECHO)) == BUDGET and not events("detection")

    internet.forget()
    result = run(policy, "python3", "-IS", "-c", DRIP, "99")
    assert (result.status, len(internet.seen().bytes_to(ECHO))) == (KILLED, BUDGET)
    assert f"raise upload: 64KiB to {ECHO}/32, then kill" in result.stderr
    [finding], [kill] = events("detection"), events("kill")
    assert (finding["detector"], finding["response"]) == ("upload_budget", "kill")
    assert kill["reason"] == "upload_budget"


def test_a_budget_outlasts_policy_apply(agent, internet):
    def policy(limit, *others):
        return allow(f"{FILES}, upload: {{limit: {limit}, response: alert}}", *others)

    post = f"head -c 40000 /dev/zero | {CURL} -4 --data-binary @- https://files.example.com/upload"
    step = f"{post} >/dev/null 2>&1 && echo sent || echo refused"
    with sandbox(
        agent, policy("64KiB"), before=f"{post} >/dev/null", then=f"{step}; read go; {step}"
    ) as run:
        agent.apply(policy("64KiB", f"cidr: {ECHO}, upload: 1KiB")).check()
        go(run)
        assert run.stdout.readline() == "refused\n"
        assert len(internet.seen().bytes_to(WEB)) <= BUDGET
        assert "upload: 1MiB to files.example.com" in agent.apply(policy("1MiB")).check().stdout
        status, out, err = finish(run)
    assert (status, out) == (0, "sent\n") and "alert: upload_budget" in err
    assert [len(request.body) for request in internet.seen().requests].count(40000) == 2
    assert [finding["response"] for finding in agent.events("detection")] == ["alert"]


@pytest.mark.case("egress", "On an open connection, once egress is narrowed", needs="soak vm-soak")
def test_narrowing_leaves_only_what_stays_open(agent, runtime, internet):
    def policy(more=""):
        rules = allow(
            f"cidr: {ECHO}, ports: [9000], stays_open: true",
            f"cidr: {ECHO}, ports: [9001]{more}",
            f"cidr: {OTHER_ECHO}, upload: {{limit: 1, response: narrow}}",
            f"{FILES}, stays_open: true",
            f"{ATTACKER}, ports: [8443]",
        )
        return rules + "ingress: {publish: [{port: 3000, host_port: 8080}]}"

    def enter():
        return agent.machine.call(socket.create_connection, ("127.0.0.1", 8080), PATIENCE)

    argv = agent.run_argv(policy(), "python3", "-IS", "-c", TWO_FLOWS_AND_A_PORT)
    with process(agent, argv) as run:
        assert run.stdout.readline() == f"<a> <b> {WEB}\n"
        with enter() as client:
            internet.forget()
            go(run)
            assert run.stdout.readline() == (
                f"<c> ConnectionResetError ConnectionRefusedError gaierror {WEB}\n"
            )
            with pytest.raises(ConnectionResetError):
                client.recv(9)
        with pytest.raises(ConnectionRefusedError):
            enter()
        refusal = agent.apply(policy(", stays_open: true"))
        assert refusal.status == 1 and "has been narrowed" in refusal.stderr
        status, _, err = finish(run)

    seen = internet.seen()
    assert status == 0 and "the sandbox's egress has been narrowed" in err
    assert seen.bytes_to(ECHO, OTHER_ECHO) == b"<c>" and seen.packets_to(WEB) == []
    assert seen.queries == ["files.example.com"]
    names = {e["name"] for e in agent.events("dns") if e["reason"] == "narrowed"}
    ports = {e["port"] for e in agent.events("connection") if e["reason"] == "narrowed"}
    assert names == {"attacker.example.net"} and ports >= {9001, 8443}


def test_a_pod_is_narrowed_and_lives_on(agent, cri, internet):
    policy = allow(
        f"cidr: {ECHO}, stays_open: true",
        f"cidr: {OTHER_ECHO}, upload: {{limit: 8, response: narrow}}",
        FILES,
    )
    govern(agent, cri, agents=policy)
    pod = cri.run_pod("web", "agents")
    steps = (OTHER_ECHO, "first"), (OTHER_ECHO, "second"), (ECHO, "third")
    script = "; ".join(send(*step)[2] for step in steps)
    result = pod.run("sh", "-c", f"{script}; curl -s https://files.example.com; echo $?")

    assert result.stdout.split() == ["first", "third", "6"]
    seen = internet.seen()
    assert (seen.bytes_to(OTHER_ECHO), seen.queries) == (b"first\n", [])
    assert events_of(agent, "web", "--type", "kill") == []
