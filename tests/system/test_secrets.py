# SPDX-License-Identifier: Apache-2.0
"""Who may send which secret where, and how a secret is kept fresh."""

import json
import os
import signal
from pathlib import Path

from background import agent_pid, wait_until_ended
from custody import HOST, actions, call, keys_seen, new_value, policy, rule, shell, write_secret
from processes import descendants, name_of
from rig.agent import FAILED
from rig.internet import ORIGIN
from rig.machine import wait_for
from searches import find_in_files
from users import NOBODY, as_nobody

OTHER = "other.example.com"
# Stands for `vault read -format=json`. The test sets what it prints, and it notes each call.
VAULT = """#!/bin/sh
echo "$(id -un) $(env | cut -d= -f1 | sort | xargs) $VAULT_ADDR" >>"$1/calls"
test -e "$1/hang" && exec sleep 600
cat "$1/answer"
"""


def entry(name, ca, **more):
    return {"name": name, "hosts": [HOST], "ca_file": ca, "users": ["*"], **more}


def configuration(*entries):
    return f"spare_slots: 0\nsecrets: {json.dumps(entries, default=str)}"


class Vault:
    def __init__(self, agent):
        self.folder = agent.folder / "vault"
        self.folder.mkdir()
        os.chown(self.folder, NOBODY.pw_uid, -1)
        self.settings = {
            "command": [write_secret(agent.folder / "vault.sh", VAULT, 0o755), self.folder],
            "account": "nobody",
            "env": {"VAULT_ADDR": "https://vault.example.com"},
            "field": "data.key",
        }

    def offer(self, lease=0):
        answer = {"lease_duration": lease, "data": {"key": (value := new_value())}}
        write_secret(self.folder / "answer", json.dumps(answer), 0o644)
        return value

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


def test_a_user_sends_only_what_is_theirs_or_bound_for_them(shared, origin, ca):
    value, own = new_value(), new_value()
    key, loose = (write_secret(shared.folder / name, value) for name in ("key", "loose"))
    mine = write_secret(shared.folder / "mine", f"\ufeff{own}\r")
    os.chown(mine, NOBODY.pw_uid, -1)
    (link := shared.folder / "link").symlink_to(loose)
    shared.start(
        configuration(
            entry("model", ca, file=key, users=["nobody"], requests=["POST /v1/**"]),
            entry("theirs", ca, file=loose, users=["bin"], tenants=["bin"]),
        )
    )

    def attempt(wanted, script):
        return as_nobody(shared, shared.run_argv(policy(wanted), "sh", "-c", script))

    for complaint, wanted in [
        ("rights of nobody", rule(loose, ca_file=ca)),
        ("rights of nobody", rule(link, ca_file=ca)),
        ("rights of nobody", rule(key, OTHER, ca_file=ca)),
        ("rights of nobody", rule(mine, ca_file=loose)),
        ("not a regular file", rule(Path("/proc/self/comm"))),
        ("no secret 'theirs'", rule("theirs")),
        (f"not bound secret 'model' to {OTHER}:443", rule("model", OTHER)),
        (f"not bound secret 'model' to {HOST}:8443", rule(key, more={"ports": [443, 8443]})),
        ("'cidr' could lead", rule("model", more={"cidr": ORIGIN})),
        ("'ca_file' would let", rule("model", ca_file=shared.workspace / "ca.pem")),
        ("user-agent is not a usual header", rule("model", header="user-agent")),
        ("none of the rule's requests", rule("model", requests=["GET /v1/keys"])),
    ]:
        refused = attempt(wanted, call(host=wanted["name"]))
        assert refused.returncode == FAILED and complaint in refused.stderr, refused
        assert value not in refused.stderr
    diverted = shared.run(
        policy(rule("model")), "true", options=["--user", "nobody"], env={"CORPOCLAW_DNS": ORIGIN}
    )
    assert "CORPOCLAW_DNS could lead" in diverted.stderr
    assert origin.received == []

    # As the design has it: the policy names the operator's file, which only root can read.
    designed = rule(key, requests=["POST /v1/messages"], ca_file=ca)
    assert attempt(designed, call("/v1/messages", method="POST")).stdout == "200"
    narrowed = attempt(rule("model"), f"{call('/v1/a', method='POST')}; {call('/v1/keys')}")
    assert narrowed.stdout == "200403" and "only the requests that the operator" in narrowed.stderr
    assert attempt(rule(mine, OTHER, ca_file=ca), call(host=OTHER)).stdout == "200"
    assert keys_seen(origin) == [value, value, own]


def test_a_secret_that_the_sandbox_would_have_anyway_is_refused(agent, origin, ca):
    value, tools = new_value(), agent.folder / "tools"
    inside = write_secret(agent.workspace / ".env", value)
    shown, closed = write_secret(tools / "a", value, 0o644), write_secret(tools / "b", value)
    key, linked = (write_secret(agent.folder / name, value) for name in ("key", "linked"))
    os.link(linked, agent.workspace / "twin")
    (link := agent.workspace / "link").symlink_to(key)
    (agent.folder / "alias").symlink_to(agent.workspace)
    files = {"toolchains": [tools]}

    for complaint, source, command in [
        (f"could read {inside} itself", inside, "true"),
        (f"could read {shown} itself", shown, "true"),
        ("another hard link", linked, "true"),
        ("a symlink in the workspace", link, "true"),
        ("a symlink in the workspace", agent.folder / "alias/link", "true"),
        ("in its command line", key, f"echo {value}"),
    ]:
        refused = agent.run(policy(rule(source), files=files), "sh", "-c", command)
        assert refused.status == FAILED and complaint in refused.stderr, refused
    passed = agent.run(policy(rule(key), env={"pass": ["SPARE"]}), "true", env={"SPARE": value})
    assert "in the variable SPARE" in passed.stderr
    assert value not in json.dumps(agent.events())

    (agent.workspace / "twin").unlink()
    for source, denied in (inside, [".env"]), (shown, [shown]), (closed, []):
        text = policy(
            rule(source, ca_file=ca), files={**files, "deny": denied, "on_violation": "deny"}
        )
        assert agent.run(text, "sh", "-c", f"cat {source}; {call()}").check().stdout == "200"
    assert keys_seen(origin) == [value] * 3

    # The workspace is copied to the state directory, but not what it masks.
    (agent.workspace / "control").write_text(control := new_value())
    with shell(agent, policy(rule(inside), files={"deny": [".env"]})):
        os.sync()
        stored = find_in_files(agent.state_dir, value, control)
    assert stored[control] and not stored[value]


def test_a_lease_is_renewed_without_the_agent_and_ends_when_the_vault_hangs(
    agent, machine, origin, ca
):
    vault = Vault(agent)
    vault.offer(lease=3)
    agent.env["STRAY"] = "of the agent's"
    agent.start(configuration(entry("leased", ca, **vault.settings, timeout="1m")))

    def sends(value):
        return box(call()) == "200" and keys_seen(origin)[-1] == value

    with shell(agent, policy(rule("leased"))) as box:
        machine.signal(pid := agent_pid(agent), signal.SIGKILL)
        wait_until_ended(pid)
        second = vault.offer(lease=3)
        wait_for(lambda: sends(second), "the next lease", pause=0.5)

        (vault.folder / "hang").touch()
        assert "is withdrawn" in box.run.stderr.readline()
        before = len(origin.received)
        assert box(call()) == "503" and len(origin.received) == before

        # The supervisor has served a lookup and a request while its fetch hangs.
        third = vault.offer()
        [hung] = (pid for pid in descendants(box.supervisor) if name_of(pid) == "sleep")
        (vault.folder / "hang").unlink()
        machine.signal(hung, signal.SIGTERM)
        wait_for(lambda: sends(third), "the vault's return", pause=0.5)
        box(f"/bin/true {second} {third} innocent")
        assert box.end()[0] == 0

    agent.start()
    wait_for(lambda: agent.events("stop"), "the supervisor's spool")
    assert (actions(agent)[0], actions(agent)[-3:]) == ("load", ["revoke", "fail", "refresh"])
    assert agent.events("exec")[-1]["argv"][1:] == ["[redacted]", "[redacted]", "innocent"]
    variables = "CORPOCLAW_SANDBOX CORPOCLAW_TENANT CORPOCLAW_USER HOME PATH PWD USER VAULT_ADDR"
    assert set(vault.calls()) == {f"nobody {variables} https://vault.example.com"}


def test_a_file_is_read_again_after_a_401_or_in_its_time_and_its_removal_counts(agent, origin, ca):
    old, new, last = new_value(), new_value(), new_value()
    own, watched = (write_secret(agent.folder / name, old) for name in ("own", "watched"))
    agent.start(configuration(entry("watched", ca, file=watched, refresh="1s", hosts=[OTHER])))
    origin.handlers["*"] = lambda r: r.reply(401 if r.headers["x-api-key"] == old else 200, b"")
    origin.handlers["/any"] = lambda request: request.reply(200, b"")

    with shell(agent, policy(rule(own, ca_file=ca), rule("watched", OTHER))) as box:
        write_secret(own, new)
        wait_for(lambda: box(call()) == "200", "the new value", pause=0.2)
        assert keys_seen(origin)[-1] == new

        write_secret(watched, last)
        wait_for(lambda: actions(agent).count("refresh") == 2, "the change", pause=0.3)
        assert box(call("/any", OTHER)) == "200" and keys_seen(origin)[-1] == last

        watched.unlink()
        assert "the secret watched is withdrawn" in box.run.stderr.readline()
        assert box(f"{call('/any', OTHER)}; {call()}") == "503200"


def test_each_source_that_fails_says_why_and_quotes_nothing(agent, origin, ca):
    value = new_value()
    agent.env["CREDENTIALS_DIRECTORY"] = str(agent.folder / "credentials")
    write_secret(agent.folder / "credentials/model", value, 0o400)
    os.mkfifo(pipe := agent.folder / "pipe")

    def script(text, **more):
        return {"command": ["/bin/sh", "-c", text], "account": "nobody", **more}

    broken = {
        "did not come in 0.2 s": script("sleep 600 & wait", timeout="200ms"),
        "printed more than 1024 KiB": script("yes"),
        "exited with status 2": script(f"echo {value}; echo sealed >&2; exit 2"),
        "several lines": script(f"echo {value}; echo Host: elsewhere"),
        "it is empty": script("true"),
        "not JSON": script(f"echo {value}", field="key"),
        "no account 'no-one'": script("true", account="no-one"),
        "not a regular file": {"file": pipe},
        "anyone can write": {"file": write_secret(agent.folder / "open", value, 0o666)},
    }
    entries = [entry(f"s{i}", ca, **source) for i, source in enumerate(broken.values())]
    agent.start(configuration(entry("systemd", ca, credential="model"), *entries))

    for i, complaint in enumerate(broken):
        refused = agent.run(policy(rule(f"s{i}")), "true")
        assert refused.status == FAILED and complaint in refused.stderr, refused
        assert value not in refused.stderr and "sealed" not in refused.stderr
    assert agent.run(policy(rule("systemd")), "sh", "-c", call()).check().stdout == "200"
    assert keys_seen(origin) == [value]
    assert actions(agent) == ["fail"] * len(broken) + ["load"]

    examined = agent.cli("doctor", "--json")
    findings = {finding["name"]: finding for finding in json.loads(examined.stdout)["broker"]}
    sound = [name for name, finding in findings.items() if finding["ok"]]
    assert (examined.status, sound) == (1, ["broker", "secret systemd", "secret s3"])
    assert "sealed" in examined.stderr and value not in examined.stdout + examined.stderr
