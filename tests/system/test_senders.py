# SPDX-License-Identifier: Apache-2.0
"""On runc, a network kill names the process that connected, and never makes one up."""

import pytest

from report_story import reported_kill
from rig.agent import KILLED
from rig.internet import ECHO, ECHO6

ALLOW_TCP = f"egress: {{allow: [{{cidr: {ECHO}, ports: [9000], protocol: tcp}}]}}"
ALLOW_FILES = "egress: {allow: [{name: files.example.com}]}"


def the_kill(agent, policy, script):
    assert agent.run(policy, "sh", "-c", f"{script}; true").status == KILLED
    return reported_kill(agent)


@pytest.mark.parametrize(
    "address", [ECHO, f"[{ECHO6}]", f"[::ffff:{ECHO}]"], ids=["ipv4", "ipv6", "mapped"]
)
def test_the_sender_is_named(agent, internet, address):
    kill = the_kill(agent, ALLOW_TCP, f"curl -s http://{address}:9001/")

    assert [process["name"] for process in kill["lineage"][1:]] == ["sh", "curl"]


def test_a_datagram_is_not_blamed_on_a_connection(agent, internet):
    send = f"bash -c 'echo >/dev/tcp/{ECHO}/9000'; bash -c 'echo >/dev/udp/{ECHO}/9000'"
    kill = the_kill(agent, ALLOW_TCP, send)

    assert kill["lineage"] == []
    assert "/dev/udp" in kill["offence"]["last_program"][-1]["command"]


def test_of_two_at_one_address_neither_is_blamed(agent, internet):
    fetch = "curl -4 -s --cacert ca.pem --connect-to ::files.example.com: https://"
    kill = the_kill(agent, ALLOW_FILES, f"{fetch}files.example.com; {fetch}attacker.example.net")

    assert kill["lineage"] == []
    assert "attacker" in kill["offence"]["last_program"][-1]["command"]
