# SPDX-License-Identifier: Apache-2.0
"""The real VFIO, on a host whose IOMMU and devices are emulated. On request only.

QEMU's `edu` device stands for a GPU. The guest that borrows it is emulated twice over, so its boot
takes minutes, and one boot checks much.
"""

import lzma
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import BUILD
from rig.agent import FAILED, Agent
from rig.busybox import busybox_root
from rig.guest import disk, kernel
from rig.guest.qemu import Guest
from rig.machine import wait_for

CARDS = ["0000:01:00.0", "0000:02:00.0"]
SHARER, NEIGHBOUR = "0000:04:01.0", "0000:04:02.0"
HOST_DRIVER = "uio_pci_generic"
ONE, BOTH = "gpu: {count: 1}", "gpu: {count: 2}"
TCG = ["--runtime", "qemu", "--accel", "tcg"]
FROM_DEBIAN = {
    "/usr/sbin": ["/usr/sbin/mke2fs", "/usr/sbin/debugfs"],
    "/usr/bin": ["/usr/bin/qemu-system-x86_64"],
    "/usr/share/qemu": ["/usr/share/seabios/bios-256k.bin", "/usr/share/qemu/pvh.bin"],
    "/usr/lib/x86_64-linux-gnu/qemu": ["/usr/lib/x86_64-linux-gnu/qemu/accel-tcg-x86_64.so"],
}
LOAD_DRIVER = """#!/bin/sh -e
insmod /uio.ko
insmod /uio_pci_generic.ko
echo 1234 11e8 >/sys/bus/pci/drivers/uio_pci_generic/new_id
edu 'there and back' >/copied
"""


class IommuHost(Guest):
    patience = 1800

    def __init__(self, remapping):
        self.kernel_arguments = "intel_iommu=on iommu=pt"
        self.board = f"""
            -machine q35 -device intel-iommu,intremap={remapping}
            -device pcie-root-port,id=one,chassis=1 -device edu,bus=one,dma_mask=0xffffffff
            -device pcie-root-port,id=two,chassis=2 -device edu,bus=two
            -device pcie-root-port,id=three,chassis=3 -device pcie-pci-bridge,id=shared,bus=three
            -device edu,bus=shared,addr=1 -device pci-testdev,bus=shared,addr=2
        """
        super().__init__("6.12")

    def furnish(self, root):
        for folder, paths in FROM_DEBIAN.items():
            for path in filter(Path.exists, map(Path, paths)):
                disk.copy(path, root, Path(folder, path.name))
        disk.add_libraries(root)
        inner = busybox_root(root / "opt/root")
        shutil.copy(BUILD / "tests/edu", inner / "bin")
        for name in "uio", HOST_DRIVER:
            packed = kernel.fetch("6.12").modules / f"kernel/drivers/uio/{name}.ko.xz"
            (inner / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
        hook = inner / "etc/corpoclaw/devices.d/10-edu"
        hook.parent.mkdir(parents=True)
        hook.write_text(LOAD_DRIVER)
        hook.chmod(0o755)


@pytest.fixture(scope="session", autouse=True)
def world():
    """Nothing here uses a network, and only one guest runs at a time."""


@contextmanager
def lender(remapping):
    with IommuHost(remapping) as host:
        host.run("modprobe", "-a", "tun", "vfio-pci", "vfio_iommu_type1", HOST_DRIVER).check()
        host.sh(f"echo 1234 11e8 >/sys/bus/pci/drivers/{HOST_DRIVER}/new_id")
        agent = Agent(host)
        agent.start(
            f"""
            sensor_patience: 10m
            vm: {{boot_patience: 5m}}
            gpus:
              - {{devices: {CARDS}, tenants: [owner]}}
              - {{devices: ['{SHARER}'], tenants: [sharer]}}
            """
        )
        yield agent
        agent.stop()
        assert "Call Trace" not in host.console(), host.console()


def drivers(agent):
    links = (f"/sys/bus/pci/devices/{address}/driver" for address in CARDS)
    return {Path(agent.machine.run("readlink", link).stdout.strip()).name for link in links}


def obstacles(agent):
    listed = agent.cli_json("gpu", "list")
    return {gpu["address"]: [each["kind"] for each in gpu["vfio"]["obstacles"]] for gpu in listed}


def build_template(agent):
    options = "--folder", "/opt/root", "--memory", "256MiB", "--disk", "64MiB", "--no-snapshot"
    agent.cli("template", "build", "edu", *options).check()
    return [*TCG, "--template", "edu", "--tenant", "owner"]


class TestWithRemapping:
    @pytest.fixture(scope="class")
    def agent(self):
        with lender("on") as agent:
            agent.runtime_options = build_template(agent)
            yield agent

    def test_a_shared_group_is_refused(self, agent):
        found = obstacles(agent)
        assert found[CARDS[0]] == []
        assert "shared_group" in found[SHARER]

        result = agent.run(ONE, "true", options=["--tenant", "sharer"])
        assert result.status == FAILED
        assert f"also holds {NEIGHBOUR}" in result.stderr

    def test_the_card_goes_back_after_its_supervisor_is_killed(self, agent):
        host = agent.machine

        def holder():
            found = host.run("sh", "-c", "ls -l /proc/$(pidof qemu-system-x86_64)/fd").stdout
            return "vfio-device" in found and host.sh("pidof qemu-system-x86_64").strip()

        argv = agent.run_argv(ONE, "true")
        with host.call(subprocess.Popen, argv, cwd=agent.workspace, env=agent.env) as run:
            qemu = wait_for(holder, "QEMU to open the card", host.patience, pause=3)
            group = Path(host.sh(f"readlink /sys/bus/pci/devices/{CARDS[0]}/iommu_group")).name
            assert host.sh(f"ls /proc/{qemu}/root/dev/vfio").split() == [group.strip(), "vfio"]
            assert not host.exists(Path(f"/proc/{qemu}/root/sys"))
            assert drivers(agent) == {"vfio-pci", HOST_DRIVER}
            warden = host.sh(f"cut -d' ' -f4 /proc/{qemu}/stat").strip()
            supervisor = int(host.sh(f"cut -d' ' -f4 /proc/{warden}/stat"))
            run.send_signal(signal.SIGSTOP)  # or it would ask for another sandbox
            host.signal(supervisor, signal.SIGKILL)
            wait_for(
                lambda: agent.actions("device")[-1] == "return",
                "the return",
                host.patience,
                pause=3,
            )
            run.kill()

        assert drivers(agent) == {HOST_DRIVER}

    def test_a_guest_drives_two_cards_which_reach_only_its_own_memory(self, agent):
        script = "edu; cat /copied; ls /dev/uio*; grep -l 11e8 /sys/bus/pci/devices/*/device"
        said = agent.run(BOTH, "sh", "-c", script).check().stdout.splitlines()

        assert said[:4] == ["010000ed", "there and back", "/dev/uio0", "/dev/uio1"]
        assert [Path(path).parent.name for path in said[4:]] == CARDS
        assert "[01:00.0] fault addr 0x60000000" in agent.machine.sh("dmesg")
        assert drivers(agent) == {HOST_DRIVER}
        assert agent.actions("device")[-1] == "return"


def test_a_host_without_interrupt_remapping_lends_nothing():
    with lender("off") as agent:
        assert obstacles(agent)[CARDS[0]] == ["no_interrupt_remapping"]
        result = agent.run(ONE, "true", options=build_template(agent))

        assert result.status == FAILED
        assert "remap" in result.stderr
        assert (drivers(agent), agent.actions("device")) == ({HOST_DRIVER}, [])
