# SPDX-License-Identifier: Apache-2.0
"""test_node.py's story with helm, the API server, the chart's pods and the image."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from rig.kubernetes import make, path_of
from rig.kubernetes.cluster import Cluster, missing_programs
from rig.kubernetes.node import Node
from rig.machine import wait_for
from sites import NODE, POLICY, Site, check_life

pytestmark = pytest.mark.optional_program

HOME = "security"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
PASSWORD = "aHVudGVyMg=="


class WithHelm(Site):
    home = HOME

    def __init__(self, machine, server, node, layout):
        super().__init__(machine, server, node)
        self.pod = None
        archive = machine.make_folder() / "image.tar"
        machine.run("tar", "-cf", archive, "-C", layout, ".").check()
        ctr = "ctr", "-a", node.socket, "-n", "k8s.io", "images", "import"
        machine.run(*ctr, "--base-name", "registry.example.com/corpoclaw", archive).check()
        room = {"status": {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "99"}}}
        server.must("PATCH", path_of("Node", NODE) + "/status", room)
        server.create(make("Namespace", HOME))
        server.create(make("ConfigMap", "policies", HOME))
        server.create(make("Secret", "kafka", HOME, data={"password": PASSWORD}))

    def place(self, pod):
        """By way of admission and the scheduler."""
        names = self.server.create(pod)["metadata"]
        return self.scheduled(names["namespace"], lambda p: p["metadata"]["uid"] == names["uid"])

    def scheduled(self, namespace, wanted):
        def find():
            pods = self.server.get("Pod", "", namespace)["items"]
            return next((p for p in pods if p["spec"].get("nodeName") and wanted(p)), None)

        return wait_for(find, "the scheduler", pause=0.2)

    def configure(self, ceiling):
        bundle = {"data": {"bundle": (self.fleet / "bundle").read_text()}}
        self.server.must("PATCH", path_of("ConfigMap", "policies", HOME), bundle)
        values = {
            "tenants": {"acme": {"policy": "bundle:acme"}},
            "ceiling": ceiling,
            "bundle": {"configMap": "policies"},
            "secretFiles": {"kafka-password": {"secret": "kafka", "key": "password"}},
            "agent": self.agent_settings,
            "containerd": {
                "config": str(self.node.config),
                "restartCommand": [str(self.node.restart)],
            },
            "daemonSet": {"interval": "1s"},
        }
        self.server.helm("upgrade", "--install", "guard", "-n", HOME, values=values).check()
        if self.pod:
            self.project()

    def project(self):
        files = {}
        [volume] = (volume for volume in self.pod["spec"]["volumes"] if "projected" in volume)
        for source in volume["projected"]["sources"]:
            [(kind, what)] = source.items()
            if kind == "serviceAccountToken":
                files[what["path"]] = self.server.token_of(self.pod)
                continue
            data = self.server.get(kind, what["name"], HOME)["data"]
            files |= {i["path"]: data[i["key"]] for i in what["items"]} if "items" in what else data
        self.node.project(files)

    def deploy(self, release=None):
        if not release:
            self.configure(POLICY)
        self.pod = self.scheduled(HOME, lambda pod: pod["spec"].get("hostPID"))
        self.project()
        [container] = self.pod["spec"]["containers"]
        assert self.pod["spec"]["hostNetwork"] and container["securityContext"]["privileged"]
        leaving = self.pod["metadata"].get("annotations", {}).get("corpoclaw.io/uninstall", "")
        fields = {
            "spec.nodeName": NODE,
            "status.hostIP": "127.0.0.1",
            "metadata.annotations['corpoclaw.io/uninstall']": leaving,
        }
        env = {
            entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            for entry in container["env"]
        }
        command = container["command"] + container["args"]
        self.start(command, env, image=container["image"], host_usr=False)

    def wait_until(self, *words):
        status = super().wait_until(*words)
        [container] = self.pod["spec"]["containers"]
        probes = (
            container[f"{kind}Probe"]["exec"]["command"] for kind in ("liveness", "readiness")
        )
        assert [self.keeper.exec(*probe).status for probe in probes] == [0, not status["ready"]]
        self.set_status(self.pod, "Running", status["ready"])
        return status

    def set_status(self, pod, phase, ready):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        path = path_of("Pod", pod["metadata"]["name"], HOME)
        self.server.must("PATCH", f"{path}/status", {"status": status})

    def stop(self):
        super().stop()
        path = path_of("Pod", self.pod["metadata"]["name"], HOME)
        self.server.call("DELETE", path, {"gracePeriodSeconds": 0})

    def begin_uninstall(self):
        self.check_that_the_host_lends_no_library()
        self.uninstall = ThreadPoolExecutor().submit(
            self.server.helm, "uninstall", "guard", "-n", HOME
        )
        self.job = self.scheduled(HOME, lambda pod: "job-name" in pod["metadata"]["labels"])
        [container] = self.job["spec"]["containers"]
        account = self.machine.make_folder()
        (account / "ca.crt").write_text(self.server.ca.read_text())
        (account / "token").write_text(self.server.token_of(self.job))
        self.retire = self.node.cri.run_pod("retire", HOME, host_network=True).start(
            *container["command"],
            *container["args"],
            image=container["image"],
            host_usr=False,
            env=self.env,
            mounts={ACCOUNT: account},
            security={"capabilities": container["securityContext"]["capabilities"]},
        )
        uid = self.pod["metadata"]["uid"]
        self.scheduled(
            HOME, lambda p: p["metadata"]["uid"] == uid and "deletionTimestamp" in p["metadata"]
        )
        self.stop()
        self.deploy("leaving")

    def end_uninstall(self):
        assert "1 node(s) to go" in self.retire.wait().check().stderr
        self.set_status(self.job, "Succeeded", False)
        self.uninstall.result().check()
        self.stop()
        for kind in "ValidatingAdmissionPolicy", "DaemonSet", "Job":
            assert self.server.get(kind)["items"] == []

    def check_that_the_host_lends_no_library(self):
        assert self.node.path("/etc/corpoclaw/node/kafka-password").read_text() == PASSWORD
        cgroup = next(Path("/sys/fs/cgroup").glob("**/corpoclaw-node/cgroup.procs"))
        maps = [Path(f"/proc/{pid}/maps") for pid in cgroup.read_text().split()]
        lines = self.machine.run("cat", *maps).stdout.splitlines()
        code = {line.split()[-1] for line in lines if " r-xp " in line and "/" in line}
        assert code and all(path.startswith("/opt/corpoclaw/") for path in code), code


def test_install_label_upgrade_and_uninstall(machine, world, request):
    if missing := missing_programs():
        pytest.skip(f"not on PATH: {missing}")
    layout = request.getfixturevalue("image_layout")
    with closing(Cluster(machine)) as cluster, closing(Node(machine)) as node:
        check_life(WithHelm(machine, cluster, node, layout), world)
