# SPDX-License-Identifier: Apache-2.0
"""`limits.cpus`, judged by the kernel's count of throttled periods and not by a clock."""

import os
from pathlib import Path

from background import listed, sandbox
from rig.machine import wait_for

SPIN = "{ while :; do :; done; } &"


def throttled(agent):
    """Over the sandbox's cgroups, in whichever hierarchy has the controller."""
    name = listed(agent)[0]["sandbox"]
    counts = [
        int(line.split()[1])
        for folder, _, files in os.walk("/sys/fs/cgroup")
        if name in folder and "cpu.stat" in files
        for line in Path(folder, "cpu.stat").read_text().splitlines()
        if line.startswith("nr_throttled")
    ]
    return sum(counts)


def test_a_busy_command_is_throttled_only_under_a_limit(agent, runtime):
    with sandbox(agent, "limits: {cpus: 0.2}", before=SPIN):
        at_first = throttled(agent)
        wait_for(lambda: throttled(agent) > at_first, "the kernel to throttle the sandbox")
    wait_for(lambda: not listed(agent), "the sandbox to end")

    with sandbox(agent, before=f"{SPIN} i=0; while [ $((i += 1)) -lt 200000 ]; do :; done"):
        assert throttled(agent) == 0
