# SPDX-License-Identifier: Apache-2.0
"""Templates for qemu under TCG, each built once for the whole session.

agent.run("", "true", options=plain_template.install(agent))
"""

import fcntl
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from rig import BUILD
from rig.agent import Agent
from rig.busybox import busybox_root
from rig.guest import kernel

TCG = ("--runtime", "qemu", "--accel", "tcg")
MEMORY = "512MiB"
# Each clone of `disk_template` runs it, and `WARMED` is a file that only its warm-up wrote.
HOOK = "#!/bin/sh\ncat /proc/sys/kernel/random/uuid >/hooked\n"
WARMED = "/warmed"
VMM_GROUP = 0x72000000


def templates_of(agent):
    agent.state_dir.mkdir(0o711, exist_ok=True)
    (agent.state_dir / "templates").mkdir(0o700, exist_ok=True)
    return agent.state_dir / "templates"


@dataclass(frozen=True)
class Template:
    name: str
    digest: str
    folder: Path

    def install(self, agent, name=None, copy=False):
        """Gives the options for a `run`. A test that changes the files asks for a `copy`."""
        link, target = templates_of(agent) / (name or self.name), self.folder
        if copy:
            target = link.parent / ".store" / self.folder.name
            target.parent.mkdir(0o700, exist_ok=True)
            subprocess.run(["cp", "--archive", self.folder, target], check=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        return [*TCG, "--template", link.name]


class TemplateStore:
    """A state directory that outlasts the tests."""

    def __init__(self, machine):
        self.agent = Agent(machine)

    def build(self, name, *options):
        try:
            built = self.agent.cli("template", "build", name, *TCG, "--memory", MEMORY, *options)
        finally:
            self.agent.stop()
        folder = (templates_of(self.agent) / name).resolve()
        return Template(name, built.check().stdout.strip(), folder)

    def build_once(self, name, *options):
        """Sessions with the same CORPOCLAW_TEMPLATES folder copy what the first of them built."""
        if not (shared := os.environ.get("CORPOCLAW_TEMPLATES")):
            return self.build(name, *options)
        kept, partial = Path(shared, name), Path(shared, f"{name}.{os.getpid()}")
        with open(Path(shared, f"{name}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not kept.exists():
                template = self.build(name, *options)
                partial.mkdir()
                subprocess.run(["cp", "--archive", template.folder, partial], check=True)
                partial.rename(kept)
                return template
        (folder,) = kept.iterdir()
        Template(name, "", folder).install(self.agent, copy=True)
        try:
            self.agent.cli("template", "verify", name).check()
        finally:
            self.agent.stop()
        return Template(name, f"sha256:{folder.name}", (templates_of(self.agent) / name).resolve())

    def share_kernel(self, agent):
        """Saves a test that boots with no template the unpacking. Gives the options for a `run`."""
        kernels = templates_of(self.agent) / ".kernels"
        kernels.mkdir(0o700, exist_ok=True)
        (templates_of(agent) / ".kernels").symlink_to(kernels)
        return list(TCG)


@pytest.fixture(scope="session", autouse=True)
def guest_kernel():
    """As scripts/setup leaves it, for a tree that was built by hand."""
    link, tree = BUILD / "share/corpoclaw/kernel", kernel.CACHE / "linux-6.12"
    if not link.exists() and tree.exists():
        link.symlink_to(tree)
    return link


@pytest.fixture(scope="session")
def template_store(machine):
    return TemplateStore(machine)


@pytest.fixture(scope="session")
def plain_template(template_store):
    """No root disk: a run sees the host's system folders."""
    return template_store.build_once("plain")


@pytest.fixture(scope="session")
def disk_template(template_store):
    """Busybox on a root disk, with HOOK and WARMED."""
    folder = template_store.agent.folder
    (folder / "10-uuid").write_text(HOOK)
    return template_store.build_once(
        "disk",
        *("--folder", busybox_root(folder / "root"), "--disk", "64MiB"),
        *("--clone-hook", folder / "10-uuid", "--warm-up", f"echo once >{WARMED}"),
    )
