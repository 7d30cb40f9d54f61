# SPDX-License-Identifier: Apache-2.0
"""The socket API as another program would use it, and what it lets each user do."""

import os
import struct

import pytest

from api_client import connect, protoc, receive, send
from background import finish, listed, sandbox, service
from rig.agent import FAILED, KILLED
from users import AS_NOBODY, NOBODY, as_nobody

RUN = 'version: 1 run { policy { profiles: "offline" } '


def test_a_program_runs_a_command_through_the_socket(agent):
    with service(agent), connect(agent) as connection:
        send(
            connection,
            f"""version: 1 run {{
                policy {{ path: "p" sources {{ path: "p" text: "version: 1" }} }} runtime: "runc"
                workspace: "{agent.workspace}" argv: ["sh", "-c", "read x; echo $x$SECRET; exit 7"]
                environment: "SECRET=not passed"
            }}""",
        )
        started, (stdin, stdout, stderr) = receive(connection)
        os.write(stdin, b"hello\n")
        ended, _ = receive(connection)
        output = os.read(stdout, 99)
        for descriptor in stdin, stdout, stderr:
            os.close(descriptor)

    assert started.startswith("started {")
    assert "exit_status: 7" in ended
    assert output == b"hello\n"


@pytest.mark.parametrize(
    ("request_text", "complaint"),
    [
        ("version: 2 list {}", "version 1"),
        ("version: 1", "does not know"),
        ("version: 1 kill {}", "name one"),
        (RUN + 'workspace: "/" }', "no command"),
        (RUN + 'workspace: "w" argv: "x" }', "absolute"),
        (RUN + 'workspace: "/w" argv: "x\\0" }', "NUL"),
        (RUN + 'workspace: "/w" argv: "x" task: "\\033" }', "task"),
        ('version: 1 run { policy { path: "/etc/passwd" } workspace: "/w" argv: "x" }', "No such"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(agent, request_text, complaint):
    with service(agent, "version: 1\nspare_slots: 0"), connect(agent) as connection:
        send(connection, request_text)
        reply, _ = receive(connection)

    assert reply.startswith("failure {")
    assert complaint in reply


def test_garbage_and_silence_hold_up_no_one(agent, run):
    with service(agent), connect(agent) as silent:
        silent.sendall(b"\0\0\0\x10half")
        for garbage in b"\xff\xff\xff\xff", b"\0\0\0\3\xff\xff\xff":
            with connect(agent) as connection:
                connection.sendall(garbage)
                assert "cannot read the request" in receive(connection)[0]
        run("", "true").check()


def test_a_user_is_who_the_kernel_says(shared, runtime):
    with service(shared):
        result = as_nobody(shared, shared.run_argv("", "sh", "-c", "id -un | tee made"))

    assert (result.returncode, result.stdout) == (0, "nobody\n"), result.stderr
    assert (shared.workspace / "made").stat().st_uid == NOBODY.pw_uid
    [start] = shared.events("start")
    assert (start["user"], start["tenant"]) == ("nobody", "nobody")
    assert start["actor"].startswith(f"nobody (uid {NOBODY.pw_uid}, pid ")


@pytest.mark.parametrize("option", ["--tenant", "--user", "--as"])
def test_only_root_names_another(shared, option):
    argv = shared.run_argv("", "true", options=[option, "daemon"])
    with service(shared):
        refused = as_nobody(shared, argv)
        shared.run("", "true", options=[option, "daemon"]).check()

    assert (refused.returncode, "only root" in refused.stderr) == (FAILED, True)
    [start] = shared.events("start")
    assert "daemon" in (start["user"], start["tenant"])
    assert "refuse" in shared.actions("agent")


def test_a_users_paths_are_opened_as_that_user(shared):
    private = shared.folder / "private"
    private.mkdir()
    (private / "key").write_text("root's\n")
    policy = f"files: {{toolchains: [{private}/]}}"
    attempts = [
        shared.run_argv("", "cat", "key", options=["--workspace", private]),
        shared.run_argv(policy, "cat", private / "key"),
    ]
    with service(shared):
        assert [as_nobody(shared, argv).stdout for argv in attempts] == ["root's\n"] * 2
        private.chmod(0o700)
        assert [as_nobody(shared, argv).stdout for argv in attempts] == [""] * 2


def test_users_see_and_kill_only_their_own(shared):
    program = shared.machine.corpoclaw
    with service(shared), sandbox(shared) as roots, sandbox(shared, **AS_NOBODY) as own:
        ids = {info["user"]: info["sandbox"] for info in listed(shared)}
        shown = as_nobody(shared, [program, "ps"]).stdout

        assert (ids["nobody"] in shown, ids["root"] in shown) == (True, False)
        assert as_nobody(shared, [program, "kill", ids["root"]]).returncode == 1
        assert as_nobody(shared, [program, "agent", "stop"]).returncode == 2
        assert as_nobody(shared, [program, "events"]).stdout == ""
        assert as_nobody(shared, [program, "kill", "--all"]).stdout == ids["nobody"] + "\n"
        assert (own.wait(), finish(roots)[0]) == (KILLED, 0)


@pytest.mark.parametrize(
    ("setting", "status"),
    [("group: nogroup", 0), ("group: daemon", FAILED), ("sandboxes_per_user: 0", FAILED)],
)
def test_the_configuration_limits_who_may_run(shared, setting, status):
    with service(shared, f"version: 1\n{setting}\n"):
        assert as_nobody(shared, shared.run_argv("", "true")).returncode == status


def test_only_root_starts_an_agent(shared):
    result = as_nobody(shared, shared.run_argv("", "true"))

    assert (result.returncode, "sudo" in result.stderr) == (FAILED, True)


def test_under_sudo_the_sandbox_is_the_callers(shared):
    assert shared.run("", "id", "-un", env={"SUDO_USER": "nobody"}).check().stdout == "nobody\n"
    assert shared.run("", "id", "-un", env={"SUDO_USER": "daemon"}).check().stdout == "root\n"


@pytest.mark.case("neighbours", "A sandbox calls an agent whose socket it can see")
def test_a_sandbox_may_not_call_an_agent(agent, runtime):
    inside = agent.workspace / "agent.sock"
    request = protoc("--encode=corpoclaw.Request", b"version: 1 list {}")
    script = f"""
import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect("{inside}")
if not sys.argv[1:]:
    s.send({struct.pack(">I", len(request)) + request})
sys.stdout.buffer.write(s.recv(999))
"""
    with sandbox(agent):
        agent.machine.call(os.link, agent.state_dir / "agent.sock", inside)
        outside = agent.machine.run("python3", "-ISc", script).check()
        result = agent.run("workspace: {mode: live}", "python3", "-ISc", script, "only listen")

    assert "running" in outside.stdout
    refusal = "a sandbox may not call" if runtime == "runc" else "ConnectionRefusedError"
    assert refusal in result.stdout + result.stderr
