# SPDX-License-Identifier: Apache-2.0
"""A sandbox's service is reached by the sandboxes that both policies name, and by nothing else."""

import json
import os
import re
import signal
import socket
from contextlib import contextmanager

import pytest

from background import agent_pid, finish, listed, process, wait_until_ended
from rig.agent import FAILED, KILLED
from rig.internet import RESOLVER
from rig.machine import wait_for

NAME, QUALIFIED = "llm.sandbox.internal", "llm.models.sandbox.internal"
SHARE = 64

# Both ends evaluate each line of their input, and print its value or the error's name.
PROMPT = """
import socket, sys
print("up", flush=True)
for line in sys.stdin:
    if line == "go\\n":
        break
    try:
        print(repr(eval(line)), flush=True)
    except OSError as error:
        print(repr(type(error).__name__), flush=True)
"""

# It echoes, and answers the end of the stream. `heard` and `ends` are all that reached it.
SERVER = """
import _thread, socket, time
heard, ends = [], []
def echo(client):
    index = len(heard)
    heard.append(b"")
    with client:
        try:
            while data := client.recv(65536):
                heard[index] = (heard[index] + data)[-20:]
                client.sendall(data)
            ends.append("end")
            client.sendall(b"bye")
        except OSError:
            ends.append("reset")
def serve(listener):
    while True:
        _thread.start_new_thread(echo, (listener.accept()[0],))
def await_ends(count):
    while len(ends) < count:
        time.sleep(0.01)
    return ends
def own_address():
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.connect(("192.0.2.1", 9))
    return own.getsockname()[0]
for port in 8000, 8001:
    _thread.start_new_thread(serve, (socket.create_server(("", port)),))
"""

CLIENT = """
import _thread, socket
held = []
def hold(name, word=b"hi", port=8000):
    connection = socket.create_connection((name.encode(), port))
    connection.sendall(word)
    answer = connection.recv(99)
    held.append(connection)
    return answer
def stream(name, size):
    data = bytes(range(256)) * (size // 256)
    connection = socket.create_connection((name.encode(), 8000))
    _thread.start_new_thread(lambda: (connection.sendall(data), connection.shutdown(1)), ())
    return connection.makefile("rb").read() == data + b"bye"
"""
RESET = ("ConnectionResetError", "BrokenPipeError")


def serving(clients="same_tenant", more=""):
    return f"ingress: {{services: [{{name: llm, port: 8000, clients: [{clients}]}}]}}\n{more}"


def using(*names, ports="8000", more=""):
    rules = ", ".join(f"{{name: {name}, ports: [{ports}]{more}}}" for name in names)
    return f"egress: {{allow: [{rules}], on_violation: deny}}"


class End:
    def __init__(self, agent, run, task):
        self.agent, self.run = agent, run
        [self.info] = [entry for entry in listed(agent) if entry["task"] == task]
        self.id = self.info["sandbox"]

    def __call__(self, expression):
        print(expression, file=self.run.stdin, flush=True)
        line = self.run.stdout.readline()
        assert line, self.run.stderr.read()
        return eval(line)

    def flows(self, *keys):
        events = [e for e in self.agent.events("connection") if e["sandbox"] == self.id]
        return [tuple(e.get(key) for key in keys) for e in events]


@contextmanager
def end(agent, program, policy, task, tenant="models", runtime=None):
    options = ["--task", task, "--tenant", tenant, *(["--runtime", runtime] if runtime else [])]
    argv = agent.run_argv(policy, "python3", "-IS", "-c", program + PROMPT, options=options)
    with process(agent, argv) as run:
        assert run.stdout.readline() == "up\n", run.stderr.read()
        yield End(agent, run, task)


def knock(agent, policy, name, word, tenant="models", task="knock", port=8000):
    """A client on runc, whose answer is the result's output."""
    options = ["--task", task, "--tenant", tenant, "--runtime", "runc"]
    return agent.run(policy, "busybox", "nc", name, str(port), options=options, stdin=word)


@pytest.mark.case(
    "honest", "A service of another sandbox, where both policies name it", needs="soak"
)
def test_a_named_client_is_served(agent, runtime, internet):
    """The runtime is on both ends."""
    with (
        end(agent, SERVER, serving("{tenant: web}"), "server") as server,
        end(agent, CLIENT, using(QUALIFIED), "client", "web") as client,
    ):
        size = 51_200 if agent.emulated else 4 << 20
        assert client(f"stream({QUALIFIED!r}, {size})") is True
        assert client(f"hold({QUALIFIED!r}, b'prompt')") == b"prompt"
        assert server("heard[1:]") == [b"prompt"]

        agent.cli("kill", client.id).check()
        assert server("await_ends(2)") == ["end", "reset"]
        told = finish(server.run)[2]

    assert f"port 8000 is served as {NAME}, a way out to the sandboxes of the tenant web" in told
    keys = "state", "name", "port", "inbound", "peer_sandbox", "peer_tenant"
    assert sorted(server.flows(*keys)) == [
        (state, "llm", 8000, True, client.id, "web") for state in ["closed"] * 2 + ["open"] * 2
    ]
    opened = [flow for flow in client.flows(*keys) if flow[0] == "open"]
    assert opened == [("open", QUALIFIED, 8000, False, server.id, "models")] * 2
    assert set(server.flows("source_port")) == set(client.flows("source_port"))
    for side in server, client:
        assert max(map(min, side.flows("bytes_sent", "bytes_received"))) >= size
    assert b"sandbox" not in internet.seen().bytes_to(RESOLVER)


@pytest.mark.case(
    "neighbours", "A service, from a sandbox that either policy leaves out", needs="soak"
)
def test_all_others_are_refused(agent, machine, runtime):
    policy = serving("{task: named}, {tenant: web, policy: other}")
    with end(agent, SERVER, policy, "server") as server:
        both, address = using(NAME, QUALIFIED, ports="8000, 8001"), server("own_address()")
        assert knock(agent, both, NAME, "allowed", task="named").stdout == "allowedbye"

        refused = [
            knock(agent, both, NAME, "same tenant"),
            knock(agent, both, QUALIFIED, "same task", "rival", "named"),
            knock(agent, both, QUALIFIED, "other policy", "web"),
            knock(agent, both, NAME, "other port", task="named", port=8001),
        ]
        assert [result.stdout for result in refused] == [""] * 4
        assert "the server's policy does not list that client" in refused[0].stderr

        ruleless = knock(agent, "", NAME, "no rule", task="named")
        assert ruleless.status == KILLED
        assert f"- {{name: {NAME}, ports: [8000]}}" in ruleless.stderr
        door = next(e["addresses"][0] for e in agent.events("dns") if e["result"] == "resolved")
        assert knock(agent, "", door, "the door", task="named").status == KILLED
        assert knock(agent, both, address, "direct", task="named").stdout == ""
        with pytest.raises((ConnectionRefusedError, TimeoutError)):
            machine.call(socket.create_connection, (address, 8000), 0.1)
        assert not re.search(r":1F40 \w+:0000 0A", machine.read("/proc/net/tcp"))  # a listener
        assert server("heard") == [b"allowed"]
        finish(server.run)

    flows = server.flows("reason", "peer_tenant", "peer_sandbox")
    seen = [flow[1:] for flow in flows if flow[0] == "unlisted_client"]
    told = [e for e in agent.events("connection") if e["state"] == "refused" and not e["inbound"]]
    assert [tenant for tenant, _ in seen] == ["models", "rival", "web", "models"]
    assert [(e["tenant"], e["sandbox"]) for e in told if e.get("peer_sandbox") == server.id] == seen


def test_a_client_by_user_and_digest(agent):
    client = using(NAME)
    digest = json.loads(agent.cli("policy", "check", "--json", agent.policy_file(client)).stdout)
    policy = serving(f"{{user: alice, digest: '{digest['digest']}'}}")
    with end(agent, SERVER, policy, "server") as server:
        for user, rules in ("bob", client), ("alice", using(NAME, QUALIFIED)), ("alice", client):
            options = ["--tenant", "models", "--user", user]
            agent.run(rules, "busybox", "nc", NAME, "8000", options=options, stdin=user)
        assert server("heard") == [b"alice"]
        finish(server.run)
    assert server.flows("reason").count(("unlisted_client",)) == 2


def test_a_name_is_its_tenants_and_outlives_a_server(agent):
    everyone = serving("{tenant: models}, {tenant: rival}")
    with (
        end(agent, SERVER, everyone, "squatter", "rival") as squatter,
        end(agent, CLIENT, using(NAME, QUALIFIED), "client") as client,
    ):
        assert all(client(f"hold({name!r})") in RESET for name in (NAME, QUALIFIED))
        wait_for(lambda: client.flows("reason").count(("no_service",)) == 2, "both refusals")

        with end(agent, SERVER, everyone, "first") as server:
            second = agent.run(everyone, "true", options=["--tenant", "models"])
            assert second.status == FAILED
            assert "another sandbox of the tenant models serves 'llm'" in second.stderr
            assert client(f"hold({NAME!r})") == b"hi"
            agent.cli("kill", server.id).check()
            assert client("held.pop().recv(9)") in RESET

        with end(agent, SERVER, everyone, "second") as server:
            assert client(f"hold({QUALIFIED!r})") == b"hi"
            agent.machine.call(os.kill, server.info["supervisor_pid"], signal.SIGKILL)
            assert client("held.pop().recv(9)") in (*RESET, b"")
            wait_until_ended(server.info["supervisor_pid"])

        with end(agent, SERVER, everyone, "third") as server:
            pid = agent_pid(agent)
            agent.machine.call(os.kill, pid, signal.SIGKILL)
            wait_until_ended(pid)
            assert client(f"hold({NAME!r}, b'no agent')") == b"no agent"
            agent.start()
            agent.machine.call(os.kill, client.info["supervisor_pid"], signal.SIGKILL)
            assert server("await_ends(1)") == ["reset"]
            finish(server.run)
        assert squatter("heard") == []
        finish(squatter.run)
    assert os.listdir(agent.state_dir / "services") == []


def test_one_client_cannot_use_up_the_server(agent):
    with (
        end(agent, SERVER, serving(), "server") as server,
        end(agent, CLIENT, using(NAME), "greedy") as greedy,
    ):
        assert greedy(f"{{hold({NAME!r}) for _ in range({SHARE})}}") == {b"hi"}
        assert greedy(f"hold({NAME!r})") in RESET
        assert knock(agent, using(NAME), NAME, "modest").stdout == "modestbye"

        greedy("[held.pop().close() for _ in range(len(held))]")
        server(f"await_ends({SHARE + 1})")
        wait_for(lambda: greedy(f"hold({NAME!r})") == b"hi", "room for another")

        # What a client sends just before it exits still arrives.
        greedy(f"held.append(socket.create_connection(({NAME!r}, 8000))) or held[-1].send(b'last')")
        assert finish(greedy.run)[0] == 0
        server(f"await_ends({SHARE + 3})")
        assert b"last" in server("heard")
        finish(server.run)
    assert ("service_busy", greedy.id) in server.flows("reason", "peer_sandbox")


def test_a_change_of_policy_and_a_budget_hold_at_the_client(agent):
    def apply(side, policy):
        return agent.apply(policy, sandbox=side.id)

    with (
        end(agent, SERVER, serving(), "server") as server,
        end(agent, CLIENT, using(), "client") as client,
    ):
        assert client(f"hold({NAME!r})") == "ConnectionRefusedError"
        apply(client, using(NAME)).check()
        assert client(f"hold({NAME!r}, b'opened')") == b"opened"
        apply(client, using()).check()
        assert server("await_ends(1)") == ["reset"]

        apply(client, using(NAME, more=", upload: {limit: 100B, response: narrow}")).check()
        assert client(f"hold({NAME!r}, b'within')") == b"within"
        assert client("held[-1].sendall(bytes(200)) or held[-1].recv(9)") in RESET
        assert server("await_ends(2)") == ["reset"] * 2
        assert client(f"hold({NAME!r})") == "ConnectionRefusedError"
        assert server("heard") == [b"opened", b"within"]

        assert "differs in ingress.services" in apply(server, serving("{tenant: web}")).stderr
        finish(client.run), finish(server.run)


def test_a_narrowed_server_serves_nobody_and_keeps_its_name(agent):
    budget = "upload: {limit: 1B, response: narrow}"
    spends = f"egress: {{allow: [{{cidr: 192.0.2.0/24, protocol: udp, {budget}}}]}}"
    with (
        end(agent, SERVER, serving(more=spends), "server") as server,
        end(agent, CLIENT, using(NAME), "client") as client,
    ):
        assert client(f"hold({NAME!r})") == b"hi"
        server("socket.socket(type=socket.SOCK_DGRAM).sendto(b'too much', ('192.0.2.1', 9))")
        assert client("held.pop().recv(9)") in RESET
        assert client(f"hold({NAME!r}, b'late')") in RESET
        assert agent.run(serving(), "true", options=["--tenant", "models"]).status == FAILED
        assert server("heard") == [b"hi"]
        finish(client.run), finish(server.run)
    assert ("service_closed", server.id) in client.flows("reason", "peer_sandbox")


def test_review_treats_both_ends_as_ways_out(agent):
    def answer(*arguments):
        return json.loads(agent.cli("policy", *arguments, "--json").stdout)

    empty, server, client = map(agent.policy_file, ("", serving("{tenant: web}"), using(NAME)))
    assert "the sandboxes of the tenant web" in str(answer("check", server)["sends"])
    assert "another sandbox" in str(answer("check", client)["sends"])
    assert "serve 'llm' on port 8000" in str(answer("diff", empty, server)["widens"])
    assert NAME in str(answer("diff", empty, client)["widens"])
    questions = [
        (server, "--inbound", "--port", "8000"),
        (server, "--inbound", "--port", "8001"),
        (client, "--name", NAME, "--port", "8000"),
        (client, "--name", QUALIFIED, "--port", "8000"),
    ]
    assert [answer("explain", *q)["verdict"] for q in questions] == ["allow", "deny"] * 2
