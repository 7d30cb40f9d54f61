# SPDX-License-Identifier: Apache-2.0
"""An agent's loop under CorpoClaw, beside the same runtime without it and beside a peer."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path

from bench import PROGRAMS
from bench.loop_sides import PEER_FOLDER, STEPS, Sample, Sides, can_run, find_peer
from bench.servant import Servant
from bench.trial import Bench, Row

TARGET = 1.01
SLOWED_BY = 0.03
ROUNDS = 6
PEER = "sandbox-runtime"
LIVE = "workspace: {mode: live}\n"
PACKETS = Path("/sys/class/net/uplink/statistics/rx_packets")
PARTS = {"start": "start and staging", "end": "end and write-back"}


class Rounds:
    """Each side has one sample in a round, which all rows share. Their order turns and reverses."""

    def __init__(self, sides: Mapping[str, Callable[[], Sample]], rounds: int) -> None:
        self._samples: dict[str, list[Sample]] = {name: [] for name in sides}
        for number in range(rounds):
            names, turn = list(sides), number // 2 % len(sides)
            for name in (names[turn:] + names[:turn])[:: -1 if number % 2 else 1]:
                self._samples[name].append(sides[name]())

    def row(
        self,
        title: str,
        ours: str,
        beside: str,
        figure: Callable[[Sample], float] = attrgetter("seconds"),
        at_most: float | None = None,
        control: bool = False,
    ) -> Row:
        first, second = (list(map(figure, self._samples[name])) for name in (ours, beside))
        return Row(title, "s", first, second, at_most=at_most, beside=beside, control=control)

    def parts(self, ours: str, beside: str) -> list[Row]:
        def part(step: str) -> Row:
            return self.row(f"  {PARTS.get(step, step)}", ours, beside, lambda s: s.steps[step])

        processor = self.row("  processor time", ours, beside, attrgetter("processor"))
        return [*map(part, STEPS), processor]


def slowed_side(sides: Sides) -> Callable[[], Sample]:
    """Spreads the delay over the packets that come back."""
    burner = Servant((PROGRAMS / "bench-burn", "uplink"))
    before = int(PACKETS.read_text())
    seconds = sides.sample(sides.ours()).seconds
    burn_ns = round(1e9 * SLOWED_BY * seconds / (int(PACKETS.read_text()) - before))

    def slowed() -> Sample:
        burner.ask(burn_ns)
        sample = sides.sample(sides.ours())
        burner.ask(0)
        return sample

    return slowed


def measure(bench: Bench) -> None:
    if not can_run(bench):
        return
    sides, peer = Sides(bench.machine, bench.options.scale), find_peer()
    try:
        sides.sample(sides.ours())  # warms the host's page cache, and makes the first layer
        runs = {
            "runc": lambda: sides.sample(sides.bare("runc")),
            "CorpoClaw": lambda: sides.sample(sides.ours()),
            "slowed": slowed_side(sides),
            "live": lambda: sides.sample(sides.ours(policy=LIVE)),
        }
        if peer:
            runs[PEER] = lambda: sides.sample(sides.peer(peer))
        rounds = Rounds(runs, min(bench.options.rounds, ROUNDS))
    finally:
        sides.agent.stop()

    bench.rows += [
        rounds.row("an agent's loop", "CorpoClaw", "runc", at_most=TARGET),
        *rounds.parts("CorpoClaw", "runc"),
        rounds.row("the loop in a live workspace", "live", "runc", at_most=TARGET),
        rounds.row("the loop, slowed by 3%", "slowed", "CorpoClaw", at_most=TARGET, control=True),
    ]
    if peer:
        bench.rows += [
            rounds.row("the loop beside the peer", "CorpoClaw", PEER, at_most=1),
            *rounds.parts("CorpoClaw", PEER),
            rounds.row("the live loop beside the peer", "live", PEER, at_most=1),
        ]
    else:
        install = f"npm install --prefix {PEER_FOLDER} @anthropic-ai/sandbox-runtime"
        bench.remark(PEER, f"needs the packages bubblewrap, socat and ripgrep, and `{install}`")
    bench.remark("the loop", sides.describe())
