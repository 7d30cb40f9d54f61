# SPDX-License-Identifier: Apache-2.0
"""The ways to run the agent's loop: under CorpoClaw, in a bare runtime, and under the peer."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bench import loop_origin
from bench.footprint import unified
from bench.loop_content import FILES_A_PACKAGE, Project
from bench.network import UNFILTERED_NETWORK
from bench.trial import SETTLE_SECONDS, Bench
from rig import SOURCE, SYSTEM_PATH
from rig.agent import Agent
from rig.internet import RESOLVER
from rig.internet.client import Internet
from rig.machine import LocalMachine

SCRIPT = Path(__file__).with_name("loop.sh")
STEPS = ("start", "git clone", "npm install", "C build", "model", "end")
POLICY = f"""
extends: [sensitive-paths]
egress: {{allow: {json.dumps([{"name": name} for name in loop_origin.NAMES])}}}
"""
NEEDS = ("git", "npm", "make", "gcc", "curl")
PEER_FOLDER = SOURCE / ".cache/srt"
PEER_NEEDS = ("bwrap", "socat", "rg")

NETWORK = "/run/netns/unfiltered"
# runsc takes the address for its own stack, and does not give it back.
ADDRESS_AGAIN = """
ip -netns unfiltered address replace 10.0.0.2/30 dev eth0
ip -netns unfiltered route replace default via 10.0.0.1
"""
# Else release 20240729 takes any network for the host's. The plugin does the same.
RUNSC = """
mkdir -p /run/proc; mount -t proc proc /run/proc; mount -t tmpfs -o ro tmpfs /proc/sys/net/core
exec runsc "$@"
"""


@dataclass(frozen=True)
class Sample:
    steps: dict[str, float]  # seconds
    processor: float  # of the whole rig, with the origins and the teardown after the command

    @property
    def seconds(self) -> float:
        return sum(self.steps.values())


def can_run(bench: Bench) -> bool:
    missing = [name for name in NEEDS if not shutil.which(name, path=SYSTEM_PATH)]
    if missing:
        bench.remark("an agent's loop", f"needs {', '.join(missing)} among the system's programs")
    return not missing


def find_peer() -> str | None:
    path = os.pathsep.join([os.environ["PATH"], str(PEER_FOLDER / "node_modules/.bin")])
    return shutil.which("srt", path=path) if all(map(shutil.which, PEER_NEEDS)) else None


class Sides:
    """Its methods give a command line, for `sample`."""

    def __init__(self, machine: LocalMachine, scale: float) -> None:
        self.machine, self.agent = machine, Agent(machine)
        self.project = Project(machine, scale)
        internet = Internet(machine, capture=False)
        loop_origin.start(internet, self.project)
        machine.sh(UNFILTERED_NETWORK)
        self._use_the_rigs_resolver()

        self._home, self._tmp = self.agent.folder / "home", self.agent.folder / "tmp"
        self._command = ["bash", SCRIPT.name, str(self.project.turns)]
        self._numbers = count()
        shutil.copy(SCRIPT, self.agent.workspace)
        (self.agent.workspace / "ca.pem").write_text(internet.ca)
        self.agent.start()

    def _use_the_rigs_resolver(self) -> None:
        """The bare runtimes and the peer read /etc. Only the rig's mount namespace sees this."""
        ours = self.machine.make_folder()
        ours.chmod(0o755)
        (ours / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        (ours / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        self.machine.sh(f"mount -t overlay -o ro,lowerdir={ours}:/etc rig /etc")

    def ours(self, *options: str, policy: str = "") -> list[str]:
        return self.agent.run_argv(POLICY + policy, *self._command, options=options)

    def bare(self, runtime: str) -> list[str]:
        """The runtime's own defaults, with the host's programs and plain folders to write in."""
        bundle, workspace = self.machine.make_folder(), self.agent.workspace
        (bundle / "rootfs").mkdir()
        for folder in ("bin", "lib", "lib64"):
            (bundle / "rootfs" / folder).symlink_to(f"usr/{folder}")
        self.machine.run("runc", "spec", cwd=bundle).check()
        config = json.loads((bundle / "config.json").read_text())
        config["process"] |= {"terminal": False, "args": self._command, "cwd": str(workspace)}
        config["process"]["env"] += ["HOME=/root"]  # with a LANG, each program would load a locale
        config["process"]["rlimits"] = []
        shown = {folder: folder for folder in ("/usr", "/opt", "/etc") if Path(folder).exists()}
        writable = {"/root": self._home, "/tmp": self._tmp, workspace: workspace}
        for access, folders in ("ro", shown), ("rw", writable):
            for target, source in folders.items():
                places = {"destination": str(target), "source": str(source)}
                config["mounts"].append({**places, "type": "bind", "options": ["rbind", access]})
        for namespace in config["linux"]["namespaces"]:
            if namespace["type"] == "network":
                namespace["path"] = NETWORK
        (bundle / "config.json").write_text(json.dumps(config))
        run = ["run", "--bundle", str(bundle), f"loop-{next(self._numbers)}"]
        if runtime == "runsc":
            enter = ["nsenter", f"--net={NETWORK}", "unshare", "--mount"]
            return [*enter, "sh", "-ec", RUNSC, "sh", "--ignore-cgroups", *run]
        return [runtime, *run]

    def peer(self, program: str) -> list[str]:
        settings = {
            "network": {"allowedDomains": loop_origin.NAMES, "deniedDomains": []},
            "filesystem": {
                "denyRead": ["~/.ssh"],
                "allowWrite": [".", str(self._home), str(self._tmp)],
                "denyWrite": [],
            },
        }
        path = self.agent.folder / "srt.json"
        path.write_text(json.dumps(settings))
        folders = f"HOME={self._home}", f"CLAUDE_CODE_TMPDIR={self._tmp}"
        return ["env", *folders, program, "--settings", str(path), *self._command]

    def _start_afresh(self) -> None:
        """No sample finds a cache, or pays for writing out what the last one left in memory."""
        # Not removed: ext4 without a journal is slow to reuse an inode that it has just freed.
        aside = self.machine.make_folder()
        for folder in self.agent.workspace / "project", self._home, self._tmp:
            if folder.exists():
                folder.rename(aside / folder.name)
        self.machine.run("mkdir", self._home, self._tmp).check()
        self.machine.sh(f"{ADDRESS_AGAIN}sync --file-system .")

    def _processor_seconds(self) -> float:
        return int((unified() / "cpu.stat").read_text().split()[1]) / 1e6

    def sample(self, argv: Sequence[str]) -> Sample:
        self._start_afresh()
        steps, used = {}, self._processor_seconds()
        with tempfile.TemporaryFile("w+") as complaints:
            last = time.perf_counter()
            with subprocess.Popen(
                argv,
                cwd=self.agent.workspace,
                env=self.agent.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                text=True,
            ) as run:
                for line in run.stdout or ():
                    now = time.perf_counter()
                    steps[line.strip()], last = now - last, now
            steps["end"] = time.perf_counter() - last
            complaints.seek(0)
            assert (run.returncode, tuple(steps)) == (0, STEPS), complaints.read()
        time.sleep(SETTLE_SECONDS)
        sample = Sample(steps, self._processor_seconds() - used)
        installed = self.agent.workspace.glob("project/node_modules/*/**/*.js*")
        assert len(list(installed)) == self.project.packages * FILES_A_PACKAGE
        return sample

    def describe(self) -> str:
        """After a sample."""
        files = [path for path in self.agent.workspace.glob("project/**/*") if path.is_file()]
        project, megabytes = self.project, sum(path.stat().st_size for path in files) / 1e6
        return (
            f"{project.packages} packages, {project.units} C files, {project.turns} round trips; "
            f"it leaves {len(files)} files of {megabytes:.1f} MB in the workspace"
        )
