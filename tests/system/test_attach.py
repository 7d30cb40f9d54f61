# SPDX-License-Identifier: Apache-2.0
"""Detaching from a sandbox, coming back to it, and running further commands in it."""

import contextlib
import os
import re
import signal

import pytest

from background import PATIENCE, listed, process, sandbox, service
from rig.agent import FAILED, KILLED
from rig.egress_cases import allow
from rig.internet import ECHO, OTHER_ECHO
from rig.machine import wait_for
from terminals import CTRL_C, Terminal
from users import as_nobody
from workspaces import WORK, assert_work_is_quarantined

CTRL_P, CTRL_Q = b"\x10", b"\x11"
KEPT = 1 << 20
FACTS = """id; pwd; umask; env | sort; cat /proc/self/cgroup; cat /proc/self/uid_map
for kind in ipc mnt net pid uts; do readlink /proc/self/ns/$kind; done
grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status; ls /proc/self/fd
unshare -U true 2>&1; touch /etc/made 2>&1
(exec 3</proc/1/fd/8) 2>/dev/null || echo init keeps its line"""


@pytest.fixture
def terminal(agent):
    with contextlib.ExitStack() as stack:
        yield lambda *argv: stack.enter_context(contextlib.closing(Terminal(agent, argv)))


@pytest.fixture
def detached(agent):
    def start(script, policy="", options=()):
        started = agent.run(policy, "sh", "-c", script, options=["--detach", *options]).check()
        assert re.fullmatch("[0-9a-f]{12}\n", started.stdout)
        return started.stdout.strip()

    yield start
    agent.cli("kill", "--all")


def actions(agent):
    wanted = (e for e in agent.events("admin") if e["action"] in ("attach", "detach", "exec"))
    return [("refused " if event["refused"] else "") + event["action"] for event in wanted]


def state(agent):
    [info] = listed(agent)
    return info["client"]


@pytest.mark.every_tier(soak=True)
def test_keys_detach_and_attach_replays_redraws_and_gives_the_status(agent, runtime, terminal):
    program = agent.machine.corpoclaw
    script = """stty raw -echo; echo ready; head -c 3 | od -An -tx1; stty sane
        mkfifo /tmp/go; trap 'stty size' WINCH; echo waiting; read word </tmp/go; echo $word
        until read line; do :; done; echo "got $line" | tee made; exit 3"""
    first = terminal(*agent.run_argv("", "sh", "-c", script))
    first.expect(b"ready")
    first.type(CTRL_P + b"x" + CTRL_P)  # the last goes on by itself
    first.expect(b"10 78 10")
    first.expect(b"waiting")
    assert state(agent) == "attached"

    first.type(CTRL_P + CTRL_Q)
    first.expect(b"corpoclaw attach ")
    box = first.expect(b"`").decode()
    assert (first.status(), first.is_restored(), state(agent)) == (0, True, "detached")
    assert "detached" in agent.cli("ps").stdout
    agent.cli("exec", box, "--", "sh", "-c", "echo meanwhile >/tmp/go").check()

    second = terminal(program, "attach", box[:5])
    second.expect(b"meanwhile")
    second.expect(b"30 100")  # told to redraw, though the size is the same
    second.resize(41, 132)
    second.expect(b"41 132")
    second.type(b"more\r")
    second.expect(b"got more")
    assert (second.status(), second.is_restored()) == (3, True)
    assert (agent.workspace / "made").read_text() == "got more\n"
    assert actions(agent) == ["detach", "exec", "attach"]


def test_the_keys_can_be_changed_or_switched_off(agent, terminal, detached):
    script = "stty raw -echo; echo ready; head -c 2 | od -An -tx1; head -c 1"
    for keys, status in ("none", 5), ("CTRL-a,d", 0):
        options = ["--detach-keys", keys]
        run = terminal(*agent.run_argv("", "sh", "-c", f"{script}; exit 5", options=options))
        run.expect(b"ready")
        run.type(CTRL_P + CTRL_Q)
        run.expect(b"10 11")
        run.type(b"\x01d")
        assert run.status() == status

    refused = agent.run("", "true", options=["--detach-keys", "ctrl-"])
    assert (refused.status, "the detach keys are" in refused.stderr) == (FAILED, True)


def test_a_detached_sandbox_never_blocks_and_ends_without_the_agent(agent, runtime, detached):
    script = f"read go </tmp/go; seq 600000; echo oops >&2; {WORK}; exit 7"
    box = detached(f"mkfifo /tmp/go; {script}")
    release = "until test -p /tmp/go; do sleep 0.1; done; echo up; read line; echo >/tmp/go"
    with process(agent, [agent.machine.corpoclaw, "exec", box, "--", "sh", "-c", release]) as other:
        assert other.stdout.readline() == "up\n"
        agent.cli("agent", "stop").check()
        other.communicate("go\n", timeout=PATIENCE)
    wait_for((agent.workspace / "work.txt").exists, "the write-back")

    assert agent.cli("wait", box).status == 7
    attached = agent.cli("attach", box)
    whole = "".join(f"{number}\n" for number in range(1, 600001))
    assert (attached.status, attached.stdout == whole[-KEPT:]) == (7, True)
    assert f"{len(whole) - KEPT} bytes of earlier output were dropped\noops\n" in attached.stderr
    assert "has ended" in agent.cli("exec", box, "--", "true").stderr


def test_one_client_at_a_time_and_a_hang_up_still_ends_it(agent, terminal, detached):
    program = agent.machine.corpoclaw
    box = detached(f"{WORK}; exec sed -u s/^/read:/")
    first = terminal(program, "attach", box)  # the command has no terminal
    first.type(b"one\r")
    first.expect(b"read:one")
    first.type(CTRL_P + CTRL_Q)
    assert (first.status(), first.is_restored()) == (0, True)

    with process(agent, [program, "attach", box]) as second:
        print("two", file=second.stdin, flush=True)
        assert second.stdout.readline() == "read:two\n"
        refused = agent.cli("attach", box)
        assert (refused.status, "--take-over" in refused.stderr) == (FAILED, True)
        with process(agent, [program, "attach", "--take-over", box]) as third:
            assert second.wait(PATIENCE) == FAILED
            assert f"has taken sandbox {box} over" in second.stderr.read()
            print("three", file=third.stdin, flush=True)
            assert third.stdout.readline() == "read:three\n"
            third.send_signal(signal.SIGHUP)
            assert agent.cli("wait", box).status == KILLED

    assert [stop["reason"] for stop in agent.events("stop")] == ["hangup"]
    assert_work_is_quarantined(agent)
    assert actions(agent) == ["attach", "detach", "attach", "refused attach", "attach"]


def test_the_end_of_input_reaches_it_and_a_dead_supervisor_is_told_of(agent, detached):
    counted = agent.cli("attach", detached("wc -c"), stdin="12345")
    assert (counted.status, counted.stdout) == (0, "5\n")

    box = detached("sleep 600")
    os.kill(listed(agent)[0]["supervisor_pid"], signal.SIGKILL)
    wait_for(lambda: len(agent.events("stop")) == 2, "the agent to clean up")
    waited = agent.cli("wait", box)
    assert (waited.status, "supervisor died" in waited.stderr) == (FAILED, True)


@pytest.mark.every_tier
def test_a_further_command_is_as_the_first_and_its_leak_kills(agent, runtime, internet, detached):
    first = f"({FACTS}) >/tmp/facts; mv /tmp/facts /tmp/first; {WORK}; sleep 600"
    box = detached(first, allow(f"cidr: {ECHO}"))

    def execute(script, **more):
        return agent.cli("exec", box, "--", "sh", "-c", script, **more)

    firsts = execute("until test -e work.txt; do sleep 0.1; done; cat /tmp/first").check().stdout
    assert execute(FACTS).stdout == firsts
    assert firsts.startswith("uid=")
    assert firsts.endswith("init keeps its line\n")
    data = "".join(f"{number}\n" for number in range(60000))
    copied = execute("cat; echo oops >&2; exit 9", stdin=data)
    assert (copied.status, copied.stdout == data, copied.stderr) == (9, True, "oops\n")
    assert agent.cli("exec", box, "--", "absent").status == 127

    assert execute(f"echo fetched | busybox nc {ECHO} 9000").stdout == "fetched\n"
    assert internet.seen().bytes_to(ECHO) == b"fetched\n"
    leak = execute(f"echo secret | busybox nc {OTHER_ECHO} 9000; exit 0")
    assert (leak.status, OTHER_ECHO in leak.stderr) == (KILLED, True)
    assert internet.seen().packets_to(OTHER_ECHO) == []
    waited = agent.cli("wait", box)
    assert (waited.status, OTHER_ECHO in waited.stderr) == (KILLED, True)
    assert_work_is_quarantined(agent)
    assert ["busybox", "nc", OTHER_ECHO, "9000"] in [e["argv"] for e in agent.events("exec")]


@pytest.mark.every_tier(soak=True)
def test_a_further_command_has_a_terminal_and_ends_alone(agent, runtime, terminal):
    program = agent.machine.corpoclaw
    with sandbox(agent, then="echo still here") as run:
        box = listed(agent)[0]["sandbox"]
        shell = terminal(program, "exec", "-t", box, "--", "env", "PS1=prompt>", "bash", "--norc")
        shell.expect(b"prompt>")
        shell.type(b"sh -c 'stty size; exec sleep 600'\r")
        shell.expect(b"30 100")
        shell.resize(41, 132)
        shell.type(CTRL_C)
        shell.expect(b"prompt>")
        shell.type(b"until stty size | grep 41; do sleep 0.1; done; exit 4\r")
        shell.expect(b"41 132")
        assert (shell.status(), shell.is_restored()) == (4, True)

        sleeper = [program, "exec", box, "--", "sh", "-c", "echo $$; exec sleep 600"]
        for number, status in (signal.SIGTERM, 143), (signal.SIGHUP, KILLED):
            with process(agent, sleeper) as other:
                pid = other.stdout.readline().strip()
                other.send_signal(number)
                assert other.wait(PATIENCE) == status
            gone = f"while test -e /proc/{pid}; do sleep 0.1; done"
            agent.cli("exec", box, "--", "sh", "-c", gone).check()
        with process(agent, sleeper) as last:
            last.stdout.readline()
            assert run.communicate("go\n", timeout=PATIENCE)[0] == "still here\n"
            assert (run.returncode, last.wait(PATIENCE)) == (0, KILLED)
            assert "has ended (exit)" in last.stderr.read()


def test_file_rules_hold_and_the_number_of_commands_is_limited(agent, detached):
    (agent.workspace / "key").write_text("secret\n")
    (agent.workspace / "note").write_text("plain\n")
    box = detached("sleep 600", "files: {deny: [{path: key, on_violation: kill}]}")
    argv = [agent.machine.corpoclaw, "exec", box, "--", "sh", "-c", "echo up; cat"]
    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(process(agent, argv)) for _ in range(16)]
        assert {other.stdout.readline() for other in others} == {"up\n"}
        assert "16 further commands" in agent.cli("exec", box, "--", "true").stderr
        for number, other in enumerate(others):
            assert other.communicate(str(number), timeout=PATIENCE)[0] == str(number)

    assert agent.cli("exec", box, "--", "cat", "note").stdout == "plain\n"
    denied = agent.cli("exec", box, "--", "cat", "key")
    assert (denied.status, denied.stdout, agent.cli("wait", box).status) == (KILLED, "", KILLED)


def test_only_the_owner_and_root_may(shared):
    agent, program = shared, shared.machine.corpoclaw
    with service(agent):
        argv = agent.run_argv("", "cat", options=["--detach"])
        own = as_nobody(agent, argv).stdout.strip()
        roots = agent.run("", "cat", options=["--detach"]).check().stdout.strip()

        def is_refused(*arguments):
            result = as_nobody(agent, [program, *arguments])
            return result.returncode == FAILED and "no sandbox of yours" in result.stderr

        assert is_refused("exec", roots, "--", "touch", "made")
        assert is_refused("attach", roots)
        moves = [as_nobody(agent, [program, "phase", "next", box]).stderr for box in (roots, own)]
        assert ["has no phases" in said for said in moves] == [False, True], moves
        assert as_nobody(agent, [program, "exec", own, "--", "id", "-un"]).stdout == "nobody\n"
        assert agent.cli("exec", own, "--", "id", "-un").stdout == "nobody\n"
        assert as_nobody(agent, [program, "attach", own]).returncode == 0
        assert agent.cli("attach", roots).status == 0
        assert (is_refused("attach", roots), is_refused("wait", roots)) == (True, True)
        assert as_nobody(agent, [program, "wait", own]).returncode == 0

    assert not (agent.workspace / "made").exists()
    logged = [e for e in agent.events("admin") if e["action"] in ("exec", "attach")]
    assert [(e["action"], e["actor"].split()[0], e["refused"]) for e in logged] == [
        *(("exec", "nobody", True), ("attach", "nobody", True)),
        *(("exec", "nobody", False), ("exec", "root", False)),
        *(("attach", "nobody", False), ("attach", "root", False), ("attach", "nobody", True)),
    ]
