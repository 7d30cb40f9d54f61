# SPDX-License-Identifier: Apache-2.0
"""An interactive program behaves as it does outside, on each runtime."""

import contextlib
import subprocess
import termios

import pytest

from rig.agent import TCG_WARNING
from terminals import CTRL_C, CTRL_D, CTRL_Z, Session


@pytest.fixture
def start(agent, runtime):
    with contextlib.ExitStack() as stack:
        yield lambda *command, **settings: stack.enter_context(
            contextlib.closing(Session(agent, *command, **settings))
        )


@pytest.mark.every_tier
def test_the_command_gets_a_terminal_of_its_own_and_ours_is_restored(start):
    script = "test -t 0 -a -t 1 -a -t 2 && echo ready >/dev/tty; read a; cat; echo got $a; exit 3"
    session = start("sh", "-c", script)

    session.expect(b"ready\r\n")
    session.type("cafx\x7fé\r".encode() + CTRL_D)
    assert session.expect("got café\r\n".encode()).count(b"caf") == 1  # one echo, not two
    assert session.status() == 3
    assert termios.tcgetattr(session.slave) == session.modes


@pytest.mark.every_tier
def test_an_ordinary_user_is_themselves_inside(start, workspace):
    script = "touch made ~/made; grep CapBnd /proc/self/status >/dev/tty; id -un >/dev/stderr"
    session = start("sh", "-ec", script, user="www-data")

    assert session.expect(b"www-data\r\n").split() == [b"CapBnd:", b"0" * 16]
    assert session.status() == 0
    assert (workspace / "made").owner() == "www-data"


@pytest.mark.every_tier(soak=True)
def test_redirected_errors_stay_off_the_terminal(start):
    session = start("sh", "-c", "echo err >&2; test -t 1 && echo out", stderr=subprocess.PIPE)

    assert session.expect(b"out\r\n") == b""
    assert session.process.stderr.read().removeprefix(TCG_WARNING.encode()) == b"err\n"


@pytest.mark.every_tier(soak=True)
def test_the_last_of_the_output_arrives(start):
    session = start("seq", "30000")

    assert session.expect(b"30000\r\n").split() == [b"%d" % n for n in range(1, 30000)]
    assert session.status() == 0


@pytest.mark.every_tier(soak=True)
def test_ctrl_c_interrupts_and_ctrl_z_strands_nobody(start):
    session = start("sh", "-c", "echo ready; exec sed -u s/^/read:/")

    session.expect(b"ready")
    session.type(CTRL_Z)
    session.expect(rb"\^Z")
    session.type(b"more\r")
    session.expect(b"read:more")
    session.type(CTRL_C)
    assert session.status() == 130


@pytest.mark.every_tier(soak=True)
def test_in_raw_mode_every_key_is_just_a_key(start):
    session = start("sh", "-c", "stty raw -echo; echo ready; head -c 6 | od -An -tx1")

    session.expect(b"ready")
    session.type(CTRL_C + CTRL_Z + b"\x1c" + CTRL_D + b"\0\r")
    session.expect(b"03 1a 1c 04 00 0d")
    assert session.status() == 0


@pytest.mark.every_tier
def test_a_shell_has_job_control_and_its_jobs_follow_the_window(start):
    session = start("env", "PS1=prompt>", "bash", "--norc")
    job = b"""sh -c 'trap "stty size" WINCH; trap "echo CO NT" CONT; stty size; \
while :; do sleep 9 & wait; done'\r"""

    session.expect(b"prompt>")
    session.type(job)
    session.expect(b"30 100")
    session.resize(41, 132)
    session.expect(b"41 132")

    session.type(CTRL_Z)
    session.expect(b"(?s)Stopped.*prompt>")
    session.type(b"fg\r")
    session.expect(b"CO NT\r\n")
    session.type(b"exit 1\r")  # typed ahead, so Ctrl-C discards it
    session.expect(b"exit 1")
    session.type(CTRL_C)
    session.expect(b"prompt>")
    session.type(b"exit $?\r")
    assert session.status() == 130
