# SPDX-License-Identifier: Apache-2.0
"""The program's commands and options, as its own --help tells them."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

NOBODY = 65534
DEPTH_MAX = 4
OPTION = re.compile(r"--([a-z][a-z0-9-]*)(?: ([A-Z][A-Z0-9_:=-]*\b|[a-z0-9-]+(?:\|[a-z0-9-]+)+))?")
EXAMPLE = re.compile(r"^  # (.*)\n  \$ (.*)", re.MULTILINE)
ROW = re.compile(rf"  ((?:-[a-z], )?(?:{OPTION.pattern}(?:, )?)+)(?:\.\.\.)?\s*(?P<text>.*)")


@dataclass
class Option:
    name: str
    value: str = ""  # such as FILE or kvm|tcg; empty for a switch
    text: str = ""

    @property
    def choices(self) -> list[str]:
        return self.value.split("|") if "|" in self.value else []


@dataclass
class Command:
    words: tuple[str, ...]
    summary: str
    usages: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    examples: list[tuple[str, str]] = field(default_factory=list)  # a purpose and a line
    options: dict[str, Option] = field(default_factory=dict)
    children: list["Command"] = field(default_factory=list)
    group: str = ""  # its heading in its parent's list
    has_page: bool = True  # false for a word that shares its parent's --help

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()


def ask(program: Path, *arguments: str) -> list[str]:
    """Not as root, if that can be helped: a build has no need to change the host."""
    with open(program, "rb") as file:
        return subprocess.run(
            [program.name, *arguments],
            executable=f"/proc/self/fd/{file.fileno()}",  # its folder may be closed to others
            pass_fds=[file.fileno()],
            user=NOBODY if can_run_as_nobody(program) else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            cwd="/",
            env={"CORPOCLAW_STATE_DIR": "/nonexistent"},
            text=True,
            timeout=300,
        ).stdout.splitlines()


def can_run_as_nobody(program: Path) -> bool:
    """A builder's user namespace may hold its root alone, and fakeroot's root is none."""
    lines = Path("/proc/self/uid_map").read_text().splitlines()
    ranges = (map(int, line.split()) for line in lines)
    is_mapped = any(first <= NOBODY < first + count for first, _, count in ranges)
    is_root = os.geteuid() == 0 and "FAKEROOTKEY" not in os.environ
    return is_root and is_mapped and bool(program.stat().st_mode & 0o001)


def add_help(command: Command, lines: list[str]) -> None:
    if "Examples:" in lines:
        start = lines.index("Examples:")
        for example in EXAMPLE.findall("\n".join(lines[start:])):
            command.examples += [] if example in command.examples else [example]
        lines = lines[:start]
    end = [*lines, ""].index("")
    for line in lines[:end]:
        line = line.removeprefix("Usage:").strip()
        if line.startswith("corpoclaw") or not command.usages:
            command.usages.append(line)
        else:
            command.usages[-1] += f" {line}"
    command.body += lines[end:]


def find_options(command: Command) -> None:
    for name, value in OPTION.findall(" ".join(command.usages)):
        if value or name not in command.options:
            command.options[name] = Option(name, value)
    for row in filter(None, map(ROW.match, command.body)):
        for name, value in OPTION.findall(row[1]):
            command.options[name] = Option(name, value, row["text"])
    command.options["state-dir"] = Option("state-dir", "DIR", "the agent's state directory")
    command.options["help"] = Option("help", "", "show the usage")


def read(program: Path, words: tuple[str, ...], summary: str) -> Command:
    command, name = Command(words, summary), " ".join(words)
    add_help(command, ask(program, *words[1:], "--help"))
    for usage in list(command.usages):
        if mode := re.fullmatch(rf"{name} (--[a-z-]+) --help", usage):
            command.usages.remove(usage)
            add_help(command, ask(program, *words[1:], mode[1], "--help"))
    find_options(command)

    if command.usages and "COMMAND [--help]" in command.usages[0] and len(words) < DEPTH_MAX:
        group = ""
        for line in command.body:
            if row := re.fullmatch(r"  ([a-z][a-z-]*) +(.*)", line):
                command.children.append(read(program, (*words, row[1]), row[2]))
                command.children[-1].group = group
            elif line.endswith(":"):
                group = line[:-1]
        command.body = []
    else:
        found = re.findall(rf"^{name} ([a-z][a-z-]*)", "\n".join(command.usages), re.MULTILINE)
        command.children = [
            Command((*words, word), "", options=command.options, has_page=False)
            for word in dict.fromkeys(found)
        ]
    return command


def describe(program: Path) -> Command:
    top = read(program, (program.name,), "containment for AI coding agents")
    if not top.children:
        raise SystemExit(f"`{program} --help` lists no command")
    top.options["version"] = Option("version", "", "print the version")
    return top
