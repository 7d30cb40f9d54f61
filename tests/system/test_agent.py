# SPDX-License-Identifier: Apache-2.0
"""The agent's life: on demand or as a service, and what survives its death or a supervisor's."""

import os
import signal
import socket
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

import pytest

from background import agent_pid, finish, go, has_ended, listed, notice, process, sandbox, service
from processes import children_of, status_of
from rig import BUILD, census, errands
from rig.agent import FAILED, KILLED
from rig.egress_cases import FETCH, FILES, allow, send
from rig.guest.disk import PREFIX
from rig.internet import ECHO, GREETING
from rig.machine import wait_for

SENSOR_UNREAD = "What it had not read from the sensor is not counted; the `stop` event says so."


def actions(agent):
    return [event["action"] for event in agent.events("agent")]


def kill_agent(agent):
    pid = agent_pid(agent)
    agent.machine.signal(pid, signal.SIGKILL)
    wait_for(lambda: agent.machine.call(has_ended, pid), "the agent to end")


def processes_of(machine, sandbox_id):
    found = machine.call(census.read_all, "/sys/fs/cgroup", f"**/{sandbox_id}/**/cgroup.procs")
    return [Path("/proc", pid) for pid in "".join(found.values()).split()]


def network_of(machine, sandbox_id):
    inside = processes_of(machine, sandbox_id)
    return next(p / "ns/net" for p in inside if "eth0" in machine.read(p / "net/dev"))


# Takes a dead VMM's place at its tap, and joins that to `eth0` in a network of its own.
IN_THE_GUESTS_PLACE = """
import ctypes, fcntl, os, select, struct, time
TUNSETIFF, TUNSETVNETHDRSZ = 0x400454CA, 0x400454D8
TAP_WITH_VNET_HEADER, CLONE_NEWNET = 0x5002, 0x40000000
def tap(name):
    fd = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(fd, TUNSETIFF, struct.pack("16sH22x", name, TAP_WITH_VNET_HEADER))
    fcntl.ioctl(fd, TUNSETVNETHDRSZ, struct.pack("i", 12))
    return fd
for _ in range(600):
    try:
        outer = tap(b"tap0")
        break
    except OSError:  # the VMM has yet to let go
        time.sleep(0.1)
assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
inner = tap(b"eth0")
print("up", flush=True)
while True:
    for fd in select.select([inner, outer], [], [])[0]:
        try:
            os.write(outer if fd == inner else inner, os.read(fd, 1 << 16))
        except OSError:  # eth0 is not up yet
            pass
"""


def shell_in(network):
    return ["nsenter", f"--net={network}", "sh", "-c"]


@contextmanager
def workloads_place(agent, network, gateway):
    """Gives the start of a command that sends from where a dead sandbox's workload did."""
    machine, enter = agent.machine, shell_in(network)
    own_mac = machine.run(*enter, "ip -brief link show eth0").check().stdout.split()[2]
    gateway_mac = machine.run(*enter, "ip -6 neighbour").check().stdout.split()[4]
    with ExitStack() as stack:
        if agent.runtime == "qemu":
            argv = [*enter, 'exec python3 -ISc "$0"', IN_THE_GUESTS_PLACE]
            guest = stack.enter_context(process(agent, argv))
            assert guest.stdout.readline() == "up\n", guest.stderr.read()
            enter = shell_in(f"/proc/{guest.pid}/ns/net")
            quietly = "addrgenmode none arp off"
            machine.run(*enter, f"ip link set eth0 address {own_mac} {quietly}").check()
        # gVisor had taken the address for its own stack.
        restore = f"""
            set -e
            ip link set eth0 up
            ip address replace {gateway + 1}/30 dev eth0
            ip neighbour replace {gateway} dev eth0 lladdr {gateway_mac}
            ip route replace default via {gateway}
        """
        machine.run(*enter, restore).check()
        yield enter


def test_runs_at_once_share_one_agent(agent, machine):
    command = " ".join(agent.run_argv("", "echo", "ran"))
    script = f"for i in 1 2 3 4 5 6; do {command} & done; wait"

    result = machine.run("sh", "-c", script, cwd=agent.workspace, env=agent.env)

    assert (result.stdout, result.stderr) == ("ran\n" * 6, "")
    assert actions(agent) == ["start"]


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
    assert actions(agent) == ["start", "stop", "start", "adopt", "stop"]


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


@pytest.mark.case(
    "agent",
    "With the agent dead, names resolve, allowed traffic flows and a leak kills",
    peer="dns-restart",
)
def test_without_the_agent_allowed_traffic_flows_and_a_leak_is_killed(agent, runtime, internet):
    with sandbox(agent, allow(FILES), then=f"{FETCH}; {send(ECHO, 9000)}") as run:
        kill_agent(agent)
        status, out, err = finish(run)

    assert (status, out) == (KILLED, GREETING)
    assert ECHO in err
    assert not any(packet.address == ECHO for packet in internet.seen().packets)
    own = [event for event in agent.events() if event["sandbox"]]
    assert [event["sandbox_sequence"] for event in own] == list(range(1, len(own) + 1))
    assert [event["type"] for event in own[-2:]] == ["kill", "stop"]


@pytest.mark.case("agent", "The next agent adopts a sandbox")
@pytest.mark.case("agent", "An open connection outlives the agent, and the next one's start")
def test_the_next_agent_adopts_a_sandbox_and_can_kill_it(agent, runtime, internet):
    def echoed(word):
        print(word, file=run.stdin, flush=True)
        return run.stdout.readline().strip()

    with sandbox(agent, allow(f"cidr: {ECHO}"), then=f"exec busybox nc {ECHO} 9000") as run:
        go(run)
        assert echoed("first") == "first"
        [before] = listed(agent)
        kill_agent(agent)
        assert echoed("alone") == "alone"
        assert listed(agent) == [before]
        assert echoed("adopted") == "adopted"
        agent.cli("kill", before["sandbox"]).check()
        assert run.wait() == KILLED


@pytest.mark.case("agent", "Agent and supervisor both dead: the kernel still decides")
@pytest.mark.case("agent", "The next agent finishes a teardown, and logs the latched kill")
def test_with_agent_and_supervisor_dead_the_kernel_still_decides(agent, machine, runtime, internet):
    """Only the link's own program and maps are left, and they know allowed from forbidden."""
    knock = f"printf kept | busybox nc -w 1 {ECHO}"
    with sandbox(
        agent, allow(f"cidr: {ECHO}, ports: [9000]"), then="cat /etc/resolv.conf; read go"
    ) as run:
        go(run)
        gateway = ip_address(run.stdout.readline().split()[1])
        [info] = listed(agent)
        network = machine.call(os.open, network_of(machine, info["sandbox"]), os.O_RDONLY)
        kill_agent(agent)
        machine.signal(info["supervisor_pid"], signal.SIGKILL)
        assert run.wait() == FAILED
    wait_for(lambda: not processes_of(machine, info["sandbox"]), "the sandbox to end")

    held = f"/proc/{machine.call(os.getpid)}/fd/{network}"
    with workloads_place(agent, held, gateway) as enter:
        allowed_then_not = f"printf kept | busybox nc {ECHO} 9000; {knock} 9001"
        assert machine.run(*enter, allowed_then_not).stdout == "kept"
        assert machine.run(*enter, f"{knock} 9000").stdout == ""  # latched by now

    listed(agent)  # which starts an agent, as there is a sandbox
    [stop] = wait_for(lambda: agent.events("stop"), "the next agent to clean up")
    assert stop["reason"] == "orphaned"
    assert [kill["attempt"] for kill in agent.events("kill")] == [f"reach {ECHO} on port 9001"]
    assert "eth0" not in machine.run(*shell_in(held), "ip link").check().stdout
    machine.call(os.close, network)

    assert internet.seen().bytes_to(ECHO) == b"kept"
    assert {packet.port for packet in internet.seen().packets} == {9000}


@pytest.mark.case("agent", "A dead supervisor's sandbox is ended, and its work kept")
def test_a_dead_supervisors_sandbox_is_ended_and_its_work_kept(agent, runtime):
    with sandbox(agent, before="echo precious >work.txt") as run:
        [info] = listed(agent)
        agent.machine.signal(info["supervisor_pid"], signal.SIGKILL)
        assert run.wait() == FAILED
    [stop] = wait_for(lambda: agent.events("stop"), "the agent to clean up")

    assert (stop["reason"], stop["workspace"]["result"]) == ("orphaned", "quarantined")
    agent.cli("workspace", "restore", info["sandbox"]).check()
    assert agent.machine.read(agent.workspace / "work.txt") == "precious\n"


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


@pytest.mark.case("agent", "An upgrade under a running sandbox", peer="dns-restart")
def test_an_upgrade_loses_nothing(agent, machine, runtime, internet, monkeypatch):
    def install():
        machine.run("rm", "-rf", prefix).check()
        if machine.emulated:
            machine.sh(f"cp -a {PREFIX} {prefix}")
        else:
            machine.run("cmake", "--install", BUILD, "--prefix", prefix).check()

    def pinned_builds():
        roots = {agent.state_dir: "bpf", Path("/sys/fs/bpf"): "corpoclaw-*"}.items()
        return sum(
            len(machine.call(errands.matching, top, f"{name}/*/from_sandbox"))
            for top, name in roots
        )

    prefix = agent.folder / "prefix"
    monkeypatch.setattr(machine, "corpoclaw", prefix / "bin/corpoclaw")
    install()
    then = f"{FETCH}; read go; {FETCH}; {send(ECHO, 9000)}"
    with sandbox(agent, allow(FILES), then=then) as run:
        assert "1 running" in agent.cli("agent", "stop").check().stderr
        go(run)
        assert run.stdout.readline() == GREETING  # looked up and fetched with no agent

        # Another source file name in the BPF objects makes them another build's.
        install()
        machine.call(errands.replace, machine.corpoclaw, b"bpf/reject.h", b"bpf/REJECT.h")
        with service(agent):
            assert agent.run(allow(FILES), "sh", "-c", FETCH).stdout == GREETING
            assert pinned_builds() == 2
            assert finish(run)[:2] == (KILLED, GREETING)
            wait_for(lambda: pinned_builds() == 1, "the old build's programs to go")

    assert not any(packet.address == ECHO for packet in internet.seen().packets)
    assert sum(event["state"] == "open" for event in agent.events("connection")) == 3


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
    assert actions(agent).count("start") == 2


def test_the_first_callers_limits_do_not_reach_later_runs(agent, machine, run):
    first = ["sh", "-c", 'ulimit -S -t 50; exec nice -n 15 "$@"', "sh", *agent.run_argv("", "true")]
    machine.run(*first, cwd=agent.workspace, env=agent.env).check()

    assert run("", "sh", "-c", "ulimit -t; nice").stdout == "unlimited\n0\n"


def test_output_that_cannot_be_written_is_an_error(agent, machine):
    argv = ["sh", "-c", '"$@" >/dev/full', "sh", *agent.run_argv("", "echo", "lost")]

    result = machine.run(*argv, cwd=agent.workspace, env=agent.env)

    assert (result.status, "No space left" in result.stderr) == (FAILED, True)


def test_a_power_cut_is_marked_and_a_mere_crash_is_not(agent, run):
    run("", "true").check()
    kill_agent(agent)
    run("", "true").check()
    kill_agent(agent)
    assert "gap" not in actions(agent)

    (agent.state_dir / "boot").write_text("the id of an earlier boot\n")
    run("", "true").check()
    agent.cli("agent", "stop").check()

    assert actions(agent).count("gap") == 1
    assert not (agent.state_dir / "boot").exists()


@pytest.mark.case(
    "agent",
    "A supervisor is starved, and then dies",
    weaker=dict.fromkeys(("gvisor", "qemu"), SENSOR_UNREAD),
)
def test_what_a_dead_supervisor_never_read_is_still_accounted_for(agent, runtime, internet):
    knock = f"busybox nc -w {6 if agent.emulated else 1} {ECHO} 9000"
    then = f"for i in 1 2 3 4 5; do /bin/true; done; {knock}; echo tried"
    with sandbox(agent, then=f"{then}; read never") as run:
        supervisor = listed(agent)[0]["supervisor_pid"]
        wait_for(lambda: agent.events("exec"), "the first exec")
        agent.machine.signal(supervisor, signal.SIGSTOP)
        go(run)
        assert run.stdout.readline() == "tried\n"
        agent.machine.signal(supervisor, signal.SIGKILL)
    [stop] = wait_for(lambda: agent.events("stop"), "the agent to clean up")

    assert internet.seen().packets == []
    losses = [(e["source"], e["count"]) for e in agent.events("loss")]
    assert losses == ([("supervisor", 6)] if runtime == "runc" else [])
    assert ("may be missing" in stop["error"]) == (runtime != "runc")
    [kill] = agent.events("kill")
    assert (kill["reason"], kill["attempt"]) == ("unlisted", f"reach {ECHO} on port 9000")


@pytest.mark.case("agent", "The agent is starved")
def test_a_starved_agent_opens_nothing_and_holds_up_nothing(agent, runtime, internet):
    with sandbox(agent, allow(FILES), then=f"{FETCH}; {send(ECHO, 9000)}") as run:
        starved = agent_pid(agent)
        agent.machine.signal(starved, signal.SIGSTOP)
        try:
            go(run)
            assert run.stdout.readline() == GREETING
            assert "was killed" in notice(run)
        finally:
            agent.machine.signal(starved, signal.SIGCONT)
        assert run.wait() == KILLED

    assert not any(packet.address == ECHO for packet in internet.seen().packets)
    assert [kill["reason"] for kill in agent.events("kill")] == ["unlisted"]
