# SPDX-License-Identifier: Apache-2.0
"""tests/unit/filter again, since verifiers and helpers differ from kernel to kernel."""

import re

import pytest

from rig import UNIT_TESTS


@pytest.mark.skipif(not UNIT_TESTS.exists(), reason="the unit tests are not built")
def test_the_filters_unit_tests_pass(machine):
    result = machine.run(machine.scratch / UNIT_TESTS.name, "--filter", "filter/*").check()
    assert re.search(r"Tested: ([1-9]\d*) \| Passing: \1 ", result.stderr), result.stderr
