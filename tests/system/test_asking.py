# SPDX-License-Identifier: Apache-2.0
"""`egress.on_violation: ask`: an unlisted name is denied until a person allows it."""

import contextlib
import re

import pytest

from custody import shell
from questions import waiting
from rig.agent import KILLED
from rig.egress_cases import CURL, allow
from rig.internet import GREETING
from rig.machine import wait_for
from terminals import Session
from users import AS_NOBODY, as_nobody

WANTED, UNWANTED = "files.example.com", "attacker.example.net"
ASK = allow(on_violation="ask")
RULE = f"{{name: {WANTED}, ports: [443]}}"
PROMPT = rb"; to refuse, type no; then Enter: "


def fetch(name, port=443, otherwise="echo denied"):
    """A withheld lookup is tried again after one second, not five."""
    return f"RES_OPTIONS=timeout:1 {CURL} https://{name}:{port}/hello 2>&- || {otherwise}"


def insist(name):
    return f"until {fetch(name, otherwise='false')}; do sleep 0.1; done"


def answer(agent, *how):
    [question] = wait_for(lambda: waiting(agent), "a question", pause=0.05)
    agent.cli("approve", *how, question["approval_id"]).check()
    return question["subject"]


def asked_upstream(internet, name):
    return any(name in query for query in internet.seen().queries)


@pytest.mark.case(
    "egress", "An unlisted name under `ask`, until a person allows it", needs="vm-soak supervisor"
)
def test_an_approval_adds_one_name_and_port_and_a_refusal_stays(agent, runtime, internet):
    agent.start("approvals: {group: daemon}")
    with shell(agent, ASK) as box:
        box(f"{insist(WANTED)} >/tmp/got &")
        wait_for(lambda: waiting(agent), "the question")
        assert not asked_upstream(internet, WANTED)
        assert answer(agent) == RULE
        assert box("wait; cat /tmp/got") == GREETING.strip()

        assert box(fetch(WANTED, 8443)) == "denied"
        assert answer(agent, "--deny") == f"{{name: {WANTED}, ports: [8443], tls: false}}"
        box(f"({fetch(UNWANTED)}) >/dev/null &")
        answer(agent, "--deny")
        assert box(f"wait; {fetch(UNWANTED)}; {fetch(WANTED, 8443)}") == "denied\ndenied"
        status, errors = box.end()

    assert (status, f"add under egress.allow:\n    - {RULE}\n" in errors) == (0, True), errors
    assert [request.host for request in internet.seen().requests] == [WANTED]
    assert not asked_upstream(internet, UNWANTED)
    ends = [event["state"] for event in agent.events("approval") if event["state"] != "pending"]
    assert ends == ["approved", "refused", "refused"]
    [change] = agent.events("policy")
    assert change["added"] == [f"egress.allow: {RULE}"]


def test_what_nobody_can_allow_is_denied_unasked(agent, internet):
    alone = agent.run("", "sh", "-c", fetch(WANTED), options=["--ask"]).check()
    assert alone.stdout == "denied\n"
    assert "there is nobody to ask" in alone.stderr

    ceiling = agent.policy_file(allow(f"name: {WANTED}", on_violation="deny"))
    agent.cli("agent", "stop").check()
    agent.start(f"ceiling: {ceiling}\napprovals: {{group: daemon}}")
    text = "phases: [pull, serve]\n" + allow(f"name: {WANTED}, phases: pull", on_violation="ask")
    script = f"corpoclaw phase next; {fetch(WANTED)}; {fetch(UNWANTED)}"
    bounded = agent.run(text, "sh", "-c", script).check()
    assert bounded.stdout == "denied\ndenied\n"
    assert f"{WANTED} is denied unasked: the policy keeps it for another phase" in bounded.stderr
    assert f"{UNWANTED} is denied unasked: the operator's ceiling" in bounded.stderr

    assert agent.events("approval") == []
    assert internet.seen().queries == []


def test_a_question_about_a_port_does_not_reopen_a_name_after_its_phase(agent, internet):
    agent.start("approvals: {group: daemon}")
    text = "phases: [pull, serve]\n" + allow(f"name: {WANTED}, phases: pull", on_violation="ask")
    with shell(agent, text) as box:
        assert box(fetch(WANTED, 8443)) == "denied"
        wait_for(lambda: waiting(agent), "the question")
        assert box(f"corpoclaw phase next; {fetch(WANTED)}") == "denied"
        assert waiting(agent) == []
        assert "keeps it for another phase" in box.end()[1]


def test_a_flood_of_names_is_bounded_and_its_owner_cannot_answer(shared, internet):
    shared.start("approvals: {group: daemon}")
    with shell(shared, ASK, **AS_NOBODY) as box:
        box("for i in $(seq 20); do getent ahostsv4 n$i.example.net & done >/dev/null")
        wait_for(lambda: len({e["name"] for e in shared.events("dns")}) == 20, "all the lookups")
        asked = waiting(shared)
        own = as_nobody(shared, [shared.machine.corpoclaw, "approve", asked[0]["approval_id"]])

    assert (len(asked), own.returncode) == (16, 1)
    assert internet.seen().queries == []


class AskingSession(Session):
    def __init__(self, agent, script):
        super().__init__(agent, "sh", "-c", script, options=["--ask"])

    def code(self, name):
        shown = self.expect(PROMPT).rpartition(b"does not list:")[2]
        assert f"{{name: {name}, ports: [443]}}".encode() in shown
        return re.search(rb"type (\w{4})$", shown)[1]


def test_the_person_answers_at_the_terminal_out_of_the_workloads_sight(agent, internet):
    script = f"""
        trap 'echo redrawn' WINCH
        until [ -e /tmp/stop ]; do echo drawing; sleep 0.02; done &
        ({insist(WANTED)}) >/dev/null; touch /tmp/stop; until wait; do :; done
        {fetch(UNWANTED)}
        echo ready; until read line; do :; done; echo "got <$line>"
    """
    with contextlib.closing(AskingSession(agent, script)) as session:
        code = session.code(WANTED)
        session.type(b"y\ryes\r\x1b[?1;2c\r")
        assert len(waiting(agent)) == 1
        assert not asked_upstream(internet, WANTED)
        session.type(code + b"\r")
        assert b"drawing" not in session.expect(code)
        session.expect(b"redrawn")
        session.code(UNWANTED)
        session.type(b"iiii\r" * 3)  # no code has that letter
        session.expect(b"denied\r\n")
        session.expect(b"ready")
        session.type(b"mine\r")
        session.expect(rb"got <mine>")
        session.expect(re.escape(f"- {RULE}".encode()))
        assert session.status() == 0

    assert not asked_upstream(internet, UNWANTED)


def test_a_question_leaves_the_screen_when_the_sandbox_is_killed(agent, internet):
    with contextlib.closing(AskingSession(agent, fetch(UNWANTED))) as session:
        session.code(UNWANTED)
        agent.cli("kill", "--all").check()
        assert session.status() == KILLED

    assert [event["state"] for event in agent.events("approval")] == ["pending", "abandoned"]
