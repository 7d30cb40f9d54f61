# SPDX-License-Identifier: Apache-2.0
"""What the DaemonSet runs, in a real container on a private host, from install to uninstall."""

import json
import subprocess
from contextlib import closing

import jsonschema
import yaml

from rig import BUILD
from rig.agent import KILLED
from rig.kubernetes import CHART, TENANT
from rig.kubernetes.node import HOST_PID, PROGRAM, Node
from rig.kubernetes.stand_in import StandIn
from rig.machine import wait_for
from sites import COPIES, POLICY, Site, check_life


class ByHand(Site):
    """Without helm. The container has this build at the image's path, and the host's libraries."""

    def configure(self, ceiling):
        cluster = {
            "server": "https://@KUBERNETES_SERVICE_HOST@:@KUBERNETES_SERVICE_PORT@",
            "ca_file": f"{COPIES}/cluster-ca",
            "token_file": f"{COPIES}/cluster-token",
            "node": "@NODE_NAME@",
            "exempt_namespaces": ["kube-system", self.home],
            "timeout": "60s",
        }
        base = self.agent_settings
        settings = base | {
            "version": 1,
            "tenants": [{"name": "acme", "policy": "bundle:acme"}],
            "pods": base["pods"] | {"kubernetes": cluster, "rules": {"tenant_from_label": TENANT}},
            "fleet": base["fleet"] | {"bundle": f"{COPIES}/bundle"},
            "ceiling": f"{COPIES}/ceiling.yaml",
        }
        settings["fleet"]["labels_file"] = f"{COPIES}/labels"
        self.node.project(
            {
                "agent.yaml": json.dumps(settings),
                "ceiling.yaml": json.dumps(ceiling),
                "bundle": (self.fleet / "bundle").read_text(),
                "cluster-ca": self.server.ca.read_text(),
                "cluster-token": self.server.token,
            }
        )

    def deploy(self, release="first", env=None):
        home = self.machine.make_folder()
        self.machine.sh(
            f"mkdir -p {release}/lib/corpoclaw; ln -s {release} current\n"
            f"cp -r {BUILD}/bin {release}\n"
            f"cp {BUILD}/lib/corpoclaw/corpoclaw-kube {release}/lib/corpoclaw",
            cwd=home,
        )
        options = f"--cni=--containerd={self.node.config}", f"--restart={self.node.restart}"
        command = [PROGRAM, "node", "run", "--from=/settings", "--interval=1s", *options]
        self.configure(POLICY)
        self.start(command, env or {}, {"/opt/corpoclaw": home})

    def stop(self):
        super().stop()
        self.server.token += "-again"  # it was bound to the pod

    def begin_uninstall(self):
        assert self.node.stop_keeper(self.keeper, seconds=0) == KILLED
        self.deploy("second", {"CORPOCLAW_UNINSTALL": "true"})

    def end_uninstall(self):
        self.stop()


def test_a_node_from_install_through_upgrade_to_uninstall(machine, world):
    with closing(StandIn(machine)) as server, closing(Node(machine)) as node:
        site, own = ByHand(machine, server, node), node.path("/etc/corpoclaw/agent.yaml")
        machine.write(own, "version: 1\n")
        site.deploy()
        assert site.keeper.wait().status == 2
        wait_for(lambda: "agent.yaml of its own" in site.keeper.output("stderr"), "the reason")
        node.stop_keeper(site.keeper)
        assert (own.read_text(), node.path("/opt/corpoclaw").exists()) == ("version: 1\n", False)
        own.unlink()
        check_life(site, world)


def test_no_host_is_entered_unless_it_is_named_and_has_our_network(machine):
    def enter(env):
        result = machine.run(machine.corpoclaw, "node", "exec", "--", "--version", env=env)
        return result.status, result.stdout + result.stderr

    def enter_new(*namespaces):
        argv = ["unshare", *namespaces, "sh", "-c", "echo; read end"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            return enter({HOST_PID: str(holder.pid)})

    for (status, said), why in (
        (enter({}), HOST_PID),
        (enter_new("--mount", "--net"), "needs hostNetwork"),
        (enter_new(), "same mounts"),
    ):
        assert (status, why in said) == (2, True), said


def test_the_chart_is_of_this_release_and_its_defaults_fit_its_schema(machine):
    chart, values = (yaml.safe_load((CHART / f"{n}.yaml").read_text()) for n in ("Chart", "values"))
    version = machine.run(machine.corpoclaw, "--version").stdout.split()[1]
    assert (chart["version"], chart["appVersion"]) == (version, version)
    jsonschema.validate(values, json.loads((CHART / "values.schema.json").read_text()))
