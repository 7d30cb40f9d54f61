# SPDX-License-Identifier: Apache-2.0
"""Reads the code blocks of a page as steps: files to write, and commands with their output.

A `yaml` block is a file, named by its first line. An `sh` block has a command on each line. In a
`console` block a command follows `$ `, and the lines below it are all that it prints; `…` stands
for any text. A command has to succeed, unless `echo $?` is next.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
# What differs between hosts, and from run to run: times, ids, amounts, and so columns' widths.
UNSTABLE = [
    (r"^corpoclaw: (running on|\S+ is held by) .*\n", ""),
    (r"(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(\.\d+)?Z?", "TIME"),
    (r"\b[0-9a-f]{8,}\b", "ID"),
    (r"\b[\d.]+ ?(B|KiB|MiB|ms|s|%|records)(?!\w)", "AMOUNT"),
    (r"(?<=\S) +", " "),
    (r" +$", ""),
]


@dataclass(frozen=True)
class File:
    place: str
    path: str
    text: str


@dataclass(frozen=True)
class Command:
    place: str
    line: str
    output: str | None = None


def steps_of(page: Path) -> Iterator[File | Command]:
    text = page.read_text()
    for block in BLOCK.finditer(text):
        number = text.count("\n", 0, block.start()) + 1
        place, language, body = f"{page.name}:{number}", block[2], block[3]
        if language == "yaml" and (name := re.match(r"# (\S+)\n", body)):
            yield File(place, name[1], body)
        elif language == "sh":
            for line in body.splitlines():
                yield Command(place, re.sub(r" +# .*", "", line))
        elif language == "console" and body.startswith("$ "):
            for entry in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                line, _, output = entry.partition("\n")
                yield Command(place, line, output)
        else:
            raise ValueError(f"{place}: this block is neither commands nor a named file")


def steady(output: str) -> str:
    for pattern, name in UNSTABLE:
        output = re.sub(pattern, name, output, flags=re.MULTILINE)
    return output.strip("\n")


def is_shown(shown: str, printed: str) -> bool:
    pattern = ".*".join(map(re.escape, steady(shown).split("…")))
    return re.fullmatch(pattern, steady(printed), re.DOTALL) is not None
