# SPDX-License-Identifier: Apache-2.0
"""How long `run -- true` takes."""

import json
import math
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from bench.network import POLICY
from bench.trial import SETTLE_SECONDS, Bench, Trial
from rig.agent import Agent
from rig.internet.client import Internet

TARGET = 1.25
CONTROL_DELAY = 0.75  # of a bare start
IN_A_ROW = 10


def make_bundle(agent: Agent, command: tuple[str, ...] = ("true",)) -> str:
    """runc's own default configuration, running a command from the host's /usr."""
    bundle = agent.machine.make_folder()
    (bundle / "rootfs/usr").mkdir(parents=True)
    for folder in ("bin", "lib", "lib64"):
        (bundle / "rootfs" / folder).symlink_to(f"usr/{folder}")
    agent.machine.run("runc", "spec", cwd=bundle).check()
    config = json.loads((bundle / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": command}
    config["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["bind", "ro"]})
    (bundle / "config.json").write_text(json.dumps(config))
    return str(bundle)


class Starts:
    """On one runtime, with CorpoClaw and bare."""

    def __init__(self, agent: Agent, bundle: str, runtime: str, bare: list[str]) -> None:
        self._agent = agent
        self._sandbox = agent.run_argv(POLICY, "true", options=["--runtime", runtime])
        self._container = [*bare, "run", "--bundle", bundle]
        self._program = bare[0]
        self._numbers = count()

    def _milliseconds(self, command: Callable[[], list[str]], runs: int) -> float:
        time.sleep(SETTLE_SECONDS)
        began = time.perf_counter()
        for _ in range(runs):
            # No timeout: Python would poll for the end, and round the time up.
            subprocess.run(
                command(),
                cwd=self._agent.workspace,
                env=self._agent.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        return (time.perf_counter() - began) * 1000 / runs

    def ours(self, runs: int = 1) -> float:
        return self._milliseconds(lambda: self._sandbox, runs)

    def bare(self, runs: int = 1) -> float:
        return self._milliseconds(lambda: [*self._container, f"bench-{next(self._numbers)}"], runs)

    def slowed(self, milliseconds: float) -> float:
        """The supervisor finds a script that waits, ahead of the runtime on its PATH."""
        shim, real = shim_folder(self._agent) / self._program, shutil.which(self._program)
        shim.write_text(f'#!/bin/sh\nsleep {milliseconds / 1000:.4f}\nexec {real} "$@"\n')
        shim.chmod(0o755)
        try:
            return self.ours()
        finally:
            shim.unlink()

    def compare(self, bench: Bench, repeats: int, rounds_in_a_row: int) -> None:
        def trial(title: str, ours: Callable[[], float], runs: int = 1, **more: Any) -> Trial:
            bare = partial(self.bare, runs)
            return Trial(title, "ms", ours, bare, at_most=TARGET, beside=self._program, **more)

        runs = math.ceil(IN_A_ROW * bench.options.scale)
        self.ours()
        delay = CONTROL_DELAY * min(self.bare(), self.bare())
        bench.compare([trial(f"run -- true on {self._program}", self.ours, repeats=repeats)])
        unslowed = bench.rows[-1]
        in_a_row = trial(f"run -- true, {runs} in a row", partial(self.ours, runs), runs)
        bench.compare([in_a_row], rounds_in_a_row)
        slowed = trial("control: with a delay", partial(self.slowed, delay), control=True)
        bench.compare([replace(slowed, at_most=unslowed.control_target)], 5)


def shim_folder(agent: Agent) -> Path:
    return agent.folder / "shims"


def measure(bench: Bench) -> None:
    Internet(bench.machine, capture=False)
    agent = Agent(bench.machine)
    bundle = make_bundle(agent)
    shim_folder(agent).mkdir()
    agent.env["PATH"] = f"{shim_folder(agent)}:{agent.env['PATH']}"
    try:
        agent.start("")
        Starts(agent, bundle, "runc", ["runc"]).compare(bench, repeats=3, rounds_in_a_row=11)
        if shutil.which("runsc"):
            # The bare one has no network to set up, which is to its advantage.
            runsc = ["runsc", "--network=none", "--ignore-cgroups"]
            Starts(agent, bundle, "gvisor", runsc).compare(bench, repeats=1, rounds_in_a_row=3)
            # Most of the difference: under gVisor a second process is dear, and ours has an init.
            forking = Starts(agent, make_bundle(agent, ("timeout", "9", "true")), "gvisor", runsc)
            beside = "runsc with an init"
            bench.compare(
                [Trial("run -- true", "ms", forking.ours, forking.bare, beside=beside)], 5
            )
        else:
            bench.remark("run -- true on runsc", "install the package runsc")
    finally:
        agent.stop()
