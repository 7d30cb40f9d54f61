# SPDX-License-Identifier: Apache-2.0
"""Capability tokens: what the upstream gets, for each token that a sandbox might show."""

import json
import shutil
import time
from threading import Event

import pytest
from pymacaroons import Macaroon, Verifier

import oci
from background import converse, finish, listed, sandbox, service
from rig import BUILD
from rig.agent import FAILED, KILLED
from rig.machine import wait_for
from users import as_nobody

PREFIX, SECRET = "ccap1_", "the-real-secret"
API, OTHER = "api.example.com", "other.example.com"
# ask METHOD HOST PATH prints the status.
ASK = """curl -s -o /dev/null -w '%{http_code} ' -X "$1" -H "x-api-key: $API_KEY" "https://$2$3" """
# Each line of input is a token, a method, a host and a path.
SERVE = 'while read API_KEY rest && test "$rest"; do sh ask $rest; echo; done'


def policy(agent, source=None, hosts=(API, OTHER), more=""):
    (agent.workspace / "ask").write_text(ASK)
    (agent.folder / "secret").write_text(SECRET)
    shutil.copy(agent.workspace / "ca.pem", agent.folder)
    source = source or f"from_file: {agent.folder}/secret"
    terms = f"credential: {{env: API_KEY, header: x-api-key, {source}}}"
    terms += f", ca_file: {agent.folder}/ca.pem{more}"
    rules = ", ".join(f"{{name: {host}, broker: {{{terms}}}}}" for host in hosts)
    return f"egress: {{allow: [{rules}]}}\n"


def arrived(origin):
    assert all(request.headers["x-api-key"] == SECRET for request in origin.received)
    return [f"{it.method} {it.headers['host']}{it.path}" for it in origin.received]


def serving(agent, text, options=()):
    return sandbox(agent, text, f'echo "$API_KEY"; {SERVE}', options)


def status(run, token, request=f"GET {API} /a"):
    return int(converse(run, f"{token} {request}"))


def narrow(agent, token, *options):
    return agent.cli("token", "narrow", "--token", token, *options).check().stdout.strip()


def described(agent, token):
    return json.loads(agent.cli("token", "show", "--json", "-", stdin=token).check().stdout)


def token_events(agent):
    return [event for event in agent.events("credential") if event["kind"] == "token"]


@pytest.mark.case(
    "broker",
    "A sub-agent's narrowed token, beyond its caveats",
    needs="vm-soak",
    weaker={"gvisor": "It can read its parent's token from /proc, and `narrow` says so."},
)
def test_a_sub_agent_gets_what_its_token_names_and_cannot_widen_it(agent, runtime, run, origin):
    (agent.workspace / "sub-agent").write_text(f"""
        sh ask POST {API} /v1/messages; sh ask POST {API} /v1/files
        sh ask POST {OTHER} /v1/messages; API_KEY= sh ask POST {API} /v1/files
        corpoclaw token narrow --request '* /**' -- sh ask POST {API} /v1/files
        mkdir folder; ln ask folder/ && cat /proc/$PPID/environ | grep -ac {PREFIX} >&2
        test "$HEADER" = "Bearer $CORPOCLAW_TOKEN" && echo replaced
    """)
    script = f"""
        export HEADER="Bearer $API_KEY"
        corpoclaw token narrow --host {API} --request 'POST /v1/messages' -- sh sub-agent
        sh ask POST {OTHER} /v1/files; /bin/echo "$API_KEY"
    """
    result = run(policy(agent), "sh", "-c", script).check()
    first, second = result.stdout.splitlines()
    answer, root = second.split()

    assert (first, answer) == ("200 403 403 401 403 replaced", "200")
    assert arrived(origin) == [f"POST {API}/v1/messages", f"POST {OTHER}/v1/files"]
    walled = runtime != "gvisor"
    assert result.stderr.splitlines()[-1] == ("0" if walled else "1"), result.stderr
    assert ("can read a wider token" in result.stderr) != walled
    log = agent.cli("events", "--json").check().stdout
    assert f'"{PREFIX}[' in log
    assert PREFIX + "A" not in log and root[-20:] not in log
    ids = [event["token_id"] for event in agent.events("request") if event["status"] == 200]
    assert ids[0] != ids[1] == described(agent, root)["id"]


def test_the_program_runs_on_qemu_with_a_root_disk(agent, disk_template, internet):
    command = ["corpoclaw", "token", "narrow", "--tool", "a", "--", "corpoclaw", "token", "show"]
    result = agent.run(policy(agent), *command, options=disk_template.install(agent)).check()

    assert result.stdout.endswith("caveat   only tool a\n") and "wider token" not in result.stderr


def test_the_program_runs_in_an_image_without_a_c_library(agent, run, internet):
    layout = oci.Layout(agent.folder / "layout")
    layout.tag(layout.manifest(oci.tar(oci.entry("empty"))))
    command = [
        "corpoclaw",
        "token",
        "narrow",
        "--ttl",
        "1m",
        "--tool",
        "a",
        "--",
        "corpoclaw",
        "token",
        "show",
        "--json",
    ]
    options = ["--image", agent.folder / "layout", "--task", "a task"]
    limited = policy(agent) + "limits: {time: 1h}\nexec: {allow: [/.corpoclaw/bin/corpoclaw]}"
    shown = json.loads(run(limited, *command, options=options).check().stdout)

    [start] = agent.events("start")
    assert (shown["sandbox"], shown["task"]) == (start["sandbox"], "a task")
    assert shown["caveats"][-2] == "only tool a"
    root, own = (int(text.split()[1]) for text in shown["caveats"] if text.startswith("expires"))
    assert 3600 < root - own < 3600 + 300


@pytest.mark.case("broker", "A token that is revoked, expired, or another sandbox's")
def test_a_token_ends_when_revoked_expired_or_killed_and_is_no_good_elsewhere(agent, origin):
    def verdict(token, *options):
        result = agent.cli("token", "verify", "--json", *options, env={"CORPOCLAW_TOKEN": token})
        answer = json.loads(result.stdout)
        assert (result.status, answer["valid"]) in ((0, True), (1, False))
        return answer["objection"]

    text, task = policy(agent), ["--task", "t"]
    with serving(agent, text, task) as one, serving(agent, text, task) as two:
        root, other = converse(one, "go"), converse(two, "go")
        box, other_box = (described(agent, token)["sandbox"] for token in (root, other))
        brief = narrow(agent, root, "--ttl", "1s")
        child, sibling = (narrow(agent, root, "--host", API) for _ in range(2))
        grandchild = narrow(agent, child)
        assert [status(one, token) for token in (root, child, grandchild, other)] == [200] * 3 + [
            403
        ]
        assert (status(two, root), status(two, other)) == (403, 200)
        assert verdict(grandchild) is None
        assert "not issued to this sandbox" in verdict(root, "--sandbox", other_box)

        agent.cli(
            "token", "revoke", "--id", described(agent, child)["id"], "--sandbox", box
        ).check()
        assert [status(one, token) for token in (child, grandchild, sibling)] == [403, 403, 200]
        assert (verdict(grandchild), verdict(sibling)) == ("revoked", None)

        wait_for(lambda: time.time() > int(described(agent, brief)["caveats"][-1].split()[1]), "it")
        assert status(one, brief) == 403 and verdict(brief).startswith("expires")

        agent.cli("kill", box).check()
        assert one.wait() == KILLED
        assert "0 of your running sandboxes" in verdict(root)
        assert (status(two, root), status(two, other)) == (403, 200)
        agent.cli("token", "revoke", "-", stdin=f"\ufeff{other}\r\n").check()
        assert (status(two, other), len(listed(agent))) == (403, 1)

    assert len(arrived(origin)) == 6
    story = [(e["action"], e["subject"], e["actor"][:4]) for e in token_events(agent)]
    root_id, other_id, child_id = (described(agent, token)["id"] for token in (root, other, child))
    assert story[:5] == [
        *(("issue", root_id, ""), ("issue", other_id, "")),
        *(("revoke", subject, "root") for subject in (child_id, root_id, other_id)),
    ]


def test_a_revocation_cuts_a_reply_that_is_streaming(agent, origin):
    revoked = Event()

    def pieces():
        yield b"before\n"
        revoked.wait()
        yield b"after\n"

    origin.handlers["/stream"] = lambda request: request.reply(200, pieces())
    script = f'echo "$API_KEY"; curl -sN -H "x-api-key: $API_KEY" https://{API}/stream; echo $?'
    with sandbox(agent, policy(agent), script) as run:
        token = converse(run, "go")
        assert run.stdout.readline() == "before\n"
        agent.cli("token", "revoke", token).check()
        assert run.stdout.readline() in ("18\n", "56\n")
        revoked.set()


@pytest.mark.case("broker", "A request outside the user's rights, the secret's or the policy's")
def test_rights_are_the_users_and_the_secrets_and_the_policys(shared, origin):
    agent = shared
    text = policy(agent, "secret: model", [API], ", requests: [GET /both, GET /policy]")
    configuration = f"""
version: 1
spare_slots: 0
secrets: [{{name: model, file: {agent.folder}/secret, hosts: [{API}],
           ca_file: {agent.folder}/ca.pem, users: [root, nobody, carol]}}]
tokens:
  lifetime: 10m
  rights:
    - {{groups: nogroup, requests: [GET /both, GET /user]}}
    - {{users: root}}
"""
    script = f"for path in both policy user; do sh ask GET {API} /$path; done"
    (agent.folder / "secret").chmod(0o600)
    with service(agent, configuration):
        limited = as_nobody(agent, agent.run_argv(text, "sh", "-c", script))
        assert limited.stdout == "200 403 403 ", limited.stderr
        assert agent.run(text, "sh", "-c", script).stdout == "200 200 403 "
        posing = agent.run_argv(text, "sh", "-c", script, options=["--user", "root"])
        assert "only root may name another user" in as_nobody(agent, posing).stderr

        stranger = agent.run(text, "sh", "-c", script, options=["--user", "carol"])
        assert stranger.stdout == "403 403 403 "
        assert "tokens.rights has no entry for carol" in stranger.stderr

        elsewhere = agent.run(text.replace(API, OTHER), "sh", "ask", "GET", OTHER, "/both")
        assert elsewhere.status == FAILED and OTHER in elsewhere.stderr

        with sandbox(agent, text, 'echo "$API_KEY"; read end') as run:
            token = converse(run, "go")
            for word in "verify", "revoke":
                assert as_nobody(agent, [agent.machine.corpoclaw, "token", word, token]).returncode
            agent.cli("token", "verify", token).check()
            finish(run)

    assert arrived(origin) == [f"GET {API}/{path}" for path in ("both", "both", "policy")]
    issued = token_events(agent)[0]
    assert issued["detail"].endswith("; only request GET /both, request GET /user")
    assert 0 < int(issued["expires_ns"]) / 1e9 - time.time() <= 601


def test_another_implementation_reads_verifies_and_narrows_ours(agent, origin):
    theirs = Macaroon(location="", identifier="id", key="key", version=2)
    theirs.add_first_party_caveat("task " + "long " * 50)
    ours = Macaroon.deserialize(narrow(agent, PREFIX + theirs.serialize(), "--tool", "a")[6:])
    verifier = Verifier()
    verifier.satisfy_general(lambda _: True)
    assert verifier.verify(ours, "key")
    assert ours.caveats[-1].caveat_id_bytes == b"only tool a"

    def changed(token, change):
        macaroon = Macaroon.deserialize(token.removeprefix(PREFIX))
        change(macaroon)
        return PREFIX + macaroon.serialize()

    with serving(agent, policy(agent)) as run:
        root = converse(run, "go")
        child = changed(root, lambda it: it.add_first_party_caveat("only request GET /a"))
        assert (status(run, child), status(run, child, f"GET {API} /b")) == (200, 403)
        for change in (
            lambda it: it.caveats.pop(),
            lambda it: it.add_third_party_caveat("there", "key", "id"),
            lambda it: it.add_first_party_caveat("time-before 2999-01-01T00:00:00Z"),
            lambda it: it.add_first_party_caveat("task another"),
        ):
            assert status(run, changed(child, change)) == 403
        finish(run)
    reasons = [event["reason"] for event in agent.events("request")]
    assert reasons[1:] == ["token_scope", *["bad_token"] * 2, *["token_scope"] * 2]
    assert arrived(origin) == [f"GET {API}/a"]


def test_bad_input_is_refused_with_its_cause(machine):
    macaroon = Macaroon(location="", identifier="id", key="key", version=2)
    macaroon.add_first_party_caveat("task \u202e\u009b")
    token = PREFIX + macaroon.serialize()

    def inside(*words):
        return machine.run(BUILD / "lib/corpoclaw/corpoclaw-inside", "token", *words)

    assert "task \\xe2\\x80\\xae\\xc2\\x9b\n" in inside("show", token).check().stdout
    for cause, *words in (
        ("CORPOCLAW_TOKEN is not set", "show"),
        ("does not start with", "show", "sk-123"),
        ("not a token", "show", token[:-8]),
        ("more than 8000", "show", token + "A" * 8000),
        ("is no host", "narrow", "--token", token, "--host", "*.example.com"),
        ("is not a request", "narrow", "--token", token, "--request", "/v1"),
        ("--ttl", "narrow", "--token", token, "--ttl", "soon"),
        ("comes after --", "narrow", "--token", token, "--tool", "a", "b"),
    ):
        result = inside(*words)
        assert (result.status, result.stdout) == (2, "") and cause in result.stderr, result
    assert inside("narrow", "--token", token, "--", "no-such-program").status == 127
