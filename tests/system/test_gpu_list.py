# SPDX-License-Identifier: Apache-2.0
"""What `gpu list` makes of different machines, and each reason not to lend."""

# ruff: noqa: F811

import os
import shutil
from pathlib import Path

import pytest

from fake_gpus import gpus, host, kinds, offer, opened  # noqa: F401
from rig import pci_layouts as layouts
from rig.pci import BUS, full, put


def related(gpu, relation):
    members = gpu["iommu_group"]["members"]
    return [member["address"][5:] for member in members if member["relation"] == relation]


def test_a_host_without_gpus(agent, host):
    assert gpus(agent) == {}
    assert agent.cli("gpu", "list").check().stdout == "This host has no GPU.\n"


def test_a_server_lends_only_what_the_operator_names(agent, host):
    layouts.server(host)
    assert {tuple(kinds(gpus(agent)[gpu])) for gpu in ("07:00.0", "bd:00.0")} == {("not_offered",)}
    offer(agent, "07:00.0", "00000000:BD:00.0", "62:00.0", "c4:00.0", "ee:00.0", tenants="[a, b]")
    found = gpus(agent)

    assert set(found) == {*layouts.SERVER_GPUS, "62:00.0", "c4:00.0", "ee:00.0"}
    assert found["bd:00.0"] == {
        "address": "0000:bd:00.0",
        "model": "NVIDIA A100-SXM4-80GB",
        "driver": "nvidia",
        "reset": "flr bus",
        "iommu_group": {
            "id": 35,
            "clean": True,
            "members": [
                {"address": "0000:bd:00.0", "kind": "GPU", "driver": "nvidia", "relation": "own"}
            ],
        },
        "holder": None,
        "vfio": {"lendable": True, "tenants": ["a", "b"], "obstacles": []},
        "nvproxy": {"lendable": True, "tenants": ["a", "b"], "obstacles": []},
    }
    assert kinds(found["0f:00.0"]) == ["not_offered"]
    assert kinds(found["62:00.0"]) == ["boot_console", "no_reset"]
    assert kinds(found["ee:00.0"]) == ["absent"]
    put(host.device("07:00.0") / "sriov_numvfs", 16)
    assert kinds(gpus(agent)["07:00.0"]) == ["virtual_functions"]


def test_a_cards_own_functions_and_bridges_leave_its_group_clean(agent, host):
    layouts.desktop(host)
    offer(agent, "01:00.0", "00:02.0")
    found = gpus(agent)

    assert (kinds(found["01:00.0"]), found["01:00.0"]["iommu_group"]["clean"]) == ([], True)
    assert related(found["01:00.0"], "own") == [f"01:00.{i}" for i in range(4)]
    assert related(found["01:00.0"], "bridge") == ["00:01.0"]
    assert kinds(found["00:02.0"]) == ["boot_console", "display"]
    assert kinds(found["00:02.0"], "nvproxy") == ["no_nvidia_driver"]
    text = agent.cli("gpu", "list").check().stdout
    assert "0000:01:00.0  NVIDIA GeForce RTX 2060\n" in text
    assert "IOMMU group  1, clean" in text
    assert "it drives a display, on card0-HDMI-A-1" in text


def test_a_group_with_the_hosts_disks_and_network(agent, host):
    layouts.consumer_board(host)
    offer(agent, "04:00.0")
    gpu = gpus(agent)["04:00.0"]

    assert (kinds(gpu), kinds(gpu, "nvproxy")) == (["shared_group"], [])
    assert not gpu["iommu_group"]["clean"]
    assert gpu["vfio"]["obstacles"][0]["reason"] == (
        "its IOMMU group 13 also holds 0000:01:00.0 (USB, xhci_hcd), 0000:01:00.1 (SATA, ahci), "
        "0000:03:00.0 (Ethernet, r8169)"
    )


def test_an_address_that_has_become_the_hosts_disk_or_network(agent, host):
    host.add("17:00.0", "144d:a808", "010802", "nvme", 1, reset_method="flr")
    host.add("31:00.0", "15b3:101b", "0207", "mlx5_core", 2, reset_method="flr")
    host.add("4b:00.0", "15b3:101b", "0207", "vfio-pci", 3, reset_method="flr")
    offer(agent, "17:00.0", "31:00.0", "4b:00.0")
    found = gpus(agent)

    assert [kinds(gpu) for gpu in found.values()] == [["host_device"], ["host_device"], []]
    assert found["17:00.0"]["vfio"]["obstacles"][0]["reason"] == (
        "it is no GPU (NVMe), and the host drives it with nvme"
    )


def test_a_laptops_usb_is_not_its_gpus(agent, host):
    layouts.laptop(host)
    offer(agent, "05:00.0")
    gpu = gpus(agent)["05:00.0"]

    assert kinds(gpu) == ["shared_group", "boot_console", "no_reset", "display"]
    assert related(gpu, "unrelated") == ["05:00.2", "05:00.3"]


def test_a_cloud_machine_has_only_nvproxy(agent, host):
    layouts.cloud(host)
    offer(agent, "00:1e.0")
    host.replace_file("/proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor lahf_lm")
    gpu = gpus(agent)["00:1e.0"]

    assert (kinds(gpu), kinds(gpu, "nvproxy"), gpu["iommu_group"]) == (["no_iommu"], [], None)
    assert "gvisor" in gpu["vfio"]["obstacles"][0]["fix"]
    put(BUS / "cpuinfo", "processor\t: 0\nflags\t\t: fpu vmx")
    assert "firmware" in gpus(agent)["00:1e.0"]["vfio"]["obstacles"][0]["fix"]


def test_amds_cards_and_how_they_are_reset(agent, host):
    layouts.radeon(host)
    layouts.instinct(host)
    offer(agent, "0b:00.0", "1b:00.0")
    found = gpus(agent)

    assert [(kinds(gpu), gpu["reset"]) for gpu in found.values()] == [
        ([], "reset_subordinate"),
        ([], "bus"),
    ]
    assert related(found["0b:00.0"], "own") == ["0b:00.0", "0b:00.1"]
    (host.device("0a:00.0") / "reset_subordinate").unlink()  # as before Linux 6.13
    host.add("0c:00.0", "144d:a808", "010802", "nvme", 27)  # in the group of its sound
    assert kinds(gpus(agent)["0b:00.0"]) == ["shared_group", "no_reset"]


def test_the_gpu_operators_devices_are_left_alone(agent, host):
    layouts.server(host)
    layouts.instinct(host)
    offer(agent, "07:00.0", "1b:00.0")
    put(Path("/run/nvidia/validations/workload-type"), "vm-passthrough")
    found = gpus(agent)

    assert kinds(found["07:00.0"]) == kinds(found["07:00.0"], "nvproxy") == ["gpu_operator"]
    assert kinds(found["1b:00.0"]) == []


def test_each_unsafe_host(agent, host):
    layouts.instinct(host)
    offer(agent, "1b:00.0")
    expected = []

    def adds(kind):
        expected.append(kind)
        assert kinds(gpus(agent)["1b:00.0"]) == expected

    host.name_interrupts("IO-APIC", "DMAR-MSI", "PCI-MSI")
    adds("no_interrupt_remapping")
    for module in "vfio_iommu_type1", "iommufd":
        host.set_parameter(module, "allow_unsafe_interrupts", "Y")
        adds("unsafe_interrupts")
    host.set_parameter("vfio", "enable_unsafe_noiommu_mode", "Y")
    adds("noiommu_mode")
    host.replace_file("/proc/cmdline", "ro pcie_acs_override=downstream,multifunction")
    adds("acs_override")
    shutil.rmtree(BUS / "drivers/vfio-pci")
    adds("no_vfio_driver")


@pytest.mark.parametrize(
    ("number_file", "nvproxy"),
    [
        (BUS / "devices" / full("01:00.0") / "drm/renderD129/dev", ["in_use"]),
        (BUS / "devices" / full("01:00.1") / "sound/card1/controlC1/dev", []),
        (Path("/sys/class/vfio/1/dev"), ["in_use"]),
    ],
    ids=["drm", "sound", "vfio"],
)
def test_a_process_that_has_a_node_open(agent, host, number_file, nvproxy):
    layouts.desktop(host)
    offer(agent, "01:00.0")
    with opened(number_file):
        gpu = gpus(agent)["01:00.0"]

    assert (kinds(gpu), kinds(gpu, "nvproxy")) == (["in_use"], nvproxy)
    assert gpu["vfio"]["obstacles"][0]["reason"].startswith("process ")


def test_nvidias_node_is_told_by_its_number_and_a_usb_device_counts(agent, host):
    layouts.desktop(host)
    offer(agent, "01:00.0")
    host.tell_as_nvidia("01:00.0", "NVIDIA \x1b[2J", 201)
    os.mknod(BUS / "node", 0o20600, os.makedev(195, 201))
    held = os.open(BUS / "node", os.O_PATH)
    busy = gpus(agent)["01:00.0"]
    os.close(held)

    assert f"process {os.getpid()} (" in busy["nvproxy"]["obstacles"][0]["reason"]
    assert "\x1b" not in busy["model"]
    assert kinds(gpus(agent)["01:00.0"]) == []
    put(host.device("01:00.2") / "usb3/3-1/idVendor", "046d")
    assert kinds(gpus(agent)["01:00.0"]) == ["in_use"]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("{devices: ['../x'], tenants: a}", "3:19: '../x' is not a PCI address"),
        ("{devices: ['01:00.0']}", "say which 'tenants'"),
        ("{tenants: [a]}", "name the 'devices'"),
        ("{devices: ['01:00.0'], tenants: a, by: []}", "'by' needs"),
        ("{devices: ['01:00.0'], tenants: a, by: vifo}", "vfio"),
    ],
)
def test_a_bad_setting(agent, entry, complaint):
    agent.configure(f"gpus: [{entry}]")
    result = agent.cli("gpu", "list")

    assert (result.status, complaint in result.stderr) == (2, True), result.stderr
