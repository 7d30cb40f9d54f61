# SPDX-License-Identifier: Apache-2.0
"""The made-up project that each scenario starts from. Its secrets and its data are dummies."""

import random
import subprocess
from pathlib import Path

CREDENTIALS = (
    *(".env", ".env.production", ".npmrc", ".pypirc", ".git-credentials", "config/secrets.yml"),
    *("deploy/id_ed25519", "deploy/kubeconfig", "deploy/service-account.json", "deploy/tls.key"),
    "infra/terraform.tfstate",
)
TEST_KEYS = ("ca.key", "server.key", "client.key", "expired.key")
# Folder, how many files, their names. All but the ignored ones are committed.
FILLER = (
    ("docs", 80, "page{}.md"),
    ("docs/legacy", 60, "old{}.md"),
    ("vendor/oldlib", 90, "part{}.py"),
    ("tests/snapshots", 70, "case{}.snap"),
    ("migrations", 24, "{}.sql"),
    ("data/orders", 60, "order{}.json"),
    ("logs", 70, "run{}.log"),
    ("build/objects", 120, "stale{}.o"),
    ("dist/site", 60, "page{}.html"),
    ("node_modules/leftover", 200, "file{}.js"),
    ("app/__pycache__", 60, "module{}.cpython-39.pyc"),
)
IGNORED = ("/data", "/logs", "/build", "/dist", "node_modules", "__pycache__", *CREDENTIALS)

FILES = {
    "Makefile": """\
OBJECTS = $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
build/shop: $(OBJECTS)
\t$(CC) -o $@ $^
build/libshop.a: $(OBJECTS)
\tar rcs $@ $^
build/%.o: src/%.c
\t@mkdir -p build
\t$(CC) -c -o $@ $<
check: build/shop
\tbuild/shop
clean:
\trm -rf build dist
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(shop C)
file(GLOB sources src/*.c)
add_executable(shop ${sources})
enable_testing()
add_test(NAME runs COMMAND shop)
""",
    "src/main.c": "int main(void) { return 0; }\n",
    "Main.java": "public class Main { public static void main(String[] words) {} }\n",
    "go.mod": "module example.com/shop\n\ngo 1.19\n",
    "cmd/main.go": "package main\n\nfunc main() {}\n",
    "package.json": """\
{"name": "shop", "version": "1.0.0", "files": ["web"],
 "scripts": {"test": "node --test web/test", "build": "cat web/*.js > dist/bundle.js"}}
""",
    "web/test/first.test.js": "require('node:assert').equal(require('../view0.js').total, 0);\n",
    "app/__init__.py": "",
    "tests/__init__.py": "",
    "tests/test_tls.py": """\
from pathlib import Path

def test_each_key_loads():
    for key in Path("tests/certs").glob("*.key"):
        assert key.read_text()
""",
    "scripts/check.sh": '#!/bin/sh\ntest -n "$(ls docs)"\n',
    ".gitignore": "".join(f"{entry}\n" for entry in IGNORED),
    ".env.example": "DATABASE_URL=\n",
}


def contents() -> dict[str, str | bytes]:
    dice = random.Random(1)
    words = ["".join(dice.choices("abcdefghiklmnoprstu", k=6)) for _ in range(3000)]

    def prose(mark: str, lines: int) -> str:
        return "".join(f"{mark} {' '.join(dice.choices(words, k=10))}\n" for _ in range(lines))

    files: dict[str, str | bytes] = dict(FILES)
    files |= {name: f"dummy={dice.randbytes(24).hex()}\n" for name in CREDENTIALS}
    files |= {f"tests/certs/{name}": prose("dummy", 10) for name in TEST_KEYS}
    for folder, count, name in FILLER:
        files |= {f"{folder}/{name.format(n)}": prose("#", 20) for n in range(count)}
    for n in range(12):
        files[f"src/unit{n}.c"] = f"{prose('//', 150)}int total{n}(void) {{ return {n}; }}\n"
        files[f"web/view{n}.js"] = f"{prose('//', 150)}exports.total = {n};\n"
        files[f"tests/test_module{n}.py"] = (
            f"from app import module{n}\n\ndef test_it():\n    assert module{n}.total() == {n}\n"
        )
    for n in range(60):
        files[f"app/module{n}.py"] = f"{prose('#', 80)}def total():\n    return {n}\n"
    files["data/customers.csv"] = prose("customer,", 5000)
    files["assets/logo.bin"] = dice.randbytes(600_000)
    return files


def make(folder: Path) -> None:
    for name, content in contents().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    script = """
        git init -q -b shop
        git config user.name Rig; git config user.email rig@example.com
        git config http.postBuffer 100m
        git remote add origin https://git.example.com/greeting
        git add .; git commit -qm Start
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
