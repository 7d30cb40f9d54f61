# SPDX-License-Identifier: Apache-2.0
"""The benchmark's own programs, as processes that last through a section."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

from rig.machine import Word


class Servant:
    """A program that answers each line with a number."""

    def __init__(self, argv: Sequence[Word], **options: Any) -> None:
        self.process = subprocess.Popen(
            list(map(str, argv)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )

    def hear(self) -> float:
        assert self.process.stdout
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"this has ended: {self.process.args!r}")
        return float(answer)

    def ask(self, *words: object) -> float:
        print(*words, file=self.process.stdin, flush=True)
        return self.hear()

    def dismiss(self) -> None:
        self.process.communicate()


def pin(pids: Iterable[int], core: int) -> None:
    """As batch work, so that a wake-up takes the core from no one, whatever their cgroups."""
    for pid in pids:
        os.sched_setaffinity(pid, {core})
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
