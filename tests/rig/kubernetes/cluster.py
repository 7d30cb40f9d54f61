# SPDX-License-Identifier: Apache-2.0
"""The real etcd, API server, scheduler and a few controllers. No kubelet runs."""

import http.client
import json
import ssl
import subprocess
from contextlib import closing
from typing import Any

from rig.kubernetes import CHART, Object, cluster_certificate, find_program, path_of
from rig.machine import Machine, Result, Word, wait_for

PROGRAMS = ("etcd", "helm", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
CONTROLLERS = (
    "daemonset,job,serviceaccount,root-ca-cert-publisher,"
    "validatingadmissionpolicy-status-controller"
)
ADMIN, EDITOR = "admin-token", "editor-token"
TOKENS = f"{ADMIN},admin,1,system:masters\n{EDITOR},editor,2\n"


def missing_programs() -> list[str]:
    return [name for name in PROGRAMS if not find_program(name)]


class Cluster:
    port = 6443  # in the rig's own network

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.folder = folder = machine.make_folder()
        self.ca, key = cluster_certificate(machine)
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._config = folder / "kubeconfig"
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.ca)}
        config = {
            "clusters": [{"name": "rig", "cluster": server}],
            "users": [{"name": "rig", "user": {"token": ADMIN}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
            "current-context": "rig",
        }
        self._config.write_text(json.dumps(config))
        self._config.chmod(0o600)
        (folder / "tokens").write_text(TOKENS)

        self._start("etcd", "--data-dir=data", "--unsafe-no-fsync")
        self._start(
            "kube-apiserver",
            *("--etcd-servers=http://127.0.0.1:2379", f"--secure-port={self.port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *(f"--tls-cert-file={self.ca}", f"--tls-private-key-file={key}"),
            *(f"--service-account-key-file={self.ca}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=https://cluster.example.com", "--token-auth-file=tokens"),
            *("--authorization-mode=RBAC", "--allow-privileged"),
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for(self._serves, "the API server", timeout=300, pause=0.5)
        client = (f"--kubeconfig={self._config}", "--leader-elect=false", "--secure-port=0")
        self._start("kube-scheduler", *client)
        self._start(
            "kube-controller-manager",
            *client,
            f"--controllers={CONTROLLERS}",
            f"--root-ca-file={self.ca}",
        )

    def _start(self, name: str, *options: str) -> None:
        with (self.folder / f"{name}.log").open("wb") as log:
            streams: Any = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            argv, env = [str(find_program(name)), *options], self.machine.environment()
            self._processes.append(subprocess.Popen(argv, cwd=self.folder, env=env, **streams))

    def _serves(self) -> bool:
        for process in self._processes:
            assert process.poll() is None, [p.read_text()[-999:] for p in self.folder.glob("*.log")]
        try:
            return self.call("GET", "/api/v1/namespaces/kube-system")[0] == 200
        except OSError:
            return False

    def call(
        self, method: str, path: str, body: Object | None = None, token: str = ADMIN
    ) -> tuple[int, Object]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        link = http.client.HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=120)
        with closing(link):
            link.request(method, path, None if body is None else json.dumps(body), headers)
            answer = link.getresponse()
            return answer.status, json.load(answer)

    def must(self, method: str, path: str, body: Object | None = None) -> Object:
        status, answer = self.call(method, path, body)
        assert status < 300, answer
        return answer

    def create(self, item: Object) -> Object:
        namespace = item["metadata"].get("namespace", "")
        made = self.must("POST", path_of(item["kind"], "", namespace), item)
        if item["kind"] == "Namespace":
            name = item["metadata"]["name"]
            wait_for(lambda: "code" not in self.get("ServiceAccount", "default", name), name)
        return made

    def get(self, kind: str, name: str = "", namespace: str = "") -> Object:
        return self.call("GET", path_of(kind, name, namespace))[1]

    def token_of(self, pod: Object) -> str:
        """The one that a kubelet would get for it."""
        names = pod["metadata"]
        bound = {"apiVersion": "v1", "kind": "Pod", "name": names["name"], "uid": names["uid"]}
        account = path_of("ServiceAccount", pod["spec"]["serviceAccountName"], names["namespace"])
        answer = self.must("POST", f"{account}/token", {"spec": {"boundObjectRef": bound}})
        return str(answer["status"]["token"])

    def helm(self, *arguments: Word, values: Object | None = None) -> Result:
        env = {"KUBECONFIG": str(self._config), "HOME": str(self.folder)}
        chart: list[Word] = [] if values is None else [CHART, "--values=-"]
        argv = [str(find_program("helm")), *arguments, *chart]
        return self.machine.run(*argv, env=env, stdin=json.dumps(values), timeout=600)

    def close(self) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()
