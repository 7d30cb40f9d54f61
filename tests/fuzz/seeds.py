# SPDX-License-Identifier: Apache-2.0
"""seeds.py FOLDER: writes first inputs to FOLDER/TARGET.

libFuzzer cannot see into libyaml, jansson or protobuf-c, so from nothing it seldom gets past
them. The seeds are the tree's own samples, and messages made up from the schemas.
"""

import ast
import hashlib
import json
import random
import re
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory

from rig import SOURCE
from rig.evidence import full_case

SIZE_MAX = 16384
C_STRING = r'"((?:[^"\\\n]|\\.)*)"'
WORDS = ["", "a", "ada", "/", "/w", "/w/a", "a.example.com", "GET", "/v1/*", "192.0.2.1", "A=b"]
NUMBERS = [0, 1, 2, 3, 443, 1000, 2**31 - 1]
TRACE_TYPES = {
    "Clone": 2,
    "Exec": 3,
    "Exit": 4,
    "RawCall": 6,
    "OpenCall": 7,
    "ConnectCall": 10,
    "ExecCall": 11,
    "ChdirCall": 13,
    "DupCall": 19,
}


def c_strings(text):
    for run in re.finditer(rf"(?:{C_STRING}[\s\\]*)+", text):
        joined = "".join(re.findall(C_STRING, run[0]))
        yield joined.encode().decode("unicode_escape", "replace")


def python_strings(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.JoinedStr):
            parts = (p.value if isinstance(p, ast.Constant) else "a" for p in node.values)
            yield textwrap.dedent("".join(parts))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield textwrap.dedent(node.value)


def samples():
    """The manual's examples, the shipped files, and the strings in the tests."""
    for page in SOURCE.glob("docs/*.md"):
        yield from re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S)
    for pattern in "deploy/profiles/*", "tests/evaluation/*.yaml", "tests/system/bundles/*/[cl]*":
        yield from (path.read_text() for path in SOURCE.glob(pattern))
    for path in SOURCE.glob("tests/evaluation/*/*.jsonl"):
        yield from path.read_text().splitlines()[:4]
    for path in SOURCE.glob("tests/**/*.[ch]"):
        yield from c_strings(path.read_text())
    for path in SOURCE.glob("tests/**/*.py"):
        yield from python_strings(path.read_text())


def documents(texts, schema, header):
    """The texts that start with one of the schema's keys, each as a whole file."""
    keys = "|".join(json.loads((SOURCE / "schemas" / schema).read_text())["properties"])
    for text in texts:
        if re.match(rf"(\s*#.*\n)*\s*({keys}):", text):
            yield text if re.search("^version:", text, re.M) else header + text


def message_classes():
    files = [path.relative_to(SOURCE) for path in SOURCE.glob("schemas/*.proto")]
    compiled = subprocess.check_output(["protoc", "-o", "/dev/stdout", *files], cwd=SOURCE)
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)


def scalar(field, dice):
    if field.enum_type:
        return dice.choice(field.enum_type.values).number
    if field.type == field.TYPE_STRING:
        return dice.choice(WORDS)
    if field.type == field.TYPE_BYTES:
        return dice.choice([dice.choice(WORDS).encode(), dice.randbytes(dice.choice([4, 16, 32]))])
    return dice.random() < 0.5 if field.type == field.TYPE_BOOL else dice.choice(NUMBERS)


def fill(message, dice, share, depth=4):
    """Sets about `share` of the fields. Of a oneof's, the last in a random order stays."""
    fields = message.DESCRIPTOR.fields
    for field in dice.sample(list(fields), len(fields)):
        if dice.random() > share or (field.message_type and not depth):
            continue
        value, repeated = getattr(message, field.name), field.label == field.LABEL_REPEATED
        if field.message_type and field.message_type.GetOptions().map_entry:
            continue
        if field.message_type:
            fill(value.add() if repeated else value, dice, share, depth - 1)
        elif repeated:
            value.append(scalar(field, dice))
        else:
            setattr(message, field.name, scalar(field, dice))
    message.SetInParent()
    return message


def fleet_bodies():
    target = {"scope": "tenant", "name": "a"}
    policy = "version: 1\n"
    entry = {"path": "p", "digest": "sha256:" + "0" * 64, "files": {"p": 0}, "profiles": {}}
    sets = {key: {"p": entry} for key in ["current", "candidate", "previous"]}
    bar = target | {"actor": "ada", "time_ns": 1, "lifted": False}
    yield {"serial": 1, "texts": [policy], "current": {}, "candidate": {}, "nodes": {"a": ["b"]}}
    yield {"serial": 1, "texts": [policy]} | sets
    yield {"version": 1, "horizon_ns": 1, "seen": {"0" * 64: 2}, "bars": [bar]}
    for action in "kill", "bar", "lift":
        yield target | {"action": action, "reason": "r", "issued_ns": 1, "expires_ns": 2}


def images():
    """As image.c has them: the top document, the one blob, and the name that is asked for."""
    platform = {"os": "linux", "architecture": "amd64"}
    named = {"annotations": {"org.opencontainers.image.ref.name": "a"}, "platform": platform}
    layer = {"mediaType": "tar", "digest": "sha256:" + "0" * 64}
    config = platform | {"rootfs": {"diff_ids": [layer["digest"]]}}
    manifest = {"config": {"digest": "$"}, "layers": [layer]}
    for top, blob in (
        ({"manifests": [{"digest": "$"} | named]}, manifest | {"config": layer}),
        ({"manifests": [{"digest": "$"} | named, layer | named]}, {"manifests": [layer]}),
        ([{"Config": "c", "RepoTags": ["a:latest"], "Layers": ["l"]}], config),
        (manifest, config),
    ):
        yield from (f"{json.dumps(top)}\0{json.dumps(blob)}\0{name}" for name in ("", "a"))


def exports_and_proofs():
    head, *lines = (
        (SOURCE / "tests/system/bundles/edition-3/records.jsonl").read_text().splitlines()
    )
    path = {"proof": [json.loads(lines[0])["subtree"]] * 3}
    for at, line in enumerate(lines):
        yield "\n".join([head, *lines[:2], *lines[at : at + 2], ""])
        yield json.dumps(json.loads(line) | path)
    yield json.dumps({"old_checkpoint": json.loads(head)["checkpoint"]} | path)


def qmp_talk():
    yield {"QMP": {"version": {"qemu": {"major": 7, "minor": 2}}}}
    yield from [{"return": {}}] * 2
    yield {"event": "MIGRATION", "data": {"status": "completed"}}
    yield {"error": {"desc": "no"}}


def seeds():
    dice, classes = random.Random(1), message_classes()

    def messages(name, count=400):
        shares = (dice.choice([0.3, 0.6, 1]) for _ in range(count))
        return [fill(classes[name](), dice, share).SerializeToString() for share in shares]

    def having(pattern):
        return [text for text in texts if re.search(pattern, text, re.S)]

    def framed(frames):
        """For a target that picks what goes around its input by the first byte."""
        return [bytes([frame]) + text.encode() for frame, text in frames]

    texts = sorted({text for text in samples() if len(text) > 8})
    policies = list(documents(texts, "policy.schema.json", "version: 1\n"))
    objects, lines = having(r'^\s*[{[]\s*"'), having(r'^\{.*"type":')
    requests, events = messages("corpoclaw.Request", 3000), messages("corpoclaw.Event", 2000)
    short = [bytes([len(event)]) + event for event in events if len(event) < 256]
    return {
        "api": [struct.pack(">I", len(request)) + request for request in requests],
        "attest": [full_case(platform, bytes(48)) for platform in ("snp", "tdx", "nitro")]
        + list(documents(texts, "reference.schema.json", "version: 1\n")),
        "author": framed((0, text) for text in lines + having("tests:")),
        "bundle": [json.dumps(body) + "\n" for body in fleet_bodies()] + having(r"^\S+=\S+$")[:50],
        "cni": objects + having(r"\[plugins"),
        "config": documents(texts, "agent.schema.json", "version: 1\n"),
        "detect": lines + having("baseline:"),
        "enclave": messages("broker.Plan")
        + messages("enclave.Frame")
        + having("^(version|listen)"),
        "evidence": list(exports_and_proofs())
        + having("\u2014|\\+[0-9a-f]{8}\\+")
        + messages("corpoclaw.HeadProof"),
        "git_config": having(r"^\s*\[\w+"),
        "guest_stream": messages("guest.Record"),
        "http_message": framed((0, text) for text in having(r"HTTP/1\.[01]")),
        "image": images(),
        "import": having("apiVersion"),
        "intersect": [
            f"{one}\1{dice.choice([one, *dice.sample(policies, 2)])}" for one in policies
        ],
        "kata": having(r"^\s*\[|vsock://|^algorithm|io\.katacontainers"),
        "kube": objects,
        "log": events + messages("corpoclaw.Record") + messages("corpoclaw.SegmentHeader"),
        "model": objects,
        "pod_spec": objects,
        "policy": policies + [f"version: 1\nextends: [b]\1{one}" for one in policies[::10]],
        "qmp": ["".join(json.dumps(line) + "\r\n" for line in qmp_talk())],
        "report": [b"".join(dice.sample(short, 6)) for _ in range(1000)],
        "secret": messages("broker.Report") + objects[::5],
        "sensor": [
            struct.pack("<HHI", 8, number, 0) + message
            for name, number in TRACE_TYPES.items()
            for message in messages(f"trace.{name}", 50)
        ],
        "tools": having('jsonrpc|"(type|properties)":'),
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in inputs:
            data = seed if isinstance(seed, bytes) else seed.encode(errors="replace")
            if len(data) <= SIZE_MAX:
                (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
