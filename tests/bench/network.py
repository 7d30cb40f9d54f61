# SPDX-License-Identifier: Apache-2.0
"""Ways from a client to the load server: out of a sandbox, through plain NAT, through HAProxy."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench import PROGRAMS
from bench.servant import Servant
from rig.agent import Agent
from rig.internet import LOAD, NAMESPACE
from rig.internet.client import Internet
from rig.machine import Machine

NAME = "load.example.com"
POLICY = f"egress: {{allow: [{{name: {NAME}, ports: [443, 8443]}}]}}"

# What a sandbox has, less the filter: a veth pair, forwarding and NAT.
UNFILTERED_NETWORK = """
ip netns add unfiltered
ip link add unfiltered type veth peer name eth0 netns unfiltered
ip address add 10.0.0.1/30 dev unfiltered
ip link set unfiltered up
ip -netns unfiltered address add 10.0.0.2/30 dev eth0
ip -netns unfiltered link set eth0 up
ip -netns unfiltered route add default via 10.0.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table ip unfiltered {
    chain out { type nat hook postrouting priority srcnat; ip saddr 10.0.0.2 masquerade; }
}'
"""

# A host like the rig's, so that these packets meet none of the agent's firewall rules.
OTHER_HOST = """
ip netns add {name}
ip netns add {name}-client
ip -netns {name} -batch - <<END
link add inside type veth peer name eth0 netns {name}-client
link add uplink type veth peer name {name} netns internet
address add 10.0.0.1/30 dev inside
address add 10.1.{number}.1/30 dev uplink
link set inside up
link set uplink up
route add default via 10.1.{number}.2
END
ip -netns internet address add 10.1.{number}.2/30 dev {name}
ip -netns internet link set {name} up
ip -netns {name}-client address add 10.0.0.2/30 dev eth0
ip -netns {name}-client link set eth0 up
ip -netns {name}-client route add default via 10.0.0.1
"""
NAT = """
echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table inet plain {
    chain out { type nat hook postrouting priority srcnat; iifname "inside" masquerade; }
}'
"""
# Splicing makes it cheaper than its defaults do. It logs nothing.
HAPROXY = f"""
global
    nbthread 1
    maxconn 500
listen by-name
    mode tcp
    option splice-auto
    timeout connect 10s
    timeout client 60s
    timeout server 60s
    bind 10.0.0.1:443,10.0.0.1:8443
    tcp-request inspect-delay 5s
    tcp-request content accept if {{ req.ssl_sni -i {NAME} }}
    tcp-request content reject
    server origin {LOAD}
"""


def inside(namespace: str) -> tuple[str, str]:
    return "nsenter", f"--net=/run/netns/{namespace}"


@dataclass(frozen=True, eq=False)
class Route:
    client: Servant
    pids: list[int]  # the client's, then those of whatever carries its bytes


def start_load_server(agent: Agent, internet: Internet) -> tuple[str, list[int]]:
    """It lasts as long as the rig. Returns a client that sandboxes can run, and its own pids."""
    enter = ("nsenter", f"--net={NAMESPACE}")
    # All clients come from one address, and would trip over the ports of those before them.
    agent.machine.run(*enter, "sh", "-c", "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets").check()
    program = PROGRAMS / "bench-load"
    server = Servant((*enter, program, "serve", LOAD, internet.certificate_file, internet.key_file))
    return str(shutil.copy(program, agent.workspace)), [int(server.hear()), int(server.hear())]


def arguments_of(process: Path) -> str:
    try:
        return (process / "cmdline").read_text(errors="replace")
    except OSError:
        return ""


def through_sandbox(agent: Agent, program: str) -> Route:
    client = Servant(
        agent.run_argv(POLICY, program, NAME, NAME), cwd=agent.workspace, env=agent.env
    )
    client.ask("connect", 1)
    wanted = f"{program}\0{NAME}\0{NAME}\0"
    (pid,) = (int(at.name) for at in Path("/proc").glob("[0-9]*") if arguments_of(at) == wanted)
    return Route(client, [pid])


def through_nat(machine: Machine, program: str) -> Route:
    machine.sh(OTHER_HOST.format(name="plain", number=0))
    machine.run(*inside("plain"), "sh", "-ec", NAT).check()
    client = Servant((*inside("plain-client"), program, LOAD, NAME))
    return Route(client, [client.process.pid])


def through_haproxy(machine: Machine, program: str) -> Route:
    machine.sh(OTHER_HOST.format(name="proxy", number=1))
    settings, pid = machine.scratch / "haproxy.cfg", machine.scratch / "haproxy.pid"
    settings.write_text(HAPROXY)
    subprocess.run([*inside("proxy"), "haproxy", "-D", "-f", settings, "-p", pid], check=True)
    client = Servant((*inside("proxy-client"), program, "10.0.0.1", NAME))
    return Route(client, [client.process.pid, int(pid.read_text())])
