# SPDX-License-Identifier: Apache-2.0
"""Sandboxes whose broker, secrets and token key are in corpoclaw-enclave."""

import base64
import json
import signal
import sys
from pathlib import Path

import pymacaroons
import pytest

import forge
from background import agent_pid
from custody import HOST, actions, call, keys_seen, new_value, policy, rule, shell, write_secret
from forge import GRANTS, PUSH, START
from processes import descendants, name_of
from questions import question
from rig import SOURCE, evidence
from rig.agent import FAILED
from rig.enclave import agent_yaml, enclave
from rig.key_broker import CLIENT, KeyBroker
from rig.machine import wait_for
from searches import PAGE, find_in_files, find_in_memory, resident_memory
from ssh_servers import HOST as SSH_HOST
from ssh_servers import PORTS, host_key, log_in
from ssh_servers import rule as ssh_rule

MODEL = {"name": "model", "hosts": [HOST]}
ATTESTER = [sys.executable, SOURCE / "tests/rig/evidence.py"]


@pytest.fixture
def kept(agent, ca):
    """The enclave's entry for the secret."""
    return {**MODEL, "file": write_secret(agent.folder / "key", new_value()), "ca_file": ca}


def value_of(entry):
    return entry["file"].read_text().strip()


def key_of(token, pids):
    """A key has a guarded page of its own, and is known by the token's signature."""
    macaroon = pymacaroons.Macaroon.deserialize(token.removeprefix("ccap1_"))
    verifier = pymacaroons.Verifier()
    verifier.satisfy_general(lambda _: True)
    for data, flags in (run for pid in pids for run in resident_memory(pid)):
        for key in (data[at : at + 32] for at in range(0, len(data) * ("wf" in flags), PAGE)):
            try:
                return verifier.verify(macaroon, key) and key
            except pymacaroons.exceptions.MacaroonInvalidSignatureException:
                continue
    return None


@pytest.mark.case("broker", "A secret and a token key in an enclave, in any process of the host's")
def test_the_origin_gets_the_secret_and_no_process_of_the_host_has_it(agent, origin, kept):
    """`control` is passed in the ordinary way, so the search has to find it."""
    secret, control = value_of(kept), new_value()
    origin.handlers["/echo"] = lambda request: request.reply(200, f"<{secret}>".encode())
    origin.handlers["/back"] = lambda request: request.reply(200, request.body)
    text = policy(rule("model"), env={"set": {"PASSED": control}})
    fetch = f'curl -sS -H "x-api-key: $API_KEY" https://{HOST}'

    with enclave(agent.machine, kept) as there:
        agent.start(agent_yaml({"address": there.address}, MODEL))
        with shell(agent, text) as box:
            assert box(f"{fetch}/echo") == f"<{'*' * len(secret)}>"
            # Many windows' worth each way, three at a time.
            box("head -c 3000000 /dev/urandom >/tmp/sent")
            back = f"{fetch}/back --data-binary @/tmp/sent | cmp - /tmp/sent && echo same &"
            assert box(f"{back * 3} wait").split() == ["same"] * 3
            assert keys_seen(origin) == [secret] * 4

            inside = descendants(there.pid)
            key = key_of(box("echo $API_KEY"), inside)
            [broker] = (pid for pid in inside if name_of(pid) == "corpoclaw-broke")
            assert all(find_in_memory(broker, secret, key).values())
            host = {*descendants(box.supervisor), box.supervisor, agent_pid(agent), box.run.pid}
            found = [find_in_memory(pid, secret, key, control) for pid in host]
            assert [any(one[value] for one in found) for value in found[0]] == [False, False, True]
            [courier] = (pid for pid in host if name_of(pid) == "corpoclaw-couri")
            statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (courier, *inside)]
            confined = ["Seccomp:\t2" in one and "Uid:\t0\t" not in one for one in statuses]
            assert confined == [True, False, True, True], "all but the steward"
            assert box.end()[0] == 0
        wait_for(lambda: not descendants(there.pid), "the sandbox's part of the enclave to end")

    stored = find_in_files(agent.state_dir, secret, control)
    assert not stored[secret]
    assert [request["redacted"] for request in agent.events("request")][:2] == [True, False]
    assert agent.mechanisms()["broker.secrets"]["mechanism"] == "enclave"
    assert agent.mechanisms()["broker.secrets"]["limitation"].startswith("unattested")
    assert actions(agent) == ["load"] and not agent.events("attestation")


def test_tokens_new_policies_refreshes_and_the_enclaves_loss(agent, origin, kept):
    def token(*arguments):
        return agent.cli("token", *arguments)

    def apply(wanted):
        return agent.apply(policy(wanted), sandbox=box.info["sandbox"])

    first = value_of(kept)
    with enclave(agent.machine, {**kept, "refresh": "1s", "requests": ["GET /*"]}) as there:
        agent.start(agent_yaml({"address": there.address}, MODEL, {**MODEL, "name": "absent"}))
        findings = json.loads(agent.cli("doctor", "--json").stdout)["broker"]
        assert [one["ok"] for one in findings] == [True, True, False]
        with shell(agent, policy(rule("model"))) as box:
            root = box("echo $API_KEY")
            narrow = box("corpoclaw token narrow --request 'GET /a'")
            both = f"(API_KEY={narrow}; {call('/a')}; {call('/b')}); {call('/b')}; {call('/b/c')}"
            assert box(both) == "200403200403"
            token("verify", narrow).check()
            forged = root[:-8] + "A" * 8
            assert token("verify", forged).status == 1 and token("revoke", forged).status
            token("revoke", narrow).check()
            assert (token("verify", narrow).status, token("verify", root).status) == (1, 0)
            assert box(both) == "403403200403"

            for complaint, wanted in {
                "it has no secret 'absent'": rule("absent"),
                "none of the rule's requests": rule("model", requests=["POST /a"]),
                "takes no secret from the host": rule(kept["file"]),
                "'svid' cannot be": rule("model", svid=True),
                "'mcp' cannot be": rule("model", mcp={"path": "/m", "tools": []}),
            }.items():
                refused = apply(wanted)
                assert refused.status and complaint in refused.stderr, refused
            apply(rule("model", requests=["GET /a"])).check()
            assert box(f"{call('/a')}; {call('/b')}") == "200403"
            assert keys_seen(origin) == [first] * 4

            write_secret(kept["file"], second := new_value())
            wait_for(lambda: "refresh" in actions(agent), "the refresh", pause=0.3)
            assert (box(call("/a")), keys_seen(origin)[-1]) == ("200", second)

            agent.machine.signal(there.pid, signal.SIGKILL)
            assert box.run.wait(60) == FAILED
            assert f"the enclave at {there.address}: " in box.run.stderr.read()

    assert "broker_lost" in agent.actions("agent")
    refused = agent.run(policy(rule("model")), "touch", "ran")
    assert refused.status == FAILED and "cannot connect" in refused.stderr
    assert not (agent.workspace / "ran").exists()


def test_an_ssh_key_signs_there(agent, servers, logins):
    hosts = [f"{SSH_HOST}:{port}" for port in PORTS.values()]
    terms = {"users": ["root"], "host_keys": [host_key(servers, "ed25519")]}
    offered = {"name": "deploy", "hosts": hosts, "ssh": {**terms, "users": ["bin", "root"]}}
    text = policy(ssh_rule(servers, secret="deploy", users=["bin", "root"]))

    with enclave(
        agent.machine, {**offered, "ssh": terms, "file": servers.folder / "ed25519"}
    ) as there:
        agent.start(agent_yaml({"address": there.address}, offered))
        agent.run(text, "sh", "-c", f"{log_in('no', user='bin')}; {log_in('yes')}").check()

    assert logins() == ["yes"]
    verdicts = [use["verdict"] for use in agent.events("credential") if use["action"] == "sign"]
    assert verdicts[-1] == "allow"


def test_git_is_inspected_there(agent, origin, ca):
    (server := forge.Forge(agent, origin)).make("acme/app")
    offered = {"name": "forge", "hosts": [forge.HOST]}
    terms = f"credential: {{env: FORGE_TOKEN, secret: forge}}, {GRANTS}"
    text = f"egress: {{allow: [{{name: {forge.HOST}, broker: {{{terms}}}}}]}}"

    with enclave(agent.machine, {**offered, "file": server.secret_file, "ca_file": ca}) as there:
        agent.start(agent_yaml({"address": there.address}, offered))
        with forge.shell(agent, text) as sh:
            head = sh.ok(f"{START} && {PUSH} agent/a && git rev-parse HEAD")
            assert "the policy does not allow" in sh.fails(f"{PUSH} agent/a:release")

    assert server.refs() == {"agent/a": head}


@pytest.mark.case("broker", "An enclave that runs other software, or replays its evidence")
def test_the_enclave_is_attested_before_the_command_starts(agent, origin, kept):
    vendor, launched = evidence.Vendor(), evidence.MEASUREMENT
    vendor.save(folder := agent.folder / "vendor")
    attester = agent.folder / "attester"
    reference = vendor.reference("snp", measurement=launched)

    def attempt(script):
        write_secret(attester, f"#!/bin/sh\n{script}", 0o755)
        return agent.run(policy(rule("model")), "sh", "-c", f"{call()}; cat $NODE_EXTRA_CA_CERTS")

    def print_evidence(measurement):
        return f"{' '.join(map(str, ATTESTER))} {folder} snp {measurement.hex()} $1"

    with enclave(agent.machine, kept, attester=[attester]) as there:
        agent.start(agent_yaml({"address": there.address, "reference": reference}, MODEL))
        good = attempt(f"{print_evidence(launched)} | tee {folder}/earlier").check()
        assert "no vendor vouches" in good.stderr and keys_seen(origin) == [value_of(kept)]
        assert agent.mechanisms()["broker.secrets"]["mechanism"] == "enclave+snp"
        for script in print_evidence(b"\x22" * 48), f"cat {folder}/earlier", "exit 3":
            refused = attempt(script)
            assert (refused.status, refused.stdout) == (FAILED, ""), refused
            assert "fails attestation" in refused.stderr

    records = agent.events("attestation")
    assert [one["verdict"] for one in records] == ["allow", "deny", "deny", "deny"]
    assert [one["reason"] for one in records[1:]] == ["measurement", "nonce", "malformed"]
    assert (records[0]["purpose"], records[0]["test_root"]) == ("key_broker", True)
    assert good.stdout.removeprefix("200").encode() in base64.b64decode(records[0]["record"])
    assert len(origin.received) == 1


def test_a_nitro_enclave_gets_its_secret_from_a_key_broker(agent, origin, ca):
    vendor, secret = evidence.Vendor(), new_value()
    vendor.save(folder := agent.folder / "vendor")
    reference = vendor.reference("nitro", pcr0=evidence.MEASUREMENT)
    make = f"{' '.join(map(str, ATTESTER))} {folder} nitro {evidence.MEASUREMENT.hex()}"
    attester = write_secret(agent.folder / "attester", f"#!/bin/sh\n{make} $1", 0o755)
    resources = {
        "default/key/model": (secret.encode(), reference),
        "default/key/other": (b"another's", vendor.reference("nitro", pcr0=b"\x22" * 48)),
    }
    offered = [{**MODEL, "name": name} for name in ("model", "other")]
    keys = KeyBroker(agent, resources)
    get = [CLIENT, "get", *keys.client_options, "--attester", attester, "--platform", "nitro"]
    entries = [
        {**one, "command": [*get, resource], "account": "root", "ca_file": ca, "timeout": "25s"}
        for one, resource in zip(offered, resources, strict=True)
    ]
    own = [CLIENT, "evidence", "--attester", attester, "--nonce"]

    with enclave(agent.machine, *entries, attester=own) as there:
        agent.start(agent_yaml({"address": there.address, "reference": reference}, *offered))
        with keys:
            assert agent.run(policy(rule("model")), "sh", "-c", call()).check().stdout == "200"
            refused = agent.run(policy(rule("other")), "sh", "-c", call())

    assert refused.status == FAILED and "the secret other: " in refused.stderr
    assert keys_seen(origin) == [secret] and actions(agent) == ["load", "fail"]
    assert [(one["purpose"], one["verdict"]) for one in agent.events("attestation")] == [
        ("key_release", "allow"),
        ("key_broker", "allow"),
        ("key_release", "deny"),
    ]


def test_approvals_and_a_freeze_reach_across(agent, origin, kept):
    bait = {"honeytokens": {"env": ["BAIT"], "response": "freeze"}}
    text = policy(rule("model", approve=["GET /asks"]), detect=bait)
    with enclave(agent.machine, kept, sandboxes=1) as there:
        agent.start(agent_yaml({"address": there.address}, MODEL))
        with shell(agent, text) as box:
            assert "its 'sandboxes' allows" in agent.run(text, "true").stderr
            token = box(f"{call('/asks')} >/tmp/status & echo $API_KEY")
            asked = question(agent)["approval_id"]
            assert not origin.received
            agent.cli("approve", asked).check()
            assert box("wait; cat /tmp/status") == "200"

            [courier] = (p for p in descendants(box.supervisor) if name_of(p) == "corpoclaw-couri")
            print(f"echo x-bait: $BAIT | {call()} -H @-", file=box.run.stdin, flush=True)
            asked, state = question(agent)["approval_id"], Path(f"/proc/{courier}/status")
            wait_for(lambda: "State:\tT" in state.read_text(), "the courier to stop")
            unasked = agent.cli("token", "verify", token)
            assert unasked.status and "frozen" in unasked.stderr + unasked.stdout
            agent.cli("approve", asked).check()
            assert box(call("/later")) == "403200"
    assert [request.path for request in origin.received] == ["/asks", "/later"]
