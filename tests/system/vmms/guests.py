# SPDX-License-Identifier: Apache-2.0
"""What a stand-in VMM has behind its vsock: a script that plays the guest, or the guest itself."""

import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress

DATA, CREDIT, END, REFUSE, BYE = range(1, 6)  # plugins/guest/mux.h
CONTROL, STDIN, STDOUT, STDERR, FILES, SENSOR = range(6)
WAKE, LAUNCH, TO_INIT, PARK = range(1, 5)  # wire/order.h
STARTED, EXITED, READY, PARKED = 4, 5, 0x100, 0x101
SENSOR_HELLO, SENSOR_END = b"\0\0\0\2\x08\1", b"\0\0\0\2\x18\1"


class ScriptedGuest:
    """Whatever the command, it prints how many it has run, which is all that its memory holds."""

    def __init__(self, on_launch):
        self.commands = 0
        self._on_launch = on_launch

    def start(self, hardware):
        pass

    def stop(self):
        pass

    def serve(self, connection):
        self._connection = connection
        self._unsettled = None
        reader, orders = connection.makefile("rb"), b""
        while len(header := reader.read(8)) == 8:
            kind, stream, value = struct.unpack("HHI", header)
            if kind == BYE:
                return self._frame(BYE, 0)
            if kind == CREDIT and stream != CONTROL:
                self._settle(value)
            data = reader.read(value) if kind == DATA else b""
            orders = self._obey(orders + data) if stream == CONTROL else orders

    def _obey(self, orders):
        while len(orders) >= 8 and len(orders) >= 8 + (size := struct.unpack_from("II", orders)[1]):
            if orders[0] == WAKE:
                self._tell(READY, 1)
            elif orders[0] == LAUNCH:
                self._launch()
            elif orders[0] == PARK:
                self._tell(PARKED)
            orders = orders[8 + size :]
        return orders

    def _launch(self):
        self.commands += 1
        self._tell(STARTED)
        self._send(SENSOR, SENSOR_HELLO)
        self._on_launch()
        output = f"command {self.commands}\n".encode()
        self._send(STDOUT, output)
        self._send(SENSOR, SENSOR_END)
        self._unsettled = len(SENSOR_HELLO + output + SENSOR_END)
        for stream in STDOUT, STDERR, SENSOR:
            self._frame(END, stream)

    def _settle(self, count):
        self._unsettled -= count
        if not self._unsettled:
            self._tell(EXITED)

    def _tell(self, kind, value=0):
        self._send(CONTROL, struct.pack("4H", 1, kind, value, 0))

    def _send(self, stream, data):
        self._frame(DATA, stream, len(data), data)

    def _frame(self, kind, stream, value=0, data=b""):
        self._connection.sendall(struct.pack("HHI", kind, stream, value) + data)


class SilentGuest(ScriptedGuest):
    def serve(self, connection):
        while connection.recv(4096):
            pass


class EmulatedGuest:
    """QEMU boots the files that the stand-in opened in its jail. A serial port plays the vsock."""

    def start(self, hardware):
        self._port, theirs = socket.socketpair()
        arguments = hardware.arguments.replace("channel=vsock", "channel=serial")
        options = f"""
            -nodefaults -no-reboot -display none
            -accel tcg,thread=single -cpu Westmere,+rdrand,-cx16
            -m {hardware.memory >> 20} -serial stdio
            -kernel /proc/self/fd/{hardware.kernel} -initrd /proc/self/fd/{hardware.initramfs}
            -netdev tap,id=link,fd={hardware.tap}
            -device virtio-net-pci,netdev=link,mac={hardware.mac},romfile=
            -chardev socket,id=port,fd={theirs.fileno()}
            -device virtio-serial-pci -device virtserialport,chardev=port"""
        with theirs:
            self._qemu = subprocess.Popen(
                ["qemu-system-x86_64", *options.split(), "-append", f"{arguments} mitigations=off"],
                stdin=subprocess.DEVNULL,
                pass_fds=[hardware.kernel, hardware.initramfs, hardware.tap, theirs.fileno()],
            )

    def stop(self):
        self._qemu.kill()
        self._qemu.wait()

    def serve(self, connection):
        threading.Thread(target=copy, args=(self._port, connection), daemon=True).start()
        copy(connection, self._port)


def copy(source, sink):
    with suppress(OSError):
        while data := os.read(source.fileno(), 1 << 16):
            sink.sendall(data)
