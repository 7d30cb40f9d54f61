# SPDX-License-Identifier: Apache-2.0
"""Real SSH servers in the rig's internet, and the rule that lets a sandbox log in to them."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from far_server import server
from rig.internet import APP

HOST = "app.example.com"
KINDS = "ed25519", "ecdsa", "rsa"
PORTS = dict(zip(KINDS, (2201, 2202, 2203), strict=True))
PREPARATION = """
    mkdir -p ../home/.ssh
    for kind in ed25519 ecdsa rsa; do
        case $kind in rsa) bits=2048;; ecdsa) bits=384;; *) bits=256;; esac
        ssh-keygen -q -t $kind -b $bits -N '' -f $kind
        dropbearkey -t $kind -f host-$kind 2>/dev/null | grep -E '^(ssh|ecdsa)-' >host-$kind.pub
    done
    cat ed25519.pub ecdsa.pub rsa.pub >../home/.ssh/authorized_keys
    ssh-keygen -q -t ed25519 -N passphrase -f locked
    git init -q --bare ../home/up.git
"""


@pytest.fixture(scope="module")
def servers(machine, world):
    """Three, with a host key each. All of them trust all three keys of the user's."""
    folder = machine.make_folder() / "keys"
    machine.sh(f"mkdir {folder}; cd {folder}; {PREPARATION}")
    with ExitStack() as stack:
        for kind, port in PORTS.items():
            options = "-r", f"host-{kind}", "-P", f"pid-{kind}", "-p", f"{APP}:{port}"
            stack.enter_context(server(machine, folder, "dropbear", "-FEs", *options))
        yield SimpleNamespace(folder=folder, home=folder.parent / "home")


@pytest.fixture
def logins(servers):
    """What the servers have been told by those who got in."""
    path = servers.home / "logins"
    path.write_text("")
    return lambda: path.read_text().split()


def host_key(servers, kind):
    return (servers.folder / f"host-{kind}.pub").read_text().strip()


def rule(servers, kind="ed25519", **ssh):
    source = {} if "secret" in ssh else {"from_file": servers.folder / kind}
    terms = {**source, "users": ["root"], "host_keys": [host_key(servers, kind)], **ssh}
    return {"name": HOST, "ports": list(PORTS.values()), "tls": False, "broker": {"ssh": terms}}


def log_in(word, kind="ed25519", user="root", options=""):
    target = f"-p {PORTS[kind]} {user}@{HOST}"
    return f"ssh -n -o BatchMode=yes {options} {target} 'echo {word} >>logins'"
