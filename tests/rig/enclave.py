# SPDX-License-Identifier: Apache-2.0
"""corpoclaw-enclave as an ordinary process, in a network namespace that has nothing at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig.machine import Machine, wait_for


@dataclass(frozen=True)
class Enclave:
    pid: int
    address: str


@contextmanager
def enclave(machine: Machine, *secrets: dict[str, Any], **settings: Any) -> Iterator[Enclave]:
    folder = machine.make_folder()
    program = machine.corpoclaw.parents[1] / "lib/corpoclaw/corpoclaw-enclave"
    settings = {"version": 1, "listen": f"unix:{folder}/socket", "secrets": secrets, **settings}
    machine.write(folder / "enclave.yaml", json.dumps(settings, default=str))
    start = f"setsid unshare --net {program} --config enclave.yaml >said 2>&1 </dev/null & echo $!"
    pid = int(machine.sh(f": >said; {start}", cwd=folder))
    try:
        said = wait_for(lambda: machine.read(folder / "said"), "the enclave")
        assert said == "corpoclaw-enclave: listening\n", said
        yield Enclave(pid, settings["listen"])
    finally:
        if machine.exists(Path(f"/proc/{pid}")):
            machine.signal(pid, 9)


def agent_yaml(link: dict[str, Any], *secrets: dict[str, Any]) -> str:
    """For a host that offers those of the enclave's secrets to everyone."""
    usual = {"enclave": True, "users": ["*"]}
    entries = json.dumps([usual | secret for secret in secrets], default=str)
    return f"spare_slots: 0\nenclave: {json.dumps(link)}\nsecrets: {entries}"
