# SPDX-License-Identifier: Apache-2.0
"""Fetches Debian's cloud kernels through apt, without installing them."""

import fcntl
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rig import SYSTEM_PATH

SERIES = ("6.1", "6.12")
META_PACKAGE = "linux-image-cloud-amd64"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corpoclaw"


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


def package_of(series: str) -> str:
    """Kernel packages are renamed at each ABI change; the meta-package knows today's name."""
    versions = tool("apt-cache", "show", META_PACKAGE)  # the newest comes first
    found = re.search(rf"^Depends: (linux-image-{re.escape(series)}\.\S+)", versions, re.MULTILINE)
    if not found:
        raise RuntimeError(f"apt knows no {series} kernel; run `scripts/setup test`")
    return found[1]


def download(series: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        tree = folder / "tree"
        tool("apt-get", "download", "-qq", package_of(series), cwd=folder)
        tool("dpkg-deb", "--extract", next(folder.glob("*.deb")), tree)
        if not (tree / "lib").exists():
            (tree / "lib").symlink_to("usr/lib")
        tool("depmod", "--basedir", tree, next(tree.glob("lib/modules/*")).name)
        tree.rename(target)


def fetch(series: str) -> Kernel:
    """Needs the network the first time only."""
    tree = CACHE / f"linux-{series}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            download(series, tree)
    return Kernel(next(tree.glob("boot/vmlinuz-*")), next(tree.glob("lib/modules/*")))
