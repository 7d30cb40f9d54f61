# SPDX-License-Identifier: Apache-2.0
"""The store of weights, against a stand-in registry. test_ollama.py has the real server."""

import json
import os
import re
import threading
from pathlib import Path

import pytest

from background import PATIENCE, finish, process, sandbox
from machines import TCG
from processes import children_of
from rig.agent import FAILED
from rig.errands import has_ended
from rig.internet import ECHO
from rig.machine import wait_for
from weights import LIBRARY, SHOWN, Registry, blob_file, digest_of, manifest_of

WEIGHTS, OTHER, LICENCE = b"weights " * 20000, b"others " * 1000, b"licence"


@pytest.fixture
def registry(agent, origin):
    return Registry(agent, origin)


def pinned(**digests):
    return "models: " + json.dumps([{"name": n, "digest": d} for n, d in digests.items()])


def stored(agent, data):
    return agent.state_dir / "models/v1/blobs" / digest_of(data)


def names(agent):
    lines = agent.cli("model", "list", "--json").check().stdout.splitlines()
    return [json.loads(line)["name"] for line in lines]


def refusal(agent, policy, *options):
    result = agent.run(policy, "touch", "ran", options=options)
    assert result.status == FAILED and not (agent.workspace / "ran").exists()
    return result.stderr


def actions(agent):
    events = (event for event in agent.events("admin") if event["action"].endswith("_model"))
    return [(event["action"], event["subject"], event["detail"]) for event in events]


@pytest.mark.case("files", "A write to a model's weights, or a read of another", needs="supervisor")
def test_a_sandbox_has_just_its_models_and_cannot_change_them(agent, runtime, registry):
    one, two = registry.add("one:latest", WEIGHTS, LICENCE), registry.add("two:Q4", LICENCE)
    registry.add("unnamed:latest", OTHER)
    for name in "one", "two:Q4", "unnamed":
        registry.pull(name).check()
    script = f"""
        cd $OLLAMA_MODELS; find . -type f | xargs sha256sum; f={blob_file(WEIGHTS)}
        for try in "echo x >>$f" "chmod +w $f" "rm -f $f" "mv $f x" "echo x >blobs/new" \\
            "echo x >{LIBRARY}/one/latest" "ln $f ~/link" "cp $f ~/copy"; do
            (eval "$try") 2>/dev/null && echo "could $try"
        done; true
    """
    *sums, could = (
        agent.run(pinned(one=one, **{"TWO:q4": two}), "sh", "-c", script)
        .check()
        .stdout.splitlines()
    )
    blobs = WEIGHTS, LICENCE, b'{"of": "one:latest"}', b'{"of": "two:Q4"}'
    [start] = agent.events("start")

    assert {line[68:]: f"sha256:{line[:64]}" for line in sums} == {
        f"{LIBRARY}/one/latest": one,
        f"{LIBRARY}/two/Q4": two,
        **{blob_file(data): digest_of(data) for data in blobs},
    }
    assert could.startswith("could cp ")
    assert start["models"] == [f"one:latest@{one}", f"two:q4@{two}"]
    assert "models" in [mechanism["rule"] for mechanism in start["mechanisms"]]
    agent.cli("model", "verify").check()


def test_a_blob_is_fetched_once_and_a_tag_moves_only_when_asked(agent, registry, origin):
    old = registry.add("m:latest", WEIGHTS, LICENCE)
    registry.add("kin:latest", WEIGHTS, OTHER)
    assert "certificate" in registry.pull("m", trusted=False).stderr and not origin.received
    proxy = {"https_proxy": f"http://{ECHO}:1"}
    assert ECHO in registry.pull("m", env=proxy).stderr and not origin.received
    direct = proxy | {"no_proxy": "registry.ollama.ai"}
    assert "does not have it" in registry.pull("absent", env=direct).stderr
    policy = registry.pull("m").check().stdout
    agent.run(policy, "true").check()
    registry.pull(f"m@{old}").check()
    assert not origin.received
    registry.pull("kin").check()
    assert OTHER in registry.fetched() and WEIGHTS not in registry.fetched()

    kept, new = registry.manifests["m:latest"], registry.add("m:latest", OTHER)
    assert "--replace allows that" in registry.pull("m").stderr
    agent.run(policy, "true").check()
    registry.pull("m", "--replace").check()
    assert not stored(agent, LICENCE).exists() and stored(agent, WEIGHTS).exists()
    said = refusal(agent, policy)
    assert f"moved to {new}" in said and f"pull --replace m:latest@{old}" in said
    assert f"the tag has moved to {new}" in registry.pull("--replace", f"m@{old}").stderr
    registry.manifests[f"m:{old}"] = kept
    registry.pull("--replace", f"m@{old}").check()
    agent.run(policy, "true").check()
    assert actions(agent)[-1] == (
        "pull_model",
        "m:latest",
        f"{old} in place of {new}, for every tenant",
    )


def test_nothing_that_a_registry_makes_up_is_stored(agent, registry):
    registry.add("m:latest", WEIGHTS)
    good = registry.manifests["m:latest"]
    for wrong, said in (WEIGHTS.upper(), "has another hash"), (WEIGHTS[:0], "ends after 0"):
        registry.blobs[digest_of(WEIGHTS)] = wrong
        assert said in registry.pull("m").stderr
    registry.send_blob = lambda request, _: request.reply(
        307, b"", {"Location": "http://files.example.com/hello"}
    )
    assert '"http"' in registry.pull("m").stderr
    for wrong, said in (
        (b"<html>\x1b[2J", "its manifest: line 1"),
        (good + b" " * (1 << 20), "limit of 1 MiB"),
        (good.replace(digest_of(WEIGHTS).encode(), b"sha256:../../log"), "needs a SHA-256 digest"),
        (good.replace(b"160000", b"4000000000000"), "256 to spare"),
        (manifest_of(b"{}"), "no weights"),
    ):
        registry.manifests["m:latest"] = wrong
        result = registry.pull("m")
        assert result.status == 1 and said in result.stderr and "\x1b" not in result.stderr
    assert not names(agent) and not actions(agent)
    assert not list(stored(agent, b"").parent.iterdir())
    agent.cli("model", "prune").check()
    assert not list(agent.state_dir.glob("models/v1/partial/*"))


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_killed_pull_leaves_no_model_and_is_taken_up_again(agent, registry, origin, knows_ranges):
    digest, half, over = registry.add("m:latest", WEIGHTS), len(WEIGHTS) // 2, threading.Event()

    def stall(request, data):
        request.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(data), data[:half]))
        if data == WEIGHTS:
            over.wait(PATIENCE)

    registry.send_blob = stall
    part = agent.state_dir / "models/v1/partial" / digest / digest_of(WEIGHTS)
    with process(agent, registry.pull_argv("m")) as pull:
        wait_for(lambda: part.exists() and part.stat().st_size == half, "half of the weights")
        [fetcher] = children_of(pull.pid)
        status = Path(f"/proc/{fetcher}/status").read_text()
    wait_for(lambda: has_ended(fetcher), "the fetcher to end with its parent")
    over.set()
    assert "Seccomp:\t2" in status and re.search(r"Uid:\t[1-9].*CapEff:\t0+\n", status, re.DOTALL)
    assert f"model pull m:latest@{digest}" in refusal(agent, pinned(m=digest))

    registry.send_blob = registry.send_range if knows_ranges else lambda r, data: r.reply(200, data)
    assert json.loads(registry.pull("m", "--json").check().stdout)["received"] == half
    assert origin.received[-1].headers["range"] == f"bytes={half}-"
    assert stored(agent, WEIGHTS).read_bytes() == WEIGHTS and not part.parent.exists()


def test_a_changed_blob_refuses_the_start_until_it_is_repaired(agent, registry):
    digest = registry.add("m:latest", WEIGHTS, LICENCE)
    policy, blob = registry.pull("m").check().stdout, stored(agent, WEIGHTS)
    before = blob.stat()
    blob.write_bytes(WEIGHTS.upper())
    os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))
    said = refusal(agent, policy)
    assert f"{blob.name} has changed" in said and f"model pull m:latest@{digest}" in said
    registry.pull(f"m@{digest}").check()
    assert registry.fetched() == [WEIGHTS]

    # As when the disk rots: the file looks as it did. A start reads none of it, and `verify` all.
    blob.write_bytes(WEIGHTS.upper())
    now = blob.stat()
    times = (f"{ns // 10**9}.{ns % 10**9:09}" for ns in (now.st_mtime_ns, now.st_ctime_ns))
    looks = blob.parents[1] / "checked" / blob.name
    looks.write_text(f"{now.st_ino} {now.st_size} {' '.join(times)}\n")
    agent.run(policy, "true").check()
    verdict = agent.cli("model", "verify", "--json")
    assert (verdict.status, json.loads(verdict.stdout)["ok"]) == (1, False)
    assert "has changed" in refusal(agent, policy)

    blob.write_bytes(WEIGHTS)
    agent.run(policy, "true").check()
    stored(agent, LICENCE).unlink()
    assert "is missing" in refusal(agent, policy)
    next(agent.state_dir.glob("models/v1/names/*")).write_text('{"version": 2}')
    assert "model remove m:latest" in refusal(agent, policy)
    agent.cli("model", "remove", "m").check()
    assert not list(blob.parent.iterdir())


def test_a_removed_model_stays_with_the_sandbox_that_has_it(agent, registry):
    digest = registry.add("m:latest", WEIGHTS)
    policy = registry.pull("m").check().stdout
    with sandbox(agent, policy, f"cat {SHOWN}/{blob_file(WEIGHTS)}") as running:
        assert agent.cli("model", "remove", f"m@{digest_of(b'')}").status == 1
        assert "Running sandboxes keep" in agent.cli("model", "remove", "m").check().stdout
        assert "no such model" in refusal(agent, policy)
        agent.cli("model", "prune").check()
        assert stored(agent, WEIGHTS).exists() and not names(agent)
        assert finish(running)[:2] == (0, WEIGHTS.decode())
    assert "Running" not in agent.cli("model", "prune").check().stdout

    assert not list(stored(agent, WEIGHTS).parent.iterdir())
    assert actions(agent)[1:3] == [("remove_model", "m:latest", digest), ("prune_model", "", "")]


def test_an_imported_model_is_its_tenants_alone(agent, registry):
    manifest, folder = manifest_of(b"{}", WEIGHTS), agent.folder / "ollama"
    files = {f"{LIBRARY}/own/latest": manifest, blob_file(b"{}"): b"{}"}
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    take = "model", "import", "own", "--from", folder
    assert "--tenant or --all-tenants" in agent.cli(*take).stderr
    os.mkfifo(folder / blob_file(WEIGHTS))
    assert "not a plain file" in agent.cli(*take, "--tenant", "a").stderr
    (folder / blob_file(WEIGHTS)).unlink()
    (folder / blob_file(WEIGHTS)).write_bytes(WEIGHTS)
    policy = agent.cli(*take, "--tenant", "a").check().stdout
    (folder / blob_file(WEIGHTS)).write_bytes(b"the store has a copy")
    agent.run(policy, "true", options=["--tenant", "a"]).check()
    assert "no such model for the tenant 'b'" in refusal(agent, policy, "--tenant", "b")

    # A public manifest that names the private blob, which its registry does not have.
    registry.add("lure:latest", WEIGHTS)
    del registry.blobs[digest_of(WEIGHTS)]
    assert "does not have it" in registry.pull("lure").stderr
    registry.pull("lure", "--tenant", "a").check()
    # And a folder that points at it.
    (folder / LIBRARY / "own/link").write_bytes(manifest)
    (folder / blob_file(WEIGHTS)).unlink()
    (folder / blob_file(WEIGHTS)).symlink_to(stored(agent, WEIGHTS))
    linked = agent.cli("model", "import", "own:link", "--from", folder, "--tenant", "b")
    assert "through a symlink" in linked.stderr

    agent.cli(*take).check()
    assert "no such model" in refusal(agent, policy, "--tenant", "b")
    agent.cli(*take, "--tenant", "b").check()
    agent.run(policy, "true", options=["--tenant", "b"]).check()
    assert actions(agent)[-1] == ("import_model", "own:latest", f"{digest_of(manifest)}, for b")


def test_on_qemu_a_guests_root_cannot_write_and_no_template_gets_them(
    agent, registry, disk_template
):
    registry.add("m:latest", WEIGHTS)
    policy = registry.pull("m").check().stdout + "kernel: {privileged: true}"
    blob = f"{SHOWN}/{blob_file(WEIGHTS)}"
    script = f"id -u; mount -o remount,rw /.corpoclaw; echo x >{blob}; sha256sum <{blob}"
    result = agent.run(policy, "sh", "-c", script, options=disk_template.install(agent))
    build = agent.cli("template", "build", "t", *TCG, "--policy", agent.policy_file(policy))

    assert result.check().stdout.split()[:2] == ["0", digest_of(WEIGHTS).removeprefix("sha256:")]
    assert "Read-only file system" in result.stderr
    assert build.status and "warm-up cannot have `models`" in build.stderr
