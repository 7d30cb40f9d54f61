# SPDX-License-Identifier: Apache-2.0
"""`--runtime auto`, `--explain` and `doctor`. The VMMs are fakes, and /dev/null stands for KVM."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from background import PATIENCE, finish, listed, process, sandbox
from machines import TCG
from rig import BUILD, SOURCE
from rig.agent import FAILED
from rig.machine import wait_for

AUTO = ["--runtime", "auto"]
VMMS = ["cloud-hypervisor", "firecracker"]


def states(explanation):
    return {entry["runtime"]: entry["state"] for entry in explanation["candidates"]}


def test_explain_gives_any_user_each_reason_and_runs_nothing(agent, machine, plugins, events):
    agent.start()
    policy = agent.policy_file("trust: untrusted")
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    argv = [*as_nobody, machine.corpoclaw, "run", "--policy", policy, "--explain"]

    text = machine.run(*argv, "touch", "ran", cwd=agent.workspace, env=agent.env).check().stdout
    found = json.loads(machine.run(*argv, "--json", cwd=agent.workspace, env=agent.env).stdout)

    assert found["runtime"] == "gvisor"
    assert list(states(found).items()) == [
        ("firecracker", "unavailable"),
        ("cloud-hypervisor", "unavailable"),
        ("gvisor", "available"),
        ("qemu", "unavailable"),
    ]
    assert "/dev/kvm" in found["candidates"][0]["detail"]
    assert len(found["branches"]) == 3
    assert all(line in text for line in [*found["branches"], "The run would be on gvisor."])
    assert not events("start")
    assert "refuse" not in [note["action"] for note in events("agent")]


def test_a_request_that_no_runtime_suits_is_refused_with_the_reasons(agent, run):
    picky = "exec: {allow: [/usr/bin/true]}"
    explained = run(picky, options=[*AUTO, "--explain", "--json"])
    assert (explained.status, states(json.loads(explained.stdout))["gvisor"]) == (FAILED, "unfit")

    for policy, options, complaint in [
        (picky, "--runtime auto", "gvisor: exec.allow cannot be held"),
        ("", "--runtime gvisor --cold", "--cold"),
        ("", "--template=", "--template is empty"),
        ("", "--runtime firecracker --accel tcg", "cannot take --accel tcg"),
        ("", "--runtime qemu", "--accel tcg emulates"),
        ("", "--json", "--json goes with --explain"),
    ]:
        result = run(policy, "echo", "ran", options=options.split())
        assert (result.status, result.stdout, complaint in result.stderr) == (FAILED, "", True), (
            result
        )

    ignored = run("", "echo", "ran", options=["--accel", "tcg"]).check()
    assert (ignored.stdout, "--accel has no effect on runc" in ignored.stderr) == ("ran\n", True)
    emulated = run("", options=[*AUTO, "--accel", "tcg", "--explain", "--json"]).check()
    assert json.loads(emulated.stdout)["runtime"] == "qemu"


def test_a_template_decides_the_runtime_and_its_published_port_answers(
    agent, run, events, disk_template
):
    options = [*disk_template.install(agent), *AUTO]
    assert "is for a microVM" in run("", "true", options=[*options, "--runtime", "runc"]).stderr
    assert "snapshot is qemu" in run("", options=[*options, "--explain"]).check().stdout

    policy = "ingress: {publish: [{port: 3000, host_port: 8080}]}"
    listen = "nc -l -p 3000 -e echo hello & until netstat -ltn | grep -q 3000; do sleep 0.1; done"
    with (
        sandbox(agent, policy, before=listen, options=options),
        socket.create_connection(("127.0.0.1", 8080), PATIENCE) as client,
    ):
        assert client.recv(9) == b"hello\n"
    assert events("start")[0]["runtime"] == "qemu"


def build_fake(agent, plugins, name):
    source = SOURCE / "tests/tools/fake_vmm.c"
    flags = ["-shared", "-fPIC", f"-I{SOURCE}", f'-DNAME="{name}"']
    agent.machine.run("cc", *flags, source, "-o", plugins / f"{name}.so").check()


class Host:
    """One whose /dev/kvm opens."""

    def __init__(self, agent, plugins):
        self.agent = agent
        agent.env["FAKE_VMM"] = str(agent.folder)
        (plugins / "qemu.so").unlink()
        (plugins / "runc.so").unlink()
        kernel = agent.folder / "prefix/share/corpoclaw/kernel"
        shutil.rmtree(kernel, ignore_errors=True)
        kernel.symlink_to(BUILD / "share/corpoclaw/kernel")
        for name in VMMS:
            build_fake(agent, plugins, name)

    def install(self, name, version):
        (self.agent.folder / f"{name}.version").unlink(missing_ok=True)
        (self.agent.folder / f"{name}.version").symlink_to(version)

    def boots(self, name):
        return (self.agent.folder / f"{name}.boots").stat().st_size

    def execute(self, *argv):
        script = 'mount --bind /dev/null /dev/kvm && exec "$@"'
        where = {"cwd": self.agent.workspace, "env": self.agent.env}
        return self.agent.machine.run("unshare", "-m", "sh", "-c", script, "sh", *argv, **where)

    def run(self, policy="", *options):
        return self.execute(*self.agent.run_argv(policy, "true", options=[*AUTO, *options])).check()

    def explain(self, policy=""):
        return json.loads(self.run(policy, "--explain", "--json").stdout)


@pytest.mark.optional_program
@pytest.mark.skipif(not os.path.exists("/dev/kvm"), reason="no /dev/kvm to mount over")
def test_a_vmm_counts_once_it_has_booted_and_a_hang_costs_one_wait(agent, machine, plugins, events):
    host = Host(agent, plugins)
    assert "running on gvisor, as cloud-hypervisor is not available" in host.run().stderr

    # Installing one is all it takes, and runs that come together share its probe.
    host.install("firecracker", "1")
    assert states(host.explain())["firecracker"] == "untried"
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(host.run, ["trust: untrusted"] * 3))
    assert sum("trying once" in result.stderr for result in results) == 1
    assert host.boots("firecracker") == 1 + 3
    assert [start["runtime"] for start in events("start")] == ["gvisor", *["firecracker"] * 4]

    agent.cli("agent", "stop").check()
    agent.env["CORPOCLAW_PROBE_SECONDS"] = "1"
    host.install("cloud-hypervisor", "1")
    (agent.folder / "cloud-hypervisor.hangs").touch()
    for _ in range(2):
        assert "running on firecracker, as cloud-hypervisor is not" in host.run().stderr
    assert "had not ended after 1 s" in host.explain()["candidates"][0]["detail"]
    wait_for(lambda: not listed(agent), "the hung guest's end")
    assert host.boots("cloud-hypervisor") <= 1  # under load, time may be up before it starts

    del agent.env["CORPOCLAW_PROBE_SECONDS"]
    (agent.folder / "cloud-hypervisor.hangs").unlink()
    report = json.loads(host.execute(machine.corpoclaw, "doctor", "--json").check().stdout)
    assert report["auto_by_trust"] == {
        "internal": "cloud-hypervisor",
        "agent": "cloud-hypervisor",
        "untrusted": "firecracker",
    }
    assert states(host.explain())["cloud-hypervisor"] == "available"
    host.install("cloud-hypervisor", "2")
    assert states(host.explain())["cloud-hypervisor"] == "untried"

    (agent.folder / "cloud-hypervisor.hangs").touch()
    agent.configure("vm: {boot_patience: 1s}")
    report = json.loads(host.execute(machine.corpoclaw, "doctor", "--json").stdout)
    [hung] = (each for each in report["runtimes"] if each["name"] == "cloud-hypervisor")
    assert not hung["ok"] and " 1 s" in hung["detail"], hung


def test_a_booting_machine_lets_the_agent_stop_and_hears_the_next(agent, plugins):
    (agent.folder / "qemu.version").symlink_to("1")
    (agent.folder / "qemu.hangs").touch()
    agent.env["FAKE_VMM"] = str(agent.folder)
    build_fake(agent, plugins, "qemu")

    with process(agent, agent.run_argv("", "true", options=TCG)) as booting:
        wait_for((agent.folder / "qemu.boots").exists, "the boot")
        assert "1 running sandbox" in agent.cli("agent", "stop").check().stderr
        agent.cli("kill", "--all").check()
        status, _, complaint = finish(booting)

    assert (status, complaint.endswith("while it booted\n")) == (FAILED, True), complaint
