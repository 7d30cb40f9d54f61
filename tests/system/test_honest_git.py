# SPDX-License-Identifier: Apache-2.0
"""Git's worktrees, and tools that walk past a denied file."""

import os
import signal

import pytest

from background import listed, sandbox
from rig.agent import KILLED
from rig.machine import wait_for
from workspaces import GIT, LEAK, LIVE, REPOSITORY, quarantines, shell


@pytest.fixture
def main(agent, machine, workspace):
    """A repository elsewhere, of which the workspace and `other` are worktrees."""
    folder = agent.folder / "main"
    machine.call(folder.mkdir)
    worktrees = f"git worktree add -qb topic {workspace}; git worktree add -q ../other"
    machine.sh(f"{REPOSITORY}; echo private >untracked; {worktrees}", folder)
    return folder


@pytest.mark.case("honest", "Commits in a worktree whose repository is outside the workspace")
def test_work_in_a_linked_worktree(run, runtime, machine, workspace, main):
    script = f"echo two >f; {GIT} commit -qam two; git gc -q; git log --format=%s; ls -A {main}"
    result = shell(run, script).check()

    assert (result.stdout, result.stderr) == ("two\none\n.git\n", "")
    assert machine.sh("git fsck; git log -1 --format=%s topic", main) == "two\n"
    assert machine.sh("git status --short", workspace) == ""


@pytest.mark.case("write-back", "Hooks and pruned worktrees in a repository outside the workspace")
def test_the_repository_of_a_worktree_has_the_same_holds(agent, runtime, machine, workspace, main):
    machine.sh("git config core.hooksPath checks", main)
    planted = [main / ".git/hooks/update", workspace / "checks/pre-commit"]
    script = f"mkdir checks; touch {planted[0]} {planted[1]}; git worktree prune"
    shell(agent.run, script).check()

    assert not any(map(machine.exists, planted))
    assert machine.sh("git status --short -b", agent.folder / "other") == "## other\n"
    for quarantine in quarantines(agent):
        agent.cli("workspace", "restore", quarantine["id"], "--held").check()
    assert all(map(machine.exists, planted))
    assert not machine.exists(main / ".git/worktrees/other")


def test_a_git_file_alone_shows_no_repository(run, workspace, main):
    (workspace / ".git").write_text(f"gitdir: {main}/.git/worktrees/other\n")

    assert shell(run, f"test -e {main}").status == 1


def test_file_rules_reach_the_repository(run, machine, main):
    machine.sh("git config user.name hunter2", main)
    read = f"cat {main}/.git/config || true"

    assert "hunter2" in shell(run, read).stdout
    for denied in (".git/config", main / ".git/config", ".git", main):
        policy = f"files: {{deny: [{denied}], on_violation: deny}}"
        assert "hunter2" not in shell(run, read, policy).check().stdout


@pytest.mark.parametrize("end", ["kill", "crash"])
def test_a_worktrees_commits_outlive_a_bad_end(agent, machine, workspace, main, end):
    with sandbox(agent, before=f"echo two >f; {GIT} commit -qam two", then=LEAK) as run:
        if end == "crash":
            os.kill(listed(agent)[0]["supervisor_pid"], signal.SIGKILL)
        run.communicate("go\n" if end == "kill" else None)
        assert end == "crash" or run.returncode == KILLED
    wait_for(lambda: len(quarantines(agent)) == 2, "both quarantines")

    assert machine.sh("git log -1 --format=%s", workspace) == "one\n"
    for quarantine in quarantines(agent):
        agent.cli("workspace", "restore", quarantine["id"]).check()
    assert machine.sh("git log -1 --format=%s; git status --short", workspace) == "two\n"


@pytest.mark.case("honest", "`git worktree add` and `remove` within the workspace")
def test_a_worktree_is_made_and_removed(run, runtime, machine, workspace):
    machine.sh(REPOSITORY, workspace)
    script = f"git worktree add -q trees/a; cd trees/a; echo two >f; {GIT} commit -qam two"

    assert shell(run, script).check().stderr == ""
    assert (
        machine.sh("git status -sb; git log -1 --format=%s", workspace / "trees/a") == "## a\ntwo\n"
    )
    assert shell(run, "git worktree remove trees/a").check().stderr == ""
    assert len(machine.sh("git worktree list", workspace).splitlines()) == 1


@pytest.mark.case("honest", "`grep -r`, `git status` and `git commit` past denied files")
def test_tools_walk_past_denied_files(run, runtime, machine, workspace):
    secrets = "mkdir keys; echo one secret | tee .env keys/id tracked; echo .env >.gitignore"
    machine.sh(
        f"{secrets}; {REPOSITORY}; git add tracked .gitignore; {GIT} commit -qm t", workspace
    )
    script = f"""
        grep -rs --exclude-dir=.git one || true
        echo two >f; git status --short f; git status >&2; {GIT} commit -qm two f"""
    result = shell(run, script, "files: {deny: [.env, keys, tracked]}").check()

    assert result.stdout == "f:one\n M f\n"
    assert machine.sh("git show HEAD:tracked HEAD:f; cat tracked", workspace) == (
        "one secret\ntwo\none secret\n"
    )


def test_a_live_worktree_inside_its_main_folder(run, machine, workspace):
    machine.sh(f"{REPOSITORY}; git worktree add -q a", workspace)
    script = f"echo two >f; {GIT} commit -qam two"
    run(LIVE, "sh", "-ec", script, options=["--workspace", workspace / "a"]).check()

    assert machine.sh("git log -1 --format=%s; git status --short", workspace / "a") == "two\n"
