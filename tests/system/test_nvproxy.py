# SPDX-License-Identifier: Apache-2.0
"""The real runsc with nvproxy on. The driver's files are made up, and no ioctl is answered."""

import json
import os
import shutil
from pathlib import Path

import pytest

from fake_gpus import host, offer  # noqa: F401
from rig import SYSTEM_PATH
from rig import pci_layouts as layouts
from rig.agent import FAILED, mechanisms
from rig.pci import mount, put

ONE = "gpu: {count: 1}"
VERSION = Path("/sys/module/nvidia/version")
LIBRARIES = Path("/usr/lib64")
# Each is /dev/random, since gVisor polls a node of the driver's.
MAKE_NODES = """
mkdir layers; mount -t tmpfs rig layers; cd layers; mkdir upper work pts shm
for name in pts shm; do mount --bind /dev/$name $name; done
mount -t overlay -o lowerdir=/dev,upperdir=upper,workdir=work rig /dev
for name in pts shm; do mount --bind $name /dev/$name; done
for name in 0 3 ctl -uvm; do mknod -m 666 /dev/nvidia$name c 1 8; done
"""
RECORDER = """#!/bin/sh
[ "$1" = nvproxy ] || {{ echo "$@" >{folder}/arguments; cp /run/bundle/config.json {folder}; }}
exec {runsc} "$@"
"""


@pytest.fixture
def driver(agent, host):  # noqa: F811
    """Gives its version. The GPU that is lent has the minor 3."""
    layouts.cloud(host)
    host.tell_as_nvidia("00:1e.0", "Tesla T4", 3)
    known = agent.machine.run("runsc", "nvproxy", "list-supported-drivers").check().stdout.split()
    put(VERSION, version := max(known))
    agent.machine.sh(MAKE_NODES, agent.folder)
    links = {path: path.resolve() for path in LIBRARIES.iterdir()}
    mount("rig", LIBRARIES, "tmpfs")
    for path, target in links.items():
        path.symlink_to(target)
    shutil.copy("/usr/lib/x86_64-linux-gnu/libz.so.1", LIBRARIES / f"libcuda.so.{version}")
    os.mkdir("/dev/proc")
    mount("proc", "/dev/proc", "proc")  # gVisor needs one of which nothing is covered

    recorder = agent.folder / "runsc"
    runsc = shutil.which("runsc", path=SYSTEM_PATH)
    recorder.write_text(RECORDER.format(folder=agent.folder, runsc=runsc))
    recorder.chmod(0o755)
    agent.env["PATH"] = f"{agent.folder}:{agent.env['PATH']}"
    agent.runtime = "gvisor"
    offer(agent, "00:1e.0")
    agent.start()
    return version


def test_a_sandbox_gets_its_own_gpu_and_the_drivers_library(agent, driver):
    script = """
        for node in /dev/nvidia*; do exec 3<>$node && stat -c '%n %T' $node; done
        LD_PRELOAD=libcuda.so.1 grep -m1 -o '/dev/driver/.*' /proc/self/maps
        grep -o ' /dev/driver [a-z0-9]* ro' /proc/mounts | cut -d' ' -f4
        for minor in 3 0; do
            mknod /dev/shm/$minor c 195 $minor
            (: </dev/shm/$minor) 2>/dev/null && echo $minor opens || echo $minor does not
        done
    """
    said = agent.run(ONE, "sh", "-c", script).check().stdout.splitlines()
    config = json.loads((agent.folder / "config.json").read_text())
    held = mechanisms(agent.events("start")[0])

    assert sorted(said[:3]) == ["/dev/nvidia-uvm 0", "/dev/nvidia3 3", "/dev/nvidiactl ff"]
    assert said[3:] == [f"/dev/driver/libcuda.so.{driver}", "ro", "3 opens", "0 does not"]
    assert len(config["linux"]["devices"]) == 3
    assert f"--nvproxy-driver-version={driver} " in (agent.folder / "arguments").read_text()
    assert held["gpu.driver"]["mechanism"] == f"nvidia {driver}"

    without = agent.run("", "sh", "-c", "ls /dev; env").check().stdout
    assert "nvidia" not in without
    assert "driver" not in without
    assert "nvproxy" not in (agent.folder / "arguments").read_text()


def test_what_gvisor_cannot_proxy_is_refused_with_the_reason(agent, driver):
    def refusal():
        result = agent.run(ONE, "true")
        assert result.status == FAILED, result
        return result.stderr

    (LIBRARIES / f"libcuda.so.{driver}").unlink()
    assert f"the host has no libcuda.so.{driver}" in refusal()
    os.unlink("/dev/nvidia-uvm")
    assert "there is no device /dev/nvidia-uvm" in refusal()
    os.chmod("/dev/nvidia3", 0o660)
    assert "cannot open /dev/nvidia3; it needs the mode 0666" in refusal()
    put(Path("/proc/driver/nvidia/capabilities/gpu3/mig/gi1/access"))
    assert "MIG" in refusal()
    shutil.rmtree("/proc/driver/nvidia/capabilities")
    put(VERSION, driver[:-1])
    told = refusal()
    assert f"does not know NVIDIA's driver {driver[:-1]};" in told
    assert told.endswith(f" {driver}\n")
    assert not (agent.folder / "arguments").exists()
