# SPDX-License-Identifier: Apache-2.0
"""The README lists the whole manual, and no link in either leads nowhere."""

import re
from collections import Counter

from rig import SOURCE
from transcripts import BLOCK

README = SOURCE / "README.md"
MANUAL = sorted((SOURCE / "docs").rglob("*.md"))


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"\]\(.*?\)|[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link}"


def test_the_readmes_tables_list_each_page_once():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", README.read_text(), re.MULTILINE)

    assert sorted(SOURCE / path for path in listed) == MANUAL


def test_every_link_resolves():
    assert [link for page in [README, *MANUAL] for link in broken_links(page)] == []


def test_a_missing_page_or_heading_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `run`'s end\n[1](#the-runs-end) [2](a.md#end) [3](b.md) `[4](c.md)`\n"
    )

    assert list(broken_links(page)) == ["a.md: a.md#end", "a.md: b.md"]
