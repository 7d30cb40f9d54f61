# SPDX-License-Identifier: Apache-2.0
"""A real server program on the far side."""

import subprocess
from contextlib import contextmanager

from rig.internet import NAMESPACE


@contextmanager
def server(machine, folder, *argv):
    """In the rig's internet, with `home` as root's. It says when it is up."""
    enter = ["nsenter", f"--net={NAMESPACE}", "unshare", "--mount", "sh", "-ec"]
    script = 'mount --bind ../home /root; exec "$@" 2>&1'
    settings = {"cwd": folder, "env": machine.environment(), "stdout": subprocess.PIPE}
    with machine.call(subprocess.Popen, [*enter, script, "sh", *argv], **settings) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()
