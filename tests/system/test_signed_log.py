# SPDX-License-Identifier: Apache-2.0
"""Checkpoints, keys and proofs, as an operator and an auditor use them."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from background import service
from processes import children_of
from rig import GO
from rig.agent import FAILED
from rig.machine import wait_for
from shipping import fill_log

VERIFIERS = Path(__file__).parents[1] / "verifiers"
SOFTHSM = "/usr/lib/softhsm/libsofthsm2.so"


def verify(agent, *words):
    result = agent.cli("log", "verify", "--json", *words)
    return {"exit": result.status, **json.loads(result.stdout)}


def keep(agent, name, *words):
    (agent.folder / name).write_text(agent.cli("log", *words).check().stdout)
    return agent.folder / name


def fill(agent, count):
    fill_log(agent, count, "--segment-size", 20000)


def actions(agent):
    return [(event["action"], event["refused"]) for event in agent.events("admin")]


def test_the_agent_signs_by_itself_and_as_it_stops(agent):
    agent.run("", "true").check()
    wait_for(lambda: verify(agent)["unsigned_events"] == 0, "a checkpoint")
    agent.run("", "true").check()
    agent.cli("agent", "stop").check()
    found = verify(agent)
    assert (found["exit"], found["signed_records"]) == (0, found["records"] - 1)
    assert "Every event is signed" in agent.cli("log", "verify").stdout


def test_an_auditor_needs_only_the_segments_and_the_public_key(agent):
    agent.run("", "true").check()
    key, kept = keep(agent, "key", "key"), keep(agent, "kept", "checkpoint")
    agent.cli("agent", "stop").check()
    copy = ["--state-dir", agent.folder / "copy"]
    shutil.copytree(agent.state_dir / "log", agent.folder / "copy/log")
    found = verify(agent, *copy, "--key", key, "--checkpoint", kept)
    assert (found["exit"], found["key"], found["unsigned_events"]) == (0, "given", 0)

    kept.write_bytes(b"\xef\xbb\xbf\r\n" + kept.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert verify(agent, *copy, "--key", key.read_text().strip(), "--checkpoint", kept)["ok"]
    kept.write_text("vm\n3\n")
    result = agent.cli("log", "verify", "--checkpoint", kept)
    assert (result.status, result.stderr) == (2, f"{kept}: it is not a signed checkpoint\n")

    fill_log(agent, 1, state_dir=agent.folder / "other")
    found = verify(agent, *copy, "--key", agent.folder / "other/log.pub")
    assert (found["exit"], found["status"]) == (1, "untrusted")


def test_a_log_that_root_rolled_back_is_found_against_a_kept_checkpoint(agent):
    agent.run("", "true").check()
    agent.cli("agent", "stop").check()
    shutil.copytree(agent.state_dir / "log", agent.folder / "earlier")
    agent.run("", "echo", "what root would hide").check()
    kept = keep(agent, "kept", "checkpoint")
    agent.cli("agent", "stop").check()
    assert verify(agent, "--checkpoint", kept)["ok"]

    shutil.copytree(agent.folder / "earlier", agent.state_dir / "log", dirs_exist_ok=True)
    assert verify(agent)["status"] == "cut-off"
    refused = agent.run("", "true")
    assert refused.status == FAILED and "no crash takes those away" in refused.stderr

    (agent.state_dir / "log.checkpoint").unlink()
    for _ in range(3):
        agent.run("", "true").check()
    assert verify(agent)["ok"]
    found = verify(agent, "--checkpoint", kept)
    assert (found["exit"], found["status"]) == (1, "damaged")
    assert agent.cli("log", "prove", "--from", kept).status == 1


@pytest.mark.parametrize("name", ["log.pub", "log.checkpoint"])
def test_a_garbled_file_beside_the_log_is_damage(agent, name):
    fill(agent, 1)
    good = (agent.state_dir / name).read_text()
    (agent.state_dir / name).write_text(good[5:20])
    found = verify(agent)
    assert (found["exit"], found["status"], name in found["error"]) == (1, "damaged", True)
    (agent.state_dir / name).write_text(good)


def test_records_that_lay_unsigned_are_named_before_they_are_signed(agent):
    with service(agent, "version: 1\nlog: {checkpoint_every: 1h}") as daemon:
        agent.run("", "true").check()
        daemon.kill()
    found = verify(agent)
    for _ in range(2):
        agent.run("", "true").check()
        agent.cli("agent", "stop").check()
    [note] = [event for event in agent.events("agent") if event["action"] == "inherit"]
    assert f"records {found['signed_records'] + 2} to {found['records']} " in note["detail"]


def test_a_new_log_says_that_there_was_another(agent):
    agent.run("", "true").check()
    agent.cli("agent", "stop").check()
    (agent.state_dir / "log").rename(agent.folder / "evidence")
    assert verify(agent)["exit"] == 1
    agent.run("", "true").check()
    assert agent.events()[0]["action"] == "reset"


def test_rotation_keeps_both_keys_good_and_destroys_the_old_secret(agent):
    agent.run("", "true").check()
    old, secrets = keep(agent, "old", "key"), set(agent.state_dir.glob("keys/*.pem"))
    new = keep(agent, "new", "key", "rotate")
    agent.run("", "true").check()
    keep(agent, "kept", "checkpoint")
    assert old.read_text() != new.read_text()
    assert not any(secret.exists() for secret in secrets)
    for key in (old, new):
        assert verify(agent, "--key", key)["unsigned_events"] == 0
    rotation = agent.events("admin")[-1]
    assert (rotation["action"], rotation["subject"]) == ("rotate_key", new.read_text().strip())
    assert rotation["actor"].startswith("root (uid 0")


def test_only_root_rotates(agent):
    agent.run("", "true").check()
    key = keep(agent, "key", "key").read_text()
    program = shutil.copy(agent.machine.corpoclaw, agent.folder)
    user = ["setpriv", "--reuid=4001", "--regid=4001", "--clear-groups", program, "log", "key"]
    assert agent.machine.run(*user, "rotate", env=agent.env).status == 2
    assert agent.machine.run(*user, env=agent.env).stdout == key
    assert actions(agent)[-1] == ("rotate_key", True)


@pytest.fixture
def token(agent):
    """A SoftHSM token whose two keys cannot be read out. Gives a configuration for each."""
    (agent.folder / "tokens").mkdir()
    (agent.folder / "pin").write_text("2468")
    (agent.folder / "softhsm.conf").write_text(f"directories.tokendir = {agent.folder}/tokens\n")
    agent.env |= {
        "SOFTHSM2_CONF": f"{agent.folder}/softhsm.conf",
        "PKCS11_PROVIDER_MODULE": SOFTHSM,
    }
    tool = ["pkcs11-tool", "--module", SOFTHSM, "--token-label", "log", "--pin", "2468"]
    make = ["softhsm2-util", "--init-token", "--free", "--label", "log", "--pin", "2468"]
    agent.machine.run(*make, "--so-pin", "1357", env=agent.env).check()
    for number in ("01", "02"):
        pair = ["--keypairgen", "--key-type", "EC:edwards25519", "--id", number, "--label", number]
        agent.machine.run(*tool, *pair, env=agent.env).check()
    uri = "pkcs11:token=log;object={}?pin-source=" + f"{agent.folder}/pin"
    return lambda label: f"version: 1\nlog: {{provider: pkcs11, key: '{uri.format(label)}'}}"


def test_the_key_can_live_in_a_pkcs11_token(agent, token):
    keys = []
    for config in ("version: 1", token("01"), token("02"), token("02") + "\nnode: vault/7"):
        with service(agent, config):
            agent.run("", "true").check()
            keys.append(keep(agent, f"key{len(keys)}", "key"))
            if len(keys) == 2:
                assert "configuration" in agent.cli("log", "key", "rotate").stderr
    assert len({key.read_text() for key in keys}) == 4
    assert keys[-1].read_text().startswith("vault/7+")
    assert list(agent.state_dir.glob("keys/*.pem")) == []
    for key in keys:
        found = verify(agent, "--key", key)
        assert (found["exit"], found["unsigned_events"]) == (0, 0)

    (agent.folder / "pin").write_text("9999")
    refused = agent.cli("agent", "--config", agent.folder / "agent.yaml")
    assert refused.status == 2 and "cannot use the signing key" in refused.stderr


def test_a_key_that_stops_signing_is_logged_and_the_agent_goes_on(agent):
    pem, away = agent.folder / "own.pem", agent.folder / "away.pem"
    agent.machine.run("openssl", "genpkey", "-algorithm", "ed25519", "-out", pem).check()
    with service(agent, f"version: 1\nspare_slots: 0\nlog: {{key: {pem}}}") as daemon:
        pem.rename(away)
        [signer] = children_of(daemon.pid)
        os.kill(signer, signal.SIGKILL)
        agent.run("", "true").check()
        assert "made no new one" in agent.cli("log", "checkpoint").check().stderr
        assert "unsigned" in agent.actions("agent")
        assert verify(agent)["unsigned_events"] > 0
        away.rename(pem)
        keep(agent, "kept", "checkpoint")
        assert verify(agent)["unsigned_events"] == 0

    for algorithm, cause in (("ed25519", "is no longer"), ("ed448", "not an Ed25519 key")):
        agent.machine.run("openssl", "genpkey", "-algorithm", algorithm, "-out", pem).check()
        refused = agent.cli("agent", "--config", agent.folder / "agent.yaml")
        assert refused.status == 2 and cause in refused.stderr


def test_a_tenant_checks_its_records_and_sees_no_other(agent):
    for tenant in ("amber", "blue", "amber"):
        agent.run("", "echo", f"of-{tenant}", options=["--tenant", tenant]).check()
    key, proof = keep(agent, "key", "key"), keep(agent, "amber", "prove", "--tenant", "amber")
    own = [event for event in agent.events() if event["tenant"] == "amber"]
    lines = [json.loads(line) for line in proof.read_text().splitlines()]
    assert [line["event"] for line in lines if "event" in line] == own
    assert "blue" not in proof.read_text()
    anywhere = ["--proof", proof, "--key", key, "--state-dir", "/nowhere"]
    found = verify(agent, *anywhere)
    assert (found["records"], found["tenant"], found["complete_from"]) == (len(own), "amber", 1)
    assert "without_personal" not in found
    proof.write_text(proof.read_text().replace("of-amber", "of-other", 1))
    assert verify(agent, *anywhere)["exit"] == 1
    withheld = next(line for line in lines if "personal" in line)
    del withheld["personal"], withheld["event"]
    proof.write_text("\n".join(map(json.dumps, lines)))
    assert verify(agent, *anywhere)["without_personal"] == 1
    assert "erased or left out" in agent.cli("log", "verify", *anywhere).stdout

    keep(agent, "amber", "prove", "--record", str(own[0]["sequence"]))
    proof.write_text("\ufeff" + json.dumps(json.loads(proof.read_text()), indent=2), newline="\r\n")
    assert "of-amber" in agent.cli("log", "verify", *anywhere).check().stdout
    agent.run("", "true").check()
    assert verify(agent, *anywhere, "--checkpoint", keep(agent, "later", "checkpoint"))["exit"] == 1
    for words in ([], ["--record", "x"], ["--record", "1", "--tenant", "amber"]):
        assert agent.cli("log", "prove", *words).status == 2


def test_go_sumdb_accepts_our_checkpoints_and_proofs(agent):
    kept = []
    for count in (1, 2, 23, 200):
        fill(agent, count)
        kept.append(keep(agent, f"kept{count}", "checkpoint"))
    asked = [("--record", str(number)) for number in (1, 2, 3, 32, 33, 64, 129, 230, 231)]
    asked += [("--from", old) for old in kept[:-1]]
    proofs = [json.loads(agent.cli("log", "prove", *words).check().stdout) for words in asked]
    bad = [{**proof, "proof": proof["proof"][::-1]} for proof in proofs]
    bad.append({**proofs[0], "checkpoint": proofs[0]["checkpoint"].replace("time 1", "time 2")})

    verdicts = agent.machine.run(
        *("sh", "-c", f'{GO} run "$@"', "go", VERIFIERS / "sumdb.go"),
        agent.cli("log", "key").stdout.strip(),
        env={**agent.env, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode"},
        stdin="".join(map(json.dumps, proofs + bad)),
    ).check()
    passed = [verdict == "<nil>" for verdict in verdicts.stdout.splitlines()]
    assert passed == [True] * len(proofs) + [False] * len(bad)
