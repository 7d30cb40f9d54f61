# SPDX-License-Identifier: Apache-2.0
"""Building, checking and cloning templates. The unit tests have each kind of damage."""

import hashlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import oci
from background import finish, listed, process, sandbox
from machines import MEMORY, TCG, VMM_GROUP, WARMED, busybox_root, templates_of
from rig.agent import FAILED
from rig.guest import kernel
from rig.machine import wait_for
from searches import data_of
from users import AS_NOBODY

BODY = "Ab3dEf6hIj9lMn2pQr5tUv8xYz1bCd4fGh7j"
PASSWORD = "correct-Horse-battery-7"
FINDING = re.compile(
    r"found (.*) in (\S+) at offset (\d+)(?:, in the file (\S+))?; its id is (\w+)"
)


@pytest.fixture
def root(agent):
    return busybox_root(agent.folder / "root")


def build(agent, *options, **more):
    return agent.cli("template", "build", "t", *options, **more)


def stored(agent):
    """Whatever is under templates/, down to the templates' folders."""
    top = templates_of(agent)
    return sorted(str(path.relative_to(top)) for path in (*top.iterdir(), *top.glob(".store/*")))


def on_root_disk(agent, request):
    disk = templates_of(agent) / "t/root.ext4"
    return kernel.tool("debugfs", "-R", request, disk)


def holds(path, text):
    return any(text.encode() in data for data in data_of(path))


def test_clones_share_nothing_but_the_template(agent, disk_template):
    options = disk_template.install(agent)
    policy = "kernel: {privileged: true}\nenv: {pass: [API_TOKEN]}"
    vandal = (
        f"echo $API_TOKEN >/mine; echo changed >{WARMED}; rm /etc/os-release; sync; cat /mine\n"
        "for name in vda vdb; do\n"
        "  mknod /$name b $(tr : ' ' </sys/block/$name/dev); blockdev --setrw /$name\n"
        "done\n"
        "exec 3>/vdb 2>/dev/null\n"
        "yes | dd of=/vda bs=4096 count=256 conv=fsync || echo root disk refused\n"
        "yes | dd bs=4096 count=1024 conv=fsync >&3 && echo own disk written"
    )
    look = f"cat {WARMED} /etc/os-release; test -s /hooked && test ! -e /mine"

    with sandbox(agent, then=look, options=options) as neighbour:
        wrecked = agent.run(
            policy, "sh", "-c", vandal, options=options, env={"API_TOKEN": PASSWORD}
        )
        assert finish(neighbour)[:2] == (0, "once\nID=busybox\n")
    assert wrecked.stdout == f"{PASSWORD}\nroot disk refused\nown disk written\n", wrecked

    files = [path for path in disk_template.folder.rglob("*") if path.is_file()]
    assert [path for path in files if holds(path, PASSWORD)] == []
    assert holds(disk_template.folder / "own.ext4", "once\n")
    assert disk_template.digest in agent.cli("template", "verify", "disk").check().stdout
    assert {event["boot"] for event in agent.events("start")} == {"restored"}


def test_only_root_reaches_the_files(disk_template):
    folder = disk_template.folder
    beside = folder.parents[2] / "readable"
    beside.write_text("anybody's")
    beside.chmod(0o444)

    def can_read(path, group):
        settings = {**AS_NOBODY, "group": group, "capture_output": True}
        return subprocess.run(["head", "-c1", path], **settings).returncode == 0

    assert can_read(beside, VMM_GROUP)
    for name in json.loads((folder / "manifest.json").read_text())["files"]:
        status = (folder / name).stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (0, VMM_GROUP, 0o440)
        assert not can_read(folder / name, VMM_GROUP)
    assert (folder / "snapshot/memory").stat().st_blocks * 512 < 200 << 20
    assert (folder / "empty.ext4").stat().st_blocks * 512 < 200 << 10


def test_a_run_is_refused_with_the_reason(agent, plain_template):
    options = plain_template.install(agent, copy=True)
    link = templates_of(agent) / "plain"
    original = json.loads((link / "manifest.json").read_text())

    def rewrite(**changes):
        text = json.dumps({**original, **changes}).encode()
        (link / "manifest.json").write_bytes(text)
        folder = link.resolve()
        link.unlink()
        link.symlink_to(folder.rename(folder.with_name(hashlib.sha256(text).hexdigest())))

    def expect(reason, verified):
        refused = agent.run("", "true", options=options)
        assert (refused.status, reason in refused.stderr) == (FAILED, True), refused
        assert "build it again" in refused.stderr
        verdict = agent.cli("template", "verify", "plain", "--json")
        assert (verdict.status, json.loads(verdict.stdout)["ok"]) == (int(not verified), verified)

    rewrite(tenants=["payments"])
    expect("is not for the tenant 'root'", verified=True)
    agent.run("", "true", options=[*options, "--tenant", "payments"]).check()
    rewrite(snapshot={"runtime": "qemu", "vmm": "QEMU 1.0"})
    expect("its snapshot is from 'QEMU 1.0'", verified=False)
    rewrite()
    with open(link / "initramfs", "r+b") as file:
        file.write(b"x")
    expect("initramfs has changed", verified=False)
    assert len(agent.events("start")) == 1


def test_what_a_warm_up_leaves_is_scanned(agent, root):
    # Each token is put together in the guest, so that the command line does not hold it.
    daemon = f"sh -c 'kept=ghp_$0; while sleep 9999; do :; done' {BODY} >/dev/null 2>&1 & sleep 1"
    options = [*TCG, "--memory", MEMORY, "--folder", root, "--warm-up", daemon]
    options += ["--warm-up", f"printf glpat-%s {BODY} >/token; echo {PASSWORD} >/password"]

    refused = build(agent, *options, env={"DB_PASSWORD": PASSWORD})
    findings = FINDING.findall(refused.stderr)
    assert (refused.status, stored(agent)) == (1, [".store"]), refused
    assert {(kind.split()[-1], file) for kind, file, *_ in findings} >= {
        ("ghp_", "snapshot/memory"),
        ("glpat-", "own.ext4"),
        ("$DB_PASSWORD", "own.ext4"),
    }
    assert BODY not in refused.stderr and PASSWORD not in refused.stderr

    ids = sorted({finding[-1] for finding in findings if "token" in finding[0]})
    digest = build(agent, *options, *(f"--allow-secret={each}" for each in ids)).check().stdout
    assert holds(templates_of(agent) / "t/snapshot/memory", f"ghp_{BODY}")
    assert not holds(templates_of(agent) / "t/own.ext4", f"ghp_{BODY}")
    [logged] = agent.events("admin")[-1:]
    assert logged["detail"] == f"{digest.strip()}, allowing the findings {' '.join(ids)}"


def test_a_secret_in_the_folder_is_named_by_its_path(agent, root):
    for name in "libgnutls.so.30", "libcrypto.so.3":  # the first has private keys, for self-tests
        shutil.copy(f"/usr/lib/x86_64-linux-gnu/{name}", root)
    shutil.copy("/usr/bin/ssh", root)
    key = root / "etc/host.key"
    kernel.tool("openssl", "genpkey", "-algorithm", "ed25519", "-out", key)

    refused = build(agent, "--folder", root, "--no-snapshot")
    [(kind, file, _, path, finding)] = FINDING.findall(refused.stderr)
    assert (refused.status, kind, file, path) == (1, "a private key", "root.ext4", "/etc/host.key")
    assert key.read_text().splitlines()[1] not in refused.stderr
    build(agent, "--folder", root, "--no-snapshot", "--allow-secret", finding).check()


def test_the_root_disk_holds_the_folder_and_no_more(agent, root):
    outside = agent.folder / "outside"
    outside.mkdir()
    (outside / "file").write_text("kept out")
    (root / "link").symlink_to(outside)
    (root / "mounted").mkdir()
    (root / "mounted/beneath").write_text("taken in")
    (agent.folder / "hook").write_text("#!/bin/sh\n")
    options = ["--folder", root, "--clone-hook", agent.folder / "hook", "--no-snapshot"]

    agent.machine.run("mount", "--bind", outside, root / "mounted").check()
    try:
        build(agent, *options).check()
    finally:
        agent.machine.run("umount", root / "mounted").check()

    disk = templates_of(agent) / "t/root.ext4"
    assert (holds(disk, "taken in"), holds(disk, "kept out")) == (True, False)
    assert "Mode:  0755" in on_root_disk(agent, "stat /etc/corpoclaw/clone.d/hook")
    kernel.tool("e2fsck", "-fn", disk)


def test_an_image_from_its_build_on_a_terminal_to_its_removal(agent):
    layout = oci.Layout(agent.folder / "image")
    layer = oci.tar(oci.entry("greeting", "hello"))
    image_digest = layout.tag(layout.manifest(layer, environment=["LANG=C"]))
    screen, terminal = pty.openpty()
    env = {**agent.env, "TERM": "xterm"}
    argv = [agent.machine.corpoclaw, "template", "build", "t", "--image", layout.path]
    with process(agent, [*argv, "--no-snapshot"], stderr=terminal, env=env) as built:
        digest = built.stdout.readline().strip()
        assert built.wait() == 0
    shown = os.read(screen, 1 << 16).decode()
    for end in screen, terminal:
        os.close(end)

    assert re.search(r"\r\[5/5\] Taking checksums +\[#{20}\] (\d+) of \1 MiB", shown), shown
    assert on_root_disk(agent, "cat /greeting") == "hello"
    manifest = agent.cli_json("template", "show", "t")
    assert manifest == json.loads(agent.cli("template", "list", "--json").stdout)
    assert manifest["digest"] == digest
    assert manifest["root_disk"]["image_digest"] == image_digest
    assert manifest["root_disk"]["environment"] == ["LANG=C"]
    assert digest[:19] in agent.cli("template", "list").stdout

    agent.cli("template", "remove", "t").check()
    assert stored(agent) == [".store"]
    assert agent.cli("template", "remove", "t").status == 2
    actions = [(each["action"], each["subject"], each["detail"]) for each in agent.events("admin")]
    assert actions[-2:] == [("build_template", "t", digest), ("remove_template", "t", digest)]


def test_an_interrupted_build_leaves_only_the_older_template(agent, plain_template):
    plain_template.install(agent, "t")
    argv = [agent.machine.corpoclaw, "template", "build", "t", *TCG, "--warm-up", "sleep 999"]
    scratch = set(Path("/tmp").glob("corpoclaw-warm-up-*"))

    with process(agent, argv) as running:
        wait_for(lambda: list(templates_of(agent).glob(".draft-t/snapshot/*")), "the boot", 90)
        assert "being built already" in build(agent, "--no-snapshot").stderr
        running.send_signal(signal.SIGINT)
        assert running.wait() == -signal.SIGINT
        assert running.stderr.read().startswith("[1/5] Unpacking the kernel\n[2/5] Booting")
    wait_for(lambda: not listed(agent), "the machine's end")

    assert stored(agent) == [".store", "t"]
    assert (templates_of(agent) / "t").resolve() == plain_template.folder
    assert scratch >= set(Path("/tmp").glob("corpoclaw-warm-up-*"))


@pytest.mark.soak
def test_a_warm_up_has_its_folders_and_its_failure_ends_the_build(agent, root):
    tools = busybox_root(agent.folder / "tools")
    (tools / "bin/busybox").rename(tools / "bin/busybox-first")
    policy = agent.policy_file(f"files: {{toolchains: [{tools}]}}")
    first = "touch ~/cache; busybox-first stat -c %a /tmp /var/tmp"
    warm_ups = [f"--warm-up={each}" for each in (first, "false && true", "echo third")]
    failed = build(agent, *TCG, "--memory", MEMORY, "--folder", root, "--policy", policy, *warm_ups)

    assert (failed.status, failed.stdout, stored(agent)) == (1, "", [".store"])
    assert failed.stderr.endswith("1777\n1777\ncorpoclaw: the warm-up ended with status 1\n")


def test_bad_usage_makes_nothing(agent, root):
    for complaint, *options in (
        ("this host's files", "--folder", "/"),
        ("holds the state directory", "--folder", agent.folder),
        ("not both", "--folder", root, "--image", "x"),
        ("needs a root disk", "--clone-hook", "x"),
        ("no effect with --no-snapshot", "--no-snapshot", "--warm-up", "true"),
        ("--memory is from 128MiB", "--memory", "64MiB"),
        ("--cpus is a number", "--cpus", "2x"),
        ("12 hex digits", "--allow-secret", f"ghp_{BODY}"),
        ("no virtual machine", "--runtime", "runc"),
        ("neither a bzImage nor", "--no-snapshot", "--kernel", root / "etc/os-release"),
        ("not a Linux kernel", "--no-snapshot", "--kernel", root / "bin/busybox"),
    ):
        refused = build(agent, *options)
        assert (refused.status, complaint in refused.stderr) == (2, True), refused
    assert agent.cli("template", "build", "../t").status == 2
    assert stored(agent) == [".store"]


@pytest.mark.soak
def test_the_configured_kernel_is_unpacked_once_and_older_ones_go(agent):
    tree, older = agent.folder / "kernel", kernel.fetch("6.1")
    (tree / "boot").mkdir(parents=True)
    agent.start(f"vm: {{kernel: {shutil.copy(older.image, tree / 'boot')}}}")
    kernels = templates_of(agent) / ".kernels"
    argv = agent.run_argv("", "uname", "-r", options=TCG)

    assert f"../lib/modules/{older.modules.name}" in agent.run("", "true", options=TCG).stderr
    (tree / "lib").symlink_to(older.modules.parents[1])
    (kernels / "stale").mkdir()
    with process(agent, argv) as first:
        with process(agent, argv):  # only until the kernel is there, since a boot is dear
            wait_for(lambda: list(kernels.glob("?" * 64)), "the kernel", 90)
        assert finish(first)[:2] == (0, f"{older.modules.name}\n")
    assert len(list(kernels.iterdir())) == 1
