# SPDX-License-Identifier: Apache-2.0
"""A made-up PCI bus, mounted over parts of /sys in a mount namespace of the test's own.

tests/tools/fake_pci.c plays the kernel for writes to it.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import BUILD
from rig.isolation import CLONE_NEWNS

KERNEL = BUILD / "tests/fake-pci.so"
BUS = Path("/sys/bus/pci")
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
# Each gets an empty tmpfs, with what the agent needs of the real one.
COVERED = {
    "/sys/bus": [],
    "/sys/module": [],
    "/sys/class": ["net"],
    "/sys/kernel": ["btf", "security", "tracing", "mm"],
    "/proc/driver": [],
}
libc = ctypes.CDLL(None, use_errno=True)


def check(status: int, what: str) -> None:
    if status:
        raise OSError(ctypes.get_errno(), f"cannot {what}")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0) -> None:
    words = (os.fsencode(word) for word in (source, target, kind))
    check(libc.mount(*words, ctypes.c_ulong(flags), None), f"mount {target}")


def put(path: Path, text: object = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def full(address: str) -> str:
    return address if address.count(":") == 2 else f"0000:{address}"


class Host:
    """It has an IOMMU, interrupt remapping and vfio-pci until a test takes them away."""

    def __init__(self) -> None:
        put(Path("/sys/class/iommu/dmar0/uevent"))
        self.name_interrupts("IR-IO-APIC", "DMAR-MSI", "IR-PCI-MSIX-0000:02:00.0")
        self.set_parameter("vfio_iommu_type1", "allow_unsafe_interrupts", "N")
        self.set_parameter("vfio", "enable_unsafe_noiommu_mode", "N")
        self.add_driver("vfio-pci")
        (BUS / "devices").mkdir()
        (BUS / "steps").touch()

    def name_interrupts(self, *chips: str) -> None:
        for number, chip in enumerate(chips):
            put(Path(f"/sys/kernel/irq/{number}/chip_name"), chip)

    def set_parameter(self, module: str, name: str, value: str) -> None:
        put(Path("/sys/module", module, "parameters", name), value)

    def replace_file(self, path: str, text: str) -> None:
        stand_in = BUS / Path(path).name
        put(stand_in, text)
        mount(stand_in, path, flags=MS_BIND)

    def add_driver(self, name: str) -> None:
        for file in "bind", "unbind":
            put(BUS / "drivers" / name / file)

    def device(self, address: str) -> Path:
        return BUS / "devices" / full(address)

    def add(
        self,
        address: str,
        ids: str,
        kind: str,
        driver: str | None,
        group: int | None,
        below: str | None = None,
        **attributes: object,
    ) -> None:
        """As `lspci -nnk` shows it. `below` is its bridge."""
        parent = self.device(below).resolve() if below else BUS / "root"
        folder = parent / full(address)
        vendor, device = ids.split(":")
        files = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{kind:0<6}"}
        files |= {"driver_override": "(null)", "matches": driver or ""}
        for name, text in {**files, **attributes}.items():
            put(folder / name, text)
        (folder / "config").write_bytes(bytes.fromhex(device + vendor)[::-1])
        if "reset_method" in attributes:
            put(folder / "reset")
        self.device(address).symlink_to(folder)
        if driver:
            self.add_driver(driver)
            (folder / "driver").symlink_to(BUS / "drivers" / driver)
        if group is not None:
            members = Path(f"/sys/kernel/iommu_groups/{group}/devices")
            members.mkdir(parents=True, exist_ok=True)
            (members / folder.name).symlink_to(folder)
            (folder / "iommu_group").symlink_to(members.parent)

    def tell_as_nvidia(self, address: str, model: str, minor: int) -> None:
        put(
            Path("/proc/driver/nvidia/gpus", full(address), "information"),
            f"Model: \t\t {model}\nIRQ:   \t\t 18\nBus Location: \t {full(address)}\n"
            f"Device Minor: \t {minor}\nGPU Excluded:\t No",
        )

    def bindings(self) -> dict[str, tuple[str | None, str]]:
        """Each function's driver and its override."""
        return {
            folder.name: (
                (folder / "driver").resolve().name if (folder / "driver").exists() else None,
                (folder / "driver_override").read_text().strip(),
            )
            for folder in (BUS / "devices").iterdir()
        }

    def take_steps(self) -> list[str]:
        """The writes that the kernel has taken since the last call."""
        lines = (BUS / "steps").read_text().splitlines()
        (BUS / "steps").write_text("")
        return [line.strip().replace("0000:", "") for line in lines]

    def fail(self, step: str) -> None:
        put(BUS / "fail", step)

    def crash_at(self, moment: int, also: int = 0) -> None:
        put(BUS / "crash", f"{moment} {also}")


def cover(folder: str, kept: list[str]) -> None:
    real = os.open(folder, os.O_PATH)
    mount("rig", folder, "tmpfs")
    for name in kept:
        if os.access(name, os.F_OK, dir_fd=real):
            Path(folder, name).mkdir()
            mount(f"/proc/self/fd/{real}/{name}", Path(folder, name), flags=MS_BIND | MS_REC)
    os.close(real)


@contextmanager
def fake_host() -> Iterator[Host]:
    """For this thread and what it starts. No agent that knows of a loan may start after it."""
    home, folder = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY), os.getcwd()
    check(libc.unshare(CLONE_NEWNS), "make a mount namespace")
    try:
        mount("", "/", flags=MS_REC | MS_PRIVATE)
        for place, kept in COVERED.items():
            cover(place, kept)
        assert not BUS.exists()
        yield Host()
    finally:
        check(libc.setns(home, CLONE_NEWNS), "leave the mount namespace")
        os.chdir(folder)
        os.close(home)
