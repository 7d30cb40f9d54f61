# SPDX-License-Identifier: Apache-2.0
"""The sensor in a microVM's guest: the rules that it holds, and what holds once it is off."""

import os
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from background import PATIENCE, finish, go, listed, sandbox
from rig.agent import FAILED, KILLED, mechanisms
from rig.egress_cases import SECRET, allow, send
from rig.internet import ECHO, OTHER_ECHO
from rig.object_cases import published_row
from rig.probe import PROBE, command

pytestmark = pytest.mark.place("qemu")

PRIVILEGED = "kernel: {privileged: true}\nlimits: {time: 100s}\n"
SENSOR = "$(grep -slx corpoclaw-sense /proc/[0-9]*/comm | cut -d/ -f3)"
UNHOOK = "rm /sys/fs/bpf/sensor/*"
AF_INET, AF_PACKET = 2, 17


def case(title, group="files"):
    return pytest.mark.case(group, title, needs="vm")


@pytest.fixture
def vm(agent, plain_template, workspace):
    shutil.copy(PROBE, workspace)
    (workspace / "key").write_text("hunter2\n")
    return plain_template.install(agent)


def answers(output):
    return dict(line.rsplit(" ", 1) for line in output.splitlines())


def refusals(events):
    assert {e["observer"] for e in events("file")} == {"guest"}
    return {(e["operation"], Path(e["path"]).name, e["reason"]) for e in events("file")}


def assert_silence_killed(events, attempt):
    (kill,) = events("kill")
    assert (kill["reason"], kill["observer"], kill["process"]) == ("sensor_silent", "host", None)
    assert attempt in kill["attempt"]


@case("The guest's kernel holds the file, program and socket rules, and its events say `guest`")
def test_the_rules_hold_in_the_guest(agent, vm, events, workspace):
    deep = "/".join("d" * 20)
    agent.machine.sh(
        f"""mkdir -p bin vault {deep}; echo x | tee free fixed vault/id {deep}/key {deep}/free
            for name in bin/good bin/bad stray; do cp probe $name; done; ln -s key link""",
        cwd=workspace,
    )
    policy = f"""
        workspace: {{mode: live}}
        files: {{deny: [key, vault, later, a/b, {deep}/key], read_only: [fixed, unmade]}}
        exec:
          allow: [/bin/sh, ./probe, ./bin]
          deny: [./bin/bad, ./bin/worse]
          on_violation: deny
        kernel: {{on_violation: deny}}
    """
    passing = ["read:free", "write:made", "exec:bin/good", "read:fixed", f"read:{deep}/free"]
    passing += ["mkdir:a", f"socket:{AF_INET}:1"]
    refused = ["read:key", "read:link", "read:vault/id", "read:later", f"read:{deep}/key"]
    refused += ["link:key:alias", "write:a/b", "rename:a:z", "write:fixed", "write:unmade"]
    refused += ["exec:bin/bad", "exec:bin/worse", "exec:stray", "exec:late-stray", "memfd:probe"]
    refused += ["finit:free", f"socket:{AF_PACKET}:3"]

    with sandbox(agent, policy, command(passing + refused), vm) as run:
        for name in ("later", "bin/worse", "late-stray"):
            shutil.copy(PROBE, workspace / name)
        status, output, errors = finish(run)

    assert status == 0, errors
    assert [call for call, answer in answers(output).items() if answer == "ok"] == passing
    assert refusals(events) >= {
        ("open", "key", "denied_file"),
        ("open", "id", "denied_file"),
        ("open", "later", "denied_file"),
        ("change", "b", "denied_file"),
        ("open", "fixed", "read_only"),
        ("change", "unmade", "read_only"),
        ("exec", "bad", "denied_program"),
        ("exec", "worse", "denied_program"),
        ("exec", "stray", "unlisted_program"),
        ("exec", "late-stray", "unlisted_program"),
    }
    assert [(e["argv"][0], [p["name"] for p in e["lineage"]]) for e in events("exec")] == [
        ("sh", ["corpoclaw-init"]),
        ("./probe", ["sh", "corpoclaw-init"]),
        ("bin/good", ["probe", "sh", "corpoclaw-init"]),
    ]
    assert {e["observer"] for e in events("exec")} == {"guest"}
    for rule in ("files.deny", "files.read_only", "exec.deny", "exec.allow"):
        kills = "no" if rule == "files.read_only" else "yes"
        row = published_row(rule, mechanisms(events("start")[-1])[rule]["mechanism"])
        assert row == ["yes", kills, "yes", "yes", "no"]


@case("The same on a template's root disk, whose files the host does not know")
def test_the_rules_hold_on_a_root_disk(agent, disk_template, run, events, workspace):
    shutil.copy(PROBE, workspace)
    policy = """
        kernel: {privileged: true}
        files: {deny: [/warmed, /new], read_only: [/etc/os-release], on_violation: deny}
        exec: {allow: [/bin/sh, ./probe], on_violation: deny}
    """
    passing = ["read:/hooked", "write:/made", "symlink:/warmed:/link", "exec:/bin/true"]
    refused = ["read:/warmed", "read:/link", "write:/new", "write:/etc/os-release", "exec:/copy"]
    script = f"cp probe /copy; {command(passing + refused)}"

    result = run(policy, "sh", "-c", script, options=disk_template.install(agent)).check()

    assert [call for call, answer in answers(result.stdout).items() if answer == "ok"] == passing
    assert refusals(events) == {
        ("open", "warmed", "denied_file"),
        ("change", "new", "denied_file"),
        ("open", "os-release", "read_only"),
        ("exec", "copy", "unlisted_program"),
    }
    assert all("yaml:" in e["rule"] for e in events("file") if e["reason"] != "unlisted_program")


@case("A violation that the guest sees destroys the machine, and nothing is written back")
@pytest.mark.parametrize(
    ("policy", "call", "reason"),
    [
        ("files: {deny: [{path: key, on_violation: kill}]}", "read:key", "denied_file"),
        ("exec: {deny: [/usr/bin/id]}", "exec:/bin/id", "denied_program"),
        ("exec: {allow: [/bin/sh, ./probe]}", "exec:/bin/id", "unlisted_program"),
        ("", "finit:key", "module"),
        (PRIVILEGED, "init:/bin/true", "module"),
    ],
    ids=["file", "program", "unlisted", "module", "roots-module"],
)
def test_a_violation_kills(vm, run, events, workspace, policy, call, reason):
    result = run(policy, "sh", "-c", f"echo x >made; ./probe {call}; exit 0", options=vm)

    assert result.status == KILLED, result
    assert "attempt:" in result.stderr
    (cause,) = [e for e in events("file") + events("module") if e["verdict"] == "kill"]
    assert (cause["reason"], cause["observer"]) == (reason, "guest")
    assert [(e["reason"], e["process"]["name"]) for e in events("kill")] == [(reason, "probe")]
    assert not (workspace / "made").exists()


@case("With the sensor switched off by the guest's root, egress and masks still hold")
def test_the_host_holds_without_the_sensor(agent, vm, run, events, internet, workspace):
    agent.configure("sensor_patience: 10m")
    policy = allow(f"cidr: {ECHO}", on_violation="deny") + PRIVILEGED + "files: {deny: [key]}"
    script = f"""
        kill -STOP {SENSOR}; {UNHOOK}; echo x >made
        until ./probe socket:{AF_PACKET}:3 | grep -q ok; do sleep .1; done
        ./probe read:made read:key umount:key read:key
        {send(OTHER_ECHO, 9000)}; {send(ECHO, 9000)}
        read go; kill -KILL {SENSOR}; sleep 600
    """

    with sandbox(agent, policy, options=vm, then=script) as run:
        go(run)
        probed = [run.stdout.readline().split()[1] == "ok" for _ in range(4)]
        echoed = run.stdout.read(len(SECRET))
        status, _, errors = finish(run)

    assert (probed, echoed) == ([True, False, False, False], SECRET)
    assert {packet.address for packet in internet.seen().packets} == {ECHO}
    assert {(e["observer"], e["reason"]) for e in events("file")} == {("host", "denied_file")}
    assert status == KILLED
    assert_silence_killed(events, "close the sensor's stream")
    assert not (workspace / "made").exists()
    assert "only as good as the guest's word" in errors
    assert mechanisms(events("start")[-1])["files.deny"]["limitation"].startswith(
        "the guest's root can"
    )


@case("With the sensor switched off by the guest's root, egress and masks still hold")
def test_the_host_kills_for_a_mask_that_the_guest_lets_through(vm, run, events):
    policy = PRIVILEGED + "files: {deny: [{path: key, on_violation: kill}]}"
    script = "echo $$ >/sys/fs/cgroup/cgroup.procs; cat key"

    result = run(policy, "sh", "-c", script, options=vm)

    assert (result.status, result.stdout) == (KILLED, "")
    assert [(e["observer"], e["verdict"]) for e in events("file")] == [("host", "kill")]


@case("A sensor that falls silent is a violation")
@pytest.mark.parametrize(
    ("script", "attempt"),
    [
        (f"kill -STOP {SENSOR}; sleep 600", "heartbeat"),
        (f"kill -STOP {SENSOR}; while :; do :; done", "heartbeat"),
        (UNHOOK, "close"),
    ],
    ids=["asleep", "busy", "unhooked"],
)
def test_silence_kills(agent, vm, run, events, script, attempt):
    agent.configure("sensor_patience: 1s" if attempt == "heartbeat" else "")

    result = run(PRIVILEGED, "sh", "-c", script, options=vm)

    assert result.status == KILLED, result
    assert "the sensor in its guest fell silent" in result.stderr
    assert_silence_killed(events, attempt)


@case("A guest that forges records names no rule of its choice, and cannot outlive its last one")
def test_forged_records(agent, vm, run, events):
    agent.configure("sensor_patience: 1s")
    refusal = b"\0\0\0\x0c\x32\x0a\x18\xf0\xff\xff\x7f\x32\x03/\x1b["
    end = b"\0\0\0\x02\x18\x00"
    script = f"./probe usurp:{SENSOR}:records; sleep 600"
    (agent.workspace / "records").write_bytes(refusal + end)

    result = run(PRIVILEGED, "sh", "-c", script, options=vm)

    assert result.status == KILLED, result
    assert "\x1b" not in result.stderr
    assert [(e["observer"], e["verdict"], e["rule"]) for e in events("file")] == [
        ("guest", "deny", "files.deny")
    ]
    assert_silence_killed(events, "after the sensor's last record")


def cgroup_of(agent):
    (running,) = listed(agent)
    (found,) = Path("/sys/fs/cgroup").glob(f"**/{running['sandbox']}/cgroup.kill")
    return found.parent


def processes_of(cgroup, child="*"):
    lists = cgroup.glob(f"{child}/cgroup.procs")
    return [int(pid) for pids in lists for pid in pids.read_text().split()]


@contextmanager
def stopped(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@contextmanager
def frozen(cgroup):
    (cgroup / "cgroup.freeze").write_text("1")
    try:
        yield
    finally:
        (cgroup / "cgroup.freeze").write_text("0")


@case("A machine that is frozen, stopped or overloaded is not taken for silent", group="honest")
def test_honest_silence_is_not_killed(agent, vm, events):
    patience = 2
    agent.configure(f"sensor_patience: {patience}s")
    storm = f"""
        sleep {patience + 0.5} & timer=$!
        for _ in $(seq 16); do while :; do :; done & spinners="$spinners $!"; done
        wait $timer; kill $spinners
        tail /dev/zero; echo survived
    """

    with sandbox(agent, "limits: {memory: 32MiB}", storm, vm) as run:
        cgroup, supervisor = cgroup_of(agent), listed(agent)[0]["supervisor_pid"]
        for hold in frozen(cgroup), stopped(processes_of(cgroup)), stopped([supervisor]):
            with hold:
                time.sleep(patience + 1)
        status, output, errors = finish(run)

    assert (status, output) == (0, "survived\n"), errors
    assert events("kill") == []


def test_output_that_waits_for_its_reader_is_no_silence(agent, vm):
    agent.configure("sensor_patience: 2s")

    with sandbox(agent, "", "head -c 400000 /dev/zero", vm) as run:
        go(run)
        time.sleep(4)
        status, output, errors = finish(run)

    assert (status, len(output)) == (0, 400000), errors


def test_what_the_guest_cannot_tell_is_counted_exactly(agent, vm, events):
    count = 200
    script = f"""
        long=$(printf %8000s); n=0
        while [ $((n += 1)) -le {count} ]; do busybox true "$long"; done; echo done
    """

    with sandbox(agent, "", script, vm) as run:
        with stopped([listed(agent)[0]["supervisor_pid"]]):
            go(run)
            assert run.stdout.readline() == "done\n"
        assert finish(run)[0] == 0

    (source,) = {(loss["source"], loss["observer"]) for loss in events("loss")}
    assert source == ("sensor", "guest")
    assert len(events("exec")) + sum(loss["count"] for loss in events("loss")) == 1 + count


def test_a_vmm_that_dies_is_no_violation(agent, vm, events):
    with sandbox(agent, options=vm) as run:
        for pid in processes_of(cgroup_of(agent), "workload"):
            os.kill(pid, signal.SIGKILL)

        assert run.wait(PATIENCE) == FAILED
    assert events("kill") == []


@pytest.mark.parametrize(
    ("policy", "runtime", "complaint"),
    [
        (PRIVILEGED, "runc", "kernel.privileged"),
        (PRIVILEGED, "gvisor", "kernel.privileged"),
        ("require: [bpf-lsm]\nkernel: {privileged: true}", "qemu", "requires bpf-lsm"),
    ],
    ids=["runc", "gvisor", "qemu"],
)
def test_what_a_runtime_cannot_give_is_refused(vm, run, policy, runtime, complaint):
    result = run(policy, "true", options=vm if runtime == "qemu" else ["--runtime", runtime])

    assert result.status == FAILED
    assert complaint in result.stderr
