# SPDX-License-Identifier: Apache-2.0
"""The closed world in which tests, the demo and the benchmark run. See docs/testing.md."""

import os
from pathlib import Path
from shlex import quote

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORPOCLAW_BUILD_DIR", SOURCE / "build")).resolve()
FILTER_TESTS = BUILD / "tests/filter-tests"
# With the cache that scripts/setup has filled: Go's own TLS and HTTP take seconds to compile.
GO = f"CGO_ENABLED=0 GOCACHE={quote(str(SOURCE))}/.cache/go/objects /usr/lib/go-1.19/bin/go"
SOAK = os.environ.get("CORPOCLAW_SOAK") == "1"  # full sizes, and the cases that take minutes
# Debian's programs alone: sandboxes see no others, and a version manager's shims are slow.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
