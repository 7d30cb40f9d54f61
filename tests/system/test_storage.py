# SPDX-License-Identifier: Apache-2.0
"""Compression, the index, retention, legal holds and erasure, as an agent does them."""

import fcntl
import json
import os
import signal
import struct
import time
import zlib
from contextlib import contextmanager

import pytest

from background import agent_pid, process, wait_until_ended
from processes import children_of
from rig import BUILD
from rig.machine import wait_for
from shipping import fill_log

DAY = 86400 * 10**9
QUIET = "spare_slots: 0\nsink_drain: 1ms\n"


def fill(agent, count=600, days_ago=0, segment_size=50_000):
    """Of the users user-0 to user-2, in some segments."""
    options = ["--start-ns", time.time_ns() - days_ago * DAY, "--segment-size", segment_size]
    fill_log(agent, count, *options)


def segments(agent):
    return sorted((agent.state_dir / "log").glob("*.log"))


def oldest(agent):
    return int(segments(agent)[0].stem)


def plain(path):
    data = path.read_bytes()
    if not data.startswith(b"CORPOZIP"):
        return data
    frames, at = [], 12
    while at < len(data):
        (size,) = struct.unpack_from(">I", data, at)
        frames.append(data[at + 8 : at + 8 + size])
        at += size + 40
    return b"".join(zlib.decompress(block[8:]) for block in frames[1:])


def stored(agent):
    files = [*(agent.state_dir / "log").iterdir(), *(agent.state_dir / "index").iterdir()]
    return b"".join(map(plain, files))


def actions(agent, word, kind="admin"):
    return [event for event in agent.events(kind) if event["action"] == word]


def verified(agent, *options):
    return agent.cli_json("log", "verify", *options)


def wait_until_tidy(agent):
    def indexed():
        names = {path.stem for path in (agent.state_dir / "index").glob("*.index")}
        return names == {path.stem for path in segments(agent)[:-1]}

    wait_for(indexed, "an index of each closed segment", 60)


@contextmanager
def work_stalled(agent):
    """The agent's child waits for this lock before it changes a segment."""
    folder = os.open(agent.state_dir / "log", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def dead_sink(agent):
    token = agent.folder / "token"
    token.write_text("t")
    token.chmod(0o600)
    return f"{{name: dead, type: splunk, url: 'http://127.0.0.1:9', token_file: {token}}}"


@pytest.mark.parametrize("compress", [True, False])
def test_closed_segments_are_compressed_and_indexed(agent, compress):
    fill(agent)
    query = ["events", "--json", "--task", "task-7"]
    before = {path: path.read_bytes() for path in segments(agent)[:-1]}
    found = agent.cli(*query).check().stdout
    agent.start(f"{QUIET}retention: {{compress: {compress}}}")
    wait_until_tidy(agent)

    assert {path: plain(path) for path in before} == before
    assert {path.stat().st_size < len(before[path]) / 2 for path in before} == {compress}
    assert (agent.cli(*query).check().stdout, found.count("\n")) == (found, 50)
    assert verified(agent, "--index")["status"] == "intact"


def test_verify_finds_a_changed_index_that_queries_would_open(agent):
    fill(agent)
    agent.machine.run(BUILD / "tests/tidy-log", agent.state_dir).check()
    index = min((agent.state_dir / "index").iterdir())
    index.write_bytes(index.read_bytes()[:-1])
    result = agent.cli("log", "verify", "--index", "--json")

    assert (result.status, json.loads(result.stdout)["status"]) == (1, "bad-index")


def test_slow_work_holds_up_neither_a_run_nor_a_stop(agent):
    fill(agent)
    with work_stalled(agent):
        agent.start(QUIET)
        [child, *_] = wait_for(lambda: children_of(agent_pid(agent)), "the agent's child")
        agent.run("", "true").check()
        agent.cli("agent", "stop").check()
        wait_until_ended(child)
    agent.start()
    wait_until_tidy(agent)


def test_old_records_expire_behind_a_signed_trace(agent):
    fill(agent)
    fill(agent, days_ago=-20)  # these never grow old
    agent.start(f"{QUIET}retention: {{age: 1ms}}")
    [trace] = wait_for(lambda: actions(agent, "expire"), "the trace")
    wait_for(lambda: oldest(agent) == trace["records"][1] + 1, "the segments to go")
    wait_until_tidy(agent)

    assert trace["records"][0] == 1
    assert 450 < oldest(agent) < 610
    assert verified(agent)["expired_records"] == oldest(agent) - 1

    agent.cli("agent", "stop").check()
    segments(agent)[0].rename(aside := agent.folder / segments(agent)[0].name)
    assert "no signed record says that they expired" in agent.cli("log", "verify").stderr
    aside.rename(agent.state_dir / "log" / aside.name)


def test_a_quiet_hosts_records_expire_too(agent):
    fill(agent, 10)
    agent.start(f"{QUIET}retention: {{age: 1s, rotate_after: 1s}}")
    wait_for(lambda: oldest(agent) > 10, "expiry")

    assert agent.events("exec") == []


def test_the_log_is_kept_to_its_size(agent):
    fill(agent, 4000, segment_size=200_000)
    agent.start(f"{QUIET}retention: {{size: 1MiB, compress: false}}")
    [trace] = wait_for(lambda: actions(agent, "expire"), "the trace")
    wait_for(lambda: oldest(agent) == trace["records"][1] + 1, "the segments to go")

    assert 800_000 < sum(path.stat().st_size for path in segments(agent)) < 2**20 + 5000


def test_readers_raise_no_alarm_while_the_agent_works(agent):
    fill(agent, 6000, segment_size=20_000)
    fill(agent, days_ago=-20)
    follow = [agent.machine.corpoclaw, "events", "--follow", "--json", "--task", "last"]
    with process(agent, follow) as follower:
        agent.start(f"{QUIET}retention: {{age: 1ms}}")
        wait_for(lambda: verified(agent, "--index").get("expired_records", 0) > 5900, "expiry", 90)
        agent.run("", "true", options=["--task", "last"]).check()

        assert json.loads(follower.stdout.readline())["type"] == "start"
        follower.kill()
        assert all("expired" in line for line in follower.stderr)


def test_unshipped_records_stay_until_a_hard_limit(agent):
    fill(agent)
    out = agent.folder / "out.jsonl"
    sinks = f"{QUIET}sinks: [{dead_sink(agent)}, {{name: fine, type: file, path: {out}}}]\n"
    agent.start(sinks + "retention: {age: 1ms}")
    agent.wait_until_shipped("fine")
    [warning, *_] = wait_for(lambda: actions(agent, "retain", "agent"), "the warning")
    agent.cli("agent", "stop").check()

    assert "'dead' has not shipped" in warning["detail"]
    assert "kept past the retention limit" in (agent.state_dir / "agent.err").read_text()
    assert (oldest(agent), actions(agent, "expire")) == (1, [])

    agent.start(sinks + "retention: {age: 1ms, hard_age: 2ms}")
    [trace] = wait_for(lambda: actions(agent, "expire"), "the trace")
    last = trace["records"][1]
    wait_for(lambda: oldest(agent) == last + 1, "the segments to go")
    agent.wait_until_shipped("fine")

    assert trace["subject"] == "hard_limit"
    assert trace["detail"] == f"{last} records; the sink 'dead' never got {last} of them"
    shipped = {json.loads(line)["sequence"] for line in out.read_text().splitlines()}
    assert shipped == set(range(1, len(shipped) + 1))


def test_removing_a_sink_across_a_restart_hides_nothing(agent):
    agent.start(f"sinks: [{{name: gone, type: file, path: {agent.folder}/out}}]")
    agent.cli("agent", "stop").check()
    [start], shipped = actions(agent, "start", "agent"), len(agent.events())
    assert "; sinks: gone; the file's SHA-256 is " in start["detail"]

    fill(agent)
    agent.start(f"{QUIET}retention: {{age: 1ms}}")
    [trace, *_] = wait_for(lambda: actions(agent, "expire"), "the trace")
    missed = trace["records"][1] - shipped
    assert trace["detail"].endswith(f"; the removed sink 'gone' never got {missed} of them")
    assert " retention.age, " in actions(agent, "start", "agent")[-1]["detail"]


def test_a_hold_stops_expiry_and_erasure_until_the_last_is_released(agent):
    fill(agent)
    agent.configure(QUIET)
    agent.cli("log", "hold", "case-1", "--reason", "Doe v. Acme").check()
    agent.cli("log", "hold", "case-2").check()
    assert agent.cli("log", "hold", "case-2").status == 1
    agent.cli("agent", "stop").check()
    agent.start(f"{QUIET}retention: {{hard_age: 1ms}}")
    agent.cli("log", "release", "case-2").check()
    wait_for(lambda: actions(agent, "retain", "agent"), "the warning")
    erase = agent.cli("log", "erase", "--user", "user-1")
    [hold] = agent.cli_json("log", "hold", "--list")

    assert (erase.status, "'case-1' is in force" in erase.stderr) == (1, True)
    assert (oldest(agent), b"user-1" in stored(agent)) == (1, True)
    assert (hold["name"], hold["reason"]) == ("case-1", "Doe v. Acme")

    agent.cli("log", "release", "case-1").check()
    wait_for(lambda: oldest(agent) > 1, "expiry")


def test_holds_that_cannot_be_read_count_as_in_force(agent):
    fill(agent)
    (agent.state_dir / "log.holds").write_bytes(b"")
    agent.start(f"{QUIET}retention: {{age: 1ms}}")
    [warning] = wait_for(lambda: actions(agent, "retain", "agent"), "the warning")

    assert "log.holds" in warning["detail"]
    assert agent.cli("log", "erase", "--user", "user-1").status == 1
    assert agent.cli("log", "hold", "another").status == 1
    assert oldest(agent) == 1


def test_erasure_takes_the_name_and_leaves_every_proof(agent):
    fill(agent)
    agent.start(QUIET)
    agent.run("", "true", options=["--user", "user-1", "--tenant", "t"]).check()
    wait_until_tidy(agent)
    before = agent.events()
    theirs = {event["sequence"] for event in before if event["user"] == "user-1"}
    kept = {name: agent.folder / name for name in ("checkpoint", "proof")}
    kept["checkpoint"].write_text(agent.cli("log", "checkpoint").check().stdout)
    kept["proof"].write_text(agent.cli("log", "prove", "--record", str(min(theirs))).check().stdout)

    dry = agent.cli("log", "erase", "--user", "user-1", "--dry-run", "--json").check()
    assert json.loads(dry.stdout) == {"records": len(theirs), "dry_run": True}
    assert b"user-1" in stored(agent)
    assert f" {len(theirs)} records" in agent.cli("log", "erase", "--user", "user-1").check().stdout
    assert agent.cli("log", "erase", "--user", "user-1").status == 1
    agent.cli("agent", "stop").check()

    assert (b"user-1" in stored(agent), b"user-2" in stored(agent)) == (False, True)
    after = agent.events()[: len(before)]
    assert [event["id"] for event in after] == [event["id"] for event in before]
    assert {new["sequence"] for old, new in zip(before, after, strict=True) if old != new} == theirs
    runs = actions(agent, "erase")[0]["records"]
    assert {n for i in range(0, len(runs), 2) for n in range(runs[i], runs[i + 1] + 1)} == theirs
    result = verified(agent, "--checkpoint", kept["checkpoint"], "--index")
    assert result["erased_records"] == len(theirs)
    check = ["log", "verify", "--key", agent.state_dir / "log.pub", "--proof", kept["proof"]]
    agent.cli(*check).check()
    prove = ["log", "prove", "--record", str(min(theirs)), "--checkpoint", kept["checkpoint"]]
    kept["proof"].write_text(agent.cli(*prove).check().stdout)
    agent.cli(*check, "--checkpoint", kept["checkpoint"]).check()


def test_a_long_list_of_records_is_split_and_a_period_narrows_it(agent):
    fill(agent, 30, days_ago=40)
    fill(agent, 7500, segment_size=2**23)
    agent.configure(f"{QUIET}retention: {{compress: false}}")
    erased = agent.cli("log", "erase", "--tenant", "tenant-1", "--since", "1d", "--json").check()
    left = agent.cli("log", "erase", "--tenant", "tenant-1", "--dry-run", "--json").check()
    lines = agent.cli("events", "--json", "--type", "admin").check().stdout.splitlines()
    traces = [event for event in map(json.loads, lines) if event["action"] == "erase"]

    assert [json.loads(result.stdout)["records"] for result in (erased, left)] == [2500, 10]
    assert [len(trace["records"]) for trace in traces] == [4096, 904]


@pytest.mark.parametrize("interruption", ["crash", "stop", "hold"])
def test_an_interrupted_erasure_is_finished(agent, interruption):
    fill(agent)
    agent.start(QUIET)
    wait_until_tidy(agent)
    erase = [agent.machine.corpoclaw, "log", "erase", "--user", "user-1"]
    with work_stalled(agent), process(agent, erase) as client:
        wait_for(lambda: actions(agent, "erase"), "the trace")
        if interruption == "crash":
            client.kill()
            os.kill(pid := agent_pid(agent), signal.SIGKILL)
            wait_until_ended(pid)
        else:
            agent.cli(*(["agent", "stop"] if interruption == "stop" else ["log", "hold", "h"]))
            assert (client.wait(), "unfinished" in client.stderr.read()) == (1, True)
    agent.cli("log", "verify").check()
    if interruption == "hold":
        agent.cli("agent", "stop").check()
        agent.cli("log", "erase", "--user", "user-1", "--dry-run").check()
        agent.cli("log", "release", "h").check()
    agent.start()
    wait_for(lambda: not (agent.state_dir / "log.erasing").exists(), "the erasure")
    agent.cli("agent", "stop").check()

    assert b"user-1" not in stored(agent)
    assert verified(agent)["erased_records"] == 200


@pytest.mark.parametrize(
    "arguments",
    [
        ["erase"],
        ["erase", "--user", ""],
        ["erase", "--user", "a", "--user", "b"],
        ["erase", "--since", "1d"],
        ["hold"],
        ["hold", "a", "--list"],
        ["release"],
        ["hold", "no-log-here"],
    ],
)
def test_bad_usage_starts_no_agent(agent, arguments):
    assert agent.cli("log", *arguments).status == 2
    assert not agent.state_dir.exists()
