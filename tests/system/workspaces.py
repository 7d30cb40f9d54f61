# SPDX-License-Identifier: Apache-2.0
"""Work in a workspace, and what a kill leaves of it."""

from rig.internet import ECHO

GIT = "git -c user.name=A -c user.email=a@example.com"
REPOSITORY = f"git init -q -b main; echo one >f; git add f; {GIT} commit -qm one"
LEAK = f"busybox nc {ECHO} 80"
LIVE = "workspace: {mode: live}"
WORK = "echo precious >work.txt"


def shell(run, script, policy=""):
    return run(policy, "sh", "-ec", script)


def quarantines(agent):
    return agent.cli_json_lines("workspace", "list")


def assert_work_is_quarantined(agent):
    assert agent.machine.run("test", "-e", agent.workspace / "work.txt").status == 1
    agent.cli("workspace", "restore").check()
    assert agent.machine.read(agent.workspace / "work.txt") == "precious\n"
