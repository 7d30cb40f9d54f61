# SPDX-License-Identifier: Apache-2.0
"""What CorpoClaw costs, against the same work without it. See docs/performance.md."""

from rig import BUILD

PROGRAMS = BUILD / "tests/bench"
