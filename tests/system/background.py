# SPDX-License-Identifier: Apache-2.0
"""Sandboxes and agents that run while a test does something else."""

import json
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

from rig.machine import LocalMachine, wait_for

PATIENCE = LocalMachine.patience


@contextmanager
def process(agent, argv, **more):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = {"cwd": agent.workspace, "env": agent.env, "text": True, **pipes, **more}
    with subprocess.Popen([str(word) for word in argv], **settings) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def sandbox(agent, policy="", then="", options=(), before="", **more):
    """Runs `before`, and waits. A line on its input makes it run `then`."""
    script = f"{before}\necho up; read go\n{then}"
    with process(agent, agent.run_argv(policy, "sh", "-c", script, options=options), **more) as run:
        assert run.stdout.readline() == "up\n", run.stderr.read()
        yield run


def finish(run):
    out, err = run.communicate("go\n", timeout=PATIENCE)
    return run.returncode, out, err


@contextmanager
def service(agent, config=None, **more):
    """An agent in the foreground."""
    argv = [agent.machine.corpoclaw, "agent"]
    if config:
        (agent.folder / "agent.yaml").write_text(config)
        argv += ["--config", agent.folder / "agent.yaml"]
    with process(agent, argv, **more) as daemon:
        assert "ready" in daemon.stderr.readline()
        yield daemon
        daemon.terminate()
        daemon.wait(PATIENCE)


def listed(agent):
    return json.loads(agent.cli("ps", "--json").check().stdout)


def connect(agent):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(agent.state_dir / "agent.sock"))
    return connection


def agent_pid(agent):
    with connect(agent) as connection:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("3i", credentials)[0]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def wait_until_ended(pid):
    wait_for(lambda: has_ended(pid), f"process {pid} to end")
