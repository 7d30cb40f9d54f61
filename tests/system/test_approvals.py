# SPDX-License-Identifier: Apache-2.0
"""Questions to a person: who may answer, what they are shown, and what becomes of the rest."""

import grp
import json
import os
import pwd
import re
import signal
import subprocess

import pytest

from background import listed, notice, service
from forge import HOST, shell
from questions import question, waiting
from rig.machine import wait_for
from siem import Credentials, configuration, stand_ins
from users import AS_NOBODY, NOBODY

DAEMON, STRANGER = pwd.getpwnam("daemon"), pwd.getpwnam("bin")
POST = f"curl -sS --fail-with-body -d a https://{HOST}/pay"


class Pager(stand_ins.PagerDuty):
    """It keeps each `resolve` too."""

    def answer(self, request):
        if (event := json.loads(request.body))["event_action"] == "resolve":
            self.stored.append(event)
        return super().answer(request)


def policy(agent, more=""):
    broker = f"{{approve: [POST /**], ca_file: {agent.workspace}/ca.pem}}"
    return f"egress: {{allow: [{{name: {HOST}, broker: {broker}}}]}}\n{more}"


def states(agent):
    return [event["state"] for event in agent.events("approval")]


def approve_as(agent, user, *arguments):
    argv = [agent.machine.corpoclaw, "approve", *arguments]
    who = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return subprocess.run(argv, capture_output=True, text=True, env=agent.env, **who)


def test_an_answer_counts_once_and_outlasts_the_agent(agent, origin):
    tail = "the-tail"
    with shell(agent, policy(agent, "env: {set: {DB_PASSWORD: hunter2hunter2}}")) as sh:
        sh.start(f"{POST}?{'%20' * 1000}{tail}\\&a=$DB_PASSWORD")
        asked = question(agent)["approval_id"]
        assert f"waits for approval as {asked}" in notice(sh.run)
        assert f"corpoclaw approve {asked}" in notice(sh.run)
        agent.cli("agent", "stop").check()

        shown = agent.cli("approve").check().stdout
        assert tail in shown.replace("\n  | ", "")
        assert "hunter2" not in shown
        assert "beware: [redacted] hides" in shown
        assert agent.cli("approve", asked[:-1]).status == 1
        assert origin.received == []
        assert "approved" in agent.cli("approve", asked).check().stdout
        assert sh.result()[0] == 0

        sh.start(POST)
        assert question(agent)["approval_id"] != asked
        assert agent.cli("approve", asked).status == 1
        agent.cli("kill", "--all").check()
        sh.run.wait()

    assert len(origin.received) == 1
    assert states(agent) == ["pending", "approved", "pending", "abandoned"]
    assert agent.events("approval")[1]["actor"].startswith("root (uid 0")
    assert [e["action"] for e in agent.events("admin") if e["refused"]] == ["approve"] * 2


def test_the_owner_answers_unless_a_group_has_that_job(shared, origin):
    agent, config = shared, "version: 1\nspare_slots: 0\n"
    with service(agent, config), shell(agent, policy(agent), **AS_NOBODY) as sh:
        sh.start(POST)
        asked = question(agent)["approval_id"]
        assert approve_as(agent, DAEMON, "--json").stdout == "[]\n"
        assert approve_as(agent, DAEMON, asked).returncode == 1
        assert approve_as(agent, NOBODY, asked).returncode == 0
        assert sh.result()[0] == 0

        sh.start(POST)
        asked = question(agent)["approval_id"]
        for group, user in (NOBODY, NOBODY), (DAEMON, NOBODY), (DAEMON, STRANGER):
            name = grp.getgrgid(group.pw_gid).gr_name
            (agent.folder / "agent.yaml").write_text(f"{config}approvals: {{group: {name}}}")
            agent.cli("agent", "reload").check()
            assert approve_as(agent, user, asked).returncode == 1
        assert asked in approve_as(agent, NOBODY, "--show", asked).stdout
        assert approve_as(agent, DAEMON, "--deny", asked).returncode == 0
        assert f"{asked} was refused" in sh.fails()

    answers = [(e["state"], e["actor"].split(" ")[0]) for e in agent.events("approval")[1::2]]
    turned_down = [e["actor"].split(" ")[0] for e in agent.events("admin") if e["refused"]]
    assert answers == [("approved", "nobody"), ("refused", "daemon")]
    assert turned_down == ["daemon", "nobody", "nobody", "bin"]
    assert len(origin.received) == 1


@pytest.mark.case("broker", "What nobody approves in time is refused, and is a dead letter")
def test_silence_is_a_refusal_and_webhooks_hear_of_it(shared, origin, far, tmp_path):
    agent = shared
    credentials = Credentials(tmp_path)
    plain = {"type": "webhook", "format": "json", "url": far.url}
    with stand_ins.Slack(credentials) as slack, Pager(credentials) as pager:
        agent.start(configuration(plain=plain, slack=slack.sink(), pager=pager.sink()))
        with shell(agent, policy(agent, "approvals: {timeout: 1s}"), **AS_NOBODY) as sh:
            assert "got no answer in time" in sh.fails(f"{POST}?{'a' * 4000}")
            # While the sandbox still runs, and with no checkpoint to push them out.
            for received in far.records, slack.stored, pager.stored:
                wait_for(lambda received=received: len(received) == 2, "both announcements")
        own = approve_as(agent, NOBODY, "--dead-letters").stdout
        agent.cli("agent", "stop").check()

    [letter] = agent.cli_json("approve", "--dead-letters")
    asked = letter["approval_id"]
    assert f"{asked}, expired at" in own
    assert (letter["subject"], letter["state"]) == (f"POST {HOST}/pay", "expired")
    assert agent.cli("approve", "--dead-letters", "--task", "none").check().stdout == ""
    assert approve_as(agent, DAEMON, "--dead-letters", "--json").stdout == "[]\n"
    assert origin.received == []
    for sent, logged in zip(far.records, agent.events("approval"), strict=True):
        assert logged.items() <= sent.items()
    assert [r["event_action"] for r in pager.stored] == ["trigger", "resolve"]
    assert len({r["dedup_key"] for r in pager.stored}) == 1
    texts = [block["text"]["text"] for block in slack.stored[0]["blocks"]]
    assert f"to_answer: corpoclaw approve [--deny] {asked}" in texts
    assert any(re.match("warning: .*only its start", text) for text in texts)


def test_a_flood_of_questions_is_bounded_and_a_dead_supervisor_leaves_none_open(agent, origin):
    with shell(agent, policy(agent)) as sh:
        sh.start(f"{POST}/[1-17] --parallel --parallel-immediate")
        wait_for(
            lambda: [e for e in agent.events("request") if e["reason"] == "not_approved"], "it"
        )
        assert len(waiting(agent)) == 16
        wait_for(lambda: len(states(agent)) == 16, "the questions in the log")
        os.kill(listed(agent)[0]["supervisor_pid"], signal.SIGKILL)
        wait_for(lambda: agent.events("stop"), "the sandbox's end")

    assert states(agent) == ["pending"] * 16 + ["abandoned"] * 16
    assert (waiting(agent), origin.received) == ([], [])
