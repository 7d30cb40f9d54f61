# SPDX-License-Identifier: Apache-2.0
"""The Kafka sink against `kcat -P`: the same messages to the same broker, with the same acks."""

import json
import subprocess
import time
from itertools import count

from bench.trial import Trial
from rig import BUILD
from rig.agent import Agent
from rig.kafka import PLAIN
from rig.kafka.broker import Broker
from rig.machine import wait_for

NODE = "bench"
DELIMITER = "~|~|~|~|"  # the messages are binary
PATIENCE = 600
AT_REST = "spare_slots: 0\nretention: {compress: false}"
# kcat cannot give each message headers of its own, so all get the same, of the size of ours.
PRODUCE = (
    *("kcat", "-P", "-b", PLAIN, "-D", DELIMITER, "-k", NODE),
    *("-H", f"id={'0' * 64}", "-H", "sequence=500000"),
    *("-X", "enable.idempotence=true", "-X", "acks=all", "-X", "log_level=3"),
)


def kafka_trials(broker: Broker, events: int = 500_000) -> list[Trial]:
    machine = broker.machine
    agent = Agent(machine)
    dump, numbers = agent.folder / "messages", count()
    fill = (BUILD / "tests/fill-log", agent.state_dir, events, "--node", NODE)
    machine.run(*fill, timeout=PATIENCE).check()

    def new_topic() -> str:
        broker.create_topic(topic := f"bench-{next(numbers)}")
        return topic

    def rate(topic: str) -> float:
        """As the broker sees it, from the first message on, so that neither's start counts."""
        wait_for(lambda: broker.count(topic), "the first message", PATIENCE, 0.01)
        began = time.perf_counter()
        wait_for(lambda: (broker.count(topic) or 0) >= events, "the last message", PATIENCE, 0.01)
        return events / (time.perf_counter() - began)

    def ours() -> float:
        topic = new_topic()
        sink = {"name": topic, "type": "kafka", "brokers": PLAIN, "topic": topic}
        agent.start(f"{AT_REST}\nsinks: [{json.dumps(sink)}]")
        result = rate(topic)
        agent.cli("agent", "stop").check()
        if not dump.exists():
            machine.sh(f"kcat -Cqe -b {PLAIN} -t {topic} -c {events} -D '{DELIMITER}' >{dump}")
        broker.delete_topic(topic)
        return result

    def bare() -> float:
        topic = new_topic()
        with subprocess.Popen((*PRODUCE, "-t", topic, "-l", dump)):
            result = rate(topic)
        broker.delete_topic(topic)
        return result

    ours()  # these two also warm the broker's compiler up
    bare()
    return [Trial("Kafka sink, against kcat -P", "messages/s", ours, bare, at_least=0.7)]
