# SPDX-License-Identifier: Apache-2.0
"""Boots one of Debian's kernels and runs a shell command in it as root, in /work."""

import argparse
import os
import sys
from pathlib import Path

from rig.guest.kernel import SERIES
from rig.guest.qemu import Guest

RUNNER_FAILED = 125


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/guest", description=__doc__)
    parser.add_argument("kernel", choices=SERIES)
    parser.add_argument(
        "--add",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="copy a file or folder to /work, with the libraries that it needs",
    )
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--timeout", metavar="SECONDS", type=float, default=300)
    parser.add_argument("command", nargs="+")
    options = parser.parse_intermixed_args()

    try:
        with Guest(options.kernel, options.add, options.cpus) as guest:
            return guest.stream(" ".join(options.command), {}, os.write, options.timeout)
    except (OSError, RuntimeError) as error:
        print(f"guest: {error}", file=sys.stderr)
        return RUNNER_FAILED


sys.exit(main())
