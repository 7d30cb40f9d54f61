# SPDX-License-Identifier: Apache-2.0
"""Nothing comes in but to a published port."""

import json
import os
import shlex
import signal
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from struct import pack

import pytest

from background import PATIENCE, finish, listed, process, wait_until_ended
from rig import errands
from rig.agent import FAILED, KILLED
from rig.internet import ECHO, HOST, LARGE, NAMESPACE

PUBLISH = "ingress: {publish: [{port: 3000, host_port: 8080}]}"
ENTRANCE = ("127.0.0.1", 8080)
CONNECTIONS_MAX = 256

# Echoes on 3000 and 3001 until a line comes: "go", or a statement to run.
SERVER = """
import contextlib, socket, threading
def echo(client):
    with client, contextlib.suppress(OSError):
        while data := client.recv(65536):
            client.sendall(data)
def serve(listener):
    while True:
        threading.Thread(target=echo, args=(listener.accept()[0],), daemon=True).start()
for port in 3000, 3001:
    threading.Thread(target=serve, args=(socket.create_server(("", port)),), daemon=True).start()
own = socket.socket(type=socket.SOCK_DGRAM)
own.connect(("192.0.2.1", 9))
print(own.getsockname()[0], flush=True)
if (line := input()) != "go":
    exec(line)
"""

ONE_ANSWER = """
import socket, sys
address = sys.argv[1]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
listener = socket.create_server((address, 3000), family=family)
print("up", flush=True)
listener.accept()[0].sendall(address.encode())
"""


@contextmanager
def server(agent, policy=PUBLISH):
    """Gives the run, and the sandbox's own address."""
    with process(agent, agent.run_argv(policy, "python3", "-IS", "-c", SERVER)) as run:
        address = run.stdout.readline().strip()
        assert address, run.stderr.read()
        yield run, address


def enter(agent, place=ENTRANCE):
    client = agent.machine.call(socket.create_connection, place, PATIENCE)
    client.sendall(b"hi")
    assert client.recv(9) == b"hi"
    return client


def relay_of(agent):
    """The first of the supervisor's children."""
    pid = listed(agent)[0]["supervisor_pid"]
    return int(agent.machine.read(f"/proc/{pid}/task/{pid}/children").split()[0])


@pytest.mark.case("honest", "A dev server on a published port", peer="dev-server")
def test_a_published_port_is_reachable_logged_and_gone_afterwards(agent, machine, runtime):
    data = LARGE[: 100_000 if agent.emulated else None]
    with server(agent) as (run, _):
        client_port, echoed = machine.call(errands.exchange, ENTRANCE, data)
        assert echoed == data
        relay = relay_of(agent)
        status = machine.read(f"/proc/{relay}/status")
        code, _, told = finish(run)

    assert (code, "port 3000 is published at 127.0.0.1:8080" in told) == (0, True), told
    assert all(line in status for line in ("Seccomp:\t2", f"CapPrm:\t{0:016}"))
    opened, closed = agent.events("connection")
    assert (opened["state"], closed["state"], closed["inbound"]) == ("open", "closed", True)
    assert [closed[key] for key in ("address", "source_port", "port")] == [
        *("127.0.0.1", client_port, 3000)
    ]
    assert min(closed["bytes_sent"], closed["bytes_received"]) >= len(data)
    assert not machine.exists(Path(f"/proc/{relay}"))
    machine.call(socket.create_server, ENTRANCE).close()


@pytest.mark.case(
    "honest",
    "A published server that listens on 127.0.0.1 or ::1",
    peer="dev-server",
    weaker=dict.fromkeys(
        ("gvisor", "qemu"), "The server must listen on 0.0.0.0, and `run` says so."
    ),
)
def test_a_server_on_the_sandboxs_loopback(agent, machine, runtime):
    addresses = ["127.0.0.1", "::1"] if runtime == "runc" else ["0.0.0.0"]
    for address in addresses:
        argv = shlex.join(agent.run_argv(PUBLISH, "python3", "-IS", "-c", ONE_ANSWER, address))
        script = f"{argv} | (read up; curl -sS telnet://127.0.0.1:8080 </dev/null)"
        result = machine.run("sh", "-c", script, cwd=agent.workspace, env=agent.env).check()
        assert result.stdout == address
        assert ("must listen on 0.0.0.0" in result.stderr) == (runtime != "runc")


@pytest.mark.case("neighbours", "Inbound, but for a published port's address")
def test_all_else_stays_closed(agent, machine, runtime):
    def from_outside(port):
        knock = f"echo hi | busybox nc {HOST} {port}"
        return machine.run("nsenter", f"--net={NAMESPACE}", "sh", "-c", knock).stdout

    policy = f"ingress: {{publish: [3000, {{port: 3000, host_port: 8080, address: {HOST}}}]}}"
    with server(agent, policy) as (run, address), enter(agent, ("127.0.0.1", 3000)):
        assert (from_outside(3000), from_outside(8080)) == ("", "hi\n")
        for place in ("127.0.0.1", 3001), (address, 3000), (address, 3001):
            with pytest.raises((ConnectionRefusedError, TimeoutError)):
                machine.call(socket.create_connection, place, 0.1)
        assert agent.run("", "busybox", "nc", address, "3000").status == KILLED
        assert finish(run)[0] == 0
    assert len([e for e in agent.events("connection") if e["inbound"]]) == 4


@pytest.mark.case("neighbours", "A kill cuts inbound connections")
def test_a_kill_cuts_it(agent, runtime):
    with server(agent) as (run, _), enter(agent) as client:
        run.communicate(f"socket.create_connection(('{ECHO}', 80))\n", timeout=PATIENCE)
        assert run.returncode == KILLED
        with pytest.raises(ConnectionResetError):
            client.recv(9)
        with pytest.raises(ConnectionRefusedError):
            enter(agent)


def test_clients_past_the_limit_or_in_a_hurry_harm_nothing(agent):
    with server(agent) as (run, _), ExitStack() as stack:
        clients = [stack.enter_context(enter(agent)) for _ in range(CONNECTIONS_MAX)]
        with pytest.raises(ConnectionError):
            enter(agent)
        for client in clients:
            client.shutdown(socket.SHUT_WR)
            assert client.recv(9) == b""
        for number in range(40):
            with socket.create_connection(ENTRANCE) as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, pack("ii", number % 2, 0))
                client.sendall(b"hi")
        enter(agent).close()
        assert finish(run)[0] == 0
    states = [event["state"] for event in agent.events("connection")]
    assert states.count("open") == states.count("closed") == CONNECTIONS_MAX + 42


def test_a_port_that_cannot_be_had_is_a_refusal(agent):
    with socket.create_server(ENTRANCE):
        taken = agent.run(PUBLISH, "true")
    os.chown(agent.workspace, 65534, 65534)
    low = agent.run("ingress: {publish: [80]}", "true", options=["--as", "nobody"])

    assert (taken.status, "127.0.0.1:8080: that port is in use" in taken.stderr) == (FAILED, True)
    assert (low.status, "only root may publish" in low.stderr) == (FAILED, True)
    agent.run(PUBLISH, "true", options=["--as", "nobody"]).check()
    agent.run("ingress: {publish: [80]}", "true").check()


def test_a_new_policy_keeps_the_ports_and_their_connections(agent):
    def apply(policy):
        sandbox = listed(agent)[0]["sandbox"]
        return agent.apply(policy, sandbox=sandbox)

    with server(agent) as (run, _), enter(agent) as client:
        for other in "", PUBLISH.replace("3000", "3001"):
            assert "differs in ingress.publish" in apply(other).stderr
        apply(f"{PUBLISH}\negress: {{on_violation: deny}}").check()
        client.sendall(b"on")
        assert client.recv(9) == b"on"
        enter(agent).close()
        assert finish(run)[0] == 0


@pytest.mark.parametrize("victim", ["relay", "supervisor"])
def test_a_crash_leaves_no_port_open(agent, victim):
    with server(agent) as (run, _):
        relay = relay_of(agent)
        os.kill(relay if victim == "relay" else listed(agent)[0]["supervisor_pid"], signal.SIGKILL)
        assert run.wait(PATIENCE) == FAILED
        wait_until_ended(relay)
    socket.create_server(ENTRANCE).close()


@pytest.mark.parametrize(("port", "verdict"), [("3000", "allow"), ("8080", "deny")])
def test_explain(agent, port, verdict):
    question = ("--inbound", "--port", port, "--json")
    result = agent.cli("policy", "explain", agent.policy_file(PUBLISH), *question).check()
    assert json.loads(result.stdout)["verdict"] == verdict
