# SPDX-License-Identifier: Apache-2.0
"""A sealed guest, and what stands around it: its chip, the way to its key broker, a nosy host.

The chip is a server in the rig's internet. The guest's attester sends it a nonce and the kernel's
command line, and gets a report under a test root whose measurement is the hash of that line.
"""

import contextlib
import hashlib
import io
import re
import secrets
import shutil
import socket
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

import oci
from rig.agent import Agent
from rig.busybox import busybox_root
from rig.evidence import Evidence, Vendor, certify
from rig.internet import ORIGIN
from rig.internet.capture import ETH_P_ALL, SO_RCVBUFFORCE
from rig.key_broker import NAME, KeyBroker, make_certificates
from rig.origin import listen_there

CHIP_PORT, KEYS_PORT = 7000, 7443
DISKS, IDENTITY = "default/model/disks", "default/model/tls"

ATTESTER = f"""#!/bin/sh
echo "$(basename $0) $1 $(cat /proc/cmdline)" | nc {ORIGIN} {CHIP_PORT}
"""
# The prompt is the path of a request, and the answer the file of that name among the weights.
SERVE = """#!/bin/sh
cat /weights/* /run/secrets/* | tee /dev/console /dev/kmsg /dev/ttyS0 /dev/stderr
{ id -u; env; ls /dev /sys /run/secrets; cat; } > /tmp/seen
cd /tmp; ln -s /weights/* /unread .
openssl s_server -accept 8443 -cert /run/secrets/tls.pem -WWW -naccept 2
"""


def add_program(root: Path, program: str) -> None:
    libraries = subprocess.run(["ldd", program], capture_output=True, text=True, check=True)
    for path in (program, *re.findall(r"(/\S+) \(", libraries.stdout)):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])


def add_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def as_image(root: Path) -> Path:
    layer, layout = io.BytesIO(), oci.Layout(root.with_name("layout"))
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(root, ".")
    layout.tag(layout.manifest(layer.getvalue(), compression="", environment=["FROM=image"]))
    return layout.path


class Guest:
    """What its owner makes, on a machine that the test's agent never reads."""

    def __init__(self, machine, *options, platform="snp", image=False):
        self.platform = platform
        self.owner = Agent(machine)
        self.folder = self.owner.folder / "guest"
        self.vendor = Vendor()
        self.gpu_signer = certify("Test attestation service", self.vendor.issuer)
        self.prompt, self.answer, self.code = (secrets.token_hex(12) for _ in range(3))
        home = self.owner.workspace
        self.tls = home / "tls"
        self.tls.mkdir()
        make_certificates(self.owner, self.tls)
        busybox_root(home / "public")
        for name in "cpu", "gpu":
            add_script(home / "public/bin" / name, ATTESTER)
        add_program(busybox_root(home / "image"), "/usr/bin/openssl")
        add_script(home / "image/bin/serve", f"{SERVE}# {self.code}\n")
        (home / "image/unread").write_text("by the guest, until a test asks for it")
        (home / "weights").mkdir()
        (home / "weights" / self.prompt).write_text(self.answer)
        root = ("--image", as_image(home / "image")) if image else ("--folder", "image")
        self.command_line = self.owner.cli(
            *("template", "seal", self.folder, "--platform", platform, "--memory", "256MiB"),
            *("--broker", f"https://{NAME}:{KEYS_PORT}", "--broker-ca", "tls/ca.pem"),
            *("--public", "public", *root, "--weights", "weights"),
            *("--key", DISKS, "--key-file", "disks.key", "--secret", f"{IDENTITY}=tls.pem"),
            *("--env", "MODE=sealed", *options, "--", "serve"),
        ).check().stdout.strip()  # fmt: skip
        self.key = (home / "disks.key").read_bytes()
        self.identity = (self.tls / "tls.pem").read_bytes() + (self.tls / "tls.key").read_bytes()
        self.measurement = hashlib.sha384(self.command_line.encode()).digest()
        pins = {"measurement": self.measurement}
        if platform == "tdx":
            pins = {"mrtd": self.measurement, "rtmr1": bytes(48), "rtmr2": bytes(48)}
        self.reference = self.vendor.reference(platform, **pins)

    def gpu_evidence(self, nonce: bytes) -> Evidence:
        """With the token, and with the key set as its collateral."""
        return self.vendor.add_gpus(Evidence(self.platform, b""), nonce, signer=self.gpu_signer)

    def secrets(self) -> list[bytes]:
        texts = self.prompt, self.answer, self.code, self.key[:32].hex(), self.key[64:96].hex()
        private = self.identity.splitlines()[-3]
        return [*(text.encode() for text in texts), self.key[:32], self.key[64:96], private]

    def key_broker(self, agent, reference=None, key=None, **settings) -> KeyBroker:
        reference = reference or self.reference
        return KeyBroker(
            agent,
            {DISKS: (key or self.key, reference), IDENTITY: (self.identity, reference)},
            tls={"certificate": str(self.tls / "tls.pem"), "key": str(self.tls / "tls.key")},
            **settings,
        )


@contextlib.contextmanager
def serving(port, handle):
    def accept():
        with contextlib.suppress(OSError):
            while True:
                Thread(target=handle, args=(listener.accept()[0],), daemon=True).start()

    with listen_there(ORIGIN, port) as listener:
        thread = Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@dataclass
class Surroundings:
    guest: Guest
    keys: KeyBroker
    nonces: list[bytes] = field(default_factory=list)  # that the chip has signed
    visits: int = 0  # to the key broker

    def be_chip(self, caller):
        with caller, caller.makefile("rb") as lines:
            device, nonce, line = lines.readline().rstrip(b"\n").split(b" ", 2)
            data, guest = bytes.fromhex(nonce.decode()), self.guest
            if device == b"gpu":
                caller.sendall(guest.gpu_evidence(data).gpu_token)
            else:
                self.nonces.append(data)
                line = line.removesuffix(b" initrd=initrd")
                report = getattr(guest.vendor, guest.platform)
                caller.sendall(report(data, hashlib.sha384(line).digest()).packed())

    def lead_to_broker(self, caller):
        self.visits += 1
        with caller, socket.socket(socket.AF_UNIX) as broker:
            broker.connect(str(self.keys.socket))
            back = Thread(target=pump, args=(broker, caller), daemon=True)
            back.start()
            pump(caller, broker)
            back.join()


@contextlib.contextmanager
def surroundings(guest, keys):
    around = Surroundings(guest, keys)
    with keys, serving(CHIP_PORT, around.be_chip), serving(KEYS_PORT, around.lead_to_broker):
        yield around


@contextlib.contextmanager
def wiretap():
    """Gives a buffer that holds, afterwards, every frame on the links of the rig's host."""
    heard = bytearray()
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        yield heard
        with contextlib.suppress(BlockingIOError):
            while True:
                heard += tap.recv(1 << 17, socket.MSG_DONTWAIT)
