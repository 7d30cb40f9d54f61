# SPDX-License-Identifier: Apache-2.0
"""Fetches Debian's cloud kernels through apt, without installing them."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rig import SOURCE, SYSTEM_PATH

SERIES = ("6.1", "6.12")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corpoclaw"
FETCH = SOURCE / "scripts/fetch-kernel"


@dataclass(frozen=True)
class Kernel:
    image: Path
    modules: Path  # lib/modules/RELEASE


def tool(*argv: str | Path, cwd: Path | None = None) -> str:
    env = {**os.environ, "PATH": SYSTEM_PATH, "LC_ALL": "C"}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{argv[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


def fetch(series: str) -> Kernel:
    """Needs the network the first time only."""
    tree = Path(tool(FETCH, series).strip())
    return Kernel(next(tree.glob("boot/vmlinuz-*")), next(tree.glob("lib/modules/*")))
