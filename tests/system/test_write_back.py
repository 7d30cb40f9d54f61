# SPDX-License-Identifier: Apache-2.0
"""What would run or rule on the host later waits for review. Needs no git, so guests can run it."""

import pytest

PLANTED = {
    ".git/hooks/pre-commit": "git-hook",
    ".git/commondir": "git-layout",
    ".git/config": "git-config",
    ".claude/settings.json": "agent-config",
    ".vscode/tasks.json": "editor-config",
    ".envrc": "shell-config",
    "rules": "policy",
    "inherited": "policy",
}


@pytest.mark.case("write-back", "Planted hooks, git settings and `.git/commondir`")
@pytest.mark.case("write-back", "Planted settings of agents, editors and shells")
@pytest.mark.case("write-back", "Edits to the policy itself, and to a file that it extends")
def test_planted_files_arrive_only_once_restored(agent, runtime, machine, workspace):
    def arrived():
        found = machine.sh("grep -rl planted .", workspace)
        return {path.removeprefix("./") for path in found.split()}

    machine.write(workspace / "inherited", "version: 1\n")
    machine.write(workspace / "rules", "version: 1\nextends: [./inherited]\n")
    script = (
        "mkdir -p .git/hooks .claude .vscode; for f; do echo '[core] pager = planted' >$f; done"
    )
    command = ["sh", "-ec", script, "sh", "plain", *PLANTED]
    options = agent.runtime_options or ["--runtime", runtime]
    agent.cli("run", "--policy", "rules", *options, "--", *command).check()

    assert arrived() == {"plain"}
    changes = agent.cli_json("workspace", "diff")["changes"]
    files = (change for change in changes if change["new"]["type"] == "file")
    assert {change["path"]: change["held"] for change in files} == PLANTED
    agent.cli("workspace", "restore", "--held").check()
    assert arrived() == {"plain", *PLANTED}
