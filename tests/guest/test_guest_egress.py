# SPDX-License-Identifier: Apache-2.0
"""The filter in Debian's kernels: through clsact in 6.1, and tcx in 6.12."""

import pytest

from rig.egress_cases import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_killed_and_its_twin_allowed(agent, internet, case):
    case.check_killed(agent, internet)
    internet.forget()
    case.check_allowed(agent, internet)
