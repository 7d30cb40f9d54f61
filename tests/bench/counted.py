# SPDX-License-Identifier: Apache-2.0
"""A guest whose clock counts instructions, and the loops that are measured in it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bench import PROGRAMS
from rig.guest import disk
from rig.guest.qemu import Guest
from rig.machine import Result

CALLS = Path("/usr/bin/bench-calls")
PROJECT = disk.WORK / "project"
SOURCE_FILE = "src/parser/tokens/reader.c"
SECRET = PROJECT / ".env"
DENIED = (Path("/root/.ssh"), Path("/root/.aws"), SECRET)
DENIED_PROGRAM = Path("/usr/bin/curl")
READ_ONLY = PROJECT / ".git/hooks"
PATHS = {
    "open": f"{PROJECT / SOURCE_FILE}:/usr/lib/python3.11/json/decoder.py",
    "exec": str(CALLS),
    "refused": str(SECRET),
    "flood": str(SECRET),
}
COUNTS = {"open": 4000, "exec": 80}
REFUSALS, REFUSALS_MAX = 1000, 1900  # past 10,000 in a sandbox they are only counted
SERVICE = Path("/sys/fs/cgroup/system.slice/bench.service")
SLOW_PINS = "/run/slow"

Samples = dict[str, list[float]]  # instructions for one call, by loop
Place = Callable[[Sequence[str]], Result]  # runs a command


class CountedGuest(Guest):
    board = "-icount shift=0"
    kernel_arguments = "tsc=reliable"
    patience = 1800

    def __init__(self, rounds: int, scale: float, files: dict[Path, Path]) -> None:
        """`files` are copied in, each to its key."""
        self.rounds = rounds
        self.counts = {loop: max(round(size * scale), 1) for loop, size in COUNTS.items()}
        refusals = min(max(round(REFUSALS * scale), 1), REFUSALS_MAX)
        self.counts |= {"refused": refusals, "flood": refusals}
        self._files = {CALLS: PROGRAMS / "bench-calls", **files}
        self._numbers = count()
        super().__init__("6.12", [PROGRAMS / "bench-slow-open"])

    def furnish(self, root: Path) -> None:
        for target, source in self._files.items():
            disk.copy(source, root, target)
        disk.add_libraries(root)
        project = root / PROJECT.relative_to("/")
        (root / READ_ONLY.relative_to("/")).mkdir(parents=True)
        (project / SOURCE_FILE).parent.mkdir(parents=True)
        (project / SOURCE_FILE).touch()
        for folder in set(DENIED) - {SECRET}:
            (root / folder.relative_to("/")).mkdir()
        (project / SECRET.name).touch(mode=0)

    def measure(self, place: Place, *loops: str) -> Samples:
        words = [word for loop in loops for word in (loop, str(self.counts[loop]), PATHS[loop])]
        lines = place([str(CALLS), str(self.rounds), *words]).check().stdout.splitlines()
        return dict(zip(loops, ([*map(float, line.split())] for line in lines), strict=True))

    def calls_made(self, loop: str) -> int:
        """By one `measure`, which begins with a call that it does not count."""
        return self.rounds * self.counts[loop] + 1

    def on_host(self, command: Sequence[str]) -> Result:
        """As a service under systemd. Its controllers are on before a runtime turns them on."""
        enter = f"""
            mkdir -p {SERVICE}
            for parent in {SERVICE.parents[1]} {SERVICE.parent}; do
                sed 's/[a-z]\\+/+&/g' $parent/cgroup.controllers >$parent/cgroup.subtree_control
            done
            echo 0 >{SERVICE}/cgroup.procs
            exec "$@"
        """
        return self.run("sh", "-ec", enter, "sh", *command)

    def in_runc(self, command: Sequence[str]) -> Result:
        """With runc's own default configuration. It lacks the capability to read SECRET."""
        bundle = disk.WORK / "bundle"
        if not self.exists(bundle):
            self.sh(f"mkdir -p {bundle}/rootfs; cd {bundle}; ln -s usr/lib usr/lib64 rootfs")
            self.sh("runc spec", cwd=bundle)
        config = json.loads(self.read(bundle / "config.json"))
        config["process"] |= {"terminal": False, "args": list(command)}
        if config["mounts"][-1]["destination"] != str(PROJECT):
            config["mounts"] += [
                {"destination": path, "source": path, "options": ["bind"]}
                for path in ("/usr", str(PROJECT))
            ]
        self.write(bundle / "config.json", json.dumps(config))
        return self.run("runc", "run", "--bundle", bundle, f"bench-{next(self._numbers)}")

    @contextmanager
    def further_hook(self, instructions: float) -> Iterator[None]:
        """One that wastes so many at each open."""
        self.sh(f"mkdir -p {SLOW_PINS}; mount -t bpf bpf {SLOW_PINS}")
        self.sh(f"./bench-slow-open {instructions:.0f} {SLOW_PINS}/link")
        yield
        self.sh(f"rm {SLOW_PINS}/link; umount {SLOW_PINS}")
