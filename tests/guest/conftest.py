# SPDX-License-Identifier: Apache-2.0
"""Each test here runs once in each kernel, on runc. One guest serves all of a kernel's tests."""

import os

import pytest

from containment.record import place_of, rows_of
from rig import FILTER_TESTS, SOAK
from rig.agent import Agent
from rig.guest import kernel
from rig.guest.qemu import Guest
from rig.internet.client import Internet
from rig.jail import TOOLS
from rig.probe import PROBE

collect_ignore = [] if os.environ.get("CORPOCLAW_EMULATED_KVM") == "1" else ["test_guest_kvm.py"]
collect_ignore += (
    [] if os.environ.get("CORPOCLAW_EMULATED_IOMMU") == "1" else ["test_guest_vfio.py"]
)


def pytest_collection_modifyitems(config, items):
    own = [item for item in items if "/guest/" in item.nodeid]
    slow = [item for item in own if any(row.soaks_in(place_of(item)) for row in rows_of(item))]
    if not SOAK:
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def pytest_collection_finish(session):
    """A download has to come before any system test takes this process off the network."""
    if any("/guest/" in item.nodeid for item in session.items):
        for series in kernel.SERIES:
            kernel.fetch(series)


@pytest.fixture(scope="session", params=kernel.SERIES)
def machine(request):
    tools = [PROBE, *TOOLS, *([FILTER_TESTS] if FILTER_TESTS.exists() else [])]
    with Guest(request.param, tools) as guest:
        yield guest
        console = guest.console()
    assert "Call Trace" not in console, console


@pytest.fixture(scope="session", autouse=True)
def world(machine):
    return Internet(machine)


@pytest.fixture(scope="session")
def first_agent(machine):
    agent = Agent(machine)
    yield agent
    agent.stop()


@pytest.fixture
def agent(machine, first_agent):
    """All share one state directory: loading the programs takes an emulated processor seconds."""
    return Agent(machine, state_dir=first_agent.state_dir)


@pytest.fixture
def runtime():
    return "runc"
