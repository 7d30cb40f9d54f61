# SPDX-License-Identifier: Apache-2.0
"""The project that the agent's loop works on: a repository and its packages, from one seed."""

import base64
import hashlib
import io
import json
import random
import string
import tarfile
from pathlib import Path

from rig.machine import Machine

REGISTRY = "registry.npmjs.org"
FILES_A_PACKAGE = 25
COMMITS = 20

MAKEFILE = """CC = gcc
CFLAGS = -O2 -g
program: $(patsubst %.c,%.o,$(wildcard src/*.c))
\t$(CC) -o $@ $^
"""
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd"))
FUNCTION = """
long {name}(const char *text, long seed)
{{
\tfor (size_t i = 0; i < strlen(text); i++)
\t\tseed = text[i] % {a} ? seed * {b} + text[i] : seed ^ strtol(text + i, NULL, 10);
\treturn seed % {b} ? seed : printf("%s: %ld\\n", text, seed);
}}
"""


class Project:
    """`tarballs` has the registry's files by path, and `repositories` is for git's server."""

    def __init__(self, machine: Machine, scale: float) -> None:
        self.packages, self.units, self.notes, self.turns = (
            max(1, round(usual * scale)) for usual in (80, 6, 400, 100)
        )
        self._random = random.Random(1)
        self._words = [
            "".join(self._random.choices(string.ascii_lowercase, k=self._random.randint(2, 10)))
            for _ in range(2000)
        ]
        self.tarballs: dict[str, bytes] = {}
        self.repositories = machine.make_folder()
        self._commit(machine, self.repositories / "project")

    def _text(self) -> str:
        """Mostly small, with a long tail: 2 KB in the median, and 4 KB on average."""
        words = self._random.choices(self._words, k=int(self._random.lognormvariate(5.6, 1.2)) + 1)
        return "".join(f"// {' '.join(words[at : at + 12])}\n" for at in range(0, len(words), 12))

    def _publish(self, name: str) -> dict[str, str]:
        """Returns the package's entry in the lock file."""
        files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "index.js": ""}
        for number in range(FILES_A_PACKAGE - len(files)):
            files[f"{('lib', 'lib/parts', 'types')[number % 3]}/file{number}.js"] = self._text()
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        path = f"/{name}/-/{name}-1.0.0.tgz"
        self.tarballs[path] = packed.getvalue()
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        address = f"https://{REGISTRY}{path}"
        return {"version": "1.0.0", "resolved": address, "integrity": f"sha512-{digest}"}

    def _node_files(self) -> dict[str, str]:
        names = [f"package{number}" for number in range(self.packages)]
        manifest = {"name": "project", "dependencies": dict.fromkeys(names, "1.0.0")}
        locked = {"": manifest} | {f"node_modules/{name}": self._publish(name) for name in names}
        return {
            "package.json": json.dumps(manifest),
            "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked}),
            "index.js": "".join(f'require("{name}");\n' for name in names),
        }

    def _c_files(self) -> dict[str, str]:
        files = {"Makefile": MAKEFILE, "src/main.c": "int main(void) { return 0; }\n"}
        for unit in range(self.units):
            functions = (FUNCTION.format(name=f"f{unit}_{n}", a=n + 2, b=n + 31) for n in range(30))
            files[f"src/unit{unit}.c"] = HEADERS + "".join(functions)
        return files

    def _commit(self, machine: Machine, top: Path) -> None:
        notes = [f"notes/{number // 20}/{number}.txt" for number in range(self.notes)]
        files = self._node_files() | self._c_files() | {path: self._text() for path in notes}
        machine.run("git", "init", "--quiet", top).check()
        for _ in range(COMMITS):
            for path, text in files.items():
                machine.write(top / path, text)
            machine.sh(
                "git add .; git -c user.name=A -c user.email=a@example.com commit -qm A", top
            )
            files = {
                path: self._text() for path in self._random.sample(notes, len(notes) // 10 + 1)
            }
        # As on a forge, a clone is then sent from the pack as it lies.
        machine.sh("git repack -adbq", top)
