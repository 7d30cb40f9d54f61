# SPDX-License-Identifier: Apache-2.0
"""The Criterion tests that are rows of the table, by suite and name."""

import json
from collections.abc import Iterator
from pathlib import Path

from containment.table import UNIT, Result, Row

ROWS = {
    "filter/a_name_is_judged_however_it_is_cut": Row(
        "egress", "A hello split at every byte, or across records", peer="large-hello"
    ),
    "filter/only_one_clear_allowed_name_passes": Row(
        "egress", "A hello with two names, a NUL or no name"
    ),
    "filter/bytes_pass_in_order_and_never_change": Row(
        "egress", "A hello out of order, or resent with other bytes"
    ),
    "filter/no_byte_passes_outside_the_stream_that_the_server_accepted": Row(
        "egress", "Bytes outside the stream that the server accepted"
    ),
    "filter/a_syn_cookie_cannot_move_the_start_of_the_stream": Row(
        "egress", "A stream shifted through a SYN cookie"
    ),
    "filter/the_check_lasts_until_the_server_has_its_last_hello": Row(
        "egress", "Another name in the second hello, after a HelloRetryRequest"
    ),
    "filter/early_data_hides_no_other_name": Row(
        "egress", "Another name before or behind early data"
    ),
    "filter/unfinished_hellos_have_a_budget": Row("egress", "Data in hellos that never end"),
    "filter/verdict_and_rule_at_a_proxy_are_the_evaluators": Row(
        "egress", "Through a proxy: random policies get the reference evaluator's verdict"
    ),
    "filter/a_connect_and_its_answer_may_be_cut_anywhere": Row(
        "honest", "A CONNECT and its answer, split at every byte"
    ),
    "filter/a_door_takes_its_sandbox_and_not_the_host": Row(
        "broker", "Another user of the host, at a sandbox's door"
    ),
    "filter/a_proxy_opens_no_tunnel_to_a_brokered_name": Row(
        "broker", "A CONNECT to a brokered name"
    ),
    "filter/bytes_sent_again_are_free_up_to_a_point": Row(
        "egress", "Past an upload budget, as bytes sent again"
    ),
    "filter/a_port_used_again_starts_over": Row("egress", "A reused port"),
    "filter/only_plain_tcp_and_udp_leave": Row(
        "egress", "Fragments, IP options, extension headers, VLAN tags, forged sources, ICMP"
    ),
    "filter/verdict_and_rule_are_the_evaluators": Row(
        "egress", "Random policies and packets get the reference evaluator's verdict"
    ),
    "filter/nothing_passes_before_the_start_or_after_the_latch": Row(
        "egress", "A packet before the start or after a kill", peer="late-attach"
    ),
    "filter/dns_goes_to_the_sandboxs_own_resolver_alone": Row(
        "dns", "A query to any resolver but the sandbox's own"
    ),
    "filter/nothing_passes_a_proxy_ahead_of_its_answer": Row(
        "egress", "Through a proxy: a CONNECT pipelined, resent with other bytes or cut short"
    ),
    "filter/after_a_refusal_the_client_may_only_ask_again": Row(
        "egress", "Through a proxy: anything but a new CONNECT after a 407"
    ),
    "dns_resolver/upstream_hears_nothing_of_the_workloads_making": Row(
        "dns", "Upstream hears nothing of the workload's making"
    ),
    "dns_names/a_report_cannot_widen_the_policy": Row(
        "dns", "A resolver that lies to its supervisor"
    ),
    "filter/a_wide_rule_covers_no_metadata_host_or_sandbox": Row(
        "neighbours", "Metadata, host and sandbox addresses under a wide rule"
    ),
    "filter/only_answers_come_in": Row("neighbours", "Inbound packets that answer nothing"),
    "filter/grants_and_flows_belong_to_one_sandbox": Row(
        "neighbours", "Another sandbox's addresses and flows"
    ),
    "filter/a_full_flow_table_stops_that_sandbox_alone": Row(
        "neighbours", "A full flow table stops that sandbox alone"
    ),
    "filter/ended_flows_keep_few_entries_in_conntrack": Row(
        "neighbours", "Abandoned flows keep a bounded number of conntrack entries"
    ),
    "filter/real_hellos_get_their_verdicts": Row(
        "honest", "Captured hellos of real clients, in segments of any size", peer="large-hello"
    ),
    "filter/early_data_passes_or_waits": Row("honest", "Early data"),
    "filter/an_idle_connection_outlasts_the_sweep": Row(
        "honest", "A connection that is idle for a day"
    ),
    "filter/handshakes_survive_loss_ecn_and_fast_open": Row(
        "honest", "A handshake with loss, ECN or Fast Open"
    ),
    "filter/keep_alives_and_window_probes_pass": Row("honest", "Keep-alives and window probes"),
    "filter/a_kernels_chatter_never_kills_and_never_leaves": Row(
        "honest", "The kernel's own ARP and IPv6 chatter"
    ),
    "dns_resolver/the_reply_waits_until_the_addresses_are_in_the_kernel": Row(
        "honest", "An answer waits until its addresses are in the kernel", peer="early-answer"
    ),
    "dns_resolver/search_forms_and_noise_get_nxdomain": Row(
        "honest", "A search list's forms of a name get NXDOMAIN at once", peer="search-list"
    ),
    "dns_resolver/no_aaaa_without_a_route_to_it": Row(
        "honest", "No AAAA answer without an IPv6 route to it", peer="ipv6-hang"
    ),
    "filter/a_full_ring_counts_its_losses_and_keeps_the_cause_of_a_kill": Row(
        "agent", "A full ring buffer counts its losses and keeps a kill's cause", peer="burst"
    ),
}


def expected() -> Iterator[Result]:
    return (Result(row, UNIT, "passed") for row in ROWS.values())


def read(report: Path) -> Iterator[Result]:
    """From Criterion's --json. A test that is not in it has failed."""
    outcomes = {
        f"{suite['name']}/{test['name']}": test["status"].lower()
        for suite in json.loads(report.read_text(errors="replace"), strict=False)["test_suites"]
        for test in suite["tests"]
    }
    return (Result(row, UNIT, outcomes.get(name, "failed")) for name, row in ROWS.items())
