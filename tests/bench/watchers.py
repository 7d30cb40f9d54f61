# SPDX-License-Identifier: Apache-2.0
"""auditd and Tetragon, with rules like the benchmark's policy. They run only in its guest."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.counted import CALLS, DENIED, DENIED_PROGRAM, READ_ONLY, SECRET, CountedGuest
from rig import SYSTEM_PATH
from rig.guest.kernel import CACHE
from rig.machine import wait_for

AUDITD = Path("/usr/sbin/auditd")
TETRAGON = Path("/usr/sbin/tetragon")
UNPACKED_AUDITD = CACHE / "auditd"  # installing the package would start it on this machine
ADVICE = {
    AUDITD: f"`apt-get download auditd libauparse0`, and `dpkg-deb -x` both into {UNPACKED_AUDITD}",
    TETRAGON: "put `tetragon` on PATH, with its objects in ../lib/tetragon/bpf",
}

AUDIT_LOG = "/work/audit.log"
# Its cheapest format, and no more syncs than the agent's four a second.
AUDITD_CONF = f"""
log_file = {AUDIT_LOG}
log_format = RAW
flush = INCREMENTAL_ASYNC
freq = 10000
max_log_file_action = IGNORE
space_left = 75
admin_space_left = 50
plugin_dir = /etc/audit/plugins.d
"""
AUDIT_RULES = [
    "-b 8192",
    *(f"-w {path} -p rwxa -k denied" for path in (*DENIED, DENIED_PROGRAM)),
    f"-w {READ_ONLY} -p wa -k read_only",
    "-a always,exit -F arch=b64 -S execve -k exec",
]

TETRAGON_LOG = "/work/tetragon.log"
TETRAGON_POLICY = f"""
apiVersion: cilium.io/v1alpha1
kind: TracingPolicy
metadata: {{name: bench}}
spec:
  lsmhooks:
  - hook: file_open
    args: [{{index: 0, type: file}}]
    selectors:
    - matchNamespaces: &contained [{{namespace: Pid, operator: NotIn, values: [host_ns]}}]
      matchArgs:
      - {{index: 0, operator: Prefix, values: [{", ".join(map(str, (*DENIED, DENIED_PROGRAM)))}]}}
      matchActions: &deny [{{action: Override, argError: -1}}]
  - hook: bprm_check_security
    args: [{{index: 0, type: linux_binprm}}]
    selectors:
    - matchNamespaces: *contained
      matchArgs: [{{index: 0, operator: NotPrefix, values: [{CALLS.parent}, /dev/init]}}]
      matchActions: *deny
"""


def find_files() -> dict[Path, Path]:
    """Of the peers that this machine has, by their place in the guest."""
    files = {}
    if auditd := shutil.which("auditd", path=f"{UNPACKED_AUDITD}/sbin:{SYSTEM_PATH}"):
        for name in "auditd", "auditctl":
            files[AUDITD.with_name(name)] = Path(auditd).with_name(name)
        for library in UNPACKED_AUDITD.glob("lib/*/libauparse.so.0"):
            files["/usr" / library.relative_to(UNPACKED_AUDITD)] = library
    if tetragon := shutil.which("tetragon"):
        files[TETRAGON] = Path(tetragon)
        files[Path("/var/lib/tetragon")] = Path(tetragon).resolve().parents[1] / "lib/tetragon/bpf"
    return files


@contextmanager
def daemon(guest: CountedGuest, command: str, is_ready: str) -> Iterator[None]:
    pid = int(guest.sh(f"setsid {command} >daemon.out 2>&1 </dev/null & echo $!"))
    wait = f"until {is_ready}; do kill -0 {pid} || exec tail daemon.out; sleep 1; done"
    if complaint := guest.sh(wait):
        raise RuntimeError(f"{command} has ended:\n{complaint}")
    try:
        yield
    finally:
        guest.sh(f"kill {pid}")
        wait_for(lambda: not guest.exists(Path(f"/proc/{pid}/exe")), command, guest.patience, 1)


@contextmanager
def auditd(guest: CountedGuest) -> Iterator[None]:
    """Every later process of the guest pays for auditing, even once this has ended."""
    guest.sh("mkdir -p /etc/audit/plugins.d; ln -sfn /run /var/run")
    guest.write(Path("/etc/audit/auditd.conf"), AUDITD_CONF)
    with daemon(guest, f"{AUDITD} -n", f"grep -qs DAEMON_START {AUDIT_LOG}"):
        guest.sh("\n".join(f"auditctl {rule}" for rule in AUDIT_RULES))
        yield


def count_audited(guest: CountedGuest, key: str) -> int:
    return int(guest.sh(f"""grep -c '^type=SYSCALL.* exe="{CALLS}".* key="{key}"' {AUDIT_LOG}"""))


@contextmanager
def tetragon(guest: CountedGuest) -> Iterator[None]:
    guest.write(Path("/work/tetragon.yaml"), TETRAGON_POLICY)
    # The mounts are its own, so that its pins end with it.
    mounts = "mount -t bpf bpf /sys/fs/bpf; mount -t tracefs tracefs /sys/kernel/tracing"
    command = (
        f"""unshare -m sh -ec '{mounts}; exec "$@"' sh """
        f"{TETRAGON} --tracing-policy tetragon.yaml --export-filename {TETRAGON_LOG} "
        """--export-denylist '{"event_set":["PROCESS_EXIT"]}' --export-file-max-size-mb 1000 """
        "--health-server-address ''"
    )
    with daemon(guest, command, "grep -q 'Listening for events' daemon.out"):
        if not guest.run("unshare", "-pf", "cat", SECRET).status:
            raise RuntimeError("Tetragon does not hold its policy")
        yield


def count_traced(guest: CountedGuest) -> int:
    pattern = f'^{{"process_exec":{{"process":{{[^}}]*"binary":"{CALLS}"'
    return int(guest.sh(f"grep -c '{pattern}' {TETRAGON_LOG}"))
