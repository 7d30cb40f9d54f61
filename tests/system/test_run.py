# SPDX-License-Identifier: Apache-2.0
"""`run` itself: its refusals, its choice of runtime, its streams, and what it leaves in the log."""

import json
import shutil
import signal
import time

import pytest

from background import PATIENCE, process, sandbox
from rig.agent import FAILED, TCG_WARNING
from rig.egress_cases import CURL, FILES, allow
from rig.internet import HOST, WEB
from rig.machine import wait_for


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("-- true", "--policy FILE"),
        ("--profile offline", "give the command"),
        ("--profile ofline -- true", "offline"),
        ("--polcy x -- true", "did you mean '--policy'"),
        ("--policy absent.yaml -- true", "absent.yaml"),
        ("--profile offline --workspace absent -- true", "absent"),
        ("--profile offline --runtime gviser -- true", "did you mean 'gvisor'"),
        ("--profile offline --runtime ../runc -- true", "no runtime"),
        ("--profile offline --runtime firecracker -- true", "firecracker"),
        ("--profile offline --as no-such-account -- true", "no account"),
    ],
)
def test_own_failures_are_125_with_the_cause(agent, arguments, complaint):
    result = agent.cli("run", *arguments.split())

    assert (result.status, complaint in result.stderr) == (FAILED, True), result


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ("egres: {}", ":3:1: "),
        ("trust: agent", "--runtime gvisor"),
        ("trust: untrusted", "--runtime gvisor"),
        (
            allow("name: a.example, broker: {credential: {env: K, header: k, from_file: /k}}"),
            "the secret /k: cannot open it",
        ),
    ],
)
def test_a_policy_that_cannot_be_kept_runs_nothing(run, policy, complaint):
    result = run(policy, "echo", "ran")

    assert (result.status, result.stdout, complaint in result.stderr) == (FAILED, "", True), result


@pytest.mark.parametrize("policy", ["", "trust: internal"])
def test_auto_takes_gvisor_and_says_why(run, events, policy):
    result = run(policy, "true", options=["--runtime", "auto"]).check()

    assert "cloud-hypervisor is not available" in result.stderr
    assert [start["runtime"] for start in events("start")] == ["gvisor"]


def test_auto_never_falls_back_to_runc(agent, plugins):
    (plugins / "gvisor.so").unlink()

    assert "never picks runc" in agent.cli("run", "--profile", "offline", "true").stderr
    agent.cli("run", "--profile", "offline", "--runtime", "runc", "true").check()


def shell(agent, script, *command):
    argv = ["bash", "-c", script, "bash", *agent.run_argv("", *command)]
    return agent.machine.run(*argv, cwd=agent.workspace, env=agent.env)


def test_a_policy_may_come_from_a_pipe(agent):
    script = "corpoclaw run --runtime runc --policy <(echo 'version: 1') -- echo ran"

    assert shell(agent, script).check().stdout == "ran\n"


@pytest.mark.every_tier
def test_streams_behave_as_in_a_pipeline(agent, runtime):
    both = "for i in $(seq 200); do echo out$i; echo err$i >&2; done"
    size = "3M" if agent.emulated else "20M"
    big = f'head -c {size} /dev/urandom >../in; "$@" <../in | cmp - ../in'

    merged = shell(agent, '"$@" 2>&1', "sh", "-c", both).stdout.removeprefix(TCG_WARNING)
    assert merged.split() == [f"{kind}{i}" for i in range(1, 201) for kind in ("out", "err")]
    line, status = shell(agent, '"$@" | head -1; echo ${PIPESTATUS[0]}', "yes").stdout.split()
    assert line == "y"
    assert int(status) == 128 + signal.SIGPIPE or runtime == "gvisor"  # which gives only EPIPE
    assert shell(agent, '"$@" <&- 2>&-', "cat").status == 0
    shell(agent, big, "cat").check()


@pytest.mark.every_tier(soak=True)
def test_every_event_says_whose_it_is(agent, run, runtime, internet):
    names = ["--tenant", "bank", "--user", "ada", "--task", "T-1"]
    policy = agent.policy_file(allow(FILES))
    digest = json.loads(agent.cli("policy", "check", policy, "--json").stdout)["digest"]

    script = f"{CURL} -4 https://files.example.com/large | wc -c"
    size = int(run(allow(FILES), "sh", "-c", script, options=names).check().stdout)

    own = [e for e in agent.events() if e["type"] not in ("agent", "admin", "checkpoint")]
    assert {(e["tenant"], e["user"], e["task"]) for e in own} == {("bank", "ada", "T-1")}
    assert len({event["sandbox"] for event in own}) == 1
    assert [(e["type"], e["policy_digest"]) for e in (own[0], own[-1])] == [
        ("start", digest),
        ("stop", digest),
    ]
    assert [WEB] in [lookup["addresses"] for lookup in agent.events("dns")]
    opened, closed = agent.events("connection")
    assert (opened["state"], opened["server_name"]) == ("open", "files.example.com")
    assert (closed["state"], closed["name"], closed["address"]) == (
        "closed",
        "files.example.com",
        WEB,
    )
    assert closed["bytes_received"] > size > closed["bytes_sent"] > 0


@pytest.mark.every_tier(soak=True)
def test_an_exec_has_its_arguments_and_lineage(run, events, runtime):
    odd = "two words\n\x1b[31m"
    run(
        "", "sh", "-c", 'bash -c \'/bin/true "$0" ""; :\' "$0"; /bin/true $(seq 9999); :', odd
    ).check()

    short, long = (event for event in events("exec") if event["path"].endswith("/bin/true"))
    assert short["argv"] == ["/bin/true", "two words\\x0a\\x1b[31m", ""]
    assert [process["name"] for process in short["lineage"]] == ["bash", "sh", "corpoclaw-init"]
    assert short["process"]["parent_pid"] == short["lineage"][0]["pid"]
    assert (short["argv_truncated"], long["argv_truncated"]) == (False, True)
    assert short["observer"] == ("host" if runtime == "runc" else "guest")


@pytest.mark.case("agent", "A burst of execs is logged or counted exactly", peer="burst")
def test_a_burst_of_execs_is_logged_or_counted(agent, run, runtime, events):
    count = 50 if agent.emulated else {"runc": 1000, "gvisor": 300}[runtime]
    run(
        "", "sh", "-c", f"i=0; while [ $((i += 1)) -le {count} ]; do /bin/true & done; wait"
    ).check()

    assert len(events("exec")) + sum(loss["count"] for loss in events("loss")) == count + 1


@pytest.mark.parametrize("runtime", ["runc", "gvisor"])  # doctor tries no emulation
def test_doctor_predicts_what_a_run_gets(agent, run, events, runtime):
    report = agent.cli_json("doctor")
    run("files: {deny: [/etc/shadow]}", "true").check()

    runtimes = {entry["name"]: entry for entry in report["runtimes"]}
    assert [name for name, entry in runtimes.items() if entry["ok"]] == ["runc", "gvisor"]
    assert all(m in runtimes[runtime]["mechanisms"] for m in events("start")[0]["mechanisms"])
    assert all(finding["ok"] != bool(finding["fix"]) for finding in report["host"])
    [table] = (finding for finding in report["host"] if finding["name"] == "conntrack")
    entries = int(agent.machine.sh("cat /proc/sys/net/netfilter/nf_conntrack_max"))
    assert f"{entries} entries, {entries // 5120} times a sandbox's limit" in table["detail"]
    assert {report["auto"], *report["auto_by_trust"].values()} == {"gvisor"}
    host = {finding["name"]: finding["ok"] for finding in report["host"]}
    assert (host["kvm"], host["guest-kernel"]) == (False, True)
    assert runtimes["runc"]["detail"].endswith("/runc")
    assert "--accel tcg" in runtimes["qemu"]["fix"]
    snp, tdx = (" ".join(finding["missing"]) for finding in report["confidential"])
    assert "kvm_amd.sev_snp=1" in snp and "/dev/sev" in snp
    assert "kvm_intel.tdx=1" in tdx and "quote generation service" in tdx
    assert "guest's kernel" not in snp + tdx  # the one that is shipped has the drivers


def test_doctor_finds_a_runtime_that_is_installed_but_broken(agent, machine):
    runc = shutil.which("runc", path=agent.env["PATH"])

    result = machine.run(
        "unshare", "-m", "sh", "-c", f"mount --bind /bin/false {runc}; corpoclaw doctor"
    )

    assert "NO   runc" in result.check().stdout
    assert "yes  gvisor" in result.stdout


def test_a_signal_gets_through_while_no_one_reads_the_output(agent):
    with sandbox(agent, then="exec yes") as run:
        print("go", file=run.stdin, flush=True)
        wait_for(lambda: ["yes"] in [e["argv"] for e in agent.events("exec")], "the command")
        time.sleep(0.3)
        run.terminate()
        [stop] = wait_for(lambda: agent.events("stop"), "the command to end")

    assert stop["exit_status"] == 128 + signal.SIGTERM


@pytest.mark.case("honest", "Data written to a socket just before the exit arrives")
def test_data_written_just_before_the_exit_arrives(agent, run, runtime):
    size = 600_000
    program = f"""
import socket
socket.create_connection(("{HOST}", 9100)).sendall(b"x" * {size})
"""

    late_reader = f"""
import socket, time
server = socket.create_server(("{HOST}", 9100))
print("up", flush=True)
connection = server.accept()[0]
time.sleep(1)
print(len(connection.makefile("rb").read({size})))
"""
    with process(agent, ["python3", "-IS", "-c", late_reader]) as server:
        assert server.stdout.readline() == "up\n"
        run(allow(f"cidr: {HOST}, ports: [9100]"), "python3", "-IS", "-c", program).check()
        assert server.communicate(timeout=PATIENCE)[0] == f"{size}\n"
