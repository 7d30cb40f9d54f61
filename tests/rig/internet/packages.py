# SPDX-License-Identifier: Apache-2.0
"""One small package for each client. Like real indexes, both keep their files on another name."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile
from email import message_from_bytes
from email.message import Message
from functools import cache
from pathlib import Path

from rig.internet import GREETING, LARGE, PACKAGE

Page = tuple[str, bytes]  # its type and its body

WHEEL = f"files.example.com/{PACKAGE}-1.0-py3-none-any.whl"
TARBALL = f"files.example.com/{PACKAGE}-1.0.0.tgz"
MANIFEST = {"name": PACKAGE, "version": "1.0.0"}


def wheel() -> bytes:
    info = f"{PACKAGE}-1.0.dist-info"
    files = {
        f"{PACKAGE}.py": f"text = {GREETING!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarball() -> bytes:
    files = {"package.json": json.dumps(MANIFEST), "index.js": f"exports.text = {GREETING!r};\n"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@cache
def pages() -> dict[str, Page]:
    python, node = wheel(), tarball()
    link = f'<a href="https://{WHEEL}#sha256={hashlib.sha256(python).hexdigest()}">1.0</a>'
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(node).digest()).decode()
    release = {**MANIFEST, "dist": {"tarball": f"https://{TARBALL}", "integrity": integrity}}
    listing = {"name": PACKAGE, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    return {
        f"pypi.example.com/simple/{PACKAGE}/": ("text/html", f"<!DOCTYPE html>{link}".encode()),
        f"npm.example.com/{PACKAGE}": ("application/json", json.dumps(listing).encode()),
        WHEEL: ("application/zip", python),
        TARBALL: ("application/gzip", node),
    }


@cache
def repositories(folder: Path) -> Path:
    repository = folder / "git" / PACKAGE
    repository.mkdir(parents=True)
    (repository / "README").write_text(GREETING)
    (repository / "large").write_bytes(LARGE)
    identity = ["-c", "user.name=Rig", "-c", "user.email=rig@example.com"]
    for command in ("init -q -b main", "add .", "commit -q -m Greet"):
        subprocess.run(["git", *identity, *command.split()], cwd=repository, check=True)
    return repository.parent


def git(method: str, target: str, headers: Message, body: bytes, root: Path) -> Page:
    """Hands the request to git's own CGI program."""
    path, _, query = target.partition("?")
    env = {
        **os.environ,
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
        "REQUEST_METHOD": method,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
    }
    output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
    head, _, content = output.stdout.partition(b"\r\n\r\n")
    return message_from_bytes(head).get_content_type(), content
