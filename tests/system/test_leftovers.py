# SPDX-License-Identifier: Apache-2.0
"""However sandboxes end, nothing of them is left."""

import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from background import go, listed, sandbox
from rig import SOAK, census
from rig.agent import FAILED, KILLED
from rig.census import FREED_LATER
from rig.egress_cases import CURL, FILES, allow, send
from rig.internet import ECHO
from rig.machine import LocalMachine, wait_for

RUNS = 200 if SOAK else 42  # each ending on each runtime
WAIT = "echo up; exec sleep 600"


@contextmanager
def client(agent, runtime, script):
    argv = agent.run_argv(allow(FILES), "sh", "-c", script, options=["--runtime", runtime])
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=agent.workspace, env=agent.env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def expect(process, status):
    output, _ = process.communicate(timeout=LocalMachine.patience)
    assert process.returncode == status, output


def finishes(script, status):
    def ending(agent, runtime, _):
        with client(agent, runtime, script) as process:
            expect(process, status)

    return ending


def is_signalled(number, status):
    def ending(agent, runtime, _):
        with client(agent, runtime, WAIT) as process:
            assert process.stdout.readline() == b"up\n"
            process.send_signal(number)
            expect(process, status)

    return ending


def is_cut_short(agent, runtime, chance):
    """The client dies at any point of the start."""
    with client(agent, runtime, WAIT):
        time.sleep(chance.uniform(0, 0.15))


ENDINGS = [
    finishes("true", 0),
    finishes("sleep 600 & exit 3", 3),
    finishes(f"{CURL} https://files.example.com/hello", 0),
    finishes(f"echo work >result; {send(ECHO, 9000)}", KILLED),
    is_signalled(signal.SIGINT, 128 + signal.SIGINT),
    is_signalled(signal.SIGKILL, -signal.SIGKILL),
    is_cut_short,
]


def without_id(bpf_object):
    return bpf_object.rpartition(" ")[0]


def test_many_runs_leave_nothing(agent, machine, internet):
    before = census.take(machine)

    # The twin: the census does see a sandbox that exists.
    with client(agent, "runc", WAIT) as process:
        assert process.stdout.readline() == b"up\n"
        alive = census.added(before, census.take(machine))
    assert set(alive) >= set(before) - {"mount"}

    def one_run(number):
        runtime = "gvisor" if number % 6 == 0 else "runc"
        ENDINGS[number % len(ENDINGS)](agent, runtime, random.Random(number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(one_run, range(RUNS)))
    agent.stop()

    # Other programs on this machine may load BPF objects of their own.
    kinds = set(map(without_id, alive["bpf"]))
    left = census.added(before, census.take(machine))
    left["bpf"] = {item for item in left.get("bpf", ()) if without_id(item) in kinds}
    assert set(left) <= FREED_LATER, left

    def remaining():
        now = census.take(machine)
        return [item for kind, items in left.items() for item in items & now[kind]]

    with suppress(TimeoutError):
        wait_for(lambda: not remaining(), "the kernel to free them")
    assert remaining() == []
    assert [*agent.state_dir.glob("bpf/*"), *agent.state_dir.glob("sandboxes/*")] == []

    starts, stops = (Counter(e["sandbox"] for e in agent.events(t)) for t in ("start", "stop"))
    assert len(starts) > RUNS * (len(ENDINGS) - 1) // len(ENDINGS)
    assert all(stops[sandbox] == 1 for sandbox in starts)


def test_a_machine_leaves_no_vmm_tap_or_disk(agent, machine, internet, disk_template):
    options = disk_template.install(agent)

    def violate(run, _):
        go(run)

    def kill(_, info):
        agent.cli("kill", info["sandbox"]).check()

    def kill_supervisor(_, info):
        machine.signal(info["supervisor_pid"], signal.SIGKILL)

    def parts():
        found = census.take(machine)
        names = {f"process {item.split()[1]}" for item in found["process"]}
        pids = [item.split()[0] for item in found["process"]]
        tables = [
            text for pid in pids for text in census.read_all(f"/proc/{pid}", "net/dev").values()
        ]
        return {
            "vmm": any(name.startswith("process qemu") for name in names),
            "helper": bool(names & {"process vm-bridge", "process file-server"}),
            "tap": any("tap0" in table for table in tables),
            "disk": any(agent.state_dir.glob("sandboxes/**/own.ext4")),
        }

    before = census.take(machine)
    for ending, status in (violate, KILLED), (kill, KILLED), (kill_supervisor, FAILED):
        then = f"nc {ECHO} 9000; sleep 600"
        with sandbox(agent, before="echo work >result", then=then, options=options) as run:
            [info] = listed(agent)
            assert all(parts().values()), parts()
            ending(run, info)
            assert run.wait(LocalMachine.patience) == status
        wait_for(lambda: not any(parts().values()), f"the machine to go after {ending.__name__}")
    wait_for(lambda: len(agent.events("stop")) == 3, "the agent to clean up")
    agent.stop()

    def left():
        return census.added(before, census.take(machine)).keys() - {"bpf"}

    wait_for(lambda: not left(), "the kernel to free the networks")
    assert [stop["workspace"]["result"] for stop in agent.events("stop")] == ["quarantined"] * 3
    assert [*agent.state_dir.glob("sandboxes/*"), *agent.workspace.glob("result")] == []
