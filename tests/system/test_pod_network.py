# SPDX-License-Identifier: Apache-2.0
"""Pods on the real ptp and bridge plugins, with both families, and behind Kata's wiring."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from governed import govern
from kata_wiring import guest_behind
from rig.containerd.daemon import Containerd
from rig.containerd.kubelet import Cri
from rig.internet import ECHO, ECHO6, GREETING, OTHER_ECHO, RESOLVER, SERVICE, SERVICE_NAME, WEB
from rig.machine import wait_for

PROBE = (
    "/usr/bin/python3",
    "-IS",
    "-c",
    (Path(__file__).parent / "probes/pod_network.py").read_text(),
)
RANGES6 = {"runc": "fd88::/64", "runc-bridge": "fd89::/64"}
CLUSTER_DNS = "10.96.0.10"
SEARCHES = ("shop.svc.cluster.local", "svc.cluster.local", "cluster.local", "corp.example")
RESOLV_CONF = {"dns": [CLUSTER_DNS], "searches": SEARCHES, "dns_options": ["ndots:5"]}
FETCH = "curl -sS -m 60 --cacert /ca.pem https://files.example.com/hello"

# What kube-proxy would do. On a bridge it needs br_netfilter, or else the last rule.
SERVICES = f"""
table inet rig-services {{
    chain pods {{ type nat hook prerouting priority dstnat; }}
    chain node {{
        type nat hook output priority -100;
        ip daddr {CLUSTER_DNS} counter dnat ip to {RESOLVER}
    }}
    chain out {{
        type nat hook postrouting priority srcnat;
        ip6 saddr {{ {", ".join(RANGES6.values())} }} oifname "uplink" masquerade
        ct original ip daddr {SERVICE} masquerade
    }}
}}
"""


@pytest.fixture(scope="module")
def dual_stack(machine):
    containerd = Containerd(machine, dict.fromkeys(RANGES6, "runc"), joined=True)
    for handler, subnet in RANGES6.items():
        [path] = containerd.cni_dir(handler).iterdir()
        chain = json.loads(path.read_text())
        chain["plugins"][0]["ipam"]["ranges"].append([{"subnet": subnet}])
        chain["plugins"][0]["ipam"]["routes"].append({"dst": "::/0"})
        path.write_text(json.dumps(chain))
    containerd.start()
    yield containerd
    containerd.close()


@pytest.fixture
def cri(dual_stack, agent, machine):
    # The node's side of a new link can then use IPv6 at once.
    switch = Path("/proc/sys/net/ipv6/conf/default/accept_dad")
    before = switch.read_text()
    cri = Cri(dual_stack)
    switch.write_text("0")
    machine.run("nft", "-f", "-", stdin=SERVICES).check()
    yield cri
    machine.sh("nft delete table inet rig-services")
    switch.write_text(before)
    cri.close()


def govern_shop(agent, cri, policy):
    govern(agent, cri, settings={"cluster_dns": CLUSTER_DNS}, shop=policy)


def inside(pod):
    return ["nsenter", f"--net={pod.netns}"]


def answer(result):
    return json.loads(result.check().stdout or "null")


@contextmanager
def running(pod, *arguments):
    with subprocess.Popen([*inside(pod), *PROBE, *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def link_of(machine, pod):
    """Its MAC and its IPv6 address."""
    [link] = answer(machine.run(*inside(pod), "ip", "-json", "address", "show", "eth0"))
    return link["address"], next(a["local"] for a in link["addr_info"] if a["local"][:2] == "fd")


def check_names(agent, machine, internet, pod, neighbour):
    container = pod.start(mounts={"/w": agent.workspace})
    fetch = FETCH.replace("/ca.pem", "/w/ca.pem")
    assert container.exec("sh", "-ec", f"{fetch} -4; {fetch} -6").check().stdout == 2 * GREETING

    machine.sh(f"nft add rule inet rig-services pods ip daddr {SERVICE} dnat ip to {neighbour.ip}")
    with running(neighbour, "serve", "5432", "5433"):
        allowed = [f"{name} 5432" for name in ("db", "db.shop", "db.shop.svc", SERVICE_NAME)]
        refused = [
            "db 5433",
            f"{neighbour.ip} 5432",
            "secret.example.net 5432",
            "secret.shop.svc.cluster.local. 1",
        ]
        assert answer(container.exec(*PROBE, "calls", *allowed, *refused)) == [
            *4 * ["5432"],
            *3 * ["ConnectionRefusedError"],
            "gaierror",
        ]

    # The policy allows port 53 of these, on one by UDP and on the other by TCP.
    assert answer(
        machine.run(*inside(pod), *PROBE, "ask", "files.example.com", ECHO, ECHO6)
    ) == 4 * [WEB]
    assert internet.seen().packets_to(ECHO, ECHO6) == []
    assert set(internet.seen().queries) == {"files.example.com", SERVICE_NAME}
    assert "packets 0 " not in machine.sh("nft list chain inet rig-services node")


def check_ways_in(agent, machine, pod, neighbour):
    _, ipv6 = link_of(machine, pod)
    with running(pod, "serve", "8080", "3000", "9000"):
        places = [f"{pod.ip} 8080", f"{ipv6} 8080", f"{pod.ip} 3000 0.3"]
        heard = answer(machine.run(*inside(neighbour), *PROBE, "calls", *places))
        assert heard == ["8080", "8080", "TimeoutError"]
        places = [f"{pod.ip} 3000", f"{ipv6} 3000", f"{pod.ip} 9000 0.3"]
        assert answer(machine.run(*PROBE, "calls", *places)) == ["3000", "3000", "TimeoutError"]

    def logged():
        events = [event for event in agent.events("connection") if event.get("inbound")]
        found = {(e["address"], e["port"], e["state"], e["reason"]) for e in events}
        return found >= {
            (neighbour.ip, 8080, "open", "published"),
            (neighbour.ip, 8080, "closed", "published"),
            (neighbour.ip, 3000, "refused", "unpublished"),
        }

    wait_for(logged, "the clients in the log", pause=0.2)
    [start] = agent.events("start")
    [entry] = [entry for entry in start["mechanisms"] if entry["rule"] == "ingress.publish"]
    assert entry["limitation"] == "a way out: port 3000 to the node, 8080 to anyone"


def check_bridge(cri, machine, internet, pod, neighbour):
    free = cri.run_pod("free", handler="runc-bridge")
    mac, _ = link_of(machine, neighbour)
    with running(neighbour, "overhear", "governed", "unbound") as spy:
        machine.run(*inside(free), *PROBE, "misdirect", free.ip, ECHO, mac, "unbound").check()
        # That one has made the bridge forget where the neighbour is, which a packet mends.
        machine.run(*inside(neighbour), *PROBE, "calls", f"{ECHO} 9").check()
        machine.run(*inside(pod), *PROBE, "misdirect", pod.ip, ECHO, mac, "governed").check()
        wait_for(lambda: b"governed" in internet.seen().bytes_to(ECHO), "the datagram")
        machine.run(*PROBE, "announce_end", neighbour.ip).check()
        governed, unbound = json.loads(spy.stdout.read())
    assert governed == 0 and unbound >= 2


@pytest.mark.parametrize("handler", RANGES6)
def test_a_pod_reaches_what_its_policy_names_and_no_more(agent, cri, machine, internet, handler):
    govern_shop(
        agent,
        cri,
        f"""
        egress:
          on_violation: deny
          allow:
            - name: files.example.com
            - {{name: db.shop.svc, ports: [5432], tls: false}}
            - {{cidr: {ECHO}, protocol: udp}}
            - {{cidr: "{ECHO6}"}}
        ingress: {{publish: [3000, {{port: 8080, address: 0.0.0.0}}]}}
        """,
    )
    pod = cri.run_pod("governed", "shop", handler, **RESOLV_CONF)
    neighbour = cri.run_pod("neighbour", handler=handler)

    check_names(agent, machine, internet, pod, neighbour)
    check_ways_in(agent, machine, pod, neighbour)
    if handler == "runc-bridge":
        check_bridge(cri, machine, internet, pod, neighbour)


def test_katas_redirects_do_not_lead_around_the_filter(agent, cri, machine, internet):
    govern_shop(
        agent, cri, f"egress: {{allow: [name: files.example.com, {{cidr: {ECHO}, ports: [9000]}}]}}"
    )
    pod = cri.run_pod("machine", "shop")
    script = f"""
        {FETCH} -4
        echo honest | nc {ECHO} 9000
        echo secret | nc {OTHER_ECHO} 9000
    """
    resolv_conf = f"nameserver {CLUSTER_DNS}\nsearch {' '.join(SEARCHES)}\noptions ndots:5\n"
    files = {"ca.pem": internet.ca, "etc/resolv.conf": resolv_conf}
    with guest_behind(machine, pod.netns, script, files) as console:
        wait_for(
            lambda: pod.state == "gone" or "reboot:" in console.read_text(), "the leak", 180, 0.2
        )
        assert GREETING in console.read_text()

    [kill] = wait_for(lambda: agent.events("kill"), "the kill", pause=0.2)
    assert kill["reason"] == "unlisted" and OTHER_ECHO in json.dumps(kill)
    assert internet.seen().bytes_to(ECHO) == b"honest\n"
    assert internet.seen().packets_to(OTHER_ECHO) == []


def test_explain_knows_a_services_name(agent):
    policy = agent.policy_file("egress: {allow: [name: db.shop.svc, name: db.example.com]}")

    def verdict(name):
        asked = agent.cli("policy", "explain", policy, "--name", name, "--ip", SERVICE, "--json")
        return answer(asked)["verdict"]

    assert (verdict("db.shop.svc"), verdict("db.example.com")) == ("allow", "kill")
