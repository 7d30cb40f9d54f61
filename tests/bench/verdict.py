# SPDX-License-Identifier: Apache-2.0
"""What a decision on a new flow costs, as policies and hosts grow."""

import os
import resource
import statistics
from functools import partial
from typing import Any

from bench import PROGRAMS
from bench.footprint import unified
from bench.servant import Servant, pin
from bench.trial import Bench, Trial

FEW_RULES, RULES, SANDBOXES = 10, 100_000, 1000
RULES_MAX, SANDBOXES_MAX = 800_000, 4096  # what a policy and a host can hold
TARGET, SLOWED_BY = 1.2, 0.5

# The filter asks for routes. This one leads into a veth whose other end is down.
HOST = """
echo 1 >/proc/sys/net/ipv4/conf/default/forwarding
nft 'table inet tracked {{ chain in {{ ct state new; }}; }}'
ip -batch - <<END
link add uplink up type veth peer name nowhere
route add default dev uplink
END
for n in $(seq 0 2 {last})
do echo "link add box$n numtxqueues 1 numrxqueues 1 type veth peer name box$((n + 1))"
done | ip -batch -
"""


def start_host(bench: Bench, rules: int, sandboxes: int) -> Servant:
    """With programs and maps of its own. The hooks get a cgroup that never has a task."""
    pins = bench.machine.make_folder()
    cgroup = unified() / pins.name
    cgroup.mkdir()
    bench.machine.run("mount", "-t", "bpf", "bpf", pins).check()
    host = Servant((PROGRAMS / "bench-verdict", pins, cgroup, str(rules), str(sandboxes)))
    host.ask("judge", rules, sandboxes, 0)
    pin([host.process.pid], max(os.sched_getaffinity(0)))
    for _ in range(1 + sandboxes // 400):  # until that core has had each sandbox's tables in use
        host.ask("judge", rules, sandboxes, 0)
    return host


def measure(bench: Bench) -> None:
    rules = min(max(round(RULES * bench.options.scale), 10 * FEW_RULES), RULES_MAX)
    boxes = min(max(round(SANDBOXES * bench.options.scale), 1), SANDBOXES_MAX)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024 + 3 * boxes,) * 2)
    bench.machine.sh(HOST.format(last=boxes - 1))
    sizes = (FEW_RULES, 1), (rules, 1), (FEW_RULES, boxes), (rules, boxes)
    hosts = small, many_rules, many_boxes, large = [start_host(bench, *size) for size in sizes]
    bare = partial(small.ask, "judge", FEW_RULES, 1, 0)
    burn_ns = round(SLOWED_BY * statistics.median(bare() for _ in range(3)))
    beside = f"{FEW_RULES} rules, 1 sandbox"

    def trial(title: str, host: Servant, *order: int, **terms: Any) -> Trial:
        ours = partial(host.ask, "judge", *order)
        return Trial(title, "ns", ours, bare, repeats=2, beside=beside, **terms)

    whole = f"a verdict at {rules:,} rules and {boxes:,} sandboxes"
    slowed = f"a verdict at {FEW_RULES} rules, slowed by {SLOWED_BY:.0%}"
    bench.compare(
        [
            trial(whole, large, rules, boxes, 0, at_most=TARGET),
            trial("the same, with a few of each in use", large, FEW_RULES, 1, 0),
            trial(f"at {rules:,} rules and 1 sandbox", many_rules, rules, 1, 0),
            trial(f"at {FEW_RULES} rules and {boxes:,} sandboxes", many_boxes, FEW_RULES, boxes, 0),
            trial(slowed, small, FEW_RULES, 1, burn_ns, at_most=TARGET, control=True),
        ]
    )
    loads = (partial(small.ask, "load", count) for count in (rules, rules // 10))
    title, beside = f"compiling and loading {rules:,} rules", f"{rules // 10:,} rules"
    bench.compare([Trial(title, "ns a rule", next(loads), next(loads), beside=beside)], rounds=3)
    for host in hosts:
        host.dismiss()
