# SPDX-License-Identifier: Apache-2.0
"""Lending a GPU and getting it back, on a fake bus. Where a command has to run, runc stands in."""

# ruff: noqa: F811

import json
import os
import signal

import pytest

from background import agent_pid, finish, listed, sandbox, wait_until_ended
from fake_gpus import RADEON, bus, gpus, host, kinds, lend, offer, opened, program, radeon  # noqa: F401
from rig import SOAK
from rig import pci_layouts as layouts
from rig.agent import FAILED
from rig.machine import wait_for
from rig.pci import BUS, put

ONE = "gpu: {count: 1}"
TAKE = [
    "driver_override 0b:00.1 vfio-pci",
    "unbind snd_hda_intel 0b:00.1",
    "bind vfio-pci 0b:00.1",
    "driver_override 0b:00.0 vfio-pci",
    "unbind amdgpu 0b:00.0",
    "bind vfio-pci 0b:00.0",
]
RESET = "reset_subordinate 0a:00.0 1"
RESTORE = [
    "driver_override 0b:00.0",
    "unbind vfio-pci 0b:00.0",
    "bind amdgpu 0b:00.0",
    "driver_override 0b:00.1",
    "unbind vfio-pci 0b:00.1",
    "bind snd_hda_intel 0b:00.1",
]
LOAN = [*TAKE, RESET, RESET, *RESTORE]
MOMENTS = range(1, 2 * len(LOAN) + 1)  # before and after each write


def refusal(agent, policy=ONE, *options):
    result = agent.run(policy, "true", options=options)
    assert result.status == FAILED, result
    return result.stderr


def record(agent):
    return agent.state_dir / f"gpus/0000:{RADEON}.json"


def test_a_loan_takes_the_whole_card_and_puts_it_back(agent, bus):
    layouts.desktop(bus)
    put(bus.device("01:00.3") / "driver_override", "nvidia-gpu")
    (bus.device("01:00.1") / "driver").unlink()
    lend(agent, "01:00.0")
    before, resets = bus.bindings(), ["reset 01:00.0 1", "reset 01:00.2 1"]

    with sandbox(agent, ONE, options=["--tenant", "ml"]) as running:
        moved = {address[5:] for address, _ in bus.bindings().items() - before.items()}
        assert moved == {f"01:00.{i}" for i in range(4)}
        assert {bus.bindings()[f"0000:{address}"] for address in moved} == {("vfio-pci",) * 2}
        assert bus.take_steps()[-2:] == resets
        gpu, box = gpus(agent)["01:00.0"], listed(agent)[0]["sandbox"]
        assert gpu["holder"] == {"sandbox": box, "tenant": "ml", "by": "vfio"}
        assert kinds(gpu) == kinds(gpu, "nvproxy") == ["lent"]
        two = agent.policy_file("gpu: {count: 2}")
        assert "gpu" in agent.cli("policy", "apply", two, "--sandbox", box).stderr
        assert finish(running)[0] == 0

    assert (bus.take_steps()[:2], bus.bindings()) == (resets, before)
    assert agent.actions("device") == ["bind", "reset", "lend", "reset", "return"]
    assert {
        (event["sandbox"], event["address"], event["model"][:6], event["driver"])
        for event in agent.events("device")
    } == {(box, "0000:01:00.0", "NVIDIA", "nvidia")}
    assert {"rule": "gpu", "mechanism": "vfio", "limitation": ""} in (
        agent.events("start")[0]["mechanisms"]
    )


def test_each_gpu_is_one_sandboxes_and_only_for_its_tenants(agent, bus):
    layouts.server(bus)
    lend(agent, *layouts.SERVER_GPUS[:3], tenants="[a, b]")
    before = bus.bindings()

    assert "the tenant c may borrow 0 by vfio" in refusal(agent, ONE, "--tenant", "c")
    assert "tenants: [a]}]" in refusal(agent, "gpu: {count: 4}", "--tenant", "a")
    assert bus.take_steps() == []
    with sandbox(agent, "gpu: {count: 2}", options=["--tenant", "a"]):
        bus.take_steps()
        told = refusal(agent, "gpu: {count: 2}", "--tenant", "b")
        assert "0000:07:00.0: another sandbox has it" in told
        assert listed(agent)[0]["sandbox"] not in told
        assert bus.take_steps() == []  # not even the one that was free
        assert "NVLink joins" in agent.run(ONE, "true", options=["--tenant", "b"]).check().stderr
        assert {step.split()[1] for step in bus.take_steps() if "reset" in step} == {"47:00.0"}
        agent.cli("kill", "--all").check()
        agent.run("gpu: {count: 3}", "true", options=["--tenant", "b"]).check()

    assert bus.bindings() == before


def test_a_refusal_gives_the_reason_and_changes_nothing(agent, bus):
    layouts.consumer_board(bus)
    lend(agent, "04:00.0", more=", by: vfio")

    assert "group 13 also holds" in refusal(agent)
    assert "enough by vfio; use --runtime qemu" in refusal(agent, ONE, "--runtime", "gvisor")
    assert "firecracker passes no device through" in refusal(agent, ONE, "--runtime", "firecracker")
    for runtime in "runc", "cloud-hypervisor":
        assert f"{runtime} cannot be given one" in refusal(agent, ONE, "--runtime", runtime)
    assert (bus.take_steps(), agent.actions("device")) == ([], [])


def test_a_vmm_that_fails_to_start_gives_it_back(agent, radeon):
    told = refusal(agent, ONE, "--runtime", "qemu", "--accel", "tcg")  # no VFIO is behind the bus

    assert radeon.take_steps() == LOAN, told


def test_a_ceiling_and_a_snapshot_get_none_and_phases_keep_theirs(agent, radeon):
    build = "template", "build", "t", "--runtime", "qemu", "--accel", "tcg"
    built = agent.cli(*build, "--policy", agent.policy_file(ONE))
    assert "a snapshot cannot hold a GPU" in built.stderr
    agent.run(ONE + "\nphases: [{name: a, run: ['true']}, {name: b}]", "true").check()
    assert radeon.take_steps() == LOAN

    settings = agent.folder / "agent.yaml"
    settings.write_text(f"{settings.read_text()}\nceiling: {agent.policy_file('')}\n")
    agent.cli("agent", "reload").check()
    assert "gpu.count is lowered to 0" in agent.run(ONE, "true").check().stderr
    assert radeon.take_steps() == []


def test_nvproxy_is_exclusive_and_says_what_is_trusted(agent, bus):
    layouts.cloud(bus)
    lend(agent, "00:1e.0")
    agent.runtime_options = ["--runtime", "nvproxy"]

    with sandbox(agent, ONE) as running:
        assert "another sandbox has it" in refusal(agent)
        assert "the host's NVIDIA driver is trusted" in finish(running)[2]
    [mechanism] = (one for one in agent.events("start")[0]["mechanisms"] if one["rule"] == "gpu")

    assert mechanism["mechanism"] == "nvproxy"
    assert "driver is trusted" in mechanism["limitation"]
    assert (bus.take_steps(), agent.actions("device")) == ([], ["lend", "return"])
    for flags, branch in ("hypervisor", "a virtual machine"), ("vmx", "bare metal"):
        bus.replace_file("/proc/cpuinfo", f"flags\t\t: fpu {flags}")
        agent.cli("agent", "stop").check()
        told = agent.run(ONE, "true", options=["--runtime", "auto", "--explain"]).stdout
        assert f"a GPU is wanted, and this host is {branch}" in told


def test_a_failed_reset_withholds_it_until_an_operator_clears_it(agent, radeon):
    before = radeon.bindings()
    with sandbox(agent, ONE) as running:
        radeon.fail("reset")
        status, _, told = finish(running)

    assert (status, "is withheld, as its reset failed" in told) == (0, True)
    assert radeon.bindings()[f"0000:{RADEON}"][0] == "vfio-pci"  # the host does not get it either
    assert agent.cli("gpu", "clear", RADEON).status == 1
    radeon.fail("")
    agent.cli("agent", "stop").check()
    assert "gpu clear 0000:0b:00.0" in refusal(agent)
    assert kinds(gpus(agent)[RADEON]) == ["withheld"]
    agent.cli("gpu", "clear", RADEON).check()
    assert (radeon.take_steps(), radeon.bindings()) == (LOAN, before)
    assert agent.cli("gpu", "clear", RADEON).status == 2
    agent.run(ONE, "true").check()
    assert agent.actions("device")[3:7] == ["withhold", "withhold", "reset", "return"]
    cleared = [event for event in agent.events("admin") if event["action"] == "gpu_clear"]
    assert [one["subject"] for one in cleared if not one["refused"]] == [f"0000:{RADEON}"] * 2


def test_other_failures_of_the_device_and_its_drivers(agent, radeon):
    before, config = radeon.bindings(), radeon.device(RADEON) / "config"
    radeon.fail("bind vfio-pci 0000:0b:00.0")
    assert "cannot take the GPU" in refusal(agent)
    assert (radeon.bindings(), record(agent).exists()) == (before, False)

    radeon.fail("bind amdgpu")
    assert "its driver did not take it back" in agent.run(ONE, "true").check().stderr
    assert radeon.bindings()["0000:0b:00.1"] == before["0000:0b:00.1"]
    radeon.fail("")
    radeon.take_steps()
    agent.cli("gpu", "clear", RADEON).check()
    assert radeon.take_steps() == ["bind amdgpu 0b:00.0"]

    record(agent).write_text('{"version": 2}')
    assert "is damaged, or of a later version" in refusal(agent)
    agent.cli("gpu", "clear", RADEON).check()

    config.write_bytes(b"\xff" * 4)
    assert "does not answer after its reset" in refusal(agent)
    restarted = json.loads(record(agent).read_text()) | {"boot_id": "an earlier one"}
    record(agent).write_text(json.dumps(restarted))
    radeon.take_steps()
    agent.cli("gpu", "clear", RADEON).check()
    assert radeon.take_steps() == []


def crash_and_recover(agent, bus, moment, with_agent):
    before, pid = bus.bindings(), agent_pid(agent)
    started = moment > 2 * len([*TAKE, RESET])
    bus.crash_at(moment, pid if with_agent else 0)
    # A client whose command has not started calls again, and then waits for the GPU's return.
    assert (agent.run(ONE, "true").status != 0) == started
    if with_agent and started:
        wait_until_ended(pid)
        assert kinds(gpus(agent)[RADEON]) == ["returning"]
        agent.start()
    wait_for(lambda: not record(agent).exists(), "the GPU's return")
    steps = bus.take_steps()
    if not started:
        steps, second = steps[: -len(LOAN)], steps[-len(LOAN) :]
        assert second == LOAN

    assert bus.bindings() == before, moment
    if moment > 2 * len(TAKE):
        # Once the record says that a tenant may have had it, a reset comes before its driver.
        assert steps == [*TAKE, *[RESET] * {13: 1, 16: 3}.get(moment, 2), *RESTORE], moment
    else:
        assert RESET not in steps


def test_it_goes_back_after_the_supervisor_dies_at_any_step(agent, radeon):
    for moment in MOMENTS if SOAK else (1, 4, 12, 14, 15, 20, 28):
        crash_and_recover(agent, radeon, moment, with_agent=False)


def test_it_goes_back_after_the_agent_dies_too(agent, radeon):
    for moment in MOMENTS if SOAK else (10, 15):
        crash_and_recover(agent, radeon, moment, with_agent=True)


def test_a_running_sandbox_keeps_it_and_an_orphan_is_ended_first(agent, radeon):
    before = radeon.bindings()
    with sandbox(agent, ONE):
        [box] = listed(agent)
        os.kill(pid := agent_pid(agent), signal.SIGKILL)
        wait_until_ended(pid)
        assert "another sandbox has it" in refusal(agent)  # from the next agent
        with opened(BUS / "devices/0000:0b:00.0/vfio-dev/vfio0/dev"):
            os.kill(box["supervisor_pid"], signal.SIGKILL)
            wait_for(lambda: agent.events("stop"), "the orphan's end")
            assert radeon.take_steps() == [*TAKE, RESET]
            radeon.crash_at(6)  # and then the agent's own attempt dies half-way
        agent.run(ONE, "true").check()  # it waits for the return

    assert (radeon.take_steps(), radeon.bindings()) == ([RESET, *RESTORE, *LOAN], before)
    orphans = [event for event in agent.events("device") if event["sandbox"] == box["sandbox"]]
    assert [event["action"] for event in orphans][-2:] == ["reset", "return"]


@pytest.mark.soak  # it tries every runtime
def test_doctor_minds_only_a_gpu_that_is_offered_in_vain(agent, bus):
    layouts.consumer_board(bus)
    layouts.instinct(bus)
    layouts.radeon(bus)
    lend(agent, "04:00.0", "1b:00.0", more=", by: vfio")
    report = json.loads(agent.cli("doctor", "--json").stdout)

    assert [(one["name"][5:], one["ok"]) for one in report["gpus"]] == [
        ("04:00.0", False),
        ("0b:00.0", True),
        ("1b:00.0", True),
    ]
    assert "ACS" in report["gpus"][0]["fix"]
    assert not report["ok"]
