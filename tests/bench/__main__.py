# SPDX-License-Identifier: Apache-2.0
"""Prints throughput, new TLS connections a second and start time, with and without CorpoClaw."""

import argparse
import os
import platform
import statistics

from bench.broker import BrokerBench
from bench.enclave import enclave_trials
from bench.kafka import kafka_trials
from bench.log import log_trials
from bench.machines import Starts
from bench.query import query_trials
from bench.trials import Trial, network_trials, start_trials
from rig import isolation
from rig.agent import Agent
from rig.internet.client import Internet
from rig.kafka.broker import Broker

Pair = tuple[float, float]  # ours, bare


def sample(trials: list[Trial], rounds: int, repeats: int | None) -> dict[Trial, list[Pair]]:
    """The two sides take turns to go first, so that drift and order favour neither."""
    pairs: dict[Trial, list[Pair]] = {trial: [] for trial in trials}
    for _ in range(rounds):
        for trial, taken in pairs.items():
            for _ in range(repeats or trial.repeats):
                if len(taken) % 2:
                    bare, ours = trial.bare(), trial.ours()
                else:
                    ours, bare = trial.ours(), trial.bare()
                taken.append((ours, bare))
    return pairs


def spread(values: list[float]) -> str:
    low, median, high = statistics.quantiles(values, method="inclusive")
    digits = 0 if median >= 1000 else 1 if median >= 5 else 2
    return f"{median:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def verdict(trial: Trial, ratio: float) -> str:
    if trial.at_least:
        return f">= {trial.at_least} {'met' if ratio >= trial.at_least else 'MISSED'}"
    if trial.at_most:
        return f"<= {trial.at_most} {'met' if ratio <= trial.at_most else 'MISSED'}"
    return ""


def report(
    results: dict[Trial, list[Pair]], sides: tuple[str, str] = ("CorpoClaw", "without")
) -> None:
    rows = [("median (quartiles)", *sides, "ratio", "target")]
    for trial, pairs in results.items():
        ratios = [ours / bare for ours, bare in pairs]
        rows.append(
            (
                f"{trial.title}, {trial.unit}",
                spread([ours for ours, _ in pairs]),
                spread([bare for _, bare in pairs]),
                spread(ratios),
                verdict(trial, statistics.median(ratios)),
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("   ".join(map(str.ljust, row, widths)).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each network sample")
    parser.add_argument("--repeats", type=int, help="of each trial in a round")
    parser.add_argument(
        "--only", choices=("network", "start", "log", "query", "vm", "broker", "enclave")
    )
    parser.add_argument("--runtime", default="qemu", help="of `vm`")
    parser.add_argument("--accel", choices=("kvm", "tcg"), default="tcg", help="of `vm`")
    parser.add_argument("--records", type=int, default=10_000_000, help="in the log of `query`")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("quartiles need at least 2 rounds")

    print(f"Linux {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    if options.accel == "kvm":
        os.environ["CORPOCLAW_KVM"] = "1"
    machine = isolation.enter()
    if options.only == "vm":
        with Starts(Agent(machine), options.runtime, options.accel) as starts:
            report(sample(starts.trials(), options.rounds, options.repeats), ("cold", "warm"))
            print(starts.describe_memory())
        return
    if options.only == "log":
        trials = log_trials(machine) + kafka_trials(Broker(machine, quick_start=False))
        report(sample(trials, options.rounds, options.repeats))
        return
    if options.only == "query":
        report(sample(query_trials(machine, options.records), options.rounds, options.repeats))
        return
    internet = Internet(machine, capture=False)
    agent = Agent(machine)
    if options.only == "enclave":
        with enclave_trials(agent, internet, options.seconds) as trials:
            report(sample(trials, options.rounds, options.repeats), ("enclave", "ordinary"))
        return
    if options.only == "broker":
        bench = BrokerBench(agent, internet, options.seconds)
        print(bench.describe_streams())
        report(sample(bench.trials(), options.rounds, options.repeats), ("CorpoClaw", "HAProxy"))
        print(bench.finish())
        agent.stop()
        return
    trials = network_trials(agent, internet, options.seconds) if options.only != "start" else []
    trials += start_trials(agent) if options.only != "network" else []
    try:
        agent.run("", "true").check()  # starts the agent
        report(sample(trials, options.rounds, options.repeats))
    finally:
        agent.stop()


main()
