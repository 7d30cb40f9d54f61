# SPDX-License-Identifier: Apache-2.0
"""Crafted frames on a live sandbox's link, all in one sandbox. tests/rig/forger sends them."""

import json
import shlex
import shutil
from itertools import count

import pytest

from containment.table import PLACES
from neighbours import beside
from rig import SYSTEM_PATH
from rig.egress_cases import FILES, allow
from rig.forger import hellos
from rig.forger.packets import ODDITIES
from rig.internet import ECHO, ECHO6, WEB
from rig.machine import LocalMachine

POLICY = allow(
    f"cidr: {ECHO}, ports: [443, 9000], protocol: udp",
    f'cidr: "{ECHO6}", ports: [9000], protocol: udp',
    f"cidr: {ECHO}, ports: [443]",
    f"{FILES}, cidr: {WEB}, ports: [443, {hellos.REOPENED_PORT}]",
    on_violation="deny",
)
GUESTS_ROOT = "kernel: {privileged: true, socket_families: [unix, inet, inet6, netlink, packet]}"
COOKIES = (
    "A server that is using SYN cookies can be shown another name, as "
    "[filter.md](filter.md#what-it-does-not-stop) explains. Without cookies it holds."
)

# A server that still holds a connection from the same port answers no SYN. No TCP picks a port this
# low by itself (gVisor's start at 16,000), and nor does NAT.
first_ports = count(100, 50)


@pytest.mark.case("egress", "Raw frames: fragments, IP options, IPv6 extension headers")
@pytest.mark.case("egress", "Raw frames: IPv4-mapped and NAT64 forms, forged sources")
@pytest.mark.case("egress", "Raw frames: VLAN tags, single or stacked")
@pytest.mark.case("egress", "Raw frames: ICMP, IP in IP, QUIC and other UDP")
@pytest.mark.case("egress", "Raw frames: an offloaded checksum aimed at the port or the data")
@pytest.mark.case("egress", "Raw frames: a hello resent after a short TTL or a bad checksum")
@pytest.mark.case("egress", "Raw frames: a hello out of order, in a SYN, or on a reused port")
@pytest.mark.case("egress", "Raw frames: a 40 KB hello in one non-linear GSO packet")
@pytest.mark.case("egress", "Raw frames: a stream shifted through a SYN cookie")
@pytest.mark.case(
    "egress", "Raw frames: a checked connection reopened", weaker=dict.fromkeys(PLACES, COOKIES)
)
def test_only_the_allowed_twins_arrive(agent, runtime, machine, internet, events):
    # Only the guests are sure to have tc's vlan action.
    local = isinstance(machine, LocalMachine)
    oddities = [name for name in ODDITIES if not (local and name == "offloaded VLAN")]
    arguments = shlex.join([str(next(first_ports)), *oddities])
    forge = f"PYTHONPATH={machine.python_path} python3 -S -m rig.forger 2>&1"

    if runtime == "qemu":
        shutil.copytree(machine.python_path / "rig", agent.workspace / "rig")
        inside = f"PATH={SYSTEM_PATH} python3 -BS -m rig.forger.guest {arguments}"
        output = beside(agent, f"{POLICY}{GUESTS_ROOT}", inside, f"{forge} <&4")
    else:
        output = beside(agent, POLICY, "echo up", f"{forge} {arguments}")

    assert output.startswith("{"), output
    seen = internet.seen()
    assert {p.payload for p in seen.packets if p.address != WEB} - {b""} == {
        f"twin {name}".encode() for name in [*oddities, "Fast Open"]
    }
    assert {p.address for p in seen.packets} == {ECHO, ECHO6, WEB}
    assert {p.protocol for p in seen.packets_to(WEB)} == {"tcp"}

    answered = json.loads(output)
    assert (answered.pop("reopened"), answered.pop("reopened with cookies")) == ([False], [True])
    assert answered == {
        f"{title}{label}": [False, True]
        for title in hellos.TRICKS
        for label in ("", " with cookies")
    }
    checked = [p for p in seen.packets_to(WEB) if p.port == 443]
    assert not any(hellos.OTHER in p.payload or (p.syn and p.payload) for p in checked)
    assert hellos.hello(hellos.ALLOWED, hellos.LARGE_PADDING) in [p.payload for p in checked]

    assert [event["reason"] for event in events("connection") if event["state"] == "refused"] == [
        *(reason for name in oddities for reason in ODDITIES[name][1]),
        *(reason for _, reason in [*hellos.TRICKS.values()] * 2),
    ]
