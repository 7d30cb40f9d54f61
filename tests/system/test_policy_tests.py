# SPDX-License-Identifier: Apache-2.0
"""`policy test`, and `policy learn` on made-up events. Needs no root and no network."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from policy_command import answer, folder, policy, world  # noqa: F401
from rig import SOURCE

SCHEMA = json.loads((SOURCE / "schemas/policy-test.schema.json").read_text())
BLOCKS = re.findall(r"```yaml\n(.*?)```", (SOURCE / "docs/authoring.md").read_text(), re.S)
POLICY = f"""version: 1
phases: [setup, agent]
egress:
  allow:
    - {{name: npm.example.com, phases: [setup]}}
    - {{name: model.example.com, stays_open: true}}
    - {{cidr: 10.1.0.0/16, ports: [53], protocol: udp}}
    - {{cidr: 10.2.0.1, ports: [3128], proxy: true}}
    - name: api.example.com
      broker: {{requests: [GET /v1/**, POST /v1/pay], approve: [POST /v1/pay]}}
    - name: git.example.com
      broker:
        git: [{{repository: acme/app, push: [refs/heads/agent/*], approve: [refs/heads/main]}}]
    - name: mcp.example.com
      broker:
        mcp:
          tools:
            - {{name: find, pin: "sha256:{"1" * 64}", effect: read}}
            - {{name: close, pin: "sha256:{"2" * 64}", effect: write, approve: true}}
  ignore: [stats.example.com]
ingress: {{publish: [3000]}}
files: {{deny: [~/.ssh], read_only: [Makefile]}}
exec: {{deny: [/usr/bin/nc]}}
"""
GIT = "name: git.example.com, repository: acme/app"
VERDICTS = {
    "name: npm.example.com, phase: setup": "allow",
    "name: npm.example.com, phase: agent": "kill",
    "name: stats.example.com": "deny",
    "name: model.example.com, narrowed: true": "allow",
    "name: model.example.com, port: 80": "kill",
    "name: model.example.com, proxy: true": "allow",
    "name: model.example.com, request: DELETE /": "allow",
    "ip: 10.1.2.3, port: 53, protocol: udp": "allow",
    "ip: 169.254.169.254, port: 80": "kill",
    "inbound: true, port: 3000": "allow",
    "inbound: true, port: 22": "deny",
    "file: ~/.ssh/id_rsa": "kill",
    "file: Makefile": "allow",
    "file: Makefile, write: true": "deny",
    "file: /usr/bin/nc, exec: true": "kill",
    "name: api.example.com, request: 'GET /v1/models?a=b'": "allow",
    "name: api.example.com, request: GET /v1/models, narrowed: true": "deny",
    "name: api.example.com, request: POST /v1/pay": "approve",
    "name: api.example.com, request: POST /v1/files": "deny",
    "name: else.example.com, request: GET /": "kill",
    GIT: "allow",
    f"{GIT}, push: refs/heads/agent/fix": "allow",
    f"{GIT}, push: refs/heads/main": "approve",
    f"{GIT}, push: refs/tags/v1": "deny",
    "name: git.example.com, repository: acme/other": "deny",
    "name: git.example.com, request: POST /acme/other.git/git-upload-pack": "deny",
    "name: mcp.example.com, tool: find": "allow",
    "name: mcp.example.com, tool: close": "approve",
    "name: mcp.example.com, tool: erase": "deny",
}


def expect(*tests):
    text = "version: 1\ntests:\n" + "".join(f"  - {{{test}}}\n" for test in tests)
    Path("p.yaml").write_text(POLICY)
    Path("p.test.yaml").write_text(text)
    return text


def test_each_kind_of_question_passes_with_its_verdict_and_no_other():
    text = expect(*(f"{asked}, expect: {verdict}" for asked, verdict in VERDICTS.items()))
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    assert policy("test", "p.yaml").stdout == f"{len(VERDICTS)} passed, 0 failed\n"
    Path("p.test.yaml").write_text("\ufeff" + text.replace("\n", "\r\n\r\n"), newline="")
    assert answer("test", "p.yaml")["passed"] == len(VERDICTS)

    expect(*(f"{asked}, expect: audit" for asked in VERDICTS))
    result = policy("test", "p.yaml", "--json")
    assert result.returncode == 1
    assert [test["verdict"] for test in json.loads(result.stdout)["tests"]] == [*VERDICTS.values()]


def test_a_failure_names_its_line_and_the_rule():
    expect("ip: 192.0.2.1, expect: blocked", 'name: npm.example.com, expect: kill, about: "<&\\">"')
    result = policy("test", "p.yaml", "--junit", "out.xml")

    assert result.returncode == 1
    assert result.stdout == (
        'p.test.yaml:4:5: <&"> (name npm.example.com): expected kill, got allow in the phase setup;'
        " rule: {name: npm.example.com, ports: [443]} (p.yaml:5)\n1 passed, 1 failed\n"
    )
    passed, failed = ElementTree.parse("out.xml").iter("testcase")
    assert (len(passed), failed.get("line"), failed.get("name")[:4]) == (0, "4", '<&">')
    assert "expected kill" in failed.find("failure").get("message")


def test_under_a_ceiling():
    expect("name: model.example.com, expect: allow")
    Path("ceiling.yaml").write_text("version: 1")

    assert policy("test", "p.yaml").returncode == 0
    assert policy("test", "p.yaml", "--ceiling", "ceiling.yaml").returncode == 1


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("name: a.example", "'expect' is missing"),
        ("name: a.example, expect: fine", "'expect'"),
        ("nmae: a.example, expect: kill", "'name'"),
        ("name: a.example, file: x, expect: kill", "about one thing"),
        ("name: a.example, port: 0, expect: kill", "'port'"),
        ("name: a.example, request: /v1, expect: kill", "one method and one path"),
        ("name: a.example, push: refs/heads/a, expect: kill", "goes with 'repository'"),
        (f"{GIT}, push: main, expect: kill", "one whole ref"),
    ],
)
def test_a_bad_test_is_refused_by_program_and_schema(test, cause):
    text = expect(test)
    result = policy("test", "p.yaml")

    assert (result.returncode, result.stdout) == (2, "")
    assert re.match(f"p.test.yaml:3:\\d+: .*{cause}", result.stderr)
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_nothing_to_test_is_no_pass():
    assert "there is no such file" in policy("test", "p.yaml").stderr
    expect()
    assert "nothing under 'tests'" in policy("test", "p.yaml").stderr
    expect("name: a.example, phase: late, expect: kill")
    assert re.match("p.test.yaml:3:5: .*late", policy("test", "p.yaml").stderr)
    assert policy("test", "p.yaml", "--replay", "--events", "-").returncode == 2
    assert policy("learn", "--events", "-").returncode == 1
    assert policy("learn").returncode == 2


def test_the_manuals_examples_hold():
    learned, tests = BLOCKS
    Path("q.yaml").write_text(learned)
    Path("q.test.yaml").write_text(tests)

    jsonschema.validate(yaml.safe_load(tests), SCHEMA)
    assert answer("test", "q.yaml")["passed"] == len(yaml.safe_load(tests)["tests"])


def runs(*event_lists):
    """As `events --json` prints them."""
    start = {"type": "start", "policy_name": "p", "workspace": "/w"}
    return "".join(
        json.dumps({"time": "2026-01-01T00:00:00Z", "sandbox": f"run{number}", **event}) + "\n"
        for number, events in enumerate(event_lists)
        for event in (start, *events, {"type": "stop"})
    )


def lookup(name, address="203.0.113.1"):
    return {"type": "dns", "name": name, "addresses": [address]}


def flow(address="203.0.113.1", **fields):
    usual = {"state": "open", "protocol": "tcp", "verdict": "audit", "reason": "unlisted"}
    return {"type": "connection", "address": address, "port": 443, **usual, **fields}


def test_risks_and_gaps_are_said_and_hostile_text_stays_text():
    data, forged = "4d5a90000300000004000000ffff.example.net", "x\n  on_violation: audit\u2028a: b"
    events = [
        *(
            {"type": "exec", "path": f"/w/{forged}", "argv": ["", "github.com"]},
            lookup(forged, "::2"),
        ),
        *(lookup("github.com"), flow(), flow(protocol="udp")),
        *(lookup(data, "203.0.113.2"), flow("203.0.113.2")),
        *({**lookup("null"), "addresses": []}, {"type": "loss", "count": 7}),
        flow("127.0.0.1", state="refused", verdict="deny"),
        flow("169.254.169.254", state="refused", verdict="deny"),
        {
            "type": "request",
            "verdict": "allow",
            "name": "a.example",
            "method": "GET",
            "path": "/**",
        },
    ]
    result = policy(
        "learn", "--events", "-", "--programs", "--requests", "--refused", stdin=runs(events)
    )
    egress = {"allow": [{"name": data}, {"name": "github.com"}], "ignore": ["null"]}

    assert result.returncode == 0
    assert result.stdout.isascii()
    assert yaml.safe_load(result.stdout) == {
        "version": 1,
        "egress": {**egress, "on_violation": "kill"},
    }
    for said in (
        *(
            "no public address",
            "RISK: a shared host",
            "looks like data",
            "fall back to TCP",
            "the log lost 7 events",
        ),
        *("no rule can allow: tcp port 443 of 127.0.0.1", "no pattern can name: GET /**"),
    ):
        assert said in result.stdout


def test_a_program_outside_the_systems_folders_is_a_risk():
    def risks(path):
        events = runs([{"type": "exec", "path": path, "argv": [""]}])
        return policy("learn", "--events", "-", "--programs", stdin=events).stdout.count("RISK")

    own = "/tmp/x", "/dev/shm/x", "/home/ada/x", "/proc/self/fd/3"
    assert [risks(path) for path in ("/usr/bin/git", *own)] == [0, 1, 1, 1, 1]


def test_names_at_one_address_are_each_learned():
    events = [lookup("a.example"), lookup("b.example"), flow(), flow()]
    text = policy("learn", "--events", "-", stdin=runs(events)).stdout

    assert yaml.safe_load(text)["egress"]["allow"] == [{"name": "a.example"}, {"name": "b.example"}]
    assert "this one is a guess" in text


def test_a_replay_judges_each_kind_of_event():
    allowed = {"verdict": "allow", "reason": "rule", "port": 443}
    push = {"type": "request", "name": "git.example.com", "method": "POST", **allowed}
    push["path"] = "/acme/app.git/git-receive-pack"
    key = {"type": "file", "operation": "open", "verdict": "kill", "reason": "denied_file"}
    npm = [lookup("npm.example.com"), flow()]
    events = runs(
        [{"type": "policy", "phase": "setup"}, *npm],
        [{"type": "policy", "phase": "agent"}, *npm],
        [{"type": "exec", "path": "/bin/nc"}],
        [{**key, "path": "/srv/a/.ssh/id", "rule": "files.deny: ~/.ssh (old.yaml:3)"}],
        [{**key, "path": "/srv/a/.aws/id", "rule": "files.deny: ~/.aws (old.yaml:4)"}],
        [{**push, "detail": "create refs/heads/agent/a to 1; forward refs/heads/main from 1 to 2"}],
        [{**push, "detail": "create refs/heads/agent/a to 1; create refs/tags/v1 to 1"}],
        [{"type": "tool", "server": "mcp.example.com", "tool": "erase", "state": "allow"}],
        [lookup("model.example.com"), flow(state="refused", verdict="deny")],
    )
    expect()
    arguments = "test", "p.yaml", "--replay", "--events", "-"
    found = json.loads(policy(*arguments, "--json", stdin=events).stdout)
    told = policy(*arguments, stdin=events)

    assert {
        kind: [each["sandbox"] for each in found[kind]["runs"]]
        for kind in ("killed", "spared", "denied", "allowed")
    } == {
        "killed": ["run1", "run2"],
        "spared": ["run4"],
        "denied": ["run6", "run7"],
        "allowed": ["run8"],
    }
    assert told.returncode == 1
    assert told.stdout.startswith("This policy would have killed 2 of 9 runs:\n  run1\n")
    assert "now: kill, by exec.deny: /usr/bin/nc (p.yaml:23)" in told.stdout
    assert "runs that were killed, and might have done more: 2" in told.stdout
