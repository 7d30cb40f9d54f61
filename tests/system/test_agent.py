# SPDX-License-Identifier: Apache-2.0
"""The agent's life, on demand or as a service, and the hosts that it starts on."""

import os
import socket
from pathlib import Path

import pytest

from background import agent_pid, finish, has_ended, listed, sandbox, service
from processes import children_of, status_of
from rig import BUILD, errands
from rig.agent import FAILED, KILLED
from rig.egress_cases import FETCH, FILES, allow


def test_runs_at_once_share_one_agent(agent, machine):
    command = " ".join(agent.run_argv("", "echo", "ran"))
    script = f"for i in 1 2 3 4 5 6; do {command} & done; wait"

    result = machine.run("sh", "-c", script, cwd=agent.workspace, env=agent.env)

    assert (result.stdout, result.stderr) == ("ran\n" * 6, "")
    assert agent.actions("agent") == ["start"]


def test_an_agent_started_on_demand_leaves_when_idle(agent, machine):
    (agent.folder / "agent.yaml").write_text("version: 1\nidle: 1s\n")
    argv = f"{machine.corpoclaw} agent --on-demand --config {agent.folder}/agent.yaml"
    machine.run("sh", "-c", f"{argv} 3>/dev/null >/dev/null 2>&1", env=agent.env).check()

    assert [(e["action"], e["detail"]) for e in agent.events("agent")][1:] == [("stop", "idle")]
    assert not (agent.state_dir / "agent.sock").exists()


def test_reading_commands_start_no_agent(agent):
    assert listed(agent) == []
    assert agent.cli("agent", "stop").status == 0
    assert agent.cli("kill", "--all").status == 0
    assert not agent.state_dir.exists()


def test_a_service_tells_systemd_that_it_is_ready(agent, run):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(agent.folder / "notify"))
        with service(agent, env={**agent.env, "NOTIFY_SOCKET": systemd.getsockname()}) as daemon:
            assert systemd.recv(99, socket.MSG_DONTWAIT) == b"READY=1"
            run("", "true").check()
            assert agent_pid(agent) == daemon.pid
    assert daemon.returncode == 0


def test_systemd_accepts_the_unit(agent, machine):
    machine.run("cmake", "--install", BUILD, "--prefix", agent.folder).check()
    unit = agent.folder / "lib/systemd/system/corpoclaw.service"
    keys = unit.with_stem("corpoclaw-keys")

    result = machine.run("systemd-analyze", "verify", unit, keys).check()

    assert f"ExecStart={agent.folder}/bin/corpoclaw agent\n" in unit.read_text()
    assert f"ExecStart={agent.folder}/bin/corpoclaw keys serve\n" in keys.read_text()
    assert unit.name not in result.stderr and keys.name not in result.stderr


def test_a_service_takes_over_running_sandboxes_but_not_from_another_service(agent):
    with sandbox(agent, then="echo still here") as run, service(agent):
        assert len(listed(agent)) == 1
        second = agent.cli("agent")
        assert (second.status, "another agent" in second.stderr) == (2, True)
        assert finish(run) == (0, "still here\n", "")
    assert agent.actions("agent") == ["start", "stop", "start", "adopt", "stop"]


def test_a_bad_configuration_names_its_place(agent):
    (agent.folder / "agent.yaml").write_text("version: 1\nspare_slot: 3\n")

    result = agent.cli("agent", "--config", agent.folder / "agent.yaml")

    assert result.status == 2
    assert "agent.yaml:2:1:" in result.stderr
    assert "spare_slots" in result.stderr


def test_a_state_directory_that_others_can_write_is_refused(agent, run):
    agent.state_dir.mkdir()
    agent.state_dir.chmod(0o777)
    assert run("", "true").status == FAILED
    agent.state_dir.chmod(0o755)
    assert run("", "true").status == 0


def test_programs_and_maps_are_pinned_while_the_agent_runs(agent, run):
    run("", "true").check()
    roots = [agent.state_dir / "bpf", *Path("/sys/fs/bpf").glob("corpoclaw-*")]
    pins = [pin for root in roots for pin in root.glob("*/*")]

    assert {"from_sandbox", "to_sandbox", "sandboxes", "record_exec"} <= {p.name for p in pins}
    agent.cli("agent", "stop").check()
    assert not any(pin.exists() for pin in pins)


def test_the_resolver_runs_unprivileged_under_seccomp(agent, internet):
    with sandbox(agent, allow(FILES), before=f"{FETCH} >/dev/null"):
        pid = listed(agent)[0]["supervisor_pid"]
        children = [child for child in children_of(pid) if not has_ended(child)]
        own_network = os.readlink("/proc/self/ns/net")
        [resolver] = [c for c in children if os.readlink(f"/proc/{c}/ns/net") == own_network]
        status = status_of(resolver)
        mappings = Path(f"/proc/{resolver}/maps").read_text()

    assert "0" not in status["Uid"] + status["Gid"]
    assert (int(status["CapEff"][0], 16), status["Seccomp"]) == (0, ["2"])
    assert "bpf-map" not in mappings
    # Nor has a usual run's supervisor loaded that, which would cost each sandbox 400 KiB.
    assert "libcrypto" not in mappings


@pytest.mark.parametrize("propagation", ["shared", "private"])
def test_a_workspace_mounted_after_the_agent_started_is_the_one_used(agent, machine, propagation):
    script = f"""
        mount --make-r{propagation} /
        {" ".join(agent.run_argv("", "true"))}; sleep 0.5
        mkdir late; mount -t tmpfs late late; cd late; echo mounted >mark
        {" ".join(agent.run_argv("", "cat", "mark"))}
        corpoclaw agent stop
    """
    result = machine.run("unshare", "-m", "sh", "-ec", script, cwd=agent.workspace, env=agent.env)

    assert result.check().stdout == "mounted\n"


def test_it_works_where_no_cgroups_are_mounted(agent, machine):
    """As under `ip netns exec`, which mounts a fresh /sys."""
    command = agent.run_argv("limits: {memory: 256MiB}", "/usr/bin/python3", "-c", "b'x' * 2**29")
    script = 'umount -l /sys/fs/cgroup; "$@"; echo $?; corpoclaw agent stop; corpoclaw doctor >&2'

    result = machine.run(
        "unshare", "-m", "sh", "-c", script, "sh", *command, cwd=agent.workspace, env=agent.env
    )

    assert result.check().stdout == f"{KILLED}\n"
    assert "limits.memory" in result.stderr


def test_nothing_runs_on_a_kernel_without_conntracks_functions(agent, machine, monkeypatch):
    """A copy of the program asks for one that no kernel has."""
    machine.run("cmake", "--install", BUILD, "--prefix", agent.folder / "prefix").check()
    monkeypatch.setattr(machine, "corpoclaw", agent.folder / "prefix/bin/corpoclaw")
    errands.replace(machine.corpoclaw, b"bpf_skb_ct_lookup", b"bpf_skb_ct_absent")

    result = agent.run("", "echo", "ran")

    assert (result.status, result.stdout) == (FAILED, "")
    assert "BTF, for nf_conntrack too" in result.stderr


def test_a_caller_never_gets_another_namespaces_network(agent, machine):
    def from_elsewhere():
        argv = ["unshare", "--net", *agent.run_argv("", "true")]
        return machine.run(*argv, cwd=agent.workspace, env=agent.env)

    with sandbox(agent) as run:
        assert "another network namespace" in from_elsewhere().stderr
        finish(run)
    from_elsewhere().check()  # an idle agent makes way
    assert agent.actions("agent").count("start") == 2


def test_the_first_callers_limits_do_not_reach_later_runs(agent, machine, run):
    first = ["sh", "-c", 'ulimit -S -t 50; exec nice -n 15 "$@"', "sh", *agent.run_argv("", "true")]
    machine.run(*first, cwd=agent.workspace, env=agent.env).check()

    assert run("", "sh", "-c", "ulimit -t; nice").stdout == "unlimited\n0\n"


def test_output_that_cannot_be_written_is_an_error(agent, machine):
    argv = ["sh", "-c", '"$@" >/dev/full', "sh", *agent.run_argv("", "echo", "lost")]

    result = machine.run(*argv, cwd=agent.workspace, env=agent.env)

    assert (result.status, "No space left" in result.stderr) == (FAILED, True)
