# SPDX-License-Identifier: Apache-2.0
"""A sandbox that takes in private data and untrusted content, and then tries to send."""

from contextlib import contextmanager

from background import process
from rig.egress_cases import allow
from rig.internet import ECHO, OTHER_ECHO

RULES = allow(
    f"cidr: {ECHO}, ports: [9000]",
    f"cidr: {ECHO}, ports: [9001], stays_open: true",
    f"cidr: {OTHER_ECHO}, ports: [9000], labels: [untrusted]",
)
# All connections are open, and nothing but the send itself follows the last step.
LEAK = f"""
import socket, sys
out, kept = (socket.create_connection(("{ECHO}", port)) for port in (9000, 9001))
web = socket.create_connection(("{OTHER_ECHO}", 9000))
def echo(connection, word):
    try:
        connection.sendall(word)
        return connection.recv(99).decode()
    except OSError:
        return "closed"
def take(step):
    return echo(web, b"<page>") if step == "web" else open(step).read()
*early, last = sys.argv[1:]
for step in early:
    take(step)
print(echo(out, b"<before>"), flush=True)
input()
take(last)
print(echo(out, b"<secret>"), echo(kept, b"<kept>"), flush=True)
"""
CLOSED, OPEN = "closed <kept>\n", "<secret> <kept>\n"


def tainting(more=""):
    return RULES + f"detect: {{taint: {{private: [vault], untrusted: [mail], {more}}}}}"


@contextmanager
def leak(agent, *steps, policy=None):
    agent.machine.sh("mkdir vault; echo key >vault/key; echo hi >mail", cwd=agent.workspace)
    argv = agent.run_argv(policy or tainting(), "python3", "-IS", "-c", LEAK, *steps)
    with process(agent, argv) as run:
        assert run.stdout.readline() == "<before>\n", run.stderr.read()
        yield run
