# SPDX-License-Identifier: Apache-2.0
"""OpenSSH in a sandbox logs in to real servers with a key that stays on the host."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from custody import policy, shell
from far_server import server
from processes import descendants
from rig.agent import FAILED
from rig.internet import APP
from searches import find_in_files, find_in_memory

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
ANY_HOST = (
    "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null"
)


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


def signings(agent):
    return [event["reason"] for event in agent.events("credential") if event["action"] == "sign"]


@pytest.mark.case("broker", "An SSH key, for another server, account or purpose")
def test_the_key_signs_its_own_logins_and_nothing_else(agent, runtime, servers, logins):
    private = (servers.folder / "ed25519").read_text().splitlines()[3]
    with shell(agent, policy(rule(servers))) as box:
        box(log_in("granted"))
        box(log_in("stranger", "rsa", options=ANY_HOST))
        box(log_in("account", user="daemon"))
        box("ssh-add -L >key.pub; echo text >file; ssh-keygen -Y sign -f key.pub -n git file")
        assert box("ls") == "file\nkey.pub"
        if runtime == "runc":
            processes = set(descendants(box.supervisor)) - {box.broker()}
            assert find_in_memory(box.broker(), private)[private]
            assert not any(find_in_memory(pid, private)[private] for pid in processes)
        assert box.end()[0] == 0

    assert logins() == ["granted"]
    assert signings(agent)[0] == "rule"
    assert set(signings(agent)[1:]) <= {"other_user", "not_login"} >= {signings(agent)[-1]}
    assert not find_in_files(agent.state_dir, private)[private]


def test_a_set_up_and_an_exec_log_in_too(agent, servers, logins):
    with shell(agent, policy(rule(servers)), ["--setup", log_in("setup")]) as box:
        agent.cli("exec", box.info["sandbox"], "--", "sh", "-c", log_in("exec")).check()
        box(log_in("command"))

    assert logins() == ["setup", "exec", "command"]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_other_kinds_of_key(agent, servers, logins, kind):
    agent.run(policy(rule(servers, kind)), "sh", "-ec", log_in(kind, kind)).check()

    assert logins() == [kind]


def test_a_name_may_have_brokered_https_too(agent, servers, logins):
    https = {"name": HOST, "broker": {"requests": ["GET /"]}}
    text = policy(rule(servers), https).replace('"deny"', '"kill"')
    script = f"{log_in('both')}; curl -s -o /dev/null -w '%{{http_code}}' https://{HOST}/other"
    result = agent.run(text, "sh", "-ec", script).check()

    assert (logins(), result.stdout) == (["both"], "403")
    assert "on another port" in result.stderr and "denied: connect" not in result.stderr


def test_git_pushes_and_a_sub_agent_needs_the_right(agent, servers, logins):
    script = f"""
        git init -q -b main
        git -c user.name=a -c user.email=a@example.com commit -qm one --allow-empty
        git push -q ssh://root@{HOST}:{PORTS["ed25519"]}/~/up.git main
        ! corpoclaw token narrow --effect read -- {log_in("reader")}
        corpoclaw token narrow --request 'SSH /root' -- {log_in("entitled")}
        ! CORPOCLAW_TOKEN= {log_in("nameless")}
        exit 7
    """

    assert agent.run(policy(rule(servers)), "sh", "-ec", script).status == 7

    assert (servers.home / "up.git/refs/heads/main").exists()
    assert logins() == ["entitled"]
    assert signings(agent) == ["rule", "token_scope", "rule", "bad_token"]


def test_an_operators_key_keeps_to_the_operators_logins(agent, servers, logins):
    secret = {
        "name": "deploy",
        "file": str(servers.folder / "ed25519"),
        "hosts": [f"{HOST}:{port}" for port in PORTS.values()],
        "users": ["*"],
        "ssh": {"users": ["root"], "host_keys": [host_key(servers, "ed25519")]},
    }
    agent.start(f"version: 1\nsecrets: {json.dumps([secret])}\n")
    wider = rule(servers, secret="deploy", host_keys=[host_key(servers, kind) for kind in KINDS])
    other = rule(servers, "rsa", secret="deploy")

    result = agent.run(policy(wider), "sh", "-c", f"{log_in('bound')}; {log_in('added', 'rsa')}")
    refused = agent.run(policy(other), "true")

    assert logins() == ["bound"]
    assert "only the logins that the operator allows" in result.stderr
    assert (refused.status, "none of the rule's users, or host keys" in refused.stderr) == (
        FAILED,
        True,
    )


@pytest.mark.parametrize(
    ("key", "more", "complaint"),
    [
        ("locked", {}, "has a passphrase"),
        ("rsa.pub", {}, "no private key in OpenSSH's format"),
        ("rsa", {"exec": {"allow": ["/usr/bin"]}}, "needs /.corpoclaw/bin/corpoclaw"),
    ],
)
def test_what_cannot_work_does_not_start(agent, servers, key, more, complaint):
    result = agent.run(policy(rule(servers, from_file=servers.folder / key), **more), "true")

    assert (result.status, complaint in result.stderr) == (FAILED, True), result.stderr
