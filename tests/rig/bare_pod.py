# SPDX-License-Identifier: Apache-2.0
"""A pod without containerd: the real plugin, hook and runc, and a CRI that only nods."""

import json
import shlex
import socket
import struct
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rig.agent import Agent
from rig.machine import Result
from rig.protobuf import field

PREFACE = 24
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
VERBOSE_STATUS = b"\0\0\0\0\x02\x08\x01"

POLICY = """
require: [bpf-lsm]
files:
  deny: [/w/secret, ~/.ssh, /etc/passwd, .env]
  read_only: [/w/hooks]
exec:
  allow: [/usr/bin, /usr/sbin]
  deny: [/usr/bin/openssl]
  on_violation: deny
kernel:
  on_violation: deny
"""

TRIES = """
try() { name=$1; shift; ("$@") >/dev/null 2>&1 && echo $name works || echo $name fails; }
write() { echo >"$1"; }
load() { read word <"$1"; }
try plain load /w/plain
try dotenv load /w/.env
try write write /w/new
try hook write /w/hooks/new
try listed /usr/bin/true
try denied openssl version
try unlisted /w/true
try autoload ip link add d0 type dummy
try module busybox rmmod no_such_module
"""
OUTCOMES = "plain works, dotenv fails, write works, hook fails, listed works, denied fails, "
OUTCOMES += "unlisted fails, autoload fails, module fails"


def by_hand(parent: str, name: str, script: str) -> str:
    """The command for a container that no hook hears of."""
    cgroup = f"/sys/fs/cgroup{parent}/{name}"
    start = f'mkdir -p {cgroup}; echo 0 >{cgroup}/cgroup.procs; exec unshare -pf sh -c "$0"'
    return shlex.join(["sh", "-c", start, script])


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def header(name: bytes, value: bytes) -> bytes:
    return bytes([0, len(name)]) + name + bytes([len(value)]) + value


def answer_call(connection: socket.socket, config: bytes, failures: list[bytes]) -> None:
    """Status gets the configuration. Any other call gets an empty answer, or the next failure."""
    with connection, connection.makefile("rb") as calls:
        calls.read(PREFACE)
        while head := calls.read(9):
            payload = calls.read(int.from_bytes(head[:3]))
            if head[3] != DATA or not payload:
                continue
            stream = int.from_bytes(head[5:])
            body = field(2, field(1, b"config") + field(2, config)) * (payload == VERBOSE_STATUS)
            status = b"0"
            if failures and payload.endswith(failures[0]):
                status = b"2"
                del failures[0]
            opening = header(b":status", b"200") + header(b"content-type", b"application/grpc")
            connection.sendall(
                frame(SETTINGS, 0, 0)
                + frame(HEADERS, END_HEADERS, stream, opening)
                + frame(DATA, 0, stream, struct.pack(">BI", 0, len(body)) + body)
                + frame(HEADERS, END_HEADERS | END_STREAM, stream, header(b"grpc-status", status))
            )


def serve_cri(path: Path, base_spec: Path, *handlers: str) -> list[bytes]:
    """The first handler is the default one, and without any that is runc.

    Each pod's id that is put in the returned list makes one call about that pod fail.
    """
    failures: list[bytes] = []
    names = handlers or ("runc",)
    runtimes = {
        name: {"runtimeType": f"io.containerd.{name}.v2", "baseRuntimeSpec": str(base_spec)}
        for name in names
    }
    config = {"containerd": {"defaultRuntimeName": names[0], "runtimes": runtimes}}
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()

    def serve() -> None:
        while True:
            try:
                answer_call(listener.accept()[0], json.dumps(config).encode(), failures)
            except ConnectionError:
                continue

    threading.Thread(target=serve, daemon=True).start()
    return failures


def hooks(agent: Agent) -> dict[str, Any]:
    program = agent.machine.corpoclaw.with_name("corpoclaw-cni")
    options = ["--config", agent.env["CORPOCLAW_CONFIG"], "--state-dir", str(agent.state_dir)]
    return {"createRuntime": [{"path": str(program), "args": [program.name, "hook", *options]}]}


class BarePod:
    """Its containers see the machine's /usr, and `files` as /w."""

    def __init__(self, agent: Agent, namespace: str, handler: str = "") -> None:
        self.agent, self.machine, self.namespace = agent, agent.machine, namespace
        self.id, self.handler = uuid.uuid4().hex, handler
        self.uid = self.id
        self.name = f"p{self.id[:8]}"
        self.cgroup = f"/kubepods/besteffort/pod{self.uid}"
        self.folder = self.machine.make_folder()
        self.files = self.folder / "w"
        self.root = self.folder / "root"
        self.machine.sh(
            f"""
            mkdir -p {self.files} {self.root}/etc {self.root}/root
            ln -s usr/bin usr/lib usr/lib64 {self.root}
            echo root:x:0:0::/root:/bin/sh >{self.root}/etc/passwd
            ip netns add {self.name}
            ip link add {self.name} up type veth peer name eth0 netns {self.name}
            ip -n {self.name} link set eth0 up
            """
        )

    def start(self) -> "BarePod":
        """In a guest, with the cgroup that a kubelet would make."""
        self.machine.sh(f"mkdir -p /sys/fs/cgroup{self.cgroup}")
        self.cni("ADD").check()
        return self

    def cni(self, command: str, **more: object) -> Result:
        netns = f"/run/netns/{self.name}"
        previous = {
            "cniVersion": "1.1.0",
            "interfaces": [{"name": self.name}, {"name": "eth0", "sandbox": netns}],
            "ips": [{"address": "10.88.0.2/24", "gateway": "10.88.0.1", "interface": 1}],
        }
        chain = {"cniVersion": "1.1.0", "name": "pods", "type": "corpoclaw-cni"}
        named = {"runtime_class": self.handler} if self.handler else {}
        names = (
            f"K8S_POD_NAMESPACE={self.namespace};K8S_POD_NAME={self.name};K8S_POD_UID={self.uid}"
        )
        call = {"COMMAND": command, "CONTAINERID": self.id, "NETNS": netns, "IFNAME": "eth0"}
        env = {f"CNI_{key}": value for key, value in {**call, "ARGS": names}.items()}
        return self.machine.run(
            self.machine.corpoclaw.with_name("corpoclaw-cni"),
            env={**self.agent.env, **env},
            stdin=json.dumps({**chain, **named, "prevResult": previous, **more}),
        )

    def container(self, *command: str, capabilities: Sequence[str] = ()) -> list[str]:
        """Writes a bundle, and returns the command that runs it. The last word is its id."""
        name = uuid.uuid4().hex
        bundle = self.machine.make_folder()
        namespaces: list[dict[str, str]] = [{"type": kind} for kind in ("pid", "mount", "ipc")]
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": str(self.root)},
            "process": {
                "args": command,
                "cwd": "/w",
                "env": ["PATH=/usr/bin:/usr/sbin"],
                "user": {"uid": 0, "gid": 0},
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]},
                {"destination": "/w", "source": str(self.files), "options": ["rbind"]},
            ],
            "hooks": hooks(self.agent),
            "annotations": {
                "io.kubernetes.cri.container-type": "container",
                "io.kubernetes.cri.sandbox-id": self.id,
                "io.kubernetes.cri.sandbox-name": self.name,
                "io.kubernetes.cri.sandbox-namespace": self.namespace,
            },
            "linux": {
                "cgroupsPath": f"{self.cgroup}/{name}",
                "namespaces": [*namespaces, {"type": "network", "path": f"/run/netns/{self.name}"}],
            },
        }
        self.machine.write(bundle / "config.json", json.dumps(spec))
        return ["runc", "run", "--bundle", str(bundle), name]

    def close(self) -> None:
        self.cni("DEL").check()
        self.machine.sh(f"ip netns delete {self.name}")
