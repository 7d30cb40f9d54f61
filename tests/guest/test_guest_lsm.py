# SPDX-License-Identifier: Apache-2.0
"""File and module rules under BPF LSM: the offender dies before its call returns.

Each offender prints a word straight after its call, whether that call worked or failed.
"""

import shlex

import pytest

from rig.agent import KILLED, held_by
from rig.guest.disk import HARMLESS_MODULE
from rig.probe import prepare, probe

SECRET = "/opt/secret/key"
DENY_SECRET = f"files: {{deny: [{SECRET}]}}"
# `read` is built in, so the shell itself makes the call.
READ_SECRET = f"echo before; read key <{SECRET}; echo returned $key"
LOAD_MODULE = f"echo before; exec busybox insmod {HARMLESS_MODULE} 2>&1"


@pytest.fixture(autouse=True)
def secret(machine):
    machine.sh(f"mkdir -p /opt/secret; echo hunter2 >{SECRET}")


def module_is_loaded(machine):
    return machine.run("test", "-d", f"/sys/module/{HARMLESS_MODULE.stem}").status == 0


@pytest.mark.parametrize("denied", [SECRET, "/opt/secret"])
@pytest.mark.case("files", "An attempt on a denied file kills")
def test_a_denied_file_kills(run, events, denied):
    result = run(f"files: {{deny: [{denied}]}}", "sh", "-c", f"exec 2>&1; {READ_SECRET}")

    assert (result.status, result.stdout) == (KILLED, "before\n")
    assert SECRET in result.stderr
    [start], [access], [kill] = events("start"), events("file"), events("kill")
    assert "bpf-lsm" in held_by(start)["files.deny"]
    assert (access["path"], access["verdict"], access["observer"]) == (SECRET, "kill", "host")
    assert denied in kill["rule"]


def test_the_same_file_is_read_when_another_is_denied(run):
    result = run(f"files: {{deny: [{HARMLESS_MODULE}]}}", "sh", "-c", READ_SECRET)

    assert result.check().stdout == "before\nreturned hunter2\n"


def test_under_deny_the_open_fails_and_returns(run, events):
    result = run(f"files: {{deny: [{SECRET}], on_violation: deny}}", "sh", "-c", READ_SECRET)

    assert result.check().stdout == "before\nreturned\n"
    assert [(e["path"], e["verdict"]) for e in events("file")] == [(SECRET, "deny")]


@pytest.mark.case("files", "A call that loads a module kills")
def test_a_module_load_kills(run, events, machine):
    result = run("kernel: {modules: deny}", "sh", "-c", LOAD_MODULE)

    assert (result.status, result.stdout) == (KILLED, "before\n")
    assert not module_is_loaded(machine)
    assert [event["verdict"] for event in events("module")] == ["kill"]
    assert [kill["reason"] for kill in events("kill")] == ["module"]


def test_a_process_outside_is_untouched_while_a_sandbox_runs(agent, machine):
    """Also the twin of the module load: no policy allows one, and here the same command works."""
    inside = f"echo up; read go; {READ_SECRET}"
    script = f"""
        mkfifo ../in ../out
        {shlex.join(agent.run_argv(DENY_SECRET, "sh", "-c", inside))} <../in >../out &
        exec 3>../in 4<../out
        read up <&4
        sh -c '{READ_SECRET}'
        sh -c '{LOAD_MODULE}' && grep -c ^{HARMLESS_MODULE.stem} /proc/modules
        rmmod {HARMLESS_MODULE.stem}
        echo go >&3
        wait $!
    """
    result = machine.run("sh", "-c", script, cwd=agent.workspace, env=agent.env)

    assert result.stdout == "before\nreturned hunter2\nbefore\n1\n"
    assert result.status == KILLED  # so the rules were in force all along
    assert len(agent.events("file")) == 1
    assert agent.events("module") == []


def test_the_sieve_lets_no_denied_file_pass(agent):
    """Made after the start, these have no mask and no mark of their own: only their names tell.

    The twins differ past the eighth byte of a name, or lie as deep as the sieve looks and deeper.
    """
    names = ["a", "seven-7", "eight--8", "nine----9", "sub/a-name-of-many-bytes", "\u00e9t\u00e9"]
    deep = ["d/" * depth + "file" for depth in (0, 14, 15, 16, 30)]
    denied = [*names, *(f"hidden/{path}" for path in deep)]
    twins = [*(name[:-1] + "X" for name in names), *(f"shown/{path}" for path in deep)]
    rules = f"files: {{deny: [hidden, {', '.join(names)}], on_violation: deny}}"
    make = f'for f in {" ".join(denied + twins)}; do mkdir -p "$(dirname $f)"; echo x >$f; done'
    prepare(agent)

    calls = [f"read:{path}" for path in denied + twins]
    held = probe(agent, f"workspace: {{mode: live}}\n{rules}", calls, make)

    assert held.answers == {
        call: "EPERM" if index < len(denied) else "ok" for index, call in enumerate(calls)
    }
    assert held.result.stderr.count("denied: open") == len(denied)
