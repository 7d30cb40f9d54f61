# SPDX-License-Identifier: Apache-2.0
"""Runs in the guest: takes commands from a virtio port, one JSON object a line.

It answers each with any number of {"fd", "data"} and then one {"status"}. Bytes travel as Latin-1.
"""

import glob
import json
import os
import select
import subprocess
import time
from typing import Any


def open_port() -> int:
    while not (ports := glob.glob("/dev/vport*")):
        time.sleep(0.01)
    return os.open(ports[0], os.O_RDWR)


def send(port: int, **message: object) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(port, data) :]


def relay(port: int, child: "subprocess.Popen[bytes]") -> None:
    """Ends with the command, even if something that it left behind still holds its output."""
    assert child.stdout and child.stderr
    outputs = {child.stdout.fileno(): 1, child.stderr.fileno(): 2}
    exited = os.pidfd_open(child.pid)
    while (ready := select.select([*outputs, exited], [], [])[0]) != [exited]:
        for fd in outputs.keys() & ready:
            if data := os.read(fd, 1 << 16):
                send(port, fd=outputs[fd], data=data.decode("latin-1"))
            else:
                del outputs[fd]
    os.close(exited)


def execute(port: int, request: dict[str, Any]) -> int:
    with open(os.memfd_create("stdin"), "w+b") as stdin:
        stdin.write(request["stdin"].encode("latin-1"))
        stdin.seek(0)
        try:
            child = subprocess.Popen(
                request["argv"],
                cwd=request["cwd"],
                env=request["env"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            send(port, fd=2, data=f"{error}\n")
            return 127
    with child:
        relay(port, child)
    return child.returncode


def main() -> None:
    port = open_port()
    send(port, status=0)
    with open(port, "rb") as requests:
        for line in requests:
            send(port, status=execute(port, json.loads(line)))


if __name__ == "__main__":
    main()
