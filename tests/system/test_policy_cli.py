# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw policy`, and the JSON Schema against it. Needs no root and no network."""

import json
import struct
from pathlib import Path

import jsonschema
import pytest
import yaml

from policy_command import EXAMPLE, SCHEMA, V1, answer, folder, policy, world  # noqa: F401
from rig import SOURCE

PROFILES = sorted((SOURCE / "deploy/profiles").glob("*.yaml"))


def digest(path, stdin=""):
    return answer("check", path, stdin=stdin)["digest"]


@pytest.mark.parametrize(
    "contents",
    [
        EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        json.dumps(yaml.safe_load(EXAMPLE), indent="\t").encode(),
        yaml.safe_dump(yaml.safe_load(EXAMPLE), default_flow_style=True).encode(),
    ],
    ids=["bom-crlf", "utf-16", "json", "flow"],
)
def test_other_encodings_have_the_same_digest(contents):
    Path("other.yaml").write_bytes(contents)
    assert digest("other.yaml") == digest("p.yaml")


@pytest.mark.parametrize("path", ["-", "/dev/stdin", "/dev/fd/0"])
def test_a_pipe_extends_files_in_the_current_folder(path):
    assert digest(path, stdin=V1 + "extends: p.yaml") == digest("p.yaml")


def test_a_profile_is_its_file():
    assert digest("--profile=claude-code") == digest(SOURCE / "deploy/profiles/claude-code.yaml")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (V1 + "name: a\0b", "bad.yaml:2:8: a NUL"),
        (V1 + "extends: claude", "bad.yaml:2:10: unknown profile 'claude'; the profiles are "),
        (V1 + "extends: claud-code", "did you mean 'claude-code'?"),
        (V1 + '"\\e[2J\\nforged": 1', "unknown key '\\x1b[2J forged'"),
        (V1 + "#" * (32 << 20), "bad.yaml:1:1: too large"),
    ],
    ids=["nul", "profile", "misspelt-profile", "escape", "size"],
)
def test_an_invalid_policy_fails_with_its_place(contents, message):
    Path("bad.yaml").write_text(contents)
    result = policy("check", "bad.yaml", "--json")
    assert result.returncode == 1
    assert message in result.stderr
    assert json.loads(result.stdout)["error"].startswith("bad.yaml:")
    assert policy("compile", "bad.yaml").returncode == 2
    assert not Path("policy.image").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "one policy file"),
        ("check p.yaml p.yaml", "one policy file"),
        ("check absent.yaml", "cannot read absent.yaml: No such file"),
        ("check .", "Is a directory"),
        ("compile p.yaml -o ./p.yaml", "the policy itself"),
        ("compile p.yaml -o absent/out", "cannot write absent/out"),
        ("explain p.yaml", "say what to explain"),
        ("explain p.yaml --name a --file b", "does not go with"),
        ("explain p.yaml --name a --write", "go with --file"),
        ("explain p.yaml --name a --port 70000", "--port takes"),
        ("explain p.yaml --name 192.0.2.1", "use --ip"),
        ("explain p.yaml --name https://a.example/", "only the host"),
        ("explain p.yaml --ip 192.0.2.0/24", "--ip takes"),
    ],
)
def test_bad_usage(arguments, message):
    result = policy(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert Path("p.yaml").read_text() == EXAMPLE


@pytest.mark.parametrize(
    ("question", "verdict", "rule"),
    [
        ("--name API.example.com.", "allow", "{name: api.example.com, ports: [443]} (p.yaml:8)"),
        ("--name api.example.com --port 80", "kill", "no rule matches"),
        ("--name x.api.example.com", "kill", "no rule matches"),
        ("--name api.example.com --ip 203.0.113.1", "allow", "api.example.com"),
        ("--name api.example.com --ip 10.0.0.1", "kill", "no rule matches"),
        ("--name api.example.com --protocol udp", "deny", "QUIC"),
        ("--name git.example.com --port 8443", "allow", "192.0.2.0/28"),
        ("--name git.example.com --ip 192.0.2.16", "kill", "no rule matches"),
        ("--name ssh.example.com --port 22", "allow", "tls: false"),
        ("--name api.anthropic.com", "allow", "claude-code.yaml"),
        ("--name telemetry.example.com", "deny", "egress.ignore"),
        ("--ip 198.51.100.7 --port 22", "allow", "198.51.100.7/32"),
        ("--ip 198.51.100.7", "kill", "no rule matches"),
        ("--ip 192.0.2.1", "kill", "no rule matches"),
        ("--ip ::1", "kill", "no rule can allow"),
        ("--file ~/.ssh/id_ed25519", "kill", "files.deny: ~/.ssh"),
        ("--file ../.ssh", "kill", "files.deny: ~/.ssh"),
        ("--file keys/id_ed25519", "kill", "files.deny: ~/.ssh"),
        ("--file ~/.ssh2", "allow", "no rule matches"),
        ("--file src/../.env", "deny", "files.deny: .env"),
        ("--file ~/.env --workspace ..", "deny", "files.deny: .env"),
        ("--file .git/hooks/pre-push", "allow", "no rule matches"),
        ("--file .git/hooks/pre-push --write", "deny", "files.read_only"),
        ("--file /usr/bin/nc --exec", "kill", "exec.deny"),
        ("--file /usr/bin/env --exec", "allow", "no rule matches"),
    ],
)
def test_explain(question, verdict, rule):
    Path("../.ssh").mkdir()
    Path("keys").symlink_to("../.ssh")
    found = answer("explain", "p.yaml", *question.split())
    assert found["verdict"] == verdict
    assert rule in found["rule"]
    assert policy("explain", "p.yaml", *question.split()).stdout.startswith(verdict + "\n")


def test_explain_marks_what_audit_passes():
    found = answer("explain", "-", "--name", "a.test", stdin=V1 + "egress: {on_violation: audit}")
    assert (found["verdict"], found["audit"]) == ("allow", True)
    assert found["suggestion"] == "- name: a.test"


def test_the_image_is_as_documented():
    summary = answer("compile", "p.yaml", "-o", "out")
    image = Path("out").read_bytes()
    magic, version, start, raw_digest, targets, names = struct.unpack_from("=8sII32s16xII", image)
    assert (magic, version, start) == (b"CCPOLICY", 1, 72)
    assert "sha256:" + raw_digest.hex() == summary["digest"] == digest("p.yaml")
    assert (targets, names) == (summary["targets"], summary["names"])
    assert len(image) == start + 36 * targets + 260 * names == summary["bytes"]
    assert image[start + 36 * targets :].startswith(b"api.anthropic.com\0")


def test_a_hundred_thousand_rules():
    rules = (f"  - name: h{i}.example\n  - cidr: 10.0.{i >> 8}.{i & 255}\n" for i in range(50_000))
    Path("big.yaml").write_text(V1 + "egress:\n allow:\n" + "".join(rules))
    summary = answer("compile", "big.yaml")
    assert [summary[key] for key in ("egress_rules", "targets", "names")] == [100000, 50000, 50000]
    assert answer("explain", "big.yaml", "--name", "h49999.example")["line"] == 100_002
    assert answer("explain", "big.yaml", "--name", "h50000.example")["verdict"] == "kill"


def allow(rule):
    return f"egress: {{allow: [{{{rule}}}]}}"


CREDENTIAL = "credential: {env: KEY, header: X-Key, from_file: /secret}"
GOOD = [
    "egress:",
    "extends: offline",
    "require: [bpf-lsm, landlock]",
    "workspace: {mode: live}",
    "kernel: {privileged: true}",
    "gpu: {count: 2}",
    "confidential: {platform: snp, tcb: {snp: 22}, require_collateral: true}",
    allow("name: API.Example.com., ports: ['443', 8000-8100, 65535]"),
    allow("name: a.example, ports: 123, protocol: udp, tls: false"),
    allow("name: xn--bcher-kva.example, cidr: 10.0.0.0/8"),
    allow("cidr: 192.0.2.1, protocol: udp"),
    allow("cidr: '2001:db8::/32', tls: false"),
    allow(f"name: a.example, broker: {{{CREDENTIAL}}}"),
    allow("name: a.example, stays_open: true, upload: 10MiB"),
    allow("cidr: 10.0.0.0/8, upload: {limit: 512, response: narrow}"),
    f"models: [{{name: 'a/m:1', digest: 'sha256:{'0' * 64}'}}, 'm@sha256:{'1' * 64}']",
    "files: {deny: [~, {path: .env, on_violation: kill}], toolchains: [~/.cargo, /opt/go]}",
    "exec: {allow: [/usr/bin, ./]}",
    "exec: {deny: [./tool], on_violation: deny}",
    "kernel: {on_violation: deny, socket_families: [unix, vsock]}",
    "limits: {cpus: 500m, memory: 4G, disk: 1.5 Ti, pids: '64', time: 1h30m}",
    "env: {pass: TERM, set: {CI: true, JOBS: 2, EMPTY: ''}}",
]
BAD = [
    "egres: {}",
    "egress: [a.example]",
    "egress: {allow: [a.example]}",
    "egress: {ignore: ['*.example']}",
    "egress: {on_violation: warn}",
    "trust: full",
    "require: [selinux]",
    "workspace: {mode: shared}",
    *(allow(f"name: '{name}'") for name in ["*.a", "https://a", "a:443", "192.0.2.1", "ü.a", ""]),
    *(allow(f"cidr: '{cidr}'") for cidr in ["a.example", "10.0.0.0/33", "10.0.0.256", "::/129"]),
    *(allow(f"name: a, ports: [{port}]") for port in ["", "0", "65536", "'65536'", "https"]),
    allow("ports: [22]"),
    allow("name: a, port: 22"),
    allow("name: a, protocol: udp"),
    allow("name: a, protocol: icmp"),
    allow("cidr: 10.0.0.0/8, tls: true"),
    allow("name: a, broker: {credential: {env: KEY}}"),
    allow("name: a, upload: {response: alert}"),
    allow("name: a, ports: [3128], proxy: true, stays_open: true"),
    allow(f"cidr: 10.0.0.0/8, broker: {{{CREDENTIAL}}}"),
    allow(f"name: a, tls: false, broker: {{{CREDENTIAL}}}"),
    allow(f"name: a, broker: {{{CREDENTIAL}, requests: [/v1]}}"),
    *(f"files: {{deny: [{path}]}}" for path in ["'*.pem'", "$HOME", "~u", "{on_violation: kill}"]),
    "files: {toolchains: [tools]}",
    "models: [{name: m}]",
    "models: [m]",
    "exec: {deny: [nc]}",
    "exec: {allow: [nc]}",
    "exec: {allow: []}",
    "kernel: {modules: allow}",
    "kernel: {socket_families: [ipv4]}",
    *(f"limits: {{{limit}}}" for limit in ["cpus: 0", "memory: 512", "disk: 4X", "time: 60"]),
    "env: {pass: ['AWS_*']}",
    "env: {set: {A: [b]}}",
]


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        pytest.param(EXAMPLE, True, id="example"),
        *(pytest.param(path.read_text(), True, id=path.name) for path in PROFILES),
        *((V1 + text, True) for text in GOOD),
        *((V1 + text, False) for text in BAD),
        ("name: a", False),
        (V1 + "egress: {allow: {name: a, ports: 3128, proxy: true}}", True),
        (V1 + "egress: {allow: {name: a, proxy: true}}", False),
        (V1 + "egress: {allow: {name: a, ports: 3128, proxy: true, tls: true}}", False),
        (V1 + "ingress: {publish: [3000, {port: 80, host_port: 8080, address: '::1'}]}", True),
        (V1 + "ingress: {publish: [{host_port: 8080}]}", False),
        (V1 + "ingress: {publish: [3000-3010]}", False),
        ("version: 2", False),
    ],
)
def test_the_schema_agrees_with_the_compiler(text, valid):
    assert jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text)) == valid
    assert policy("check", "-", stdin=text).returncode == (0 if valid else 1)


def sections(schema, wrap):
    """Each mapping that the schema describes, with a function that puts a value in its place."""
    yield schema, wrap
    for key, inner in schema["properties"].items():
        if "properties" in inner:
            yield from sections(inner, lambda value, key=key: wrap({key: value}))


def test_the_schema_has_the_compilers_keys():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    rule, broker = SCHEMA["definitions"]["rule"], SCHEMA["definitions"]["broker"]
    for schema, wrap in [
        *sections(SCHEMA, lambda value: value),
        *sections(rule, lambda value: {"egress": {"allow": value}}),
        *sections(broker, lambda value: {"egress": {"allow": {"name": "a", "broker": value}}}),
    ]:
        text = json.dumps({"version": 1, **wrap({"qqqqqqqq": 1})})
        listed = policy("check", "-", stdin=text).stderr.split("it takes: ")[1]
        assert set(listed.strip().split(", ")) == set(schema["properties"])


def test_privilege_from_an_extended_file_is_pointed_out():
    Path("root.yaml").write_text(V1 + "kernel:\n  privileged: true\n")
    Path("a.yaml").write_text(V1 + "extends: [root.yaml]\n")
    Path("b.yaml").write_text(V1 + "extends: [root.yaml]\nkernel: {privileged: false}\n")

    assert "root.yaml:3:15: note:" in policy("check", "a.yaml").stderr
    assert answer("check", "a.yaml")["privileged"]
    assert not answer("check", "b.yaml")["privileged"]
    assert digest("a.yaml") != digest("b.yaml") == digest("-", stdin=V1)
