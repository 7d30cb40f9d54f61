# SPDX-License-Identifier: Apache-2.0
"""What the egress filter costs a flow and a new connection."""

import shutil
import subprocess
import time

from bench.trial import SETTLE_SECONDS, Bench, Trial
from rig import BUILD
from rig.agent import Agent
from rig.internet import LOAD, NAMESPACE
from rig.internet.client import Internet

LOAD_PROGRAM = BUILD / "tests/bench/bench-load"
NAME = "load.example.com"
POLICY = f"egress: {{allow: [{{name: {NAME}, ports: [443, 8443]}}]}}"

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


def measure(bench: Bench) -> None:
    internet, agent = Internet(bench.machine, capture=False), Agent(bench.machine)
    trials = network_trials(agent, internet, bench.options.seconds)
    try:
        agent.run("", "true").check()  # starts the agent
        bench.compare(trials)
    finally:
        agent.stop()
