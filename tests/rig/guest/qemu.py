# SPDX-License-Identifier: Apache-2.0
"""One running guest. It is emulated, and has no network device and no view of this machine."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from rig.guest import disk, kernel
from rig.machine import Machine

Output = Callable[[int, bytes], object]

# Both kernels have NVMe and ext4 built in, so they need no initramfs.
COMMAND_LINE = (
    "root=/dev/nvme0n1 rootfstype=ext4 rootflags=noinit_itable rootwait rw init=/init "
    "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check"
)


class GuestError(RuntimeError):
    pass


class Guest(Machine):
    """`with Guest("6.1") as guest: guest.run(...)`. Files in `add` appear in /work."""

    corpoclaw = disk.PREFIX / "bin/corpoclaw"
    python_path = disk.PREFIX / "lib/python"
    scratch = disk.WORK
    patience = 180

    def __init__(self, series: str, add: Iterable[Path] = (), cpus: int = 1) -> None:
        self.series = series
        linux = kernel.fetch(series)
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=kernel.CACHE)))
            disk.build(self._folder / "disk", linux, add)
            self._channel, theirs = socket.socketpair()
            stack.enter_context(self._channel)
            self._replies = stack.enter_context(self._channel.makefile("rb"))
            with theirs:
                self._qemu = stack.enter_context(self._boot(linux, cpus, theirs))
            stack.callback(self._qemu.kill)
            self._collect(lambda fd, data: None, self.patience)
            (self._folder / "disk").unlink()  # so that it goes with QEMU, however that ends
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def console(self) -> str:
        return (self._folder / "console").read_text(errors="replace")

    def execute(
        self, argv: list[str], cwd: str, env: dict[str, str], stdin: bytes, timeout: float
    ) -> tuple[int, bytes, bytes]:
        outputs = {1: bytearray(), 2: bytearray()}
        try:
            self._send(argv, cwd, env, stdin)
            status = self._collect(lambda fd, data: outputs[fd].extend(data), timeout)
        except GuestError as error:
            error.add_note(f"{argv} had printed {bytes(outputs[1] + outputs[2])!r}")
            raise
        return status, bytes(outputs[1]), bytes(outputs[2])

    def stream(self, script: str, env: dict[str, str], output: Output, timeout: float) -> int:
        """Runs a shell script, passing on its output as it comes."""
        self._send(["sh", "-c", script], str(self.scratch), self.environment(env), b"")
        status = self._collect(output, timeout)
        return status if status >= 0 else 128 - status

    def _boot(
        self, linux: kernel.Kernel, cpus: int, channel: socket.socket
    ) -> "subprocess.Popen[bytes]":
        # One host thread: QEMU 7.2's parallel TCG can miss a kernel's patches to its own code.
        # No cx16: its cmpxchg16b now and then garbles the flags, and 6.12 dies in the allocator.
        options = f"""
            -accel tcg,thread=single -cpu Westmere,+rdrand,-cx16 -smp {cpus} -m 2G
            -nodefaults -display none -nic none -no-reboot -serial file:console
            -drive file=disk,format=raw,if=none,id=root,cache=unsafe
            -device nvme,drive=root,serial=root
            -chardev socket,id=commands,fd={channel.fileno()}
            -device virtio-serial-pci -device virtserialport,chardev=commands
        """
        (self._folder / "console").touch()
        qemu = ["qemu-system-x86_64", "-kernel", str(linux.image), "-append", COMMAND_LINE]
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *qemu, *options.split()],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            pass_fds=[channel.fileno()],
        )

    def _send(self, argv: list[str], cwd: str, env: dict[str, str], stdin: bytes) -> None:
        if self._qemu.poll() is not None:
            raise GuestError(f"the {self.series} guest has stopped")
        request = {"argv": argv, "cwd": cwd, "env": env, "stdin": stdin.decode("latin-1")}
        self._channel.sendall(json.dumps(request).encode() + b"\n")

    def _collect(self, output: Output, timeout: float) -> int:
        deadline = time.monotonic() + timeout
        while True:
            self._channel.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                line = self._replies.readline()
            except TimeoutError:
                raise self._give_up(f"gave no answer in {timeout} s") from None
            if not line:
                raise self._give_up("stopped")
            reply = json.loads(line)
            if "status" in reply:
                return int(reply["status"])
            output(reply["fd"], reply["data"].encode("latin-1"))

    def _give_up(self, what: str) -> GuestError:
        self._qemu.kill()
        self._qemu.wait()
        return GuestError(f"the {self.series} guest {what}; its console:\n{self.console()}")
