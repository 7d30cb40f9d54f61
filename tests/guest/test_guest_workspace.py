# SPDX-License-Identifier: Apache-2.0
"""The layer, the overlay and the idmapped mount in Debian's kernels."""


def test_a_renamed_folder_is_written_back_and_a_held_file_restored(agent, run, machine, workspace):
    machine.sh("mkdir -p a/b; echo deep >a/b/c", workspace)
    run("", "sh", "-ec", "mv a moved; echo x >.envrc").check()
    assert machine.sh("ls -A; cat moved/b/c", workspace) == "moved\ndeep\n"
    agent.cli("workspace", "restore", "--held").check()
    assert machine.read(workspace / ".envrc") == "x\n"


def test_live_mode_writes_as_the_owner_and_protects(run, machine, workspace):
    machine.sh("touch .envrc; chown -R 4242:4242 .", workspace)
    assert run("workspace: {mode: live}", "sh", "-c", "echo x >f; echo x >.envrc").status != 0
    assert machine.sh("stat -c %u:%s f .envrc", workspace) == "4242:2\n4242:0\n"
