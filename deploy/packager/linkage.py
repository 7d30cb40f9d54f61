# SPDX-License-Identifier: Apache-2.0
"""What each program is made of, by its own headers, the linker's map and the host's packages."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Package:
    kind: str  # deb or rpm
    name: str
    version: str
    architecture: str
    source: str

    @property
    def notices(self) -> list[Path]:
        """Its licences, as its distribution has them."""
        found = [Path("/usr/share/doc", self.name, "copyright")]
        found += sorted(Path("/usr/share/licenses", self.name).glob("*"))
        return [path for path in found if path.is_file()]


def output(*argv: str | Path, check: bool = True) -> str:
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
    errors = None if check else subprocess.DEVNULL
    done = subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=errors, check=check)
    return done.stdout.decode()


def files_under(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())


def programs_under(root: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"

    return list(filter(is_elf, files_under(root)))


def opened(program: Path) -> list[str]:
    """What it loads by itself, and says so in a note."""
    note = output("readelf", "--string-dump=.note.dlopen", program, check=False)
    return re.findall(r'"soname":\["(.+?)"', note)


def needed(program: Path) -> list[str]:
    dynamic = output("readelf", "--dynamic", program)
    return re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) + opened(program)


def loaded(program: Path) -> dict[str, Path]:
    """Every library that the loader would map here, and the loader, by the names asked for."""
    preload = f"LD_PRELOAD={' '.join(opened(program))}"
    listing = output("env", preload, "ldd", program) if needed(program) else ""
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"{program.name} needs {missing[0]}, which this host lacks")
    return {Path(path).name: Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def copied_from(program: Path, build: Path) -> set[Path]:
    """The system's archives and objects of which the linker took something."""
    text = (build / "link-maps" / f"{program.name}.map").read_text()
    found = re.findall(r"^(/\S+\.a)\(", text, re.MULTILINE)
    found += re.findall(r"^LOAD (/\S+\.o)$", text, re.MULTILINE)
    if "libllhttp.a(" in text:  # we compile it from the system's source
        cache = (build / "CMakeCache.txt").read_text()
        found += [f"{at}/llhttp.c" for at in re.findall(r"^LLHTTP_SOURCES:PATH=(.*)", cache, re.M)]
    paths = {Path(path).resolve() for path in set(found)}
    return {path for path in paths if not path.is_relative_to(build.resolve())}


def debian_owners(paths: set[Path]) -> dict[Path, Package]:
    # dpkg may know /usr/lib/x as /lib/x.
    names = {name: p for p in paths for name in (str(p), str(p).removeprefix("/usr"))}
    listing = output("dpkg-query", "--search", *names, check=False)
    holders = {names[n]: owner for owner, n in re.findall(r"^(\S+): (/.*)", listing, re.MULTILINE)}
    if not holders:
        return {}
    fields = "${binary:Package} ${Package} ${Version} ${Architecture} ${source:Package}\n"
    rows = output("dpkg-query", "--show", "--showformat", fields, *set(holders.values()))
    packages = {row[0]: Package("deb", *row[1:]) for row in map(str.split, rows.splitlines())}
    return {path: packages[owner] for path, owner in holders.items()}


def rpm_owners(paths: set[Path]) -> dict[Path, Package]:
    fields = "%{NAME} %{EVR} %{ARCH} %{SOURCERPM}\n"
    rows = {p: output("rpm", "-qf", "--qf", fields, p, check=False).split() for p in paths}
    return {path: Package("rpm", *row) for path, row in rows.items() if len(row) == 4}


def owners(paths: Iterable[Path]) -> dict[Path, Package]:
    """A file that no package owns is left out."""
    real = {path: path.resolve() for path in paths}
    found = (debian_owners if shutil.which("dpkg-query") else rpm_owners)(set(real.values()))
    return {path: found[target] for path, target in real.items() if target in found}
