# SPDX-License-Identifier: Apache-2.0
"""`events` and `log verify`, on unsigned logs of format 1 that are written here by hand."""

import hashlib
import json
import struct
import subprocess
import time

import pytest

from rig.protobuf import field, varint

JANUARY_31 = 1769850000 * 10**9


def message(*fields):
    """Protobuf from (number, value) pairs."""
    out = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        if value and isinstance(value, int):
            out += varint(number << 3) + varint(value)
        elif value:
            out += field(number, value)
    return out


def frame(kind, payload):
    sizes = struct.pack(">II", len(payload), len(payload) ^ 0xFFFFFFFF)
    return sizes + payload + hashlib.sha256(bytes([kind]) + payload).digest()


class Log:
    def __init__(self, machine):
        self.machine = machine
        self.state = machine.make_folder()
        self.head = (0, bytes(32))
        self.tenants = {}
        self.segments = []

    def rotate(self):
        def head(name, at):
            return message((1, name), (2, at[0]), (3, at[1]))

        tenants = ((2, head(*tenant)) for tenant in sorted(self.tenants.items()))
        header = frame(2, message((1, head("", self.head)), *tenants))
        self.segments.append(self.state / f"log/{self.head[0] + 1:020}.log")
        (self.state / "log").mkdir(0o700, exist_ok=True)
        (self.state / "log/new").write_bytes(b"CORPOLOG\0\0\0\1" + header)
        (self.state / "log/new").rename(self.segments[-1])

    def add(self, body=(25, b"\x08\x07"), sandbox="box", tenant="blue", task="", ns=JANUARY_31):
        event = message((1, ns), (2, sandbox), (3, tenant), (4, "ann"), (5, task), body)
        own = self.tenants.get(tenant, (0, bytes(32)))
        links = (self.head[0] + 1, self.head[1], tenant, own[0] + 1, own[1], event)
        record = frame(0, message(*enumerate(links, 1)))
        self.head = (self.head[0] + 1, record[-32:])
        self.tenants[tenant] = (own[0] + 1, record[-32:])
        with self.segments[-1].open("ab") as segment:
            segment.write(record)

    def run(self, *words):
        return self.machine.run("corpoclaw", *words, "--state-dir", self.state)

    def verify(self, *words):
        result = self.run("log", "verify", "--json", *words)
        return {"exit": result.status, **json.loads(result.stdout)}

    def events(self, *words):
        return objects(self.run("events", "--json", *words).check().stdout)


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def sequences(events):
    return [event["sequence"] for event in events]


@pytest.fixture
def empty(machine):
    return Log(machine)


@pytest.fixture
def log(empty):
    """Three segments of two records."""
    for _ in range(3):
        empty.rotate()
        empty.add(tenant="blue")
        empty.add(tenant="amber", sandbox="other", task="t1")
    return empty


def test_an_intact_log(log):
    head = log.head[1].hex()
    assert log.verify() == {"exit": 0, "ok": True, "status": "intact", "records": 6, "head": head}
    text = log.run("log", "verify").check().stdout
    assert f"6 records, head {head}" in text and "not signed" in text


def test_damage_is_named_and_events_go_on_after_it(log):
    data = log.segments[1].read_bytes()
    log.segments[1].write_bytes(data.replace(b"other", b"OTHER"))
    found = log.verify()
    assert (found["exit"], found["status"], found["first_bad_record"]) == (1, "damaged", 4)
    assert found["segment"] == log.segments[1].name
    assert "record 4: " in log.run("log", "verify").stderr
    shown = log.run("events", "--json")
    assert (shown.status, sequences(objects(shown.stdout))) == (1, [1, 2, 3, 5, 6])

    log.segments[1].unlink()
    assert "records 3 to 4 are missing" in log.verify()["error"]
    shown = log.run("events", "--json")
    assert (shown.status, sequences(objects(shown.stdout))) == (1, [1, 2, 5, 6])

    log.segments[0].unlink()
    assert log.verify()["first_bad_record"] == 1
    assert sequences(log.events()) == [5, 6]
    log.segments[2].unlink()
    assert log.verify()["exit"] == 1


def test_a_cut_is_found_against_a_kept_head(log):
    older = log.head[1].hex()
    log.add()
    newest = log.head[1].hex()
    assert log.verify("--head", older.upper())["head_found_at"] == 6
    assert log.verify("--head", newest)["ok"]
    log.segments[-1].write_bytes(log.segments[-1].read_bytes()[:-9])
    found = log.verify()
    assert (found["exit"], found["status"], found["records"]) == (0, "torn", 6)
    found = log.verify("--head", newest)
    assert (found["exit"], found["status"]) == (1, "head-missing")


def test_absent_and_unreadable_logs(empty, machine):
    assert empty.events() == []
    assert (empty.verify()["status"], empty.verify()["exit"]) == ("absent", 2)
    assert empty.verify("--head", "ab" * 32)["exit"] == 1
    empty.rotate()
    assert empty.verify("--head", empty.verify()["head"])["ok"]
    machine.run("cp", machine.corpoclaw, empty.state).check()
    for command in (["events"], ["log", "verify"]):
        result = machine.run(
            *("setpriv", "--reuid=4001", "--regid=4001", "--clear-groups"),
            *(empty.state / "corpoclaw", *command, "--state-dir", empty.state),
        )
        assert result.status == 2 and "sudo" in result.stderr


def test_json_is_flat_and_foreign_text_stays_text(empty):
    path = b'/a b"\\\n\x1b[2J\xff\xc3\xa9'
    decision = message((1, 4), (2, "denied-file"), (3, "files.deny"))
    process = message((1, 70), (2, 69), (3, "cat"))
    empty.rotate()
    empty.add((21, message((1, decision), (2, process), (3, path), (4, "open"))))
    empty.add((999, b"from a later version"))
    event, later = empty.events()
    assert (
        event.items()
        >= {
            "sequence": 1,
            "time": "2026-01-31T09:00:00.000000000Z",
            "type": "file",
            "sandbox": "box",
            "tenant": "blue",
            "user": "ann",
            "task": "",
            "observer": "host",
            "verdict": "kill",
            "reason": "denied-file",
            "rule": "files.deny",
            "process": {"pid": 70, "parent_pid": 69, "name": "cat"},
            "path": r'/a b"\\\x0a\x1b[2J\xffé',
        }.items()
    )
    assert later["type"] == "unknown"
    assert empty.run("events").stdout.splitlines()[0] == (
        r'2026-01-31T09:00:00.000Z box file       kill open "/a b\"\\\x0a\x1b[2J\xffé" by=cat[70] '
        "reason=denied-file rule=files.deny"
    )


def test_filters(log):
    log.add((26, message((1, "start"))), sandbox="", tenant="", ns=time.time_ns())
    for words, expected in (
        ("--sandbox box", [1, 3, 5]),
        ("--sandbox bo", []),
        ("--tenant amber --task t1", [2, 4, 6]),
        ("--tenant blue --task t1", []),
        ("--type kill,Agent", [7]),
        ("--since 2026-01-31T10:00:00+01:00 --type loss", [1, 2, 3, 4, 5, 6]),
        ("--since 2026-01-31T09:00:00.000000001Z --type loss", []),
        ("--since 1h", [7]),
    ):
        assert sequences(log.events(*words.split())) == expected, words
    for words, hint in (("--since soon", "10m"), ("--type net", "connection"), ("x", "--sandbox")):
        result = log.run("events", *words.split())
        assert result.status == 2 and hint in result.stderr


def test_follow_waits_for_the_log_crosses_segments_and_leaves_with_its_reader(empty, machine):
    argv = ["timeout", "60", machine.corpoclaw, "events", "--follow", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*argv, "--state-dir", empty.state], **pipes) as follower:
        assert b"nothing has been logged" in follower.stderr.readline()
        for sequence in range(1, 7):
            if sequence % 2:
                empty.rotate()
            empty.add()
            assert json.loads(follower.stdout.readline())["sequence"] == sequence
        follower.stdout.close()
        assert follower.wait() == 0


def test_the_agent_upgrades_a_log_of_format_1_and_signs_it(log, agent):
    before, head = log.events(), log.head[1].hex()
    agent.state_dir.mkdir()
    (log.state / "log").rename(agent.state_dir / "log")
    log.state = agent.state_dir
    agent.run("", "true").check()
    proof = agent.folder / "proof"
    proof.write_text(log.run("log", "prove", "--record", "3").check().stdout)
    assert log.events()[:6] == before
    assert log.verify("--head", head)["unsigned_events"] == 0
    assert log.verify("--proof", proof, "--key", log.state / "log.pub")["ok"]
