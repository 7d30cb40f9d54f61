# SPDX-License-Identifier: Apache-2.0
"""Every system test runs inside the rig. docs/testing.md describes the fixtures."""

import os

import pytest

from bare_pods import new_pod  # noqa: F401
from brokered import SECRET
from containment.record import rows_of
from custody import ca  # noqa: F401
from fleets import offer, operator  # noqa: F401
from forge import forge  # noqa: F401
from full_disk import small_disk  # noqa: F401
from machines import (  # noqa: F401
    disk_template,
    guest_kernel,
    plain_template,
    template_store,
)
from packaged import deb, image_layout  # noqa: F401
from rig import BUILD, SOAK, isolation
from rig.containerd.daemon import Containerd
from rig.containerd.kubelet import Cri
from rig.internet.client import Internet
from rig.kafka.broker import Broker
from rig.lone_broker import LoneBroker
from rig.origin import Origin
from shipping import destination
from ssh_servers import logins, servers  # noqa: F401
from topics import Node, generate_schema, new_name
from users import shared  # noqa: F401


@pytest.fixture(scope="session")
def machine():
    return isolation.enter()


@pytest.fixture(scope="session", autouse=True)
def world(machine):
    return Internet(machine)


@pytest.fixture(scope="session")
def shared_origin(world):
    return Origin(world)


@pytest.fixture
def origin(shared_origin, internet):
    """api.example.com and other.example.com, having received nothing and with no handler."""
    shared_origin.reset()
    return shared_origin


@pytest.fixture
def lone(origin, world):
    """A broker without a sandbox. It has a secret and a door, and waits for its plan."""
    lone = LoneBroker(world.ca)
    lone.order(secret={"name": "model", "value": SECRET.encode()})
    lone.open_door()
    yield lone
    lone.finish()


@pytest.fixture(params=["runc", "gvisor", "qemu"])
def runtime(request):
    return request.param


@pytest.fixture(autouse=True)
def machine_options(request):
    """On `qemu`, each run is a clone of one snapshot."""
    if "runtime" in request.fixturenames and request.getfixturevalue("runtime") == "qemu":
        agent = request.getfixturevalue("agent")
        agent.runtime_options = request.getfixturevalue("plain_template").install(agent)


def pytest_collection_modifyitems(items):
    """Emulation is slow, so `qemu` gets the containment cases and what asks for it."""

    def is_spared(item):
        if getattr(getattr(item, "callspec", None), "params", {}).get("runtime") != "qemu":
            return False
        wanted = [SOAK or not row.soaks_in("qemu") for row in rows_of(item)]
        wanted += [SOAK or not mark.kwargs.get("soak") for mark in item.iter_markers("every_tier")]
        return not (any(wanted) or os.environ.get("CORPOCLAW_EVERY_TIER") == "1")

    items[:] = [item for item in items if not is_spared(item)]


@pytest.fixture
def plugins(agent, machine, monkeypatch):
    """The plugin folder of an installed copy, which the agent then runs from."""
    machine.run("cmake", "--install", BUILD, "--prefix", agent.folder / "prefix").check()
    monkeypatch.setattr(machine, "corpoclaw", agent.folder / "prefix/bin/corpoclaw")
    return agent.folder / "prefix/lib/corpoclaw/plugins"


@pytest.fixture(scope="session")
def broker(machine):
    broker = Broker(machine)
    yield broker
    broker.kill()


@pytest.fixture(scope="session")
def log_schema(machine):
    return generate_schema(machine)


@pytest.fixture
def topic(broker):
    """A new one, of one partition."""
    broker.create_topic(name := new_name())
    return name


@pytest.fixture
def new_node(machine):
    nodes = []

    def make(name="node-1"):
        nodes.append(Node(machine, name))
        return nodes[-1]

    yield make
    for node in nodes:
        node.cli("agent", "stop")


@pytest.fixture
def far(agent):
    """An HTTP destination on the loopback, which outlasts the agent."""
    with destination() as server:
        yield server
        server.open.set()
        agent.cli("agent", "stop")


@pytest.fixture(scope="session")
def containerd(machine):
    containerd = Containerd(machine, joined=True)
    containerd.start()
    yield containerd
    containerd.close()


@pytest.fixture
def cri(containerd, agent):
    """A kubelet's view of containerd. Its pods are removed before the agent is stopped."""
    cri = Cri(containerd)
    yield cri
    cri.close()
