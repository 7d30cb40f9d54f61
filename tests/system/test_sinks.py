# SPDX-License-Identifier: Apache-2.0
"""What all sinks share: the cursor, outages, crashes, and what each may see."""

import base64
import fcntl
import hashlib
import json
import os
import shutil
import signal
import struct
from pathlib import Path

import pytest

from background import agent_pid, has_ended, wait_until_ended
from processes import status_of
from rig import BUILD
from rig.agent import KILLED
from rig.internet import ECHO
from shipping import file_sink, fill_log, lines, notes, processes, sequences, until, whole_log


def ship_all(agent, more=""):
    agent.start(f"sinks: [{file_sink(agent, more=more)}]")
    agent.wait_until_shipped("lines")
    agent.cli("agent", "stop").check()


def shown(agent):
    return {s["name"]: s for s in agent.cli_json("sinks")}


def test_a_file_gets_every_record_up_to_the_last_checkpoint(agent):
    agent.configure(f"node: here\nsinks: [{file_sink(agent)}]")
    agent.run("", "true").check()

    assert agent.cli("agent", "stop").check().stderr == ""
    assert lines(agent) == [{**event, "node": "here"} for event in agent.events()]
    assert lines(agent)[-1]["type"] == "checkpoint"


def test_a_file_goes_on_through_rotation_and_half_a_line(agent):
    path = agent.folder / "lines.jsonl"
    ship_all(agent)
    with path.open("a") as file:
        file.write('{"sequence":99,"ty')
    agent.start()
    agent.wait_until_shipped("lines")
    path.rename(agent.folder / "old.jsonl")
    agent.cli("agent", "stop").check()

    assert sequences(lines(agent, "old") + lines(agent)) == whole_log(agent)


def test_a_file_sink_follows_no_link(agent):
    victim = agent.folder / "victim"
    victim.write_text("{ untouched")
    (agent.folder / "lines.jsonl").symlink_to(victim)
    agent.start(f"sinks: [{file_sink(agent)}]")

    assert "is a symbolic link" in agent.cli("agent", "stop").check().stderr
    assert victim.read_text() == "{ untouched"


def test_a_sink_may_start_now_and_take_ocsf(agent):
    fill_log(agent, 50)
    ship_all(agent, "start: now, format: ocsf")

    first = lines(agent)[0]
    assert first["class_uid"] and first["metadata"]["sequence"] > 50


def test_a_sink_has_no_privilege_and_dies_with_the_agent(agent):
    agent.start(f"sinks: [{file_sink(agent)}, {file_sink(agent, 'other')}]")
    agent.wait_until_shipped("lines")
    agent.wait_until_shipped("other")
    (feeder, sink), (_, other) = processes(agent, "lines"), processes(agent, "other")

    status = status_of(sink)
    assert len({*status["Uid"], *status["Gid"]}) == 1 and int(status["Uid"][0]) > 0x70000000
    assert status["Uid"] != status_of(other)["Uid"]
    assert (status["NoNewPrivs"], status["Seccomp"], status["Groups"]) == (["1"], ["2"], [])
    assert int(status["CapPrm"][0], 16) == 0
    held = [os.readlink(fd) for fd in Path(f"/proc/{sink}/fd").iterdir()]
    assert not any(str(agent.state_dir) in name for name in held)
    become = ["setpriv", f"--reuid={status['Uid'][0]}", f"--regid={status['Gid'][0]}"]
    for folder in "log", "sinks":
        listing = agent.machine.run(*become, "--clear-groups", "ls", agent.state_dir / folder)
        assert "Permission denied" in listing.stderr

    os.kill(agent_pid(agent), signal.SIGKILL)
    wait_until_ended(feeder)
    wait_until_ended(sink)


def test_nothing_is_lost_or_reordered_whoever_is_killed(agent):
    fill_log(agent, 12000, "--segment-size", "1000000")
    path = agent.folder / "lines.jsonl"
    path.touch()
    size = 0
    agent.start(f"log: {{heartbeat: 200ms}}\nsinks: [{file_sink(agent)}]")
    for victim in range(3):
        until(lambda before=size: path.stat().st_size != before, "more lines")
        pid = (*processes(agent, "lines"), agent_pid(agent))[victim]
        os.kill(pid, signal.SIGKILL)
        wait_until_ended(pid)
        size = path.stat().st_size
        agent.start()
    agent.wait_until_shipped("lines")
    agent.cli("agent", "stop").check()

    first_seen = {(record["sequence"], record["id"]): None for record in lines(agent)}
    assert [sequence for sequence, _ in first_seen] == whole_log(agent)


def test_an_outage_delays_no_other_sink_and_is_logged_once(agent, far):
    fill_log(agent, 100)
    far.status = 503
    agent.start(f"sinks: [{far.sink()}, {file_sink(agent)}]")
    until(lambda: far.attempts > 3 and notes(agent), "retries")
    agent.wait_until_shipped("lines")
    stopped = agent.cli("agent", "stop").check()

    last = whole_log(agent)[-1]
    assert f"sink far lacks {last} record(s)" in stopped.stderr and "lines" not in stopped.stderr
    sinks = shown(agent)
    assert (sinks["far"]["down"], sinks["far"]["lag_records"]) == (True, last)
    assert (sinks["lines"]["down"], sinks["lines"]["lag_records"]) == (False, 0)
    assert "503" in sinks["far"]["error"] and "503" in agent.cli("sinks").check().stdout

    far.status = 200
    agent.start()
    agent.wait_until_shipped("far")
    agent.cli("agent", "stop").check()
    assert sequences(far.records) == whole_log(agent)
    assert [action for action, _ in notes(agent)] == ["sink_down", "sink_up"]


def test_a_hung_sink_holds_little_memory_and_does_not_hold_the_agent(agent, far):
    fill_log(agent, 200000)
    far.open.clear()
    agent.start(f"sink_drain: 1ms\nsinks: [{far.sink()}]")
    until(lambda: far.attempts and agent.cursor("far").get("waiting_since_ns"), "a request")
    agent.run("", "true").check()
    pids = processes(agent, "far")
    peaks = [int(status_of(pid)["VmHWM"][0]) for pid in pids]

    assert "sink far lacks 200" in agent.cli("agent", "stop").check().stderr
    assert max(peaks) < 60 << 10
    until(lambda: all(map(has_ended, pids)), "their end")
    shutil.rmtree(agent.state_dir)


def test_an_agent_that_leaves_when_idle_says_what_is_unshipped(agent, far):
    far.status = 503
    agent.start(f"idle: 100ms\nsinks: [{far.sink()}]")

    until(lambda: "sink far lacks" in (agent.state_dir / "agent.err").read_text(), "its word")


def test_a_refused_record_is_set_aside_without_its_personal_fields(agent, far):
    fill_log(agent, 40)
    far.refuses = {7, 8, 30}
    agent.start(f"sinks: [{far.sink()}]")
    agent.cli("agent", "stop").check()

    assert sequences(far.records) == [n for n in whole_log(agent) if n not in far.refuses]
    text = (agent.state_dir / "sinks/far.refused").read_text()
    aside = [json.loads(line) for line in text.splitlines()]
    expected = [(1, e["sequence"], e["id"]) for e in agent.events() if e["sequence"] in far.refuses]
    assert [(line["version"], line["sequence"], line["id"]) for line in aside] == expected
    assert "mapper_parsing_exception" in text and "user-" not in text
    assert (shown(agent)["far"]["set_aside"], notes(agent)) == (3, [])


def test_no_secret_comes_back_in_an_error(agent, far):
    (agent.folder / "url").write_text(f"{far.url}/hooks/s3cret-path\n")
    (agent.folder / "token").write_text("s3cret-token\n")
    far.status = 503
    agent.configure(f"""
        sinks:
          - {far.sink("token_file: token")}
          - {{name: chat, type: webhook, format: slack, url_file: url}}
    """)
    assert agent.run("", "curl", f"http://{ECHO}/").status == KILLED
    until(lambda: len(notes(agent)) == 2, "both to be down")

    said = [agent.cli("sinks"), agent.cli("health"), agent.cli("agent", "stop")]
    assert all("503" in result.stdout + result.stderr for result in said)
    assert "s3cret" not in str(said)
    assert agent.machine.run("grep", "-r", "s3cret", agent.state_dir).status == 1


def test_a_webhook_pages_only_for_the_time_that_it_is_configured(agent, far):
    webhook = f"sinks: [{{name: chat, type: webhook, format: slack, url: '{far.url}/hook'}}]"
    for task, configuration in ("early", ""), ("one", webhook), ("between", ""), ("two", webhook):
        agent.configure(configuration)
        assert agent.run("", "curl", f"http://{ECHO}/", options=["--task", task]).status == KILLED
        agent.cli("agent", "stop").check()

    kills = {kill["task"]: kill["sandbox"] for kill in agent.events("kill")}
    paged = [task for page in far.records for task in kills if kills[task] in json.dumps(page)]
    assert paged == ["one", "two"]


def tenants_root(tenant, head, count):
    """RFC 9162, section 2.1.3.2."""

    def digest(*parts):
        return hashlib.sha256(b"".join(parts)).digest()

    leaf = struct.pack(">Q", head["tenant_sequence"]) + bytes.fromhex(head["id"]) + tenant.encode()
    node, index, last = digest(b"\0", leaf), head["index"], count - 1
    for sibling in map(bytes.fromhex, head["path"]):
        if index & 1 or index == last:
            node = digest(b"\1", sibling, node)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            node = digest(b"\1", node, sibling)
        index, last = index >> 1, last >> 1
    return base64.b64encode(node).decode()


def test_a_tenants_sink_gets_its_records_and_proofs_and_nothing_else(agent):
    fill_log(agent, 60)
    sink = file_sink(agent, more="tenants: [tenant-1], personal: false")
    agent.start(f"log: {{heartbeat: 100ms}}\nsinks: [{sink}]")
    path = agent.folder / "lines.jsonl"
    until(lambda: path.exists() and path.read_text().count('"head"') > 3, "heartbeats")
    agent.cli("agent", "stop").check()

    own = [event for event in agent.events() if event["tenant"] == "tenant-1"]
    assert [line["id"] for line in lines(agent) if "head" not in line] == [e["id"] for e in own]
    assert own[0]["user"] == "user-1" and "user-1" not in path.read_text()
    assert "tenant-0" not in path.read_text() and "tenant-2" not in path.read_text()
    for proof in (line for line in lines(agent) if "head" in line):
        assert proof["head"]["id"] == own[-1]["id"]
        assert tenants_root("tenant-1", proof["head"], 4) in proof["note"]
    assert shown(agent)["lines"]["lag_records"] == 0


@pytest.mark.parametrize("count", [5, 200], ids=["shorter", "longer"])
def test_a_replaced_log_is_shipped_from_its_start(agent, count):
    fill_log(agent, 50)
    ship_all(agent)
    shutil.rmtree(agent.state_dir / "log")
    (agent.state_dir / "log.checkpoint").unlink()
    (agent.folder / "lines.jsonl").unlink()
    fill_log(agent, count)
    with (agent.state_dir / "sinks/lines.lock").open() as lock:
        if count == 5:  # found only as the agent stops, with its log closed
            fcntl.flock(lock, fcntl.LOCK_EX)
        agent.start()
        pid = agent_pid(agent)
        os.kill(pid, signal.SIGTERM)
        until(lambda: agent.events("agent")[-1]["action"] == "stop", "its last records")
    wait_until_ended(pid)
    ship_all(agent)

    assert sequences(lines(agent)) == whole_log(agent)
    [(action, detail)] = notes(agent)
    assert action == "sink_gap" and "replaced or cut short" in detail


@pytest.mark.parametrize("harm", ["removed", "changed"])
def test_records_that_cannot_be_shipped_are_named(agent, harm):
    ship_all(agent)
    fill_log(agent, 300, "--segment-size", "20000")
    segment, following = sorted((agent.state_dir / "log").iterdir())[1:3]
    data = bytearray(segment.read_bytes())
    data[len(data) // 2] ^= 1
    segment.write_bytes(data)
    if harm == "removed":
        segment.unlink()
    ship_all(agent)

    shipped = sequences(lines(agent))
    missing = sorted(set(range(1, shipped[-1])) - set(shipped))
    assert missing[-1] + 1 == int(following.name.split(".")[0]) and shipped == sorted(shipped)
    said = [line["detail"] for line in lines(agent) if line.get("action") == "sink_gap"]
    assert f"records {missing[0]} to {missing[-1]} were not shipped" in said[-1]
    assert agent.cursor("lines")["missed"] == len(missing)
    shutil.rmtree(agent.state_dir)


def test_a_damaged_cursor_starts_over_and_a_newer_one_is_left_alone(agent):
    ship_all(agent)
    cursor = agent.state_dir / "sinks/lines.cursor"
    cursor.write_text('{"version": 2}')
    agent.start()
    assert "newer version" in agent.cli("agent", "stop").check().stderr
    assert cursor.read_text() == '{"version": 2}'

    cursor.write_text('{"version": 1, "sequ')
    (agent.folder / "lines.jsonl").unlink()
    agent.start()
    until(lambda: "is damaged" in str(notes(agent)), "its word")
    agent.cli("agent", "stop").check()
    assert sequences(lines(agent)) == whole_log(agent)


def test_a_sink_with_nothing_to_ship_is_up_again_after_a_crash(agent):
    agent.start(f"sinks: [{file_sink(agent, more='tenants: absent')}]")
    os.kill(processes(agent, "lines")[1], signal.SIGKILL)

    until(lambda: [action for action, _ in notes(agent)] == ["sink_down", "sink_up"], "both")


@pytest.mark.parametrize(
    ("packet", "error"),
    [
        ("struct.pack('II504x', 16, 1 << 30)", "broke the protocol"),
        ("b'short'", "broke the protocol"),
        ("struct.pack('II', 18, 0) + b'\\x1b[2J\\xff' * 100 + b'full'", r"\x1b[2J\xff"),
    ],
    ids=["count", "size", "text"],
)
def test_a_sinks_word_is_not_trusted(agent, machine, monkeypatch, packet, error):
    machine.sh(f"mkdir bin; cp {BUILD}/bin/corpoclaw bin", cwd=agent.folder)
    liar = agent.folder / "lib/corpoclaw/corpoclaw-sink"
    machine.write(liar, f"#!/usr/bin/python3 -S\nimport os, struct\nos.write(4, {packet})\n")
    liar.chmod(0o755)
    monkeypatch.setattr(machine, "corpoclaw", agent.folder / "bin/corpoclaw")
    agent.start(f"sinks: [{file_sink(agent)}]")

    assert error in until(lambda: notes(agent), "the sink to be down")[0][1]
    assert agent.cursor("lines")["sequence"] == 0


def test_doctor_tries_each_sink_and_ships_nothing(agent, far):
    broken = f"{{name: broken, type: file, path: {agent.folder}/absent/out}}"
    agent.configure(f"sinks: [{far.sink()}, {file_sink(agent)}, {broken}]")
    result = agent.cli("doctor", "--json")

    sinks = json.loads(result.stdout)["sinks"]
    assert [(s["name"], s["ok"]) for s in sinks] == [("far", 1), ("lines", 1), ("broken", 0)]
    assert result.status == 1 and "No such file" in sinks[2]["detail"]
    assert (lines(agent), far.records) == ([], [])
