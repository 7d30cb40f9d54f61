# SPDX-License-Identifier: Apache-2.0
"""Real clients, with no proxy settings."""

import shutil
from pathlib import Path

import pytest

from background import finish, sandbox
from far_server import server
from machines import TCG
from rig import GO, errands
from rig.egress_cases import CURL, allow
from rig.internet import APP, ECHO, GREETING
from rig.machine import LocalMachine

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
    mkdir -p ../home/.ssh
    ssh-keygen -q -t ed25519 -N '' -f id; cp id.pub ../home/.ssh/authorized_keys
    dropbearkey -t ed25519 -f ../host-key | sed -n 's/^ssh-/[app.example.com]:2222 &/p' >known_hosts
    openssl x509 -in server.pem -pubkey -noout | openssl pkey -pubin -outform der |
        openssl sha256 -binary | base64 >pin
"""
BUILDS = {
    "go": f"{GO} build -ldflags=-s client.go",
    "java": """
        javac Client.java
        keytool -importcert -noprompt -file ca.pem -keystore trust -storepass public
    """,
}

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
        --ipc-connection-timeout=600 \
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
    mark = pytest.mark.case("honest", title, needs="soak vm-soak", peer=peer)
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


def send(machine, source, target):
    for path in source.iterdir():
        machine.call(errands.write, target / path.name, path.read_bytes(), path.stat().st_mode)


@pytest.fixture(scope="module")
def kit(machine, world, tmp_path_factory):
    """The clients' files, made on this machine. The servers run for as long as it is in use."""
    here = shutil.copytree(SOURCES, tmp_path_factory.mktemp("clients") / "kit")
    (here / "ca.pem").write_text(world.ca)
    (here / "server.pem").write_text(machine.read(world.certificate_file))
    LocalMachine(here).sh(PREPARATION)

    there = machine.make_folder() / "kit"
    send(machine, here, there)
    for name in "host-key", "home/.ssh/authorized_keys":
        machine.write(there.parent / name, (here.parent / name).read_bytes())
    ssh = ["dropbear", "-FEs", "-r", there.parent / "host-key", "-P", there.parent / "pid"]
    with (
        server(machine, there, "node", "app.js", APP, world.certificate_file, world.key_file),
        server(machine, there, *ssh, "-p", f"{APP}:2222"),
    ):
        yield here


@pytest.mark.parametrize(("name", "script", "expected"), CLIENTS)
def test_it_works_and_nothing_is_killed(kit, agent, runtime, name, script, expected):
    built = kit.parent / name
    if not built.exists():
        LocalMachine(shutil.copytree(kit, built)).sh(BUILDS.get(name, ""))
    send(agent.machine, built, agent.workspace)
    if (runtime, name) == ("qemu", "chromium"):  # it hangs in the session's small machine
        agent.cli("template", "build", "roomy", *TCG, "--memory", "2GiB").check()
        agent.runtime_options = [*TCG, "--template", "roomy"]

    result = agent.run(POLICY, "sh", "-ec", script)

    refusals = {e["reason"] for e in agent.events("connection") if e["verdict"] != "allow"}
    assert (result.status, result.stdout, refusals - {"quic"}) == (0, expected, set()), result


@pytest.mark.case("honest", "An idle connection's translation lasts over an hour")
def test_conntrack_keeps_an_idle_connection(agent, runtime, internet):
    start = f"""mkfifo /tmp/in /tmp/out; busybox nc {ECHO} 9001 </tmp/in >/tmp/out &
        exec 3>/tmp/in 4</tmp/out; echo first >&3; read line <&4"""
    again = "echo second >&3; read line <&4; echo $line"

    with sandbox(agent, allow(f"cidr: {ECHO}"), before=start, then=again) as run:
        port = internet.seen().packets_to(ECHO)[-1].source_port
        entries = agent.machine.read("/proc/net/nf_conntrack").splitlines()
        [entry] = (line.split() for line in entries if f"sport=9001 dport={port} " in line)

        assert (entry[5], "[ASSURED]" in entry) == ("ESTABLISHED", True)
        assert int(entry[4]) > 3600
        assert finish(run)[:2] == (0, "second\n")
