# SPDX-License-Identifier: Apache-2.0
"""An agent that governs pods without containerd: the real plugin, and a stand-in for the CRI."""

import json
from contextlib import ExitStack, closing, contextmanager

import pytest

from governed import configure_pods
from rig import bare_pod
from rig.bare_pod import BarePod
from rig.machine import wait_for

KATA = [f"kata-{name}" for name in ("clh", "fc", "qemu", "qemu-nvidia-gpu", "qemu-snp", "qemu-tdx")]


@pytest.fixture
def new_pod(agent):
    with ExitStack() as stack:
        yield lambda *where: stack.enter_context(closing(BarePod(agent, *where)))


def configure(agent, policies, more="", **settings):
    configure_pods(agent, agent.folder / "cri.sock", policies, more, **settings)


def answer_as_runtime(agent, handlers=("runc", *KATA, "kata-remote")):
    base_spec = agent.folder / "base.json"
    agent.machine.write(base_spec, json.dumps({"hooks": bare_pod.hooks(agent)}))
    return agent.machine.call(bare_pod.serve_cri, agent.folder / "cri.sock", base_spec, *handlers)


@contextmanager
def governing(agent, handler, more="", **settings):
    """In a guest, whose tests share a state directory, so the agent there is stopped first."""
    agent.stop()
    configure(agent, {"agents": bare_pod.POLICY}, more, **settings)
    answer_as_runtime(agent, [handler])
    agent.start()
    socket = agent.state_dir / "agent.sock"
    wait_for(lambda: agent.machine.exists(socket), "the agent", 180, pause=0.5)
    yield agent
    agent.stop()


def refusal(pod):
    return json.loads(pod.cni("ADD").stdout).get("msg", "")
