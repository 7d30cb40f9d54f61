# SPDX-License-Identifier: Apache-2.0
"""The CNI plugin and the hook: under the real containerd, and called as the specification says."""

import json
import signal
import socket

import pytest

from background import agent_pid, listed
from cni_chain import configure, touch, traces
from rig import census
from rig.containerd.client import CriError
from rig.containerd.kubelet import Cri
from rig.internet import GREETING
from rig.machine import wait_for

PREVIOUS = '{"ips": [{"address": "10.88.0.9/24"}],\n"x": [18446744073709551615, 1.50, "\\u00e9"]}'


def test_without_the_agent_only_governed_pods_stay_down(agent, containerd, machine, internet):
    before = census.take(machine)
    cri = Cri(containerd)
    try:
        config = configure(agent, cri)
        cri.govern(agent)
        for handler in "runc", "runsc":
            with pytest.raises(CriError, match=r"pod agents/a: it is governed, .* is not running"):
                cri.run_pod("a", "agents", handler)

        config.write_text("pods: [")
        with pytest.raises(CriError, match="is not running"):
            cri.run_pod("a", "agents")
        other = cri.run_pod("b", "shop", "runc-bridge")
        assert other.run("curl", "-sS", "http://files.example.com/hello").stdout == GREETING
    finally:
        cri.close()

    assert list((agent.state_dir / "cni/pods").iterdir()) == []
    left = census.added(before, census.take(machine))
    assert not left.keys() & {"link", "route", "sysctl", "firewall", "mount", "cgroup"}, left


@pytest.mark.parametrize("handler", ["runc", "runsc"])
def test_the_hook_needs_the_agent_for_governed_pods_alone(agent, cri, handler):
    configure(agent, cri)
    agent.start()
    cri.govern(agent)
    pod, other = cri.run_pod("a", "agents", handler), cri.run_pod("b", "shop", handler)
    assert [entry["pod_id"] for entry in listed(agent)] == [pod.id]
    agent.cli("agent", "stop").check()

    with pytest.raises(CriError, match=r"pod agents/a: it is governed, .* is not running"):
        touch(pod, agent, "refused")
    touch(other, agent, "other")
    agent.start()
    touch(pod, agent, "governed")
    assert traces(agent) == ["governed", "other"]

    agent.cli("agent", "stop").check()
    pod.remove()
    agent.start()
    wait_for(lambda: agent.events("stop"), "the end of the pod's sandbox", pause=0.1)


def test_the_hook_refuses_a_governed_pod_on_the_nodes_network(agent, cri):
    configure(agent, cri)
    cri.govern(agent)

    with pytest.raises(CriError, match="no policy is on its link"):
        touch(cri.run_pod("a", "agents", host_network=True), agent, "refused")
    touch(cri.run_pod("b", "shop", host_network=True), agent, "other")
    assert traces(agent) == ["other"]


def plugin(agent, command, namespace="shop", pod="p1", env=None, text=None, **settings):
    settings = {"cniVersion": "1.1.0", "name": "pods", "type": "corpoclaw-cni", **settings}
    variables = {
        "CNI_COMMAND": command,
        "CNI_CONTAINERID": pod,
        "CNI_NETNS": "/run/netns/none",
        "CNI_IFNAME": "eth0",
        "CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME=web",
    }
    if text is None:
        previous = "" if "prevResult" in settings else f', "prevResult": {PREVIOUS}'
        text = json.dumps(settings)[:-1] + previous + "}"
    return agent.machine.run("corpoclaw-cni", env=agent.env | variables | (env or {}), stdin=text)


def error_of(result):
    assert result.status == 1, result
    error = json.loads(result.stdout)
    return error["code"], error["msg"]


def hook(agent, pod, namespace="agents"):
    """As a runtime calls it that leaves the annotations out of the state."""
    known = {"sandbox-id": pod, "sandbox-namespace": namespace, "container-type": "container"}
    annotations = {f"io.kubernetes.cri.{key}": value for key, value in known.items()}
    spec = {"annotations": annotations, "process": {"rlimits": [{"hard": 2**64 - 1}]}}
    (agent.folder / "config.json").write_text(json.dumps(spec))
    state = json.dumps({"id": "c1", "pid": 2**22, "bundle": str(agent.folder)})
    return agent.machine.run("corpoclaw-cni", "hook", env=agent.env, stdin=state)


def test_the_plugin_follows_the_specification(agent):
    configure(agent)
    versions = json.loads(plugin(agent, "VERSION", text="").check().stdout)["supportedVersions"]
    assert versions == ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"]
    for version in versions:
        assert plugin(agent, "ADD", cniVersion=version).check().stdout == PREVIOUS + "\n"
    for command in "CHECK", "STATUS", "GC", "DEL", "DEL":
        assert plugin(agent, command).check().stdout == ""

    second_link = {"interfaces": [{"name": "net1", "sandbox": "/run/netns/none"}]}
    for code, command, more in (
        (1, "ADD", {"cniVersion": "0.2.0"}),
        (1, "CHECK", {"cniVersion": "0.3.1"}),
        (1, "GC", {"cniVersion": "1.0.0"}),
        (3, "CHECK", {"namespace": "agents"}),
        (4, "add", {}),
        (4, "ADD", {"pod": "../x"}),
        (4, "ADD", {"env": {"CNI_NETNS": ""}}),
        (5, "ADD", {"padding": "x" * 2**22}),
        (6, "ADD", {"text": "{"}),
        (7, "ADD", {"prevResult": None}),
        (7, "ADD", {"state_dir": "relative"}),
        (11, "ADD", {"namespace": "agents"}),
        (100, "ADD", {"namespace": "agents", "prevResult": second_link}),
    ):
        assert error_of(plugin(agent, command, **more))[0] == code, (command, code)
        assert plugin(agent, "DEL", **more).check().stdout == ""


def test_gc_forgets_only_its_own_networks_unlisted_pods(agent):
    config = configure(agent)
    for pod, network in ("kept", "pods"), ("stale", "pods"), ("foreign", "other"):
        plugin(agent, "ADD", pod=pod, name=network).check()
    config.write_text("pods: [")
    valid = {"cni.dev/valid-attachments": [{"containerID": "kept", "ifname": "eth0"}]}

    plugin(agent, "GC", **valid).check()

    assert {mark.name for mark in (agent.state_dir / "cni/pods").iterdir()} == {"kept", "foreign"}


def test_with_no_good_configuration_ever_only_the_systems_pods_start(agent):
    agent.configure("pods: [")

    code, message = error_of(plugin(agent, "ADD"))

    assert code == 7 and "agent.yaml:" in message
    plugin(agent, "ADD", "kube-system").check()
    plugin(agent, "ADD", env={"CNI_ARGS": ""}).check()


def test_a_hung_agent_holds_up_only_governed_pods(agent, machine):
    configure(agent)
    agent.start()
    pid = agent_pid(agent)
    machine.signal(pid, signal.SIGSTOP)
    try:
        code, message = error_of(plugin(agent, "ADD", "agents", timeout_seconds=1))
        assert code == 11 and "no answer in 1 s" in message
        for command in "ADD", "STATUS", "CHECK":
            plugin(agent, command, pod="p2").check()
        hook(agent, "p2", "shop").check()
        plugin(agent, "DEL", "agents").check()
    finally:
        machine.signal(pid, signal.SIGCONT)

    assert "no policy is on its link" in hook(agent, "p1").stderr


def test_an_agent_that_takes_no_more_calls_is_not_waited_for(agent):
    configure(agent)
    agent.state_dir.mkdir()
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as first:
        server.bind(str(agent.state_dir / "agent.sock"))
        server.listen(0)
        first.connect(server.getsockname())

        assert "no answer" in error_of(plugin(agent, "ADD", "agents", timeout_seconds=1))[1]


def test_what_the_agent_does_not_hold_does_not_start(agent):
    """Its configuration is older than the file, and so it knows nothing of this pod."""
    agent.start("spare_slots: 0")
    configure(agent)

    assert "agent reload" in error_of(plugin(agent, "ADD", "agents"))[1]
    refusal = hook(agent, "p1")
    assert refusal.status == 1 and "was killed or has ended" in refusal.stderr
