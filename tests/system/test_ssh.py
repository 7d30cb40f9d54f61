# SPDX-License-Identifier: Apache-2.0
"""OpenSSH in a sandbox logs in to real servers with a key that stays on the host."""

import json

import pytest

from custody import policy, shell
from processes import descendants
from rig.agent import FAILED
from searches import find_in_files, find_in_memory
from ssh_servers import HOST, KINDS, PORTS, host_key, log_in, rule

ANY_HOST = (
    "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null"
)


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
