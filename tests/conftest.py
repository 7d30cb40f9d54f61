# SPDX-License-Identifier: Apache-2.0
"""Fixtures for any `machine`; tests/system and tests/guest each supply that, and `world`."""

import os

import pytest

from rig import SOAK
from rig.agent import Agent

pytest.register_assert_rewrite(
    "rig.object_cases",
    "fake_gpus",
    "full_disk",
    "kube_client",
    "policy_command",
    "sites",
    "tainted",
    "terminals",
    "workspaces",
)

pytest_plugins = ["containment.record", "rig.times"]


@pytest.fixture
def agent(machine, request):
    """A fresh state directory and workspace. It runs on `runtime` if the test names that."""
    wanted = request.getfixturevalue("runtime") if "runtime" in request.fixturenames else "runc"
    agent = Agent(machine, wanted)
    yield agent
    agent.stop()


@pytest.fixture
def run(agent):
    return agent.run


@pytest.fixture
def events(agent):
    return agent.events


@pytest.fixture
def workspace(agent):
    return agent.workspace


@pytest.fixture
def internet(world, agent):
    """The far side, having seen nothing yet. Its CA is ca.pem in the workspace."""
    agent.machine.write(agent.workspace / "ca.pem", world.ca)
    world.reset()
    return world


def pytest_collection_modifyitems(items):
    """What is left for a soak is not collected, since a skip fails in CI."""

    def is_dear(item):
        return any(mark.kwargs.get("where", "") in item.name for mark in item.iter_markers("soak"))

    items[:] = [item for item in items if SOAK or not is_dear(item)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip would hide a missing package, so it fails."""
    report = (yield).get_result()
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[2]
        if not item.get_closest_marker("optional_program") and "../shared" not in reason:
            report.outcome = "failed"
            report.longrepr = f"a test may not skip in CI. {reason}"
