# SPDX-License-Identifier: Apache-2.0
"""The chart on a real API server: what its account may do, and what its policies admit."""

import pytest
import yaml

from kube_client import Client, check_facts, check_reports
from rig.kubernetes import READY, START_TAINT, TENANT, make, path_of
from rig.kubernetes.cluster import EDITOR, Cluster, missing_programs
from rig.kubernetes.stand_in import merged
from rig.machine import wait_for

pytestmark = pytest.mark.optional_program

VALUES = {
    "tenants": {"pay": {"policy": "offline", "nodePool": True}, "web": {"policy": "offline"}},
    "runtimeClasses": [{"name": "agents", "handler": "kata-clh", "overhead": {"memory": "1Mi"}}],
}
CONTAINER = {"name": "main", "image": "registry.example.com/agent:1"}
ROOM = {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "99"}}
POOL_TAINT = {"key": TENANT, "value": "pay", "effect": "NoSchedule"}
KATA = "io.katacontainers.config."
DRY = "?dryRun=All"


def pod(namespace="web", name="pod", annotations=None, container=None, **spec):
    spec = {"runtimeClassName": "agents", "containers": [CONTAINER | (container or {})], **spec}
    return make("Pod", name, namespace, annotations=annotations or {}, spec=spec)


def refusal(cluster, method, path, body=None, **options):
    """The server's words, or nothing if it would take the request."""
    status, answer = cluster.call(method, path + DRY * (method != "GET"), body, **options)
    return answer["message"] if status >= 300 else ""


def try_pod(cluster, item):
    return refusal(cluster, "POST", path_of("Pod", "", item["metadata"]["namespace"]), item)


def add_node(cluster, name, labels, taints=()):
    labels = {"kubernetes.io/os": "linux", **labels}
    cluster.create(make("Node", name, labels=labels, spec={"taints": list(taints)}, status=ROOM))


def keeper_on(cluster, node):
    def find():
        pods = cluster.get("Pod", "", "corpoclaw")["items"]
        return next((p for p in pods if p["spec"].get("nodeName") == node), None)

    return wait_for(find, "the DaemonSet's pod")


@pytest.fixture(scope="module")
def cluster(machine):
    if missing := missing_programs():
        pytest.skip(f"not on PATH: {missing}")
    cluster = Cluster(machine)
    try:
        for name in "corpoclaw", "plain", "web", "pay":
            labels = {TENANT: name} if name in VALUES["tenants"] else {}
            cluster.create(make("Namespace", name, labels=labels))
        for name in "plain", "kata-by-name":
            cluster.create(make("RuntimeClass", name, handler="runc"))
        add_node(cluster, "shared", {READY: "true"})
        add_node(cluster, "pooled", {READY: "true", TENANT: "pay"}, [POOL_TAINT])
        add_node(cluster, "new", {"new": "yes"})
        add_node(cluster, "tainted", {}, [START_TAINT, POOL_TAINT])
        cluster.create(pod(name="early", runtimeClassName=None, nodeName="shared", hostPID=True))
        dns = {"clusterIP": "10.96.0.10", "ports": [{"port": 53}]}
        cluster.create(make("Service", "kube-dns", "kube-system", spec=dns))
        cluster.helm("install", "corpoclaw", "-n", "corpoclaw", values=VALUES).check()
        wait_for(lambda: try_pod(cluster, pod(runtimeClassName="plain")), "the policies")
        yield cluster
    finally:
        cluster.close()


def test_the_agent_is_told_of_the_clusters_dns_and_our_namespace(cluster):
    settings = cluster.get("ConfigMap", "corpoclaw", "corpoclaw")["data"]["agent.yaml"]
    pods = yaml.safe_load(settings)["pods"]
    assert pods["cluster_dns"] == "10.96.0.10"
    assert pods["kubernetes"]["exempt_namespaces"] == ["kube-system", "corpoclaw"]


def test_the_policies_pass_the_servers_type_check(cluster):
    def checked():
        items = cluster.get("ValidatingAdmissionPolicy")["items"]
        return all("typeChecking" in item["status"] for item in items) and items

    policies = wait_for(checked, "the type check")
    assert [item["status"]["typeChecking"] for item in policies] == [{}] * 5


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"runtimeClassName": None}, "needs a runtimeClassName"),
        ({"runtimeClassName": "kata-by-name"}, "the handler runc"),
        ({"hostNetwork": True}, "hostNetwork"),
        ({"hostPID": True}, "hostPID"),
        ({"hostIPC": True}, "hostIPC"),
        ({"nodeName": "new"}, "nodeName"),
        ({"container": {"securityContext": {"privileged": True}}}, "privileged"),
        (
            {
                "initContainers": [
                    CONTAINER | {"name": "i", "securityContext": {"privileged": True}}
                ]
            },
            "privileged",
        ),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, "hostPath"),
        ({"volumes": [{"name": "v", "nfs": {"server": "a.example", "path": "/"}}]}, "a server"),
        ({"container": {"livenessProbe": {"tcpSocket": {"port": 1, "host": "a.example"}}}}, "host"),
        ({"container": {"lifecycle": {"preStop": {"httpGet": {"port": 1, "host": "a"}}}}}, "host"),
        ({"annotations": {KATA + "hypervisor.virtio_fs_extra_args": "[]"}}, "virtio_fs_extra_args"),
        ({"annotations": {KATA + "hypervisor.kernel_params": "a"}}, "kernel_params"),
        ({"annotations": {KATA + "runtime.disable_new_netns": "true"}}, "disable_new_netns"),
        ({"annotations": {"dev.gvisor.flag.network": "host"}}, "dev.gvisor"),
        ({"annotations": {"k8s.v1.cni.cncf.io/networks": "second"}}, "networks"),
        ({"runtimeClassName": "agents-pay"}, "another tenant's nodes"),
        ({"nodeSelector": {TENANT: "pay"}}, "another tenant's nodes"),
        ({"tolerations": [{"operator": "Exists"}]}, "another tenant's nodes"),
        ({"tolerations": [POOL_TAINT]}, "another tenant's nodes"),
    ],
)
def test_a_way_round_is_refused_only_in_a_labelled_namespace(cluster, change, why):
    assert why in try_pod(cluster, pod("web", **change))
    assert try_pod(cluster, pod("plain", **change)) == ""


def test_an_honest_pod_is_admitted(cluster):
    honest = pod(
        annotations={KATA + "hypervisor.default_memory": "512", "example.com/note": "a"},
        container={"readinessProbe": {"httpGet": {"port": 80}}, "securityContext": {}},
        volumes=[{"name": "a", "emptyDir": {}}, {"name": "b", "secret": {"secretName": "b"}}],
        hostNetwork=False,
    )
    assert try_pod(cluster, honest) == ""


def test_an_update_is_judged_by_what_it_changes(cluster):
    path = path_of("Pod", "early", "web")
    bad = {"metadata": {"annotations": {KATA + "hypervisor.kernel_params": "a"}}}

    def debug(privileged):
        added = CONTAINER | {"name": "debug", "securityContext": {"privileged": privileged}}
        body = {"spec": {"ephemeralContainers": [added]}}
        return refusal(cluster, "PATCH", f"{path}/ephemeralcontainers", body)

    assert refusal(cluster, "PATCH", path, {"metadata": {"labels": {"a": "b"}}}) == ""
    assert refusal(cluster, "PATCH", f"{path}/status", {"status": {"phase": "Running"}}) == ""
    assert "kernel_params" in refusal(cluster, "PATCH", path, bad)
    assert "kernel_params" in refusal(cluster, "PATCH", f"{path}/status", bad)
    assert (debug(False), "privileged" in debug(True)) == ("", True)


def test_the_scheduler_keeps_tenants_to_their_nodes(cluster):
    def node_of(namespace, name):
        return cluster.get("Pod", name, namespace)["spec"].get("nodeName")

    def conditions():
        return str(cluster.get("Pod", "waits", "web")["status"])

    assert "has a node pool" in try_pod(cluster, pod("pay"))
    cluster.create(pod("pay", runtimeClassName="agents-pay"))
    assert wait_for(lambda: node_of("pay", "pod"), "the pod's node") == "pooled"

    cluster.create(pod("web", "waits", nodeSelector={"new": "yes"}))
    cluster.create(pod("plain", "waits", nodeSelector={"new": "yes"}))
    assert wait_for(lambda: node_of("plain", "waits"), "the pod's node") == "new"
    wait_for(lambda: "CorpoClaw is not ready on the node new" in conditions(), "the refusal")
    cluster.must("PATCH", path_of("Node", "new"), {"metadata": {"labels": {READY: "true"}}})
    assert wait_for(lambda: node_of("web", "waits"), "the pod's node") == "new"


def test_only_an_assigner_changes_the_tenant_label(cluster):
    def grant(role):
        subjects = [{"kind": "User", "name": "editor"}]
        reference = {"kind": "ClusterRole", "name": role}
        binding = make("ClusterRoleBinding", f"e-{role}", roleRef=reference, subjects=subjects)
        cluster.must("POST", f"{rbac}/clusterrolebindings", binding)

    def label(kind, name, labels):
        body = {"metadata": {"labels": labels}}
        return refusal(cluster, "PATCH", path_of(kind, name), body, token=EDITOR)

    def create(labels):
        body = make("Namespace", "own", labels=labels)
        return refusal(cluster, "POST", path_of("Namespace"), body, token=EDITOR)

    def changes():
        return [
            label("Namespace", "web", {TENANT: None}),
            label("Namespace", "web", {TENANT: "pay"}),
            label("Node", "shared", {TENANT: "pay"}),
            create({TENANT: "pay"}),
        ]

    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": [""], "resources": ["namespaces", "nodes"], "verbs": ["*"]}
    cluster.must("POST", f"{rbac}/clusterroles", make("ClusterRole", "editor", rules=[rule]))
    grant("editor")
    wait_for(lambda: not label("Namespace", "web", {"other": "label"}), "the role")
    assert create({}) == ""
    assert all("corpoclaw-assigner" in words for words in changes()), changes()
    grant("corpoclaw-assigner")
    wait_for(lambda: not any(changes()), "the role")


def test_a_nodes_token_does_its_job_and_no_more(cluster):
    def tries(method, path, body=None):
        return refusal(cluster, method, path, body, token=token)

    def event(host):
        about = {"kind": "Pod", "namespace": "plain", "name": "here"}
        source = {"component": "corpoclaw", "host": host}
        return make("Event", "event", involvedObject=about, source=source)

    own = keeper_on(cluster, "tainted")
    token, node = cluster.token_of(own), path_of("Node", "tainted")
    here, events = path_of("Pod", "here", "plain"), path_of("Event", "", "plain")
    cluster.create(pod("plain", "here", nodeName="tainted"))
    marks = {"labels": {READY: "true"}, "annotations": {"corpoclaw.io/bundle": "{}"}}
    ready = {"metadata": marks, "spec": {"taints": [POOL_TAINT]}}

    for path in node, here, path_of("Namespace", "web"), path_of("RuntimeClass", "agents"):
        assert tries("GET", path) == ""
    assert tries("PATCH", node, ready) == ""
    assert tries("DELETE", here) == ""
    assert tries("POST", events, event("tainted")) == ""

    assert "only its own node" in tries("PATCH", path_of("Node", "shared"), {"metadata": marks})
    assert "only pods of its own" in tries("DELETE", path_of("Pod", "early", "web"))
    assert "exempt" in tries("DELETE", path_of("Pod", own["metadata"]["name"], "corpoclaw"))
    assert "own name" in tries("POST", events, event("shared"))
    for more in (
        {"metadata": {"labels": {"zone": "b"}}},
        {"metadata": {"labels": {"kubernetes.io/os": None}}},
        {"metadata": {"annotations": {"a": "b"}}},
        {"metadata": {"finalizers": ["example.com/stay"]}},
        {"spec": {"unschedulable": True}},
        {"spec": {"taints": []}},
        {"spec": {"taints": [POOL_TAINT, {"key": "a", "effect": "NoExecute"}]}},
    ):
        assert "only its own label" in tries("PATCH", node, merged(ready, more) | more), more
    for call in (
        ("GET", path_of("Pod")),
        ("GET", path_of("Secret", "any", "corpoclaw")),
        ("GET", path_of("ConfigMap", "corpoclaw", "corpoclaw")),
        ("GET", f"{here}/log"),
        ("POST", path_of("Pod", "", "plain"), pod("plain")),
        ("PATCH", here, {}),
        ("PATCH", path_of("Namespace", "web"), {}),
        ("PATCH", f"{node}/status", {}),
        ("PATCH", path_of("DaemonSet", "corpoclaw", "corpoclaw"), {}),
        ("DELETE", node),
    ):
        assert "cannot" in tries(*call), call


def test_the_client_works_with_a_nodes_token(cluster, machine):
    add_node(cluster, "node-1", {})
    token = cluster.token_of(keeper_on(cluster, "node-1"))
    client = Client(machine, cluster, token, {"team": "blue"})
    check_facts(client)
    check_reports(client)
