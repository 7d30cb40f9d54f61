# SPDX-License-Identifier: Apache-2.0
"""What the tests of the CNI plugin and of its installation share."""

import json


def configure(agent, cri=None, more=None):
    rules = [{"namespaces": ["agents"], "tenant": "t", "policy": str(agent.policy_file(""))}]
    pods = {"rules": rules, "cri": str(cri.socket if cri else agent.folder / "none")}
    return agent.configure(f"spare_slots: 0\npods: {json.dumps(pods | (more or {}))}\n")


def touch(pod, agent, name):
    """A container whose first act leaves a trace on the host."""
    return pod.run("touch", f"/w/{name}", mounts={"/w": agent.workspace}).check()


def traces(agent):
    return sorted(path.name for path in agent.workspace.iterdir())
