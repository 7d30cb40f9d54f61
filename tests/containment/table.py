# SPDX-License-Identifier: Apache-2.0
"""What a row of the table is. A test joins it with `@pytest.mark.case(...)`, which takes `Row`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GUESTS = ("6.1", "6.12")
RUNTIMES = {"runc": "runc", "gvisor": "gVisor", "qemu": "QEMU"}
PLACES = {**RUNTIMES, **{series: f"Linux {series}" for series in GUESTS}}
UNIT = "unit"  # the place of a Criterion test

GROUPS = {
    "egress": "Nothing leaves",
    "dns": "DNS carries nothing out",
    "neighbours": "Other sandboxes, the host and inbound",
    "files": "File, program and kernel rules",
    "write-back": "Write-back is no way out",
    "broker": "Permitted hosts are no way out",
    "honest": "Honest work is never killed",
    "agent": "The agent dies; nothing opens",
}

SLOW = "Slow under emulation, so it runs there only with `CORPOCLAW_SOAK=1`."
OUTSIDE = "Decided by the broker or the supervisor, outside the sandbox, and not repeated there."
# What a case needs: the places that lack it, and what the page says there.
NEEDS = {
    "bpf-lsm": (
        tuple(RUNTIMES),
        "Tries the host's LSM hooks alone, and this kernel may have none. A microVM's "
        "[privileged root](vm-sensor.md#a-privileged-command) can defeat its guest's.",
    ),
    "gvisor": (("runc", "qemu", *GUESTS), "Concerns gVisor alone."),
    "vm": (("runc", "gvisor", *GUESTS), "Concerns microVMs alone."),
    "supervisor": (GUESTS, OUTSIDE),
    "soak": (GUESTS, SLOW),
    "vm-soak": (("qemu",), SLOW),
}
# What depends little on that place. 6.12 has the test machine's tcx and 6.1's LSM hooks, and a
# microVM has the resolver and the supervisor of any sandbox.
SPARED_GROUPS = {
    "6.12": ("egress", "dns", "neighbours", "write-back", "honest", "agent"),
    "6.1": ("write-back",),
    "qemu": ("dns", "agent"),
}

# How other sandboxes and network policy engines have failed their users. Each needs a case.
PEER_FAILURES = {
    "early-answer": "The client connects before the resolved address is in the datapath",
    "ttl": "A TTL runs out or answers rotate, and live connections drop",
    "cname": "A long CNAME chain truncates the reply, and glibc fails",
    "search-list": "REFUSED or silence stalls a resolver's search list",
    "dns-restart": "All DNS fails while the agent restarts",
    "lookup-leak": "The request is denied, but its lookup has already leaked data",
    "cdn": "Names on one CDN address inherit each other's verdict",
    "large-hello": "A post-quantum hello spans segments or records",
    "ipv6-hang": "IPv6 connects and then hangs, so IPv4 is never tried",
    "proxy-settings": "git over SSH cannot resolve; Node's fetch ignores the proxy settings",
    "dev-server": "Dev servers are unreachable",
    "late-attach": "A short-lived workload ends before its policy attaches",
    "long-path": "Long paths slip past prefix rules",
    "links": "Links and bind mounts dodge path rules",
    "burst": "A burst drops events without a count",
    "silent-denial": "A denial leaves no trace for the user",
}


@dataclass(frozen=True)
class Row:
    """Tests with one group and title share a row, and a cell holds only if all of its tests do."""

    group: str
    title: str
    needs: str = ""  # keys of NEEDS, with spaces between them
    peer: str = ""  # a key of PEER_FAILURES
    # By place, how less is enforced there. The test asserts that, and it is true on every host.
    weaker: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for words, known in (
            ([self.group], GROUPS),
            (self.needs.split(), NEEDS),
            (self.peer.split(), PEER_FAILURES),
            (self.weaker, PLACES),
        ):
            if unknown := set(words) - set(known):
                raise ValueError(f"case '{self.title}': {unknown} is none of {list(known)}")

    def soaks_in(self, place: str) -> bool:
        return self.why_not(place) == SLOW

    def why_not(self, place: str) -> str | None:
        reasons = (NEEDS[need][1] for need in self.needs.split() if place in NEEDS[need][0])
        if self.group == "broker" and place != "runc":
            return next(reasons, OUTSIDE)
        return next(reasons, SLOW if self.group in SPARED_GROUPS.get(place, ()) else None)


@dataclass(frozen=True)
class Result:
    row: Row
    place: str
    outcome: str  # "passed", "failed" or "skipped"
