# SPDX-License-Identifier: Apache-2.0
"""An agent that governs pods without containerd: the real plugin, and a stand-in for the CRI."""

import json
from contextlib import ExitStack, closing

import pytest

from rig import bare_pod
from rig.bare_pod import BarePod

KATA = [f"kata-{name}" for name in ("clh", "fc", "qemu", "qemu-nvidia-gpu", "qemu-snp", "qemu-tdx")]


@pytest.fixture
def new_pod(agent):
    with ExitStack() as stack:
        yield lambda *where: stack.enter_context(closing(BarePod(agent, *where)))


def configure(agent, policies, **more):
    rules = [
        {"namespaces": [name], "tenant": name, "policy": str(agent.policy_file(text))}
        for name, text in policies.items()
    ]
    pods = {"cri": str(agent.folder / "cri.sock"), "rules": rules, **more}
    agent.configure(f"spare_slots: 0\npods: {json.dumps(pods)}")


def answer_as_runtime(agent):
    base_spec = agent.folder / "base.json"
    base_spec.write_text(json.dumps({"hooks": bare_pod.hooks(agent)}))
    return bare_pod.serve_cri(agent.folder / "cri.sock", base_spec, "runc", *KATA, "kata-remote")


def refusal(pod):
    return json.loads(pod.cni("ADD").stdout).get("msg", "")
