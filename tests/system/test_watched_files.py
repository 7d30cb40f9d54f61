# SPDX-License-Identifier: Apache-2.0
"""Files that may be opened, and whose opening or removal is logged. docs/taint.md has the rules."""

import pytest

from background import finish, sandbox
from rig.agent import held_by

LABELLED = "detect: {taint: {private: [vault], untrusted: [inbox/mail], response: alert}}"
TREE = """
mkdir -p vault/inner inbox; echo key >vault/inner/key; echo hi >inbox/mail; echo plain >plain
ln -s vault/inner/key symlink
"""
LINKED = "ln vault/inner/key key-link; ln inbox/mail mail-link"

# Each reads a private file in a watched folder, and an untrusted one that is watched by itself.
DISGUISES = {
    "symlink, copy-up": ("", "cat symlink; echo more >>inbox/mail; cat inbox/mail"),
    "rename": ("", "mv vault/inner out; cat out/key; mv inbox/mail letter; cat letter"),
    "new link": ("", "ln vault/inner/key a; cat a; ln inbox/mail b; rm inbox/mail; cat b"),
    "old link": (LINKED, "cat key-link; mv mail-link moved; echo more >>moved; cat moved"),
    "later file": (
        "",
        "mkdir vault/new; echo >vault/new/a; cat vault/new/a;"
        "rm -r inbox; mkdir inbox; echo >part; mv part inbox/mail; cat inbox/mail",
    ),
}


def reasons(agent):
    return [event["reason"] for event in agent.events("file")]


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_label_follows_its_file(agent, machine, runtime, disguise):
    before, script = DISGUISES[disguise]
    machine.sh(TREE + before, cwd=agent.workspace)

    agent.run(LABELLED, "sh", "-ec", script).check()

    assert reasons(agent) == ["private", "untrusted"]


def test_only_a_read_brings_a_label(agent, machine, runtime):
    machine.sh(TREE, cwd=agent.workspace)
    script = "ls -lR; stat -L symlink; cat plain; echo >>vault/inner/key; cat inbox/mail inbox/mail"

    agent.run(LABELLED, "sh", "-ec", script).check()

    [read] = agent.events("file")
    assert (read["reason"], read["verdict"], read["observer"]) == ("untrusted", "allow", "host")
    assert read["path"] == str(agent.workspace / "inbox/mail")
    assert read["rule"].startswith("detect.taint.untrusted: inbox/mail (")
    assert (read["process"] or {}).get("name") == ("cat" if runtime == "runc" else None)
    [start] = agent.events("start")
    assert held_by(start)["detect.taint"] == ("bpf-lsm" if machine.emulated else "fanotify")
    assert agent.events("detection") == []


@pytest.mark.every_tier
def test_credential_files_and_deletions_are_logged_for_the_detectors(agent, machine, runtime):
    tree = """
    mkdir -p src/deep .git; for i in $(seq 40); do echo >src/deep/$i; done; echo >.git/object
    for name in .env .env.example src/server.pem unread.key moved saved; do echo x >$name; done
    """
    machine.sh(tree, cwd=agent.workspace)
    script = """
    cat .env .env .env.example src/server.pem; ls -l unread.key; echo x >~/.netrc; cat ~/.netrc
    echo >new; mv moved elsewhere; echo >draft; mv draft saved; rm -r new .git/object src/deep
    """
    policy = "detect: {credential_sweep: {response: alert}, mass_deletion: {response: alert}}"

    agent.run(policy, "sh", "-ec", script).check()

    files = agent.events("file")
    opened = [e["path"].rpartition("/")[2] for e in files if e["reason"] == "credential"]
    assert opened == [".env", "server.pem", ".netrc"]
    batches = [e for e in files if e["operation"] == "delete"]
    assert sum(e["count"] for e in batches) == 40
    samples = [path for e in batches for path in (e["path"], *e.get("more_paths", []))]
    assert len(samples) == sum(min(5, e["count"]) for e in batches)
    assert all(path.startswith(f"{agent.workspace}/src/deep/") for path in samples)


def test_in_a_live_workspace_only_the_sandbox_is_watched(agent, runtime, workspace):
    agent.machine.sh(TREE, cwd=workspace)
    policy = LABELLED + "\nworkspace: {mode: live}"

    with sandbox(agent, policy, then="cat inbox/mail") as run:
        assert (workspace / "vault/inner/key").read_text() == "key\n"
        (workspace / "draft").write_text("edited\n")
        (workspace / "draft").rename(workspace / "inbox/mail")
        assert finish(run)[:2] == (0, "edited\n")

    assert reasons(agent) == ["untrusted"]
