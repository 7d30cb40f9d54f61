# SPDX-License-Identifier: Apache-2.0
"""What the real helm makes of the chart, judged by the program that is to run with it."""

import json
import re

import pytest
import yaml

from fleets import Operator
from rig import SOURCE
from rig.kubernetes import CHART, TENANT, cluster_certificate, find_program
from rig.kubernetes.node import HOST_PID, PROGRAM

pytestmark = pytest.mark.optional_program

BLANKS = {
    "@NODE_NAME@": "node-1",
    "@NODE_ADDRESS@": "127.0.0.1",
    "@KUBERNETES_SERVICE_HOST@": "127.0.0.1",
    "@KUBERNETES_SERVICE_PORT@": "1",
}


@pytest.fixture
def template(machine):
    if not (helm := find_program("helm")):
        pytest.skip("no helm")
    argv = helm, "template", "guard", CHART, "--namespace=security", "--values=-"
    env = {"HOME": str(machine.make_folder())}
    return lambda values: machine.run(*argv, env=env, stdin=json.dumps(values))


def by_kind(rendered):
    kinds = {}
    for item in filter(None, yaml.load_all(rendered.check().stdout, yaml.CSafeLoader)):
        kinds.setdefault(item["kind"], {})[item["metadata"]["name"]] = item
    return kinds


def test_the_manuals_values_give_a_node_that_governs(agent, machine, template):
    [example] = re.findall(r"```yaml\n(.*?)```", (SOURCE / "docs/kubernetes.md").read_text(), re.S)
    values = yaml.safe_load(example.replace("PUBLIC-KEY", Operator(agent).public))
    values["ceiling"] = {"version": 1, "permit": {"any_public_name": True}}
    kinds = by_kind(template(values))

    folder = machine.make_folder()
    files = kinds["ConfigMap"]["guard-corpoclaw"]["data"]
    files |= {"kafka-password": "a", "cluster-token": "a"}
    files["cluster-ca"] = cluster_certificate(machine)[0].read_text()
    (folder / "node").mkdir()
    for name, text in files.items():
        for blank, word in (BLANKS | {"/etc/corpoclaw": str(folder)}).items():
            text = text.replace(blank, word)
        path = folder / name if name == "agent.yaml" else folder / "node" / name
        path.write_text(text)
        path.chmod(0o600)

    def ask(namespace, tenant, *more):
        pod = "--namespace", namespace, "--namespace-label", f"{TENANT}={tenant}", *more
        result = agent.cli("tenant", "--json", "--config", folder / "agent.yaml", *pod)
        return json.loads(result.stdout or result.check())

    grant = "corpoclaw.io/grant={version: 1, egress: {allow: {name: other.example.com}}}"
    assert (ask("web", "docs")["outcome"], ask("web", "docs")["cuts"]) == ("governed", [])
    assert "other.example.com" in str(ask("web", "docs", "--annotation", grant)["cuts"])
    assert ask("web", "payments")["tenant_policy"] == "bundle:payments"
    assert ask("web", "stranger")["outcome"] == "refused"
    assert {ask(name, "docs")["outcome"] for name in ("kube-system", "security")} == {
        "not governed"
    }

    # Without a host to enter, it stops once it has taken its options.
    [container] = kinds["DaemonSet"]["guard-corpoclaw"]["spec"]["template"]["spec"]["containers"]
    program, *words = container["command"] + container["args"]
    assert program == PROGRAM and HOST_PID in machine.run(machine.corpoclaw, *words).stderr

    classes = {name: item["scheduling"] for name, item in kinds["RuntimeClass"].items()}
    assert {name: rule["nodeSelector"] for name, rule in classes.items()} == {
        "agents": {},
        "agents-payments": {TENANT: "payments"},
    }
    bound = {
        item["spec"]["policyName"] for item in kinds["ValidatingAdmissionPolicyBinding"].values()
    }
    assert bound == set(kinds["ValidatingAdmissionPolicy"]) and len(bound) == 5
    rules = kinds["ClusterRole"]["guard-corpoclaw"]["rules"]
    writes = {(r["resources"][0], verb) for r in rules for verb in r["verbs"] if verb != "get"}
    assert writes == {("pods", "delete"), ("nodes", "patch"), ("events", "create")}


def test_without_admission_a_nodes_token_is_still_confined(template):
    kinds = by_kind(template({"admission": {"enabled": False}}))
    [binding] = kinds["ValidatingAdmissionPolicyBinding"].values()
    wanted = {"policyName": "guard-corpoclaw-own-node", "validationActions": ["Deny"]}
    assert binding["spec"] == wanted


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"tenant": {}}, "tenant"),
        ({"tenants": {"a": {}}}, "policy"),
        ({"files": {"cluster-token": "a"}}, "cluster-token"),
        ({"bundle": {"configMap": "policies"}}, "bundle keygen"),
        ({"ceiling": ""}, "ceiling"),
    ],
)
def test_bad_values_are_refused(template, values, why):
    result = template(values)
    assert (result.status, why in result.stderr) == (1, True), result
