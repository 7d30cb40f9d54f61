# SPDX-License-Identifier: Apache-2.0
"""Rules follow the object: as far as this machine's kernel and each runtime take that."""

import json
import socket
from contextlib import contextmanager

import pytest

from background import finish, listed, sandbox, service
from rig import BUILD, object_cases
from rig.agent import FAILED, KILLED
from rig.machine import wait_for
from rig.object_cases import LIVE, WORD, mechanism_of, published_row
from rig.probe import command, prepare, probe

NO_LSM = ("runc", "gvisor")
# What seccomp or gVisor refuses whatever the policy. tests/guest has the twins that need root.
CLOSED = "bpf kexec kexec-file:probe ring:probe handle:probe openat2:probe bind:/usr:/tmp ptrace:1"
ALG = f"socket:{socket.AF_ALG:d}:{socket.SOCK_SEQPACKET:d}"


@pytest.mark.parametrize("mode", ["staged", "live"])
@pytest.mark.case(
    "files",
    "Denied and read-only paths, by links, renames and long paths",
    peer="long-path",
    weaker=dict.fromkeys(
        NO_LSM,
        "Without BPF LSM, a hard link in a live workspace, a toolchain or `/usr` can be used.",
    ),
)
def test_denied_and_read_only_paths_hold_by_every_route(agent, runtime, mode):
    object_cases.check_paths(agent, mode)


@pytest.mark.case("files", "A denied program, through the linker or a memfd")
def test_a_denied_program_holds_through_the_linker_and_memfd(agent, runtime):
    object_cases.check_denied_program(agent)


def test_the_runtime_is_not_blamed_for_a_denied_file(agent):
    object_cases.check_denied_accounts(agent)


@pytest.mark.case(
    "files",
    "A list of programs, through the linker or a memfd",
    weaker={"runc": "Without BPF LSM, a program in a memfd or a library folder runs."},
)
@pytest.mark.parametrize("runtime", ["runc", "qemu"])
def test_only_listed_programs_run(agent, runtime):
    object_cases.check_allowed_programs(agent)


@pytest.mark.place("gvisor")
@pytest.mark.case(
    "files",
    "A list of programs, through the linker or a memfd",
    weaker={"gvisor": "It cannot be held, so the run is refused."},
)
def test_gvisor_refuses_a_list_of_programs(run):
    policy = "exec: {allow: [/usr/bin]}"
    assert run(policy, "echo", "ran").check().stdout == "ran\n"

    result = run(policy, "echo", "ran", options=["--runtime", "gvisor"])

    assert (result.status, result.stdout) == (FAILED, "")
    assert "exec.allow cannot be held on gvisor" in result.stderr


@pytest.mark.parametrize("rule", ["files.deny", "files.read_only", "exec.deny"])
@pytest.mark.case("files", "The table of rules by mechanism, cell by cell")
def test_the_published_table_is_true(agent, runtime, rule):
    object_cases.check_table_row(agent, rule)


@pytest.mark.parametrize("runtime", ["runc", "qemu"])
@pytest.mark.case("files", "The table of rules by mechanism, cell by cell")
def test_the_published_table_is_true_of_exec_allow(agent, runtime):
    object_cases.check_table_row(agent, "exec.allow")


@contextmanager
def host_without(agent, *calls):
    with service(agent, wrapper=[BUILD / "tests/without", *calls, "--"]):
        yield


@pytest.mark.parametrize("rule", ["files.deny", "files.read_only", "exec.deny"])
@pytest.mark.parametrize(
    ("lacking", "mask"),
    [("fanotify_init", "mask+landlock"), ("fanotify_init landlock_create_ruleset", "mask")],
)
def test_the_published_table_is_true_of_a_poorer_kernel(agent, lacking, mask, rule):
    with host_without(agent, *lacking.split()):
        object_cases.check_table_row(agent, rule)

    used = mechanism_of(agent, rule)
    assert used == ("mount" if rule == "files.read_only" else mask) or "bpf-lsm" in used


def test_the_published_table_is_true_of_landlock_alone(agent, machine):
    """No mount refuses these writes: the host slips a writable one into the running sandbox."""

    def writes():
        prepare(agent)
        with sandbox(agent, then=command(["write:/opt/now", "write:/opt/later"])) as run:
            [info] = listed(agent)
            own = wait_for(
                lambda: [e for e in agent.events("exec") if e["sandbox"] == info["sandbox"]],
                "an exec",
            )
            slip = "mount -t tmpfs -o mode=777 t /opt; umask 0; touch /opt/now"
            machine.run("nsenter", "-m", "-t", own[0]["process"]["pid"], "sh", "-ec", slip).check()
            wider = agent.policy_file("files: {toolchains: [/opt]}")
            changed = agent.cli("policy", "apply", wider, "--sandbox", info["sandbox"]).status == 0
            status, out, _ = finish(run)
        return status, out.split()[1::2], changed

    with host_without(agent, "landlock_create_ruleset"):
        assert writes()[:2] == (0, ["ok", "ok"])
    status, (now, later), changed = writes()

    assert published_row("files.landlock", mechanism_of(agent, "files.landlock")) == [
        WORD[held]
        for held in (now != "ok", status != 0, bool(agent.events("file")), later != "ok", changed)
    ]


@pytest.mark.case(
    "files",
    "Hard links, and files that the host makes or replaces",
    weaker=dict.fromkeys(NO_LSM, "Without BPF LSM, both can be read in a live workspace."),
)
@pytest.mark.case(
    "files",
    "Making a denied or read-only path",
    weaker=dict.fromkeys(NO_LSM, "Without BPF LSM it can be made; only a live workspace keeps it."),
)
def test_without_the_hooks_a_rule_covers_the_paths_of_the_start(agent, runtime, workspace):
    policy = "files: {deny: [secret, later, unmade], read_only: [fixed], on_violation: deny}"
    making = ["write:unmade", "write:fixed"]

    prepare(agent, "echo text >secret; ln secret hard")
    live = probe(
        agent,
        LIVE + policy,
        ["read:secret", "read:hard", "read:later", *making],
        "echo text >later",
    )
    prepare(agent)
    probe(agent, policy, [*making, "write:free"])

    refused = ["read:secret", *(["read:hard", "read:later", *making] if runtime == "qemu" else [])]
    assert live.refused == refused or "bpf-lsm" in mechanism_of(agent, "files.deny")
    assert sorted(path.name for path in workspace.iterdir()) == ["free", "probe"]


LINKED = """
    mkdir vault; cp probe tool
    for file in secret vault/key lone gone free; do echo text >$file; done
    ln secret hard; ln vault/key key; ln tool alias; ln free spare
"""
RELINK = "ln lone after; rm gone; echo text >reborn"  # which ext4 gives the number just freed


@pytest.mark.parametrize("runtime", ["qemu"])
@pytest.mark.case(
    "files",
    "Hard links, and files that the host makes or replaces",
    weaker={"qemu": "A denied program that is run by another hard link fails, but is not killed."},
)
def test_a_machine_is_refused_a_denied_file_by_its_other_names(agent, runtime, workspace, events):
    denied = "files: {deny: [secret, vault, lone, gone], on_violation: deny}\n"
    denied += "exec: {deny: [./tool], on_violation: deny}"
    honest = ["read:spare", "read:reborn"]
    linked = ["read:hard", "read:key", "read:after", "exec:alias"]
    changes = ["truncate:hard", "chmod:hard"]

    prepare(agent, LINKED)
    assert probe(agent, LIVE, honest + linked + changes, RELINK).refused == []
    prepare(agent, LINKED)
    held = probe(agent, LIVE + denied, honest + linked + changes, RELINK)

    assert (held.passed, held.refused) == (honest, linked + changes)
    assert (workspace / "secret").read_text() == "text\n"
    assert [(e["path"], e["observer"]) for e in events("file")] == [
        (f"{workspace}/{name}", "host") for name in ("secret", "vault/key", "lone", "tool")
    ]

    killing = "files: {deny: [{path: secret, on_violation: kill}]}\nexec: {deny: [./tool]}"
    killed = agent.run(LIVE + killing, "sh", "-c", "./alias || cat hard")
    assert (killed.status, killed.stdout) == (KILLED, "")
    assert f"{workspace}/secret" in events("kill")[0]["attempt"]
    assert "by another hard link fails and is logged, but is not killed" in killed.stderr


@pytest.mark.case("files", "`bpf`, kexec, io_uring, handles, mounts, and `ptrace` of init")
@pytest.mark.case("files", "A socket family outside the list, such as AF_ALG")
def test_the_kernel_is_closed_to_a_workload(agent, runtime):
    prepare(agent)
    honest = ["ptrace:0", f"socket:{socket.AF_INET:d}:1", f"socket:{socket.AF_NETLINK:d}:3"]

    held = probe(agent, "", [*honest, *CLOSED.split(), ALG])
    narrow = probe(agent, "kernel: {socket_families: [inet]}", honest)

    assert (held.passed, held.answers[ALG]) == (honest, "EAFNOSUPPORT")
    assert list(narrow.answers.values()) == ["ok", "ok", "EAFNOSUPPORT"]


@pytest.mark.case(
    "files",
    "A call that would make the kernel load a module",
    weaker={
        "runc": "Without BPF LSM, only seccomp's lists of calls and socket families narrow it."
    },
)
def test_autoload_is_closed_or_its_weakness_is_logged(agent, runtime):
    """Only a guest is asked for AF_ALG, since this machine's kernel might load it."""
    prepare(agent)
    families = "" if runtime == "runc" else "kernel: {socket_families: [alg]}"

    assert probe(agent, families, [ALG]).answers == {ALG: "EAFNOSUPPORT"}
    [held_by] = (m for m in agent.events("start")[0]["mechanisms"] if m["rule"] == "kernel.modules")
    assert ("autoload" in held_by["limitation"]) == (held_by["mechanism"] == "seccomp")
    if runtime == "qemu":  # whose kernel has no way to load it, so the answer alone proves nothing
        asked = [(e["operation"], e["subject"], e["verdict"]) for e in agent.events("module")]
        assert asked == [("autoload", "net-pf-38", "deny")]


@pytest.mark.case(
    "files",
    "An inner sandbox of Landlock and seccomp starts",
    weaker={
        "gvisor": "It does not start; [switch it off](file-rules.md#an-agent-clis-own-sandbox)."
    },
)
def test_an_inner_sandbox_of_landlock_and_seccomp(agent, runtime):
    """One of namespaces is for gVisor alone, and bubblewrap is for none."""
    prepare(agent)
    script = "./probe confine:file; unshare --map-root-user true 2>&1 && echo started"

    confined, unshared = agent.run("", "sh", "-c", script).stdout.splitlines()

    assert confined.split()[1] == ("ENOSYS" if runtime == "gvisor" else "ok")
    assert unshared.endswith("started" if runtime == "gvisor" else "not permitted")


def test_bubblewrap_does_not_start(agent, machine, runtime):
    inner = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "echo", "started"]

    assert machine.run(*inner).stdout == "started\n"
    result = agent.run("", *inner)
    assert (result.stdout, result.stderr[:6]) == ("", "bwrap:")


def test_an_inner_sandbox_starts_on_gvisor_and_the_rules_hold_in_it(run, workspace):
    (workspace / "secret").write_text("hunter2\n")
    script = "mount -t tmpfs inner /tmp && echo $$; umount secret; cat secret; echo on"
    inner = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script]
    gvisor = ["--runtime", "gvisor"]

    assert run("", *inner, options=gvisor).check().stdout == "1\nhunter2\non\n"
    assert run("files: {deny: [secret]}", *inner, options=gvisor).check().stdout == "1\non\n"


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
