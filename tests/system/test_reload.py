# SPDX-License-Identifier: Apache-2.0
"""Reloading the configuration, by the command and by SIGHUP."""

import os
import signal
import socket

from background import agent_pid, finish, sandbox
from shipping import (
    METRICS,
    METRICS_PORT,
    fetch,
    file_sink,
    lines,
    processes,
    samples,
    sequences,
    until,
    whole_log,
)
from users import cli_as_nobody


def reloads(agent):
    return [event for event in agent.events("admin") if event["action"] == "reload"]


def test_reloads_under_a_stream_of_events_leave_no_gap(agent):
    def configure(*more):
        agent.configure(f"sinks: [{', '.join([file_sink(agent, 'steady'), *more])}]")

    def part(number):
        return f"{{name: moving, type: file, path: {agent.folder}/part{number}.jsonl}}"

    configure(part(0))
    with sandbox(agent, before="(while :; do /bin/true; sleep 0.005; done) &") as run:
        steady = processes(agent, "steady")
        for number in range(1, 5):
            until((agent.folder / f"part{number - 1}.jsonl").exists, "the part before")
            configure(part(number), *[file_sink(agent, "brief")] * (number == 2))
            agent.cli("agent", "reload").check()
        assert processes(agent, "steady") == steady
        assert finish(run)[0] == 0
    assert agent.cli("agent", "stop").check().stderr == ""

    moved = [record for number in range(5) for record in lines(agent, f"part{number}")]
    assert sequences(moved) == sequences(lines(agent, "steady")) == whole_log(agent)
    assert [event["detail"] for event in reloads(agent)][1:3] == [
        "sink moving changed: address; sink brief added",
        "sink moving changed: address; sink brief removed",
    ]
    assert not agent.events("loss")


def test_a_reload_that_is_refused_changes_nothing_and_is_logged(agent):
    sinks = f"sinks: [{file_sink(agent)}]"
    agent.start(f"{METRICS}\n{sinks}")
    before = processes(agent, "lines")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for text, error in (
            ("version: 1\nsinks: [{name: a, type: file, url: x}]", "agent.yaml:2:36: "),
            (f"version: 1\nmetrics: {{listen: '127.0.0.1:{taken.getsockname()[1]}'}}", "in use"),
            ("version: 1\nlog: {key: /absent.pem}", "absent.pem"),
            ("", "is empty"),
        ):
            (agent.folder / "agent.yaml").write_text(text)
            result = agent.cli("agent", "reload")
            assert result.status == 2 and error in result.stderr
            assert reloads(agent)[-1]["refused"] and error in reloads(agent)[-1]["detail"]

    agent.configure(sinks)
    assert "only root" in cli_as_nobody(agent, "agent", "reload").stderr
    assert reloads(agent)[-1]["refused"] and "uid 65534" in reloads(agent)[-1]["actor"]
    assert processes(agent, "lines") == before
    assert samples(fetch("/metrics")[1])["last_reload_successful"] == 0
    agent.wait_until_shipped("lines")


def test_sighup_takes_up_a_new_secret_and_the_log_does_not(agent, far):
    (agent.folder / "token").write_text("s3cret-one")
    agent.start(f"sinks: [{far.sink('token_file: token')}]")
    (agent.folder / "token").write_text("s3cret-two")
    os.kill(agent_pid(agent), signal.SIGHUP)

    [event] = until(lambda: reloads(agent), "the reload")
    assert (event["detail"], event["refused"]) == ("sink far changed: secret", False)
    assert f"uid 0, pid {os.getpid()}" in event["actor"]


def test_other_settings_change_live_or_are_named(agent):
    agent.start(f"{METRICS}\nnode: old\nsinks: [{file_sink(agent)}]")
    agent.wait_until_shipped("lines")
    agent.configure(f"""
        metrics: {{listen: '0.0.0.0:{METRICS_PORT}'}}
        node: new
        group: root
        on_disk_full: kill
        pods: {{cluster_domain: example.test}}
        sinks: [{file_sink(agent)}]
    """)
    reloaded = agent.cli_json("agent", "reload")

    assert reloaded == {
        "changes": ["group", "metrics.listen", "node", "on_disk_full", "pods.cluster_domain"],
        "for_new_sandboxes": ["on_disk_full", "pods.cluster_domain"],
    }
    assert "only root and the group" in cli_as_nobody(agent, "ps").stderr
    assert fetch("/healthz")[0] == 200
    agent.cli("agent", "stop").check()
    assert (lines(agent)[0]["node"], lines(agent)[-1]["node"]) == ("old", "new")
