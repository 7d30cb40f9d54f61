# SPDX-License-Identifier: Apache-2.0
"""The sensor for Kata's guest, and a pod's supervisor that calls it over vsock.

One kernel plays both the host and the guest, and runc plays Kata's agent. The supervisor takes the
pod for Kata's, so all that holds a container here is the sensor's doing.
"""

import shlex
from contextlib import closing, contextmanager

import pytest

from bare_pods import governing
from rig import SOAK, kata_shim
from rig.agent import KILLED, held_by
from rig.bare_pod import OUTCOMES, TRIES, BarePod, by_hand
from rig.guest import kernel
from rig.machine import wait_for

SENSORS_CGROUP = "/sys/fs/cgroup/sensor.service"

pytestmark = pytest.mark.parametrize("machine", kernel.SERIES[: None if SOAK else 1], indirect=True)


@pytest.fixture
def governor(agent, machine):
    patience = "sensor_patience: 10s" if SOAK else "sensor_patience: 60s"
    machine.sh("modprobe vsock_loopback")
    with governing(agent, "kata-clh", patience, sensor_classes=["kata-clh"]):
        yield agent
    machine.sh("modprobe -r vsock_loopback || true")


@contextmanager
def sensed_pod(agent, hybrid):
    """The sensor has a bpffs of its own, so its programs end with it."""
    machine = agent.machine
    sensor = machine.corpoclaw.parents[1] / "lib/corpoclaw/kata-sensor"
    with closing(BarePod(agent, "agents").start()) as pod:
        machine.call(kata_shim.stand_in, pod.id, hybrid)
        try:
            machine.sh(
                f"""
                mkdir {pod.folder}/bundles
                mkdir {SENSORS_CGROUP}
                echo 0 >{SENSORS_CGROUP}/cgroup.procs
                mount -t bpf bpf /sys/fs/bpf
                {sensor} /sys/fs/cgroup{pod.cgroup} {pod.folder}/bundles >{pod.folder}/said 2>&1 ||
                    {{ cat {pod.folder}/said >&2; exit 1; }}
                """
            )
            yield pod
        finally:
            machine.sh(
                f"""
                echo 1 >{SENSORS_CGROUP}/cgroup.kill
                until rmdir {SENSORS_CGROUP}; do sleep 0.1; done
                rm -rf /sys/fs/bpf/sensor
                umount /sys/fs/bpf
                rmdir /sys/fs/cgroup/corpoclaw-sensor
                """
            )


def container(pod, *command, **options):
    """As a line for the shell. Kata's agent keeps each bundle under its container's id."""
    argv = pod.container(*command, **options)
    return f"{{ ln -s {argv[-2]} {pod.folder}/bundles/{argv[-1]}; {shlex.join(argv)}; }}"


def story(agent, pod):
    def events():
        return [event for event in agent.events() if event.get("pod") == pod.name]

    return wait_for(
        lambda: (seen := events()) and seen[-1]["type"] == "stop" and seen, "its end", pause=0.5
    )


def test_a_container_starts_only_under_the_sensors_rules(governor, machine):
    with closing(BarePod(governor, "agents").start()) as bare:
        machine.call(kata_shim.stand_in, bare.id, True)
        refused = machine.run(*bare.container("touch", "/w/ran"))
        assert "the guest has no working sensor" in refused.stderr
        assert not machine.exists(bare.files / "ran")
        assert story(governor, bare)[-1]["reason"] == "error"  # runtime-rs would not have stopped

    with sensed_pod(governor, hybrid=True) as pod:
        script = f"""
            mkdir hooks; cp /usr/bin/busybox true
            for name in secret plain .env; do echo hunter2 >$name; done
            {container(pod, "sh", "-c", TRIES, capabilities=["CAP_NET_ADMIN"])}
            {container(pod, "/w/true")} 2>/dev/null || echo its first program is judged
            {container(pod, "touch", "/w/ran", capabilities=["CAP_SYS_ADMIN"])}; echo $?
            {by_hand(pod.cgroup, "stranger", "touch ran")} 2>/dev/null
            {by_hand(pod.cgroup + "0", "outside", "read key <secret; ./true && echo $key")}
            {container(pod, "sh", "-c", "read key </w/secret; echo returned $key")}; echo $?
        """
        said = machine.run("sh", "-c", script, cwd=pod.files)
        assert said.stdout.splitlines() == [
            *OUTCOMES.split(", "),
            "its first program is judged",
            str(KILLED),
            "hunter2",
            str(KILLED),
        ], said.stderr
        assert not machine.exists(pod.files / "ran")
        events = story(governor, pod)

    held = held_by(events[0])
    assert {held[rule] for rule in ("files.deny", "files.read_only", "exec.allow")} == {"guest-lsm"}
    calls = [event for event in events if event["type"] in ("exec", "file", "module")]
    assert {event["observer"] for event in calls} == {"guest"}
    assert (calls[0]["type"], calls[0]["path"]) == ("exec", "/usr/bin/sh")
    assert [(e["path"], e["verdict"]) for e in calls if e["type"] == "file"] == [
        ("/w/.env", "deny"),
        ("/w/hooks", "deny"),
        ("/usr/bin/openssl", "deny"),
        ("/w/true", "deny"),
        ("/w/true", "deny"),
        ("/w/secret", "kill"),
    ]
    assert "delete_module" in [e["operation"] for e in calls if e["type"] == "module"]
    privileged, stranger = [e["detail"] for e in events if e.get("action") == "refuse"]
    assert "CAP_SYS_ADMIN" in privileged
    assert "the cgroup of no container" in stranger
    assert [event["reason"] for event in events[-2:]] == ["denied_file", "violation"]


@pytest.mark.soak
@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_silent_sensor_is_a_violation(governor, machine, signal):
    with sensed_pod(governor, hybrid=False) as pod:
        script = f"""
            mkfifo ../out
            {container(pod, "sh", "-c", "echo up; exec sleep 600")} >../out &
            read up <../out
            kill -{signal} $(cat {SENSORS_CGROUP}/cgroup.procs)
            wait $!
        """
        assert machine.run("sh", "-c", script, cwd=pod.files).status == KILLED
        events = story(governor, pod)
    assert [event["reason"] for event in events[-2:]] == ["sensor_silent", "violation"]
