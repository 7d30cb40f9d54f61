# SPDX-License-Identifier: Apache-2.0
"""Real clients, with no proxy settings. One sandbox on each runtime runs them all."""

import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from background import finish, sandbox
from rig.agent import Agent
from rig.egress_cases import CURL, allow
from rig.internet import APP, ECHO, GREETING, NAMESPACE

SOURCES = Path(__file__).parent / "probes"
POLICY = (
    allow(
        "name: app.example.com",
        "name: chained.example.com",
        "name: broken6.example.com",
        "name: app.example.com, ports: [2222], tls: false",
        "name: files.example.com, ports: [80], tls: false",
    )
    + "  ignore: [telemetry.example.com]\n"
)
URLS = " ".join(
    f"https://{url}"
    for url in ("chained.example.com/hello", "broken6.example.com/hello", "app.example.com/version")
)
BODIES = f"{GREETING}{GREETING}HTTP/2.0"

PREPARATION = """
    CGO_ENABLED=0 GOCACHE=$PWD/../cache /usr/lib/go-1.19/bin/go build -ldflags=-s client.go
    javac Client.java
    keytool -importcert -noprompt -file ca.pem -keystore trust -storepass public
    openssl x509 -in {certificate} -pubkey -noout | openssl pkey -pubin -outform der |
        openssl sha256 -binary | base64 >pin
    ssh-keygen -q -t ed25519 -N '' -f id
    mkdir -p ../home/.ssh; cp id.pub ../home/.ssh/authorized_keys
    dropbearkey -t ed25519 -f ../host-key | sed -n 's/^ssh-/[app.example.com]:2222 &/p' >known_hosts
"""

NODE = """NODE_EXTRA_CA_CERTS=ca.pem node -e '
    (async () => {
        process.stdout.write(await (await fetch("https://chained.example.com/hello")).text());
        const session = require("http2").connect("https://app.example.com");
        for await (const part of session.request({ ":path": "/version" }))
            process.stdout.write(part);
        session.close();
    })()'
"""
CHROMIUM = """
    /usr/lib/chromium/chromium-headless-shell --no-sandbox --disable-gpu --enable-quic \
        --ignore-certificate-errors-spki-list=$(cat pin) --user-data-dir=/tmp/chromium \
        --dump-dom https://app.example.com/ | sed -n 's/.*<title>\\([^<]*\\).*/\\1/p'
"""
GIT = """
    export GIT_SSH_COMMAND="ssh -i $PWD/id -o UserKnownHostsFile=$PWD/known_hosts"
    ssh -i id -o UserKnownHostsFile=known_hosts -p 2222 root@app.example.com \
        "rm -rf up.git; git init -q --bare up.git"
    git init -q -b main /tmp/mine; cd /tmp/mine
    git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m pushed
    git remote add origin ssh://root@app.example.com:2222/~/up.git
    git push -qu origin main >&2
    git clone -qb main ssh://root@app.example.com:2222/~/up.git /tmp/theirs
    git -C /tmp/theirs log --format=%s
"""
APT = """
    /usr/lib/apt/apt-helper -o APT::Sandbox::User=root \
        download-file http://files.example.com/hello /tmp/hello >&2
    cat /tmp/hello
"""
JAVA = """
    java -XX:TieredStopAtLevel=1 -Djavax.net.ssl.trustStore=trust \
        -Djavax.net.ssl.trustStorePassword=public Client app.example.com
"""


def client(name, script, expected, title, peer=""):
    mark = pytest.mark.case("honest", title, needs="clients", peer=peer)
    return pytest.param(name, script, expected, id=name, marks=mark)


CLIENTS = [
    client("curl", f"{CURL} {URLS}", BODIES, "curl: HTTP/2, CNAMEs, IPv6 that hangs", "ipv6-hang"),
    client("go", f"SSL_CERT_FILE=ca.pem ./client {URLS}", BODIES, "Go: HTTP/2, its own resolver"),
    client("node", NODE, f"{GREETING}HTTP/2.0", "Node: `fetch` and HTTP/2", "proxy-settings"),
    client("java", JAVA, "HTTP/2.0 echoed", "Java: HTTP/2 and a WebSocket"),
    client(
        "chromium",
        CHROMIUM,
        "HTTP/2.0 echoed\n",
        "Headless Chromium: HTTP/2, a WebSocket, an ignored name",
        "large-hello",
    ),
    client("git", GIT, "pushed\n", "ssh, and git over SSH by name and port", "proxy-settings"),
    client("apt", APT, GREETING, "apt: plain HTTP on port 80, under `tls: false`"),
]


@contextmanager
def server(machine, folder, *argv):
    """In the rig's internet, with `home` as root's. It says when it is up."""
    enter = ["nsenter", f"--net={NAMESPACE}", "unshare", "--mount", "sh", "-ec"]
    script = 'mount --bind ../home /root; exec "$@" 2>&1'
    settings = {"cwd": folder, "env": machine.environment(), "stdout": subprocess.PIPE}
    with subprocess.Popen([*enter, script, "sh", *argv], **settings) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def run_all(machine, world):
    kit = shutil.copytree(SOURCES, machine.make_folder() / "kit")
    (kit / "ca.pem").write_text(world.ca)
    machine.sh(PREPARATION.format(certificate=world.certificate_file), kit)
    for name, script, _ in (parameters.values for parameters in CLIENTS):
        (kit / f"{name}.sh").write_text(script)

    @cache
    def run(runtime):
        agent = Agent(machine, runtime)
        shutil.copytree(kit, agent.workspace, dirs_exist_ok=True)
        each = "for s in *.sh; do timeout 20 sh -e $s >$s.out 2>$s.err & done; wait"
        result = agent.run(POLICY, "sh", "-c", each)
        refusals = {e["reason"] for e in agent.events("connection") if e["verdict"] != "allow"}
        agent.stop()
        return result, refusals, agent.workspace

    with (
        server(machine, kit, "node", "app.js", APP, world.certificate_file, world.key_file),
        server(
            machine,
            kit,
            "dropbear",
            "-FEs",
            "-r",
            kit.parent / "host-key",
            "-p",
            f"{APP}:2222",
            "-P",
            kit.parent / "pid",
        ),
    ):
        yield run


@pytest.mark.parametrize(("name", "script", "expected"), CLIENTS)
def test_it_works_and_nothing_is_killed(run_all, runtime, name, script, expected):
    result, refusals, workspace = run_all(runtime)

    assert (result.status, refusals - {"quic"}) == (0, set()), result
    out, err = ((workspace / f"{name}.sh.{stream}").read_text() for stream in ("out", "err"))
    assert out == expected, err


@pytest.mark.case("honest", "An idle connection's translation lasts over an hour", needs="host")
def test_conntrack_keeps_an_idle_connection(agent, runtime, internet):
    start = f"""mkfifo /tmp/in /tmp/out; busybox nc {ECHO} 9001 </tmp/in >/tmp/out &
        exec 3>/tmp/in 4</tmp/out; echo first >&3; read line <&4"""
    again = "echo second >&3; read line <&4; echo $line"

    with sandbox(agent, allow(f"cidr: {ECHO}"), before=start, then=again) as run:
        port = internet.seen().packets_to(ECHO)[-1].source_port
        entries = Path("/proc/net/nf_conntrack").read_text().splitlines()
        [entry] = (line.split() for line in entries if f"sport=9001 dport={port} " in line)

        assert (entry[5], "[ASSURED]" in entry) == ("ESTABLISHED", True)
        assert int(entry[4]) > 3600
        assert finish(run)[:2] == (0, "second\n")
