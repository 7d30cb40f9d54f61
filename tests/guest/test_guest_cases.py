# SPDX-License-Identifier: Apache-2.0
"""The system tests that reach the machine only through its fixture, again in each kernel."""

# ruff: noqa: F401
from test_dns import (
    test_an_internal_answer_grants_nothing,
    test_nothing_hidden_in_a_query_gets_upstream,
)
from test_egress import (
    test_a_kill_ends_every_process_and_writes_nothing_back,
    test_a_server_on_the_sandboxs_own_loopback_works,
    test_an_ignored_name_fails_and_kills_nobody,
    test_another_resolver_is_a_destination_like_any_other,
    test_killed_and_its_twin_allowed,
    test_the_message_names_attempt_and_rule_and_its_fix_works,
    test_with_no_egress_section_there_is_no_network,
)
from test_honest_protocols import test_it_works_and_nothing_is_killed
from test_kill import test_a_violation_just_before_a_clean_exit_still_counts
from test_neighbours import (
    test_a_sandbox_shares_nothing_with_its_neighbour,
    test_the_host_is_reached_only_by_a_rule_for_its_one_address,
)
from test_write_back import test_planted_files_arrive_only_once_restored
