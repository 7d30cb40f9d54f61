# SPDX-License-Identifier: Apache-2.0
"""The agent's side of pods, with the real plugin, and stand-ins for the CRI and the API server."""

import json
import signal
from contextlib import closing

from background import listed
from bare_pods import KATA, answer_as_runtime, configure, refusal
from rig.kubernetes import make
from rig.kubernetes.stand_in import StandIn
from rig.machine import wait_for

RULES = "trust: agent\nfiles: {deny: [/a], read_only: [/b]}\nexec: {deny: [/c], allow: [/d]}\n"
UNSEEN = {"files.deny", "files.read_only", "exec.deny", "exec.allow", "kernel.modules", "log.exec"}


def test_each_kata_class_says_what_is_not_enforced_inside(agent, new_pod):
    audit = "egress: {on_violation: audit}"
    configure(agent, {"agents": RULES, "strict": "require: [bpf-lsm]", "open": audit})
    answer_as_runtime(agent)
    agent.start()
    for handler in KATA:
        (local := new_pod("agents", handler)).cni("ADD").check()
    remote = new_pod("open", "kata-remote")
    remote.cni("ADD").check()
    for pod, status in (remote, 0), (local, 1):
        # As cloud-api-adaptor does. It stays down, and has no far end.
        tunnel = f"x{pod.name} netns {pod.name} type vxlan id {status + 1} dstport 4789"
        agent.machine.sh(f"ip link add {tunnel}")
        assert pod.cni("CHECK").status == status

    assert "requires bpf-lsm" in refusal(new_pod("strict", "kata-clh"))
    assert "cannot enforce `egress`" in refusal(new_pod("agents", "kata-remote"))
    assert "no handler 'kata-other'" in refusal(new_pod("agents", "kata-other"))
    (agent.folder / "base.json").write_text("{}")
    assert "without CorpoClaw's hook" in refusal(new_pod("open", "runc"))
    wait_for(lambda: agent.events("start")[len(KATA) :], "all the starts")
    *starts, peer = sorted(agent.events("start"), key=lambda start: start["runtime"])
    assert [start["runtime"] for start in starts] == KATA
    for start in starts:
        missing = {m["rule"] for m in start["mechanisms"] if m["mechanism"] == "none"}
        assert missing >= UNSEEN
        assert "egress" not in missing
    assert "tunnel" in {m["rule"]: m["limitation"] for m in peer["mechanisms"]}["egress"]


def test_requests_may_be_repeated_and_collection_ends_the_unlisted(agent, new_pod):
    configure(agent, {"agents": ""})
    answer_as_runtime(agent)
    agent.start()
    kept, lost = new_pod("agents"), new_pod("agents")
    for pod in kept, kept, lost:
        pod.cni("ADD").check()
    assert [entry["pod_id"] for entry in listed(agent)] == [kept.id, lost.id]

    kept.cni("GC", name="another", **{"cni.dev/valid-attachments": []}).check()
    valid = [{"containerID": kept.id, "ifname": "eth0"}]
    kept.cni("GC", **{"cni.dev/valid-attachments": valid}).check()
    wait_for(lambda: agent.events("stop"), "the unlisted pod's end")
    kept.cni("CHECK").check()
    assert lost.cni("CHECK").status == 1

    # A second way out.
    agent.machine.sh(f"ip link add x{kept.name} type veth peer name eth1 netns {kept.name}")
    assert kept.cni("CHECK").status == 1
    wait_for(lambda: agent.events("stop")[1:], "the other pod's end")
    assert [(e["pod"], e["reason"]) for e in agent.events("stop")] == [
        (lost.name, "exit"),
        (kept.name, "error"),
    ]


def test_a_link_that_has_inherited_a_pods_index_is_not_cut(agent, machine, new_pod):
    configure(agent, {"agents": ""})
    answer_as_runtime(agent)
    agent.start()
    late, dead, kept = pods = [new_pod("agents") for _ in range(3)]
    for pod in pods:
        pod.cni("ADD").check()
    supervisors = {entry["pod_id"]: entry["supervisor_pid"] for entry in listed(agent)}

    def link(name):
        return json.loads(machine.run("ip", "-j", "link", "show", name).check().stdout)[0]

    for pod in late, dead:
        index = link(pod.name)["ifindex"]
        machine.signal(supervisors[pod.id], signal.SIGSTOP)
        heir = f"x{pod.name} index {index} up type veth peer name eth1 netns {pod.name}"
        machine.sh(f"ip link delete {pod.name}; ip link add {heir}")
    for pod, number in (late, signal.SIGCONT), (dead, signal.SIGKILL), (kept, signal.SIGKILL):
        machine.signal(supervisors[pod.id], number)
    wait_for(lambda: not any((agent.state_dir / "sandboxes").iterdir()), "the three ends")

    names = f"x{late.name}", f"x{dead.name}", kept.name
    assert ["UP" in link(name)["flags"] for name in names] == [True, True, False]


def test_without_the_runtime_health_fails_and_path_rules_are_refused(agent, new_pod):
    def checks():
        health = json.loads(agent.cli("health", "--json").stdout)
        return [problem["check"] for problem in health.get("problems", [])]

    configure(agent, {"agents": "files: {deny: [/a]}"})
    agent.start()
    assert "cannot be asked" in refusal(new_pod("agents"))
    assert wait_for(checks, "the first survey", pause=0.1) == ["runtime"]
    answer_as_runtime(agent)
    agent.cli("agent", "reload").check()
    wait_for(lambda: not checks(), "the next", pause=0.1)
    new_pod("agents").cni("ADD").check()


def test_a_killed_pod_is_deleted_and_its_controller_is_barred(agent, machine, new_pod):
    def scheduled(owner):
        pod = new_pod("agents", "kata-clh")
        spec = {"nodeName": "n", "containers": [{"name": "a", "image": "one"}]}
        item = make("Pod", pod.name, "agents", spec=spec)
        item["metadata"]["ownerReferences"] = [
            {"kind": "StatefulSet", "name": "s", "uid": owner, "controller": True}
        ]
        pod.uid = server.create(item)["metadata"]["uid"]
        return pod

    def is_deleted(pod):
        return "deletionGracePeriodSeconds" in server.get("Pod", pod.name, "agents")["metadata"]

    with closing(StandIn(machine)) as server:
        token = agent.folder / "token"
        token.write_text(server.token)
        address = f"https://127.0.0.1:{server.port}"
        cluster = {"server": address, "ca_file": str(server.ca), "token_file": str(token)}
        cluster |= {"node": "n", "timeout": "60s"}
        server.create(make("Namespace", "agents"))
        configure(agent, {"agents": ""}, kubernetes=cluster)
        agent.start()
        first = scheduled("set")
        first.cni("ADD").check()
        [start] = wait_for(lambda: agent.events("start"), "its start")
        assert (start["task"], start["image"]) == ("set", "one")
        assert "does not answer" in start["mechanisms"][-1]["limitation"]

        # Neither the runtime nor the cluster obeys at first, and the agent finishes the job.
        token.write_text("stale")
        agent.cli("kill", "--task", "set").check()
        wait_for(
            lambda: {"linger", "runtime_down"} <= set(agent.actions("agent")),
            "the failure's events",
        )
        assert not is_deleted(first)
        token.write_text(server.token)
        answer_as_runtime(agent)
        wait_for(lambda: not any((agent.state_dir / "evictions").iterdir()), "the agent's retry")
        assert is_deleted(first)
        assert server.get("Event", "", "agents")["items"][0]["reason"] == "KilledByOperator"

        second = scheduled("set")
        assert f"the pod {first.name} of the same controller was killed" in refusal(second)
        scheduled("other").cni("ADD").check()
        configure(agent, {"agents": "limits: {time: 1h}"}, kubernetes=cluster)
        agent.cli("agent", "reload").check()
        scheduled("set").cni("ADD").check()


def test_a_stop_that_the_runtime_fails_is_repeated_by_the_supervisor(agent, new_pod):
    configure(agent, {"agents": ""})
    failures = answer_as_runtime(agent)
    agent.start()
    (pod := new_pod("agents", "kata-clh")).cni("ADD").check()
    failures += [pod.id.encode()] * 2

    agent.cli("kill", "--tenant", "agents").check()
    wait_for(lambda: agent.events("stop"), "the pod's end")
    assert failures == [] and "linger" not in agent.actions("agent")
