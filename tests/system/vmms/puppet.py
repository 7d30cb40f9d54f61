# SPDX-License-Identifier: Apache-2.0
"""Makes system calls as a process in a VMM's jail. tests/tools/puppet.c is the other end."""

import ctypes
import io
import os
import socket
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

from processes import status_of
from rig.isolation import mounts_of_sys

STRINGS_FD = 101
ORDER_ADDRESS = 0x10000000
AT_FDCWD = -100
PIDFD_GETFD = 438
CALLS = {
    "write": 1, "close": 3, "ioctl": 16, "sendfile": 40, "socket": 41, "bind": 49, "listen": 50,
    "execve": 59, "chdir": 80, "mkdir": 83, "rmdir": 84, "chmod": 90, "chown": 92, "setuid": 105,
    "setgid": 106, "setgroups": 116, "mknod": 133, "pivot_root": 155, "mount": 165,
    "umount2": 166, "exit_group": 231, "openat": 257, "unshare": 272, "close_range": 436,
}  # fmt: skip

libc = ctypes.CDLL(None, use_errno=True)


@cache
def unified_cgroup():
    return next(mount.point for mount in mounts_of_sys() if mount.type == "cgroup2")


def jailed_processes():
    """The pids in the `workload` cgroups of the rig's sandboxes, each with its cgroup."""
    found = {}
    for folder, _, _ in os.walk(unified_cgroup()):
        with suppress(OSError):
            if folder.endswith("/workload"):
                pids = Path(folder, "cgroup.procs").read_text().split()
                found |= {int(pid): Path(folder) for pid in pids}
    return found


def describe(pid):
    """What the kernel says of a process."""
    proc = Path(f"/proc/{pid}")
    facts = status_of(pid)
    facts["namespaces"] = {link.name: os.readlink(link) for link in (proc / "ns").iterdir()}
    facts["argv"] = os.fsdecode((proc / "cmdline").read_bytes()).split("\0")[:-1]
    return facts


class Gone(Exception):
    """The process has ended."""


class Puppet:
    def __init__(self, pid):
        """OSError unless that process is a puppet that is ready."""
        self.pid = pid
        self._pidfd = io.FileIO(os.pidfd_open(pid))
        self._strings = socket.socket(fileno=self._take(STRINGS_FD))

    def start(self):
        self._strings.recv(8)
        self.call("close", STRINGS_FD)

    def fileno(self):
        """Readable once it has ended."""
        return self._pidfd.fileno()

    def let_go(self):
        """It then exits."""
        self._strings.close()

    def call(self, name, *arguments):
        """An argument is a number, text, bytes or a list of those."""
        data = bytearray(7 * 8)

        def place(value):
            if isinstance(value, int):
                return value
            if isinstance(value, list):
                value = struct.pack(f"{len(value) + 1}q", *map(place, value), 0)
            address = ORDER_ADDRESS + len(data)
            data.extend(os.fsencode(value) + b"\0")
            return address

        words = [CALLS[name], *map(place, arguments)]
        struct.pack_into(f"{len(words)}q", data, 0, *words)
        try:
            self._strings.send(data)
            (result,) = struct.unpack("q", self._strings.recv(8))
        except (OSError, struct.error) as error:
            raise Gone from error
        if result < 0:
            raise OSError(-result, os.strerror(-result), f"{name} {arguments}")
        return result

    def open(self, path, flags=os.O_RDONLY):
        """Opens it in the jail, and returns our copy."""
        return self._take(self.call("openat", AT_FDCWD, path, flags, 0o600))

    def open_tap(self, name):
        """With the flags that both VMMs use: IFF_TAP, IFF_NO_PI and IFF_VNET_HDR."""
        fd = self.call("openat", AT_FDCWD, "/dev/net/tun", os.O_RDWR)
        self.call("ioctl", fd, 0x400454CA, struct.pack("16sH22x", name.encode(), 0x5002))
        return self._take(fd)

    def listen(self, path):
        address = struct.pack("H", socket.AF_UNIX) + path.encode()
        fd = self.call("socket", socket.AF_UNIX, socket.SOCK_STREAM, 0)
        listener = socket.socket(fileno=self._take(fd))
        self.call("bind", fd, address, len(address))
        self.call("listen", fd, 8)
        return listener

    def _take(self, fd):
        copy = libc.syscall(PIDFD_GETFD, self.fileno(), fd, 0)
        if copy < 0:
            raise OSError(ctypes.get_errno(), "pidfd_getfd")
        return copy
