# SPDX-License-Identifier: Apache-2.0
"""Signed bundles on one node: what it takes, what it refuses, and what sandboxes make of them."""

import json
import os
import re

import pytest

from background import finish, listed, process, sandbox
from fleets import Operator, actions, status
from governed import wait_until_gone
from rig.agent import FAILED, KILLED
from rig.containerd.client import CriError
from rig.egress_cases import FETCH4, FILES, allow, send
from rig.internet import ECHO, GREETING
from rig.machine import wait_for

TO_ECHO = f"cidr: {ECHO}, ports: [9000]"
OLD = allow(FILES, on_violation="deny")
NEW = allow(TO_ECHO, on_violation="deny")
BOTH = allow(FILES, TO_ECHO, on_violation="deny")


def test_a_node_takes_only_newer_bundles_of_its_own_fleet(agent, operator, offer):
    operator.build({"top": OLD})
    first = operator.bundle.read_text()
    second = operator.build({"top": NEW}, "--now")
    good = operator.bundle.read_text()
    offer(first)
    offer("\ufeff" + good.replace("\n", "\r\n\r\n"), reload=False)
    wait_for(lambda: status(agent)["state"]["serial"] == 2, "the swap to be noticed")

    def signed(by, *options, **more):
        by.bundle.unlink(missing_ok=True)
        by.build({"top": BOTH}, *options, **more)
        return by.bundle.read_text()

    bad = {
        "serial 1 is older than 2": first,
        "another bundle has serial 2": signed(operator, "--serial", "2"),
        "for the fleet 'test'": signed(operator, "--serial", "9", fleet="test"),
        "none of the trusted keys": signed(Operator(agent), "--serial", "9"),
        "changed or cut off": good.replace('"serial": 2', '"serial": 3'),
    }
    for why, text in bad.items():
        offer(text)
        now = status(agent)
        assert why in now["refusal"] and now["state"]["bundle_digest"] == second["digest"]
    logged = actions(agent, "bundle")
    taken = [event for event in logged if not event["refused"]]
    assert [(e["fleet"]["serial"], e["actor"]) for e in taken] == [
        (n, operator.actor) for n in (1, 2)
    ]
    assert all(why in event["detail"] for why, event in zip(bad, logged[2:], strict=True))

    agent.cli("agent", "stop").check()
    offer(first)
    health = json.loads(agent.cli("health", "--json").stdout)
    assert [problem["check"] for problem in health["problems"]] == ["bundle"]
    assert health["fleet"]["enforced_digest"] == second["current"]["digest"]
    assert f'bundle_info{{digest="{second["digest"]}"' in agent.cli("metrics").stdout
    offer(good)
    agent.cli("health").check()

    os.truncate(agent.state_dir / "fleet/bundle", 1 << 24)  # so that reading it fails
    offer(first)
    assert "serial 1 is older than 2" in status(agent)["refusal"]


def test_a_rollout_reaches_a_running_sandbox(agent, operator, offer, internet):
    def attempt(command):
        print(f"({command}) </dev/null >out 2>&1; echo $? $(cat out)", file=run.stdin, flush=True)
        code, _, said = run.stdout.readline().strip().partition(" ")
        return said if code == "0" else None

    def shadows():
        return {
            (e["type"], e.get("verdict"), e["shadow"]["verdict"], e.get("name") or e.get("port", 0))
            for e in agent.events()
            if "shadow" in e
        }

    def changes(count):
        wait_for(lambda: len(agent.events("policy")) == count, "the sandbox's new policy")

    operator.build({"top": OLD})
    offer(labels="zone=a")
    with process(agent, agent.run_argv(BOTH, "sh")) as run:
        assert attempt(FETCH4) == GREETING.strip()
        [before] = listed(agent)

        operator.build({"top": NEW + "exec: {deny: [/usr/bin/curl]}"})
        operator.step("promote", "--nodes", "zone=b", "--nodes", "zone=c", "--nodes", "rack=r1")
        offer(labels="zone=a")
        assert status(agent)["state"]["stage"] == "shadow"
        wait_for(lambda: attempt(FETCH4) == GREETING.strip() and len(shadows()) == 3, "the shadow")
        assert attempt(send(ECHO, 9000) + " -w 1") is None
        wait_for(lambda: len(shadows()) == 4, "the refusal's event")
        assert shadows() == {
            ("exec", None, "kill", 0),
            ("dns", "allow", "deny", "files.example.com"),
            ("connection", "allow", "deny", "files.example.com"),
            ("connection", "deny", "allow", 9000),
        }
        assert internet.seen().bytes_to(ECHO) == b""

        offer(labels="zone=c")
        changes(1)
        assert attempt(send(ECHO, 9000)) and attempt(f"{FETCH4} -m 1") is None
        assert internet.seen().bytes_to(ECHO) == b"the-secret"
        assert agent.run(BOTH, "/usr/bin/curl", "--version").status in (KILLED, 126)

        agent.cli("agent", "stop").check()
        operator.step("promote")
        assert operator.step("rollback")["serial"] == 5
        offer(labels="zone=c")
        changes(2)
        assert attempt(FETCH4) == GREETING.strip()
        assert listed(agent)[0]["policy_digest"] == before["policy_digest"]

    [outdated] = (event for event in agent.events("agent") if event["action"] == "outdated")
    assert "differs in exec.deny" in outdated["detail"]
    assert {event["actor"] for event in agent.events("policy")} == {operator.actor}


def test_a_node_admits_only_its_pool_and_nothing_that_is_barred(agent, operator, offer):
    def refusal(tenant, task="t"):
        result = agent.run("", "true", options=["--tenant", tenant, "--task", task])
        assert result.status == (FAILED if result.stderr else 0)
        return result.stderr

    operator.build({"top": ""})
    assert "no bundle" in refusal("a")
    offer(labels="corpoclaw.io/tenant=a")
    assert "not in the pool of tenant 'b'" in refusal("b")
    with sandbox(agent, options=["--tenant", "a", "--task", "t"]) as run:
        agent.cli("kill", "--task", "t", "--bar").check()
        assert finish(run)[0] == KILLED
    agent.cli("agent", "stop").check()
    assert "task 't' is barred" in refusal("a") and not refusal("a", "other")
    assert agent.cli("lift", "--tenant", "t").status == 1
    agent.cli("lift", "--task", "t").check()
    assert not refusal("a")


def test_a_pod_follows_the_bundle_and_stays_down_while_barred(agent, operator, cri, internet):
    def reaches_echo():
        return container.exec("sh", "-c", f"echo hi | /bin/busybox nc -w 1 {ECHO} 9000").stdout

    operator.build({"a": BOTH})
    operator.build({"a": OLD})
    fleet = {"name": "prod", "keys": [operator.public], "bundle": str(operator.bundle)}
    rules = [{"namespaces": ["agents"], "tenant": "a", "policy": "bundle:a"}]
    pods = {"cri": str(cri.socket), "rules": rules}
    agent.start(f"spare_slots: 0\nfleet: {json.dumps(fleet)}\npods: {json.dumps(pods)}")
    cri.govern(agent)
    pod = cri.run_pod("worker", "agents", "runc")
    container = pod.start()

    wait_for(reaches_echo, "an echo")
    shadow = wait_for(lambda: [e["shadow"] for e in agent.events() if "shadow" in e], "the shadow")
    operator.step("promote")
    [change] = wait_for(lambda: agent.events("policy"), "the pod's new policy")
    assert (shadow[0]["verdict"], shadow[0]["policy_digest"]) == ("deny", change["policy_digest"])
    received = internet.seen().bytes_to(ECHO)
    assert not reaches_echo() and internet.seen().bytes_to(ECHO) == received

    agent.cli("kill", "--tenant", "a", "--bar").check()
    wait_until_gone(pod)
    with pytest.raises(CriError, match="tenant 'a' is barred"):
        cri.run_pod("worker-2", "agents", "runc")
    agent.cli("lift", "--tenant", "a").check()
    cri.run_pod("worker", "agents", "runc", uid=pod.uid, attempt=1)


def test_a_pod_stays_under_its_tenants_policy_after_an_apply(agent, operator, cri):
    def publish(tenants_ports, ceilings_ports):
        rule = "egress: {{allow: {{cidr: 198.51.100.0/24, ports: {}}}}}".format
        operator.build({"a": rule(tenants_ports), "top": rule(ceilings_ports)}, "--now")

    publish([1, 2], [1, 2, 3])
    fleet = {"name": "prod", "keys": [operator.public], "bundle": str(operator.bundle)}
    pods = {"cri": str(cri.socket), "rules": [{"namespaces": ["agents"], "tenant": "a"}]}
    agent.start(f"""
        spare_slots: 0
        ceiling: bundle:top
        tenants: [{{name: a, policy: "bundle:a"}}]
        fleet: {json.dumps(fleet)}
        pods: {json.dumps(pods)}
    """)
    cri.govern(agent)
    cri.run_pod("worker", "agents", "runc")
    wide = agent.policy_file("egress: {allow: {cidr: 198.51.100.0/24, ports: [2, 3, 4]}}")
    agent.cli("policy", "apply", wide, "--sandbox", agent.events("start")[0]["sandbox"]).check()

    publish([3], [1, 2, 3, 4])
    wait_for(lambda: len(agent.events("policy")) == 2, "the pod to follow the bundle")
    added = [" ".join(change["added"]) for change in agent.events("policy")]
    assert [re.findall(r"ports?:? \[?([\d, -]*\d)", text) for text in added] == [["2"], ["3"]], (
        added
    )


def test_the_commands_sign_nothing_that_they_cannot_trust(agent, operator):
    other, folder = Operator(agent, "other"), agent.machine.make_folder()
    operator.build({"a": "extends: [claude-code, b.yaml]", "b": OLD})
    bundle, keys = operator.bundle, f"{operator.key}.pub"
    assert str(agent.machine.corpoclaw.parent.parent) not in bundle.read_text()

    def answer(*words):
        result = agent.cli("bundle", *words)
        return result.status, result.stderr

    assert answer("verify", bundle, "--key", keys, "--fleet", "prod") == (0, "")
    assert answer("verify", bundle, "--key", f"{other.key}.pub")[0] == 1
    assert answer("show", keys)[0] == answer("keygen", other.key, "--name", "n")[0] == 2
    token = ("--provider", "default", "--name", "ops")
    assert agent.cli("bundle", "keygen", operator.key, *token).stdout.strip() == operator.public
    assert "no candidate" in answer("promote", bundle, "--key", operator.key)[1]
    assert "nothing to go back to" in answer("rollback", bundle, "--key", operator.key)[1]
    (folder / "a.yaml").write_text("version: 1\negres: {}")
    assert answer("build", folder, bundle, "--key", operator.key)[1].startswith("a.yaml:2:1: ")
    (folder / "a.yaml").write_text("version: 1")
    assert "--trust" in answer("build", folder, bundle, "--key", other.key)[1]
    assert answer("build", folder, bundle, "--key", other.key, "--trust", keys) == (0, "")
    assert "b                        is not in it" in agent.cli("bundle", "show", bundle).stdout
