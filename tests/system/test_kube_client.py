# SPDX-License-Identifier: Apache-2.0
"""The client of the API server, against a stand-in. test_helm.py runs `check_*` on the real one."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from processes import children_of
from rig import BUILD
from rig.kubernetes import TENANT, cluster_certificate, make
from rig.kubernetes.stand_in import StandIn
from rig.machine import wait_for

TOOL = BUILD / "tests/ask_cluster"
SPEC = {
    "nodeName": "node-1",
    "runtimeClassName": "fast",
    "initContainers": [{"name": "a", "image": "first"}],
    "containers": [
        {
            "name": "b",
            "image": "second",
            "ports": [{"name": "web", "containerPort": 8080}],
            "livenessProbe": {"httpGet": {"port": "web"}},
            "readinessProbe": {"tcpSocket": {"port": 8080}},
            "startupProbe": {"grpc": {"port": 9090}},
        }
    ],
}
OWNER = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "j", "uid": "o", "controller": True}


class Client:
    """It has a pod to ask about, in the namespace `asked`."""

    def __init__(self, machine, server, token, labels):
        self.machine, self.server, self.folder = machine, server, machine.make_folder()
        self.env = {"CORPOCLAW_CONFIG": f"{self.folder}/config", "CORPOCLAW_STATE_DIR": self.folder}
        self.token = self.folder / "token"
        self.token.write_text(f"\ufeff{token}\r\n")
        self.configure()
        server.create(make("Namespace", "asked", labels=labels))
        server.create(make("RuntimeClass", "fast", handler="kata-fc"))
        pod = make("Pod", "pod", "asked", labels={"app": "a"}, annotations={"b": "é"}, spec=SPEC)
        pod["metadata"]["ownerReferences"] = [OWNER]
        self.uid = server.create(pod)["metadata"]["uid"]

    def configure(self, **changes):
        settings = {
            "server": f"https://127.0.0.1:{self.server.port}",
            "ca_file": str(self.server.ca),
            "token_file": str(self.token),
            "node": "node-1",
            "timeout": "60s",
        }
        config = {"version": 1, "pods": {"kubernetes": settings | changes}}
        (self.folder / "config").write_text(json.dumps(config))

    def ask(self, namespace="asked", name="pod", uid=None):
        """The facts, and the complaint."""
        result = self.machine.run(TOOL, namespace, name, uid or self.uid, env=self.env)
        facts = json.loads(result.stdout)
        assert result.status == (0 if facts.get("from_cluster") else 1), result
        return facts, result.stderr

    def report(self, what, text, uid=None):
        return self.machine.run(TOOL, "asked", "pod", uid or self.uid, what, text, env=self.env)


def pairs(labels):
    return {label["key"]: label["value"] for label in labels}


def check_facts(client):
    facts, _ = client.ask()
    assert pairs(facts["namespace_labels"])["team"] == "blue"
    assert (pairs(facts["labels"]), pairs(facts["annotations"])) == ({"app": "a"}, {"b": "é"})
    assert (facts["runtime_class"], facts["owner_uid"]) == ("kata-fc", "o")
    assert (facts["images"], facts["probe_ports"]) == (["second", "first"], [9090, 8080])

    for change, why in ({"uid": "earlier"}, "another uid"), ({"name": "gone"}, "status 404"):
        facts, complaint = client.ask(**change)
        assert (why in complaint, facts["namespace_known"], facts.get("labels") or []) == (1, 1, [])


def check_reports(client):
    def grace():
        return client.server.get("Pod", "pod", "asked")["metadata"].get(
            "deletionGracePeriodSeconds"
        )

    client.report("warn", '"\x1b' + "é" * 600).check()
    [event] = client.server.get("Event", "", "asked")["items"]
    assert event["message"] == '"\\x1b' + "é" * 497
    assert (event["involvedObject"]["uid"], event["type"]) == (client.uid, "Warning")
    client.report("remove", "an earlier pod of that name", uid="earlier").check()
    assert grace() is None
    client.report("remove", "this one").check()
    assert grace() == 1


@pytest.fixture
def client(machine):
    with closing(StandIn(machine)) as server:
        yield Client(machine, server, server.token, {"team": "blue", TENANT: "acme"})


def test_a_pod_is_described_and_removed_by_its_uid(client):
    check_facts(client)
    client.server.faults = [(403, b"{}")]
    assert "status 403" in client.report("warn", "not taken").stderr
    check_reports(client)

    client.server.faults = [(403, b"{}")]
    client.report("remove", "not taken, and still removed").check()
    assert client.server.calls[-1] == "DELETE /api/v1/namespaces/asked/pods/pod"


def test_the_token_goes_only_to_the_clusters_own_server(client, machine):
    client.configure(ca_file=str(cluster_certificate(machine)[0]))
    assert "certificate" in client.ask()[1]
    with closing(StandIn(machine, "DNS:other.example.com")) as other:
        client.configure(ca_file=str(other.ca), server=f"https://127.0.0.1:{other.port}")
        assert "subject name" in client.ask()[1]
        assert other.calls == []
    client.configure()
    assert "cannot be the name" in client.ask(namespace="../nodes")[1]
    assert client.server.calls == []

    client.server.faults = [(302, b"")]
    assert "status 302" in client.ask()[1]
    assert len(client.server.calls) == 1


def test_a_bad_answer_is_no_fact(client):
    space = json.dumps(make("Namespace", "asked", labels={TENANT: 1})).encode()
    for faults, why in (
        ([(200, b"<html>")], "not JSON"),
        ([(200, b"[" * 100_000)], "not JSON"),
        ([(200, b" " * (5 << 20))], "over 4 MiB"),
        ([(200, space.replace(b"asked", b"other"))], "not the Namespace asked"),
        ([(200, space)], "'labels' has the wrong type"),
        ([(503, b'{"message": "busy\\u001b"}')] * 3, "busy\\x1b"),
    ):
        client.server.faults = faults
        facts, complaint = client.ask()
        assert (why in complaint, facts.get("namespace_known", False)) == (True, False), complaint
    client.server.faults = [(429, b"")]
    assert client.ask()[1] == ""


def test_a_silent_server_is_waited_for_without_privilege_and_not_for_ever(client):
    client.server.faults = [None]
    with subprocess.Popen(
        [TOOL, "asked", "pod", "a"], env=client.env, text=True, stdout=-1
    ) as tool:
        wait_for(lambda: client.server.calls, "the call")
        [child] = children_of(tool.pid)
        status = Path(f"/proc/{child}/status").read_text()
        tool.kill()
    assert "Seccomp:\t2" in status
    assert "CapEff:\t0000000000000000" in status
    assert f"Uid:\t{0x71000000 + int(child)}\t" in status

    client.server.faults = [None]
    client.configure(timeout="200ms")
    complaint = client.ask()[1].lower()
    assert "time" in complaint or "no answer" in complaint


def test_the_cache_stands_in_only_while_it_is_sound(client):
    def known():
        facts, complaint = client.ask()
        assert "status 401" in complaint
        return pairs(facts.get("namespace_labels", []))

    entry = client.folder / "namespaces/asked"
    assert client.ask()[1] == ""
    client.server.token = "second"
    assert known() == {"team": "blue", TENANT: "acme"}

    whole = entry.read_bytes()
    for damaged in whole[:-1], whole.replace(b"acme", b"ACME"), b"":
        entry.write_bytes(damaged)
        assert known() == {}
    entry.write_bytes(whole)
    client.configure(cache_for="1ms")
    assert known() == {}

    client.token.write_text("second")
    assert client.ask()[1] == ""
