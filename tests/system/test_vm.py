# SPDX-License-Identifier: Apache-2.0
"""What all VMs share: a cold boot as a user first meets it, the rehearsal, and the channel."""

import pytest

from machines import TCG
from rig.agent import FAILED, KILLED

CREDIT = 2  # a type of frame, in plugins/guest/mux.h


def test_a_command_runs_on_a_kernel_of_its_own(agent, machine, internet):
    script = """
        cat; uname -r > kernel; echo complaint >&2
        curl -sS --cacert ca.pem https://files.example.com/hello; exit 7
    """
    policy = "trust: agent\nrequire: [bpf-lsm]\negress: {allow: [{name: files.example.com}]}"

    result = agent.run(policy, "sh", "-c", script, options=TCG, stdin="typed\n")

    assert (result.status, result.stdout) == (7, "typed\nhello from the origin\n"), result.stderr
    assert "complaint\n" in result.stderr
    assert "TCG is no security boundary" in result.stderr
    kernel = (agent.workspace / "kernel").read_text()
    assert kernel.startswith("6.") and kernel != machine.run("uname", "-r").stdout
    assert [request.path for request in internet.seen().requests] == ["/hello"]
    [start] = agent.events("start")
    assert (start["runtime"], start["boot"]) == ("qemu", "cold")
    accel = next(entry for entry in start["mechanisms"] if entry["rule"] == "accel")
    assert accel["mechanism"] == "tcg" and "no security boundary" in accel["limitation"]


@pytest.mark.soak
def test_a_waiting_machines_rehearsal_leaves_no_trace(agent, disk_template, plain_template):
    agent.configure("pool: {memory: 8GiB}")
    script = "ls -A / /dev/shm; grep -c ' fuse ' /proc/mounts; cat /etc/passwd"

    for template in disk_template, plain_template:
        options = template.install(agent)
        restored = agent.run("", "sh", "-c", script, options=options).check()
        agent.cli("pool", "set", template.name, "--size", "1", "--wait").check()
        pooled = agent.run("", "sh", "-c", script, options=options).check()
        agent.cli("pool", "remove", template.name).check()

        assert pooled.stdout == restored.stdout
        starts = agent.events("start")[-2:]
        assert [start["boot"] for start in starts] == ["restored", "pool"]
        execs = agent.events("exec")
        first, second = (
            [event["argv"] for event in execs if event["sandbox"] == start["sandbox"]]
            for start in starts
        )
        assert first == second != []


# The guest's root takes a copy of its init's descriptor of the channel, and writes a frame to it.
SEND_FRAME = """
import ctypes, os, struct, sys, time
open("made", "w").close()
port = next(fd for fd in os.listdir("/proc/1/fd") if "vport" in os.readlink(f"/proc/1/fd/{fd}"))
channel = ctypes.CDLL(None).syscall(438, os.pidfd_open(1), int(port), 0)
kind, stream, value = map(int, sys.argv[1:4])
os.write(channel, struct.pack("=HHI", kind, stream, value))
time.sleep(float(sys.argv[4]))
"""


@pytest.mark.place("qemu")
@pytest.mark.case("agent", "A guest's root sends a malformed frame on its channel", needs="vm")
def test_a_malformed_frame_ends_the_machine(agent, plain_template):
    def send(kind, stream, value, then_wait):
        command = ("python3", "-S", "-c", SEND_FRAME, kind, stream, value, then_wait)
        policy = "kernel: {privileged: true}"
        return agent.run(policy, *command, options=plain_template.install(agent))

    result = send(CREDIT, 999, 0, then_wait=600)
    assert result.status in (FAILED, KILLED), result.stderr
    assert "malformed frame" in result.stderr or "sensor" in result.stderr
    assert not (agent.workspace / "made").exists()

    send(CREDIT, 1, 0, then_wait=0).check()
    assert (agent.workspace / "made").exists()


# Each prints its name if it works. clone3 is call 435, and 0x10000000 is CLONE_NEWUSER.
TRY_ROOTS_POWERS = """
import ctypes, glob, os, struct
for path in "/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger", "/sys/fs/cgroup/cgroup.procs":
    try:
        os.close(os.open(path, os.O_WRONLY))
        print(os.path.basename(path), flush=True)
    except OSError:
        pass
if glob.glob("/dev/vport*"):
    print("channel", flush=True)
if any(open(name).read().startswith("corpoclaw-sens") for name in glob.glob("/proc/[0-9]*/comm")):
    print("sensor", flush=True)
arguments = struct.pack("8Q", 0x10000000, 0, 0, 0, 17, 0, 0, 0)
child = ctypes.CDLL(None).syscall(435, arguments, len(arguments))
if child == 0:
    os._exit(0)
if child > 0:
    print("namespace")
"""


@pytest.mark.place("qemu")
@pytest.mark.case("files", "User 0 in a guest: `/proc/sys`, its cgroup, the channel", needs="vm")
def test_user_zero_is_not_the_guests_root(agent, plain_template):
    def powers(policy):
        command = ("python3", "-S", "-c", TRY_ROOTS_POWERS)
        return agent.run(policy, *command, options=plain_template.install(agent)).check().stdout

    assert powers("") == ""
    assert powers("kernel: {privileged: true}").split() == [
        *("core_pattern", "sysrq-trigger", "cgroup.procs"),
        *("channel", "sensor", "namespace"),
    ]
