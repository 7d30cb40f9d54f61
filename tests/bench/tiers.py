# SPDX-License-Identifier: Apache-2.0
"""The agent's loop on each tier that this host can run, beside a container without CorpoClaw."""

from collections.abc import Callable, Mapping, Sequence

from bench.loop import TARGET, Rounds
from bench.loop_sides import Sample, Sides, can_run
from bench.trial import Bench

VMMS = ("cloud-hypervisor", "firecracker", "qemu")
ROUNDS = 3


def compare(bench: Bench, tiers: Mapping[str, Sequence[str]], scale: float, rounds: int) -> None:
    """`tiers` has the options of `run` by title."""
    if not can_run(bench):
        return
    sides = Sides(bench.machine, scale)

    def works(title: str) -> bool:
        tried = sides.agent.run("", "true", options=tiers[title])
        if tried.status:
            bench.remark(title, f"not measured: {tried.stderr.strip()}")
        return tried.status == 0

    def side(options: Sequence[str]) -> Callable[[], Sample]:
        return lambda: sides.sample(sides.ours(*options))

    try:
        working = list(filter(works, tiers))
        runs = {title: side(tiers[title]) for title in working}
        runs["bare runc"] = lambda: sides.sample(sides.bare("runc"))
        if "gvisor" in working:
            runs["bare runsc"] = lambda: sides.sample(sides.bare("runsc"))
        runs["bare runc"]()  # warms the caches
        measured = Rounds(runs, min(bench.options.rounds, rounds))
    finally:
        sides.agent.stop()

    for title in working:
        bench.rows.append(measured.row(f"the loop on {title}", title, "bare runc"))
        if title == "gvisor":
            bench.rows.append(
                measured.row("the loop on gvisor", title, "bare runsc", at_most=TARGET)
            )
        bench.rows += measured.parts(title, "bare runsc" if title == "gvisor" else "bare runc")
    bench.remark("the loop", sides.describe())


def measure(bench: Bench) -> None:
    tiers = {name: ["--runtime", name] for name in ("runc", "gvisor")}
    if bench.options.accel == "kvm":
        tiers |= {name: ["--runtime", name, "--accel", "kvm"] for name in VMMS}
    else:
        bench.remark("microVMs", "add `--accel kvm`; `--only emulated` has QEMU without it")
    compare(bench, tiers, bench.options.scale, ROUNDS)
