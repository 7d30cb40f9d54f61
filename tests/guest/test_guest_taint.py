# SPDX-License-Identifier: Apache-2.0
"""Watched files under BPF LSM, where the hook itself labels the sandbox."""

import pytest

import test_honeytokens
from background import finish, go
from tainted import CLOSED, leak
from test_honeytokens import (  # noqa: F401
    test_a_planted_file_may_be_read_and_the_log_knows_its_values_by_their_hashes,
)
from test_taint import (  # noqa: F401
    check_nothing_left,
    supervisor_stopped,
    test_the_filter_needs_no_supervisor_to_taint,
)
from test_watched_files import (  # noqa: F401
    test_a_label_follows_its_file,
    test_credential_files_and_deletions_are_logged_for_the_detectors,
    test_only_a_read_brings_a_label,
)


@pytest.mark.case("egress", "Untrusted content, then a private file: the next byte stays in")
def test_the_hook_needs_no_supervisor_to_taint(agent, internet):
    with leak(agent, "web", "vault/key") as run:
        with supervisor_stopped(agent):
            go(run)
            assert run.stdout.readline() == CLOSED
        assert finish(run)[0] == 0

    assert check_nothing_left(agent, internet)["process"]["name"] == "python3"


@pytest.mark.case("files", "The use of a planted credential kills", needs="vm-soak")
def test_a_planted_value_in_arguments_kills(agent, runtime, internet):
    test_honeytokens.test_a_use_kills(agent, runtime, internet, "arguments")
