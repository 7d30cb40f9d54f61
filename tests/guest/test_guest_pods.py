# SPDX-License-Identifier: Apache-2.0
"""A pod's file, exec and module rules under BPF LSM, with runc and the real hook."""

import shlex
from contextlib import closing

import pytest

from bare_pods import governing
from rig import SOAK
from rig.agent import KILLED, held_by
from rig.bare_pod import OUTCOMES, TRIES, BarePod, by_hand
from rig.guest import kernel
from rig.machine import wait_for


@pytest.fixture
def governor(agent):
    with governing(agent, "runc"):
        yield agent


@pytest.mark.parametrize("machine", kernel.SERIES[: None if SOAK else 1], indirect=True)
def test_a_pods_containers_are_held_and_nothing_else_is(governor, machine):
    agent = governor
    with closing(BarePod(agent, "agents").start()) as pod:
        files = "mkdir hooks; for name in secret plain .env; do echo hunter2 >$name; done"
        machine.sh(f"{files}; cp /usr/bin/busybox true", cwd=pod.files)
        first = pod.container("sh", "-c", TRIES, capabilities=["CAP_NET_ADMIN"])
        assert machine.run(*first).check().stdout.splitlines() == OUTCOMES.split(", ")

        # While a second container waits, the same files are used from outside: from the root
        # cgroup, and from two containers of another pod.
        inside = "echo up; read go; read key </w/secret; echo returned $key"
        second = pod.container("sh", "-c", inside)
        outside = "read key <secret; echo >hooks/outside; ./true && echo $key"
        script = f"""
            mkfifo ../in ../out
            {shlex.join(second)} <../in >../out &
            exec 3>../in 4<../out
            read up <&4
            sh -c '{outside}'
            {by_hand(pod.cgroup + "0", "a", outside)}
            {by_hand(pod.cgroup + "0", "b", outside)}
            runc exec {second[-1]} sh -c 'read key <.env || echo exec is held'
            echo go >&3
            cat <&4
            wait $!
        """
        result = machine.run("sh", "-c", script, cwd=pod.files)
        assert (result.status, result.stdout) == (KILLED, "hunter2\n" * 3 + "exec is held\n")
        wait_for(lambda: agent.events("stop"), "the pod's end", pause=0.5)

    events = [event for event in agent.events() if event["sandbox"]]
    assert {event["pod"] for event in events} == {pod.name}
    held = held_by(events[0])
    assert {held[rule] for rule in ("files.deny", "files.read_only", "exec.allow")} == {"bpf-lsm"}
    assert [(e["path"], e["verdict"]) for e in events if e["type"] == "file"] == [
        ("/w/.env", "deny"),
        ("/w/hooks", "deny"),
        ("/usr/bin/openssl", "deny"),
        ("/w/true", "deny"),
        ("/w/.env", "deny"),
        ("/w/secret", "kill"),
    ]
    assert "autoload" in [e["operation"] for e in events if e["type"] == "module"]
    assert "./true" not in [e["path"] for e in events if e["type"] == "exec"]
    assert [e["reason"] for e in events[-2:]] == ["denied_file", "violation"]

    with closing(BarePod(agent, "agents").start()) as pod:
        script = "; ".join(by_hand(pod.cgroup, name, f"echo {name}") for name in ("pause", "stray"))
        assert machine.run("sh", "-c", script).stdout == "pause\n"
        wait_for(lambda: agent.events("stop")[1:], "the pod's end", pause=0.5)
    assert "no hook announced it" in agent.events("stop")[1]["error"]
