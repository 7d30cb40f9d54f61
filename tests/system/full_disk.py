# SPDX-License-Identifier: Apache-2.0
"""A state directory that can run out of room."""

import pytest


@pytest.fixture
def small_disk(agent, machine, request):
    """Makes the state directory a small filesystem, and gives a file that can fill it."""
    agent.stop()
    machine.sh(f"mkdir -p {agent.state_dir}")
    machine.sh(f"mount -t tmpfs -o size=64m,mode=711 t {agent.state_dir}")
    if agent.runtime == "qemu":
        request.getfixturevalue("plain_template").install(agent)
    yield agent.state_dir / "ballast"
    agent.stop()
    machine.sh(f"umount {agent.state_dir}")


def fill(machine, ballast):
    assert "No space" in machine.run("dd", "if=/dev/zero", f"of={ballast}", "bs=1M").stderr
