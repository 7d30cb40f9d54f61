# SPDX-License-Identifier: Apache-2.0
"""schemas/agent.schema.json says what the agent's own parser says."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml

from rig import BUILD, SOURCE

SCHEMA = json.loads((SOURCE / "schemas/agent.schema.json").read_text())
SINK = SCHEMA["definitions"]["sink"]
URL = "https://siem.example.com"
SMALLEST = {
    "kafka": {"brokers": ["localhost:1"], "topic": "t"},
    "splunk": {"url": URL, "token_file": "secret"},
    "opensearch": {"url": URL},
    "syslog": {"address": "a:1"},
    "otlp": {"url": URL},
    "webhook": {"format": "pagerduty", "url": URL, "token_file": "secret"},
    "file": {"path": "/out"},
}
LOGIN = {"user": "u", "password_file": "secret"}
ADDITIONS = [
    *({key: value} for sink in SMALLEST.values() for key, value in sink.items()),
    *({"format": word} for word in ("protobuf", "ocsf", "json", "slack")),
    *({key: {"a": "secret"}} for key in ("options", "headers", "header_files")),
    *({key: False} for key in ("personal", "allow_clear_text")),
    *({"tenants": names} for names in ([], ["a"])),
    *({"tls": {key: "pem"}} for key in ("ca_file", "key_file")),
    *({"start": "now"}, {"index": "i"}, {"proxy": URL}, {"url_file": "url"}, {"name": "a/b"}),
    *({"options": {"client.id": "c"}}, {"topic": "t.{tenant}"}, {"topic": "a/b"}),
    *({"user": "u"}, LOGIN, {**LOGIN, "sasl_mechanism": "PLAIN"}),
]


@pytest.fixture
def check(tmp_path):
    """What the parser has against a configuration."""
    for name, text in ("secret", "s"), ("pem", "-----BEGIN X"), ("url", URL):
        (tmp_path / name).write_text(text)

    def complaint(configuration):
        (tmp_path / "a.yaml").write_text(json.dumps({"version": 1, **configuration}))
        argv = [BUILD / "bin/corpoclaw", "agent", "check", "--config", tmp_path / "a.yaml"]
        result = subprocess.run(argv, capture_output=True, text=True)
        assert result.returncode == (2 if result.stderr else 0)
        return result.stderr

    return complaint


def is_valid(configuration):
    return jsonschema.Draft7Validator(SCHEMA).is_valid({"version": 1, **configuration})


def test_each_section_has_the_parsers_keys(check):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    odd = {"qqqqqqqqqqqq": 1}
    sections = [
        (SCHEMA, odd),
        (SINK, {"sinks": [odd]}),
        (SCHEMA["definitions"]["secret"], {"secrets": [odd]}),
        (
            SINK["properties"]["tls"],
            {"sinks": [{"name": "a", "type": "otlp", "url": URL, "tls": odd}]},
        ),
        *((part, {key: odd}) for key, part in SCHEMA["properties"].items() if "properties" in part),
    ]
    for section, configuration in sections:
        keys = check(configuration).strip().partition("it takes: ")[2].split(", ")
        assert sorted(keys) == sorted(section["properties"])


def test_both_take_the_same_keys_for_each_type_of_sink(check):
    assert list(SMALLEST) == SINK["properties"]["type"]["enum"]
    assert {key for more in ADDITIONS for key in more} | {"type"} == set(SINK["properties"])
    for kind, smallest in SMALLEST.items():
        whole = {"name": "a", "type": kind, **smallest}
        assert not check({"sinks": [whole]})
        lacking = [{k: v for k, v in whole.items() if k != key} for key in whole]
        for sink in lacking + [{**whole, **more} for more in ADDITIONS]:
            assert is_valid({"sinks": [sink]}) == (not check({"sinks": [sink]})), sink


def test_both_judge_single_values_alike(check):
    good = {"idle": "1h30m", "spare_slots": 64, "on_disk_full": "kill", "node": "a.b/c"}
    bad = {"idle": 30, "spare_slots": 65, "on_disk_full": "drop", "node": "a b"}
    good |= {"metrics": {"listen": "[::1]:80"}, "retention": {"size": "4GiB"}, "version": "1"}
    bad |= {"metrics": {"listen": "localhost:80"}, "retention": {"size": "big"}, "version": 2}

    assert is_valid(good) and not check(good)
    for key, value in bad.items():
        assert not is_valid({key: value}) and check({key: value}), key


def test_the_manuals_sinks_are_valid():
    text = "".join(page.read_text() for page in (SOURCE / "docs").glob("*.md"))
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    examples = [yaml.safe_load(block) for block in blocks if re.search("^sinks:", block, re.M)]

    assert len(examples) > 1
    for example in examples:
        jsonschema.validate({"version": 1, **example}, SCHEMA)


def test_the_manuals_secrets_are_valid(check):
    text = (SOURCE / "docs/secrets.md").read_text()
    example = yaml.safe_load(re.search(r"```yaml\n(secrets:.*?)```", text, re.DOTALL)[1])

    assert is_valid(example) and not check(example)
    for entry in example["secrets"]:
        for key in entry:
            lacking = {"secrets": [{k: v for k, v in entry.items() if k != key}]}
            assert is_valid(lacking) == (not check(lacking)), key
