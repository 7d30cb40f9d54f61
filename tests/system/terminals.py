# SPDX-License-Identifier: Apache-2.0
"""A command on a terminal, with the test as its user."""

import os
import re
import select
import subprocess
import termios

from background import PATIENCE
from rig.agent import TCG_WARNING

CTRL_C, CTRL_D, CTRL_Z = b"\x03", b"\x04", b"\x1a"


def as_user(agent, user, argv):
    """Root starts the agent. The build may lie where the user cannot reach, hence the copy."""
    agent.run("", "true", options=["--runtime", "runc"]).check()
    agent.machine.sh(f"cp {argv[0]} client; chown {user}: workspace", agent.folder)
    identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    return ["setpriv", *identity, agent.folder / "client", *argv[1:]]


class Terminal:
    """Any command line, on a terminal of 30 by 100."""

    def __init__(self, agent, argv, stderr=None):
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.unread = b""
        self.resize(30, 100)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            cwd=agent.workspace,
            env=agent.env,
            stdin=self.slave,
            stdout=self.slave,
            stderr=stderr or self.slave,
        )

    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.modes

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, pattern):
        """Reads up to the pattern, and returns what came before it."""
        while not (found := re.search(pattern, self.unread)):
            ready = select.select([self.master], [], [], PATIENCE)[0]
            assert ready, f"waited for {pattern} after {self.unread[-500:]}"
            self.unread += os.read(self.master, 1 << 16)
        before, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return before

    def status(self):
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.communicate()
        os.close(self.master)
        os.close(self.slave)


class Session(Terminal):
    """`corpoclaw run` on a terminal."""

    def __init__(self, agent, *command, stderr=None, user=None, policy="", options=()):
        argv = agent.run_argv(policy, *command, options=options)
        super().__init__(agent, as_user(agent, user, argv) if user else argv, stderr)
        if agent.runtime == "qemu" and not stderr:
            assert self.expect(TCG_WARNING.strip().encode() + b"\r*\n") == b""
