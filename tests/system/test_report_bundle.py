# SPDX-License-Identifier: Apache-2.0
"""Evidence bundles: what they hold, what they prove, and each way to tamper with one."""

import base64
import hashlib
import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from brokered_story import use_the_broker
from report_story import HOSTILE_TENANT, tell
from rig import BUILD
from shipping import fill_log

EDITIONS = Path(__file__).parent / "bundles"
NOBODY = 65534
FILES = {"README.txt", "checkpoint", "log.pub", "manifest.json", "mapping.json"}
FILES |= {"records.jsonl", "report.html"}


@pytest.fixture(scope="module")
def story(machine, world):
    return tell(machine, world)


@pytest.fixture(scope="module")
def make(story, machine):
    def make(*options):
        folder = machine.make_folder() / "bundle"
        story.report("--evidence", folder, *options).check()
        return folder

    return make


@pytest.fixture(scope="module")
def acme(make):
    return make("--tenant", "acme")


@pytest.fixture(scope="module")
def forgery(make, machine):
    """Sound in itself, but from another log and key."""
    state = machine.make_folder()
    machine.run(BUILD / "tests/fill-log", state, 20).check()
    return make("--state-dir", state, "--tenant", "tenant-0")


@pytest.fixture
def copy(acme, machine):
    return shutil.copytree(acme, machine.make_folder() / "bundle")


@pytest.fixture
def verify(story):
    def verify(folder, *options, key=story.agent.state_dir / "log.pub"):
        keys = ["--key", key] if key else []
        result = story.report("--verify", folder, "--json", *keys, *options)
        answer = json.loads(result.stdout)
        assert result.status == (0 if answer["ok"] else 1)
        return answer

    return verify


def controls(bundle):
    mapping = json.loads((bundle / "mapping.json").read_text())
    return {each["id"]: each for group in mapping["frameworks"] for each in group["controls"]}


def export_lines(bundle):
    return [json.loads(line) for line in (bundle / "records.jsonl").read_text().splitlines()]


def test_a_bundle_verifies_offline_without_root_or_a_log(story, copy, machine):
    assert {path.name for path in copy.iterdir()} == FILES
    assert {stat.S_IMODE(path.stat().st_mode) for path in copy.iterdir()} == {0o600}
    assert stat.S_IMODE(copy.stat().st_mode) == 0o700

    program = shutil.copy(machine.corpoclaw, copy.parent)
    key = shutil.copy(story.agent.state_dir / "log.pub", copy.parent)
    machine.run("chown", "-R", NOBODY, copy.parent).check()
    auditor = ["unshare", "--net", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}"]
    command = [program, "report", "--verify", copy, "--key", key, "--state-dir", "/nonexistent"]
    elsewhere = {"TZ": "Asia/Tokyo", "LC_ALL": "C"}
    said = machine.run(*auditor, "--clear-groups", *command, env=elsewhere).check().stdout
    assert "byte for byte" in said
    assert "all of the tenant" in said
    assert "bundle's own" not in said


def test_the_bundles_own_key_proves_less(story, acme, forgery, verify):
    assert verify(acme)["key"] == "given"
    assert not verify(forgery)["ok"]
    for key in (None, forgery / "log.pub"):
        assert verify(forgery, key=key)["key"] == "bundle"
    assert "only that the bundle agrees with itself" in story.report("--verify", forgery).stdout


def test_completeness_is_claimed_only_where_it_is_proven(story, make, verify):
    times = [event["time"] for event in story.agent.events("start") if event["tenant"] == "acme"]
    last = next(stop["time"] for stop in story.agent.events("stop") if stop["task"] == "work")
    for expected, *options in [
        ("tenant", "--tenant", HOSTILE_TENANT),
        ("tenant-from", "--tenant", "acme", "--since", times[1]),
        ("tenant-run", "--tenant", "acme", "--until", times[2]),
        ("sandbox", "--sandbox", story.sandboxes["work"]),
        ("inclusion", "--sandbox", story.sandboxes["work"], "--until", last),
        ("inclusion", "--task", "work"),
    ]:
        assert verify(make(*options))["completeness"] == expected


def test_a_bundle_holds_nothing_of_another_tenant(story, make, acme):
    def everything(bundle):
        stored = [
            line.get(key, "") for line in export_lines(bundle) for key in ("record", "personal")
        ]
        files = [path.read_bytes() for path in bundle.iterdir()]
        return b"\n".join([*files, *map(base64.b64decode, stored)]).decode(errors="replace")

    theirs = ["bystander", "unrelated", story.sandboxes["unrelated"]]
    assert all(word in everything(make("--tenant", "bystander")) for word in theirs)
    assert not any(word in everything(acme) for word in [*theirs, "mallory", "ran=1"])


def test_the_mapping_cites_the_records_and_claims_no_more(story, make, acme):
    def numbers(kind, **fields):
        mine = {"tenant": "acme", **fields}.items()
        return [event["sequence"] for event in story.agent.events(kind) if mine <= event.items()]

    def cited(control, side="evidence"):
        return {each["topic"]: each["first_records"] for each in mapping[control][side]}

    mapping = controls(acme)
    assert cited("CC7.4")["violation_kills"] == numbers("kill") != []
    assert cited("CC8.1")["policy_changes"] == numbers("policy") != []
    assert cited("CC6.7")["denied_connections"] == numbers("connection", state="refused")
    audited = numbers("connection", state="open", verdict="audit")
    assert cited("CC6.7", "against")["let_through"] == audited != []
    assert mapping["A.12.4.1"]["id_2022"] == "8.15"
    assert [sum(name.startswith(x) for name in mapping) for x in ("CC", "A.12", "A.14")] == [
        14,
        14,
        13,
    ]
    for control in mapping.values():
        assert control["does_not_show"]
        assert (control["status"] == "no evidence here") == (not control["evidence"])
    assert controls(make("--tenant", "bystander"))["CC7.4"]["status"] == "no evidence here"
    assert not any("complian" in (acme / name).read_text().lower() for name in FILES)


def replace(name, old, new):
    def change(bundle, _):
        text = (bundle / name).read_text()
        assert old in text
        (bundle / name).write_text(text.replace(old, new, 1))

    return change


def swap_in(*names):
    return lambda bundle, forgery: [shutil.copy(forgery / name, bundle) for name in names]


def rewrite_export(edit):
    """`edit` gets the lines, and the place of the first kill among them."""

    def change(bundle, _):
        lines = export_lines(bundle)
        edit(lines, next(i for i, line in enumerate(lines) if '"type": "kill"' in json.dumps(line)))
        text = "".join(json.dumps(line) + "\n" for line in lines)
        (bundle / "records.jsonl").write_text(text)

    return change


def alter(key):
    def edit(lines, at):
        stored = base64.b64decode(lines[at][key])
        altered = stored.replace(b"attacker", b"harmless").replace(b"unlisted", b"operator")
        assert altered != stored
        lines[at][key] = base64.b64encode(altered).decode()

    return edit


def hide_behind_its_hash(lines, at):
    leaf = hashlib.sha256(b"\0" + base64.b64decode(lines[at]["record"])).digest()
    lines[at] = {"subtree": base64.b64encode(leaf).decode(), "leaves": 1}


def misquote(lines, at):
    lines[at] = json.loads(json.dumps(lines[at]).replace("attacker.example", "harmless.example"))


def link_the_page(bundle, _):
    (bundle / "report.html").rename(bundle.parent / "page")
    (bundle / "report.html").symlink_to(bundle.parent / "page")


def fix_digests(bundle):
    """As a forger would."""
    path = bundle / "manifest.json"
    manifest = json.loads(path.read_text())
    for name in manifest["sha256"]:
        if (bundle / name).exists():
            manifest["sha256"][name] = hashlib.sha256((bundle / name).read_bytes()).hexdigest()
    path.write_text(json.dumps(manifest))


TAMPERING = {
    "headline": (replace("report.html", "2 sandboxes were", "No sandbox was"), "report.html:"),
    "style": (replace("report.html", "</style>", "#kills{display:none}</style>"), "report.html:"),
    "script": (replace("report.html", "</html>\n", "</html>\n<script></script>"), "report.html:"),
    "claim": (replace("mapping.json", '"no evidence here"', '"records"'), "mapping.json:"),
    "count": (replace("mapping.json", '"count": 5', '"count": 6'), "mapping.json:"),
    "readme": (replace("README.txt", "by another way than", "the way"), "README.txt:"),
    "record": (rewrite_export(alter("record")), "records.jsonl"),
    "personal": (rewrite_export(alter("personal")), "records.jsonl"),
    "quote": (rewrite_export(misquote), "records.jsonl"),
    "removed": (rewrite_export(lambda lines, at: lines.pop(at)), "records.jsonl"),
    "repeated": (rewrite_export(lambda lines, at: lines.insert(at, lines[at])), "records.jsonl"),
    "moved": (
        rewrite_export(lambda lines, at: lines.insert(at, lines.pop(at + 1))),
        "records.jsonl",
    ),
    "cut": (rewrite_export(lambda lines, at: lines.__delitem__(slice(at, None))), "records.jsonl"),
    "hidden": (rewrite_export(hide_behind_its_hash), "mapping.json:"),
    "no-head": (rewrite_export(lambda lines, _: lines.pop()), "mapping.json:"),
    "export": (swap_in("records.jsonl"), "records.jsonl"),
    "checkpoint": (swap_in("checkpoint"), "`checkpoint` is not"),
    "key": (swap_in("log.pub"), "log.pub:"),
    "tenant": (replace("manifest.json", '"acme"', '"other"'), "outside the bundle's scope"),
    "scope": (replace("manifest.json", '"tenant":', '"everyone":'), "scope is not valid"),
    "stated": (replace("manifest.json", '"host_gaps": 0', '"host_gaps": 1'), "report.html:"),
    "edition": (replace("manifest.json", '"edition": ', '"edition": -'), "not an evidence"),
    "missing": (lambda bundle, _: (bundle / "mapping.json").unlink(), "mapping.json is missing"),
    "added": (lambda bundle, _: (bundle / "index.html").touch(), "index.html is no part"),
    "symlink": (link_the_page, "not a regular file"),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_found(copy, forgery, verify, kind):
    tamper, complaint = TAMPERING[kind]
    fix_digests(copy)
    assert verify(copy)["ok"]
    tamper(copy, forgery)
    fix_digests(copy)
    assert complaint in verify(copy)["error"]


def test_the_forgers_tools_alone_change_nothing(copy, verify):
    rewrite_export(lambda *_: None)(copy, None)
    (copy / ".DS_Store").touch()
    assert "digest" in verify(copy)["error"]
    fix_digests(copy)
    assert verify(copy, "--output", copy.parent / "again")["ok"]
    assert (copy.parent / "again").read_bytes() == (copy / "report.html").read_bytes()


def test_a_later_edition_is_not_passed_unread(story, copy):
    replace("manifest.json", '"edition": ', '"edition": 9')(copy, None)
    result = story.report("--verify", copy)
    assert (result.status, "later release" in result.stderr) == (2, True)


def test_every_edition_still_verifies(acme, verify):
    """If this fails after a change to the page: raise BUNDLE_EDITION, and add a bundle here."""
    current = verify(acme)["edition"]
    for edition in range(1, current + 1):
        answer = verify(EDITIONS / f"edition-{edition}", key=None)
        assert answer["ok"], answer
        assert answer["page_checked"] == (edition == current)


def test_nothing_is_overwritten_or_left_half_made(story, copy):
    def attempt(folder, tenant="acme"):
        return story.report("--tenant", tenant, "--evidence", folder).status

    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert attempt(copy, "bystander") == 2
    assert {path: path.read_bytes() for path in copy.iterdir()} == before

    empty, link, theirs, unmade = (copy.parent / name for name in ("empty", "link", "theirs", "x"))
    empty.mkdir()
    theirs.mkdir()
    os.chown(theirs, NOBODY, NOBODY)
    link.symlink_to(empty)
    assert [attempt(link), attempt(f"{link}/"), attempt(theirs), attempt(unmade, "none")] == [2] * 4
    assert (list(empty.iterdir()), list(theirs.iterdir()), unmade.exists()) == ([], [], False)
    inside = story.report("--tenant", "acme", "--evidence", empty, "--output", empty / "page.html")
    assert (inside.status, attempt(empty)) == (2, 0)


def test_a_bundle_follows_a_key_rotation(agent, make, verify):
    state = ["--state-dir", agent.state_dir]
    fill_log(agent, 20)
    old = shutil.copy(agent.state_dir / "log.pub", agent.folder)
    agent.cli("log", "key", "rotate").check()
    bundle = make(*state, "--tenant", "tenant-0", "--key", old)
    assert verify(bundle, key=agent.state_dir / "log.pub")["ok"]
    assert verify(bundle, key=old)["ok"]

    manifest = json.loads((bundle / "manifest.json").read_text())
    [note] = manifest["hand_overs"]
    for forged in ([], [note.replace("\n", "\n1", 1)]):
        (bundle / "manifest.json").write_text(json.dumps({**manifest, "hand_overs": forged}))
        assert not verify(bundle, key=old)["ok"]


def test_erased_names_are_gone_from_a_bundle_that_still_verifies(agent, make, verify):
    agent.run("", "touch", "diary-of-ada", options=["--tenant", "acme"]).check()
    for erased in (False, True):
        if erased:
            agent.cli("log", "erase", "--tenant", "acme").check()
        bundle = make("--state-dir", agent.state_dir, "--tenant", "acme")
        answer = verify(bundle, key=agent.state_dir / "log.pub")
        caveats = [caveat["kind"] for caveat in answer["findings"]["caveats"]]
        assert (answer["completeness"], "erased" in caveats) == ("tenant", erased)
        assert any(b"diary-of-ada" in path.read_bytes() for path in bundle.iterdir()) != erased


def test_the_brokers_records_are_told_and_proven(agent, internet, verify):
    use_the_broker(agent, ["--tenant", "acme", "--user", "ada"])
    folder = agent.machine.make_folder() / "bundle"
    agent.cli("report", "--tenant", "acme", "--evidence", folder).check()

    findings = verify(folder, key=agent.state_dir / "log.pub")["findings"]

    counts = {topic: total["count"] for topic, total in findings["totals"].items()}
    assert (counts["tool_calls"], counts["denied_requests"], counts["dead_letters"]) == (1, 3, 1)
    assert (counts["detections"], counts["unknown_records"]) == (1, 0)
    assert findings["verdict"]["headline"] == "Suspect behaviour was detected 1 time."
    page = (folder / "report.html").read_text()
    assert "issues.test &#60;i&#62;write" in page and "<i>" not in page
