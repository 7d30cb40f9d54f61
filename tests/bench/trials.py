# SPDX-License-Identifier: Apache-2.0
"""The things measured. Each trial gives one number with CorpoClaw and one without."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from rig import BUILD
from rig.agent import Agent
from rig.internet import LOAD, NAMESPACE
from rig.internet.client import Internet

LOAD_PROGRAM = BUILD / "tests/bench/bench-load"
NAME = "load.example.com"
POLICY = f"egress: {{allow: [{{name: {NAME}, ports: [443, 8443]}}]}}"
SETTLE_SECONDS = 0.25  # for the last run's teardown, and for the agent to make a spare slot

WARM_UP_SECONDS = 0.4  # after a start the agent makes its next spare, which is no cost of a flow

# What a sandbox has, less the filter: a veth pair, forwarding and NAT.
UNFILTERED_NETWORK = """
ip netns add unfiltered
ip link add unfiltered type veth peer name eth0 netns unfiltered
ip address add 10.0.0.1/30 dev unfiltered
ip link set unfiltered up
ip -netns unfiltered address add 10.0.0.2/30 dev eth0
ip -netns unfiltered link set eth0 up
ip -netns unfiltered route add default via 10.0.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table ip unfiltered {
    chain out { type nat hook postrouting priority srcnat; ip saddr 10.0.0.2 masquerade; }
}'
"""


@dataclass(frozen=True)
class Trial:
    title: str
    unit: str
    ours: Callable[[], float]
    bare: Callable[[], float]
    at_least: float | None = None  # targets for ours / bare
    at_most: float | None = None
    repeats: int = 1  # pairs of samples in each round


def start_load_server(agent: Agent, internet: Internet) -> str:
    """It lasts as long as the rig. Returns the path of a client that sandboxes can run."""
    enter = ("nsenter", f"--net={NAMESPACE}")
    # All clients come from one address, and would trip over the ports of those before them.
    agent.machine.run(*enter, "sh", "-c", "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets").check()
    serve = (LOAD_PROGRAM, "serve", LOAD, internet.certificate_file, internet.key_file)
    server = subprocess.Popen((*enter, *serve), stdout=subprocess.PIPE)
    if not (server.stdout and server.stdout.readline() and server.stdout.readline()):  # both ports
        raise RuntimeError("the load server did not start")
    return str(shutil.copy(LOAD_PROGRAM, agent.workspace))


def network_trials(agent: Agent, internet: Internet, seconds: float) -> list[Trial]:
    machine = agent.machine
    machine.sh(UNFILTERED_NETWORK)
    program = start_load_server(agent, internet)

    def trial(title: str, unit: str, scale: float, mode: str, at_least: float | None) -> Trial:
        def ours() -> float:
            load = f"{program} {mode} {NAME} {NAME} {seconds}"
            result = agent.run(POLICY, "sh", "-c", f"sleep {WARM_UP_SECONDS}; exec {load}")
            return float(result.check().stdout) * scale

        def bare() -> float:
            time.sleep(SETTLE_SECONDS)
            enter = ("nsenter", "--net=/run/netns/unfiltered")
            result = machine.run(*enter, program, mode, LOAD, NAME, str(seconds))
            return float(result.check().stdout) * scale

        # One flow's rate swings by a quarter from one sample to the next, so it gets more of them.
        repeats = 3 if mode in ("upload", "download") else 1
        return Trial(title, unit, ours, bare, at_least=at_least, repeats=repeats)

    return [
        trial("one flow, upload", "Gbit/s", 8e-9, "upload", 0.9),
        trial("one flow, download", "Gbit/s", 8e-9, "download", 0.9),
        trial("new TLS connections", "1/s", 1, "connect", 0.85),
        trial("the same, with no cryptography", "1/s", 1, "replay", None),
    ]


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
