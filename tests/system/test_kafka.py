# SPDX-License-Identifier: Apache-2.0
"""The Kafka sink against a real broker, read back with kcat and Python."""

import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from background import wait_until_ended
from bench.kafka import kafka_trials
from processes import parent_of, status_of
from rig import SOURCE
from rig.kafka import GUEST, GUEST_PASSWORD, MUTUAL_TLS, PASSWORD, PLAIN, SASL, TLS, USER
from rig.machine import wait_for
from topics import PATIENCE, consume, kafka_sink, new_name, spoiling_relay


def records_of(messages, schema):
    envelopes = (schema.Envelope.FromString(message.value) for message in messages)
    return [schema.Record.FromString(envelope.record) for envelope in envelopes if envelope.record]


def assert_whole(messages):
    """Each record came, and first came in its turn."""
    sequences = [int(m.headers["sequence"]) for m in messages if "sequence" in m.headers]
    assert sequences and list(dict.fromkeys(sequences)) == list(range(1, max(sequences) + 1))


def verify(node, topic, *options):
    key = node.state_dir / "log.pub"
    command = ("log", "verify", "--kafka", PLAIN, "--topic", topic, "--key", key, "--json")
    return json.loads(node.cli(*command, *options).stdout)


def test_a_consumer_made_from_our_schema_reads_a_sandbox_s_run(broker, log_schema, new_node):
    broker.create_topic(topic := new_name(), partitions=4)
    node = new_node()
    node.serve(kafka_sink(topic, options={"compression.type": "zstd"}))
    node.run("", "/bin/echo", "hello").check()
    node.finish("kafka")

    messages = consume(broker, topic, 4)
    assert len({message.partition for message in messages}) == 1
    previous, commands = bytes(32), []
    for message in messages:
        envelope = log_schema.Envelope.FromString(message.value)
        assert (message.key, envelope.node, envelope.version) == (b"node-1", "node-1", 1)
        if envelope.HasField("head_proof"):
            assert message.headers == {"id": hashlib.sha256(message.value).hexdigest().encode()}
            continue
        record = log_schema.Record.FromString(envelope.record)
        assert record.previous == previous
        previous = hashlib.sha256(b"\0" + envelope.record).digest()
        assert message.headers == {
            "id": previous.hex().encode(),
            "sequence": b"%d" % record.sequence,
        }
        event = log_schema.Personal.FromString(envelope.personal).event
        event.MergeFromString(record.event)
        commands += [list(event.start.argv)] if event.HasField("start") else []
    assert commands == [[b"/bin/echo", b"hello"]]


def test_the_manual_s_consumer_works(broker, machine, log_schema, topic, new_node):
    node = new_node().fill(20).ship(kafka_sink(topic))
    program = re.search("```python\n(.*?)```", (SOURCE / "docs/kafka.md").read_text(), re.S)[1]
    command = ("timeout", str(PATIENCE), "python3", "-c", program, PLAIN, topic)
    folder = Path(log_schema.__file__).parents[1]
    with subprocess.Popen(command, cwd=folder, env=node.env, stdout=subprocess.PIPE) as consumer:
        lines = [consumer.stdout.readline().split() for _ in range(20)]
        consumer.terminate()
    assert [int(sequence) for _, sequence, _ in lines] == list(range(1, 21))
    assert {kind for _, _, kind in lines} >= {b"checkpoint", b"exec"}


def test_kcat_reads_the_json_formats(broker, machine, new_node):
    topics = {form: new_name() for form in ("ocsf", "json")}
    for topic in topics.values():
        broker.create_topic(topic)
    node = new_node().fill(20)
    node.ship(*(kafka_sink(topic, form, format=form) for form, topic in topics.items()))

    def read(form):
        lines = machine.run("kcat", "-CqeJ", "-b", PLAIN, "-t", topics[form]).check().stdout
        messages = [json.loads(line) for line in lines.splitlines()]
        return {message["headers"][1]: json.loads(message["payload"]) for message in messages}

    ocsf, plain = read("ocsf"), read("json")
    assert list(ocsf) == list(plain)
    assert [event["sequence"] for event in plain.values()] == list(range(1, len(plain) + 1))
    assert all(event["metadata"]["uid"] == id == plain[id]["id"] for id, event in ocsf.items())
    assert sum(event["class_uid"] == 1007 for event in ocsf.values()) == 12 + 8


def test_each_tenant_gets_a_topic_of_its_own(broker, log_schema, new_node):
    prefix = new_name()
    names = {"": "_node", "a.b": "a_2eb", "a_b": "a_5fb", "_node": "_5fnode", "Acme-1": "Acme-1"}
    for name in names.values():
        broker.create_topic(f"{prefix}.{name}")
    node = new_node()
    node.serve(kafka_sink(prefix + ".{tenant}"))
    for tenant in filter(None, names):
        node.run("", "true", options=["--tenant", tenant]).check()
    node.finish("kafka")

    for tenant, name in names.items():
        records = records_of(consume(broker, f"{prefix}.{name}"), log_schema)
        assert {record.tenant for record in records} == {tenant}
        assert [record.tenant_sequence for record in records] == list(range(1, len(records) + 1))


def test_only_the_right_credentials_deliver(broker, machine, new_node):
    node = new_node().fill(5)

    def tls(ca="ca", own=None):
        files = {"ca_file": f"{ca}.pem"}
        files |= {"cert_file": f"{own}.pem", "key_file": f"{own}.key"} if own else {}
        return {"tls": {key: str(broker.folder / name) for key, name in files.items()}}

    def login(mechanism, password):
        machine.write(file := node.folder / new_name(), password)
        return {"user": USER, "password_file": str(file), "sasl_mechanism": mechanism, **tls()}

    over_ipv4 = {"options": {"broker.address.family": "v4"}}
    mechanisms = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
    right = [(TLS, tls()), (MUTUAL_TLS, tls(own="client"))]
    right += [(SASL, login(mechanism, PASSWORD)) for mechanism in mechanisms]
    wrong = [
        (TLS, tls("stranger"), "certificate verify failed"),
        (TLS, {"tls": True}, "certificate verify failed"),
        (TLS.replace("127.0.0.1", "localhost"), tls() | over_ipv4, "certificate verify failed"),
        (MUTUAL_TLS, tls(), "SSL|Disconnected"),
        (MUTUAL_TLS, tls(own="stranger"), "SSL|Disconnected"),
        *((SASL, login(mechanism, "guess"), "uthentication") for mechanism in mechanisms),
    ]
    names = [new_name() for _ in right + wrong]
    for name in names:
        broker.create_topic(name)
    cases = zip(names, right + wrong, strict=True)
    node.serve(*(kafka_sink(name, name, at, **more) for name, (at, more, *_) in cases))

    for name in names[: len(right)]:
        node.wait_until_shipped(name, PATIENCE)
        assert_whole(consume(broker, name))
    for name, (_, _, complaint) in zip(names[len(right) :], wrong, strict=True):
        cursor = node.wait_for_fault(name)
        assert re.search(complaint, cursor["error"])
        assert (cursor["sequence"], cursor["set_aside"], broker.count(name)) == (0, 0, 0)


def test_a_missing_topic_and_a_denied_acl_only_delay(broker, machine, topic, new_node):
    node, missing = new_node().fill(500), new_name()
    machine.write(password := node.folder / "password", GUEST_PASSWORD)
    guest = {"user": GUEST, "password_file": str(password)}
    guest["tls"] = {"ca_file": str(broker.folder / "ca.pem")}
    node.serve(kafka_sink(missing, "missing"), kafka_sink(topic, "denied", SASL, **guest))
    assert f"the topic {missing} does not exist" in node.wait_for_fault("missing")["error"]
    assert "authorization failed" in node.wait_for_fault("denied")["error"]
    assert broker.count(topic) == 0

    broker.create_topic(missing)
    broker.allow_guest(topic)
    node.finish("missing", "denied")
    for name, at in ("missing", missing), ("denied", topic):
        assert node.cursor(name)["set_aside"] == 0
        assert_whole(consume(broker, at))


def test_a_record_that_is_too_large_stalls_nothing(broker, log_schema, new_node):
    """The topic takes less than a batch, too, which must cost no record."""
    broker.create_topic(topic := new_name(), max_bytes=20000)
    node = new_node().fill(500)
    node.start(node.settings())
    node.run("", "true", "x" * 30000).check()
    node.cli("agent", "stop").check()
    node.fill(500).ship(kafka_sink(topic))

    messages = consume(broker, topic)
    assert_whole(messages)
    lesser = [message for message in messages if message.headers.get("withheld") == b"personal"]
    assert lesser and all(record.personal_hash for record in records_of(lesser, log_schema))
    assert not any(log_schema.Envelope.FromString(message.value).personal for message in lesser)
    assert node.cursor("kafka")["set_aside"] == 0
    assert verify(node, topic)["ok"]


def test_a_refused_record_is_set_aside_and_leaves_a_gap(broker, new_node):
    broker.create_topic(topic := new_name(), max_bytes=700)
    node = new_node().fill(5)
    node.start(node.settings())
    node.run("", "true").check()  # its start lists every mechanism
    (start,) = node.events("start")
    node.cli("agent", "stop").check()
    node.fill(5).ship(kafka_sink(topic))

    (refused,) = map(json.loads, (node.state_dir / "sinks/kafka.refused").read_text().splitlines())
    assert refused["sequence"] == start["sequence"] and "too large" in refused["reason"]
    cursor = node.cursor("kafka")
    assert cursor["set_aside"] == 1
    came = [int(m.headers["sequence"]) for m in consume(broker, topic) if "sequence" in m.headers]
    assert came == [n for n in range(1, cursor["sequence"] + 1) if n != start["sequence"]]
    (finding,) = verify(node, topic)["nodes"][0]["findings"]
    assert (finding["kind"], finding["record"]) == ("gap", start["sequence"])


def test_an_invalid_record_is_set_aside_and_its_batch_is_not(broker, topic, new_node):
    node = new_node().fill(20)
    with spoiling_relay(topic, sequence=17) as relay:
        node.ship(kafka_sink(topic, brokers=relay))

    (refused,) = map(json.loads, (node.state_dir / "sinks/kafka.refused").read_text().splitlines())
    assert refused["sequence"] == 17 and "failed to validate record" in refused["reason"]
    cursor = node.cursor("kafka")
    assert (cursor["set_aside"], cursor["down"]) == (1, False)
    came = [int(m.headers["sequence"]) for m in consume(broker, topic) if "sequence" in m.headers]
    assert came == [n for n in range(1, cursor["sequence"] + 1) if n != 17]


def test_doctor_logs_in_and_looks_at_the_topic(broker, machine, topic, new_node):
    node = new_node()
    broker.create_topic(compacted := new_name(), policy="compact")
    machine.write(password := node.folder / "password", "guess")
    guess = {"user": USER, "password_file": str(password)}
    guess["tls"] = {"ca_file": str(broker.folder / "ca.pem")}
    sinks = [kafka_sink(name, name) for name in (topic, compacted, "absent")]
    # These never write to the nodes' own topic, which does not exist.
    sinks.insert(1, kafka_sink("{tenant}", "one", tenants=[topic]))
    sinks.append(kafka_sink("{tenant}", "two", tenants=[topic, "zeta"]))
    node.configure(node.settings(*sinks, kafka_sink(topic, "guess", SASL, **guess)))

    good, one_tenant, *bad = json.loads(node.cli("doctor", "--json").stdout)["sinks"]
    assert good["ok"] and one_tenant["ok"] and broker.count(topic) == 0
    complaints = "compacted", "absent does not exist", "zeta does not exist", "uthentication"
    for sink, complaint in zip(bad, complaints, strict=True):
        assert not sink["ok"] and complaint in sink["detail"]


def processes_of(sink):
    """The pids of the sink's process, its feeder and their agent."""

    found = subprocess.check_output(["pgrep", "-f", f"^corpoclaw-sink .* {sink}$"])
    return (pid := int(found)), parent_of(pid), parent_of(parent_of(pid))


def memory_kib(pids, field):
    return sum(int(status_of(pid)[field][0]) for pid in pids)


def test_a_million_events_outlive_the_broker_and_the_agent(broker, new_node):
    events = 1_000_000
    broker.create_topic(topic := new_name(), partitions=3)
    node = new_node().fill(events)
    sink = kafka_sink(topic, topic)

    def wait_for_more_than(count):
        wait_for(lambda: (broker.count(topic, 3) or 0) > count, f"{count} messages", PATIENCE)

    node.serve(sink)
    wait_for_more_than(100_000)
    broker.kill()
    try:
        assert node.wait_for_fault(topic)["sequence"] < events / 2
        *shipper, agent = processes_of(topic)
        before = memory_kib(shipper, "VmHWM")
    finally:
        broker.start()
    # Through the outage neither held more than in full flow, and that is far less than the backlog.
    assert memory_kib(shipper, "VmHWM") < min(before * 1.25, 200 << 10)

    wait_for_more_than(600_000)
    for pid in agent, *reversed(shipper):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert node.cursor(topic)["sequence"] < events
    wait_until_ended(agent)
    node.ship(sink)

    ids, command = [], ("kcat", "-Cqe", "-b", PLAIN, "-t", topic, "-f", r"%h\n")
    with subprocess.Popen(
        (*command, "-Xfetch.error.backoff.ms=10"), stdout=subprocess.PIPE
    ) as kcat:
        for line in kcat.stdout:
            id, _, sequence = line.partition(b",sequence=")
            if sequence and int(sequence) == len(ids) + 1:
                ids.append(id)
            elif sequence:
                assert ids[int(sequence) - 1] == id, "neither the next record nor a repeat"
    assert len(ids) == node.cursor(topic)["sequence"] > events
    report = verify(node, topic)
    assert report["ok"] and report["nodes"][0]["chains"][0]["signed"] > events
    broker.delete_topic(topic)


def test_the_benchmark_runs(broker):
    (trial,) = kafka_trials(broker, 2000)
    assert trial.ours() > 0 and trial.bare() > 0
