# SPDX-License-Identifier: Apache-2.0
"""`policy diff`, and what `policy check` says of a policy. Needs no root and no network."""

import json
from pathlib import Path

import pytest

from policy_command import SCHEMA, V1, answer, folder, policy, world  # noqa: F401

PIN = "sha256:" + "0" * 64
KEY = "credential: {env: K, secret: s}"


def allow(*rules, more=""):
    return f"egress: {{allow: [{', '.join('{' + rule + '}' for rule in rules)}]{more}}}\n"


def brokered(terms):
    return allow(f"name: a.example, broker: {{{terms}}}")


def git(entry):
    return brokered(f"{KEY}, git: [{{{entry}}}]")


def tool(keys):
    return brokered(f"mcp: {{tools: [{{name: t, pin: '{PIN}', effect: read, {keys}}}]}}")


A = "name: a.example"
PHASES = "phases: [setup, agent]\n"

# The narrower policy, the wider one, and the words for what lies between them.
STEPS = [
    ("", allow(A), "reach a.example on TCP port 443"),
    (allow(A), allow(f"{A}, ports: [443, 8443]"), "reach a.example on TCP port 8443"),
    (allow(A), allow(f"{A}, tls: false"), "or any other site at its addresses"),
    (allow("cidr: 192.0.2.0/25"), allow("cidr: 192.0.2.0/24"), "reach 192.0.2.0/24"),
    (allow(A), allow(f"{A}, stays_open: true"), "after its egress is narrowed"),
    (allow(f"{A}, upload: 1MiB"), allow(f"{A}, upload: 2MiB"), "more than 1MiB to a.example"),
    (allow(f"{A}, labels: untrusted"), allow(A), "no longer has its labels"),
    (
        allow("cidr: 192.0.2.0/24, labels: untrusted"),
        allow("cidr: 192.0.2.0/24", "cidr: 192.0.2.128/25, labels: untrusted"),
        "no longer has its labels: [untrusted] on 192.0.2.0/24",
    ),
    ("", allow(more=", on_violation: deny"), "without being killed"),
    (allow(A), allow(A, more=", on_violation: audit"), "every public address"),
    (allow(more=", on_violation: deny"), allow(more=", on_violation: ask"), "a person approves"),
    (brokered("requests: GET /a"), allow(A), "without the broker"),
    (brokered("requests: GET /a"), brokered("requests: GET /*"), "request GET /* at a.example"),
    (brokered("approve: GET /a"), brokered(""), "GET /a without approval"),
    (brokered("rate: 1/s"), brokered("rate: 2/s"), "more than 1 requests in 1s"),
    (brokered(""), brokered("svid: true"), "show its SVID"),
    (git("repository: o/r"), git("repository: 'o/*'"), "fetch o/*"),
    (git("repository: o/r"), git("repository: o/r, push: refs/heads/x"), "push to refs/heads/x"),
    (
        git("repository: o/r, approve: refs/heads/x"),
        git("repository: o/r, push: refs/heads/x"),
        "without approval",
    ),
    (tool("approve: true"), tool(""), "call the tool t without approval"),
    (tool("rate: 1/m"), tool("rate: 5/m"), "call the tool t more often"),
    (PHASES + allow(f"{A}, phases: setup"), PHASES + allow(A), "in the phase agent: reach"),
    (PHASES + allow(f"{A}, phases: setup"), allow(A), "in the phase agent: reach"),
    ("", "ingress: {publish: 3000}", "whoever connects to port 3000"),
    ("files: {deny: ~/.ssh}", "files: {deny: ~/.ssh/id}", "open ~/.ssh"),
    ("files: {deny: /a}", "files: {deny: /a, on_violation: deny}", "open /a without being killed"),
    ("files: {read_only: src}", "", "change src in the workspace"),
    ("", f"models: m@sha256:{'0' * 64}", "read the model m:latest@sha256:000"),
    ("", "files: {toolchains: ~/.cargo}", "read the host's ~/.cargo"),
    ("exec: {deny: /bin/nc}", "", "run /bin/nc"),
    ("exec: {allow: /bin/sh}", "exec: {allow: /bin}", "run /bin"),
    ("exec: {allow: /bin}", "", "run any program"),
    ("", "kernel: {privileged: true}", "the real root"),
    ("confidential: {platform: snp}", "", "where its host can read it"),
    ("confidential: {platform: snp, tcb: {snp: 2}}", "confidential: {platform: snp}", "evidence"),
    ("gpu: {count: 1}", "gpu: {count: 2}", "be lent 2 of the host's GPUs"),
    ("kernel: {socket_families: unix}", "", "families of sockets"),
    ("", "workspace: {mode: live}", "the host's folder directly"),
    ("limits: {memory: 1GiB}", "limits: {memory: 1536MiB}", "beyond 1GiB, up to 1536MiB"),
    ("limits: {time: 90m}", "", "run beyond 90m"),
    ("", "env: {pass: TOKEN}", "read the caller's $TOKEN"),
    ("trust: agent", "", "a weaker kind of sandbox"),
    ("require: bpf-lsm", "", "weaker mechanisms"),
    ("", "approvals: {timeout: 1h}", "beyond 5m, up to 1h"),
    ("detect: {mass_deletion: kill}", "detect: {mass_deletion: alert}", "detect.mass_deletion"),
    ("detect: {taint: {private: [a, b]}}", "detect: {taint: {private: a}}", "label private, b"),
    ("detect: {honeytokens: {env: K}}", "", "no honeytoken in the variable K"),
    ("", "permit: {any_public_name: true}", "any public name"),
    ("", "state: [{name: s, paths: ~/.s}]", "leave ~/.s to later runs"),
]


def diff(old, new, *options):
    Path("old.yaml").write_text(V1 + old)
    return policy("diff", "old.yaml", "-", *options, stdin=V1 + new)


@pytest.mark.parametrize(("narrow", "wide", "words"), STEPS, ids=[step[2] for step in STEPS])
def test_one_way_widens_and_the_other_narrows(narrow, wide, words):
    forth, back = diff(narrow, wide), diff(wide, narrow)

    assert (forth.returncode, back.returncode) == (1, 0), forth.stderr + back.stdout
    assert forth.stdout.startswith("Widens.") and "Narrows." not in forth.stdout
    assert back.stdout.startswith("Narrows.")
    assert words in forth.stdout and words in back.stdout


TIMED = "phases: [{name: setup, time: 5m}, agent]\n"
ASK, MARKED = ", on_violation: ask", f"{A}, broker: {{approve: POST /a}}"
NET, PROXY = "cidr: 192.0.2.0/24, ports: 3128", "cidr: 192.0.2.1, ports: 3128, proxy: true"
MILD = "on_violation: deny"


def only_in_setup(rule):
    return PHASES + allow(f"{rule}, phases: setup", f"{A}, phases: agent")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (allow(MARKED), only_in_setup(MARKED), "agent: reach a.example on TCP port 443, without"),
        (allow(f"{A}, upload: 1MiB"), only_in_setup(f"{A}, upload: 1MiB"), "agent: send more"),
        (allow(NET, PROXY), PHASES + allow(NET, f"{PROXY}, phases: setup"), "agent: ask the proxy"),
        (TIMED, "phases: [install, agent]", "of the phase setup beyond 5m"),
        ("", "phases: [{name: setup, run: make}, agent]", "another command first"),
        (allow(MARKED, more=ASK), allow(more=ASK), "without the broker, if a person"),
        (allow(f"{A}, upload: 1MiB", more=ASK), allow(more=ASK), "send more than 1MiB"),
        (allow(more=f"{ASK}, ignore: t.example"), allow(more=ASK), "reach t.example if a person"),
        ("files: {deny: /a}", f"files: {{deny: [/a, {{path: /a/b, {MILD}}}]}}", "open /a/b with"),
        ("files: {deny: /a/b}", f"files: {{deny: [/a/b, {{path: /a, {MILD}}}]}}", "open /a/b with"),
        ("exec: {deny: /bin/nc}", f"files: {{deny: /bin/nc, {MILD}}}", "run /bin/nc without"),
    ],
)
def test_a_widening_that_looks_like_a_narrowing_or_a_move(old, new, words):
    result = diff(old, new)

    assert (result.returncode, words in result.stdout) == (1, True), result.stdout + result.stderr
    assert diff(old, old).returncode == diff(new, new).returncode == 0


def test_no_section_of_a_policy_goes_uncompared():
    compared = {line.split(":")[0] for step in STEPS for line in "\n".join(step[:2]).split("\n")}

    assert set(SCHEMA["properties"]) - compared <= {"version", "name", "extends"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (allow(A), "name: renamed\n" + allow("name: A.Example, ports: 443"), "mean the same"),
        (allow("cidr: 10.0.0.0/8"), allow("cidr: 10.0.0.0/9", "cidr: 10.128.0.0/9"), "allow the"),
        ("", "egress: {ignore: t.example}", "a lookup of t.example now fails quietly"),
        ("", 'env: {set: {A: "\\e[2J"}}', "$A is now set to '\\x1b[2J'"),
    ],
)
def test_what_gives_nothing_passes(old, new, words):
    result = diff(old, new)

    assert (result.returncode, words in result.stdout) == (0, True), result.stdout + result.stderr


def test_a_diff_as_json_under_a_ceiling_and_of_a_bad_file():
    Path("ceiling.yaml").write_text(V1 + allow(A, "name: b.example"))
    new = allow("name: b.example", "name: c.example")

    found = json.loads(diff(allow(A), new, "--json", "--ceiling", "ceiling.yaml").stdout)

    assert [entry["text"] for entry in found["widens"]] == ["reach b.example on TCP port 443"]
    assert [(e["key"], e["file"], e["line"]) for e in found["narrows"]] == [
        ("egress.allow", "old.yaml", 2)
    ]
    assert diff("", "egress: [").returncode == 2


def test_the_worst_that_a_policy_permits():
    text = V1 + allow("name: github.com, upload: 1MiB", f"{A}, broker: {{{KEY}}}")
    text += "files: {deny: [.env, ~/.ssh], read_only: ci, toolchains: ~/go}\nenv: {pass: TOKEN}"
    text += "\nstate: [{name: tool, paths: ~/.tool, scope: user}]"

    found = answer("check", "-", stdin=text)

    said = {
        part: "\n".join(e["text"] for e in found[part]) for part in ("reads", "changes", "sends")
    }
    assert all(words in said["reads"] for words in ("except .env", "~/go", "variables TOKEN"))
    assert all(words in said["changes"] for words in ("not ci", "the credential for a.example"))
    assert "anyone can push to a repository of their own; 1MiB at most" in said["sends"]
    assert "later runs in any workspace find as 'tool'" in said["changes"]
    assert said["reads"].count("'tool'") == said["changes"].count("'tool'") == 1
    assert "through the broker, with the secret 's'" in said["sends"]
    assert "sends nothing" in policy("check", "-", stdin=V1).stdout


GITHUB, PACKAGES, MODEL = "name: github.com", "name: pypi.org", "name: api.openai.com"
TAINT = "detect: {taint: {private: data}}\n"


@pytest.mark.parametrize(
    ("warned", "mended", "words"),
    [
        (allow("cidr: 10.0.0.0/8", "cidr: 10.1.0.0/16"), allow("cidr: 10.1.0.0/16"), "is shadowed"),
        (allow(A, f"{A}, tls: false"), allow(A, f"{A}, tls: false, ports: 22"), "never checked"),
        (
            "files: {deny: [a, {path: a/b, on_violation: kill}]}",
            "files: {deny: [{path: a, on_violation: kill}]}",
            "a/b is shadowed by files.deny: a",
        ),
        (
            "exec: {allow: /bin/sh, deny: /bin}",
            "exec: {allow: /bin, deny: /bin/sh}",
            "by exec.deny",
        ),
        (allow(GITHUB), allow(f"{GITHUB}, broker: {{{KEY}}}"), "open channel (github.com)"),
        (allow(PACKAGES, MODEL), allow(MODEL), "untrusted input (pypi.org)"),
        (TAINT + allow(GITHUB), TAINT + allow(f"{GITHUB}, labels: untrusted"), "data (data in"),
        (
            TAINT + allow(f"{GITHUB}, labels: untrusted, stays_open: true"),
            TAINT + allow(f"{GITHUB}, labels: untrusted", f"{A}, stays_open: true"),
            "open channel (github.com)",
        ),
        (
            PHASES + allow(f"{PACKAGES}, phases: setup", f"{MODEL}, phases: agent"),
            PHASES + allow(f"{PACKAGES}, phases: agent", f"{MODEL}, phases: setup"),
            "in the phase agent",
        ),
    ],
)
def test_a_warning_and_its_cure(warned, mended, words):
    Path("w.yaml").write_text(V1 + warned)

    result = policy("check", "w.yaml")

    assert result.returncode == 0 and result.stderr.startswith("w.yaml:")
    assert "warning: " in result.stderr and words in result.stderr
    assert policy("check", "w.yaml", "--strict").returncode == 1
    assert answer("check", "-", "--strict", stdin=V1 + mended)["warnings"] == []
