# SPDX-License-Identifier: Apache-2.0
"""Sandboxes and agents that run while a test does something else."""

import subprocess
from contextlib import contextmanager

from rig import errands
from rig.agent import TCG_WARNING
from rig.errands import has_ended
from rig.machine import LocalMachine, wait_for

PATIENCE = LocalMachine.patience

# Ends a Python program that has two connections to an echo server, `kept` and `cut`.
ECHO_TWICE = """
def echo(connection, word):
    try:
        connection.sendall(word)
        return connection.recv(99).decode()
    except OSError as error:
        return type(error).__name__
print(echo(kept, b"<a>"), echo(cut, b"<b>"), flush=True)
input()
print(echo(kept, b"<c>"), echo(cut, b"<d>"))
"""


@contextmanager
def process(agent, argv, **more):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = {"cwd": agent.workspace, "env": agent.env, "text": True, **pipes, **more}
    with agent.machine.call(subprocess.Popen, [str(word) for word in argv], **settings) as child:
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


def go(run):
    print("go", file=run.stdin, flush=True)


def notice(run):
    """Waits for the next line on its standard error."""
    return next(line for line in iter(run.stderr.readline, None) if line != TCG_WARNING)


def finish(run):
    out, err = run.communicate("go\n", timeout=PATIENCE)
    return run.returncode, out, err


@contextmanager
def service(agent, config=None, wrapper=(), **more):
    """An agent in the foreground."""
    argv = [*wrapper, agent.machine.corpoclaw, "agent"]
    if config:
        agent.machine.write(agent.folder / "agent.yaml", config)
        argv += ["--config", agent.folder / "agent.yaml"]
    with process(agent, argv, **more) as daemon:
        assert "ready" in daemon.stderr.readline()
        yield daemon
        daemon.terminate()
        daemon.wait(PATIENCE)


def listed(agent):
    return agent.cli_json("ps")


def agent_pid(agent):
    return agent.machine.call(errands.listener_pid, agent.state_dir / "agent.sock")


def wait_until_ended(pid):
    wait_for(lambda: has_ended(pid), f"process {pid} to end")


def converse(run, line):
    print(line, file=run.stdin, flush=True)
    return run.stdout.readline().strip()
