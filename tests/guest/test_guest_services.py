# SPDX-License-Identifier: Apache-2.0
"""Services between sandboxes in Debian's kernels."""

# ruff: noqa: F401
from test_services import test_a_named_client_is_served, test_all_others_are_refused
