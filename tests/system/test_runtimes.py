# SPDX-License-Identifier: Apache-2.0
"""What a command finds in its sandbox, and how it ends, on each runtime."""

import errno
import json
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

import oci
from background import PATIENCE
from oci import entry, symlink, tar
from rig.agent import FAILED, KILLED, held_by

# Scripts for `observe` get `attempt`, which gives 0 or the errno.
PRELUDE = """
import json, os, socket
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0
"""


def observe(run, policy, script, **settings):
    """Runs Python inside, and returns what the script left in `seen`."""
    source = f"{PRELUDE}{textwrap.dedent(script)}\nprint(json.dumps(seen))"
    return json.loads(run(policy, "python3", "-c", source, **settings).check().stdout)


@pytest.mark.every_tier
def test_the_streams_stay_apart_and_the_status_is_the_commands(run, runtime):
    script = "sha256sum; echo out >/dev/stdout; echo err >/dev/stderr; exit 42"
    data = bytes(range(256)) * 8192
    result = run("", "sh", "-c", script, stdin=data)

    assert result.stdout == f"{oci.digest(data).removeprefix('sha256:')}  -\nout\n"
    assert (result.status, result.stderr) == (42, "err\n")


@pytest.mark.every_tier
def test_the_end_of_the_command_is_the_end_of_the_sandbox(run, runtime):
    result = run("", "sh", "-c", "sleep 1000 & seq 100000; kill -USR1 $$")

    assert result.status == 128 + signal.SIGUSR1
    assert result.stdout.split() == [str(n) for n in range(1, 100001)]


@pytest.mark.every_tier
def test_a_command_that_cannot_run_ends_as_in_a_shell(run, runtime, workspace):
    (workspace / "plain").write_text("echo ran\n")

    missing, plain = run("", "no\x1bsuch"), run("", "./plain")
    complaint, _, advice = missing.stderr.partition("\n")
    assert (missing.status, complaint) == (127, "corpoclaw: no\\x1bsuch: command not found")
    assert "files.toolchains" in advice
    assert (plain.status, plain.stderr) == (126, "corpoclaw: ./plain: Permission denied\n")
    (workspace / "plain").chmod(0o755)
    assert run("", "./plain").check().stdout == "ran\n"


@pytest.mark.parametrize("runtime", ["runc", "gvisor"])
def test_a_failure_of_the_runtime_is_ours_and_quotes_it(agent, runtime):
    program = agent.folder / "bin" / {"runc": "runc", "gvisor": "runsc"}[runtime]
    agent.machine.write(program, "#!/bin/sh\nprintf 'out of \\033luck\\n' >&2; exit 1\n")
    program.chmod(0o755)
    result = agent.run("", "true", env={"PATH": f"{program.parent}:{agent.env['PATH']}"})

    assert result.status == FAILED
    assert f"{program.name} failed: out of \\x1bluck" in result.stderr


def test_a_command_starts_with_no_signal_ignored_or_blocked(agent, runtime):
    listing = ("env", "--list-signal-handling", "true")
    assert "PIPE" in agent.run("", "env", "--ignore-signal=PIPE", *listing).check().stderr
    assert agent.run("", *listing).check().stderr == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.every_tier
def test_a_signal_reaches_the_whole_job(agent, runtime, number):
    script = f"trap 'echo caught; exit 9' {int(number)}; sh -c 'echo ready; exec sleep 1000'"
    argv = agent.run_argv("", "sh", "-c", script)
    with subprocess.Popen(argv, cwd=agent.workspace, env=agent.env, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"ready\n"
        job.send_signal(number)
        assert job.communicate(timeout=PATIENCE)[0] == b"caught\n"
    assert job.returncode == 9


@pytest.mark.every_tier(soak=True)
def test_the_environment_and_arguments_are_exactly_what_was_named(run, runtime):
    policy = "env: {pass: [WANTED], set: {FIXED: 'a b'}}"
    env = {"WANTED": "x=\n", "AWS_SECRET_ACCESS_KEY": "hunter2"}
    script = 'printf "%s|" "$WANTED" "$FIXED" "$@"; cat /proc/[0-9]*/environ 2>&1; true'
    output = run(policy, "sh", "-c", script, "sh", "", "\udcff", env=env).check().stdout

    assert output.startswith("x=\n|a b||\\xff|")
    assert "FIXED=" in output
    assert "hunter2" not in output


def test_a_staged_workspace_takes_setgid_folders_and_foreign_owners(run, runtime, workspace):
    script = (
        "git init -q --shared=group; cp -a /usr/bin/true .; tar c /usr/bin/true | tar x; git add ."
    )

    run("", "sh", "-ec", f"{script}; chmod u+s true").check()

    assert not any(path.stat().st_mode & 0o4000 for path in workspace.rglob("*"))


@pytest.mark.every_tier(soak=True)
def test_the_command_has_no_privilege(run, runtime):
    seen = observe(
        run,
        "workspace: {mode: live}",
        """
        import ctypes, fcntl, termios
        libc = ctypes.CDLL(None, use_errno=True)
        status = dict(line.split(":") for line in open("/proc/self/status"))
        open("file", "w").close()
        seen = {
            "capabilities": [int(status[f"Cap{s}"], 16) for s in ("Inh", "Prm", "Eff", "Bnd")],
            "no_new_privs": libc.prctl(39, 0, 0, 0, 0),
            "processes": sorted(int(name) for name in os.listdir("/proc") if name.isdigit()),
            "me": os.getpid(),
            "descriptors": len(os.listdir("/proc/self/fd")) - 1,
            "chmod": [attempt(os.chmod, "file", mode) for mode in (0o755, 0o4755, 0o2755)],
            "create": attempt(os.open, "new", os.O_CREAT, 0o4755),
            "tiocsti": attempt(fcntl.ioctl, 0, termios.TIOCSTI, b"x"),
            "mount": libc.mount(b"x", b"/tmp", b"tmpfs", 0, None),
            "ptrace_init": libc.ptrace(16, 1, 0, 0),
            "raw_socket": attempt(socket.socket, socket.AF_INET, socket.SOCK_RAW, 1) != 0,
        }
        """,
    )

    assert seen.pop("processes") == [1, seen.pop("me")]
    assert seen == {
        "capabilities": [0, 0, 0, 0],
        "no_new_privs": 1,
        "descriptors": 3,
        "chmod": [0, errno.EPERM, errno.EPERM],
        "create": errno.EPERM,
        "tiocsti": errno.EPERM,
        "mount": -1,
        "ptrace_init": -1,
        "raw_socket": True,
    }


def test_on_runc_the_kernel_is_kept_at_a_distance(run, events):
    seen = observe(
        run,
        "",
        """
        os.chdir("/proc/self/ns")
        seen = {
            "uid_map": open("/proc/self/uid_map").read().split(),
            "namespaces": {name: os.readlink(name) for name in os.listdir()},
            "user_namespace": os.system("unshare --user true 2>/dev/null"),
            "masked": open("/proc/kallsyms").read() + open("/proc/cmdline").read(),
            "sysctl": attempt(open, "/proc/sys/kernel/shmmax", "w"),
        }
        """,
    )

    assert seen["uid_map"][::2] == ["0", "1"] and seen["uid_map"][1] != "0"
    for name in ("user", "mnt", "pid", "ipc", "uts", "net", "cgroup"):
        assert seen["namespaces"][name] != str(Path("/proc/self/ns", name).readlink())
    assert seen["user_namespace"] != 0
    assert (seen["masked"], seen["sysctl"]) == ("", errno.EROFS)
    [start] = events("start")
    held = held_by(start)
    assert "seccomp" in held["kernel.socket_families"]
    assert "seccomp" in held["kernel.modules"]
    assert held["lsm-profile"] in ("apparmor", "selinux", "none")


def test_only_listed_socket_families_exist(run, runtime):
    families = [int(socket.AF_UNIX), int(socket.AF_INET), int(socket.AF_NETLINK)]
    script = f"seen = [attempt(socket.socket, f, socket.SOCK_DGRAM) for f in {families}]"

    assert observe(run, "", script) == [0, 0, 0]
    narrow = "kernel: {socket_families: [inet]}"
    assert observe(run, narrow, script) == [errno.EAFNOSUPPORT, 0, errno.EAFNOSUPPORT]


@pytest.mark.every_tier(soak=True)
def test_the_root_has_the_system_and_nothing_private(agent, runtime):
    beside = agent.folder / "beside"
    beside.write_text("private")
    hidden = [beside, agent.state_dir, "/etc/shadow", "/etc/ssl/private", "/var/lib", "/boot"]
    seen = observe(
        agent.run,
        "",
        f"""
        home = os.environ["HOME"]
        folders = ("/", "/usr", "/etc", "/run", "/tmp", "/var/tmp", "/dev/shm", home, ".")
        seen = {{
            "shown": [path for path in {list(map(str, hidden))} if os.path.lexists(path)],
            "leftovers": os.listdir(home) + os.listdir("/run") + os.listdir("/tmp"),
            "writable": [f for f in folders if attempt(open, f + "/written-inside", "w") == 0],
            "cwd": os.getcwd(),
            "own_name": socket.gethostbyname(socket.gethostname()),
            "certificates": os.path.exists("/etc/ssl/certs/ca-certificates.crt"),
            "listing": os.popen("ls -l /etc /etc/mtab 2>&1 >/dev/null").read(),
        }}
        """,
    )

    assert seen == {
        "shown": [],
        "leftovers": [],
        "writable": ["/tmp", "/var/tmp", "/dev/shm", "/root", "."],
        "cwd": str(agent.workspace),
        "own_name": "127.0.0.1",
        "certificates": True,
        "listing": "",
    }
    assert (agent.workspace / "written-inside").exists()
    assert not Path("/tmp/written-inside").exists()


@pytest.mark.parametrize("mode", ["staged", "live"])
@pytest.mark.every_tier(soak=True)
def test_masks_and_read_only_paths_hold(agent, runtime, mode):
    agent.machine.sh("mkdir -p app/ci; echo key >app/.env; echo a >app/ci/job", agent.workspace)
    script = """
        seen = [
            attempt(open, "app/.env"),
            attempt(open, "app/ci/job", "a"),
            attempt(os.unlink, "app/.env"),
            attempt(os.rename, "app/ci", "app/old"),
            attempt(os.rename, "app", "old"),
        ]
    """
    policy = f"workspace: {{mode: {mode}}}\n"
    rules = "files: {deny: [app/.env], read_only: [app/ci]}"

    assert all(observe(agent.run, policy + rules, script))
    assert (agent.workspace / "app/.env").read_text() == "key\n"
    assert observe(agent.run, policy, script) == [0] * 5


def test_a_toolchain_is_shown_read_only_when_named(agent, runtime):
    tool = agent.folder / "tools/greet"
    agent.machine.write(tool, "#!/bin/sh\necho hello; touch $0.new 2>/dev/null || echo sealed\n")
    tool.chmod(0o755)
    tool.parent.chmod(0o777)

    named = agent.run(f"files: {{toolchains: [{tool.parent}]}}", tool)
    assert named.check().stdout == "hello\nsealed\n"
    assert agent.run("", tool).status == 127


def test_a_dev_server_answers_on_the_sandboxs_own_loopback(run, runtime):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        script = f"""
            address = {outside.getsockname()}
            before = attempt(socket.create_connection, address)
            server = socket.create_server(address)
            socket.create_connection(("localhost", address[1])).send(b"hello")
            seen = [before, server.accept()[0].recv(5).decode()]
        """
        assert observe(run, "", script) == [errno.ECONNREFUSED, "hello"]


@pytest.mark.every_tier
def test_the_pid_limit_is_exact(run, runtime):
    script = "for n in 2 3 4 5 6 7 8 9; do sleep 1000 & echo $n; done"

    def processes(limit):
        return int(run(f"limits: {{pids: {limit}}}", "sh", "-c", script).stdout.split()[-1])

    assert (processes(6), processes(40)) == (6, 9)


@pytest.mark.every_tier
def test_the_memory_limit_ends_what_exceeds_it(run, runtime):
    def fill(mebibytes):
        return run("limits: {memory: 64MiB}", "python3", "-ISc", f"b'x' * ({mebibytes} << 20)")

    assert fill(16).status == 0
    assert fill(256).status == KILLED


@pytest.mark.every_tier(soak=True)
def test_the_disk_limit_covers_the_workspace_home_and_tmp(run, runtime):
    script = """
        def fill(path, mebibytes):
            with open(path, "wb", buffering=0) as file:
                os.unlink(path)
                for _ in range(mebibytes):
                    file.write(b"x" * (1 << 20))
        folders = (".", os.environ["HOME"], "/tmp")
        seen = [[attempt(fill, f"{folder}/big", size) for size in (4, 40)] for folder in folders]
    """
    assert observe(run, "limits: {disk: 32MiB}", script) == [[0, errno.ENOSPC]] * 3


@pytest.mark.every_tier
def test_the_time_limit_ends_a_command_that_ignores_signals(run, runtime, events):
    result = run("limits: {time: 1s}", "sh", "-c", "trap '' TERM INT HUP; sleep 1000")

    assert result.status != 0
    assert [stop["reason"] for stop in events("stop")] == ["time"]


@pytest.mark.every_tier
def test_an_image_takes_the_place_of_the_hosts_folders(agent, runtime):
    bait = agent.folder / "bait"
    bait.mkdir()
    libraries = [word for word in agent.machine.sh("ldd /bin/sh").split() if word[0] == "/"]
    files = [entry(path, Path(path).read_bytes(), mode=0o755) for path in ["/bin/sh", *libraries]]
    layer = tar(*files, entry("etc/motd", "inside\n"), symlink("tmp", bait), symlink("dev", bait))
    layout = oci.Layout(agent.folder / "image")
    layout.tag(layout.manifest(layer, compression="", environment=["FROM=image"]))
    script = """
        read motd </etc/motd; echo $motd $FROM >result; echo x >/tmp/file; echo x >/dev/null
        test ! -e /usr/bin/python3 && ! { echo changed >/etc/motd; } 2>&-
    """

    agent.run("", "/bin/sh", "-ec", script, options=["--image", f"oci:{layout.path}"]).check()
    assert (agent.workspace / "result").read_text() == "inside image\n"
    assert list(bait.iterdir()) == []


@pytest.mark.every_tier(soak=True)
def test_root_unpacks_and_copies_files_of_other_owners(agent, run, runtime, workspace):
    agent.machine.sh("echo x >f; tar cf a.tar --owner=1234 --group=1234 f; rm f", workspace)

    result = run("", "sh", "-ec", "tar xf a.tar; cp -a /usr/bin/true .; stat -c %u:%g f true")

    assert result.check().stdout == "0:0\n0:0\n"
