# SPDX-License-Identifier: Apache-2.0
"""The detectors' promises beside phases, a ceiling and tool servers."""

import json

import pytest

from background import finish, go, sandbox
from questions import question
from rig.agent import KILLED
from rig.egress_cases import CURL, FILES, allow
from rig.internet import GREETING
from tainted import CLOSED, OPEN, leak, tainting
from tool_servers.shell import NAME, call, policy, shell_server, texts

OTHER = f"{CURL} -4 https://attacker.example.net/hello"


def test_labels_that_only_a_later_phase_has_still_taint(agent, internet):
    labelled = f"{FILES}, labels: [private, untrusted], stays_open: true, phases: [work]"
    phases = "phases: [{name: setup, run: ['true']}, work]"
    script = f"{OTHER}; {CURL} -4 https://files.example.com/hello; ! {OTHER}"

    result = agent.run(allow(labelled, "name: attacker.example.net") + phases, "sh", "-ec", script)

    assert result.check().stdout == 2 * GREETING
    assert len(internet.seen().requests) == 2


@pytest.mark.parametrize("demanded,after", [("narrow", CLOSED), ("alert", OPEN)])
def test_an_approved_freeze_does_not_undo_a_ceilings_narrowing(agent, internet, demanded, after):
    agent.start(f"ceiling: {agent.policy_file(tainting(f'response: {demanded}'))}")

    with leak(agent, "web", "vault/key", policy=tainting("response: freeze")) as run:
        go(run)
        agent.cli("approve", question(agent)["approval_id"]).check()
        assert finish(run)[:2] == (0, after)


@pytest.mark.parametrize(
    "ending,status", [("true", 0), ("cat .env; sleep 100", KILLED), ("rm old", KILLED)]
)
def test_a_kill_keeps_a_tool_servers_changes_back(agent, ending, status):
    """This server leaves as soon as its input closes. The deletion is judged after the exit."""
    for name in ".env", "old":
        (agent.workspace / name).write_text("dummy\n")
    kill = {"response": "kill", "files": 1}
    rules = policy(
        shell_server(agent, "touch made"), detect={"credential_sweep": kill, "mass_deletion": kill}
    )

    assert agent.run(rules, "sh", "-c", call("echo") + ending).status == status

    assert [event["outcome"] for event in agent.events("tool")] == ["ok"]
    assert (agent.folder / "server/made").exists() == (status == 0)


@pytest.mark.parametrize("instructions", [True, False])
def test_a_greeting_that_may_instruct_the_model_brings_labels(agent, instructions):
    terms = shell_server(agent)[NAME]
    terms["mcp"]["instructions"] = instructions
    rule = f"name: {NAME}, labels: untrusted, stays_open: true, broker: "
    rules = allow(rule + json.dumps(terms, default=str)) + "detect: {taint: {starts_with: private}}"
    greeting = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize"})

    result = agent.run(rules, "sh", "-c", f"echo '{greeting}' | corpoclaw mcp {NAME}").check()

    assert "result" in json.loads(result.stdout)
    assert len(agent.events("detection")) == instructions


@pytest.mark.parametrize("approve", [True, False])
def test_the_call_that_taints_waits_out_the_freeze(agent, approve):
    terms = json.dumps(shell_server(agent)[NAME], default=str)
    rules = allow(f"name: {NAME}, labels: untrusted, broker: {terms}")
    rules += "detect: {taint: {starts_with: private, response: freeze}}"

    with sandbox(agent, rules, then=call("echo")) as run:
        go(run)
        asked = question(agent)
        assert agent.events("tool") == []
        agent.cli("approve", asked["approval_id"], *([] if approve else ["--deny"])).check()
        status, out, _ = finish(run)

    assert (status, texts(out)) == ((0, ["done"]) if approve else (KILLED, []))


@pytest.mark.parametrize("write,status", [(":", KILLED), ("echo new", 0)])
def test_emptying_files_is_deleting_them(agent, runtime, write, status):
    for name in "abc":
        (agent.workspace / name).write_text("old\n")
    rules = "detect: {mass_deletion: {response: kill, files: 3}}"

    assert agent.run(rules, "sh", "-c", f"for f in a b c; do {write} >$f; done").status == status

    assert (agent.workspace / "a").read_text() == ("old\n" if status else "new\n")
