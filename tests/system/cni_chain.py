# SPDX-License-Identifier: Apache-2.0
"""What the tests of the CNI plugin and of its installation share."""

from governed import configure_pods


def configure(agent, cri=None, **settings):
    socket = cri.socket if cri else agent.folder / "none"
    return configure_pods(agent, socket, {"agents": ""}, **settings)


def touch(pod, agent, name):
    """A container whose first act leaves a trace on the host."""
    return pod.run("touch", f"/w/{name}", mounts={"/w": agent.workspace}).check()


def traces(agent):
    return sorted(path.name for path in agent.workspace.iterdir())
