# SPDX-License-Identifier: Apache-2.0
"""Many calls in one sandbox, through tests/tools/probe.c, and a pause for the host to act in."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from rig import BUILD
from rig.agent import Agent
from rig.machine import LocalMachine, Result

PROBE = BUILD / "tests/probe"

# `intrude COMMAND...` runs as the machine's root, in a cgroup below the sandbox's `workload`.
INTRUDE = """
    intrude() {
        nested=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/$(pidof corpoclaw-init)/cgroup)/a/b
        mkdir -p $nested
        sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' $nested "$@"
    }
"""


@dataclass(frozen=True)
class Probed:
    result: Result
    answers: dict[str, str]  # each call's "ok", or its error

    @property
    def passed(self) -> list[str]:
        return [call for call, answer in self.answers.items() if answer == "ok"]

    @property
    def refused(self) -> list[str]:
        return [call for call, answer in self.answers.items() if answer != "ok"]


def command(calls: Iterable[str]) -> str:
    return shlex.join(["./probe", *calls])


def prepare(agent: Agent, script: str = "") -> None:
    """Makes the workspace anew, puts the probe in it, and runs the script there."""
    source = PROBE if isinstance(agent.machine, LocalMachine) else agent.machine.scratch / "probe"
    renew = "mv workspace $(mktemp -d old.XXXXXX); mkdir workspace; cd workspace"
    agent.machine.sh(f"{renew}; cp {source} probe\n{script}", cwd=agent.folder)


def probe(agent: Agent, policy: str, calls: Iterable[str] = (), meanwhile: str = "") -> Probed:
    """`meanwhile` runs on the machine, in the workspace, between the start and the calls.

    It finds the policy's file in $policy, and the answers of any probe that it runs count too.
    """
    argv = agent.run_argv(policy, "sh", "-c", f"echo up; read go; exec {command(calls)} </dev/null")
    script = f"""
        {INTRUDE}
        policy={argv[argv.index("--policy") + 1]}
        rm -f ../in ../out; mkfifo ../in ../out
        {shlex.join(argv)} <../in >../out &
        run=$!
        exec 3>../in 4<../out
        if read up <&4; then
            ( set -e; {meanwhile or ":"} ) || echo meanwhile failed
            echo go >&3
            cat <&4
        fi
        wait $run
    """
    result = agent.machine.run("sh", "-c", script, cwd=agent.workspace, env=agent.env)
    answers = dict(line.rsplit(" ", 1) for line in result.stdout.splitlines())
    assert "meanwhile" not in answers, result.stderr
    return Probed(result, answers)
