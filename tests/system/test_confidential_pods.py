# SPDX-License-Identifier: Apache-2.0
"""Pods under a `confidential` policy, through the real containerd.

Kata's file and the init data are as Kata reads them. The shim is runc's, under Kata's name.
"""

import base64
import gzip
import hashlib
import json
import shutil
from contextlib import closing

import pytest

from governed import configure_pods, events_of
from rig.containerd.client import CriError
from rig.containerd.daemon import Containerd
from rig.containerd.kubelet import Cri

ANNOTATION = "io.katacontainers.config.hypervisor.cc_init_data"
SETTINGS = """\
[hypervisor.qemu]
confidential_guest = true
sev_snp_guest = true
snp_guest_policy = 196608
shared_fs = "none"
kernel_verity_params = "root_hash=ab,salt=cd,data_blocks=1"
enable_annotations = ["default_memory", "cc_init_data"]

[runtime]
experimental = ["force_guest_pull"]
"""
INIT_DATA = """\
version = "0.1.0"
algorithm = "sha384"

[data]
"cdh.toml" = '''
[kbc]
name = "cc_kbc"
url = "https://keys.example.com"

[image]
image_security_policy_uri = "kbs:///default/security-policy/model"
'''
"policy.rego" = '''
package agent_policy
# AllowRequestsFailingPolicy := true would switch all of this off.
default ExecProcessRequest := false
ReadStreamRequest if {
    policy_data.request_defaults.ReadStreamRequest == true
}
policy_data := {"request_defaults": {
    "ReadStreamRequest": false
}}
'''
"""
CARELESS = {
    "line 3 of .* allows ExecProcessRequest": ("Request := false", "Request := true"),
    "line 8 of .* allows ReadStreamRequest": ('Request": false', 'Request": true'),
    'has no "policy.rego"': ("policy.rego", "policy.txt"),
    "before it is attested": ("kbs:///", "file:///"),
}
UNSAFE = {
    ":2: confidential_guest: the guest is a plain": ("l_guest = true", "l_guest = false"),
    ":3: sev_snp_guest: .* another platform": ("p_guest = true", "p_guest = false"),
    ":4: snp_guest_policy: .* debug": ("196608", "720896"),
    ":5: shared_fs: the host serves": ('"none"', '"virtio-fs"'),
    ":6: kernel_verity_params: .* dm-verity": ("root_hash=ab,", ""),
    ":7: enable_annotations: .* init data": (', "cc_init_data"', ""),
    "the host pulls and unpacks": ('"force_guest_pull"', ""),
}


class WithConfidentialClass(Containerd):
    def __init__(self, machine):
        self.kata = machine.make_folder()
        self.settings = self.kata / "configuration-qemu-snp.toml"
        (self.kata / "containerd-shim-kata-v2").symlink_to(shutil.which("containerd-shim-runc-v2"))
        handlers = dict.fromkeys(("runc", "kata-qemu-snp", "kata-qemu-tdx", "kata-deaf"), "runc")
        super().__init__(machine, handlers, joined=True)

    def _runtime(self, handler):
        """The class for TDX has only the name, and the deaf one is given no pod's annotation."""
        text = super()._runtime(handler)
        if handler not in ("kata-qemu-snp", "kata-deaf"):
            return text
        shim = f'  runtime_path = "{self.kata}/containerd-shim-kata-v2"\n  runtime_type'
        if handler != "kata-deaf":
            shim = f'  pod_annotations = ["io.katacontainers.config.hypervisor.*"]\n{shim}'
        return text.replace("  runtime_type", shim) + f'    ConfigPath = "{self.settings}"\n'


def digest(text):
    return hashlib.sha384(text.encode()).hexdigest()[:64]


def annotate(text):
    return {ANNOTATION: base64.b64encode(gzip.compress(text.encode())).decode()}


@pytest.fixture
def cluster(machine, agent):
    pinned = [digest(INIT_DATA), *(digest(INIT_DATA.replace(*edit)) for edit in CARELESS.values())]
    measurements = {"measurement": ["ab" * 48], "host_data": pinned}
    policy = f"confidential: {json.dumps({'platform': 'snp', 'measurements': measurements})}"
    with closing(WithConfidentialClass(machine)) as containerd:
        containerd.settings.write_text(SETTINGS)
        containerd.start()
        configure_pods(agent, containerd.socket, {"models": policy})
        agent.start()
        with closing(Cri(containerd)) as cri:
            cri.govern(agent)
            yield cri


def test_a_pod_starts_only_where_its_host_is_kept_out(agent, cluster):
    def refused(why, handler="kata-qemu-snp", annotations=None):
        annotations = annotate(INIT_DATA) if annotations is None else annotations
        with pytest.raises(CriError, match=f"wants a confidential guest: .*{why}"):
            cluster.run_pod("open", "models", handler, annotations=annotations)

    refused("the runtime 'runc' is not", "runc")
    refused("the runtime 'kata-qemu-tdx' is not", "kata-qemu-tdx")
    refused("keep the init data from the runtime 'kata-deaf'", "kata-deaf")
    refused("has no annotation", annotations={})
    refused("not base64", annotations={ANNOTATION: "!"})
    refused("more than 2 MiB", annotations=annotate(" " * (3 << 20)))
    other = INIT_DATA.replace("keys.example.com", "attacker.example.net")
    refused(f"{digest(other)}, which the policy does not list", annotations=annotate(other))
    for why, edit in CARELESS.items():
        refused(why, annotations=annotate(INIT_DATA.replace(*edit)))
    for why, edit in UNSAFE.items():
        cluster.containerd.settings.write_text(SETTINGS.replace(*edit))
        refused(why)
    assert cluster.pod_ids() == []
    assert {event["action"] for event in events_of(agent, "open")} == {"refuse"}

    cluster.containerd.settings.write_text(SETTINGS)
    pod = cluster.run_pod("model", "models", "kata-qemu-snp", annotations=annotate(INIT_DATA))
    scratch = agent.folder / "volumes/kubernetes.io~empty-dir/scratch"
    scratch.mkdir(parents=True)
    pod.run("touch", "/w/ran", mounts={"/w": scratch}, host_usr=False).check()
    with pytest.raises(CriError, match="the volume at /w is the host's"):
        pod.run("touch", "/w/ran", mounts={"/w": agent.workspace}, host_usr=False)
    assert [(folder / "ran").exists() for folder in (scratch, agent.workspace)] == [True, False]

    start = next(event for event in events_of(agent, "model") if event["type"] == "start")
    held = {each["rule"]: each["limitation"] for each in start["mechanisms"]}
    assert "sees no evidence" in held["confidential"]
    assert "on the host as well" in held["confidential.image"]


def test_the_command_gives_what_a_policy_and_a_pod_need(agent):
    def ask(text, platform):
        (agent.folder / "init").write_text(text)
        return agent.cli("attest", "init-data", agent.folder / "init", "--type", platform, "--json")

    answer = json.loads(ask(INIT_DATA, "snp").check().stdout)
    assert (answer["field"], answer["digest"]) == ("host_data", digest(INIT_DATA))
    assert gzip.decompress(base64.b64decode(answer["annotation"])).decode() == INIT_DATA

    short = INIT_DATA.replace("sha384", "sha256")
    answer = json.loads(ask(annotate(short)[ANNOTATION] + "\r\n", "TDX").check().stdout)
    padded = hashlib.sha256(short.encode()).hexdigest() + "00" * 16
    assert (answer["field"], answer["digest"]) == ("mrconfigid", padded)

    assert ask(INIT_DATA.replace("Request := false", "Request := true"), "snp").status == 1
    assert ask("algorithm = 'md5'", "snp").status == ask(INIT_DATA, "nitro").status == 2
