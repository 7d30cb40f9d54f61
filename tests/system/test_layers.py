# SPDX-License-Identifier: Apache-2.0
"""Each folder includes, compiles and links only what the table in docs/testing.md allows it."""

import re

from rig import SOURCE

ROW = re.compile(r"^\| `([\w-]+)/` \|.*\| (.*) \|$", re.MULTILINE)
NARROWED = {
    "plugins": {"plugin.h"},
    "sinks": {"confine.h", "fleet_check.h", "follow.h", "protocol.h"},
}


def layers() -> dict[str, set[str]]:
    rows = dict(ROW.findall((SOURCE / "docs/testing.md").read_text()))
    assert set(rows) >= {path.parent.name for path in SOURCE.glob("*/*.[ch]")}
    return {
        folder: set(rows) if "all above" in words else {folder, *re.findall(r"`(\S+)`", words)}
        for folder, words in rows.items()
    }


def test_no_include_crosses_the_layers():
    crossings = []
    for folder, allowed in layers().items():
        for path in (SOURCE / folder).rglob("*.[ch]"):
            for used, header in re.findall(r'#include "([\w-]+)/(.+)"', path.read_text()):
                narrowed = used != folder and header not in NARROWED.get(used, {header})
                if used not in allowed or narrowed:
                    crossings.append(f"{path.relative_to(SOURCE)}: {used}/{header}")
    assert crossings == []


def test_nothing_is_compiled_or_linked_across_the_layers():
    """Nobody but a plugin has a plugin's code: the agent loads them."""
    crossings, folders = [], layers()
    for folder, allowed in folders.items():
        for path in (SOURCE / folder).rglob("CMakeLists.txt"):
            text = path.read_text()
            linked = " ".join(re.findall(r"target_link_libraries\((.*?)\)", text, re.DOTALL))
            used = set(re.findall(r"[\w-]+", re.sub(r"\bplugin-[\w-]+", "plugins", linked)))
            used |= set(re.findall(r"(?:\.\.|SOURCE_DIR\})/([\w-]+)/", text))
            wrong = (used & set(folders)) - (allowed - {"plugins"}) - {folder}
            crossings += [f"{path.relative_to(SOURCE)}: {name}" for name in wrong]
    assert crossings == []


def test_all_protobuf_is_read_by_message_unpack():
    """It refuses a message that protobuf-c takes and then cannot pack."""
    readers = [
        str(path.relative_to(SOURCE))
        for folder in layers().keys() - {"tests"}
        for path in (SOURCE / folder).rglob("*.[ch]")
        if re.search(r"(__|protobuf_c_message_)unpack\(", path.read_text())
    ]
    assert readers == ["base/message.h"]
