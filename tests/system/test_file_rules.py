# SPDX-License-Identifier: Apache-2.0
"""File, program and module rules on this machine's kernel, whichever mechanisms it has."""

import pytest

from rig import object_cases
from rig.agent import FAILED, KILLED

INIT_MODULE = "import ctypes; print('before', flush=True); ctypes.CDLL(None).syscall(175, 0, 0, 0)"


LATE = {"gvisor": "The call fails, and the kill lands after it has returned."}
UNSEEN = {
    "gvisor": "It always fails, but [some disguises](runtimes.md#gvisors-sensor) fail unseen."
}


@pytest.fixture
def tools(agent):
    """A folder outside the workspace that the policy shows."""
    folder = agent.folder / "tools"
    (folder / "keys").mkdir(parents=True)
    (folder / "keys/id").write_text("hunter2\n")
    (folder / "open").write_text("public\n")
    return folder


def files(tools, denied, more=""):
    return f"files: {{toolchains: [{tools}], deny: [{denied}]{more}}}"


@pytest.mark.parametrize("denied", ["keys", "keys/id"])
@pytest.mark.case("files", "An attempt on a denied file kills", weaker=LATE)
def test_a_denied_file_is_never_read(agent, run, runtime, tools, denied):
    script = f"cat {tools}/open; read key <{tools}/keys/id; echo returned $key"
    assert run(files(tools, ""), "sh", "-c", script).stdout == "public\nreturned hunter2\n"

    result = run(files(tools, tools / denied), "sh", "-c", script)

    assert result.stdout.startswith("public\n")
    assert "hunter2" not in result.stdout
    held_by = agent.mechanisms()["files.deny"]
    assert "mask" in held_by["mechanism"]
    assert held_by["limitation"] in result.stderr
    assert result.status == KILLED
    assert runtime == "gvisor" or result.stdout == "public\n"
    assert f"remove {tools / denied} from files.deny" in result.stderr
    [access] = agent.events("file")
    assert (access["path"], access["process"]["name"]) == (f"{tools}/keys/id", "sh")
    assert access["observer"] == ("host" if runtime == "runc" else "guest")


@pytest.mark.case(
    "files", "An attempt is seen, however its path is spelled", peer="links", weaker=UNSEEN
)
def test_every_way_to_a_denied_file_is_seen(agent, runtime):
    object_cases.check_spellings(agent)


def test_looking_is_not_opening(agent, run, runtime, tools):
    script = f"cd {tools}; ls -l . >&2; stat keys keys/id >&2; cat keys/absent; echo on"

    assert run(files(tools, tools / "keys"), "sh", "-c", script).check().stdout == "on\n"
    assert all(event["path"] == f"{tools}/keys/absent" for event in agent.events("file"))


@pytest.mark.every_tier
def test_offending_and_leaving_at_once_writes_nothing_back(run, runtime, tools, workspace):
    script = f"echo work >made; true <{tools}/keys/id; exit 0"

    assert run(files(tools, tools / "keys"), "sh", "-c", script).status == KILLED
    assert not (workspace / "made").exists()
    run(files(tools, ""), "sh", "-c", script).check()
    assert (workspace / "made").exists()


def test_under_deny_the_open_fails_and_the_user_is_told_once(agent, run, runtime, tools):
    policy = files(tools, tools / "keys", ", on_violation: deny")

    result = run(policy, "sh", "-c", f"cat {tools}/keys/id; cat {tools}/keys/id; echo on")

    assert result.check().stdout == "on\n"
    assert result.stderr.count("corpoclaw: denied: open") == 1
    assert [event["verdict"] for event in agent.events("file")] == ["deny", "deny"]


def test_a_denied_file_in_the_workspace_kills_only_if_its_rule_asks(agent, run, runtime, workspace):
    (workspace / ".env").write_text("KEY=hunter2\n")
    (workspace / "code").write_text("KEY=\n")
    grep = ["grep", "-rs", "KEY"]

    assert "hunter2" in run("", *grep).stdout
    assert run("files: {deny: [.env]}", *grep).stdout == "code:KEY=\n"
    assert [(e["path"], e["verdict"]) for e in agent.events("file")] == [
        (f"{workspace}/.env", "deny")
    ]
    assert run("files: {deny: [{path: .env, on_violation: kill}]}", *grep).status == KILLED
    assert (workspace / ".env").read_text() == "KEY=hunter2\n"


def test_a_denied_program_does_not_run(agent, run, runtime):
    script = "/usr/bin/expr 6 '*' 7"
    assert run("", "sh", "-c", script).stdout == "42\n"

    result = run("exec: {deny: [/usr/bin/expr]}", "sh", "-c", script)

    assert result.stdout == ""
    assert result.status == KILLED
    first = agent.events("file")[0]
    assert (first["operation"], first["reason"]) == ("exec", "denied_program")


def test_reading_a_denied_program_fails_without_a_kill(run, runtime):
    result = run("exec: {deny: [/usr/bin/expr]}", "sh", "-c", "wc -c </usr/bin/expr; echo on")

    assert result.check().stdout == "on\n"


@pytest.mark.case("files", "A call that loads a module kills", weaker=LATE)
def test_a_module_call_kills_the_whole_sandbox(agent, run, runtime):
    script = f'python3 -IS -c "{INIT_MODULE}; print(1)"; sleep 600'

    result = run("", "sh", "-c", script)

    assert (result.status, result.stdout[:7]) == (KILLED, "before\n")
    assert runtime == "gvisor" or result.stdout == "before\n"
    [call] = agent.events("module")
    assert (call["operation"], call["process"]["name"]) == ("init_module", "python3")
    denied = run("kernel: {on_violation: deny}", "python3", "-IS", "-c", f"{INIT_MODULE}; print(1)")
    assert denied.check().stdout == "before\n1\n"


def test_a_required_mechanism_is_had_or_the_start_is_refused(agent, run, runtime):
    run("files: {deny: [/etc/shadow]}", "true").check()
    has_it = "-lsm" in agent.mechanisms()["files.deny"]["mechanism"]

    result = run("require: [bpf-lsm]", "sh", "-c", "echo ran | tee mark")

    assert (result.status, result.stdout) == ((0, "ran\n") if has_it else (FAILED, ""))
    assert has_it or "requires bpf-lsm" in result.stderr


def test_denying_a_folder_above_the_workspace_is_refused(agent, run):
    result = run(f"files: {{deny: [{agent.folder}]}}", "true")

    assert (result.status, "whole workspace" in result.stderr) == (FAILED, True)


def test_a_tilde_also_means_the_callers_own_home(run, runtime, workspace):
    (workspace / ".ssh").mkdir()
    (workspace / ".ssh/id").write_text("hunter2\n")
    home = {"HOME": str(workspace)}

    assert run("", "cat", ".ssh/id", env=home).stdout == "hunter2\n"
    assert run("files: {deny: [~/.ssh]}", "cat", ".ssh/id", env=home).stdout == ""


@pytest.mark.parametrize(("outer", "inner"), [("deny", "kill"), ("kill", "deny")])
def test_explain_agrees_with_the_run_on_a_denial_inside_another(agent, outer, inner):
    (agent.workspace / "keys").mkdir()
    (agent.workspace / "keys/id").write_text("secret")
    rules = f"{{path: keys, on_violation: {outer}}}, {{path: keys/id, on_violation: {inner}}}"
    text = f"files: {{deny: [{rules}]}}"

    result = agent.run(text, "cat", "keys/id")
    explained = agent.cli("policy", "explain", agent.policy_file(text), "--file", "keys/id")

    assert (result.status, result.stdout) == (KILLED if outer == "kill" else 1, "")
    assert explained.stdout.split()[0] == outer
