# SPDX-License-Identifier: Apache-2.0
"""The questions that wait for a person."""

from rig.machine import wait_for


def waiting(agent):
    return agent.cli_json("approve")


def question(agent):
    """Waits until there is one."""
    [only] = wait_for(lambda: waiting(agent), "a question")
    return only
