# SPDX-License-Identifier: Apache-2.0
"""The guests are what the other tests take them for."""

from test_rig import test_a_lone_syn_to_a_closed_port_is_seen, test_queries_and_requests_are_seen

__all__ = ["test_a_lone_syn_to_a_closed_port_is_seen", "test_queries_and_requests_are_seen"]


def test_the_kernel_is_the_one_asked_for_and_has_bpf_lsm(machine):
    assert machine.sh("uname -r").startswith(f"{machine.series}.")
    assert "bpf" in machine.sh("cat /sys/kernel/security/lsm").split(",")
