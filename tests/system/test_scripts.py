# SPDX-License-Identifier: Apache-2.0
"""The scripts keep working. The demo makes a rig inside this one."""

from rig import BUILD, SOURCE
from rig.agent import KILLED
from rig.egress_cases import CURL, FILES, allow
from rig.internet import GREETING


def test_run_is_offline_unless_it_is_given_a_policy(machine, agent, internet):
    def run(*words):
        return machine.run(SOURCE / "scripts/run", *words, cwd=agent.workspace, env=agent.env)

    fetch = f"{CURL} -o greeting https://files.example.com/hello".split()
    assert run(*fetch).status == KILLED
    assert internet.seen().packets == []

    run("--policy", agent.policy_file(allow(FILES)), "--", *fetch).check()
    assert (agent.workspace / "greeting").read_text() == GREETING


def test_the_demo(machine):
    env = {"PYTHONPATH": str(machine.python_path), "CORPOCLAW_BUILD_DIR": str(BUILD)}
    output = machine.run("python3", "-B", "-m", "rig.demo", env=env).check().stdout

    assert GREETING in output
    assert "(exit status 137)" in output
    assert "DNS included: 0" in output
