# SPDX-License-Identifier: Apache-2.0
"""Annotations that would configure a pod's runtime, through the real containerd."""

import re

import pytest

from governed import events_of, govern
from rig import SOURCE
from rig.containerd.client import CriError

KATA = "io.katacontainers.config."
PERMITTED = KATA + "hypervisor.enable_iommu"
REFUSED = {
    KATA + "hypervisor.virtio_fs_extra_args": "share the host's root folder",
    KATA + "runtime.disable_new_netns": "past the filter",
    KATA + "hypervisor.of_a_later_release": "not known to be harmless",
    "dev.gvisor.flag.network": "a flag of runsc",
}


def test_only_a_governed_pod_is_refused_and_only_for_a_dangerous_one(agent, cri):
    govern(agent, cri, settings={"annotations": [PERMITTED]}, agents="")

    for name, why in REFUSED.items():
        with pytest.raises(CriError, match=f"the annotation {name} is refused: .*{why}"):
            cri.run_pod("sly", "agents", annotations={name: "x"})
    assert cri.pod_ids() == []
    logged = events_of(agent, "sly")
    assert [event["action"] for event in logged] == ["refuse"] * len(REFUSED)
    assert all(name in event["detail"] for name, event in zip(REFUSED, logged, strict=True))
    assert cri.run_pod("free", "other", annotations=dict.fromkeys(REFUSED, "x")).state == "ready"

    fine = {PERMITTED: "true", KATA + "hypervisor.default_memory": "512", "example.com/a": "b"}
    pod = cri.run_pod("honest", "agents", annotations=fine)
    mounts = {"/w": agent.workspace}
    pod.run("touch", "/w/honest", mounts=mounts, annotations=fine).check()
    with pytest.raises(CriError, match=r"agent\.policy is refused"):
        pod.run("touch", "/w/sly", mounts=mounts, annotations={KATA + "agent.policy": "x"})
    assert [(agent.workspace / name).exists() for name in ("honest", "sly")] == [True, False]


def test_the_chart_has_the_agents_lists():
    source = (SOURCE / "agent/pod/annotations.c").read_text()
    chart = SOURCE / "deploy/helm/corpoclaw"

    def listed(name):
        return re.findall(r'"(.+?)"', re.search(rf"{name}\[\] = {{(.+?)}}", source, re.S)[1])

    values = re.search(r"  annotations:\n((?:    - .+\n)+)", (chart / "values.yaml").read_text())
    policy = (chart / "templates/admission-pods.yaml").read_text()
    prefixes = re.search(r"key\.matches\(r'\^\((.+)\)'\)", policy)[1]
    assert re.findall(r"- (.+)", values[1]) == listed("harmless")
    assert re.sub(r"[\\$]", "", prefixes).split("|") == listed("guarded")
