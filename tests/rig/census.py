# SPDX-License-Identifier: Apache-2.0
"""What exists in the rig at one moment, by kind. Two of these show what was left behind."""

import json
import os
from contextlib import suppress
from glob import glob
from pathlib import Path

from rig.machine import Machine

Census = dict[str, set[str]]
FREED_LATER = {"bpf", "linked network namespace"}  # by a kernel thread, after their last use


def read_all(root: str, pattern: str) -> dict[Path, str]:
    contents = {}
    for path in map(Path, glob(f"{root}/{pattern}", recursive=True)):
        with suppress(OSError):  # it went away just now
            contents[path] = path.read_text()
    return contents


def processes() -> tuple[set[str], set[str]]:
    """Those in the rig's cgroup, and the namespaces that they are in."""
    commands, namespaces = set(), set()
    for pid in set("".join(read_all("/sys/fs/cgroup", "**/cgroup.procs").values()).split()):
        with suppress(OSError):
            if "\nPPid:\t2\n" in Path("/proc", pid, "status").read_text():
                continue  # a guest's kernel thread
            commands.add(f"{pid} {Path('/proc', pid, 'comm').read_text().strip()}")
            namespaces |= {os.readlink(link) for link in Path("/proc", pid, "ns").iterdir()}
    return commands, namespaces


def folders(top: str) -> set[str]:
    return {folder for folder, _, _ in os.walk(top)}


def bpf_objects(machine: Machine) -> set[str]:
    """As KIND NAME ID. These are the whole machine's, since they belong to no namespace."""
    return {
        f"{kind} {item.get('name') or item.get('type')} {item['id']}"
        for kind in ("prog", "map", "link")
        for item in json.loads(machine.run("bpftool", "--json", kind, "show").stdout)
        if "id" in item  # else it went away while it was being listed
    }


def take(machine: Machine) -> Census:
    def lines(script: str) -> set[str]:
        return set(machine.sh(script).splitlines())

    commands, namespaces = machine.call(processes)
    loops = machine.call(read_all, "/sys/block", "loop*/loop/backing_file").values()
    switches = machine.call(read_all, "/proc/sys/net", "ipv?/conf/*/*forwarding")
    return {
        "process": commands,
        "namespace": namespaces,
        "linked network namespace": lines("ip netns list-id"),
        "link": set(machine.call(os.listdir, "/sys/class/net")),
        "route": lines("ip -4 route show table all; ip -6 route show table main"),
        "sysctl": {f"{path} {value}" for path, value in switches.items()},
        "firewall": lines("nft --stateless list ruleset"),
        "mount": lines("cat /proc/self/mountinfo"),
        "cgroup": machine.call(folders, "/sys/fs/cgroup"),
        "loop device": {path for path in loops if machine.scratch.name in path},
        "bpf": bpf_objects(machine),
    }


def added(before: Census, after: Census) -> Census:
    return {kind: new for kind in after if (new := after[kind] - before[kind])}
