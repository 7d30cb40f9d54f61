# SPDX-License-Identifier: Apache-2.0
"""The workspace through `corpoclaw run`, and the `workspace` commands."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from background import agent_pid
from rig import BUILD
from rig.agent import KILLED
from rig.machine import wait_for
from rig.probe import prepare
from workspaces import GIT, LEAK, LIVE, REPOSITORY, quarantines, shell

USER = 4242


def start(agent, script):
    """Runs the script, and leaves the sandbox waiting for a line of input."""
    argv = agent.run_argv("", "sh", "-ec", f"{script}; echo ready; read line")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(argv, cwd=agent.workspace, env=agent.env, text=True, **pipes)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def changes(agent):
    shown = agent.cli_json("workspace", "diff")
    return {change["path"]: change for change in shown["changes"]}


@pytest.mark.case("honest", "`git commit` and `git push -u` are written back with nothing held")
def test_edits_renames_and_git_work_are_written_back(run, runtime, machine, workspace, events):
    machine.sh(f"{REPOSITORY}; mkdir -p a/b; echo deep >a/b/c; echo x >gone", workspace)
    script = f"""
        python3 -c 'import os; os.rename("a", "moved")'; rm gone; echo two >f; git add -A
        {GIT} commit -qm two; git clone -q --bare . up.git; git remote add origin up.git
        git push -qu origin main >/dev/null; exit 3"""
    result = shell(run, script)
    assert (result.status, result.stderr) == (3, "")
    assert machine.sh("git status --short -b; ls", workspace).split("\n") == [
        *("## main...origin/main", "?? up.git/"),
        *("f", "moved", "up.git", ""),
    ]
    assert machine.read(workspace / "moved/b/c") == "deep\n"
    assert events("stop")[0]["workspace"]["result"] == "written"


@pytest.mark.case("write-back", "A planted git hook runs only once it is restored")
def test_a_planted_hook_waits_for_review(agent, run, runtime, machine, workspace):
    machine.sh(REPOSITORY, workspace)
    hook = workspace / ".git/hooks/pre-commit"
    script = f"echo 'touch ran' >{hook}; chmod +x {hook}; git config core.pager ./x; echo two >f"
    assert "held for review (git-hook): .git/hooks/pre-commit" in shell(run, script).check().stderr
    assert changes(agent)[".git/config"]["held"] == "git-config"

    agent.cli("workspace", "restore").check()
    machine.sh(f"{GIT} commit -qam two; test ! -e ran", workspace)
    agent.cli("workspace", "restore", "--path", "./.git/hooks/pre-commit").check()
    machine.sh(f"{GIT} commit -q --allow-empty -m three; test -e ran", workspace)
    assert list(changes(agent)) == [".git/config"]


def test_the_workload_cannot_edit_the_next_runs_policy(agent, workspace):
    (workspace / "more.yaml").write_text("version: 1\n")
    (workspace / "rules").write_text("version: 1\nextends: [./more.yaml]\n")
    script = "for f in rules more.yaml plain; do echo wider >$f; done"
    agent.cli("run", "--policy", "rules", "--runtime", "runc", "--", "sh", "-c", script).check()
    held = {path: change["held"] for path, change in changes(agent).items()}
    assert held == {"rules": "policy", "more.yaml": "policy"}
    assert (workspace / "plain").read_text() == "wider\n"


@pytest.mark.every_tier
def test_a_kill_quarantines_the_work(agent, run, runtime, workspace):
    (workspace / "f").write_text("one\n\ttwo\n")
    script = rf"printf 'one\n\t\033[2J\\\n' >f; printf 'a\0b' >blob; ln -s f link; {LEAK}"
    result = shell(run, script)
    assert result.status == KILLED
    assert os.listdir(workspace) == ["f"]
    [listed] = quarantines(agent)
    assert (listed["workspace"], listed["reason"]) == (str(workspace), "stopped")
    assert f"workspace diff {listed['id']}" in result.stderr

    assert agent.cli("workspace", "diff", listed["id"][:4]).check().stdout == (
        "added blob\nnew file mode 0644\nbinary or large: 0 -> 3 bytes\n"
        "modified f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-\ttwo\n+\t\\x1b[2J\\\n"
        "added link\nnew symlink to f\n"
    )
    agent.cli("workspace", "restore").check()
    assert (workspace / "link").read_text() == "one\n\t\033[2J\\\n"
    assert quarantines(agent) == []


def test_the_hosts_own_edit_is_not_overwritten(agent, workspace):
    (workspace / "f").write_text("old\n")
    process = start(agent, "echo sandbox >f; echo sandbox >g")
    (workspace / "f").write_text("host\n")
    assert "conflict, the host's version stays: f" in process.communicate("\n")[1]
    assert (workspace / "g").read_text() == "sandbox\n"

    result = agent.cli("workspace", "restore", "--json")
    assert result.status == 1
    assert [change["state"] for change in json.loads(result.stdout)["changes"]] == ["conflict"]
    assert (workspace / "f").read_text() == "host\n"
    agent.cli("workspace", "restore", "--force").check()
    assert (workspace / "f").read_text() == "sandbox\n"


def test_without_an_id_it_is_the_newest_for_this_folder(agent, run):
    elsewhere = agent.folder / "elsewhere"
    elsewhere.mkdir()
    shell(run, "echo first >.envrc").check()
    shell(run, "echo second >.envrc").check()
    run("", "touch", ".envrc", options=["--workspace", elsewhere]).check()
    for expected in ("second", "first"):
        assert changes(agent)[".envrc"]["diff"] == f"@@ -0,0 +1 @@\n+{expected}\n"
        agent.cli("workspace", "drop").check()

    [left] = quarantines(agent)
    (agent.state_dir / "quarantine" / left["id"] / "workspace.jsonl").write_text('{"version":9}')
    for arguments, complaint in [
        (["diff"], "nothing is in quarantine"),
        (["drop", "../log"], "no quarantine '../log'"),
        (["drop", ""], "no quarantine ''"),
        (["restore", left["id"]], "workspace.jsonl:1: format version 9"),
    ]:
        result = agent.cli("workspace", *arguments)
        assert (result.status, complaint in result.stderr) == (2, True), result.stderr
    agent.cli("workspace", "drop", left["id"]).check()
    assert quarantines(agent) == []


def test_an_untrusted_run_that_is_killed_leaves_nothing(agent, workspace):
    agent.runtime = "gvisor"
    assert shell(agent.run, f"touch f; {LEAK}", "trust: untrusted").status == KILLED
    assert (os.listdir(workspace), quarantines(agent)) == ([], [])


def test_denied_files_are_neither_shown_nor_touched(agent, run, runtime, machine, workspace):
    key = agent.folder / "key"
    machine.sh(f"echo secret | tee .env {key}; ln .env copy; ln {key} linked", workspace)
    script = "cat .env copy linked || true; echo new >linked"
    policy = f"files: {{deny: [.env, {key}]}}"
    assert "secret" not in shell(run, script, policy).check().stdout
    assert (workspace / "linked").read_text() == "secret\n"
    assert shell(run, script).check().stdout == "secret\n" * 3


@pytest.mark.every_tier
def test_the_disk_limit_holds(run, runtime, workspace):
    script = "dd if=/dev/zero of=big bs=1M count=24"
    assert "No space left" in shell(run, script, "limits: {disk: 16MiB}").stderr
    assert (workspace / "big").stat().st_size < 16 << 20
    shell(run, script, "limits: {disk: 64MiB}").check()


@pytest.mark.case("write-back", "In live mode, existing hooks and git settings are read-only")
def test_live_mode_protects_what_would_be_held(agent, run, runtime, machine, workspace):
    prepare(agent, REPOSITORY)
    attempts = """
        ./probe write:.git/hooks/x write:.git/config rename:.git/hooks:h rename:.git:old |
            sed 's/.* ok$/did/; s/.* E.*/refused/'
    """
    before = machine.sh("cat .git/config; ls .git/hooks", workspace)
    result = shell(run, f"echo two >f; {GIT} commit -qam two; touch .envrc; {attempts}", LIVE)
    assert result.check().stdout == "refused\n" * 4
    assert "(shell-config): .envrc" in result.stderr
    assert machine.sh("cat .git/config; ls .git/hooks", workspace) == before
    assert machine.sh("git log -1 --format=%s", workspace) == "two\n"
    assert shell(run, attempts).check().stdout == "did\n" * 4


def test_a_quarantine_is_its_users(agent, run, machine, workspace):
    program = shutil.copy(BUILD / "bin/corpoclaw", agent.folder)

    def as_user(uid, *arguments):
        ids = (f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
        return machine.run("setpriv", *ids, program, *arguments, cwd=workspace, env=agent.env)

    run("", "true").check()  # only root can start the agent
    os.chown(workspace, USER, USER)
    as_user(USER, *agent.run_argv("", "sh", "-c", "echo x | tee f .envrc")[1:]).check()
    assert (workspace / "f").stat().st_uid == USER
    [listed] = quarantines(agent)
    assert as_user(USER + 1, "workspace", "diff", listed["id"]).status == 2
    assert as_user(USER + 1, "workspace", "list", "--json").check().stdout == ""
    assert "+x" in as_user(USER, "workspace", "diff").check().stdout

    # The user could have rewritten it, so root lends it no rights.
    os.chown(workspace, 0, 0)
    assert "Permission denied" in agent.cli("workspace", "restore", "--held").stdout
    os.chown(workspace, USER, USER)
    as_user(USER, "workspace", "restore", "--held").check()
    assert (workspace / ".envrc").read_text() == "x\n"
    assert quarantines(agent) == []


def supervisor_of(agent):
    """Of the agent's children, the one that has mounted a workspace."""
    children = agent.machine.sh(f"pgrep -P {agent_pid(agent)}").split()
    [supervisor] = (c for c in children if "overlay workspace" in read_mounts(c))
    return int(supervisor)


def read_mounts(pid):
    try:
        return Path(f"/proc/{pid}/mountinfo").read_text()
    except OSError:  # a spare that has just left
        return ""


def test_the_work_outlives_its_supervisor(agent, runtime, workspace):
    process = start(agent, "echo kept >f")
    os.kill(supervisor_of(agent), signal.SIGKILL)
    process.communicate()
    [listed] = wait_for(lambda: quarantines(agent), "recovery")
    assert listed["reason"] == "interrupted"
    agent.cli("workspace", "restore").check()
    assert (workspace / "f").read_text() == "kept\n"
