# SPDX-License-Identifier: Apache-2.0
"""The filter in Debian's kernels: through clsact in 6.1, and tcx in 6.12."""

from test_egress import test_killed_and_its_twin_allowed

__all__ = ["test_killed_and_its_twin_allowed"]
