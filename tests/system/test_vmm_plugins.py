# SPDX-License-Identifier: Apache-2.0
"""The firecracker and cloud-hypervisor plugins, with stand-ins for their VMMs in the real jail."""

import json
import os
import re
import shutil
from pathlib import Path

import jsonschema
import pytest

from machines import VMM_GROUP
from rig import SOAK, SYSTEM_PATH
from rig.agent import FAILED, KILLED
from rig.internet import ECHO
from rig.machine import wait_for
from vmms import specification
from vmms.bench import HOSTILE, PATIENT, RUNTIMES, fake_devices, host_with_stand_ins
from vmms.guests import EmulatedGuest, SilentGuest
from vmms.puppet import Gone
from vmms.standin import Refusal

STARTS = {"/actions", "/api/v1/vm.boot", "/api/v1/vm.resume"}
RARP, IPX = b"\x80\x35", b"\x81\x37"
SMALL = "limits: {memory: 64MiB, cpus: 1}\n"


@pytest.fixture(scope="module")
def host(machine):
    with fake_devices(machine), host_with_stand_ins(machine) as host:
        yield host


@pytest.fixture
def bench(host):
    host.bench.reset()
    yield host.bench
    assert not host.bench.failures, host.bench.failures[0]


@pytest.fixture(params=RUNTIMES)
def vmm(request):
    return request.param


def start(host, vmm, *options):
    names = ["--tenant", "a", "--task", HOSTILE]
    return host.run(SMALL, HOSTILE, options=["--runtime", vmm, *names, *options])


def starts_guest(path, body):
    return path in STARTS or body == {"state": "Resumed"}


@pytest.fixture(scope="module")
def lives(host):
    """For each VMM: the stand-ins of a cold boot, a template and its clone, and the output."""
    found = {}
    for vmm in RUNTIMES:
        host.bench.reset()
        cold = start(host, vmm).check()
        host.build_template(vmm)
        clone = start(host, vmm, "--template", vmm).check()
        found[vmm] = host.bench.started, cold.stdout, clone.stdout
    return found


@pytest.fixture
def life(lives, vmm):
    return lives[vmm]


def test_a_clone_has_the_memory_that_was_saved(life):
    started, cold, clone = life
    assert (cold, clone) == ("command 1\n", "command 2\n")
    assert [len(each.hardware.disks) for each in started] == [0, 2, 2]


def test_every_request_is_as_the_specification_has_it(life, vmm, host, bench, no_userfaultfd):
    if not specification.FOLDER.exists():
        pytest.skip("needs ../shared/data/vmm")
    start(host, vmm, "--template", vmm).check()
    requests = [request for each in life[0] + bench.started for request in each.requests]
    for request in requests:
        specification.check(vmm, *request)
    assert len({path for _, path, _ in requests}) == {"firecracker": 11, "cloud-hypervisor": 7}[vmm]

    for method, path, body in requests:
        wrongs = [("POST", path, body), (method, path + "/x", body)]
        for wrong in *wrongs, (method, path, {**(body or {}), "unknown": 1}):
            with pytest.raises(jsonschema.ValidationError):
                specification.check(vmm, *wrong)


def test_a_vmm_is_told_only_constants_and_numbers(life, host):
    """The state directory, the programs' folder, the workspace and the task have hostile names."""
    for each in life[0]:
        told = json.dumps([each.argv, each.process["argv"], each.requests, each.config])
        assert "no-seccomp" not in told
        assert str(host.machine.scratch.name) not in told
        assert not re.search("mmds|metadata|/run/", told)


def test_a_vmm_is_unprivileged_and_alone(life):
    for each in life[0]:
        process = each.process
        assert "0" not in process["Uid"] and set(process["Gid"]) == {str(VMM_GROUP)}
        assert process["Groups"] == [] and int(process["CapPrm"][0], 16) == 0
        assert process["NoNewPrivs"] == ["1"] and process["Seccomp"] == ["2"]
        for kind in "mnt", "pid", "net", "ipc", "uts":
            assert process["namespaces"][kind] != os.readlink(f"/proc/self/ns/{kind}")
        assert not Path(f"/proc/{each.puppet.pid}").exists()


def test_a_clone_cannot_write_what_is_shared(life, vmm, host, bench):
    memory = {"firecracker": "/snapshot/memory", "cloud-hypervisor": "/snapshot/memory-ranges"}
    opened = {}

    def try_to_write(stand_in):
        for path in "/root.img", memory[vmm], "/own.img":
            try:
                opened[path] = bool(stand_in.open(path, os.O_RDWR))
            except OSError:
                opened[path] = False

    bench.on_launch = try_to_write
    start(host, vmm, "--template", vmm).check()
    assert opened == {"/root.img": False, memory[vmm]: False, "/own.img": True}


@pytest.mark.parametrize("restored", [False, True], ids=["cold", "restored"])
def test_the_jail_is_sealed_before_a_guest_runs(life, vmm, host, bench, restored):
    outcomes = {}

    def open_a_stranger(stand_in, method, path, body):
        try:
            stand_in.open("/etc/passwd")
        except FileNotFoundError:
            outcomes[path] = "absent"
        except Gone:
            outcomes[path] = "killed at the start" if starts_guest(path, body) else "killed early"
            raise

    bench.on_request = open_a_stranger
    result = start(host, vmm, *(["--template", vmm] if restored else []))
    assert result.status in (FAILED, KILLED) and "/etc/passwd" in result.stderr
    wait_for(lambda: set(outcomes.values()) - {"absent"}, "the stand-in to see its end")
    *before, last = outcomes.values()
    assert (set(before), last) == ({"absent"}, "killed at the start")


@pytest.mark.parametrize("vmm", ["cloud-hypervisor"])
def test_clones_share_a_root_disk(life, vmm, host, bench):
    """It locks each disk."""
    second = []

    def start_another(stand_in):
        if stand_in is bench.started[0]:
            second.append(start(host, vmm, "--template", vmm))

    bench.on_launch = start_another
    start(host, vmm, "--template", vmm).check()
    assert second[0].check().stdout == "command 2\n"


@pytest.fixture
def no_userfaultfd(host):
    os.unlink("/dev/userfaultfd")  # the fake
    yield
    host.machine.sh("mknod -m 600 /dev/userfaultfd c 1 5")


@pytest.mark.parametrize("vmm", ["cloud-hypervisor"])
@pytest.mark.parametrize("mode", ["OnDemand", "Copy"])
def test_how_memory_is_restored_is_in_the_log(life, vmm, host, bench, mode, request):
    if mode == "Copy":
        request.getfixturevalue("no_userfaultfd")
    start(host, vmm, "--template", vmm).check()
    assert bench.started[0].requests[1][2]["memory_restore_mode"] == mode
    said = host.mechanisms()["vmm.restore"]
    assert said["mechanism"] == {"OnDemand": "userfaultfd", "Copy": "copy"}[mode]
    assert bool(said.get("limitation")) == (mode == "Copy")


@pytest.mark.parametrize(("ethertype", "status"), [(RARP, 0), (IPX, KILLED)], ids=["rarp", "ipx"])
def test_an_announcement_is_no_violation(host, bench, ethertype, status):
    bench.on_launch = lambda stand_in: stand_in.send_frame(ethertype)
    assert start(host, "cloud-hypervisor").status == status


@pytest.mark.parametrize(
    ("runtime", "version", "complaint"),
    [
        ("firecracker", "1.100.0-dev", None),
        ("firecracker", "1.16.0", "1.16.0 is too old: install 1.16.1 or later, which keeps"),
        ("firecracker", "1.9.1", "1.9.1 is too old"),
        ("cloud-hypervisor", "52.0.0", None),
        ("cloud-hypervisor", "51.1.0", "51.1.0 is too old: install 52.0 or later, which takes"),
        ("cloud-hypervisor", "newest", "does not say which version"),
    ],
)
def test_an_old_vmm_is_refused(host, bench, runtime, version, complaint):
    bench.version = version
    result = start(host, runtime)
    assert result.status == (FAILED if complaint else 0), result.stderr
    if complaint:
        assert complaint in result.stderr and len(bench.started[0].requests) == 1


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("setuid", "is not running as user"),
        ("setgid", "is not running as user"),
        ("cgroup", "is not in the sandbox's cgroup"),
    ],
)
def test_a_jailer_is_not_taken_at_its_word(host, bench, step, complaint):
    bench.jailer_omits = step
    result = start(host, "firecracker")
    assert result.status == FAILED and complaint in result.stderr
    assert bench.started[0].requests == []


def test_firecracker_never_runs_without_its_jailer(host, bench):
    if shutil.which("jailer", path=f"/usr/local/sbin:/usr/local/bin:{SYSTEM_PATH}"):
        pytest.skip("this host has a jailer in its system folders")
    (bench.folder / "jailer").unlink()
    try:
        result = start(host, "firecracker")
    finally:
        bench.install("jailer", "jailer stand-in")
    assert result.status == FAILED and "never run without" in result.stderr
    assert bench.started == []


def test_a_firecracker_without_filters_of_its_own_is_named(host, bench):
    start(host, "firecracker").check()
    assert "without its own seccomp" in host.mechanisms()["vmm.own_seccomp"]["limitation"]


def test_a_refusal_reaches_the_user_as_text(host, bench, vmm):
    def refuse(stand_in, method, path, body):
        if starts_guest(path, body):
            stand_in.puppet.call("write", 2, "no \033[2Jroom\n", 12)
            raise Refusal("KVM says no")

    bench.on_request = refuse
    result = start(host, vmm)
    assert result.status == FAILED and "\033" not in result.stderr
    assert re.search(r"PUT \S+: refused with status 400: .*KVM says no.*no .*room", result.stderr)


def test_a_vmm_that_dies_ends_the_run(host, bench, vmm):
    bench.on_launch = lambda stand_in: stand_in.puppet.call("exit_group", 1)
    result = start(host, vmm)
    assert result.status == FAILED and f"{vmm} ended before the command" in result.stderr


def test_a_guest_that_never_answers_gets_its_boot_patience(host, bench):
    bench.make_guest = lambda stand_in: SilentGuest(None)
    host.stop()
    host.start("vm: {boot_patience: 1s}")
    try:
        result = start(host, "firecracker")
    finally:
        host.stop()
        host.start(PATIENT)
    assert result.status == FAILED and "did not boot in 1 s" in result.stderr, result


def test_a_hidden_kvm_stays_hidden(host, bench, vmm):
    """Though the jail has a node of its own."""
    os.rename("/dev/kvm", "/dev/kvm.away")  # the fake
    try:
        result = start(host, vmm)
    finally:
        os.rename("/dev/kvm.away", "/dev/kvm")
    assert result.status == FAILED and "/dev/kvm" in result.stderr and bench.started == []


def test_emulation_is_refused(host, bench, vmm):
    result = start(host, vmm, "--accel", "tcg")
    assert result.status == FAILED and "needs KVM" in result.stderr and bench.started == []


@pytest.mark.parametrize("runtime", RUNTIMES if SOAK else RUNTIMES[:1])
@pytest.mark.soak
def test_the_real_guest_boots_from_what_a_vmm_is_given(host, bench, world, runtime):
    """The stand-in hands its kernel, initramfs, command line and tap to QEMU."""
    bench.make_guest = lambda stand_in: EmulatedGuest()
    policy = f"{SMALL}egress: {{allow: [{{cidr: {ECHO}/32, ports: [9000]}}]}}"
    script = (
        f"exec 3<>/dev/tcp/{ECHO}/9000; echo echoed >&3; read word <&3; echo $word >made; exit 7"
    )
    result = host.run(policy, "bash", "-c", script, options=["--runtime", runtime])
    assert result.status == 7, result.stderr
    assert (host.workspace / "made").read_text() == "echoed\n"
