# SPDX-License-Identifier: Apache-2.0
"""Pods that the real containerd starts: their events, their rules, their kill and their agent."""

import json
import signal
from contextlib import closing, suppress

import pytest

from background import agent_pid, listed, wait_until_ended
from governed import events_of, govern, send, wait_until_gone
from rig.agent import FAILED, held_by
from rig.containerd import IMAGE
from rig.containerd.client import CriError
from rig.internet import ECHO, GREETING, OTHER_ECHO
from rig.kubernetes import TENANT, make
from rig.kubernetes.stand_in import StandIn
from rig.machine import wait_for
from siem import judges

EGRESS = f"egress: {{allow: [name: files.example.com, {{cidr: {ECHO}/32, ports: [9000]}}]}}\n"
FETCH = ("curl", "-sS", "--cacert", "/w/ca.pem", "https://files.example.com/hello")


def story(agent, name):
    """All of a pod's events, once it has stopped."""
    wait_for(lambda: events_of(agent, name, "--type", "stop"), f"the end of {name}", pause=0.1)
    return events_of(agent, name)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


@pytest.mark.parametrize("handler", ["runc", "runsc"])
def test_a_leak_kills_the_pod_and_it_does_not_start_again(agent, cri, internet, handler):
    govern(agent, cri, agents=EGRESS + "files: {deny: [/etc/shadow]}\nlimits: {pids: 99}")
    pod = cri.run_pod("leaky", "agents", handler)
    container = pod.start(mounts={"/w": agent.workspace})
    assert container.exec(*FETCH).check().stdout == GREETING
    [running] = listed(agent)
    assert (running["pod_id"], running["runtime"]) == (pod.id, handler)
    assert "pod agents/leaky" in agent.cli("ps").stdout
    refused = agent.cli("exec", running["sandbox"], "--", "true")
    assert (refused.status, "kubectl exec -n agents pod/leaky" in refused.stderr) == (FAILED, True)
    spiffe_id = agent.cli("identity", "show", running["sandbox"]).check().stdout.split()[0]
    assert spiffe_id.endswith(f"/tenant/agents/task/{pod.uid}/sandbox/{running['sandbox']}")

    with suppress(CriError):
        container.exec(*send(OTHER_ECHO, "secret"))
    events = story(agent, "leaky")

    assert pod.state == "gone"
    assert [request.path for request in internet.seen().requests] == ["/hello"]
    assert internet.seen().packets_to(OTHER_ECHO) == []
    kill, stop = events[-2:]
    assert (kill["reason"], stop["reason"], stop["exit_status"]) == ("unlisted", "violation", 137)
    assert kill["latency_ns"] > 0
    assert [event["sandbox_sequence"] for event in events] == list(range(1, len(events) + 1))
    assert {(e["namespace"], e["pod_uid"], e["tenant"]) for e in events} == {
        ("agents", pod.uid, "agents")
    }
    assert {event["image"] for event in events[1:]} == {IMAGE}
    assert events_of(agent, "leaky", "--namespace", "other") == []
    assert events[0]["spiffe_id"] == spiffe_id
    held = held_by(events[0])
    inside = {"runc": ("mount", "tracepoint"), "runsc": ("none", "none")}[handler]
    assert (held["files.deny"], held["log.exec"], held["limits.pids"]) == (*inside, "none")
    assert (["curl"] in [e["argv"][:1] for e in of_type(events, "exec")]) == (handler == "runc")

    with pytest.raises(CriError, match=rf"killed at [\dT:-]+Z .*pod lift {stop['sandbox']}"):
        cri.run_pod("leaky", "agents", handler, uid=pod.uid, attempt=1)
    assert "was killed" in events_of(agent, "leaky")[-1]["detail"]
    if handler == "runc":
        page = agent.folder / "report.html"
        agent.cli("report", "--sandbox", stop["sandbox"], "--output", page).check()
        assert "agents/leaky" in page.read_text()
        [stone] = agent.cli_json("pod", "tombstones")
        assert (stone["pod_uid"], stone["reason"]) == (pod.uid, "violation")
        assert agent.cli("pod", "lift", "agents/other").status == 1
        agent.cli("pod", "lift", "agents/leaky").check()
        assert cri.run_pod("leaky", "agents", uid=pod.uid, attempt=2).state == "ready"


def test_a_short_lived_container_is_held_from_its_first_instruction(agent, cri, machine):
    rules = "files: {deny: [/w/key, /w/keys, .env], read_only: [/w/hooks]}\n"
    govern(agent, cri, agents=rules + "exec: {allow: [/bin], deny: [/w/tool]}")
    machine.sh(
        "mkdir keys hooks; for f in key keys/a plain; do echo hunter2 >$f; done; cp /bin/true .",
        cwd=agent.workspace,
    )
    tries = ["cat plain", "cat key", "cat keys/a", "touch new", "touch hooks/new", "./true"]
    script = "".join(f"{line} >/dev/null 2>&1; echo -n $?,;" for line in tries)
    pod = cri.run_pod("brief", "agents")
    settings = {"mounts": {"/w": agent.workspace}, "env": {"API_TOKEN": "tiger-lily-7"}}
    result = pod.run(
        "/bin/sh", "-c", f"PATH=/bin; cd /w; {script} echo", "tiger-lily-7", **settings
    )
    with pytest.raises(CriError, match="CAP_SYS_ADMIN"):
        pod.start(
            "/bin/touch", "/w/ran", security={"capabilities": {"add": ["SYS_ADMIN"]}}, **settings
        )
    pod.stop()
    events = story(agent, "brief")

    assert result.stdout == "0,1,1,0,1,126,\n"
    made = [(agent.workspace / name).exists() for name in ("new", "hooks/new", "ran")]
    assert made == [True, False, False]
    first = of_type(events, "exec")[0]
    assert (first["path"], first["argv"][-1]) == ("/bin/sh", "[redacted]")
    assert [e["action"] for e in of_type(events, "agent")] == ["container", "refuse"]
    assert events[-1]["reason"] == "exit"
    assert agent.cli_json("pod", "tombstones") == []


def test_a_symlink_does_not_lead_a_volume_past_its_rule(agent, cri, machine):
    govern(agent, cri, agents="files: {deny: [/w/near/key, /w/far/key], read_only: [/w/all]}")
    machine.sh("ln -s /near near; ln -s /dev/far far", cwd=agent.workspace)
    volume = machine.make_folder()
    machine.sh("echo hunter2 >key; echo plain >other", cwd=volume)
    pod = cri.run_pod("linked", "agents")

    def read(place):
        mounts = {"/w": agent.workspace, place: volume}
        return pod.run("cat", f"{place}/other", f"{place}/key", mounts=mounts).stdout

    assert read("/w/near") == "plain\n"
    with pytest.raises(CriError, match="a symlink leads the volume at /w/far out"):
        read("/w/far")
    (agent.workspace / "all").symlink_to("/")
    with pytest.raises(CriError, match="/w/all cannot cover the whole root"):
        read("/w/near")


def test_a_module_call_kills_a_governed_pod_and_the_siem_learns_which(agent, cri):
    def watchers():
        return list(agent.state_dir.glob("bpf/*/notice_module_call_link_*"))

    sink = {"name": "siem", "type": "file", "format": "ocsf", "path": f"{agent.folder}/ocsf"}
    govern(agent, cri, f"sinks: [{json.dumps(sink)}]", agents="")
    script = ("/bin/sh", "-c", "/bin/busybox rmmod no_such_module; echo survived")
    first, pod = cri.run_pod("first", "agents"), cri.run_pod("loader", "agents")
    assert cri.run_pod("free").run(*script).stdout == "survived\n"
    assert len(watchers()) == 2
    first.remove()  # it made the link, which has to outlast it
    wait_for(lambda: len(watchers()) == 1, "the first pod's end")
    with suppress(CriError):
        pod.start(*script, security={"seccomp": {"kind": 0}})  # the runtime's default profile

    events = story(agent, "loader")
    [call], [kill], [stop] = (of_type(events, kind) for kind in ("module", "kill", "stop"))
    assert (call["operation"], kill["reason"]) == ("delete_module", "module")
    wait_for(lambda: not watchers(), "the host's calls to go untraced")

    def shipped():
        path = agent.folder / "ocsf"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return {event["metadata"]["uid"]: event for event in map(json.loads, lines)}

    wait_for(lambda: stop["id"] in shipped(), "the sink", pause=0.1)
    for event in shipped()[kill["id"]], shipped()[stop["id"]]:
        container = event["device"]["container"]
        assert (container["name"], container["pod_uuid"]) == ("loader", pod.uid)
        assert (container["image"]["name"], event["unmapped"]["namespace"]) == (IMAGE, "agents")
        assert judges.ocsf_faults(event) == []


def test_a_policy_that_needs_more_than_the_runtime_gives_is_refused(agent, cri):
    govern(agent, cri, wary="trust: agent", strict="require: [bpf-lsm]", timed="limits: {time: 1s}")
    with pytest.raises(CriError, match=r"trust: agent.*shares the host's kernel"):
        cri.run_pod("a", "wary", "kata-qemu")  # by its name alone
    with pytest.raises(CriError, match="requires bpf-lsm, and the host does not see inside"):
        cri.run_pod("b", "strict", "runsc")
    assert [e["action"] for e in events_of(agent, "a") + events_of(agent, "b")] == ["refuse"] * 2

    with suppress(CriError):  # on a slow host its time is up before it has started
        cri.run_pod("c", "timed")
    assert story(agent, "c")[-1]["reason"] == "time"
    wait_for(lambda: not cri.pod_ids(), "the pod to be removed", pause=0.1)


def test_a_pod_gets_no_broker_and_no_service(agent, cri):
    govern(
        agent,
        cri,
        agents="egress: {allow: {name: a.example, broker: {}}}",
        clients="egress: {allow: {name: a.sandbox.internal, ports: 80}}",
        servers="ingress: {services: {name: a, port: 80, clients: same_tenant}}",
    )
    for namespace in "clients", "servers":
        with pytest.raises(CriError, match="a pod can neither serve nor use"):
            cri.run_pod(namespace, namespace)
    with pytest.raises(CriError, match="needs the credential broker, which a pod cannot"):
        cri.run_pod("a", "agents")


def test_a_pod_borrows_no_gpu(agent, cri):
    govern(agent, cri, agents="gpu: {count: 1}")
    with pytest.raises(CriError, match="lends no GPU to a pod"):
        cri.run_pod("a", "agents")


def test_pods_outlive_their_agent_and_not_their_supervisor(agent, cri, internet, machine):
    govern(agent, cri, agents=EGRESS)
    pods = {name: cri.run_pod(name, "agents") for name in ("leaky", "kept", "orphan")}
    containers = {name: pod.start() for name, pod in pods.items()}
    sandboxes = {entry["in_pod"]["pod"]: entry for entry in listed(agent)}
    machine.signal(pid := agent_pid(agent), signal.SIGKILL)
    wait_until_ended(pid)

    assert containers["kept"].exec(*send(ECHO, "one")).stdout == "one\n"
    with suppress(CriError):
        containers["leaky"].exec(*send(OTHER_ECHO, "secret"))
    wait_until_gone(pods["leaky"])
    with pytest.raises(CriError, match="agent"):
        pods["kept"].start("/bin/true")
    machine.signal(sandboxes["orphan"]["supervisor_pid"], signal.SIGKILL)

    agent.start()
    assert story(agent, "leaky")[-1]["reason"] == "violation"
    assert story(agent, "orphan")[-1]["reason"] == "orphaned"
    wait_until_gone(pods["orphan"])
    assert pods["kept"].run(*send(ECHO, "two")).stdout == "two\n"
    wider = agent.policy_file(EGRESS.replace(ECHO, OTHER_ECHO))
    agent.cli("policy", "apply", wider, "--sandbox", sandboxes["kept"]["sandbox"]).check()
    assert containers["kept"].exec(*send(OTHER_ECHO, "three")).stdout == "three\n"
    assert internet.seen().bytes_to(OTHER_ECHO) == b"three\n"

    agent.cli("kill", "--tenant", "agents").check()
    assert pods["kept"].state == "gone"
    assert story(agent, "kept")[-1]["reason"] == "operator"
    stones = agent.cli_json("pod", "tombstones")
    assert [stone["pod"] for stone in stones] == ["leaky", "kept"]


def test_a_pod_that_should_be_governed_and_is_not_is_stopped(agent, cri):
    early, free = cri.run_pod("early", "agents"), cri.run_pod("free", "default")
    govern(agent, cri, agents="")
    wait_until_gone(early)

    [event] = events_of(agent, "early")
    assert (event["action"], event["tenant"], event["sandbox"]) == ("ungoverned", "agents", "")
    assert free.state == "ready"


def test_a_label_reaches_the_pods_that_run_already(agent, cri, machine):
    with closing(StandIn(machine)) as server:
        pods = {}
        for name in "late", "free":
            server.create(make("Namespace", name))
            item = server.create(make("Pod", name, name, spec={"nodeName": "n"}))
            pods[name] = cri.run_pod(name, name, uid=item["metadata"]["uid"])
        (token := agent.folder / "token").write_text(server.token)
        cluster = {"server": f"https://127.0.0.1:{server.port}", "ca_file": str(server.ca)}
        cluster |= {"token_file": str(token), "node": "n", "timeout": "60s", "cache_for": "1s"}
        rules = [{"tenant_from_label": TENANT, "policy": str(agent.policy_file(""))}]
        settings = {"cri": str(cri.socket), "rules": rules, "kubernetes": cluster}
        agent.start(f"spare_slots: 0\npods: {json.dumps(settings)}")
        wait_for((agent.state_dir / "namespaces/late").exists, "the first survey", pause=0.1)

        server.call("PATCH", "/api/v1/namespaces/late", {"metadata": {"labels": {TENANT: "acme"}}})
        wait_until_gone(pods["late"])
        assert [(e["action"], e["tenant"]) for e in events_of(agent, "late")] == [
            ("ungoverned", "acme")
        ]
        assert pods["free"].state == "ready"


def test_a_pod_ends_with_a_lost_link_or_an_unannounced_container(agent, cri, machine):
    govern(agent, cri, agents="")
    unlinked, unhooked = cri.run_pod("unlinked", "agents"), cri.run_pod("unhooked", "agents")
    unlinked.start()
    machine.run("nsenter", f"--net={unlinked.netns}", "ip", "link", "delete", "eth0").check()
    assert "link was deleted" in story(agent, "unlinked")[-1]["error"]

    cri.containerd.plugin.unlink()
    cri.containerd.plugin.symlink_to("/bin/true")
    with suppress(CriError):
        unhooked.start("/bin/touch", "/w/ran", mounts={"/w": agent.workspace})
    cri.govern(agent)
    assert "no hook announced it" in story(agent, "unhooked")[-1]["error"]
    assert not (agent.workspace / "ran").exists()
    assert (unlinked.state, unhooked.state) == ("gone", "gone")
    assert agent.cli_json("pod", "tombstones") == []
