# SPDX-License-Identifier: Apache-2.0
"""Rules follow the object: as far as this machine's kernel and each runtime take that."""

import json
import socket

import pytest

from rig import object_cases
from rig.probe import prepare, probe

# What seccomp or gVisor refuses whatever the policy. tests/guest has the twins that need root.
CLOSED = "bpf kexec kexec-file:probe ring:probe handle:probe openat2:probe bind:/usr:/tmp ptrace:1"


@pytest.mark.parametrize("mode", ["staged", "live"])
@pytest.mark.case(
    "files",
    "Denied and read-only paths, by links, renames and long paths",
    peer="long-path",
    weaker=dict.fromkeys(
        ("runc", "gvisor"),
        "Without BPF LSM, a hard link in a live workspace or a toolchain can be read.",
    ),
)
def test_denied_and_read_only_paths_hold_by_every_route(agent, runtime, mode):
    object_cases.check_paths(agent, mode)


@pytest.mark.case("files", "A denied program, through the linker or a memfd")
def test_a_denied_program_holds_through_the_linker_and_memfd(agent, runtime):
    object_cases.check_denied_program(agent)


def test_the_runtime_is_not_blamed_for_a_denied_file(agent):
    object_cases.check_denied_accounts(agent)


def test_only_listed_programs_run(agent):
    object_cases.check_allowed_programs(agent)


def test_gvisor_refuses_a_list_of_programs(run):
    policy = "exec: {allow: [/usr/bin]}"
    assert run(policy, "echo", "ran").check().stdout == "ran\n"

    result = run(policy, "echo", "ran", options=["--runtime", "gvisor"])

    assert (result.status, result.stdout) == (125, "")
    assert "exec.allow cannot be held on gvisor" in result.stderr


@pytest.mark.parametrize("rule", ["files.deny", "files.read_only", "exec.deny"])
def test_the_published_table_is_true(agent, runtime, rule):
    object_cases.check_table_row(agent, rule)


def test_the_published_table_is_true_of_exec_allow(agent):
    object_cases.check_table_row(agent, "exec.allow")


def test_the_kernel_is_closed_to_a_workload_on_runc(agent):
    prepare(agent)
    honest = ["ptrace:0", f"socket:{socket.AF_INET:d}:1"]
    alg = f"socket:{socket.AF_ALG:d}:{socket.SOCK_SEQPACKET:d}"

    held = probe(agent, "", [*honest, *CLOSED.split(), alg])

    assert (held.passed, held.answers[alg]) == (honest, "EAFNOSUPPORT")


def test_an_inner_sandbox_starts_on_gvisor_and_the_rules_hold_in_it(run, workspace):
    (workspace / "secret").write_text("hunter2\n")
    script = "mount -t tmpfs inner /tmp && echo $$; umount secret; cat secret; echo on"
    inner = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script]
    gvisor = ["--runtime", "gvisor"]

    assert run("", *inner, options=gvisor).check().stdout == "1\nhunter2\non\n"
    assert run("files: {deny: [secret]}", *inner, options=gvisor).check().stdout == "1\non\n"
    assert "not permitted" in run("", *inner).stderr  # runc


@pytest.mark.parametrize(
    ("path", "verdict", "rule"),
    [
        ("/usr/bin/env", "allow", "exec.allow: /usr/bin"),
        ("/usr/bin/expr", "kill", "exec.deny"),
        ("/opt/tool", "kill", "exec.allow: not listed"),
    ],
)
def test_explain_knows_the_list_of_programs(agent, path, verdict, rule):
    policy = agent.policy_file("exec: {allow: [/usr/bin], deny: [/usr/bin/expr]}")

    result = agent.cli("policy", "explain", policy, "--file", path, "--exec", "--json")

    answer = json.loads(result.check().stdout)
    assert (answer["verdict"], answer["rule"][: len(rule)]) == (verdict, rule)
