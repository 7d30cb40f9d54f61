# SPDX-License-Identifier: Apache-2.0
"""Fixtures that offer and lend the GPUs of the made-up bus in rig/pci.py."""

import json
import shutil
from contextlib import contextmanager

import pytest

from rig import BUILD
from rig import pci_layouts as layouts
from rig.pci import KERNEL, fake_host, put

RADEON = "0b:00.0"


@pytest.fixture
def host(agent):
    with fake_host() as host:
        agent.env["LD_PRELOAD"] = str(KERNEL)
        try:
            yield host
            agent.stop()
        finally:
            shutil.rmtree(agent.state_dir / "gpus", ignore_errors=True)
            shutil.rmtree("/run/nvidia", ignore_errors=True)


def offer(agent, *devices, tenants="['*']", more=""):
    listed = json.dumps(devices)
    agent.configure(f"spare_slots: 0\ngpus: [{{devices: {listed}, tenants: {tenants}{more}}}]")


def gpus(agent):
    found = agent.cli_json("gpu", "list")
    return {gpu["address"].removeprefix("0000:"): gpu for gpu in found}


def kinds(gpu, by="vfio"):
    assert gpu[by]["lendable"] == (not gpu[by]["obstacles"])
    assert all(obstacle["reason"] and obstacle["fix"] for obstacle in gpu[by]["obstacles"])
    return [obstacle["kind"] for obstacle in gpu[by]["obstacles"]]


@contextmanager
def opened(number_file):
    """Gives the file the number of /dev/full, and holds that open."""
    put(number_file, "1:7")
    with open("/dev/full", "wb"):
        yield


@pytest.fixture(scope="module")
def program(machine):
    prefix = machine.make_folder()
    machine.run("cmake", "--install", BUILD, "--prefix", prefix).check()
    for plugin in (BUILD / "tests/borrowers").glob("*.so"):
        shutil.copy(plugin, prefix / "lib/corpoclaw/plugins")
    yield prefix / "bin/corpoclaw"
    shutil.rmtree(prefix)


@pytest.fixture
def bus(agent, program, monkeypatch, host):
    monkeypatch.setattr(agent.machine, "corpoclaw", program)
    agent.runtime_options = ["--runtime", "vfio"]
    return host


def lend(agent, *devices, **more):
    agent.machine.sh("umount /proc/driver")  # runc mounts no /proc while a part of ours is covered
    offer(agent, *devices, **more)
    agent.start()


@pytest.fixture
def radeon(agent, bus):
    layouts.radeon(bus)
    lend(agent, RADEON)
    return bus
