# SPDX-License-Identifier: Apache-2.0
"""The tool gateway in real sandboxes: the official SDK at both ends, stdio servers, pins, spans."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from background import finish, go, listed, process, sandbox
from questions import question
from rig import SOAK, SOURCE
from rig.agent import FAILED
from rig.internet import APP
from rig.machine import wait_for
from rig.origin import listen_there
from siem import Credentials, configuration
from siem.stand_ins import Otlp, Reply
from tool_servers import digest
from tool_servers.shell import ECHO, NAME, call, policy, shell_server, texts
from users import NOBODY, as_nobody

SDK = SOURCE / ".cache/mcp"
HERE = Path(__file__).parent / "tool_servers"
WITH_SDK = {"files": {"toolchains": [str(SDK)]}, "env": {"set": {"PYTHONPATH": str(SDK)}}}


class Traces(Otlp):
    """Fails its first batch, and keeps both deliveries."""

    def answer(self, request):
        assert request.path == "/v1/traces"
        [of_node] = traces.ExportTraceServiceRequest.FromString(request.body).resource_spans
        assert self.attributes(of_node.resource)["service.name"] == "corpoclaw"
        self.stored += of_node.scope_spans[0].spans
        return Reply(503 if len(self.arrivals) == 1 else 200)


def check_spans(spans, calls):
    unique = {span.span_id: span for span in spans}
    assert len(spans) > len(unique) == len(calls)
    assert all(span == unique[span.span_id] for span in spans)
    for span, logged in zip(unique.values(), calls, strict=True):
        said = {pair.key: pair.value.ListFields()[0][1] for pair in span.attributes}
        listed_tool = logged["tool"] != "purge"
        assert span.name == "tools/call" + f" {logged['tool']}" * listed_tool
        assert (span.kind, len(span.span_id)) == (span.SPAN_KIND_CLIENT, 8)
        assert f"00-{span.trace_id.hex()}-{span.parent_span_id.hex()}-01" == logged["traceparent"]
        assert span.end_time_unix_nano - span.start_time_unix_nano == logged["latency_ns"]
        assert (span.status.code == span.status.STATUS_CODE_ERROR) == (logged["state"] == "deny")
        assert said.get("error.type") == (logged["reason"] if logged["state"] == "deny" else None)
        assert said.get("server.port") == (443 if logged["transport"] == "http" else None)
        assert (
            said.items()
            >= {
                "mcp.method.name": "tools/call",
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": logged["tool"],
                "gen_ai.conversation.id": "thread-7",
                "corpoclaw.task": "job",
                "corpoclaw.redacted": logged.get("redacted", False),
            }.items()
        )


@pytest.mark.case("broker", "The official MCP SDK calls its pinned tools, and no others")
@pytest.mark.place("runc")
def test_the_official_sdk_at_both_ends(agent, internet, world):
    folders = {
        name: agent.folder / name for name in ("app.example.com", "old.internal", "new.internal")
    }
    for folder in folders.values():
        folder.mkdir()
        shutil.copy(HERE / "sdk_server.py", folder)
    shutil.copy(HERE / "sdk_client.py", agent.workspace)
    (secret := agent.folder / "secret").write_text("v0123456789abcdef\n")
    secret.chmod(0o600)
    (ca := agent.folder / "ca.pem").write_bytes((agent.workspace / "ca.pem").read_bytes())
    web = folders["app.example.com"]
    visits = [
        (transport, name, mode)
        for transport in ("http", "stdio")
        for mode, local in (("legacy", "old.internal"), ("auto", "new.internal"))
        for name in ("app.example.com", local)
    ]
    with (
        listen_there(APP, 443) as door,
        process(
            agent,
            ["python3", "sdk_server.py", door.fileno(), world.certificate_file, world.key_file],
            cwd=web,
            env=agent.env | {"PYTHONPATH": str(SDK)},
            pass_fds=[door.fileno()],
        ) as server,
        Traces(Credentials(agent.machine.make_folder())) as collector,
    ):
        assert server.stdout.readline() == "up\n", server.stderr.read()
        find, close, _ = yaml.safe_load(
            agent.cli("tools", "pin", web / "tools.json").check().stdout
        )
        find |= {"effect": "read", "arguments": {"properties": {"project": {"enum": ["web"]}}}}
        mcp = {"tools": [find, close], "redact": [r"\d{16}"], "methods": ["elicitation/create"]}
        own = agent.policy_file(policy({}, **WITH_SDK))
        program = {"command": ["python3", "sdk_server.py"], "policy": own}
        brokers = {
            n: {"mcp": mcp | {"stdio": program | {"directory": f}}} for n, f in folders.items()
        }
        credential = {"env": "KEY", "from_file": secret}
        brokers["app.example.com"] = {"mcp": mcp, "credential": credential, "ca_file": ca}
        agent.start(configuration(otel=collector.sink(format="spans", url=collector.url)))
        command = ["python3", "sdk_client.py", *map(" ".join, visits)]
        result = agent.run(policy(brokers, **WITH_SDK), *command, options=["--task", "job"]).check()
        agent.wait_until_shipped("otel")

    versions = {"legacy": "2025-11-25", "auto": "2026-07-28"}
    expected = {name: [] for name in folders}
    for (_, name, mode), line in zip(visits, result.stdout.splitlines(), strict=True):
        version, instructions, tools, said, progress = json.loads(line)
        assert (version, instructions, tools) == (versions[mode], None, ["find", "close"])
        assert (said[0], progress) == ("web: paid with [redacted]", ["at [redacted]"])
        assert said[1].startswith("!") and '/project: must be one of ["web"]' in said[1]
        assert said[2] == "!CorpoClaw: refused: the policy does not list the tool 'purge'"
        assert said[3:] == ["closed: done"] * 2
        key = "Bearer v0123456789abcdef" if name == "app.example.com" else None
        expected[name] += [
            ["find", {"project": "web"}, version, key],
            ["close", {"ticket": 7}, version, key],
        ]
    for name, folder in folders.items():
        assert [*map(json.loads, (folder / "received.jsonl").read_text().splitlines())] == expected[
            name
        ]

    events = agent.events()
    calls = [event for event in events if event["type"] == "tool"]
    assert (
        calls[0].items()
        >= {
            "task": "job",
            "user": "root",
            "thread_id": "thread-7",
            "tool": "find",
            "arguments_hash": digest({"project": "web"}),
            "state": "allow",
            "effect": "read",
            "outcome": "ok",
            "redacted": True,
        }.items()
    )
    assert "payroll" not in json.dumps(events)
    starts = [(e["task"], e["tenant"], e["user"]) for e in events if e["type"] == "start"]
    assert starts == [starts[0]] * 3
    check_spans(collector.stored, calls)


@pytest.mark.case(
    "broker", "A stdio tool server is out of reach, and ends with the workload", needs="vm-soak"
)
def test_a_stdio_server_has_a_sandbox_of_its_own(agent, runtime):
    """It never leaves by itself. After an exit it has 10 seconds, which only a soak waits for."""
    (agent.workspace / "mine").write_text("the workload's")
    deed = f"cat own; cat {agent.workspace}/mine 2>/dev/null; echo $CORPOCLAW_TOKEN"
    brokers = shell_server(agent, deed, command=["sh", "-c", "sh server.sh; sleep 1000"])
    (agent.folder / "server/own").write_text("its own")
    look = f"cat {agent.folder}/server/own /proc/*/cmdline 2>/dev/null"
    look += " | grep -ac 'its ow[n]\\|server[.]sh'"
    with sandbox(agent, policy(brokers), then=f"{call('echo', 'other')}{look}; read go") as run:
        [served] = (info["sandbox"] for info in listed(agent) if "server.sh;" in info["argv"][2])
        assert len(listed(agent)) == 2
        assert "a tool server's sandbox" in agent.cli("exec", served, "--", "env").stderr
        assert "streams to itself" in agent.cli("attach", "--take-over", served).stderr
        go(run)
        output = "".join(run.stdout.readline() for _ in range(3))
        if not SOAK:
            [workload] = {info["sandbox"] for info in listed(agent)} - {served}
            agent.cli("kill", workload).check()
        errors = finish(run)[2]
    assert texts(output.removesuffix("0\n")) == [
        "its own",
        "CorpoClaw: refused: the policy does not list the tool 'other'",
    ], errors
    wait_for(lambda: not listed(agent), "both sandboxes to end")
    assert any(e.get("action") == "tool_server" and served in e["detail"] for e in agent.events())


def test_a_person_approves_or_lets_it_lapse(agent):
    brokers = shell_server(agent, tool={"approve": True})
    with sandbox(agent, policy(brokers), then=call("echo")) as run:
        other = shell_server(agent, command=["sh"])
        [workload] = (s["sandbox"] for s in listed(agent) if s["policy_name"] == "test")
        change = agent.cli(
            "policy", "apply", "--sandbox", workload, agent.policy_file(policy(other))
        )
        assert "that with which the sandbox starts" in change.stderr
        print("go", file=run.stdin, flush=True)
        asked = question(agent)
        assert (asked["subject"], asked["detail"]) == (f"echo on {NAME} (write)", '{"n":0}')
        agent.cli("approve", asked["approval_id"]).check()
        assert texts(run.communicate()[0]) == ["done"]
    lapsed = agent.run(policy(brokers, approvals={"timeout": "1s"}), "sh", "-c", call("echo"))
    assert texts(lapsed.stdout) == ["CorpoClaw: refused: nobody approved the call in time"]
    assert (agent.folder / "server/received").read_text().count("tools/call") == 1
    calls, [letter] = (
        agent.events("tool"),
        [e for e in agent.events("approval") if e.get("dead_letter")],
    )
    assert [c["state"] for c in calls] == ["pending_approval", "allow", "pending_approval", "deny"]
    assert [c["approval_id"] for c in calls[1::2]] == [
        asked["approval_id"],
        letter["approval_id"],
    ]


def test_a_server_that_the_workload_could_alter_is_refused(agent):
    inside = agent.workspace / "server.yaml"
    inside.write_text("version: 1\n")
    (agent.workspace / "link").symlink_to(agent.folder / "server")
    nested = agent.policy_file(policy(shell_server(agent, directory=agent.machine.make_folder())))
    for stdio, complaint in (
        ({"directory": agent.workspace}, "its directory"),
        ({"directory": agent.workspace / "link"}, "its directory"),
        ({"policy": agent.policy_file(f"extends: [{inside}]")}, f"its policy, {inside}, overlaps"),
        (
            {"policy": agent.policy_file(f"files: {{toolchains: [{agent.workspace}]}}")},
            "its toolchain",
        ),
        ({"policy": "no-such"}, "no-such"),
        ({"policy": nested}, "cannot start another"),
    ):
        result = agent.run(policy(shell_server(agent, **stdio)), "touch", "ran")
        assert result.status == FAILED and f"the tool server {NAME}" in result.stderr, result
        assert complaint in result.stderr
    (secret := agent.machine.make_folder() / "key").write_text("v0123456789abcdef")
    keyed = policy({"api.example.com": {"credential": {"env": "KEY", "from_file": secret}}})
    brokers = shell_server(agent, policy=agent.policy_file(keyed))
    shown = agent.run(policy(brokers, files={"toolchains": [secret.parent]}), "touch", "ran")
    assert "is in the workload's toolchain" in shown.stderr
    assert not (agent.workspace / "ran").exists()


def test_a_users_server_has_that_users_rights_and_ceiling(shared):
    agent, brokers = shared, shell_server(shared)
    shutil.chown(agent.folder / "server", NOBODY.pw_uid)
    wide = agent.policy_file("egress: {allow: [{name: files.example.com}]}")
    private = agent.policy_file("")
    private.chmod(0o600)
    agent.start("sandboxes_per_user: 2\ngroup: nogroup")

    def run(brokers):
        return as_nobody(agent, agent.run_argv(policy(brokers), "sh", "-c", call("echo")))

    assert "Permission denied" in run(shell_server(agent, policy=private)).stderr
    assert "sandboxes_per_user" in run(brokers | {"second.internal": brokers[NAME]}).stderr
    brokers = shell_server(agent, "cat /proc/self/uid_map >map; echo done", policy=wide)
    ceiling = agent.policy_file(policy(brokers))
    agent.configure(f"group: nogroup\nceiling: {ceiling}")
    agent.cli("agent", "reload").check()
    assert texts(run(brokers).stdout) == ["done"]
    made = agent.folder / "server/map"
    assert made.stat().st_uid == NOBODY.pw_uid and int(made.read_text().split()[1]) > 65535
    server = [e for e in agent.events("start") if e["argv"] == ["sh", "server.sh"]][-1]
    assert server["user"] == "nobody" and "files.example.com" in json.dumps(server["cuts"])


def test_pins_come_from_an_answer_or_from_the_server(agent):
    shell_server(agent)
    sly = {"name": "a: b\n- name: c", "description": "x\u202e\x1b[2J\n- name: d"}
    pages = {"result": {"tools": [ECHO], "nextCursor": "1"}}, {"result": {"tools": [sly]}}
    events = "\ufeff" + "".join(
        f"event: message\r\ndata: {json.dumps(page)}\r\n\r\n" for page in pages
    )
    printed = agent.cli("tools", "pin", "-", stdin=events).check().stdout
    assert printed.isascii() and "\x1b" not in printed
    assert [(t["name"], t["pin"]) for t in yaml.safe_load(printed)] == [
        (t["name"], digest(t)) for t in (ECHO, sly)
    ]
    assert agent.cli("tools", "pin", "-", stdin=json.dumps(pages[0], indent=1)).status == 1
    assert "-:1:9: " in agent.cli("tools", "pin", "-", stdin='{"tools":').stderr
    asked = agent.cli(
        "tools", "pin", "--json", "--stdio", "--", "sh", agent.folder / "server/server.sh"
    )
    assert json.loads(asked.stdout) == [{"name": "echo", "pin": digest(ECHO), "definition": ECHO}]
    assert agent.cli("tools", "pin", "--stdio", "--", "true").status == 2
