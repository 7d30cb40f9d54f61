# SPDX-License-Identifier: Apache-2.0
"""Each VMM with real guests under KVM, on a host that is itself emulated. On request only.

The outer guest's processor has AMD's virtualization, so this machine's own KVM is never opened.
A boot takes half a minute, so each test checks much.
"""

import json
import shutil
from pathlib import Path

import pytest

from rig.agent import KILLED, Agent, held_by
from rig.egress_cases import FILES, allow, send
from rig.guest.disk import PREFIX
from rig.guest.qemu import Guest
from rig.internet import ECHO, GREETING, WEB, WEB6
from rig.internet.client import Internet

PEERS = {"firecracker": ["firecracker", "jailer"], "cloud-hypervisor": ["cloud-hypervisor"]}
FOUND = {vmm: list(map(shutil.which, names)) for vmm, names in PEERS.items()}
VMMS = [*(vmm for vmm, paths in FOUND.items() if all(paths)), "qemu"]
FROM_DEBIAN = {
    "/usr/sbin": ["/usr/sbin/mke2fs", "/usr/sbin/debugfs"],
    "/usr/bin": ["/usr/bin/qemu-system-x86_64"],
    "/usr/share/qemu": ["/usr/share/seabios/bios-256k.bin", "/usr/share/qemu/pvh.bin"],
}
FOR_AN_AGENT = "cloud-hypervisor", "firecracker", "qemu"
SMALL = "limits: {memory: 64MiB, cpus: 1}\n"
IDENTITY = (
    "cat /proc/sys/kernel/random/uuid /proc/sys/kernel/hostname /w; od -An -N16 -x /dev/urandom"
)


class KvmHost(Guest):
    # Without AVX, which the inner guests' kernel finds inconsistent.
    processor = "Opteron_G3,level=13,+svm,+npt,+xsave,+xsaveopt,+rdrand,+ssse3,+sse4.1,+sse4.2"
    processor += ",-cx16,-misalignsse"
    memory = "3G"
    patience = 600


@pytest.fixture(scope="module")
def machine():
    peers = [path for vmm in VMMS for path in FOUND.get(vmm, [])]
    places = {Path(path): PREFIX / "bin" for path in peers}
    places |= {Path(path): Path(to) for to, paths in FROM_DEBIAN.items() for path in paths}
    with KvmHost("6.12", places) as guest:
        for path, folder in places.items():
            guest.sh(f"mkdir -p {folder}; mv {path.resolve().name} {folder / path.name}")
        guest.run("modprobe", "-a", "kvm-amd", "tun").check()
        yield guest


@pytest.fixture(scope="module", autouse=True)
def world(machine):
    return Internet(machine)


@pytest.fixture(scope="module")
def first_agent(machine, world):
    agent = Agent(machine)
    agent.start("sensor_patience: 5m\nvm: {boot_patience: 5m}\npool: {memory: 2GiB}")
    yield agent
    agent.stop()


@pytest.fixture(scope="module", params=VMMS)
def vmm(request):
    return request.param


@pytest.fixture(scope="module")
def clone(machine, first_agent, vmm):
    """The options for a run from a template that has busybox on a root disk."""
    root = machine.make_folder()
    machine.sh("chmod 755 .; mkdir bin etc; cp /bin/busybox bin", root)
    machine.sh("for name in sh cat od wget; do ln -s busybox $name; done", root / "bin")
    options = "--folder", root, "--memory", "256MiB", "--disk", "64MiB", "--warm-up", "echo w >/w"
    first_agent.cli("template", "build", vmm, "--runtime", vmm, *options).check()
    return ["--runtime", vmm, "--template", vmm]


def last_start(agent):
    start = agent.events("start")[-1]
    return start, held_by(start)


def test_doctor_boots_each_and_auto_picks_by_trust(agent, first_agent, machine):
    report = json.loads(first_agent.cli("doctor", "--json").stdout)
    booted = {each["name"] for each in report["runtimes"] if each["ok"] and each["accel"] == "kvm"}
    assert booted == set(VMMS), json.dumps(report["runtimes"])
    assert report["auto_by_trust"]["untrusted"] == VMMS[0]
    assert report["auto_by_trust"]["agent"] == next(vmm for vmm in FOR_AN_AGENT if vmm in VMMS)

    script = "echo out; echo made >file; exit 7"
    result = agent.run(
        f"{SMALL}trust: untrusted", "sh", "-c", script, options=["--runtime", "auto"]
    )
    assert (result.status, result.stdout) == (7, "out\n"), result
    assert machine.read(agent.workspace / "file") == "made\n"
    assert agent.events("exec")[-1]["observer"] == "guest"
    start, _ = last_start(agent)
    assert (start["runtime"], start["boot"]) == (VMMS[0], "cold")


def test_a_clone_fetches_what_is_allowed_and_is_killed_for_a_leak(agent, internet, vmm, clone):
    policy = allow(f"{FILES}, ports: [80], tls: false")
    fetch = "wget -qO- http://files.example.com/hello"
    result = agent.run(policy, "sh", "-c", f"{fetch}; {send(ECHO, 9000)}", options=clone)

    assert (result.status, result.stdout) == (KILLED, GREETING), result
    assert internet.seen().packets_to(WEB, WEB6)
    assert not internet.seen().packets_to(ECHO)
    assert [kill["reason"] for kill in agent.events("kill")] == ["unlisted"]
    start, held = last_start(agent)
    assert (start["runtime"], start["boot"]) == (vmm, "restored")
    assert (held["accel"], held["vmm"]) == ("kvm", "seccomp, bpf-lsm")
    assert vmm != "cloud-hypervisor" or held["vmm.restore"] == "userfaultfd"


def test_a_pooled_clone_differs_from_another(agent, vmm, clone):
    first = agent.run("", "sh", "-ec", IDENTITY, options=clone).check()
    agent.cli("pool", "set", vmm, "--size", "1", "--wait").check()
    second = agent.run("", "sh", "-ec", IDENTITY, options=clone).check()
    agent.cli("pool", "remove", vmm).check()

    assert [start["boot"] for start in agent.events("start")] == ["restored", "pool"]
    lines = zip(first.stdout.splitlines(), second.stdout.splitlines(), strict=True)
    assert [one == other for one, other in lines] == [False, False, True, False]
