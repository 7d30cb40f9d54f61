# SPDX-License-Identifier: Apache-2.0
"""The system tests that reach the machine only through its fixture, again in each kernel."""

# ruff: noqa: F401
from test_dns import (
    test_an_internal_answer_grants_nothing,
    test_nothing_hidden_in_a_query_gets_upstream,
)
from test_honest_protocols import test_it_works_and_nothing_is_killed
from test_neighbours import (
    test_a_sandbox_shares_nothing_with_its_neighbour,
    test_the_host_is_reached_only_by_a_rule_for_its_one_address,
)
from test_write_back import test_planted_files_arrive_only_once_restored
