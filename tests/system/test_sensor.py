# SPDX-License-Identifier: Apache-2.0
"""The sensor inside gVisor: what it cannot tell is counted, and its end is never quiet."""

import os
import signal
from pathlib import Path

import pytest

from background import PATIENCE, listed, sandbox
from rig.agent import FAILED, KILLED
from rig.egress_cases import CURL, FILES, allow, send
from rig.internet import ECHO, ECHO6, WEB


@pytest.fixture
def runtime():
    return "gvisor"


@pytest.mark.place("gvisor")
@pytest.mark.case("files", "Trace points give exec, file and connect events", needs="gvisor")
def test_each_kind_of_call_is_logged_with_its_process(run, events, runtime, internet, workspace):
    (workspace / "key").write_text("hunter2\n")
    script = f"""
        cat key; busybox nc 127.0.0.1 9; {CURL} -4 https://files.example.com/hello
        {send(ECHO6, 9001)}; {send(ECHO, 9000)}
    """
    policy = allow(FILES, f'cidr: "{ECHO6}"') + "files: {deny: [key]}"

    assert run(policy, "sh", "-c", script).status == KILLED

    attempts = events("attempt")
    assert [(e["address"], e["port"], e["name"], e["process"]["name"]) for e in attempts] == [
        (WEB, 443, "files.example.com", "curl"),
        (ECHO6, 9001, "", "busybox"),
        (ECHO, 9000, "", "busybox"),
    ]
    assert {e["verdict"] for e in attempts} == {"unspecified"}
    calls = attempts + events("file")
    assert {e["observer"] for e in calls + events("exec")} == {"guest"}
    assert (
        len({e["process"]["pid"] for e in calls} & {e["process"]["pid"] for e in events("exec")})
        == 4
    )
    assert {(e["observer"], e["process"]) for e in events("connection")} == {("host", None)}
    assert [kill["process"] for kill in events("kill")] == [attempts[-1]["process"]]


def test_a_flood_of_connects_is_logged_or_counted(run, events, runtime):
    program = f"""
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(12000):
    s.connect(("{ECHO}", 9000))
"""
    run("", "python3", "-ISc", program).check()

    assert len(events("attempt")) + sum(loss["count"] for loss in events("loss")) == 12000


def test_an_exec_that_the_sink_drops_is_counted(run, events, runtime):
    script = "/bin/true plain; /bin/true $(printf '\\377'); /bin/true $(seq 70000); /bin/true last"

    run("", "sh", "-c", script).check()

    assert [e["argv"][1] for e in events("exec") if e["path"].endswith("true")] == ["plain", "last"]
    assert [(e["source"], e["count"]) for e in events("loss")] == [("sensor", 1)] * 2


def test_the_reader_is_confined_and_its_death_ends_the_sandbox(agent, runtime, workspace):
    with sandbox(agent, before="echo work >made") as run:
        supervisor = listed(agent)[0]["supervisor_pid"]
        [reader] = (
            path.parent
            for path in Path("/proc").glob("[0-9]*/status")
            if is_reader_of(supervisor, path)
        )
        assert "Seccomp:\t2" in (reader / "status").read_text()
        assert "Uid:\t0" not in (reader / "status").read_text()
        assert not (reader / "root" / agent.state_dir.relative_to("/")).exists()

        os.kill(int(reader.name), signal.SIGKILL)

        assert run.wait(PATIENCE) == FAILED
        assert "sensor failed: Killed" in run.stderr.read()
    assert not (workspace / "made").exists()


def is_reader_of(supervisor, status):
    try:
        text = status.read_text()
    except OSError:
        return False
    return "corpoclaw-sense" in text and f"PPid:\t{supervisor}\n" in text
