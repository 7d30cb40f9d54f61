# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw cni`, and the agent's watch over what it has set up."""

import json
import tomllib
from contextlib import ExitStack

import pytest

from background import listed
from cni_chain import configure, touch, traces
from rig.containerd.client import CriError
from rig.containerd.daemon import CRI, Containerd
from rig.containerd.kubelet import Cri
from rig.machine import wait_for

SANDBOX_ID = "io.kubernetes.cri.sandbox-id"
CHAIN = '{\n  "cniVersion": "1.0.0", "name": "pods",\n  "plugins": [\n    {"type": "ptp"}\n  ]\n}\n'
NEW_CRI = "plugins.'io.containerd.cri.v1.runtime'"


def cni(agent, *arguments, status=0):
    result = agent.cli("cni", *arguments, "--json")
    assert result.status == status, result
    return json.loads(result.stdout)


def contents(folder, *patterns):
    files = (path for pattern in patterns or ["**/*"] for path in folder.glob(pattern))
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files if path.is_file()}


def types(chain):
    return [plugin["type"] for plugin in json.loads(chain.read_text())["plugins"]]


def spec_of(pod):
    """What containerd makes of a container, without what differs between any two."""
    container = pod.create(name=f"spec{len(pod.containers)}")
    answer = pod.cri.call("ContainerStatus", id=container.id, verbose=True)
    text = answer.info["info"].replace(container.id, "ID").replace(container.log.stem, "NAME")
    return json.loads(text)["runtimeSpec"]


def test_a_real_containerd_is_joined_and_left(agent, machine):
    node = Containerd(machine, {"runc": "runc", "kata-qemu": "runc"})
    passing = '  pod_annotations = ["*"]\n  runtime_type'
    node.config.write_text(node.config.read_text().replace("  runtime_type", passing))
    original = contents(node.folder, "*.toml", "*.json", "net*/*")
    with ExitStack() as stack:
        stack.callback(node.close)
        node.start()
        cri = Cri(node)
        stack.callback(cri.close)
        earlier, other = cri.run_pod("earlier", "agents"), cri.run_pod("b", "shop")
        plain = spec_of(other)
        configure(agent, cri, annotations=[SANDBOX_ID])

        planned = cni(agent, "install", "--containerd", node.config, "--dry-run")
        assert contents(node.folder, "*.toml", "*.json", "net*/*") == original
        assert not agent.state_dir.exists()
        done = cni(agent, "install", "--containerd", node.config)
        assert done["changes"] == planned["changes"] and done["restart_containerd"]
        assert "restart it" in cni(agent, "check", status=1)["problems"][0]
        node.stop()
        node.start()
        again = cni(agent, "install", "--containerd", node.config)
        assert (again["changes"], again["restart_containerd"]) == ([], False)
        assert cni(agent, "check")["hook"]

        hooked = spec_of(other)
        assert list(hooked.pop("hooks")) == ["createRuntime"] and hooked == plain
        with pytest.raises(CriError, match="no policy is on its link"):
            touch(earlier, agent, "earlier")

        # It claims to be the pod that is not governed, and the operator has let it.
        agent.start()
        pod = cri.run_pod("a", "agents", annotations={SANDBOX_ID: other.id})
        assert [entry["pod_id"] for entry in listed(agent)] == [pod.id]
        agent.cli("agent", "stop").check()
        with pytest.raises(CriError, match="is not running"):
            touch(pod, agent, "liar")
        pod.remove()

        chains = (node.cni_dir(name) / "10-pods.conflist" for name in node.handlers)
        ours = [json.loads(chain.read_text())["plugins"][-1] for chain in chains]
        assert [entry.get("runtime_class") for entry in ours] == [None, "kata-qemu"]
        assert cni(agent, "uninstall")["restart_containerd"]
        assert contents(node.folder, "*.toml", "*.json", "net*/*") == original
        touch(other, agent, "left")  # containerd still calls the hook
        assert traces(agent) == ["left"]


@pytest.fixture
def host(agent):
    """A node's files, with no containerd running."""
    folder = agent.folder / "host"
    (folder / "net.d").mkdir(parents=True)
    (folder / "net.d/10-pods.conflist").write_text(CHAIN)
    configure(agent)
    return folder


def places(host, table=CRI):
    return f'[{table}.cni]\nconf_dir = "{host}/net.d"\nbin_dir = "{host}.bin"\n'


def without_hook(host):
    return "--no-hook", "--cni-dir", host / "net.d", "--bin-dir", f"{host}.bin"


def test_runtimes_in_imports_and_the_operators_own_base(agent, host):
    own = '{"process": {"rlimits": [{"hard": 18446744073709551615}]},\n "hooks": {"prestart": []}}'
    (host / "own.json").write_text(own)
    (host / "config.toml").write_bytes(
        f"\ufeffversion = 3\nimports = ['*.d/*.toml']\n\n{places(host, NEW_CRI)}"
        f"[{NEW_CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true".encode()
    )
    (host / "net.d/kata.toml").write_bytes(
        f"[{NEW_CRI}.containerd.runtimes.kata-clh]\r\n"
        "runtime_type = 'io.containerd.kata-clh.v2'\r\n"
        f"base_runtime_spec = ''\r\n[{NEW_CRI}.containerd.runtimes.crun]\r\n"
        f"base_runtime_spec = '{host}/own.json'\r\n".encode()
    )
    original = contents(host)

    cni(agent, "install", "--containerd", host / "config.toml")

    runtimes = {}
    for name in "config.toml", "net.d/kata.toml":
        settings = tomllib.loads((host / name).read_text("utf-8-sig"))
        runtimes |= settings["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]
    specs = {name: host / runtime["base_runtime_spec"] for name, runtime in runtimes.items()}
    assert {name: list(json.loads(spec.read_text())["hooks"]) for name, spec in specs.items()} == {
        "runc": ["createRuntime"],
        "kata-clh": ["createRuntime", "createContainer"],
        "crun": ["prestart", "createRuntime"],
    }
    assert runtimes["runc"]["options"] == {"SystemdCgroup": True}
    cni(agent, "uninstall")
    assert contents(host) == original
    assert agent.cli("cni", "uninstall", *without_hook(host)).check().stdout == ""


def test_containerd_reads_the_runtime_that_we_add_to_an_import(agent, host, machine):
    """Release 1 takes all of the CRI's settings from the last file that has any."""
    (host / "config.toml").write_text(
        f'version = 2\nimports = ["{host}/more.toml"]\n[{CRI}.containerd.runtimes.lost]\n'
    )
    (host / "more.toml").write_text("version = 2\n" + places(host))

    cni(agent, "install", "--containerd", host / "config.toml")

    dump = machine.run("containerd", "-c", host / "config.toml", "config", "dump").check().stdout
    read = tomllib.loads(dump)["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]
    assert list(read) == ["runc"] and read["runc"]["runtime_type"] == "io.containerd.runc.v2"
    assert read["runc"]["base_runtime_spec"] == f"{host}/corpoclaw-spec.json"


def test_a_lone_plugin_becomes_a_chain(agent, host):
    lone = host / "net.d/05-first.conf"
    lone.write_text('{"cniVersion": "0.3.1", "name": "first", "type": "bridge"}\n')
    lone.chmod(0o600)
    original = contents(host)

    assert not cni(agent, "install", *without_hook(host))["hook"]

    active = min((host / "net.d").iterdir())
    assert types(active) == ["bridge", "corpoclaw-cni"] and active.stat().st_mode & 0o777 == 0o600
    assert "no hook" in agent.cli("cni", "check").check().stdout
    cni(agent, "uninstall")
    assert contents(host) == original


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("10-pods.conflist", CHAIN.replace("1.0.0", "0.2.0"), "cniVersion is '0.2.0'"),
        ("10-pods.conflist", CHAIN.replace("}\n  ]", "},\n  ]"), "10-pods.conflist:5:3: "),
        ("05-\x1b[2J.conf", CHAIN, "05-\\x1b[2J.conf:1:1: 'name' or 'type' is missing"),
    ],
    ids=["old", "broken", "misnamed"],
)
def test_a_chain_that_we_would_break_is_left_alone(agent, host, name, text, complaint):
    (host / "net.d" / name).write_text(text)
    original = contents(host)

    result = agent.cli("cni", "install", *without_hook(host))

    assert result.status == 1 and complaint in result.stderr
    assert contents(host) == original


def test_the_agent_keeps_us_last_in_the_active_chain(agent, host):
    def replace(path, text):
        (host / "draft").write_text(text)
        (host / "draft").replace(path)

    def notes(action):
        return [event["detail"] for event in agent.events("agent") if event["action"] == action]

    def problems():
        found = json.loads(agent.cli("health", "--json").stdout).get("problems", [])
        return [problem for problem in found if problem["check"] != "runtime"]  # there is none

    configure(agent, cni_repair=False)
    cni(agent, "install", *without_hook(host))
    agent.start()
    assert not problems() and notes("cni_installed") == ["the plugin, and no hook"]

    first, second = host / "net.d/10-pods.conflist", host / "net.d/05-cilium.conflist"
    chain = json.loads(first.read_text())
    replace(first, json.dumps(chain | {"plugins": [*chain["plugins"], {"type": "portmap"}]}))
    [problem] = wait_for(problems, "the agent to notice", pause=0.2)
    assert problem["check"] == "cni" and "'portmap' comes after" in problem["message"]
    assert notes("cni_fault") == cni(agent, "check", status=1)["problems"] == [problem["message"]]

    configure(agent)
    agent.cli("agent", "reload").check()
    wait_for(lambda: not problems(), "the repair", pause=0.2)
    assert types(first) == ["ptp", "portmap", "corpoclaw-cni"]
    assert notes("cni_repair") == notes("cni_fault_over") == [problem["message"]]

    # As Cilium does with cni.exclusive.
    replace(second, CHAIN)
    aside = first.rename(f"{first}.cilium_bak")
    wait_for(lambda: types(second) == ["ptp", "corpoclaw-cni"], "the new chain to be joined")

    cni(agent, "uninstall")
    wait_for(lambda: notes("cni_uninstalled"), "the agent to let go", pause=0.2)
    assert (second.read_text(), types(aside)) == (CHAIN, ["ptp", "portmap"])
