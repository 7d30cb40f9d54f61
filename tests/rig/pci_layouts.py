# SPDX-License-Identifier: Apache-2.0
"""Kinds of machine, with the ids, classes, drivers and grouping that such machines have."""

import shutil

from rig.pci import Host, put

PORT = "0604", "pcieport"
SERVER_GPUS = [f"{bus:02x}:00.0" for bus in (0x07, 0x0F, 0x47, 0x4E, 0x87, 0x90, 0xB7, 0xBD)]


def server(host: Host) -> None:
    """Eight A100s behind switches with ACS, six NVSwitches, and the BMC's display."""
    for i, gpu in enumerate(SERVER_GPUS):
        port = f"{int(gpu[:2], 16) - 1:02x}:00.0"
        host.add(port, "1000:c010", *PORT, 20 + 2 * i)
        host.add(
            gpu, "10de:20b2", "0302", "nvidia", 21 + 2 * i, port,
            reset_method="flr bus", sriov_numvfs=0,
        )  # fmt: skip
        host.tell_as_nvidia(gpu, "NVIDIA A100-SXM4-80GB", i)
    for i in range(6):
        host.add(f"{0xC4 + i:02x}:00.0", "10de:1af1", "0680", "nvidia-nvswitch", 60 + i)
    host.add("61:00.0", "1a03:1150", "0604", None, 70)
    host.add("62:00.0", "1a03:2000", "0300", "ast", 70, "61:00.0", boot_vga=1)


def desktop(host: Host) -> None:
    """An RTX 2060 with sound and USB-C, grouped with its root port. The iGPU is the console."""
    host.add("00:02.0", "8086:3e92", "0300", "i915", 2, boot_vga=1, reset_method="flr pm")
    put(host.device("00:02.0") / "drm/card0/card0-HDMI-A-1/enabled", "enabled")
    host.add("00:01.0", "8086:1901", *PORT, 1)
    card = 1, "00:01.0"  # its group and its bridge
    host.add("01:00.0", "10de:1e89", "0300", "nvidia", *card, boot_vga=0, reset_method="flr bus")
    host.add("01:00.1", "10de:10f8", "0403", "snd_hda_intel", *card)
    host.add("01:00.2", "10de:1ad8", "0c0330", "xhci_hcd", *card, reset_method="pm")
    host.add("01:00.3", "10de:1ad9", "0c80", "nvidia-gpu", *card)
    host.tell_as_nvidia("01:00.0", "NVIDIA GeForce RTX 2060", 0)
    put(host.device("01:00.0") / "drm/card1/card1-DP-1/enabled", "disabled")
    put(host.device("01:00.2") / "usb3/3-0:1.0/bInterfaceClass", "09")


def consumer_board(host: Host) -> None:
    """The second slot of a B450 board hangs off the chipset, which has no ACS."""
    host.add("01:00.0", "1022:43d5", "0c0330", "xhci_hcd", 13)
    host.add("01:00.1", "1022:43c8", "010601", "ahci", 13)
    host.add("01:00.2", "1022:43c6", *PORT, 13)
    host.add("02:01.0", "1022:43c7", *PORT, 13, "01:00.2")
    host.add("02:04.0", "1022:43c7", *PORT, 13, "01:00.2")
    host.add("03:00.0", "10ec:8168", "0200", "r8169", 13, "02:01.0")
    host.add("04:00.0", "10de:2504", "0300", "nvidia", 13, "02:04.0", reset_method="flr bus")
    host.add("04:00.1", "10de:228e", "0403", "snd_hda_intel", 13, "02:04.0")


def laptop(host: Host) -> None:
    """A Ryzen's own GPU, which shares its slot and its group with the processor's controllers."""
    host.add("00:08.0", "1022:1632", "0600", None, 6)
    host.add("00:08.1", "1022:1635", *PORT, 6)
    soc = 6, "00:08.1"
    host.add("05:00.0", "1002:1638", "0300", "amdgpu", *soc, boot_vga=1, reset_method="bus")
    host.add("05:00.1", "1002:1637", "0403", "snd_hda_intel", *soc)
    host.add("05:00.2", "1022:15df", "1080", "ccp", *soc)
    host.add("05:00.3", "1022:1639", "0c0330", "xhci_hcd", *soc)
    put(host.device("00:08.1") / "reset_subordinate")
    put(host.device("05:00.0") / "drm/card0/card0-eDP-1/enabled", "enabled")


def cloud(host: Host) -> None:
    """A virtual machine with a T4, and no IOMMU."""
    shutil.rmtree("/sys/class/iommu/dmar0")
    host.name_interrupts("IO-APIC", "PCI-MSI", "PCI-MSI")
    host.add("00:03.0", "1d0f:1111", "0300", None, None, boot_vga=1)
    host.add("00:1e.0", "10de:1eb8", "0302", "nvidia", None, reset_method="flr")
    host.tell_as_nvidia("00:1e.0", "Tesla T4", 0)


def radeon(host: Host) -> None:
    """An RX 6800 and its sound, each in a group of its own. Only their bus can be reset."""
    host.add("0a:00.0", "1002:1479", *PORT, 25, reset_subordinate="")
    host.add("0b:00.0", "1002:73bf", "0300", "amdgpu", 26, "0a:00.0", reset_method="bus")
    host.add("0b:00.1", "1002:ab28", "0403", "snd_hda_intel", 27, "0a:00.0")


def instinct(host: Host) -> None:
    """An MI300X, which is no display controller."""
    host.add("1a:00.0", "1002:1501", *PORT, 80)
    host.add("1b:00.0", "1002:74a1", "1200", "amdgpu", 81, "1a:00.0", reset_method="bus")
