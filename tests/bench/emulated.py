# SPDX-License-Identifier: Apache-2.0
"""A small agent's loop in QEMU under TCG. It times the emulator, and says little about KVM."""

from bench import tiers
from bench.trial import Bench

SIZE = 0.05


def measure(bench: Bench) -> None:
    scale = SIZE * bench.options.scale
    options = ["--runtime", "qemu", "--accel", "tcg"]
    tiers.compare(bench, {f"emulated qemu at {scale:g} of the size": options}, scale, 2)
