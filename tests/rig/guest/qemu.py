# SPDX-License-Identifier: Apache-2.0
"""One running guest. It is emulated, and has no network device and no view of this machine."""

import json
import os
import pickle
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from rig import SOAK
from rig.guest import disk, kernel
from rig.machine import Machine

Output = Callable[[int, bytes], object]

# Both kernels have NVMe and ext4 built in, so they need no initramfs.
COMMAND_LINE = (
    "root=/dev/nvme0n1 rootfstype=ext4 rootflags=noinit_itable rootwait rw init=/init "
    "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check "
    # QEMU can reuse the code that it has translated only at the same address.
    "norandmaps init_on_alloc=0 randomize_kstack_offset=off "
    # Nothing here reads pressure, and counting it adds to each switch of task.
    "psi=0"
)


class GuestError(RuntimeError):
    pass


class Remote:
    """An object that stays in the guest, such as a process, a pipe or a socket."""

    def __init__(self, guest: "Guest", index: int) -> None:
        self._guest = guest
        self._index = index

    def _call(self, method: str, *arguments: object, **keywords: object) -> Any:
        return self._guest.call((self._index, method), *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return self._call("__getattribute__", name)

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self._call("__call__", *arguments, **keywords)

    def __getitem__(self, key: object) -> Any:
        return self._call("__getitem__", key)

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, *_: object) -> None:
        self._call("__exit__", None, None, None)


class Guest(Machine):
    """`with Guest("6.1") as guest: guest.run(...)`. Files in `add` appear in /work."""

    corpoclaw = disk.PREFIX / "bin/corpoclaw"
    python_path = disk.PREFIX / "lib/python"
    scratch = disk.WORK
    patience = 900 if SOAK else 180
    emulated = True
    # No cx16: its cmpxchg16b now and then garbles the flags, and 6.12 dies in the allocator.
    processor = "Westmere,+rdrand,-cx16"
    memory = "2G"
    board = ""  # options that go before the guest's own devices
    kernel_arguments = ""

    def __init__(self, series: str, add: Iterable[Path] = (), cpus: int = 1) -> None:
        self.series = series
        linux = kernel.fetch(series)
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=kernel.CACHE)))
            disk.build(self._folder / "disk", linux, add, self.furnish)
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

    def furnish(self, root: Path) -> None:
        """For a subclass to change the disk's files before the boot."""

    def console(self) -> str:
        return (self._folder / "console").read_text(errors="replace")

    def execute(
        self, argv: list[str], cwd: str, env: dict[str, str], stdin: bytes, timeout: float
    ) -> tuple[int, bytes, bytes]:
        outputs = {1: bytearray(), 2: bytearray()}
        try:
            self._send(argv=argv, cwd=cwd, env=env, stdin=stdin.decode("latin-1"))
            status = self._collect(lambda fd, data: outputs[fd].extend(data), timeout)
        except GuestError as error:
            error.add_note(f"{argv} had printed {bytes(outputs[1] + outputs[2])!r}")
            raise
        return status, bytes(outputs[1]), bytes(outputs[2])

    def call(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        outcome = bytearray()
        self._send(call=pickle.dumps((function, arguments, keywords)).decode("latin-1"))
        self._collect(lambda fd, data: outcome.extend(data), self.patience)
        kind, value = pickle.loads(outcome)
        if kind == "raised":
            raise value
        return Remote(self, value) if kind == "kept" else value

    def stream(self, script: str, env: dict[str, str], output: Output, timeout: float) -> int:
        """Runs a shell script, passing on its output as it comes."""
        self._send(
            argv=["sh", "-c", script], cwd=str(self.scratch), env=self.environment(env), stdin=""
        )
        status = self._collect(output, timeout)
        return status if status >= 0 else 128 - status

    def _boot(
        self, linux: kernel.Kernel, cpus: int, channel: socket.socket
    ) -> "subprocess.Popen[bytes]":
        # One host thread: QEMU 7.2's parallel TCG can miss a kernel's patches to its own code.
        # Few ports: QEMU polls two descriptors for each, at every tick.
        options = f"""
            -accel tcg,thread=single -cpu {self.processor} -smp {cpus} -m {self.memory}
            {self.board}
            -nodefaults -display none -nic none -no-reboot -serial file:console
            -drive file=disk,format=raw,if=none,id=root,cache=unsafe
            -device nvme,drive=root,serial=root
            -chardev socket,id=commands,fd={channel.fileno()}
            -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=commands
        """
        (self._folder / "console").touch()
        arguments = f"{COMMAND_LINE} {self.kernel_arguments}"
        qemu = ["qemu-system-x86_64", "-kernel", str(linux.image), "-append", arguments]
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *qemu, *options.split()],
            cwd=self._folder,
            # Huge pages for the tables in which QEMU looks up its translations.
            env={**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
            stdin=subprocess.DEVNULL,
            pass_fds=[channel.fileno()],
        )

    def _send(self, **request: object) -> None:
        if self._qemu.poll() is not None:
            raise GuestError(f"the {self.series} guest has stopped")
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
            if "data" in reply:
                output(reply["fd"], reply["data"].encode("latin-1"))
            if "status" in reply:
                return int(reply["status"])

    def _give_up(self, what: str) -> GuestError:
        self._qemu.kill()
        self._qemu.wait()
        return GuestError(f"the {self.series} guest {what}; its console:\n{self.console()}")
