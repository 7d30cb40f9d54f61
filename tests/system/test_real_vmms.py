# SPDX-License-Identifier: Apache-2.0
"""The real Firecracker, its jailer and Cloud Hypervisor, where they are on PATH, in the real jail.

No guest runs: these copies of the plugins hold back the request that would start one.
"""

import copy
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import nullcontext, suppress

import pytest

from rig import BUILD
from rig.agent import FAILED
from rig.machine import wait_for
from vmms.bench import RUNTIMES, fake_devices, host_with_stand_ins
from vmms.puppet import describe, jailed_processes

pytestmark = pytest.mark.optional_program

PROGRAMS = {"firecracker": ["firecracker", "jailer"], "cloud-hypervisor": ["cloud-hypervisor"]}


@pytest.fixture(scope="module", params=RUNTIMES)
def vmm(request):
    if not all(map(shutil.which, PROGRAMS[request.param])):
        pytest.skip(f"{request.param} is not on PATH")
    return request.param


@pytest.fixture(scope="module")
def host(machine, vmm):
    """It has a template that the stand-in saved under the real program's version."""
    machine = copy.copy(machine)
    tree = machine.make_folder()
    machine.run("cp", "-a", BUILD / "bin", BUILD / "lib", BUILD / "share", tree).check()
    machine.corpoclaw = tree / "bin/corpoclaw"
    with host_with_stand_ins(machine) as host:
        version = machine.run(shutil.which(vmm), "--version").check().stdout.splitlines()[0]
        host.bench.install(vmm, version)
        with fake_devices(machine):
            host.build_template(vmm)
            host.stop()
        shutil.copy(BUILD / f"tests/held/{vmm}.so", tree / "lib/corpoclaw/plugins")
        host.bench.close()
        for name in PROGRAMS[vmm]:
            shutil.copy(shutil.which(name), host.programs / name)
        # Firecracker leaves KVM alone until it starts a guest. The other asks for its version.
        with fake_devices(machine) if vmm == "firecracker" else nullcontext():
            if not opens("/dev/kvm"):
                pytest.skip(
                    "its API server needs /dev/kvm, which CORPOCLAW_KVM=1 leaves in the rig"
                )
            yield host
            host.stop()


def opens(path):
    with suppress(OSError):
        os.close(os.open(path, os.O_RDWR))
        return True
    return False


def ask(pid, path):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock, suppress(OSError, ValueError):
        connection.sock.connect(f"/proc/{pid}/root/sockets/api.sock")
        connection.request("GET", path)
        return json.load(connection.getresponse())


def configured(vmm):
    """The VMM's pid and its own account of the machine, once the last request has come."""
    for pid in jailed_processes():
        answer = ask(pid, "/vm/config" if vmm == "firecracker" else "/api/v1/vm.info")
        config = answer.get("config", answer) if isinstance(answer, dict) else {}
        if config.get("vsock"):
            return pid, config


def check_firecracker(config):
    drives = [(drive["path_on_host"], drive["is_read_only"]) for drive in config["drives"]]
    assert drives == [("/root.img", True), ("/own.img", False)]
    assert config["boot-source"]["boot_args"].count("channel=vsock") == 1
    assert config["machine-config"]["mem_size_mib"] == 1024
    assert config["network-interfaces"][0]["host_dev_name"] == "tap0"
    assert config["mmds-config"] is None


def check_cloud_hypervisor(config):
    """It passes over fields that it does not know, so each is read back."""
    keys = "path", "readonly", "image_type", "backing_files"
    assert [[disk[key] for key in keys] for disk in config["disks"]] == [
        ["/root.img", True, "Raw", False],
        ["/own.img", False, "Raw", False],
    ]
    assert config["payload"]["cmdline"].count("channel=vsock") == 1
    assert (config["memory"]["size"], config["cpus"]["nested"]) == (1 << 30, False)
    assert (config["serial"]["mode"], config["console"]["mode"]) == ("Tty", "Off")
    assert config["net"][0]["tap"] == "tap0" and config["landlock_enable"]


def options(vmm):
    return ["--runtime", vmm, "--tenant", "a", "--template", vmm]


def test_it_takes_the_whole_configuration(host, vmm):
    argv = host.run_argv("", "true", options=[*options(vmm), "--cold"])
    with subprocess.Popen(argv, cwd=host.workspace, env=host.env, stderr=subprocess.PIPE) as run:
        found = wait_for(lambda: configured(vmm) or run.poll(), "the VMM's configuration", 60)
        assert run.poll() is None, run.stderr.read()
        pid, config = found
        process, files = describe(pid), set(os.listdir(f"/proc/{pid}/root"))
        os.kill(pid, signal.SIGKILL)
        complaint = run.stderr.read().decode()
    {"firecracker": check_firecracker, "cloud-hypervisor": check_cloud_hypervisor}[vmm](config)
    assert "0" not in process["Uid"] + process["Gid"] and int(process["CapEff"][0], 16) == 0
    assert {"kernel", "initramfs", "root.img", "own.img"} < files and "proc" not in files
    assert "held back: PUT " in complaint


def test_it_reads_a_snapshot_as_far_as_the_stand_in_wrote_one(host, vmm):
    """So it has understood the request, and may open the files."""
    result = host.run("", "true", options=options(vmm))
    complaint = {
        "firecracker": "Failed to load snapshot state",
        "cloud-hypervisor": "missing field",
    }
    assert result.status == FAILED and complaint[vmm] in result.stderr
