# SPDX-License-Identifier: Apache-2.0
"""Confidential guests, booted unprotected by a plugin that only tests have. See sealed.py."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from background import PATIENCE, process
from machines import TCG
from rig import BUILD, SOAK
from rig.agent import FAILED, KILLED, mechanisms
from rig.internet import ORIGIN
from rig.key_broker import NAME
from sealed import CHIP_PORT, KEYS_PORT, Guest, surroundings, wiretap
from searches import data_of

OVMF = Path("/usr/share/ovmf/OVMF.fd")
OPTIONS = (*TCG, "--template", "model")
NETWORK = f"""
egress:
  allow:
    - {{name: {NAME}, ports: [{KEYS_PORT}]}}
    - {{cidr: {ORIGIN}/32, ports: [{CHIP_PORT}]}}
ingress: {{publish: [{{port: 8443, host_port: 8443}}]}}
"""


def policy(reference, more=NETWORK):
    return f"confidential: {json.dumps(reference)}\n{more}"


@pytest.fixture(scope="module")
def guest(machine):
    return Guest(machine, "--attester", "/bin/cpu")


@pytest.fixture
def host(agent, plugins, internet):
    shutil.copy(BUILD / "tests/unprotected/qemu.so", plugins)
    return agent


def carry(agent, guest, change=None):
    """`change` names a file, and the offset of a byte that the host turns over on the way."""
    copy = shutil.copytree(guest.folder, agent.folder / "carried")
    if change:
        data = bytearray((copy / change[0]).read_bytes())
        data[change[1]] ^= 1
        (copy / change[0]).write_bytes(data)
    agent.cli("template", "import", "model", copy).check()


def ask(guest, path):
    """The answer, or None while nothing listens in the guest."""
    context = ssl.create_default_context(cafile=guest.tls / "ca.pem")
    try:
        with (
            socket.create_connection(("127.0.0.1", 8443), PATIENCE) as plain,
            context.wrap_socket(plain, server_hostname=NAME) as server,
        ):
            server.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())
            return server.makefile().read().partition("\n\n")[2]
    except OSError:
        return None


def await_answer(run, guest):
    deadline = time.monotonic() + 10 * PATIENCE
    while ask(guest, guest.prompt) != guest.answer:
        assert run.poll() is None, run.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(1)  # each try costs the emulated guest


def verdicts(agent, purpose):
    return [
        (event["verdict"], event["reason"])
        for event in agent.events("attestation")
        if event["purpose"] == purpose
    ]


@pytest.mark.place("qemu")
@pytest.mark.case(
    "neighbours",
    "The host looks for a confidential guest's weights and prompt",
    needs="vm",
    weaker={"qemu": "Files, log and packets only: under emulation the memory is open."},
)
def test_a_prompt_is_answered_from_weights_that_the_host_never_sees(host, guest):
    carry(host, guest)
    argv = host.run_argv(policy(guest.reference), options=OPTIONS)
    keys = guest.key_broker(host)

    with wiretap() as frames, surroundings(guest, keys) as around, process(host, argv) as run:
        await_answer(run, guest)
        [start] = host.events("start")
        refusals = [
            host.cli("exec", start["sandbox"], "--", "sh"),
            host.cli("attach", "--take-over", start["sandbox"]),
        ]
        seen = ask(guest, "seen").split()
        output, notices = run.communicate("typed at the host\n", timeout=PATIENCE)

    assert (run.returncode, output) == (0, ""), notices
    assert f"measurement {guest.measurement.hex()}, under the TEST root" in notices
    assert all(one.status and "a confidential guest" in one.stderr for one in refusals)
    assert seen[0] == "65534" and {"MODE=sealed", "tls.pem"} <= set(seen)
    assert not {"vda", "console", "mapper", "kernel", "typed"} & set(seen)

    launch, *releases = host.events("attestation")
    assert (launch["purpose"], launch["verdict"], launch["test_root"]) == ("launch", "allow", True)
    assert [(one["purpose"], one["verdict"]) for one in releases] == [("key_release", "allow")] * 2
    held = mechanisms(start)
    assert "test root" in held["confidential"]["limitation"]
    assert held["log.exec"]["mechanism"] == "none" and not start.get("workspace")
    # What the host chose cannot pass for the hash that a key broker wants.
    challenge, for_keys = around.nonces
    assert challenge[:16] == challenge[48:] == b"corpoclaw launch" != for_keys[:16]

    bundle = host.folder / "bundle"
    host.cli("report", "--sandbox", start["sandbox"], "--evidence", bundle).check()
    findings = host.cli_json("report", "--verify", bundle)["findings"]
    readers = findings["sandboxes"]["items"][0]["readers"]
    assert [item["check"] for item in findings["attestations"]["items"]] == ["confirmed"]
    assert readers["host"] == "open" and "test root" in readers["launch"]["weakness"]
    assert ("client", "127.0.0.1") in [(one["kind"], one["who"]) for one in readers["parties"]]

    log = host.cli("events", "--json").check().stdout
    host.stop()
    files = [path for path in host.state_dir.rglob("*") if path.is_file()]
    visible = [
        bytes(frames),
        (notices + log).encode(),
        *(b"".join(data_of(path)) for path in files),
    ]
    assert NAME.encode() in frames and any(b"MODE=sealed" in data for data in visible)
    assert [secret for secret in guest.secrets() if any(secret in data for data in visible)] == []


def fail(host, guest, reference=None, keys=None, options=()):
    """Runs a guest that must not get to its command. Gives what the user is told."""
    with surroundings(guest, keys or guest.key_broker(host)) as around:
        result = host.run(policy(reference or guest.reference), options=(*OPTIONS, *options))

    assert (result.status, result.stdout) == (FAILED, ""), result.stderr
    if not keys:
        assert (around.visits, verdicts(host, "key_release")) == (0, [])
        assert [verdict for verdict, _ in verdicts(host, "launch")] == ["deny"]
    return result.stderr


CHANGES = {
    "weights": (("weights.disk", 2 << 20), "its encrypted disks"),
    "root": (("public.disk", 1 << 20), "its public disk"),
    "image's tree": (("image.disk", -1), "its encrypted disks"),
}


@pytest.mark.parametrize("part", CHANGES if SOAK else ["weights"])
def test_a_changed_bit_stops_the_guest_before_it_asks_for_a_key(host, guest, part):
    change, words = CHANGES[part]
    carry(host, guest, change)

    assert f"the guest cannot verify {words}\n" in fail(host, guest)


def test_another_measurement_is_refused_before_a_client_detaches(host, guest):
    carry(host, guest)
    other = guest.vendor.reference("snp", measurement=b"x" * 48)

    told = fail(host, guest, other, options=["--detach"])

    assert "the guest's evidence is refused (measurement)" in told


@pytest.mark.soak
def test_a_client_detaches_once_the_guest_is_attested(host, guest):
    carry(host, guest)

    with surroundings(guest, guest.key_broker(host)):
        result = host.run(policy(guest.reference), options=(*OPTIONS, "--detach")).check()
        assert verdicts(host, "launch") == [("allow", "attested")]
        with process(host, [host.machine.corpoclaw, "wait", result.stdout.strip()]) as waiter:
            await_answer(waiter, guest)
            ask(guest, "seen")
            assert waiter.wait(PATIENCE) == 0

    assert "the guest is attested" in result.stderr


@pytest.mark.soak
def test_a_plain_machine_cannot_pass_for_a_confidential_one(host, machine):
    plain = Guest(machine)
    carry(host, plain)

    assert "the guest cannot get evidence" in fail(host, plain)


@pytest.mark.soak
def test_a_kernel_that_has_run_the_hosts_acpi_code_goes_no_further(host, guest):
    copy = shutil.copytree(guest.folder, host.folder / "carried")
    described = (copy / "guest.json").read_text()
    (copy / "guest.json").write_text(described.replace("initcall_blacklist=acpi_init ", ""))
    host.cli("template", "import", "model", copy).check()

    assert "the guest cannot keep the host's ACPI code from running" in fail(host, guest)


@pytest.mark.soak
def test_a_gpu_that_is_not_attested_is_refused(host, guest):
    carry(host, guest)

    assert "is refused (gpu)" in fail(host, guest, guest.reference | {"gpu": {"count": 1}})


@pytest.mark.soak
@pytest.mark.parametrize("mistake", ["measurement", "key"])
def test_the_hosts_approval_starts_nothing(host, guest, mistake):
    carry(host, guest)
    other = guest.vendor.reference("snp", measurement=b"x" * 48)
    wrong = {"reference": other} if mistake == "measurement" else {"key": bytes(range(128))}

    told = fail(host, guest, keys=guest.key_broker(host, **wrong))

    assert verdicts(host, "launch") == [("allow", "attested")]
    if mistake == "key":
        assert "the guest cannot open its disks" in told
    else:
        assert "the guest cannot get its keys" in told
        assert set(verdicts(host, "key_release")) == {("deny", "measurement")}


@pytest.mark.soak
def test_an_image_on_tdx_behind_uefi_with_a_gpus_token_serves_until_it_is_stopped(host, machine):
    attesters = "--attester", "/bin/cpu", "--gpu-attester", "/bin/gpu"
    firmware = ("--firmware", OVMF) if OVMF.exists() else ()
    guest = Guest(
        machine, *attesters, *firmware, "--prepare", "/bin/true", platform="tdx", image=True
    )
    reference = guest.reference | {"gpu": {"count": 1}}
    carry(host, guest)
    key_set = host.state_dir / "collateral/keys.json"
    key_set.parent.mkdir()
    key_set.write_bytes(guest.gpu_evidence(b"").collateral[0])
    keys = guest.key_broker(host, reference, collateral=[str(key_set)])
    argv = host.run_argv(policy(reference), options=OPTIONS)

    with surroundings(guest, keys), process(host, argv) as run:
        await_answer(run, guest)
        run.terminate()
        run.communicate(timeout=PATIENCE)

    assert [len(event["gpus"]) for event in host.events("attestation")] == [1, 1, 1]
    assert [(stop["reason"], stop["exit_status"]) for stop in host.events("stop")] == [("exit", 1)]


@pytest.mark.soak
def test_a_disk_that_changes_later_stops_the_machine(host, guest):
    carry(host, guest)
    disk = host.state_dir / "templates/model/image.disk"
    argv = host.run_argv(policy(guest.reference), options=OPTIONS)

    with surroundings(guest, guest.key_broker(host)), process(host, argv) as run:
        await_answer(run, guest)
        with disk.open("r+b") as file:
            file.write(bytes(disk.stat().st_size))
        assert not ask(guest, "unread")
        told = run.communicate(timeout=PATIENCE)[1]

    assert run.returncode == FAILED and told.endswith(" ended before the command did\n"), told


@pytest.mark.soak
def test_the_link_is_still_held_to_the_policy(host, guest):
    carry(host, guest)

    with surroundings(guest, guest.key_broker(host)) as around:
        result = host.run(policy(guest.reference, ""), options=OPTIONS)

    assert (result.status, around.nonces) == (KILLED, []), result.stderr


BROKERED = "{name: api.example.com, broker: {credential: {env: K, header: x-key, secret: k}}}"
REFUSED = [
    ("workspace: {mode: live}", (), "a workspace"),
    ("files: {toolchains: /opt}", (), "files.toolchains"),
    ("state: [{name: s, paths: ~/.s}]", (), "kept `state`"),
    (f"models: [{{name: m, digest: 'sha256:{'a' * 64}'}}]", (), "the host's `models`"),
    ("env: {pass: PATH}", (), "env.pass"),
    ("env: {set: {A: b}}", (), "env.set"),
    ("phases: [a, b]", (), "`phases`"),
    ("exec: {deny: /bin/sh}", (), "`exec` rules"),
    ("require: bpf-lsm", (), "`require`"),
    ("kernel: {privileged: true}", (), "kernel.privileged"),
    ("detect: {mass_deletion: kill}", (), "`detect` rules"),
    ("gpu: {count: 1}", (), "a GPU that is not attested"),
    (f"egress: {{allow: [{BROKERED}]}}", (), "it runs on the host, and reads every request"),
    ("limits: {memory: 128MiB}", (), "more than limits.memory"),
    ("", ("--image", "debian"), "cannot have --image"),
    ("", ("--workspace", "."), "takes no --workspace"),
    ("", ("--", "sh"), "a command from the host"),
    ("", ("--runtime", "runc"), "runc cannot keep a sandbox from its host"),
    ("", ("--runtime", "gvisor"), "gvisor cannot keep a sandbox from its host"),
    ("", ("--accel", "tcg"), "cannot be emulated"),
    ("", (), "no plain one is started in its place"),
]


def test_what_would_need_the_hosts_trust_is_refused(agent, guest, plain_template):
    def refusal(text, *options):
        result = agent.cli("run", "--policy", agent.policy_file(text), *options)
        assert result.status == FAILED, result.stderr
        return result.stderr

    agent.cli("template", "import", "model", guest.folder).check()
    snp, tdx = "confidential: {platform: snp}\n", "confidential: {platform: tdx}\n"

    for more, options, words in REFUSED:
        assert words in refusal(snp + more, "--template", "model", *options)
    assert "the host's kernel and root" in refusal(snp, "--", "true")
    assert "the host can read template" in refusal(snp, *plain_template.install(agent))
    assert "needs `confidential: {platform: snp}`" in refusal(tdx, *OPTIONS)
    assert "needs `confidential: {platform: snp}`" in refusal("", *OPTIONS, "--", "true")
    assert "give the command" in refusal("", *OPTIONS)
    assert "no snapshot" in agent.cli("pool", "set", "model", "--size", "1").stderr
    assert agent.events("start") == []


def test_the_disks_are_what_cryptsetup_takes_them_for(guest):
    blocks, root = guest.command_line.rpartition("sealed_root=")[2].split(":")
    disk = guest.folder / "public.disk"
    layout = "--no-superblock", "--salt=-", f"--hash-offset={int(blocks) * 4096}"

    subprocess.run(
        ["veritysetup", "verify", *layout, f"--data-blocks={blocks}", disk, disk, root], check=True
    )

    assert json.loads((guest.folder / "guest.json").read_text()) == {
        "version": 1,
        "platform": "snp",
        "cpus": 1,
        "memory_bytes": 256 << 20,
        "command_line": guest.command_line,
    }
    assert bytes(4096) not in (guest.folder / "weights.disk").read_bytes()[: 2 << 20]


def test_a_seal_that_fails_leaves_neither_a_folder_nor_a_key(agent, guest):
    home = guest.owner.workspace
    needed = (
        "--platform",
        "snp",
        "--broker",
        "https://k.example",
        "--broker-ca",
        home / "tls/ca.pem",
    )
    key = "--key", "a/b/c", "--key-file", "key"
    cases = [
        (("--folder", home / "weights", *key, "--public", home / "tls"), 1, "a private key"),
        (("--public", home / "weights"), 2, "no key broker would judge"),
        (("--folder", home / "weights"), 2, "--key and --key-file go with"),
        (("--weights", home / "weights", *key, "--public", home), 2, "which the host can read"),
        (("--folder", home / "image", *key, "--public", home / "image"), 2, "the host can read"),
        (("--folder", ".", *key), 2, "would hold the guest or its key"),
        (("--public", home / "weights", "--secret", "a/b=../c"), 2, "REPOSITORY/TYPE/TAG=NAME"),
        (("--folder", home / "weights", *key, "--attester", "/none"), 2, "inside --public"),
    ]

    for options, status, words in cases:
        result = agent.cli("template", "seal", "out", *needed, *options, "--", "serve")
        assert result.status == status and words in result.stderr, result.stderr
        assert list(agent.workspace.iterdir()) == []


def test_an_import_takes_only_what_a_seal_has_made(agent, guest):
    def complaint(**changes):
        (folder / "guest.json").write_text(json.dumps(described | changes))
        result = agent.cli("template", "import", "model", folder)
        assert result.status == 2
        return result.stderr

    folder = agent.workspace
    described = json.loads((guest.folder / "guest.json").read_text())

    assert "of version 2" in complaint(version=2)
    assert "no build writes" in complaint(cpus=0)
    assert "another command line" in complaint(command_line="init=/bin/sh")
    assert "cannot copy kernel" in complaint()
    (folder / "kernel").symlink_to(guest.folder / "kernel")
    assert "kernel is not a plain file" in complaint()
    (folder / "guest.json").unlink()
    os.mkfifo(folder / "guest.json")
    assert "guest.json is not a plain file" in agent.cli("template", "import", "m", folder).stderr
    assert agent.cli("template", "list", "--json").check().stdout == ""
