# SPDX-License-Identifier: Apache-2.0
"""`run --runtime kata-CLASS` through a real containerd. rig/containerd/kata.py stands for Kata."""

import contextlib
import json
import os
import signal

import pytest

import oci
from background import PATIENCE, finish, go, listed, sandbox, wait_until_ended
from rig import census
from rig.agent import FAILED, KILLED, held_by
from rig.containerd.kata import KataContainerd
from rig.egress_cases import CURL, FILES, allow
from rig.internet import GREETING
from rig.machine import wait_for
from terminals import Session


@pytest.fixture(scope="module")
def node(machine):
    node = KataContainerd(machine)
    node.start()
    yield node
    node.close()


@pytest.fixture(autouse=True)
def _on_kata(agent, node):
    agent.runtime = "kata-clh"
    agent.configure(f"pods: {{cri: 'unix://{node.socket}'}}")
    yield
    wait_for(lambda: not node.listing("containers"), "containerd to have nothing of ours")


def keeper_of(info):
    start = f"kata-keeper\0{info['sandbox']}\0"
    lines = census.read_all("/proc", "[0-9]*/cmdline")
    [pid] = [int(path.parent.name) for path, line in lines.items() if line.startswith(start)]
    return pid


def programs_of(info):
    """Those in the sandbox's cgroup."""
    groups = census.read_all("/sys/fs/cgroup", f"**/{info['sandbox']}/**/cgroup.procs")
    names = (census.read_all("/proc", f"{pid}/comm") for pid in "".join(groups.values()).split())
    return {name.strip() for found in names for name in found.values()}


def test_streams_status_files_network_and_log(run, workspace, internet, events):
    data = bytes(range(256)) * 8192
    (workspace / ".env").write_text("secret")
    (workspace / "kept").write_text("kept")
    policy = f"""{allow(FILES)}
files: {{deny: [.env], read_only: [kept]}}
exec: {{deny: [/usr/bin/tac]}}
limits: {{memory: 256MiB, cpus: 1}}
"""
    script = f"""
        sha256sum; {CURL} https://files.example.com/hello | tee fetched
        grep CapEff /proc/self/status; echo err >/dev/stderr
        (cat .env || echo >kept || tac kept || touch /usr/x || unshare -U true) 2>/dev/null
        exit $((40 + $?))"""

    result = run(policy, "sh", "-c", script, stdin=data)

    digest = oci.digest(data).removeprefix("sha256:")
    assert result.stdout == f"{digest}  -\n{GREETING}CapEff:\t{0:016}\n", result.stderr
    assert result.status == 41
    assert "err" in result.stderr.splitlines()
    assert (workspace / "fetched").read_text() == GREETING
    assert {event["path"] for event in events("file")} == {f"{workspace}/.env", "/usr/bin/tac"}
    [start] = events("start")
    held = held_by(start)
    assert start["runtime"] == "kata-clh"
    assert (held["files.deny"], held["log.exec"]) == ("fanotify+mask", "none")
    assert (held["limits.memory"], held["limits.pids"]) == ("guest-cgroup", "guest-rlimit")


def test_an_ordinary_user_has_a_terminal_that_resizes_and_interrupts(agent, workspace):
    agent.runtime = "kata-fc"
    script = """
        trap 'stty size' WINCH; trap 'exit 9' INT; touch made; id -un
        while :; do sleep 9 & wait; done"""
    with contextlib.closing(Session(agent, "sh", "-c", script, user="www-data")) as session:
        session.expect(b"www-data\r\n")
        session.resize(40, 120)
        session.expect(b"40 120\r\n")
        session.process.send_signal(signal.SIGINT)
        assert session.status() == 9
    assert (workspace / "made").owner() == "www-data"


def test_every_ending_empties_containerd(agent, node, internet):
    def connect(run, _):
        go(run)

    def kill(_, info):
        agent.cli("kill", info["sandbox"]).check()

    def kill_supervisor(_, info):
        os.kill(info["supervisor_pid"], signal.SIGKILL)

    for ending, status in (connect, KILLED), (kill, KILLED), (kill_supervisor, FAILED):
        then = f"{CURL} https://attacker.example.net; sleep 600"
        with sandbox(agent, before="echo work >result", then=then) as run:
            [info] = listed(agent)
            keeper = keeper_of(info)
            assert node.listing("tasks") == [f"corpoclaw-{info['sandbox']}"]
            ending(run, info)
            assert run.wait(PATIENCE) == status
        wait_until_ended(keeper)
        assert node.listing("containers") == [], ending.__name__
    wait_for(lambda: len(agent.events("stop")) == 3, "the agent to clean up")

    assert internet.seen().packets == []
    assert [stop["workspace"]["result"] for stop in agent.events("stop")] == ["quarantined"] * 3
    wait_for(
        lambda: info["sandbox"] not in str(census.folders("/sys/fs/cgroup")), "its cgroups to go"
    )


def test_a_denied_file_kills(run, events):
    result = run(
        "files: {deny: [/etc/hostname]}", "sh", "-c", "cat /etc/hosts /etc/hostname; echo on"
    )

    assert result.status == KILLED
    assert "localhost" in result.stdout
    assert not result.stdout.endswith("on\n")
    assert "/etc/hostname" in events("kill")[0]["attempt"]


def test_a_run_outlives_containerd_and_a_kill_does_not_need_it(agent, node):
    doomed = ["--task", "doomed"]
    with sandbox(agent, then="echo still") as survivor, sandbox(agent, options=doomed) as victim:
        [info] = [info for info in listed(agent) if info["task"] == "doomed"]
        keeper = keeper_of(info)
        assert "init" in programs_of(info)
        assert "corpoclaw attach" in agent.cli("exec", info["sandbox"], "--", "true").stderr
        node.stop()
        try:
            agent.cli("kill", info["sandbox"]).check()
            assert victim.wait(PATIENCE) == KILLED
            wait_for(lambda: not programs_of(info), "the machine to end")
            assert "containerd has not yet removed" in victim.stderr.read()
        finally:
            node.start()
        wait_until_ended(keeper)
        assert finish(survivor)[:2] == (0, "still\n")


def test_the_next_run_removes_what_a_dead_keeper_left(agent, node, run):
    with sandbox(agent) as first:
        os.kill(keeper_of(*listed(agent)), signal.SIGKILL)
        assert finish(first)[0] == 0
    assert len(node.listing("containers")) == 1

    run("", "true").check()


@pytest.mark.parametrize(
    ("runtime_class", "policy", "reason"),
    [
        ("kata-runc", "", "kata-runc is not Kata, and so no virtual machine"),
        ("kata-bare", "", "its container is on the host's own kernel"),
        ("kata-remote", "", "starts a peer pod"),
        ("kata-qemu-snp", "", "its guest pulls its own image"),
        ("kata-chl", "", "no runtime class 'kata-chl'; it has kata-bare, kata-clh, kata-fc"),
        ("kata-qemu", "", "runtimeoptions.v1.Options"),
        ("kata-clh", "require: [bpf-lsm]", "the policy requires bpf-lsm"),
        ("kata-clh", "exec: {allow: [/usr/bin/echo]}", "exec.allow cannot be held on kata-clh"),
    ],
)
def test_what_cannot_hold_is_refused(run, runtime_class, policy, reason):
    result = run(policy, "echo", "ran", options=["--runtime", runtime_class])

    assert (result.status, result.stdout) == (FAILED, "")
    assert reason in result.stderr


def test_doctor_tries_each_class(agent):
    report = json.loads(agent.cli("doctor", "--json").stdout)

    found = {entry["name"]: entry["ok"] for entry in report["runtimes"] if "kata" in entry["name"]}
    assert {name for name in found if found[name]} == {"kata-clh", "kata-fc"}
    assert len(found) == 7
