# SPDX-License-Identifier: Apache-2.0
"""The client of the API server, and checks of it that hold for a stand-in and for the real one."""

import json

from rig import BUILD
from rig.kubernetes import make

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
