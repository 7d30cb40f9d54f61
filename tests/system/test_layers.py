# SPDX-License-Identifier: Apache-2.0
"""Each folder includes only what the table in docs/testing.md allows it."""

import re

from rig import SOURCE

ROW = re.compile(r"^\| `([\w-]+)/` \|.*\| (.*) \|$", re.MULTILINE)
NARROWED = {
    "plugins": {
        "plugin.h",
        "guest/order.h",
        "guest/protocol.h",
        "guest/sealed.h",
        "init/lanes.h",
        "init/launch.h",
        "init/protocol.h",
        "vm/vmm.h",
    },
    "sinks": {"confine.h", "fleet_check.h", "follow.h", "protocol.h"},
}


def test_no_include_crosses_the_layers():
    rows = dict(ROW.findall((SOURCE / "docs/testing.md").read_text()))
    assert set(rows) >= {path.parent.name for path in SOURCE.glob("*/*.[ch]")}
    crossings = []
    for folder, words in rows.items():
        allowed = set(rows) if "all above" in words else {folder, *re.findall(r"`(\S+)`", words)}
        for path in (SOURCE / folder).rglob("*.[ch]"):
            for used, header in re.findall(r'#include "([\w-]+)/(.+)"', path.read_text()):
                narrowed = used != folder and header not in NARROWED.get(used, {header})
                if used not in allowed or narrowed:
                    crossings.append(f"{path.relative_to(SOURCE)}: {used}/{header}")
    assert crossings == []
