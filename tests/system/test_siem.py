# SPDX-License-Identifier: Apache-2.0
"""One day on a node, with every type of event, as each destination gets it."""

import copy
import json
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sigma.validation import SigmaValidator
from sigma.validators.core import validators

from background import finish, listed, sandbox
from brokered_story import use_the_broker
from fake_gpus import bus, host, program, radeon  # noqa: F401
from rig import SOURCE, evidence
from rig.agent import KILLED, Agent
from rig.egress_cases import CURL, FILES, allow, send
from rig.errands import free_port
from rig.evidence import MEASUREMENT, Vendor
from rig.internet import ECHO, WEB
from rig.key_broker import CLIENT, KeyBroker
from rig.machine import wait_for
from siem import Credentials, configuration, judges, probe, real, ship_and_stop, stand_ins
from users import BECOME_NOBODY

MARKUP = '<!channel> <https:evil.example|bank> _x_ &amp; "]\\'
HOSTILE = MARKUP + " \n\x1b[2J\u202e\U0001f41b"
TENANT = 'a"c]m\\e é'
LONG_WORDS = ["é" * 50_000, "x" * 100_000, "y" * 100_000, "z" * 100_000]


def work_harmlessly(agent):
    fetch = f"{CURL} -4 https://files.example.com/hello; ! getent hosts noise.example.com"
    policy = allow(FILES) + "  ignore: [noise.example.com]\n"
    options = ["--tenant", TENANT, "--user", "ada", "--task", "build-7"]
    agent.run(policy, "sh", "-c", fetch, options=options).check()
    agent.run("", "true", HOSTILE, "it's", "").check()
    agent.run("", "true", HOSTILE, *LONG_WORDS).check()
    with sandbox(agent):
        agent.cli("kill", "--all").check()
    agent.cli("log", "checkpoint").check()


def misbehave(agent):
    vault = agent.workspace / "vault"
    (vault / MARKUP).parent.mkdir(parents=True)
    (vault / MARKUP).write_text("secret")
    rule = {"path": f"vault/{MARKUP}", "on_violation": "kill"}
    policy = json.dumps({"deny": [rule]})
    load_module = "import ctypes; ctypes.CDLL(None).syscall(175, 0, 0, 0)"

    assert agent.run(f"files: {policy}", "cat", vault / MARKUP).status == KILLED
    assert agent.run("", "sh", "-c", f"{CURL} -4 https://attacker.example.net").status == KILLED
    assert agent.run("", "python3", "-ISc", load_module).status == KILLED
    agent.run(allow(on_violation="audit"), "sh", "-c", f"{CURL} http://{WEB}/hello").check()
    unreadable = f"/bin/true $(printf '\\377'); {send(ECHO, 9000)}; true"
    agent.run(allow(on_violation="deny"), "sh", "-c", unreadable, options=["--runtime", "gvisor"])


def ask_for_keys(agent):
    vendor = Vendor()
    root = vendor.save(agent.folder / "vendor").parent
    resources = {"a/b/c": (b"secret", vendor.reference("snp", measurement=MEASUREMENT))}
    with KeyBroker(agent, resources) as keys:
        for measurement, status in (MEASUREMENT, 0), (bytes(48), 1):
            attester = agent.folder / "attester"
            program = f"{sys.executable} {evidence.__file__} {root} snp {measurement.hex()}"
            attester.write_text(f'#!/bin/sh\nexec {program} "$1"\n')
            attester.chmod(0o755)
            source = ["--attester", attester, "--platform", "snp"]
            asked = agent.machine.run(CLIENT, "get", *keys.client_options, *source, "a/b/c")
            assert asked.status == status, asked


def administer(agent):
    with sandbox(agent) as run:
        target = listed(agent)[0]["sandbox"]
        agent.apply(allow(FILES), sandbox=target).check()
        finish(run)
    agent.cli("log", "key", "rotate").check()
    refused = agent.machine.run(*BECOME_NOBODY, "corpoclaw", "log", "key", "rotate", env=agent.env)
    assert refused.status != 0


def erase_and_tear(agent):
    """With no sinks, so that what they get later is what the log holds."""
    agent.start(configuration())
    agent.run("", "true", options=["--task", "private"]).check()
    agent.cli("log", "hold", "case-1").check()
    agent.cli("log", "release", "case-1").check()
    agent.cli("log", "erase", "--task", "private").check()
    agent.cli("agent", "stop").check()
    with max((agent.state_dir / "log").glob("*.log")).open("ab") as segment:
        segment.write(b"\0\0")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def day(machine, world):
    agent, credentials = Agent(machine), Credentials(machine.make_folder())
    machine.write(agent.workspace / "ca.pem", world.ca)
    day = SimpleNamespace(agent=agent, rsyslog=real.Rsyslog(machine.make_folder(), credentials))
    with ExitStack() as stack:
        for kind in "Splunk", "Bulk", "Otlp", "PagerDuty", "Slack":
            setattr(day, kind.lower(), stack.enter_context(getattr(stand_ins, kind)(credentials)))
        stack.enter_context(day.rsyslog.running())
        stack.callback(agent.stop)
        file = {"type": "file", "format": "ocsf"}
        sinks = {
            **{name: sink.sink() for name, sink in vars(day).items() if name != "agent"},
            "whole": {**file, "path": f"{agent.folder}/whole"},
            "bare": {**file, "path": f"{agent.folder}/bare", "personal": False},
            "tenant": {**file, "path": f"{agent.folder}/tenant", "tenants": [TENANT]},
        }
        agent.start(configuration(**sinks))
        start = len(agent.events())
        work_harmlessly(agent)
        harmless = slice(start, len(agent.events()))
        misbehave(agent)
        use_the_broker(agent)
        ask_for_keys(agent)
        administer(agent)
        ship_and_stop(agent, *sinks)
        erase_and_tear(agent)
        agent.start(configuration(**sinks, gone=day.rsyslog.sink(address=f"[::1]:{free_port()}")))
        wait_for(lambda: agent.cursor("gone")["down"], "a sink to be down", 90)
        ship_and_stop(agent, *sinks)
        day.events = agent.events()
        wait_for(lambda: day.events[-1]["id"] in day.rsyslog.ids(), "rsyslog to write")
    day.ocsf = lines(agent.folder / "whole")
    day.harmless = day.ocsf[harmless]
    return day


def of_type(events, kind):
    return [event for event in events if event["metadata"]["event_code"] == kind]


def test_a_gpus_events_are_valid_ocsf(agent, radeon):  # noqa: F811
    agent.run("gpu: {count: 1}", "true").check()
    agent.cli("agent", "stop").check()
    agent.start(configuration(file={"type": "file", "format": "ocsf", "path": f"{agent.folder}/o"}))
    ship_and_stop(agent, "file")

    events = of_type(lines(agent.folder / "o"), "device")
    assert {"Enroll", "Unenroll"} <= {event["activity_name"] for event in events}
    assert [judges.ocsf_faults(event) for event in events] == [[]] * len(events)


def test_every_type_of_event_is_valid_ocsf(day):
    schema = (SOURCE / "schemas/event.proto").read_text()
    types = re.findall(r"(\w+) = \d+;", re.search(r"oneof type {(.*?)}", schema, re.S)[1])
    others = [*lines(day.agent.folder / "bare"), *lines(day.agent.folder / "tenant")]
    cut = [json.loads(m["msg"]) for m in day.rsyslog.messages() if "truncated" in m["data"]]

    assert {event["metadata"]["event_code"] for event in day.ocsf} == set(types) - {"device"}
    assert cut and any(event["unmapped"].get("erased") for event in others)
    for event in day.ocsf + others + cut:
        assert event["class_uid"] != 0
        assert judges.ocsf_faults(event) == [], event


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda event: event.pop("time"), "'time' is a required property"),
        (lambda event: event["device"].pop("type_id"), "'type_id' is a required property"),
        (lambda event: event.update(time="noon"), "not of type 'integer'"),
        (lambda event: event.update(action_id=7), "7 is not one of"),
        (lambda event: event.update(action="Denied"), "is called Allowed"),
        (lambda event: event.update(type_uid=400100), "not of this activity"),
        (lambda event: event.update(colour="red"), "'colour' was unexpected"),
        (lambda event: event["metadata"].update(profiles=["host"]), "unexpected"),
        (lambda event: event["src_endpoint"].pop("uid"), "not valid under any"),
        (lambda event: event["dst_endpoint"].update(ip="nowhere"), "does not match"),
        (lambda event: event["dst_endpoint"].update(port=65536), "greater than the maximum"),
    ],
)
def test_the_validator_can_fail(day, spoil, complaint):
    event = copy.deepcopy(of_type(day.ocsf, "connection")[0])
    spoil(event)

    assert complaint in " ".join(judges.ocsf_faults(event))


def test_ocsf_says_what_the_log_says(day):
    for event, ocsf in zip(day.events, day.ocsf, strict=True):
        about, device = ocsf["metadata"], ocsf["device"]
        assert (about["uid"], about["sequence"]) == (event["id"], event["sequence"])
        assert (about.get("tenant_uid", ""), device["hostname"]) == (event["tenant"], "node-1")
        assert device.get("container", {}).get("uid", "") == event["sandbox"]
        if event.get("argv") and len(str(event)) < 9000:
            assert shlex.split(ocsf["process"]["cmd_line"]) == event["argv"]

    closed = next(e for e in of_type(day.ocsf, "connection") if e["activity_name"] == "Close")
    assert closed["dst_endpoint"] == {"ip": WEB, "hostname": "files.example.com", "port": 443}
    assert (closed["actor"]["user"]["name"], closed["metadata"]["correlation_uid"]) == (
        "ada",
        "build-7",
    )
    assert closed["traffic"]["bytes_out"] == day.events[day.ocsf.index(closed)]["bytes_sent"]
    findings = [(e["type_uid"], e["status_code"]) for e in of_type(day.ocsf, "kill")]
    reasons = ["operator", "denied_file", "unlisted", "module"]
    assert findings == [(200401, reason) for reason in reasons]


def test_each_siem_gets_every_event_once_and_in_order(day):
    assert day.splunk.stored == day.bulk.stored == day.otlp.stored
    assert day.splunk.ids() == [event["id"] for event in day.events]
    for sent, whole in zip(day.splunk.stored, day.ocsf, strict=True):
        if sent["metadata"].get("is_truncated"):
            assert len(json.dumps(sent)) < 512 << 10 < sent["metadata"]["untruncated_size"]
            assert whole["process"]["cmd_line"].startswith(sent["process"]["cmd_line"][:-5])
        else:
            assert sent == whole


def test_rsyslog_parses_every_message(day):
    for message, event, whole in zip(day.rsyslog.messages(), day.events, day.ocsf, strict=True):
        sent, data = json.loads(message["msg"]), message["data"]
        header = [message[part] for part in ("version", "host", "app", "msgid", "time")]
        assert header == ["1", "node-1", "corpoclaw", event["type"], event["time"][:26] + "Z"]
        assert (data["id"], data.get("tenant", "")) == (event["id"], event["tenant"])
        assert message["pri"].endswith(".err") == (whole["severity"] == "High")
        assert ("truncated" in data) == ("is_truncated" in sent["metadata"]) == (sent != whole)


def test_a_siems_checkpoint_vouches_for_the_log(day):
    agent, held = day.agent, day.agent.folder / "held"
    copies = [json.loads(message["msg"]) for message in day.rsyslog.messages()]
    note = of_type(copies, "checkpoint")[-1]["raw_data"]
    assert note == of_type(day.splunk.stored, "checkpoint")[-1]["raw_data"]
    held.write_text(note)
    cut = shutil.copytree(agent.state_dir / "log", agent.folder / "cut/log")
    with max(cut.glob("*.log")).open("r+b") as segment:
        segment.truncate(segment.seek(0, 2) // 2)
    verify = ["log", "verify", "--key", agent.state_dir / "log.pub", "--checkpoint", held]

    agent.cli(*verify).check()
    assert agent.cli(*verify, env={"CORPOCLAW_STATE_DIR": str(cut.parent)}).status == 1


def test_pagerduty_gets_kills_detections_and_questions_alone(day):
    kills = [event for event in day.events if event["type"] == "kill"]
    *killings, detected, asked = day.pagerduty.stored
    alerts = [event["payload"] for event in killings]

    assert [event["dedup_key"] for event in killings] == [k["id"] for k in kills]
    assert detected["dedup_key"] == of_type(day.ocsf, "detection")[0]["metadata"]["uid"]
    assert "waits for approval" in asked["payload"]["summary"]
    assert [alert["severity"] for alert in alerts] == ["warning", *["critical"] * 3]
    assert "attacker.example.net" in alerts[2]["summary"]
    assert "<!channel>" in alerts[1]["summary"] and alerts[1]["summary"].isprintable()


def test_slack_shows_a_workloads_words_as_text(day):
    assert len(day.slack.stored) == len(day.pagerduty.stored) + 1  # the question's end
    message = day.slack.stored[1]
    texts = [block["text"] for block in message["blocks"][1:]]
    [attempt] = (text["text"] for text in texts if text["text"].startswith("attempt: "))

    assert message["text"] == "CorpoClaw killed a sandbox"
    assert all((text["type"], text["emoji"]) == ("plain_text", False) for text in texts)
    assert "&lt;!channel&gt; &lt;https:evil.example|bank&gt; _x_ &amp;amp;" in attempt
    assert all(text["text"].isprintable() and not set("<>") & set(text["text"]) for text in texts)


@pytest.mark.parametrize("rule", judges.sigma_rules(), ids=judges.rule_name)
def test_a_sigma_rule_finds_its_event_and_no_harmless_one(day, rule):
    assert judges.matches(rule, day.ocsf)
    assert judges.matches(rule, day.harmless) == []


def test_pysigma_finds_no_fault_and_the_template_indexes_each_field():
    rules = judges.sigma_rules()
    offline = [
        check for name, check in validators.items() if not re.search("attack|d3_?fend", name)
    ]
    template = json.loads((judges.CONTENT / "index-template.json").read_text())
    mappings = template["template"]["mappings"]

    assert SigmaValidator(offline).validate_rules(iter(rules)) == []
    for rule in rules:
        for selection in rule.detection.detections.values():
            assert {item.field for item in selection.detection_items} <= set(mappings["properties"])
    assert mappings["dynamic"] is False
    # Lucene refuses a term of over 32,766 bytes, and a character has up to four.
    keywords = [field for field in mappings["properties"].values() if field["type"] == "keyword"]
    assert all(field["ignore_above"] * 4 <= 32766 for field in keywords)


@pytest.mark.optional_program
@pytest.mark.skipif(not real.opensearch_program(), reason="OpenSearch is not installed")
def test_the_real_opensearch(day, machine):
    from sigma.backends.elasticsearch import LuceneBackend

    agent = day.agent
    template = json.loads((judges.CONTENT / "index-template.json").read_text())
    with real.opensearch(machine.make_folder()) as cluster, ExitStack() as stack:
        sink = {"type": "opensearch", "url": cluster.url}
        strict = {"properties": {"process": {"properties": {"cmd_line": {"type": "keyword"}}}}}
        cluster.ask("/_index_template/corpoclaw", template, "PUT")
        assert probe(agent, first=sink)["first"]["ok"] and cluster.ask("/_mapping") == {}
        cluster.ask("/naive", {"mappings": strict}, "PUT")
        cluster.ask("/shut", method="PUT")
        cluster.ask("/shut/_close", method="POST")
        sinks = {"first": sink, "again": sink, "naive": {**sink, "index": "naive"}}
        agent.start(configuration(**sinks, shut={**sink, "index": "shut"}))
        stack.callback(agent.stop)
        for name in sinks:
            agent.wait_until_shipped(name, 300)
        wait_for(lambda: "index_closed" in agent.cursor("shut").get("error", ""), "a refusal", 90)
        cluster.ask("/shut/_open", method="POST")
        agent.wait_until_shipped("shut", 300)

        stored, ids = cluster.search("*"), [event["id"] for event in day.events]
        assert [stored[id] for id in ids] == day.splunk.stored
        too_long = [e for e in day.splunk.stored if e["metadata"].get("is_truncated")]
        aside = {name: agent.cursor(name)["set_aside"] for name in (*sinks, "shut")}
        assert aside == {"first": 0, "again": 0, "naive": len(too_long), "shut": 0}
        assert cluster.search("process.cmd_line.text:channel AND metadata.is_truncated:true")
        assert cluster.search(f'dst_endpoint.ip:"{WEB}/24" AND @timestamp:[now-1h TO now]')
        fields = cluster.ask("/corpoclaw/_mapping/field/*")["corpoclaw"]["mappings"]
        own = {name.removesuffix(".text") for name in fields if not name.startswith("_")}
        assert own == set(template["template"]["mappings"]["properties"])
        for rule in judges.sigma_rules():
            expected = {event["metadata"]["uid"] for event in judges.matches(rule, day.ocsf)}
            [query] = LuceneBackend().convert_rule(rule)
            assert set(cluster.search(query)) & set(ids) == expected, query
