# SPDX-License-Identifier: Apache-2.0
"""What the egress filter costs a flow and a new connection."""

import os
import shutil
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench import PROGRAMS, network
from bench.footprint import processor_seconds, product_seconds, wait_until_quiet
from bench.network import Route
from bench.servant import Servant, pin
from bench.trial import Bench, Row
from rig.agent import Agent
from rig.internet.client import Internet

CONTROL_ROUNDS = 5
LOG_SECONDS = 0.3  # by then the agent has committed the last events
ENDED_FLOWS = 1024  # from then on, each new connection also deletes an entry of conntrack's

ADDED_TARGET = 0.1
CONTROL_MARGINS = 2.5  # a control is slowed by so many times its target's margin


@dataclass(frozen=True)
class Work:
    title: str
    unit: str
    order: str
    amount: int  # in a turn: MiB, or connections
    turns: int  # of each route in a round
    worth: float = 1  # of each, in the unit


UPLOAD = Work("one flow, upload", "Gbit/s", "upload", 48, 16, 8e-9 * 2**20)
DOWNLOAD = Work("one flow, download", "Gbit/s", "download", 48, 16, 8e-9 * 2**20)
CONNECT = Work("new TLS connections", "1/s", "connect", 100, 6)
REPLAY = Work("connections with no cryptography", "1/s", "replay", 500, 4)
BULK = UPLOAD, DOWNLOAD
TARGETS = {UPLOAD: 0.97, DOWNLOAD: 0.97, CONNECT: 0.95, REPLAY: None}

Costs = list[float]  # for each round, the seconds that a MiB or a connection took


def rates(title: str, work: Work, ours: Costs, theirs: Costs, beside: str = "unfiltered") -> Row:
    sides = ([work.worth / cost for cost in costs] for costs in (ours, theirs))
    return Row(work.title + title, work.unit, next(sides), next(sides), beside=beside)


def added(title: str, ours: Costs, plain: Costs, proxied: Costs) -> Row:
    sides = ([1024 * (a - b) for a, b in zip(c, plain, strict=True)] for c in (ours, proxied))
    title = f"processor time added{title}"
    return Row(title, "s/GiB", next(sides), next(sides), at_most=ADDED_TARGET, beside="HAProxy")


class Track:
    """One server, and a client for each route that lasts through all rounds."""

    def __init__(self, bench: Bench, agent: Agent) -> None:
        internet = Internet(bench.machine, capture=False)
        self.options, self.cores = bench.options, sorted(os.sched_getaffinity(0))
        self.rounds = bench.options.rounds
        program, self.server = network.start_load_server(agent, internet)
        self.ours = network.through_sandbox(agent, program)
        self.plain = network.through_nat(bench.machine, program)
        self.all = [self.ours, self.plain]
        if shutil.which("haproxy"):
            self.all.append(network.through_haproxy(bench.machine, program))
        for route in self.all:
            route.client.ask(REPLAY.order, round(ENDED_FLOWS * min(self.options.scale, 1)))
        wait_until_quiet(agent, sandboxes=1)

    def _take_turn(self, route: Route, work: Work, amount: int, by_clock: bool) -> float:
        before = processor_seconds(route.pids + self.server)
        elapsed = route.client.ask(work.order, amount)
        return elapsed if by_clock else processor_seconds(route.pids + self.server) - before

    def race(self, work: Work, runners: Sequence[Route], by_clock: bool = False) -> list[Costs]:
        """Short turns in changing order, so that whatever else the machine does hits all alike.

        By processor time, both ends share a core, and our route also pays for all that CorpoClaw's
        processes do: evenly, or a median would lose their rare chores. By the clock, each end has
        a core.
        """
        amount = max(1, round(work.amount * self.options.scale))
        turns = self.options.repeats or work.turns
        pin(self.server, self.cores[0 if by_clock else -1])
        pin((pid for route in runners for pid in route.pids), self.cores[-1])
        costs: dict[Route, Costs] = {route: [] for route in runners}
        before = product_seconds()
        for _ in range(self.rounds):
            seconds = dict.fromkeys(runners, 0.0)
            for route in runners if work in BULK else ():
                route.client.ask("flow")
            for turn in range(turns):
                for route in reversed(runners) if turn % 2 else runners:
                    seconds[route] += self._take_turn(route, work, amount, by_clock)
            for route in runners:
                costs[route].append(seconds[route] / turns / amount)
        if not by_clock:
            time.sleep(LOG_SECONDS)
            share = (product_seconds() - before) / self.rounds / turns / amount
            costs[self.ours] = [cost + share for cost in costs[self.ours]]
        return list(costs.values())


class Brake:
    """Burns time on the sandbox's link. It cannot be taken off, so the controls come last."""

    def __init__(self, track: Track) -> None:
        self.track = track
        before = packets_sent()
        track.ours.client.ask(CONNECT.order, 1)
        self.link = max(before, key=lambda link: packets_sent()[link] - before[link])
        self.burner = Servant((PROGRAMS / "bench-burn", self.link))

    def set(self, work: Work, seconds: float) -> None:
        """So much more for each MiB or connection, spread over its packets."""
        amount = max(1, round(4 * work.amount * min(self.track.options.scale, 1)))
        self.track.ours.client.ask("flow")
        before = packets_sent()[self.link]
        self.track.ours.client.ask(work.order, amount)
        packets = packets_sent()[self.link] - before
        self.burner.ask(round(1e9 * seconds * amount / packets))


def packets_sent() -> dict[str, int]:
    links = Path("/sys/class/net").glob("cclaw*")
    return {link.name: int((link / "statistics/rx_packets").read_text()) for link in links}


def measure_plainly(track: Track, rows: list[Row]) -> dict[Work, list[float]]:
    """Returns the usual cost of each kind of work by each route."""
    usual = {}
    for work, target in TARGETS.items():
        costs = ours, plain, *proxied = track.race(work, track.all)
        usual[work] = list(map(statistics.median, costs))
        rows.append(replace(rates("", work, ours, plain), at_least=target))
        if proxied and work in BULK:
            rows.append(added(f", {work.order}", ours, plain, proxied[0]))
        elif proxied:
            row = rates(", beside a proxy", work, ours, proxied[0], "HAProxy")
            rows.append(replace(row, at_least=1 if target else None))
    for work in UPLOAD, DOWNLOAD, CONNECT:
        ours, plain = track.race(work, track.all[:2], by_clock=True)
        rows.append(rates(", by the clock on two cores", work, ours, plain))
    return usual


def measure_controls(track: Track, usual: dict[Work, list[float]], rows: list[Row]) -> None:
    brake, track.rounds = Brake(track), min(track.rounds, CONTROL_ROUNDS)
    for work in UPLOAD, CONNECT:
        target, plain_cost = TARGETS[work], usual[work][1]
        assert target
        share = CONTROL_MARGINS * (1 - target)
        brake.set(work, share * plain_cost)
        ours, plain = track.race(work, track.all[:2])
        row = rates(f", slowed by {share:.1%}", work, ours, plain)
        unslowed = next(each for each in rows if each.title == work.title)
        rows.append(replace(row, at_least=unslowed.control_target, control=True))
    if not track.all[2:]:
        return
    _, plain_cost, proxied_cost = usual[UPLOAD]
    share = CONTROL_MARGINS * ADDED_TARGET
    brake.set(UPLOAD, share * (proxied_cost - plain_cost))
    row = added(f", slowed by {share:.0%} of HAProxy's", *track.race(UPLOAD, track.all))
    rows.append(replace(row, control=True))
    our_cost, _, proxied_cost = usual[CONNECT]
    brake.set(CONNECT, CONTROL_MARGINS * max(proxied_cost - our_cost, 0))
    ours, proxied = track.race(CONNECT, track.all[::2])
    row = rates(", slowed past the proxy", CONNECT, ours, proxied, "HAProxy")
    rows.append(replace(row, at_least=1, control=True))


def measure(bench: Bench) -> None:
    agent = Agent(bench.machine)
    track = Track(bench, agent)
    try:
        measure_controls(track, measure_plainly(track, bench.rows), bench.rows)
    finally:
        track.ours.client.dismiss()
        agent.stop()
    lost = agent.cli("events", "--type", "loss").check().stdout
    bench.remark("the log", "LOST EVENTS, which cost it less" if lost else "has every event")
    if not track.all[2:]:
        bench.remark("beside HAProxy", "not measured; install the package haproxy")
