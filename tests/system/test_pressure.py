# SPDX-License-Identifier: Apache-2.0
"""Floods, a full disk, crowds and crashes. CORPOCLAW_SOAK=1 runs the last two at full size."""

import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from background import PATIENCE, agent_pid, finish, go, listed, notice, process, sandbox, service
from full_disk import fill
from rig import SOAK, census
from rig.agent import FAILED, KILLED, kind_of
from rig.egress_cases import FETCH4, FILES, allow, send
from rig.internet import ECHO, GREETING
from rig.machine import wait_for

LAYER = "/run/corpoclaw-private/layer"
# A guest's datagrams can wait in its card's queue.
UNTIL_HANDED_OVER = """
import fcntl, termios
while any(fcntl.ioctl(s, termios.TIOCOUTQ, bytes(4))):
    pass
"""
# gVisor drops what overflows its own queue, before the host sees it. This makes the sender wait.
SMALL_BUFFER = "s.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)"


def size(agent, soak, usual, emulated):
    return emulated if agent.emulated else soak if SOAK else usual


def flood(agent, count):
    """Each datagram is refused, and is an event. Then it says so."""
    program = f"""
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
{SMALL_BUFFER if agent.runtime == "gvisor" else ""}
for _ in range({count}):
    s.sendto(b"x", ("224.0.0.251", 5353))
{UNTIL_HANDED_OVER if agent.runtime == "qemu" else ""}
print("sent")
"""
    return f"python3 -IS -c '{program}'"


def accounted_for(events):
    """How many execs and datagrams are in those events, or counted by them."""
    logged = sum(e["type"] == "exec" or e.get("reason") == "multicast" for e in events)
    return logged + sum(e["count"] for e in events if e["type"] == "loss")


@pytest.mark.case(
    "agent", "A flood of events is counted exactly, and hides no other", peer="burst", needs="soak"
)
def test_a_flood_is_counted_exactly_and_hides_nothing(agent, machine, runtime, internet):
    count, fetches = size(agent, 100_000, 30_000, 2000), size(agent, 20, 20, 2)
    noise = f"{flood(agent, count)}; printf secret | busybox nc {ECHO} 9000"
    work = f"for i in $(seq {fetches}); do {FETCH4}; done"
    with (
        sandbox(agent, then=noise, options=["--task", "loud"]) as loud,
        sandbox(agent, allow(FILES), then=work, options=["--task", "quiet"]) as quiet,
    ):
        [reader] = (info["supervisor_pid"] for info in listed(agent) if info["task"] == "loud")
        if agent.emulated:  # so that a small flood overflows too
            machine.signal(reader, signal.SIGSTOP)
        go(loud)
        assert finish(quiet)[:2] == (0, GREETING * fetches)
        assert loud.stdout.readline() == "sent\n"
        if agent.emulated:
            machine.signal(reader, signal.SIGCONT)
        assert loud.wait(PATIENCE) == KILLED

    events = agent.events()
    kinds = Counter((e["task"], kind_of(e), e.get("reason")) for e in events)
    assert kinds["loud", "loss", None] > 0
    # Besides: three execs, and on gVisor one attempt.
    others = 3 + (runtime == "gvisor") - kinds["loud", "attempt", ""]
    assert accounted_for([e for e in events if e["task"] == "loud"]) == count + others
    assert kinds["loud", "kill", "unlisted"] == 1
    assert (kinds["quiet", "connection", "rule"], kinds["quiet", "loss", None]) == (2 * fetches, 0)


def busy(count):
    """Each exec is an event of a few KiB."""
    return f"words=$(seq 500); for i in $(seq {count}); do /bin/true $words; done; echo finished"


@pytest.mark.case("agent", "A full disk freezes sandboxes, and starts no new one")
def test_a_full_disk_freezes_sandboxes_and_loses_nothing(agent, machine, runtime, small_disk):
    count = size(agent, 300, 300, 40)
    with sandbox(agent, then=busy(count)) as run:
        fill(machine, small_disk)
        go(run)
        assert "frozen" in notice(run)
        assert agent.run("", "echo", "ran").status == FAILED
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(1)
        machine.call(small_disk.unlink)
        assert (run.wait(PATIENCE), run.stdout.read()) == (0, "finished\n")

    assert agent.run("", "echo", "ran").check().stdout == "ran\n"
    assert sum(event["argv"][0] == "/bin/true" for event in agent.events("exec")) == count
    assert {"freeze", "thaw"} <= {event["action"] for event in agent.events("agent")}


def test_a_spares_layer_that_turned_read_only_is_made_anew(agent, machine):
    """As happens to one whose blocks could not be written while the disk was full."""

    def spoil_the_spare():
        for spare in machine.run(
            "pgrep", "--parent", agent_pid(agent), "corpoclaw-sup"
        ).stdout.split():
            inside = ("nsenter", "--mount", "--target", spare)
            if machine.run(*inside, "test", "-d", f"{LAYER}/scratch").status == 0:
                return machine.run(*inside, "mount", "-o", "remount,ro", LAYER).status == 0
        return False

    with service(agent, "version: 1\nspare_slots: 1\n"):
        wait_for(spoil_the_spare, "a spare with a layer")
        agent.run("", "sh", "-c", "echo kept >made").check()
    assert (agent.workspace / "made").read_text() == "kept\n"


@pytest.mark.parametrize(
    ("choice", "outcome"), [("kill", (FAILED, "")), ("continue", (0, "finished\n"))]
)
def test_the_operator_may_choose_otherwise(agent, machine, small_disk, choice, outcome):
    with service(agent, f"version: 1\non_disk_full: {choice}\n"):
        with sandbox(agent, "workspace: {mode: live}", then=busy(300)) as run:
            fill(machine, small_disk)
            assert finish(run)[:2] == outcome
        small_disk.unlink()


def most_packets_on_a_link(machine):
    return max(int(line.split()[2]) for line in machine.sh("grep cclaw /proc/net/dev").splitlines())


def kill_supervisor_after_flood(agent, count, interrupt):
    machine = agent.machine
    with sandbox(
        agent, "workspace: {mode: live}", then=f"{flood(agent, count)}; read never"
    ) as run:
        wait_for(lambda: agent.events("exec"), "the first exec")
        supervisor = listed(agent)[0]["supervisor_pid"]
        interrupt(run)
        machine.signal(supervisor, signal.SIGSTOP)  # its death would cut the flood short
        assert run.stdout.readline() == "sent\n"
        if agent.runtime == "gvisor":
            wait_for(lambda: most_packets_on_a_link(machine) >= count, "the last datagrams")
        machine.signal(supervisor, signal.SIGKILL)


@pytest.mark.parametrize("delay", [0.05, 0.1, 0.2])
def test_a_supervisor_that_dies_in_a_flood_has_it_counted(agent, delay):
    kill_supervisor_after_flood(agent, 100_000, lambda run: (go(run), time.sleep(delay)))
    wait_for(lambda: agent.events("stop"), "the agent to clean up")

    assert accounted_for(agent.events()) == 100_000 + 2


@pytest.mark.case("agent", "A full disk under `on_disk_full: continue` stops nothing, and says so")
@pytest.mark.case("agent", "A supervisor dies with events that it has read and not written")
def test_a_supervisor_that_dies_holding_events_has_them_counted(
    agent, machine, runtime, small_disk
):
    def interrupt(run):
        fill(machine, small_disk)
        go(run)
        assert "events may be lost" in notice(run)

    count = size(agent, 30_000, 30_000, 300)
    with service(agent, "version: 1\non_disk_full: continue\n") as daemon:
        kill_supervisor_after_flood(agent, count, interrupt)
        assert any("left for the next agent" in line for line in iter(daemon.stderr.readline, ""))
        daemon.kill()
    machine.call(small_disk.unlink)
    listed(agent)  # which starts an agent, as there is a sandbox
    wait_for(lambda: agent.events("stop"), "the next agent to clean up")

    assert accounted_for(agent.events()) == count + 2


def assert_each_sandbox_is_whole(events):
    own = {}
    for event in events:
        own.setdefault(event["sandbox"], []).append(event)
    own.pop("")
    for story in own.values():
        assert [e["sandbox_sequence"] for e in story] == list(range(1, len(story) + 1))
        assert (story[0]["type"], story[-1]["type"]) == ("start", "stop")
    return len(own)


def assert_nothing_is_left(machine, before):
    # An adopted supervisor is no child of the last agent, which cannot wait for its exit.
    for left in census.added(before, census.take(machine)).get("process", ()):
        if left.endswith(" corpoclaw-sup"):
            wait_for(lambda own=left: own not in machine.call(census.processes)[0], left)
    left = census.added(before, census.take(machine))
    left.pop("bpf", None)  # the whole machine's; test_leftovers.py tells ours apart
    assert left == {}


@pytest.mark.case("agent", "A crowd of sandboxes leaks nothing and leaves nothing", needs="soak")
def test_a_crowd_runs_at_once_and_leaves_nothing(agent, machine, runtime, internet):
    crowd = size(agent, 1000 if runtime == "runc" else 100, 30 if runtime == "runc" else 10, 4)
    agent.stop()
    before = census.take(machine)
    with ExitStack() as stack:
        scripts = [send(ECHO, 9000) if i % 2 else FETCH4 for i in range(crowd)]
        runs = [stack.enter_context(sandbox(agent, allow(FILES), then=s)) for s in scripts]
        assert len(listed(agent)) == crowd
        outcomes = Counter(finish(run)[:2] for run in runs)

    assert outcomes == {(0, GREETING): crowd // 2, (KILLED, ""): crowd // 2}
    assert not any(packet.address == ECHO for packet in internet.seen().packets)
    agent.cli("agent", "stop").check()
    assert assert_each_sandbox_is_whole(agent.events()) == crowd
    assert_nothing_is_left(machine, before)


@pytest.mark.case("agent", "The agent is killed at random points, under load", needs="soak")
def test_the_agent_crashes_again_and_again_under_load(agent, machine, runtime, internet):
    crashes = size(agent, 100, 15 if runtime == "runc" else 8, 3)
    agent.stop()
    before, chance = census.take(machine), random.Random(1)
    pause = "sleep 1" if agent.emulated else ":"
    load = f"(while [ ! -e /tmp/stop ]; do {FETCH4} >/dev/null || echo failed; {pause}; done) &"
    with sandbox(agent, allow(FILES), before=load, then="touch /tmp/stop; wait") as steady:
        for _ in range(crashes):
            with process(agent, agent.run_argv("", "sh", "-c", send(ECHO, 9000))) as leak:
                time.sleep(chance.uniform(0, 1.5 if agent.emulated else 0.3))
                with suppress(OSError):
                    machine.signal(agent_pid(agent), signal.SIGKILL)
                assert leak.wait(PATIENCE) == KILLED, leak.stderr.read()
        assert finish(steady)[:2] == (0, "")

    assert not any(packet.address == ECHO for packet in internet.seen().packets)
    agent.cli("agent", "stop").check()
    events = agent.events()
    assert assert_each_sandbox_is_whole(events) == crashes + 1
    opened = [e for e in events if e["type"] == "connection" and e["state"] == "open"]
    assert len(opened) == len(internet.seen().requests)
    assert_nothing_is_left(machine, before)
