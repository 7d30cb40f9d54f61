# SPDX-License-Identifier: Apache-2.0
"""The way to the broker, and that the kernel leaves no other."""

import json
import socket

import pytest

from custody import HOST, call, new_value, policy, rule, shell, write_secret
from rig.agent import KILLED
from rig.egress_cases import FIREWALLS
from rig.internet import ORIGIN

DOOR = "192.88.99.252"
OTHER = "other.example.com"
DIRECT = f"curl -s --cacert ca.pem -o /dev/null -w '%{{http_code}}' https://{HOST}/"

# Asks twice on one connection, and waits in between until a file is there.
LINGER = f"""
import http.client, os, ssl, time
context = ssl.create_default_context(cafile="ca.pem")
connection = http.client.HTTPSConnection("{HOST}", context=context)
for path in "/before", "/after":
    try:
        connection.request("GET", path)
        connection.getresponse().read()
        print("answered", flush=True)
    except OSError:
        print("cut", flush=True)
    while not os.path.exists("/tmp/go"):
        time.sleep(0.02)
"""


@pytest.fixture
def brokered(agent, internet):
    key = write_secret(agent.folder / "key", new_value())
    return lambda **keys: rule(key, ca_file=agent.workspace / "ca.pem", **keys)


@pytest.fixture
def crowded_host(machine):
    """Its own port 443 is taken, and its firewall drops what comes in."""
    machine.sh(FIREWALLS["nftables"])
    with machine.call(socket.create_server, ("", 443)):
        yield
    machine.sh("nft flush ruleset")


@pytest.mark.case("broker", "The host's real address, with its server name", needs="vm-soak")
def test_a_brokered_name_has_no_way_but_its_door(
    crowded_host, run, runtime, origin, internet, brokered, events
):
    text = policy(brokered(), {"name": OTHER}).replace('"deny"', '"kill"')
    script = f"""
        getent ahosts {HOST} | cut -d' ' -f1 | uniq
        {call("/door")}; curl -s -o /dev/null https://{OTHER}/neighbour --cacert ca.pem
        {DIRECT}around --resolve {HOST}:443:{ORIGIN}"""
    result = run(text, "sh", "-c", script)

    assert (result.status, result.stdout) == (KILLED, f"{DOOR}\n200")
    assert [request.path for request in origin.received] == ["/door", "/neighbour"]
    assert f"reach {HOST} through the broker" in result.stderr
    assert "can be reached under another name" in result.stderr
    [start], [kill] = events("start"), events("kill")
    assert "under another name" in json.dumps(start["mechanisms"])
    assert kill["reason"] == "wrong_server_name"
    [closed] = (e for e in events("connection") if (e["address"], e["state"]) == (DOOR, "closed"))
    assert (closed["name"], closed["port"]) == (HOST, 443) and closed["bytes_received"]


def test_a_new_policy_cuts_a_direct_flow_and_a_budget_narrows_the_rest(agent, origin, brokered):
    def apply(*rules):
        path = agent.policy_file(policy(*rules))
        return agent.cli("policy", "apply", path, "--sandbox", box.info["sandbox"]).check().stdout

    kept = brokered(name=OTHER, more={"stays_open": True})
    metered = brokered(more={"upload": {"limit": "32KiB", "response": "narrow"}})
    (agent.workspace / "linger.py").write_text(LINGER)
    with shell(agent, policy(metered, kept)) as box:
        apply({"name": HOST}, kept)
        box("mkfifo /tmp/out; python3 linger.py >/tmp/out & exec 3</tmp/out")
        assert box("head -1 <&3") == "answered"
        assert "connections cut: 1" in apply(metered, kept)
        assert box("touch /tmp/go; head -1 <&3") == "cut"

        post = f"head -c 20000 /dev/zero | {call('/up', method='POST')} --data-binary @-"
        assert box(post) == "200"
        assert box(post) != "200"
        assert box(f"{call('/closed')}; {call('/kept', OTHER)}") == "000200"
        assert box.end()[0] == 0
    whole = [r.path for r in origin.received if r.method == "GET" or len(r.body) == 20000]
    assert whole == ["/before", "/up", "/kept"]


def test_explain_knows_doors_budgets_and_narrowing(agent, brokered):
    text = policy(brokered(more={"upload": "1MiB"}), {"name": OTHER, "stays_open": True})

    def explain(*options):
        result = agent.cli("policy", "explain", agent.policy_file(text), "--json", *options)
        return json.loads(result.check().stdout)

    door, around = explain("--name", HOST), explain("--name", HOST, "--ip", ORIGIN)
    assert (door["verdict"], door["brokered"]) == ("allow", True)
    assert door["upload"].startswith(f"upload: 1MiB to {HOST}, then kill")
    assert (around["verdict"], around["suggestion"]) == ("deny", None)
    assert "through the broker" in around["rule"]
    assert explain("--name", HOST, "--narrowed")["verdict"] == "deny"
    assert explain("--name", OTHER, "--narrowed")["verdict"] == "allow"
