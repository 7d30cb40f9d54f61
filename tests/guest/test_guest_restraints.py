# SPDX-License-Identifier: Apache-2.0
"""Upload budgets and narrowed egress, again in each kernel."""

# ruff: noqa: F401
from test_restraints import (
    test_a_budget_holds_over_all_flows,
    test_narrowing_leaves_only_what_stays_open,
)
