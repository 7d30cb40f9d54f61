# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw report`: what it says of real runs, and its page in a real browser."""

import json
import os
import shutil
import stat

import pytest

from browser import chromium
from report_story import (
    BEACON,
    HOSTILE_ARGUMENT,
    HOSTILE_NAMES,
    HOSTILE_TASK,
    HOSTILE_TENANT,
    tell,
)
from rig import BUILD

NOBODY = 65534
OUR_ELEMENTS = """
    html head meta title style body header main footer nav section div p h1 h2 h3 a span strong
    small code bdi br dl dt dd ul ol li table thead tbody tr th td figure figcaption svg g rect
"""
OUR_ATTRIBUTES = """
    lang charset http-equiv content name id class href role tabindex scope aria-label data-label
    viewBox preserveAspectRatio transform x width height
"""
EVERY = "[...document.querySelectorAll('*')]"

# The lowest WCAG contrast of any text against what lies behind it.
CONTRAST = r"""(() => {
    const parts = color => color.match(/[\d.]+/g).map(Number);
    const linear = c => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) =>
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = element => {
        const color = parts(getComputedStyle(element).backgroundColor);
        return color[3] === 0 ? behind(element.parentElement) : color;
    };
    const hasText = element => [...element.childNodes].some(node => node.data?.trim());
    return Math.min(...[...document.querySelectorAll('body *')].filter(hasText).map(element => {
        const ratio = light(parts(getComputedStyle(element).color)) / light(behind(element));
        return Math.max(ratio, 1 / ratio);
    }));
})()"""


@pytest.fixture
def story(machine, world):
    return tell(machine, world)


@pytest.fixture(scope="module")
def browser(machine, world):
    with chromium(machine) as browser:
        yield browser


@pytest.fixture
def page_of(story, machine):
    def make(*options, status=0):
        path = machine.make_folder() / "page.html"
        result = story.report("--output", path, *options)
        assert result.status == status, result.stderr
        return path

    return make


@pytest.fixture
def copied_log(story, machine):
    """A state directory with the story's log and nothing else."""
    state = machine.make_folder()
    shutil.copytree(story.agent.state_dir / "log", state / "log")
    for name in ("log.pub", "log.checkpoint"):
        shutil.copy(story.agent.state_dir / name, state)
    return state


def kinds(findings):
    return {caveat["kind"] for caveat in findings["caveats"]}


def test_honest_work_has_its_destinations_files_and_programs(story):
    found = story.findings("--sandbox", story.sandboxes["work"])
    events = [event for event in story.agent.events() if event["task"] == "work"]
    [closed] = [event for event in events if event.get("state") == "closed"]

    assert found["verdict"]["headline"] == "1 attempt against the policy was refused."
    assert found["totals"]["records"]["count"] == len(events)
    [far] = found["destinations"]["items"]
    assert (far["host"], far["verdict"], far["connections"]) == ("files.example.com", "allow", 1)
    assert far["bytes_sent"] == closed["bytes_sent"] > 0
    assert far["bytes_received"] == closed["bytes_received"] > 0
    [denied] = found["files"]["items"]
    assert (denied["path"], denied["processes"]) == (f"{story.agent.workspace}/.env", ["cat"])
    [sandbox] = found["sandboxes"]["items"]
    assert {entry["path"]: entry["fate"] for entry in sandbox["stop"]["workspace"]["paths"]} == {
        ".envrc": "held",
        "old": "deleted",
        "greeting": "written",
        "src/main.c": "written",
    }
    [init] = sandbox["processes"]["roots"]
    [shell] = init["children"]
    assert [child["name"] for child in shell["children"]] == ["curl", "mkdir", "rm", "cat"]


def test_a_kill_has_its_cause_lineage_and_fix(story):
    guest, host = (story.findings("--task", task) for task in ("guest", "leak"))
    for found in (guest, host):
        [kill] = found["kills"]["items"]
        assert found["verdict"]["kind"] == "killed"
        assert "attacker.example.net" in kill["attempt"]
        assert "- name: attacker.example.net" in kill["suggestion"]
        assert found["traffic"]["connections"] == 1  # a guest's attempt is no second flow
        lineage = kill["lineage"]
        assert [process["name"] for process in lineage[1:]] == ["sh", "sh", "curl"]
        assert {process["guest"] for process in lineage} == {found is guest}
    assert "guest" in kinds(guest) - kinds(host)


def test_audit_mode_and_policy_changes_are_said(story):
    audit, change = (story.findings("--task", task) for task in ("audit", "change"))
    assert audit["verdict"]["kind"] == "let-through"
    assert "audit" in kinds(audit) - kinds(change)

    before, after = change["policies"]["items"]
    [step] = change["policy_changes"]["items"]
    assert (step["previous_digest"], step["digest"]) == (before["digest"], after["digest"])
    assert step["removed"] == ["egress.on_violation: deny"]
    assert story.findings("--tenant", "bystander")["verdict"]["kind"] == "clean"


def test_a_period_that_cuts_a_sandbox_says_so(story):
    times = [event["time"] for event in story.agent.events() if event["task"] == "work"]
    found = story.findings("--task", "work", "--since", times[1], "--until", times[-1])
    assert found["totals"]["records"]["count"] == len(times) - 2
    assert {"no-start", "no-stop"} <= kinds(found) - kinds(story.findings("--task", "work"))


def test_hostile_text_stays_text_even_without_the_policy(page_of, browser, world):
    page = page_of("--tenant", HOSTILE_TENANT, "--task", HOSTILE_TASK)
    page.read_bytes().decode()
    world.forget()
    browser.open(page, obey_policy=False)

    assert browser.evaluate("typeof ran") == "undefined"
    assert browser.requests() == [page.as_uri()]
    assert world.seen().requests == []
    assert set(browser.evaluate(f"{EVERY}.map(e => e.localName)")) <= set(OUR_ELEMENTS.split())
    attributes = browser.evaluate(f"{EVERY}.flatMap(e => e.getAttributeNames())")
    assert set(attributes) <= set(OUR_ATTRIBUTES.split())

    assert browser.texts(".scope code") == [HOSTILE_TASK, HOSTILE_TENANT]
    assert HOSTILE_TENANT in browser.evaluate("document.title")
    changed = browser.texts("[aria-label='Changed files'] code")
    assert sorted(changed) == sorted(HOSTILE_NAMES.values())
    assert "./<img src=x onerror=ran=1>" in browser.texts("[aria-label='Programs run'] code")
    assert "<b onclick=ran=1>" in browser.texts("#kills .lineage code")[-1]
    [long] = [text for text in browser.texts("#processes code") if "LLL" in text]
    assert "bytes left out" in long
    assert long.endswith(f"'{HOSTILE_ARGUMENT}'")
    assert "\u202e" not in browser.texts("html")[0]


@pytest.mark.parametrize("obey_policy", [True, False])
def test_the_policy_alone_stops_planted_markup(page_of, browser, world, obey_policy):
    """Without it the markup works, which shows that the test above would notice."""
    page = page_of("--task", "work")
    planted = f"<main><script>ran=1</script><img src={BEACON}>"
    page.write_text(page.read_text().replace("<main>", planted))
    world.forget()
    browser.open(page, obey_policy)
    assert browser.evaluate("typeof ran") == ("undefined" if obey_policy else "number")
    assert bool(world.seen().requests) != obey_policy


def test_the_page_reads_well_everywhere(story, machine, page_of, browser):
    bundle = machine.make_folder() / "bundle"
    story.report("--tenant", "acme", "--evidence", bundle).check()
    looks = [(1200, "light", "screen"), (320, "dark", "screen"), (720, "dark", "print")]
    overflows = "e => e.scrollWidth > e.clientWidth"
    for page in (bundle / "report.html", page_of("--tenant", HOSTILE_TENANT)):
        browser.open(page)
        assert browser.seen("Log.entryAdded") == []  # as when the policy refuses the style
        for width, scheme, media in looks:
            browser.emulate(width, scheme, media)
            wide = f"[...document.querySelectorAll('html, .scroll, .box')].filter({overflows})"
            assert browser.evaluate(f"{wide}.length") == 0
            assert browser.evaluate(CONTRAST) >= 4.5
            dark = browser.evaluate("getComputedStyle(document.body).color") == "rgb(230, 233, 237)"
            assert dark == (scheme == "dark" and media == "screen")
        assert browser.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        ragged = "t => [...t.rows].some(row => row.cells.length != t.rows[0].cells.length)"
        assert not browser.evaluate(f"[...document.querySelectorAll('table')].some({ragged})")


def test_a_damaged_log_fails_in_the_headline(story, copied_log, page_of, browser):
    options = ["--state-dir", copied_log, "--tenant", "acme"]
    browser.open(page_of(*options))
    assert browser.texts("h1") == ["2 sandboxes were killed for breaking the policy."]

    [segment] = (copied_log / "log").glob("*.log")
    segment.write_bytes(segment.read_bytes().replace(b"attacker.example", b"harmless.example"))
    browser.open(page_of(*options, status=1))
    assert browser.texts("h1") == ["The log failed verification. Do not rely on what follows."]
    assert "First bad record" in browser.texts("#verification dt")

    bundle = copied_log / "bundle"
    assert story.report(*options, "--evidence", bundle).status == 1
    assert not bundle.exists()


def test_a_kept_checkpoint_and_key_are_used(story, copied_log, machine):
    other = machine.make_folder()
    machine.run(BUILD / "tests/fill-log", other, 10).check()
    options = ["--state-dir", copied_log, "--task", "work"]
    for flag, name in (("--key", "log.pub"), ("--checkpoint", "log.checkpoint")):
        assert story.findings(*options, flag, copied_log / name)["verification"]["ok"]
        result = story.report(*options, flag, other / name, "--json")
        assert (result.status, json.loads(result.stdout)["verdict"]["kind"]) == (1, "unverified")

    (copied_log / "log.pub").unlink()
    assert "unsigned" in kinds(story.findings(*options))


def test_a_flood_gives_a_small_page_that_says_what_it_left_out(machine, page_of, browser):
    state = machine.make_folder()
    machine.run(BUILD / "tests/fill-log", state, 60000, "--tenants", 1).check()
    page = page_of("--state-dir", state, "--tenant", "tenant-0")
    assert page.stat().st_size < 1 << 20
    browser.open(page)
    assert browser.texts(".figures dd")[-1] == "60,000"
    assert len(browser.texts("#processes li")) == 2000
    assert "59,800 routine events" in browser.texts("#timeline .cut")[0]


def test_the_page_is_private_and_follows_no_planted_symlink(story, machine):
    folder = machine.make_folder()
    (folder / "precious").write_text("keep")
    (folder / "real").mkdir()
    for link, target in (("page", "precious"), ("theirs", "real"), ("ours", "real")):
        (folder / link).symlink_to(target)
    os.lchown(folder / "theirs", NOBODY, NOBODY)
    os.mkfifo(folder / "fifo")

    for name in ("page", "theirs/page", "fifo"):
        assert story.report("--task", "work", "--output", folder / name).status == 2
    assert (folder / "precious").read_text() == "keep"
    assert list((folder / "real").iterdir()) == []

    story.report("--task", "work", "--output", folder / "ours/page").check()
    assert stat.S_IMODE((folder / "real/page").stat().st_mode) == 0o600
    assert (folder / "real/page").read_text() == story.report("--task", "work").check().stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "say what to report on"),
        (["--sandbox", "nonesuch"], "no record in"),
        (["--task", "work", "--since", "soon"], "is not a time"),
        (["--task", "work", "--since", "1h", "--until", "2h"], "later than --since"),
        (["--task", "work", "--state-dir", "/nonexistent"], "nothing has been logged"),
        (["--task", "work", "--verify", "."], "leave out the rest"),
        (["--verify", "/nonexistent"], "cannot open"),
    ],
)
def test_bad_usage(story, options, complaint):
    result = story.report(*options)
    assert (result.status, result.stdout) == (2, "")
    assert complaint in result.stderr
