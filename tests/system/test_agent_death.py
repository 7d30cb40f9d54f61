# SPDX-License-Identifier: Apache-2.0
"""What survives the agent's death, its upgrade or starvation, and a supervisor's death."""

import os
import signal
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

import pytest

from background import agent_pid, finish, go, has_ended, listed, notice, process, sandbox, service
from rig import BUILD, census, errands
from rig.agent import FAILED, KILLED
from rig.egress_cases import FETCH, FILES, allow, send
from rig.guest.disk import PREFIX
from rig.internet import ECHO, GREETING
from rig.machine import wait_for

SENSOR_UNREAD = "What it had not read from the sensor is not counted; the `stop` event says so."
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


def test_a_power_cut_is_marked_and_a_mere_crash_is_not(agent, run):
    run("", "true").check()
    kill_agent(agent)
    run("", "true").check()
    kill_agent(agent)
    assert "gap" not in agent.actions("agent")

    (agent.state_dir / "boot").write_text("the id of an earlier boot\n")
    run("", "true").check()
    agent.cli("agent", "stop").check()

    assert agent.actions("agent").count("gap") == 1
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
