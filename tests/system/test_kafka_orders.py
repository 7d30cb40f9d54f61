# SPDX-License-Identifier: Apache-2.0
"""Two agents and one real broker: orders, their answers, and the runbook's commands."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from background import agent_pid, finish, listed, sandbox
from fleets import Operator, actions, status
from processes import child_of, status_of
from rig import SOURCE
from rig.agent import KILLED
from rig.machine import wait_for
from topics import consume, kafka_sink, new_name, produce


class Fleet:
    def __init__(self, broker, nodes, stack):
        self.nodes, self.stack = nodes, stack
        self.operator, self.on_call = Operator(nodes[0]), Operator(nodes[0], "on-call")
        self.audit, self.orders = new_name(), new_name()
        broker.create_topic(self.audit, partitions=2)
        broker.create_topic(self.orders)
        self.bundle = self.operator.build({"top": ""})
        self.config = self.operator.folder / "agent.yaml"
        self.config.write_text(f"version: 1\n{self.settings(nodes[0])}")
        for node in nodes:
            node.start(self.settings(node))
        self.roster = self.operator.folder / "roster"
        self.roster.write_text("".join(node.key() for node in nodes))

    def settings(self, node, name="prod", keys=None, **sink):
        orders = {"sink": "audit", "topic": self.orders, "keys": keys or [self.on_call.public]}
        fleet = {"name": name, "keys": [self.operator.public], "orders": orders}
        fleet["bundle"] = str(self.operator.bundle)
        text = node.settings(kafka_sink(self.audit, "audit", **sink))
        return f"{text}sink_drain: 1ms\nfleet: {json.dumps(fleet)}\n"

    def start(self, node, tenant, task="t"):
        return self.stack.enter_context(sandbox(node, options=["--tenant", tenant, "--task", task]))

    def order(self, *words, signer=None, config=None, name="prod"):
        options = ["--fleet", name, "--config", config or self.config, "--roster", self.roster]
        result = self.nodes[0].cli(
            *words, *options, "--key", (signer or self.on_call).key, "--json"
        )
        report = json.loads(result.stdout or result.check())
        assert result.status == (0 if report["ok"] else 1)
        return [(node["answer"], node["sandboxes"]) for node in report["nodes"]]


@pytest.fixture
def fleet(broker, new_node):
    with contextlib.ExitStack() as stack:
        yield Fleet(broker, [new_node("node-1"), new_node("node-2")], stack)


def killed(*runs):
    return all(run.wait(60) == KILLED for run in runs)


def admits(node, tenant, task="t"):
    result = node.run("", "true", options=["--tenant", tenant, "--task", task])
    assert result.status == 0 or "is barred" in result.stderr
    return result.status == 0


def check_forged_answers(broker, fleet):
    """Node two is down, and all that node one says is published again in its name."""

    def obeyed(task):
        return [event["subject"] for event in actions(one, "order") if task in event["detail"]]

    def answers(task, *roster, then=lambda: None):
        order = "kill", "--task", task, "--key", fleet.on_call.key, "--json"
        argv = [one.machine.corpoclaw, *order, "--fleet", "prod", "--config", fleet.config, *roster]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen(argv, env=one.env, **streams) as command:
            subject = wait_for(lambda: obeyed(task), "node one to obey", pause=0.1)[0].encode()
            one.cli("log", "checkpoint").check()
            one.wait_until_shipped("audit")
            said = [m.value for m in consume(broker, fleet.audit, 2) if m.key == b"node-1"]
            since = next(i for i, value in enumerate(said) if subject in value)
            produce(fleet.audit, [value.replace(b"node-1", b"node-2", 1) for value in said[since:]])
            then()
            report = json.loads(command.communicate(timeout=120)[0])
        return report["verified"], [(n["answer"], n["sandboxes"]) for n in report["nodes"]]

    one, two = fleet.nodes
    done = "done", 0
    assert answers("first-drill") == (False, [done, done])
    (half := fleet.operator.folder / "half").write_text(one.key())
    assert answers("second-drill", "--roster", half) == (True, [done, ("unlisted", 0)])
    signed = answers("hidden", "--roster", fleet.roster, then=two.start)
    assert signed == (True, [done, ("done", 1)])


def test_only_a_fresh_order_by_a_trusted_key_kills(broker, fleet):
    one, two = fleet.nodes
    doomed, spared = [fleet.start(node, "a") for node in fleet.nodes], fleet.start(two, "b")
    assert fleet.order("kill", "--tenant", "a") == [("done", 1), ("done", 1)]
    assert killed(*doomed) and [e["actor"] for e in two.events("kill")] == [fleet.on_call.actor]
    reader = status_of(child_of(agent_pid(two), "follow"))
    assert reader["Seccomp"] == ["2"] and "0" not in reader["Uid"]

    # Node two is down for all of these.
    again, late = fleet.start(two, "a"), fleet.start(two, "c")
    hidden = fleet.start(two, "d", "hidden")
    two.cli("agent", "stop").check()
    [real] = (message.value for message in consume(broker, fleet.orders))
    produce(fleet.orders, [real, real.replace(b'"a"', b'"b"'), b"", b"\0" * 100_000])
    stranger, other = Operator(one, "on-call"), fleet.operator.folder / "other.yaml"
    at_once = ("--wait", "1ms")
    for name, signer in ("prod", stranger), ("test", fleet.on_call):
        other.write_text(f"version: 1\n{fleet.settings(one, name, [signer.public])}")
        fleet.order("kill", "--all", *at_once, signer=signer, config=other, name=name)
    fleet.order("kill", "--tenant", "b", "--bar", "--expires", "1ms", *at_once)
    fleet.order("lift", "--tenant", "b", *at_once)
    assert fleet.order("kill", "--tenant", "c", *at_once)[1] == ("silent", 0)
    produce(fleet.orders, [consume(broker, fleet.orders)[-3].value])  # the bar, again

    check_forged_answers(broker, fleet)
    assert fleet.order("kill", "--task", "none") == [("done", 0), ("done", 0)]
    assert killed(late, hidden) and finish(again)[0] == finish(spared)[0] == 0
    for node in fleet.nodes:
        refusals = " ".join(event["detail"] for event in actions(node, "order") if event["refused"])
        expected = ("changed or cut off", "no order", "trusted keys", "fleet 'test'")
        assert all(why in refusals for why in expected)
        assert status(node)["bars"] == []

    where = ("--fleet", "prod", "--config", fleet.config, "--roster", fleet.roster, "--json")
    nodes = json.loads(one.cli("bundle", "status", *where).check().stdout)["nodes"]
    assert [node["state"]["bundle_digest"] for node in nodes] == [fleet.bundle["digest"]] * 2


def test_the_runbook(fleet):
    one, two = fleet.nodes
    page = (SOURCE / "docs/kill-switch.md").read_text()
    sections = {
        text.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        for text in page.split("\n## ")[1:]
    }
    env = {"KEY": fleet.on_call.key, "CONFIG": fleet.config, "ROSTER": fleet.roster}
    env["PATH"] = f"{one.machine.corpoclaw.parent}:{one.env['PATH']}"

    def follow(section, **more):
        """The section's next block, on node one."""
        names = {name: str(value) for name, value in {**one.env, **env, **more}.items()}
        return one.machine.run("sh", "-ec", sections[section].pop(0), env=names).check().stdout

    alone = fleet.start(one, "research")
    box = listed(one)[0]["sandbox"]
    nightly = fleet.start(two, "research", "nightly")
    payments = [fleet.start(node, "payments") for node in fleet.nodes]
    near, far = (fleet.start(node, "research") for node in fleet.nodes)

    assert "2 of 2 nodes" in follow("Before you need it")
    follow("One sandbox", SANDBOX=box)
    assert killed(alone) and len(listed(one)) == 2
    follow("A task, everywhere")
    assert killed(nightly) and not admits(one, "research", "nightly")
    shown = re.search(r"```console\n(.*?)5b1e", page, re.DOTALL)[1]
    assert follow("A tenant, everywhere").startswith(shown)
    assert killed(*payments) and not admits(two, "payments")
    assert fleet.on_call.actor in follow("Confirming")
    for node in fleet.nodes:
        node.wait_until_shipped("audit")
    follow("Confirming")
    follow("Undoing")
    assert admits(two, "payments", "nightly")
    follow("Undoing")
    follow("One node")
    assert killed(near) and not admits(one, "other") and len(listed(two)) == 1
    follow("One node")
    follow("The whole fleet")
    assert killed(far) and not admits(two, "other")
    follow("The whole fleet")

    first, second = fleet.start(one, "payments"), fleet.start(one, "other")
    one.cli("agent", "stop").check()
    follow("With the agent down")
    [left] = listed(one)
    assert killed(first)
    found = one.machine.run("find", "/sys/fs/cgroup", "-path", f"*{left['sandbox']}/cgroup.freeze")
    cgroup = Path(found.stdout.strip()).parent
    one.cli("agent", "stop").check()
    follow("With the agent down")
    wait_for(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text(), "the freeze")

    one.start(fleet.settings(one, brokers="127.0.0.1:1"))
    one.cli("kill", "--tenant", "other").check()
    assert killed(second)
    last = fleet.start(one, "research")
    follow("With Kafka down")
    assert killed(last) and not admits(one, "research")
    wait_for(lambda: "orders do not reach" in one.cli("health").stdout, "the node to say so")
    assert not any(sections.values())
