# SPDX-License-Identifier: Apache-2.0
"""Ending a sandbox: by hand, by its time limit, and by a violation that races its exit."""

import signal

import pytest

from background import finish, has_ended, listed, sandbox
from rig.agent import KILLED
from rig.egress_cases import allow
from rig.internet import ECHO
from rig.machine import wait_for
from workspaces import WORK, assert_work_is_quarantined


@pytest.mark.every_tier
def test_kill_ends_a_sandbox_and_says_who_did(agent, runtime):
    with sandbox(agent, before=f"trap '' TERM INT; {WORK}") as run:
        [info] = listed(agent)
        assert (info["runtime"], info["policy_name"], info["argv"][0]) == (runtime, "test", "sh")
        assert agent.cli("kill", info["sandbox"][:6]).check().stdout == info["sandbox"] + "\n"
        assert listed(agent) == []
        assert run.wait() == KILLED
        assert "killed by root" in run.stderr.read()

    [kill], [stop] = agent.events("kill"), agent.events("stop")
    assert (kill["reason"], stop["reason"], stop["exit_status"]) == ("operator", "operator", KILLED)
    assert kill["actor"].startswith("root (uid 0")
    assert_work_is_quarantined(agent)


def test_kill_returns_only_when_every_process_is_gone(agent):
    with sandbox(agent, before="setsid sleep 600 & (sleep 600 &) ; sleep 0.2"):
        wait_for(lambda: len(agent.events("exec")) == 5, "the execs")
        pids = [e["process"]["pid"] for e in agent.events("exec") if e["argv"] == ["sleep", "600"]]
        assert [has_ended(pid) for pid in pids] == [False, False]
        agent.cli("kill", "--all").check()
        assert [has_ended(pid) for pid in pids] == [True, True]


@pytest.mark.parametrize("option", ["--task", "--tenant"])
def test_kill_takes_all_that_match_and_no_other(agent, option):
    with (
        sandbox(agent, options=[option, "doomed"]) as first,
        sandbox(agent, options=[option, "doomed"]) as second,
        sandbox(agent, options=[option, "doomed-not"]) as other,
    ):
        assert agent.cli("kill", option, "absent").status == 1
        assert len(agent.cli_json("kill", option, "doomed")) == 2
        assert (first.wait(), second.wait(), finish(other)[0]) == (KILLED, KILLED, 0)


@pytest.mark.parametrize("arguments", [[], ["--all", "abc"], ["--task", "a", "--tenant", "b"]])
def test_kill_wants_exactly_one_choice(agent, arguments):
    assert agent.cli("kill", *arguments).status == 2


def test_the_time_limit_kills(agent, run, runtime):
    result = run("limits: {time: 5s}", "sh", "-c", f"{WORK}; sleep 600")

    assert result.status == KILLED
    assert "limits.time (" in result.stderr
    assert [event["reason"] for event in agent.events("stop")] == ["time"]
    assert_work_is_quarantined(agent)
    run("limits: {time: 1h}", "sleep", "0.1").check()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_hang_up_ends_the_sandbox(agent, number):
    with sandbox(agent, before=WORK) as run:
        run.send_signal(number)
        [stop] = wait_for(lambda: agent.events("stop"), "the end")

    assert stop["reason"] == "hangup"
    assert_work_is_quarantined(agent)


SEND_AND_EXIT = f"""
import os, socket
open("work.txt", "w").write("precious\\n")
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("{ECHO}", 9000))
os._exit(0)
"""


@pytest.mark.case("egress", "One datagram, then an exit at once", peer="late-attach")
def test_a_violation_just_before_a_clean_exit_still_counts(agent, run, runtime, internet):
    assert run("", "python3", "-IS", "-c", SEND_AND_EXIT).status == KILLED
    assert internet.seen().packets == []
    assert_work_is_quarantined(agent)

    run(allow(f"cidr: {ECHO}, protocol: udp"), "python3", "-IS", "-c", SEND_AND_EXIT).check()
    assert internet.seen().bytes_to(ECHO) == b"x"


def test_untrusted_work_is_discarded_after_a_kill(agent, run):
    script = f"{WORK}; busybox nc {ECHO} 9000"

    assert (
        run("trust: untrusted", "sh", "-c", script, options=["--runtime", "gvisor"]).status
        == KILLED
    )
    assert [stop["workspace"]["result"] for stop in agent.events("stop")] == ["discarded"]
    assert agent.cli("workspace", "restore").status != 0
