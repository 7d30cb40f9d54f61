# SPDX-License-Identifier: Apache-2.0
"""Warm pools, of real QEMU guests. A restore is dear, so each test checks much."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from background import agent_pid, listed, process, wait_until_ended
from processes import parent_of
from rig import census
from rig.agent import FAILED
from rig.census import FREED_LATER
from rig.machine import wait_for
from users import as_nobody

PATIENCE = 180
CONFIG = "spare_slots: 0\npool: {memory: 8GiB, grace: 10m}"
VM_BYTES = (512 + 384) << 20


def pools(agent, *arguments):
    return agent.cli_json("pool", "status", *arguments)["pools"]


def full(agent):
    [pool] = pools(agent, "--wait")
    return pool


def set_pool(agent, size, *options):
    result = agent.cli("pool", "set", "disk", "--size", str(size), "--wait", "--json", *options)
    [pool] = json.loads(result.check().stdout)["pools"]
    return pool


def last_start(agent):
    start = agent.events("start")[-1]
    return start["boot"], start["sandbox"]


def cgroup_files(box, name):
    """Walks, since a glob fails when another's cgroup goes away under it."""
    return [
        Path(top, name)
        for top, _, files in os.walk("/sys/fs/cgroup")
        if box in top and name in files
    ]


def processes_of(box):
    files = cgroup_files(box, "cgroup.procs")
    return {int(pid) for file in files for pid in file.read_text().split()}


def supervisor_of(box):
    inside = processes_of(box)
    [supervisor] = set(map(parent_of, inside)) - inside
    return supervisor


def kill_vm(box):
    for pid in processes_of(box):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_supervisor(box):
    os.kill(supervisor_of(box), signal.SIGKILL)


def wait_until_gone(agent, box):
    wait_for(lambda: not (agent.state_dir / "sandboxes" / box).exists(), f"{box} to go", PATIENCE)
    assert not cgroup_files(box, "cgroup.procs")


@pytest.fixture
def options(agent, disk_template):
    agent.configure(CONFIG)
    return disk_template.install(agent)


def test_each_vm_serves_one_run_of_its_own_tenant(agent, machine, options, disk_template):
    pool = set_pool(agent, 1)
    [first] = pool["sandboxes"]
    assert (pool["tenant"], pool["digest"], pool["why_short"]) == ("root", disk_template.digest, "")
    limit, *_ = cgroup_files(first, "memory.max") or cgroup_files(first, "memory.limit_in_bytes")
    assert 0 < pool["used_bytes"] < pool["reserved_bytes"] == int(limit.read_text())

    held = [
        os.readlink(fd) for pid in processes_of(first) for fd in Path(f"/proc/{pid}/fd").iterdir()
    ]
    assert held and not [name for name in held if re.search("^mnt:|mountinfo", name)]

    # None of these touches it.
    assert listed(agent) == []
    assert agent.cli("kill", "--all").check().stdout == ""
    agent.run("", "true").check()
    agent.run("", "true", options=[*options, "--explain"]).check()
    agent.run("", "true", options=[*options, "--tenant", "other"]).check()
    assert last_start(agent)[0] == "restored"
    assert agent.run("", "true", options=[*options, "--accel", "kvm"]).status == FAILED
    assert full(agent)["sandboxes"] == [first]

    # The workspace is on a mount that is newer than the VM, and does not propagate.
    late = agent.folder / "late"
    machine.sh(f"mkdir {late} && mount -t tmpfs late {late} && echo new >{late}/file")
    try:
        script = "cat file; echo mine >/mark; echo back >result"
        result = agent.run("", "sh", "-c", script, options=[*options, "--workspace", late])
        assert (result.check().stdout, (late / "result").read_text()) == ("new\n", "back\n")
    finally:
        machine.sh(f"umount --lazy {late}")
    assert last_start(agent) == ("pool", first)

    [second] = full(agent)["sandboxes"]
    assert "takes no --image" in agent.run("", "true", options=[*options, "--image", "x"]).stderr
    wait_until_gone(agent, second)

    # This one may still be starting.
    wait_for(lambda: pools(agent)[0]["reserved_bytes"], "the refill", PATIENCE)
    agent.run("", "test", "!", "-e", "/mark", options=options).check()
    boot, third = last_start(agent)
    assert (boot, len({first, second, third})) == ("pool", 3)

    pool = set_pool(agent, 0)
    metrics = agent.cli_json("metrics")
    assert (pool["handed_out"], pool["misses"], pool["reserved_bytes"]) == (3, 1, 0)
    assert metrics["corpoclaw_pool_handed_out_total"] == 3
    assert metrics["corpoclaw_pool_failures_total"] == 0
    agent.cli("pool", "remove", "disk").check()
    changes = [e for e in agent.events("admin") if e["action"].startswith("pool_")]
    assert [(e["action"], e["subject"], e["detail"]) for e in changes] == [
        ("pool_set", "disk", "tenant root: size 1"),
        ("pool_set", "disk", "tenant root: size 0"),
        ("pool_remove", "disk", "tenant root: size 0"),
    ]
    assert all(event["actor"].startswith("root (uid 0") for event in changes)
    agent.stop()
    assert pools(agent) == []


def test_vms_outlive_the_agent_but_not_its_grace(agent, machine, options):
    before = census.take(machine)
    first, second = set_pool(agent, 2)["sandboxes"]
    agent.configure(f"{CONFIG}\nidle: 1ms")  # which must not make it leave
    agent.cli("agent", "reload").check()
    vmm = processes_of(second)

    os.kill(pid := agent_pid(agent), signal.SIGKILL)
    wait_until_ended(pid)
    assert [(p["wanted"], p["why_short"]) for p in pools(agent)] == [(2, "no agent is running")]
    assert sorted(full(agent)["sandboxes"]) == sorted([first, second])
    assert processes_of(second) == vmm
    [kept] = set_pool(agent, 1)["sandboxes"]
    wait_until_gone(agent, *{first, second} - {kept})

    assert "1 pooled VM(s) wait 600 s" in agent.cli("agent", "stop").check().stderr
    agent.run("", "true", options=options).check()  # which starts the next agent
    assert last_start(agent) == ("pool", kept)

    [last] = full(agent)["sandboxes"]
    supervisor = supervisor_of(last)
    agent.configure(CONFIG.replace("10m", "1ms"))
    agent.cli("agent", "reload").check()
    alive = census.added(before, census.take(machine))
    assert {"process", "link", "firewall", "cgroup", "bpf"} <= set(alive)
    os.kill(agent_pid(agent), signal.SIGKILL)
    own = f"{supervisor} corpoclaw-sup"
    assert own in alive["process"]
    wait_for(lambda: own not in census.processes()[0], "the grace to end", PATIENCE)
    assert set(census.added(before, census.take(machine))) <= FREED_LATER
    assert [*agent.state_dir.glob("bpf/*"), *agent.state_dir.glob("sandboxes/*")] == []
    assert not [*Path("/sys/fs/bpf").glob(f"corpoclaw-*-{agent.state_dir.stat().st_ino:x}")]
    assert pools(agent)[0]["wanted"] == 1


def test_a_stale_or_dead_vm_is_never_handed_out(agent, options, disk_template, plain_template):
    def run_while_held(box, spoil):
        """The supervisor finds the run and the trouble at once."""
        os.kill(supervisor := supervisor_of(box), signal.SIGSTOP)
        with process(agent, agent.run_argv("", "echo", "ran", options=options)) as run:
            try:
                wait_for(lambda: [s["sandbox"] for s in listed(agent)] == [box], "the hand-out")
                set_pool(agent, 0)
                spoil()
            finally:
                os.kill(supervisor, signal.SIGCONT)
            out, err = run.communicate(timeout=PATIENCE)
        wait_until_gone(agent, box)
        return run.returncode, out, err

    def kill_and_wait():
        kill_vm(box)
        wait_for(lambda: not processes_of(box), "the VM to end")

    [box] = set_pool(agent, 1)["sandboxes"]
    assert run_while_held(box, kill_and_wait)[:2] == (0, "ran\n")
    assert last_start(agent)[0] == "restored"

    plain_template.install(agent, name="disk")
    pool = set_pool(agent, 1)
    assert pool["digest"] == plain_template.digest
    assert run_while_held(*pool["sandboxes"], lambda: disk_template.install(agent))[0] == 0
    start = agent.events("start")[-1]
    assert (start["boot"], start["template_digest"]) == ("restored", disk_template.digest)

    pool = set_pool(agent, 1)
    assert (pool["digest"], pool["handed_out"], pool["misses"]) == (disk_template.digest, 0, 2)
    agent.cli("template", "remove", "disk").check()
    wait_until_gone(agent, *pool["sandboxes"])
    waited = agent.cli("pool", "status", "--wait")
    assert waited.status == 1 and "no template 'disk'" in waited.stderr


def test_a_failed_vm_is_replaced_and_the_status_says_why_not(agent, disk_template):
    def failures():
        return json.loads(agent.cli("metrics", "--json").stdout)["corpoclaw_pool_failures_total"]

    agent.configure(CONFIG)
    disk_template.install(agent, copy=True)
    [box] = set_pool(agent, 1)["sandboxes"]
    for count, spoil in enumerate((kill_vm, kill_supervisor), 1):
        spoil(box)
        wait_until_gone(agent, box)
        [box] = full(agent)["sandboxes"]
        assert failures() == count

    with (agent.state_dir / "templates/disk/initramfs").open("r+b") as file:
        file.write(b"damage")
    wait_until_gone(agent, box)
    result = agent.cli("pool", "status", "--wait")
    assert result.status == 1
    assert re.search(r"short: \d+ VM\(s\) failed in a row, .* is damaged", result.stdout)


def test_the_budget_is_shared_and_an_upgrade_replaces_the_vms(shared, options):
    agent = shared

    def budget(vms):
        agent.configure(CONFIG.replace("8GiB", f"{vms * VM_BYTES >> 20}MiB"))

    budget(2)
    short = agent.cli("pool", "set", "disk", "--size", "3", "--wait")
    assert short.status == 1 and "has room for 2 VM(s) of 896 MiB" in short.stderr
    older, _ = pools(agent)[0]["sandboxes"]
    set_pool(agent, 1, "--tenant", "nobody")
    ours, theirs = pools(agent)
    assert (ours["sandboxes"], theirs["ready"]) == ([older], 1)

    seen = as_nobody(agent, [agent.machine.corpoclaw, "pool", "status", "--json"])
    assert [pool["tenant"] for pool in json.loads(seen.stdout)["pools"]] == ["nobody"]

    budget(1)
    agent.cli("agent", "reload").check()
    wait_until_gone(agent, *theirs["sandboxes"])
    set_pool(agent, 1)

    agent.cli("agent", "stop").check()
    assert processes_of(older)
    os.utime(agent.machine.corpoclaw)
    [newer] = pools(agent, "--tenant", "root", "--wait")[0]["sandboxes"]
    wait_until_gone(agent, older)

    agent.cli("agent", "stop").check()
    assert processes_of(newer)
    assert agent.cli("agent", "stop", "--end-pools").check().stderr == ""
    assert [*agent.state_dir.glob("sandboxes/*"), *cgroup_files(newer, "cgroup.procs")] == []


def test_a_vm_is_not_handed_out_once_its_helpers_are_replaced(agent, options):
    [older] = set_pool(agent, 1)["sandboxes"]
    os.utime(agent.machine.corpoclaw.parents[1] / "lib/corpoclaw")

    agent.run("", "true", options=options).check()

    assert last_start(agent)[0] != "pool"
    wait_until_gone(agent, older)


def test_bad_input_changes_nothing(agent, options):
    for arguments, complaint in (
        (["set", "disk"], "--size"),
        (["set", "disk", "--size", "-1"], "from 0 to 256"),
        (["set", "disk", "--size", "4294967297"], "from 0 to 256"),
        (["set", "--size", "1"], "one template"),
        (["set", "none", "--size", "1"], "no template 'none'"),
        (["set", "../templates/disk", "--size", "1"], "name"),
        (["set", "disk", "--size", "1", "--tenant", "a\x1bb"], "control characters"),
        (["remove", "disk"], "has no pool of 'disk'"),
    ):
        result = agent.cli("pool", *arguments)
        assert result.status == 2 and complaint in result.stderr, result
    assert pools(agent) == []
    assert agent.cli("pool", "status", "disk").status == 1

    agent.stop()
    (stored := agent.state_dir / "pools.json").write_text("{\n?")
    for arguments in ["status"], ["set", "disk", "--size", "0"], ["status"]:
        result = agent.cli("pool", *arguments)
        assert result.status == 2 and "pools.json:2:1" in result.stderr, result
    assert stored.read_text() == "{\n?"
