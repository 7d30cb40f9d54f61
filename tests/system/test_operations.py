# SPDX-License-Identifier: Apache-2.0
"""Metrics and the health check."""

import json
import os
import signal
import socket

import pytest

from background import agent_pid, sandbox
from processes import child_of, children_of, status_of
from rig.agent import KILLED
from rig.egress_cases import CURL, FILES, allow
from rig.internet import ECHO
from shipping import METRICS, METRICS_PORT, fetch, file_sink, samples, until, whole_log
from users import cli_as_nobody


def problems(agent):
    result = agent.cli("health", "--json")
    health = json.loads(result.stdout)
    assert result.status == (0 if health["ok"] else 1) and health["ok"] != bool(health["problems"])
    return [problem["check"] for problem in health["problems"]]


def test_metrics_count_what_the_log_has(agent, internet):
    agent.start(f"{METRICS}\nsinks: [{file_sink(agent)}]")
    before = samples(fetch("/metrics")[1])
    script = f"{CURL} https://files.example.com/hello; curl http://{ECHO}/"
    assert agent.run(allow(FILES), "sh", "-c", script, options=["--task", 'a"\\{']).status == KILLED
    with sandbox(agent):
        assert samples(fetch("/metrics")[1])["sandboxes_running"] == 1
        agent.cli("kill", "--all").check()
    until(lambda: len(agent.events("stop")) == 2, "its end")
    agent.wait_until_shipped("lines")

    now = samples(fetch("/metrics")[1])
    latency = agent.events("kill")[0]["latency_ns"] / 1e9
    assert now.keys() == before.keys() == samples(agent.cli("metrics").check().stdout).keys()
    assert now["verdicts_total connection allow"] == now["verdicts_total connection kill"] == 1
    assert now["kills_total violation"] == now["kills_total operator"] == 1
    assert latency > 0 and now["kill_latency_seconds_sum"] == pytest.approx(latency)
    for name, count in now.items():
        if name.startswith("kill_latency_seconds_bucket"):
            assert count == (latency <= float(name.split()[1]))
    assert (now["sandboxes_started_total"], now["sandboxes_running"]) == (2, 0)
    assert now["log_records_total"] == whole_log(agent)[-1]
    assert now["up"] == now["healthy"] == now["sink_up lines"] == 1
    assert agent.cli_json("metrics")["corpoclaw_up"] == 1


def test_the_server_has_no_privilege_outlasts_bad_clients_and_comes_back(agent):
    agent.start(METRICS)
    assert fetch("/healthz") == (200, "ok\n")
    server = child_of(agent_pid(agent), "corpoclaw-metrics")
    status = status_of(server)
    assert status["Uid"][0] != "0" and (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])

    with socket.create_connection(("127.0.0.1", METRICS_PORT)) as slow:
        slow.sendall(b"GET /met")
        for junk in b"\0\xff\r\n\r\n", b"GET /" + b"a" * 50000, b"GET / HTTP/9.9\r\n\r\n":
            with socket.create_connection(("127.0.0.1", METRICS_PORT)) as client:
                client.sendall(junk)
        assert fetch("/healthz", "HEAD") == (200, "")
        assert (fetch("/../etc/passwd")[0], fetch("/metrics", "POST")[0]) == (404, 405)
    assert child_of(agent_pid(agent), "corpoclaw-metrics") == server

    os.kill(server, signal.SIGKILL)
    until(lambda: child_of(agent_pid(agent), "corpoclaw-metrics") not in (None, server), "another")
    assert fetch("/healthz")[0] == 200


def test_health_names_a_missing_agent_and_starts_none(agent):
    assert problems(agent) == ["agent"]
    assert agent.cli("metrics").status == 1
    assert not agent.state_dir.exists()


def test_health_follows_a_sink_that_is_slow_then_down(agent, far):
    far.open.clear()
    agent.start(f"{METRICS}\nsink_max_lag: 200ms\nsinks: [{far.sink()}]")
    until(lambda: problems(agent) == ["sink_lag"], "the lag")
    far.status = 503
    far.open.set()
    until(lambda: "sink_down" in problems(agent), "the outage")

    status, text = fetch("/healthz")
    assert status == 503 and text.startswith("sink far is down\n")
    assert "503" in agent.cli("health").stdout
    assert cli_as_nobody(agent, "health").stdout.startswith("sink far is down\n")
    now = samples(fetch("/metrics")[1])
    assert (now["healthy"], now["sink_up far"]) == (0, 0)
    assert now["sink_lag_records far"] == now["log_records_total"]
    assert now["sink_lag_seconds far"] > 0.2

    far.status = 200
    until(lambda: not problems(agent), "the recovery")


def test_health_sees_that_signing_fails(agent, machine):
    key = agent.folder / "key.pem"
    machine.run("openssl", "genpkey", "-algorithm", "ed25519", "-out", key).check()
    agent.start(f"log: {{key: {key}}}")
    agent.cli("log", "checkpoint").check()
    assert problems(agent) == []
    key.rename(agent.folder / "away")
    for signer in children_of(agent_pid(agent)):
        os.kill(signer, signal.SIGKILL)
    agent.cli("kill", "--all").check()  # something to sign

    until(lambda: problems(agent) == ["signing"], "the failure")
    assert samples(agent.cli("metrics").stdout)["log_unsigned_age_seconds"] > 0
    (agent.folder / "away").rename(key)
    agent.cli("log", "checkpoint").check()
    assert problems(agent) == []


def test_health_sees_a_full_disk(agent, machine):
    machine.sh(f"mkdir {agent.state_dir}; mount -t tmpfs -o size=2m,mode=711 t {agent.state_dir}")
    try:
        agent.start()
        assert problems(agent) == []
        machine.run("dd", "if=/dev/zero", f"of={agent.state_dir}/ballast")
        assert "log" in problems(agent)
        (agent.state_dir / "ballast").unlink()
        assert "log" not in problems(agent)
    finally:
        agent.stop()
        machine.sh(f"umount {agent.state_dir}")
