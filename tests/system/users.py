# SPDX-License-Identifier: Apache-2.0
"""What a user who is not root can do. Such a test takes the fixture `shared`."""

import os
import pwd
import shutil
import subprocess

import pytest

from rig import BUILD

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
BECOME_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def shared(agent, machine, monkeypatch):
    """The program where every user can run it, and a workspace of nobody's."""
    for part in "bin", "lib", "share":
        shutil.copytree(BUILD / part, agent.folder / "prefix" / part, symlinks=True)
    monkeypatch.setattr(machine, "corpoclaw", agent.folder / "prefix/bin/corpoclaw")
    os.chown(agent.workspace, NOBODY.pw_uid, NOBODY.pw_gid)
    return agent


def as_nobody(agent, argv):
    settings = {"cwd": agent.workspace, "env": agent.env, "text": True, **AS_NOBODY}
    return subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, **settings)


def cli_as_nobody(agent, *arguments):
    program = agent.folder / "corpoclaw"
    agent.machine.run("install", agent.machine.corpoclaw, program).check()
    return agent.machine.run(*BECOME_NOBODY, program, *arguments, env=agent.env)
