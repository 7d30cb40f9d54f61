# SPDX-License-Identifier: Apache-2.0
"""Every system test runs inside the rig. docs/testing.md describes the fixtures."""

import pytest

from rig import isolation
from rig.internet.client import Internet


@pytest.fixture(scope="session")
def machine():
    return isolation.enter()


@pytest.fixture(scope="session", autouse=True)
def world(machine):
    return Internet(machine)


@pytest.fixture(params=["runc", "gvisor"])
def runtime(request):
    return request.param
