# SPDX-License-Identifier: Apache-2.0
"""A verifier written from docs/log-format.md alone agrees with `corpoclaw log verify`."""

import json
import shutil
import time
from base64 import b64decode, b64encode
from itertools import count

import pytest

from rig import BUILD
from rig.machine import wait_for
from shipping import fill_log
from verifiers import verify_log

QUIET = "spare_slots: 0\n"
NUMBERS = count()


def fill(agent, records=150, days_ahead=0, state_dir=None):
    start = time.time_ns() + days_ahead * 86400 * 10**9
    fill_log(agent, records, "--segment-size", 15000, "--start-ns", start, state_dir=state_dir)


def save(agent, text):
    (path := agent.folder / f"file-{next(NUMBERS)}").write_text(text)
    return path


def keep(agent, *words):
    return save(agent, agent.cli("log", *words).check().stdout)


def log_passes(agent, key, change=None, kept=None):
    """The verdict of both on a copy of the segments, after `change` has had them."""
    copy = agent.folder / f"copy-{next(NUMBERS)}"
    shutil.copytree(agent.state_dir / "log", copy / "log")
    if change:
        change(sorted((copy / "log").glob("*.log")))
    given = ["--checkpoint", kept] if kept else []
    ours = agent.cli("log", "verify", "--state-dir", copy, "--key", key, *given)
    assert verify_log.main(str(key), str(copy / "log"), str(kept or "")) == ours.status, ours
    return ours.status == 0


def proof_passes(agent, key, lines):
    proof = save(agent, "".join(json.dumps(line) + "\n" for line in lines))
    ours = agent.cli("log", "verify", "--key", key, "--proof", proof)
    assert verify_log.main(str(key), str(proof)) == ours.status, ours
    return ours.status == 0


def edit(index, change):
    return lambda files: files[index].write_bytes(change(files[index].read_bytes()))


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def swap(files):
    first, second = files[0].read_bytes(), files[1].read_bytes()
    files[0].write_bytes(second)
    files[1].write_bytes(first)


def entries(data):
    """Where each entry of a plain segment ends, with its personal payload."""
    at = verify_log.frame(data, 12, 2)[1]
    for _, record, personal in verify_log.entries(data, at, False):
        at = verify_log.frame(data, at, 0)[1] + (len(personal) + 40 if record[7] else 0)
        yield at, personal


def blank_quietly(data):
    end, personal = next(entry for entry in entries(data) if any(entry[1] or b""))
    zeros = bytes(len(personal))
    return data[: end - 32 - len(zeros)] + zeros + verify_log.h(4, zeros) + data[end:]


def assert_only_the_honest_log_passes(agent, key):
    assert log_passes(agent, key)
    changes = [
        edit(0, lambda data: flip(data, 30)),
        edit(0, lambda data: flip(data, len(data) // 2)),
        edit(0, lambda data: data[:-1]),
        edit(0, lambda data: data + bytes(64)),
        edit(-1, lambda data: flip(data, len(data) - 50)),
        lambda files: files[0].unlink(),
    ]
    if len(list(agent.state_dir.glob("log/*.log"))) > 2:
        changes += [swap, lambda files: files[1].unlink()]
    else:
        del changes[2:4], changes[-1]  # those would tear the newest segment, or leave none
    assert not any(log_passes(agent, key, change) for change in changes)


def test_real_runs_with_keys_that_rotate(agent):
    agent.configure(QUIET)
    agent.run("", "echo", "one", options=["--tenant", "amber"]).check()
    keys, kept = [keep(agent, "key")], keep(agent, "checkpoint")
    keys += [keep(agent, "key", "rotate") for _ in range(2)]
    agent.run("", "echo", "two", options=["--tenant", "blue"]).check()
    agent.cli("agent", "stop").check()
    fill(agent, 1, state_dir=agent.folder / "other")

    assert_only_the_honest_log_passes(agent, keys[0])
    assert not log_passes(agent, keys[0], edit(0, lambda data: data[:11] + b"\1" + data[12:]))
    assert all(log_passes(agent, key) for key in keys)
    assert log_passes(agent, keys[0], kept=kept)
    assert not log_passes(agent, agent.folder / "other/log.pub")
    program = ["/usr/bin/python3", verify_log.__file__, keys[0].read_text().strip()]
    assert agent.machine.run(*program, agent.state_dir / "log").check().stdout.startswith("good")


@pytest.mark.parametrize("compressed", [False, True])
def test_segments(agent, compressed):
    fill(agent)
    if compressed:
        agent.machine.run(BUILD / "tests/tidy-log", agent.state_dir).check()
    assert min(agent.state_dir.glob("log/*")).read_bytes().startswith(b"CORPOZIP") == compressed
    assert_only_the_honest_log_passes(agent, keep(agent, "key"))


def test_a_torn_tail_and_a_cut_one(agent):
    for _ in range(2):
        fill(agent, 3)
    key, kept = keep(agent, "key"), keep(agent, "checkpoint")
    data = max(agent.state_dir.glob("log/*")).read_bytes()
    *_, (before, _), (last, _), _ = entries(data)
    for cut in (before, before + 3, before + 20, last - 1):
        for tail in (b"", bytes(4096)):
            change = edit(-1, lambda data, cut=cut, tail=tail: data[:cut] + tail)
            assert log_passes(agent, key, change)
            assert not log_passes(agent, key, change, kept)
    assert not log_passes(agent, key, edit(-1, lambda data: data + b"\1" * 8))


def test_erasure(agent):
    fill(agent)
    agent.configure(QUIET + "retention: {compress: false}")
    agent.cli("log", "erase", "--user", "user-1").check()
    agent.cli("agent", "stop").check()
    assert any(event.get("erased") for event in agent.events())
    assert_only_the_honest_log_passes(agent, key := keep(agent, "key"))
    assert not log_passes(agent, key, edit(0, blank_quietly))


def test_expiry(agent):
    fill(agent, 60)
    key = keep(agent, "key")
    fill(agent, days_ahead=20)
    kept = keep(agent, "checkpoint")
    agent.start(QUIET + "retention: {age: 1ms}")
    wait_for(lambda: int(min(agent.state_dir.glob("log/*.log")).stem) > 1, "expiry", 60)
    trace = next(event for event in agent.events("admin") if event["action"] == "expire")
    first = trace["records"][1] + 1
    wait_for(lambda: int(min(agent.state_dir.glob("log/*.log")).stem) == first, "expiry", 60)
    agent.cli("agent", "stop").check()
    assert_only_the_honest_log_passes(agent, key)
    assert log_passes(agent, key, kept=kept)


def test_proofs(agent):
    olds = []
    for records in (1, 2, 40):
        fill(agent, records)
        olds.append(keep(agent, "checkpoint"))
    key, tenant = keep(agent, "key"), agent.events()[0]["tenant"]
    asked = [("prove", "--record", number) for number in ("1", "2", "32", "33", "45")]
    asked += [("prove", "--from", old) for old in olds]
    asked += [("prove", "--tenant", tenant), ("export",), ("export", "--task", "task-0")]
    for words in asked:
        lines = [json.loads(line) for line in keep(agent, *words).read_text().splitlines()]
        assert proof_passes(agent, key, lines), words
        for twin in twins(lines):
            assert not proof_passes(agent, key, twin), words


def twins(lines):
    def spoil(value):
        return b64encode(flip(b64decode(value), 20)).decode()

    later = lines[0]["checkpoint"].replace("time 1", "time 2")
    yield [{**lines[0], "checkpoint": later}, *lines[1:]]
    for field in ("record", "personal", "subtree", "hash", "proof"):
        for at, line in [(at, line) for at, line in enumerate(lines) if line.get(field)][:1]:
            value = line[field]
            value = [spoil(value[0]), *value[1:]] if field == "proof" else spoil(value)
            yield [*lines[:at], {**line, field: value}, *lines[at + 1 :]]
    for at, line in enumerate(lines):
        if "record" not in line and at in (0, 1, len(lines) - 1):
            yield [*lines[:at], {**line, "event": {"type": "kill"}}, *lines[at + 1 :]]
    if len(lines) > 2:
        yield [lines[0], *lines[2:]]
        yield [lines[0], lines[2], lines[1], *lines[3:]]
