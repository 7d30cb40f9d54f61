# SPDX-License-Identifier: Apache-2.0
"""How long `run -- true` takes."""

import json
import subprocess
import time
from collections.abc import Callable
from itertools import count

from bench.network import POLICY
from bench.trial import SETTLE_SECONDS, Bench, Trial
from rig.agent import Agent
from rig.internet.client import Internet


def make_bundle(agent: Agent) -> str:
    """runc's own default configuration, running `true` from the host's /usr."""
    bundle = agent.folder / "bundle"
    (bundle / "rootfs/usr").mkdir(parents=True)
    for folder in ("bin", "lib", "lib64"):
        (bundle / "rootfs" / folder).symlink_to(f"usr/{folder}")
    agent.machine.run("runc", "spec", cwd=bundle).check()
    config = json.loads((bundle / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": ["true"]}
    config["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["bind", "ro"]})
    (bundle / "config.json").write_text(json.dumps(config))
    return str(bundle)


def start_trials(agent: Agent) -> list[Trial]:
    sandbox = agent.run_argv(POLICY, "true")
    bundle, numbers = make_bundle(agent), count()

    def container() -> list[str]:
        return ["runc", "run", "--bundle", bundle, f"bench-{next(numbers)}"]

    def milliseconds(command: Callable[[], list[str]], runs: int) -> float:
        time.sleep(SETTLE_SECONDS)
        began = time.perf_counter()
        for _ in range(runs):
            # No timeout: Python would poll for the end, and round the time up.
            subprocess.run(
                command(),
                cwd=agent.folder / "empty",
                env=agent.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        return (time.perf_counter() - began) * 1000 / runs

    def trial(title: str, runs: int, repeats: int, at_most: float | None) -> Trial:
        return Trial(
            title,
            "ms",
            lambda: milliseconds(lambda: sandbox, runs),
            lambda: milliseconds(container, runs),
            at_most=at_most,
            repeats=repeats,
        )

    (agent.folder / "empty").mkdir()
    return [trial("run -- true", 1, 3, 2), trial("the same, 10 in a row", 10, 1, None)]


def measure(bench: Bench) -> None:
    Internet(bench.machine, capture=False)
    agent = Agent(bench.machine)
    try:
        agent.run("", "true").check()  # starts the agent
        bench.compare(start_trials(agent))
    finally:
        agent.stop()
