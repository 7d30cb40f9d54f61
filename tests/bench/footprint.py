# SPDX-License-Identifier: Apache-2.0
"""The processes and BPF objects of the rig's agent, whatever else the host runs."""

import ctypes
import json
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rig.agent import Agent
from rig.census import read_all
from rig.isolation import mounts_of_sys
from rig.machine import wait_for

ARRAY, PERCPU_ARRAY, ARRAY_OF_MAPS, HASH_OF_MAPS, RINGBUF = 2, 6, 12, 13, 27
MAPPED_BPF = re.compile(r"anon_inode:bpf-map$.*?^Pss: +(\d+)", re.MULTILINE | re.DOTALL)
libbpf = ctypes.CDLL("libbpf.so.1")


def numbers(text: str) -> dict[str, int]:
    """The `name: number` lines of a file in /proc."""
    return {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE)}


@dataclass(frozen=True)
class Process:
    name: str
    sizes: dict[str, int]  # of smaps_rollup and status
    descriptors: list[dict[str, int]]
    mounts: int
    mapped_bpf: int  # KiB of Pss

    @classmethod
    def read(cls, pid: int) -> "Process":
        folder = Path(f"/proc/{pid}")
        return cls(
            (folder / "comm").read_text().strip(),
            numbers((folder / "smaps_rollup").read_text() + (folder / "status").read_text()),
            [numbers(text) for text in read_all(str(folder), "fdinfo/*").values()],
            (folder / "mountinfo").read_text().count("\n"),
            sum(map(int, MAPPED_BPF.findall((folder / "smaps").read_text()))),
        )

    @property
    def kibibytes(self) -> int:
        """Its proportional share of memory, and its page tables. BPF maps count by themselves."""
        return self.sizes["Pss"] + self.sizes["VmPTE"] - self.mapped_bpf


@dataclass(frozen=True)
class Map:
    name: str
    kibibytes: float  # what the kernel reports as memlock
    entries: int  # none for arrays, which are always full, or for rings


@cache
def unified() -> Path:
    return next(mount.point for mount in mounts_of_sys() if mount.type == "cgroup2")


def members(top: Path, called: str = "") -> list[int]:
    """The processes in the cgroups from `top` down, or in those of them with that name."""
    found = []
    for folder, _, _ in os.walk(top):
        if folder.endswith(called):
            with suppress(OSError):  # it went away just now
                found += Path(folder, "cgroup.procs").read_text().split()
    return list(map(int, found))


def our_pids() -> list[int]:
    """Each of our processes is called corpoclaw-something. A runtime's and a workload's are not."""
    found = []
    for pid in members(unified()):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().startswith("corpoclaw"):
                found.append(pid)
    return found


def our_processes() -> list[Process]:
    found = []
    for pid in our_pids():
        with suppress(OSError):
            found.append(Process.read(pid))
    return found


def processor_seconds(pids: Iterable[int]) -> float:
    """To the nanosecond. The clock's number is what clock_getcpuclockid() gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def product_seconds() -> float:
    """Of CorpoClaw's own processes, with the children that have ended, such as a log's packer."""
    total = 0.0
    for pid in our_pids():
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            total += processor_seconds([pid]) + reaped
    return total


def all_asleep() -> bool:
    """A wait for the kernel, as for a grace period, is not sleep."""
    threads = (read_all(f"/proc/{pid}/task", "*/stat").values() for pid in our_pids())
    return all(text.rpartition(") ")[2].startswith("S") for each in threads for text in each)


def wait_until_asleep() -> None:
    wait_for(all_asleep, "the agent's processes to sleep", pause=0.002)


def wait_until_quiet(agent: Agent, sandboxes: int, spares: int = 2) -> None:
    """Until the teardowns are over and the spare slots are made."""
    streak = 0

    def quiet() -> bool:
        nonlocal streak
        slots = len(os.listdir(agent.state_dir / "sandboxes"))
        streak = streak + 1 if slots == sandboxes + spares and all_asleep() else 0
        return streak > 3

    wait_for(quiet, "the agent to fall quiet")


def describe(fd: int) -> dict[str, int]:
    return numbers(Path(f"/proc/self/fdinfo/{fd}").read_text())


def pinned(agent: Agent) -> Iterator[dict[str, int]]:
    """The rig has no /sys/fs/bpf, so they are in the state directory."""
    for path in (agent.state_dir / "bpf").glob("*/*"):
        if (fd := libbpf.bpf_obj_get(bytes(path))) >= 0:
            yield describe(fd)
            os.close(fd)


def keys_of(fd: int, size: int) -> Iterator[bytes]:
    previous, key = None, ctypes.create_string_buffer(size)
    while libbpf.bpf_map_get_next_key(fd, previous, key) == 0:
        yield (previous := key.raw)


def read_map(fd: int) -> tuple[Map, list[int]]:
    """Also returns the ids of the maps that it holds."""
    info, inner, value = describe(fd), [], ctypes.c_uint32()
    kind = info["map_type"]
    keys = [] if kind in (ARRAY, PERCPU_ARRAY, RINGBUF) else list(keys_of(fd, info["key_size"]))
    entries = len(keys)
    if kind in (ARRAY_OF_MAPS, HASH_OF_MAPS):
        for key in keys:
            if libbpf.bpf_map_lookup_elem(fd, key, ctypes.byref(value)) == 0:
                inner.append(value.value)
        entries = len(inner)
    head = ctypes.create_string_buffer(40)  # of struct bpf_map_info, up to the name's end
    libbpf.bpf_obj_get_info_by_fd(fd, head, ctypes.byref(ctypes.c_uint32(len(head))))
    return Map(head.raw[24:].rstrip(b"\0").decode(), info["memlock"] / 1024, entries), inner


@dataclass(frozen=True)
class Footprint:
    processes: list[Process]
    maps: list[Map]
    program_kibibytes: list[float]
    links: int

    @classmethod
    def take(cls, agent: Agent) -> "Footprint":
        """Follows pins and descriptors to programs, those to maps, and those to inner maps."""
        processes = our_processes()
        roots = [*pinned(agent), *(info for each in processes for info in each.descriptors)]
        ids = {
            kind: {info[f"{kind}_id"] for info in roots if f"{kind}_id" in info}
            for kind in ("prog", "map", "link")
        }
        listing = subprocess.run(("bpftool", "--json", "prog"), capture_output=True, check=False)
        programs = [each for each in json.loads(listing.stdout) if each.get("id") in ids["prog"]]
        waiting = ids["map"].union(*(program.get("map_ids", []) for program in programs))
        maps: dict[int, Map] = {}
        while waiting:
            number = waiting.pop()
            if number not in maps and (fd := libbpf.bpf_map_get_fd_by_id(number)) >= 0:
                maps[number], inner = read_map(fd)
                waiting.update(inner)
                os.close(fd)
        sizes = [program["bytes_memlock"] / 1024 for program in programs]
        return cls(processes, list(maps.values()), sizes, len(ids["link"]))
