# SPDX-License-Identifier: Apache-2.0
"""The agent's death, floods and changes of policy, again in each kernel."""

# ruff: noqa: F401
from full_disk import small_disk
from test_agent_death import (
    test_a_dead_supervisors_sandbox_is_ended_and_its_work_kept,
    test_a_starved_agent_opens_nothing_and_holds_up_nothing,
    test_an_upgrade_loses_nothing,
    test_the_next_agent_adopts_a_sandbox_and_can_kill_it,
    test_what_a_dead_supervisor_never_read_is_still_accounted_for,
    test_with_agent_and_supervisor_dead_the_kernel_still_decides,
    test_without_the_agent_allowed_traffic_flows_and_a_leak_is_killed,
)
from test_apply import (
    test_a_policy_that_cannot_be_applied_changes_nothing,
    test_a_wider_policy_takes_effect_and_is_logged,
    test_only_forbidden_connections_are_cut_and_that_kills_nothing,
    test_what_both_policies_allow_works_through_many_swaps,
    test_what_is_newly_forbidden_kills_only_after_the_grace,
)
from test_pressure import (
    test_a_crowd_runs_at_once_and_leaves_nothing,
    test_a_flood_is_counted_exactly_and_hides_nothing,
    test_a_full_disk_freezes_sandboxes_and_loses_nothing,
    test_a_supervisor_that_dies_holding_events_has_them_counted,
    test_the_agent_crashes_again_and_again_under_load,
)
from test_run import test_a_burst_of_execs_is_logged_or_counted
