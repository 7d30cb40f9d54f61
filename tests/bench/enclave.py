# SPDX-License-Identifier: Apache-2.0
"""A broker in corpoclaw-enclave, over a Unix socket, beside an ordinary one."""

import copy
import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.broker import BrokerBench
from bench.network import NAME
from bench.trial import Bench, Trial
from rig.agent import Agent
from rig.enclave import agent_yaml, enclave
from rig.internet.client import Internet

POLICY = f"""
egress:
  allow:
    - name: {NAME}
      broker: {{credential: {{env: KEY, header: x-api-key, secret: model}}, requests: [GET /v1/*]}}
"""


@contextmanager
def enclave_trials(agent: Agent, internet: Internet, seconds: float) -> Iterator[list[Trial]]:
    offered = {"name": "model", "hosts": [NAME]}
    kept = {**offered, "file": agent.folder / "secret", "ca_file": agent.folder / "ca.pem"}
    with enclave(agent.machine, kept) as running:
        agent.start(agent_yaml({"address": running.address}, offered))
        here = BrokerBench(agent, internet, seconds)
        there = copy.copy(here)
        there.start_sandbox(POLICY)

        def run(bench: BrokerBench) -> float:
            began = time.perf_counter()
            agent.run(bench.policy, "true").check()
            return 1 / (time.perf_counter() - began)

        def rates(what: str, more: str = "") -> Trial:
            return Trial(
                what,
                "1/s",
                lambda: there.through_broker(more)[1],
                lambda: here.through_broker(more)[1],
            )

        yield [
            rates("requests"),
            rates("a connection for each", "-H 'Connection: close'"),
            Trial("runs of `true`", "1/s", lambda: run(there), lambda: run(here)),
        ]
        for bench in here, there:
            bench.sandbox.communicate()
    agent.stop()


def measure(bench: Bench) -> None:
    internet, agent = Internet(bench.machine, capture=False), Agent(bench.machine)
    with enclave_trials(agent, internet, bench.options.seconds) as trials:
        bench.compare([dataclasses.replace(trial, beside="ordinary") for trial in trials])
