# SPDX-License-Identifier: Apache-2.0
"""A sandbox beside the rig's host and another sandbox. In shell, so that guests can run it."""

import shlex

import pytest

from neighbours import TRY, beside
from rig.egress_cases import FETCH4, FILES, allow
from rig.internet import GREETING, HOST, HOST6, WEB

# The sandbox's address is the one after its resolver's.
OWN_ADDRESS = '$(busybox awk -F \'[ .]\' \'{print $2"."$3"."$4"."$5+1}\' /etc/resolv.conf)'


@pytest.mark.case("neighbours", "Another sandbox's server, under a rule for the whole internet")
@pytest.mark.case("neighbours", "An address that only another sandbox has resolved")
@pytest.mark.case("neighbours", "A connection from the host to a sandbox's server")
def test_a_sandbox_shares_nothing_with_its_neighbour(agent, runtime, internet, workspace):
    agent.machine.write(workspace / "index.html", "served\n")
    serve = f"""{TRY}; busybox httpd -p 8000; own={OWN_ADDRESS}
        test "$(try $own 60)" = served; {FETCH4} >/dev/null; echo $own"""
    visit = f"{TRY}; try $0; {FETCH4} --connect-to ::{WEB} || echo closed; {FETCH4}"
    policy = allow(FILES, "cidr: 0.0.0.0/0, ports: [8000]", on_violation="deny")
    script = f"try $said; {shlex.join(agent.run_argv(policy, 'sh', '-c', visit))} $said"

    assert beside(agent, allow(FILES), serve, script) == "closed\n" * 3 + GREETING
    assert len(internet.seen().requests) == 2


@pytest.mark.case("neighbours", "The host's own addresses, under a rule for the whole internet")
def test_the_host_is_reached_only_by_a_rule_for_its_one_address(agent, runtime, machine, internet):
    machine.write(agent.folder / "index.html", "served\n")
    gateway = "$(busybox cut -d ' ' -f 2 /etc/resolv.conf)"
    visit = f"{TRY}; try {HOST} 60; try [{HOST6}] 60; try {gateway}"
    wide = allow("cidr: 0.0.0.0/0", 'cidr: "::/0"', on_violation="deny")
    exact = allow(f"cidr: {HOST}", f'cidr: "{HOST6}"', on_violation="deny")
    script = f"""
        busybox httpd -f -p 8000 -h .. &
        trap "kill $!" EXIT
        until busybox nc 127.0.0.1 8000 </dev/null; do :; done 2>/dev/null >&2
        {shlex.join(agent.run_argv(wide, "sh", "-c", visit))}
        {shlex.join(agent.run_argv(exact, "sh", "-c", visit))}
    """
    result = machine.run("sh", "-ec", script, cwd=agent.workspace, env=agent.env).check()

    assert result.stdout.split() == ["closed", "closed", "closed", "served", "served", "closed"]
