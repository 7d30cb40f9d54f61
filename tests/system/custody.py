# SPDX-License-Identifier: Apache-2.0
"""Policies with a broker, a shell to question in such a sandbox, and a search of memory."""

import json
import os
import re
import secrets
from contextlib import contextmanager, suppress
from pathlib import Path

from background import listed, process

HOST = "api.example.com"
PAGE = os.sysconf("SC_PAGESIZE")


def new_value():
    """Of no shape that the log's redactor knows, and in lower case, as the redactor keeps it."""
    return "v" + secrets.token_hex(12)


def write_secret(path, value, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_bytes(f"{value}\n".encode())
    draft.chmod(mode)
    draft.rename(path)
    return path


def rule(source, name=HOST, more=None, **terms):
    """`source` is a file's Path, or the name of one of the operator's secrets."""
    key = "from_file" if isinstance(source, Path) else "secret"
    credential = {"env": "API_KEY", "header": terms.pop("header", "x-api-key"), key: source}
    credential["env"] = terms.pop("env", "API_KEY")
    return {"name": name, **(more or {}), "broker": {"credential": credential, **terms}}


def policy(*rules, **sections):
    sections["egress"] = {"allow": list(rules), "on_violation": "deny"}
    return "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in sections.items())


def call(path="/", host=HOST, method="GET"):
    """A command that prints the status alone."""
    options = f'-X {method} -H "x-api-key: $API_KEY" -o /dev/null -w "%{{http_code}}"'
    return f"curl -s {options} https://{host}{path}"


class Shell:
    def __init__(self, agent, run):
        self.run = run
        self("true")
        [self.info] = listed(agent)
        self.supervisor = self.info["supervisor_pid"]

    def __call__(self, command):
        """What it prints, without the last newline."""
        print(f"{command}\necho '<end>'", file=self.run.stdin, flush=True)
        output = ""
        while not output.endswith("<end>\n"):
            line = self.run.stdout.readline()
            assert line, self.run.stderr.read()
            output += line
        return output.removesuffix("<end>\n").removesuffix("\n")

    def end(self):
        _, errors = self.run.communicate("exit 0\n", timeout=120)
        return self.run.returncode, errors

    def broker(self):
        [pid] = (pid for pid in descendants(self.supervisor) if name_of(pid) == "corpoclaw-broke")
        return pid


@contextmanager
def shell(agent, text, options=(), **more):
    with process(agent, agent.run_argv(text, "sh", options=options), **more) as run:
        yield Shell(agent, run)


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
    """Without its holes, since a sandbox's layer is a sparse file of gigabytes."""
    with suppress(OSError), open(path, "rb", 0) as file:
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
            for data in data_of(path) if path.is_file() and not path.is_symlink() else ():
                for value in values:
                    found[value] |= {path} if value.encode() in data else set()
    return found
