# SPDX-License-Identifier: Apache-2.0
"""Phases: what a set-up may reach is closed for good before the command starts."""

import json
import os
import signal

import pytest

from background import agent_pid, finish, listed, sandbox, wait_until_ended
from bare_pods import answer_as_runtime, configure, refusal
from custody import HOST, call, new_value, policy, rule, shell, write_secret
from rig.agent import KILLED
from rig.egress_cases import CURL, allow, upload
from rig.internet import ECHO, GREETING
from rig.machine import wait_for
from tool_servers.shell import call as call_tool
from tool_servers.shell import shell_server, texts

REGISTRY = "npm.example.com"
FETCH = f"{CURL} https://{REGISTRY}/hello"
BY_HAND = "phases: [pull, serve]\n"

# Keeps one connection open across the move, and then makes another.
TALKER = f"""
import socket, subprocess
held = socket.create_connection(("{ECHO}", 9000))
held.sendall(b"<before>")
held.recv(99)
subprocess.run(["corpoclaw", "phase", "next"], check=True)
try:
    held.sendall(b"<after>")
    print(held.recv(99), flush=True)
except OSError as error:
    print(type(error).__name__, flush=True)
"""


def with_setup(script, *rules, **more):
    phases = [{"name": "setup", "run": script, **more}, "agent"]
    return f"phases: {json.dumps(phases)}\n{allow(*rules)}"


def moves(agent):
    return [(e["previous_phase"], e["phase"]) for e in agent.events("policy")]


@pytest.mark.case(
    "egress", "A registry that only the set-up phase allows, after that phase", needs="supervisor"
)
def test_a_registry_is_open_in_the_set_up_alone(agent, runtime, internet):
    setup = f"{FETCH}; setsid sleep 600 & echo $! >/tmp/left"
    command = f"kill -0 $(cat /tmp/left) 2>&- || corpoclaw phase; {upload(f'https://{REGISTRY}')}"

    result = agent.run(with_setup(setup, f"name: {REGISTRY}, phases: setup"), "sh", "-c", command)

    assert (result.status, result.stdout) == (KILLED, f"{GREETING}agent\n"), result
    assert [request.path for request in internet.seen().requests] == ["/hello"]
    [start], [move] = agent.events("start"), agent.events("policy")
    assert (start["phase"], move["phase"], move["actor"]) == ("setup", "agent", "the workload")
    assert move["removed"] == [f"egress.allow: {{name: {REGISTRY}, ports: [443]}}"]


def test_a_rule_for_both_phases_holds_in_both_and_input_is_the_commands(agent, internet):
    text = with_setup(f"{FETCH}; cat", f"name: {REGISTRY}, phases: [setup, agent]")

    result = agent.run(text, "sh", "-c", f"{FETCH}; tr a b", stdin="a").check()

    assert result.stdout == f"{GREETING * 2}b"
    checked = json.loads(agent.cli("policy", "check", agent.policy_file(text), "--json").stdout)
    assert agent.events("start")[0]["policy_digest"] == checked["digest"]


@pytest.mark.parametrize(
    ("phases", "answer", "arrived"),
    [
        ("pull", "ConnectionResetError\n", b"<before>"),
        ("[pull, serve]", "b'<after>'\n", b"<before><after>"),
    ],
    ids=["cut", "kept"],
)
def test_an_open_connection_at_the_move(agent, internet, phases, answer, arrived):
    text = BY_HAND + allow(f"cidr: {ECHO}, ports: [9000], phases: {phases}")

    assert agent.run(text, "python3", "-IS", "-c", TALKER).check().stdout == answer
    assert internet.seen().bytes_to(ECHO) == arrived


def test_a_set_up_that_fails_or_overstays_starts_no_command(agent):
    failed = agent.run(with_setup("exit 7"), "echo", "started")
    stopped = agent.run(with_setup("kill -STOP $PPID", time="300ms"), "echo", "started")

    assert (failed.status, failed.stdout) == (7, "")
    assert "the phase 'setup' failed with status 7" in failed.stderr
    assert (stopped.status, stopped.stdout) == (KILLED, "")
    assert "its phase's time is up" in stopped.stderr
    assert moves(agent) == []


def test_the_host_moves_it_on_and_nothing_leads_back(agent, internet):
    phases = "phases: [{name: pull, ended_by: host}, serve]\n"
    rules = allow(f"name: {REGISTRY}, phases: pull")
    before = f"! corpoclaw phase next && {FETCH} >/dev/null"
    then = f"! corpoclaw phase next; corpoclaw phase; {FETCH}"
    with sandbox(agent, phases + rules, before=before, then=then) as run:
        box = listed(agent)[0]["sandbox"]

        def apply(text):
            return agent.apply(text, sandbox=box)

        assert agent.cli("phase", "next", box, "--from", "serve").status == 1
        assert "moved from 'pull' to 'serve'" in agent.cli("phase", "next", box).check().stdout
        assert listed(agent)[0]["phase"] == "serve"
        assert "in its last phase" in agent.cli("phase", "next", box).stderr
        assert "differs in phases" in apply("phases: [serve, pull]\n" + rules).stderr
        assert "differs in phases" in apply(allow(f"name: {REGISTRY}")).stderr
        apply(phases + rules).check()
        status, output, errors = finish(run)

    assert (status, output) == (KILLED, "serve\n")
    assert "only the host can end the phase 'pull'" in errors
    assert len(internet.seen().requests) == 1
    assert moves(agent) == [("pull", "serve"), ("", "serve")]


def test_it_moves_on_while_the_agent_is_down(agent, internet):
    text = BY_HAND + allow(f"name: {REGISTRY}, phases: pull")
    with sandbox(agent, text, then=f"corpoclaw phase next && echo moved; {FETCH}") as run:
        os.kill(pid := agent_pid(agent), signal.SIGKILL)
        wait_until_ended(pid)
        assert finish(run)[:2] == (KILLED, "moved\n")

    assert internet.seen().requests == []
    assert moves(agent) == [("pull", "serve")]


def test_a_brokered_stream_is_cut_and_a_later_credential_is_not_there_early(agent, origin):
    early, ended, secret = "other.example.com", [], new_value()

    def download(request):
        request.send(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + b"a" * 999)
        try:
            request.stream.read(1)
        finally:
            ended.append(True)

    origin.handlers["/download"] = download
    key, ca = write_secret(agent.folder / "key", secret), agent.workspace / "ca.pem"
    text = policy(
        {"name": early, "phases": "pull", "broker": {"ca_file": ca}},
        rule(key, more={"phases": "serve"}, ca_file=ca),
        phases=["pull", "serve"],
    )
    with shell(agent, text) as box:
        assert box(call()) == "000"
        box(f"curl -sN -o /tmp/part https://{early}/download & until [ -s /tmp/part ]; do :; done")
        assert not ended
        assert box("corpoclaw phase next; wait $! || echo cut") == "cut"
        wait_for(lambda: ended, "the origin to lose its client")
        assert (box(call()), box(call(host=early))) == ("200", "000")
        assert "the phase 'serve' allows what 'pull' does not" in box.end()[1]

    seen = [(r.headers["host"], r.headers.get("x-api-key")) for r in origin.received]
    assert seen == [(early, None), (HOST, secret)]


def test_the_command_line_makes_a_set_up_under_the_ceiling(agent, internet):
    add_on = agent.policy_file(allow(f"name: {REGISTRY}", "name: pypi.example.com"))
    agent.start(f"ceiling: {agent.policy_file(allow(f'name: {REGISTRY}'))}")

    def run(script):
        options = ["--setup", script, "--setup-profile", add_on]
        result = agent.run("", "sh", "-c", f"echo started; {FETCH}", options=options)
        return result.status, result.stdout

    assert run(FETCH) == (KILLED, f"{GREETING}started\n")
    assert run(f"{CURL} https://pypi.example.com/hello") == (KILLED, "")
    assert [request.host for request in internet.seen().requests] == [REGISTRY]


def test_explain_answers_for_one_phase(agent):
    path = agent.policy_file(with_setup("true", f"name: {REGISTRY}, phases: setup"))

    def explain(*options):
        return agent.cli("policy", "explain", path, "--name", REGISTRY, "--json", *options)

    answers = [json.loads(explain(*options).stdout) for options in ([], ["--phase", "setup"])]
    assert [(a["phase"], a["verdict"]) for a in answers] == [("agent", "kill"), ("setup", "allow")]
    assert "its phases are setup, agent" in explain("--phase", "other").stderr


def test_a_pod_cannot_have_phases(agent, new_pod):
    configure(agent, {"agents": BY_HAND})
    answer_as_runtime(agent)
    agent.start()

    assert "a pod cannot have phases" in refusal(new_pod("agents"))


def test_a_tool_server_can_be_for_a_later_phase(agent):
    [(name, terms)] = shell_server(agent).items()
    text = policy({"name": name, "phases": "serve", "broker": terms}, phases=["pull", "serve"])
    script = f"{call_tool('echo')}corpoclaw phase next\n{call_tool('echo')}"

    assert texts(agent.run(text, "sh", "-c", script).check().stdout) == ["done"]


@pytest.mark.usefixtures("internet")
def test_a_bundle_bounds_a_later_phase_and_reopens_no_earlier(agent, operator, offer):
    def publish(*ports):
        operator.build(
            {"top": allow(f"cidr: {ECHO}, ports: {list(ports)}", on_violation="deny")}, "--now"
        )
        offer()

    def reach(box):
        probe = f"echo a | busybox nc {ECHO} $port 2>&- | grep -q a && echo $port"
        return box(f"for port in 22 9000 9001; do {probe}; done").split()

    rules = (
        f"cidr: {ECHO}, ports: 22, phases: pull",
        f"cidr: {ECHO}, ports: 9000-9001, phases: serve",
    )
    publish(22, 9000, 9001)
    with shell(agent, BY_HAND + allow(*rules, on_violation="deny")) as box:
        publish(22, 9000)
        wait_for(lambda: agent.events("policy"), "the sandbox to follow")
        assert reach(box) == ["22"]
        box("corpoclaw phase next")
        assert reach(box) == ["9000"]
        publish(22, 9000, 9001)
        wait_for(lambda: len(agent.events("policy")) == 3, "the sandbox to follow")
        assert reach(box) == ["9000", "9001"]


def test_a_further_command_outlives_the_set_up_and_loses_its_rights(agent, internet):
    ceiling = allow(f"name: {REGISTRY}", on_violation="deny")
    agent.start(f"ceiling: {agent.policy_file(ceiling)}")
    text = with_setup(
        "until test -e /tmp/go; do sleep 0.1; done", f"name: {REGISTRY}, phases: setup"
    )
    options = ["--detach", "--allow", "files.example.com"]
    box = agent.run(text, "sh", "-c", "touch /tmp/moved; sleep 600", options=options).check()
    script = (
        f"{FETCH}; touch /tmp/go; until test -e /tmp/moved; do sleep 0.1; done; echo on; {FETCH}"
    )

    result = agent.cli("exec", box.stdout.strip(), "--", "sh", "-c", script)

    assert (result.status, result.stdout) == (KILLED, f"{GREETING}on\n"), result
    assert [request.path for request in internet.seen().requests] == ["/hello"]
    assert box.stderr.count("files.example.com") == 1, box.stderr
