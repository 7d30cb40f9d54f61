# SPDX-License-Identifier: Apache-2.0
"""Looks for a secret in a process's memory, and in files."""

import os
import re
from contextlib import suppress
from pathlib import Path

PAGE = os.sysconf("SC_PAGESIZE")


def resident_memory(pid):
    """Each run of pages that the process has touched, with its mapping's flags."""
    mapping = re.compile(r"^(\w+)-(\w+) r.*?^Rss: +(\d+).*?^VmFlags: (.*?)$", re.M | re.S)
    with (
        open(f"/proc/{pid}/mem", "rb", 0) as memory,
        open(f"/proc/{pid}/pagemap", "rb", 0) as table,
    ):
        for low, high, resident, flags in mapping.findall(Path(f"/proc/{pid}/smaps").read_text()):
            first, count = int(low, 16) // PAGE, (int(high, 16) - int(low, 16)) // PAGE
            if resident == "0" or "io" in flags.split():
                continue
            # The two highest bits of an entry say that the page is in memory or in swap.
            entries = os.pread(table.fileno(), 8 * count, 8 * first)[7::8]
            for run in re.finditer(rb"[\x40-\xff]+", entries):
                with suppress(OSError):
                    place = (first + run.start()) * PAGE
                    yield os.pread(memory.fileno(), len(run[0]) * PAGE, place), flags.split()


def find_in_memory(pid, *values):
    """For each value, the flags of every mapping that holds it."""
    found = {value: [] for value in values}
    with suppress(FileNotFoundError, ProcessLookupError):
        for data, flags in resident_memory(pid):
            for value in values:
                found[value] += (
                    [flags] if (value.encode() if isinstance(value, str) else value) in data else []
                )
    return found


def data_of(path):
    """In pieces, without its holes: a sandbox's layer is a sparse file of gigabytes."""
    with open(path, "rb", 0) as file, suppress(OSError):  # past the last data
        end = 0
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def find_in_files(folder, *values):
    """For each value, the files below the folder that hold it."""
    found = {value: set() for value in values}
    for top, _, names in os.walk(folder):
        for path in (Path(top, name) for name in names):
            if path.is_file() and not path.is_symlink():
                with suppress(OSError):  # it has just gone
                    for data in data_of(path):
                        for value in values:
                            found[value] |= {path} if value.encode() in data else set()
    return found
