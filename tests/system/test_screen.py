# SPDX-License-Identifier: Apache-2.0
"""What a person sees on a terminal: `top`, colour and progress. A pipe gets none of it."""

import json
import os
import pty
import re
import shlex
import signal
import socket
from contextlib import contextmanager, suppress

from background import finish, go, listed, notice, process, sandbox, service
from rig.agent import KILLED
from rig.egress_cases import allow
from rig.internet import ECHO
from rig.machine import wait_for
from users import as_nobody

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
HOSTILE = "\x1b]2;taken\x07\x1b[2J"

# It keeps a flow and a processor busy until told, and then is refused one connection.
TALKER = f"""
import select, socket, sys
busy = socket.create_connection(("{ECHO}", 9000))
print("up", flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    busy.sendall(bytes(1000))
    busy.recv(9999)
    sum(range(20000))
socket.socket().connect_ex(("{ECHO}", 9001))
"""


def on_terminal(agent, *arguments, streams=("stdout", "stderr"), see=lambda _: None, **env):
    """What a terminal gets that has those streams."""
    ours, theirs = pty.openpty()
    argv = [agent.machine.corpoclaw, *arguments]
    env, shown = {**agent.env, "TERM": "xterm", "NO_COLOR": "", **env}, b""
    with process(agent, argv, env=env, **dict.fromkeys(streams, theirs)) as child:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(65536):
                shown += chunk
                see(shown)
        child.communicate()
    return shown.decode().replace("\r\n", "\n")


@contextmanager
def tmux(agent, script):
    def call(*words):
        argv = ["tmux", "-f", "/dev/null", "-S", agent.folder / "tmux", *words]
        return agent.machine.run(*argv, env=agent.env).check().stdout

    call("new-session", "-d", "-x", "120", "-y", "20", "bash", "-c", script)
    try:
        yield call
    finally:
        call("kill-server")


def shows(call, pattern):
    return wait_for(lambda: re.search(pattern, call("capture-pane", "-p")), pattern).string


def overview(agent, *arguments):
    return agent.cli_json("top", *arguments)


def test_top_shows_a_flow_and_then_the_kill(agent, internet):
    policy = allow(f"cidr: {ECHO}, ports: [9000]")
    top = shlex.join([str(agent.machine.corpoclaw), "top", "--interval", "250ms"])
    script = f"trap : INT; for _ in 1 2; do a=$(stty -g); {top}; s=$?; "
    script += '[ $a = $(stty -g) ] && echo "restored $s"; read; done; read'

    with process(agent, agent.run_argv(policy, "python3", "-IS", "-c", TALKER)) as run:
        assert run.stdout.readline() == "up\n"
        box = listed(agent)[0]["sandbox"]
        [entry] = overview(agent, box[:4])["sandboxes"]
        activity = entry["activity"]
        [flow] = activity["flows"]
        assert (flow["name"], flow["port"], activity["open_flows"]) == (ECHO, 9000, 1)
        assert flow["bytes_sent"] >= 1000 and flow["sent_per_second"] <= 60_000
        assert activity["processes"] >= 1 and activity["cpu_ns"] > 0
        assert 1 << 20 < activity["memory_bytes"] < 1 << 30
        assert overview(agent, "zz")["sandboxes"] == []

        with tmux(agent, script) as call:
            shows(call, rf"{box} root +runc .* [1-9]\d*% +[\d.]+M +\d+ running")
            shows(call, rf"{box} {ECHO} +9000 +\S+ +\S+ +[\d.]+K +[\d.]+K")
            call("resize-window", "-x", "60", "-y", "10")
            screen = shows(call, r"USER {7}RUNTIME")
            assert screen.startswith("sandboxes: 1 ") and "VERDICT" in screen
            call("send-keys", "q")
            assert "SANDBOX" not in shows(call, "restored 0")

            call("send-keys", "Enter")
            shows(call, "sandboxes: 1 ")
            go(run)
            assert run.wait() == KILLED
            shows(call, rf"(?s)sandboxes: 0 .*{box} +\S+ kill ")
            call("send-keys", "C-c")
            shows(call, "restored 130")
            assert call("display", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}") == "011\n"


def test_top_shows_a_user_only_their_own_and_waits_for_no_sandbox(shared):
    def of_nobody():
        result = as_nobody(shared, [shared.machine.corpoclaw, "top", "--json"])
        return json.loads(result.stdout)

    with service(shared), sandbox(shared), sandbox(shared):
        killed, stopped = listed(shared)
        shared.cli("kill", killed["sandbox"]).check()
        shared.machine.signal(stopped["supervisor_pid"], signal.SIGSTOP)
        try:
            text = shared.cli("top").check().stdout
        finally:
            shared.machine.signal(stopped["supervisor_pid"], signal.SIGCONT)

        assert re.search(rf"{stopped['sandbox']} root .* silent", text)
        assert re.search(rf"{killed['sandbox']} +\S+ kill ", text)
        assert "\x1b" not in text
        assert (of_nobody()["sandboxes"], of_nobody()["verdicts"]) == ([], [])


def test_top_puts_those_that_are_held_back_first(agent, internet):
    for name in ".env", ".npmrc", "id_rsa":
        (agent.workspace / name).write_text("dummy\n")
    policy, sweep = "detect: {credential_sweep: %s}", "cat .env .npmrc id_rsa >/dev/null"

    with (
        sandbox(agent),
        sandbox(agent, policy % "freeze", then=f"{sweep}; read more") as frozen,
        sandbox(agent, policy % "narrow", before=sweep) as narrowed,
    ):
        go(frozen)
        assert "waits for approval" in notice(frozen) and "credential_sweep" in notice(narrowed)
        rows = agent.cli("top", "--once").check().stdout.splitlines()[3:6]

    *held, last = (row.split()[-1] for row in rows)
    assert (sorted(held), last) == (["frozen,approval", "narrowed"], "running")


def test_colour_is_for_a_terminal_and_a_workload_cannot_add_to_it(agent, internet):
    then = f"exec 2>&-; bash -c ': >/dev/tcp/{ECHO}/9000' {shlex.quote(HOSTILE)}"
    with sandbox(agent, then=then) as run:
        assert "\x1b" not in COLOUR.sub("", on_terminal(agent, "ps"))
        assert finish(run)[0] == KILLED
    agent.stop()
    plain, shown = agent.cli("events").check().stdout, on_terminal(agent, "events")

    assert "\x1b" not in plain and r"\x1b]2;taken" in plain
    assert re.search(r"\x1b\[1;31mconnection kill\x1b\[0m", shown)
    assert COLOUR.sub("", shown) == plain
    assert on_terminal(agent, "events", NO_COLOR="1") == plain
    assert on_terminal(agent, "events", TERM="dumb") == plain


def test_each_stream_decides_on_colour_for_itself(agent):
    assert on_terminal(agent, "pz", streams=["stderr"]).startswith("\x1b[1;31mcorpoclaw:\x1b[0m ")
    assert "\x1b" not in on_terminal(agent, "log", "--help", streams=["stderr"])
    assert "\x1b" in on_terminal(agent, "log", "--help", streams=["stdout"])


def test_a_slow_start_shows_its_step_and_erases_it(agent):
    with agent.machine.call(socket.create_server, ("127.0.0.1", 0)) as registry:
        image = f"127.0.0.1:{registry.getsockname()[1]}/slow"
        argv = agent.run_argv("", "true", options=["--image", image])

        def hang_up_once_shown(shown):
            if b"unpacking the image (" in shown:
                registry.close()

        shown = on_terminal(agent, *argv[1:], streams=["stderr"], see=hang_up_once_shown)

    progress, _, complaint = shown.rpartition("\r\x1b[K")
    assert re.fullmatch(r"(\r. [a-z ]+ \(\d+s\)\x1b\[K)+", progress)
    assert COLOUR.sub("", complaint).startswith("corpoclaw: ")


def test_a_kill_is_red(agent, internet):
    argv = agent.run_argv("", "bash", "-c", f": >/dev/tcp/{ECHO}/9000")
    shown = on_terminal(agent, *argv[1:], streams=["stderr"])
    assert re.search(r"\x1b\[1;31mcorpoclaw: [^\n]*kill[^\n]*\x1b\[0m\n", shown)
