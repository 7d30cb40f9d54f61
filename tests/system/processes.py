# SPDX-License-Identifier: Apache-2.0
"""What /proc says of this machine's processes."""

from contextlib import suppress
from pathlib import Path


def status_of(process):
    """The words of each line of its `status`. It takes a pid, or a folder in /proc."""
    lines = Path("/proc", str(process), "status").read_text().splitlines()
    return {name: value.split() for name, value in (line.split(":", 1) for line in lines)}


def parent_of(pid):
    return int(status_of(pid)["PPid"][0])


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def child_of(parent, word):
    """The pid of the child that has this argument, or None."""
    for pid in children_of(parent):
        with suppress(OSError):
            if word in Path(f"/proc/{pid}/cmdline").read_text().split("\0"):
                return pid
    return None


def name_of(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def descendants(ancestor):
    children = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            parent = int(status.read_text().rpartition(") ")[2].split()[1])
            children.setdefault(parent, []).append(int(status.parent.name))
    found = list(children.get(ancestor, []))
    for pid in found:
        found += children.get(pid, [])
    return found
