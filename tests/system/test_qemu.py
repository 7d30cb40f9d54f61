# SPDX-License-Identifier: Apache-2.0
"""The real QEMU in its jail, seen from the host."""

import ctypes
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from background import PATIENCE, sandbox
from machines import VMM_GROUP
from processes import children_of, status_of
from rig.agent import KILLED, held_by
from rig.machine import wait_for

SYS_PIDFD_GETFD = 438


def parent_of(process):
    return Path("/proc", *status_of(process)["PPid"])


def qemu_of(agent):
    [start] = agent.events("start")
    [procs] = Path("/sys/fs/cgroup").glob(f"**/*{start['sandbox']}*/workload/cgroup.procs")
    [pid] = procs.read_text().split()
    return Path("/proc", pid)


def monitor_of(machine, qemu):
    """The supervisor's end of QMP. Through it, a test makes QEMU do what a guest would have to
    break into it for."""
    inode = (qemu / "fd/3").stat().st_ino
    peer = re.search(rf"\* {inode}\s+\* (\d+)", machine.run("ss", "-xnH").check().stdout)[1]
    supervisor = parent_of(parent_of(qemu))
    [fd] = (fd for fd in (supervisor / "fd").iterdir() if os.readlink(fd) == f"socket:[{peer}]")
    with open(os.pidfd_open(int(supervisor.name)), "rb") as pidfd:
        copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd.fileno(), int(fd.name), 0)
    return socket.socket(fileno=copy)


def make_it_open(monitor, path):
    """QEMU's answer, or None if it has ended."""
    arguments = {
        "driver": "file",
        "node-name": f"n{len(path)}",
        "filename": path,
        "read-only": True,
    }
    arguments["locking"] = "off"  # or it opens /dev/null, to try a lock
    monitor.settimeout(PATIENCE)
    monitor.sendall(json.dumps({"execute": "blockdev-add", "arguments": arguments}).encode())
    with monitor.makefile() as lines:
        return next((line for line in map(json.loads, lines) if "event" not in line), None)


def check_process(qemu):
    status, supervisor = status_of(qemu), parent_of(parent_of(qemu))
    [uid] = set(status["Uid"])
    assert int(uid) > 1 << 30
    assert (set(status["Gid"]), status["Groups"]) == ({str(VMM_GROUP)}, [])
    for thread in map(status_of, (qemu / "task").iterdir()):
        assert (thread["Seccomp"], thread["NoNewPrivs"]) == (["2"], ["1"])
        assert {thread[f"Cap{kind}"][0] for kind in ("Prm", "Eff", "Bnd", "Amb")} == {"0" * 16}
    for kind in "mnt", "pid", "ipc", "uts", "net":
        assert os.readlink(qemu / "ns" / kind) != os.readlink(supervisor / "ns" / kind)
    assert (qemu / "environ").read_bytes() == b""


def check_files(qemu):
    mounts = [line.split() for line in (qemu / "mountinfo").read_text().splitlines()]
    assert [fields[4] for fields in mounts if fields[5].startswith("rw")] == ["/own-disk"]
    own = {"dev", "devices", "firmware", "memory", "own-disk", "root-disk"}
    assert set(os.listdir(qemu / "root")) == own | {"etc", "lib", "lib64", "usr"}
    assert os.listdir(qemu / "root/etc") == ["ld.so.cache"]
    assert os.listdir(qemu / "root/dev") == ["urandom"]
    assert os.listdir(qemu / "root/usr/bin") == ["qemu-system-x86_64"]

    writable = {os.readlink(fd): fd.lstat().st_mode & 0o200 for fd in (qemu / "fd").iterdir()}
    assert {name: bool(mode) for name, mode in writable.items() if name.startswith("/")} == {
        "/dev/null": True,
        "/dev/net/tun": True,
        "/memfd:vmm-log (deleted)": True,
        "/own-disk": True,
        "/root-disk": False,
        "/memory": False,
    }
    maps = [line.split() for line in (qemu / "maps").read_text().splitlines()]
    assert {fields[1] for fields in maps if fields[-1] == "/memory"} == {"rw-p"}


def helpers_of(supervisor):
    """Those that are alive: the warden, the bridge, the file server and others."""
    states = map(status_of, children_of(supervisor.name))
    return [state["Name"][0] for state in states if state["State"][0] != "Z"]


@pytest.mark.parametrize("supervisor_is_late", [False, True])
def test_qemu_is_jailed_and_is_killed_for_a_file_that_is_not_its_own(
    agent, machine, disk_template, supervisor_is_late
):
    """A supervisor that is late finds the sensor gone too, and must still name the cause."""
    foreign = "/lib/x86_64-linux-gnu/libc.so.6"  # the jail holds it, and QEMU has opened it before
    with sandbox(agent, options=disk_template.install(agent)) as run:
        qemu = qemu_of(agent)
        check_process(qemu)
        check_files(qemu)
        with monitor_of(machine, qemu) as monitor:
            assert make_it_open(monitor, "/firmware/bios-256k.bin") == {"return": {}}
            assert agent.events("kill") == []
            supervisor = parent_of(parent_of(qemu))
            if supervisor_is_late:
                os.kill(int(supervisor.name), signal.SIGSTOP)
            assert "vm-bridge" in helpers_of(supervisor)
            assert make_it_open(monitor, foreign) is None
        if supervisor_is_late:
            wait_for(lambda: "vm-bridge" not in helpers_of(supervisor), "the bridge's end")
            os.kill(int(supervisor.name), signal.SIGCONT)
        assert run.wait(PATIENCE) == KILLED
        complaint = run.stderr.read()

    assert "its VMM opened a file that is not its own" in complaint
    assert foreign in complaint
    [start], [access], [kill] = map(agent.events, ("start", "file", "kill"))
    assert "seccomp" in held_by(start)["vmm"]
    assert (access["path"], access["verdict"], access["observer"]) == (foreign, "kill", "host")
    assert (kill["reason"], kill["observer"]) == ("vmm_file", "host")
