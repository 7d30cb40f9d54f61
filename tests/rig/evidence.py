# SPDX-License-Identifier: Apache-2.0
"""Makes attestation evidence in the vendors' formats, under a root that only a test trusts.

    vendor = Vendor()
    made = vendor.snp(nonce, measurement=b"m" * 48)
    reference = vendor.reference("snp", measurement=b"m" * 48)

As a program it stands in for a guest's hardware, and prints a packed attest.Evidence:

    evidence.py FOLDER PLATFORM MEASUREMENT_HEX NONCE_HEX    (FOLDER is from Vendor.save)
"""

import dataclasses
import datetime
import pathlib
import struct
import sys
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

PLATFORMS = {"snp": 1, "tdx": 2, "nitro": 3}
MEASUREMENT = b"\x11" * 48
FROM = datetime.datetime(2020, 1, 1)
UNTIL = datetime.datetime(2049, 1, 1)
DER, PEM = serialization.Encoding.DER, serialization.Encoding.PEM

SNP_POLICY = 0x30000
SNP_DEBUG = 1 << 19
SNP_TCB = {"fmc": 1, "bootloader": 4, "tee": 2, "snp": 22, "microcode": 213}
AMD_OID = "1.3.6.1.4.1.3704.1."
AMD_LEVELS = {"bootloader": "3.1", "tee": "3.2", "snp": "3.3", "microcode": "3.8", "fmc": "3.9"}


def der(tag: int, content: bytes) -> bytes:
    size = len(content)
    if size < 128:
        return bytes([tag, size]) + content
    width = (size.bit_length() + 7) // 8
    return bytes([tag, 0x80 | width]) + size.to_bytes(width, "big") + content


def der_integer(value: int) -> bytes:
    return der(2, value.to_bytes(value.bit_length() // 8 + 1, "big"))


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


@dataclasses.dataclass
class Signer:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(PEM)

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(DER)

    def sign(self, data: bytes) -> bytes:
        """r and s, big-endian."""
        width = self.key.curve.key_size // 8
        digest = hashes.SHA256() if width == 32 else hashes.SHA384()
        pair = utils.decode_dss_signature(self.key.sign(data, ec.ECDSA(digest)))
        return b"".join(number.to_bytes(width, "big") for number in pair)

    def crl(self, *revoked: "Signer", until: datetime.datetime = UNTIL) -> bytes:
        builder = x509.CertificateRevocationListBuilder(self.certificate.subject, FROM, until)
        for one in revoked:
            entry = x509.RevokedCertificateBuilder(one.certificate.serial_number, FROM)
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, hashes.SHA256()).public_bytes(DER)


def certify(
    name: str,
    issuer: Signer | None,
    *,
    ca: bool = False,
    bits: int = 384,
    extensions: dict[str, bytes] | None = None,
) -> Signer:
    key = ec.generate_private_key(ec.SECP384R1() if bits == 384 else ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        FROM,
        UNTIL,
    ).add_extension(x509.BasicConstraints(ca, None), critical=True)
    for oid, value in (extensions or {}).items():
        extension = x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), value)
        builder = builder.add_extension(extension, critical=False)
    return Signer(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


@dataclasses.dataclass
class Evidence:
    platform: str
    report: bytes
    collateral: list[bytes] = dataclasses.field(default_factory=list)
    gpu_token: bytes = b""

    def packed(self) -> bytes:
        """As an attest.Evidence."""
        parts = [(2, self.report), *((3, one) for one in self.collateral), (4, self.gpu_token)]
        return bytes([8, PLATFORMS[self.platform]]) + b"".join(
            bytes([number << 3 | 2]) + varint(len(value)) + value
            for number, value in parts
            if value
        )


def snp_tcb(levels: dict[str, int], turin: bool) -> bytes:
    if turin:
        order = ["fmc", "bootloader", "tee", "snp", "", "", "", "microcode"]
    else:
        order = ["bootloader", "tee", "", "", "", "", "snp", "microcode"]
    return bytes(levels.get(name, 0) for name in order)


def snp_table(*entries: bytes) -> bytes:
    """The certificate table that a host hands its guest."""
    head, at = b"", 24 * (len(entries) + 1)
    for number, entry in enumerate(entries, 1):
        head += bytes([number]) * 16 + struct.pack("<II", at, len(entry))
        at += len(entry)
    return head + bytes(24) + b"".join(entries)


class Vendor:
    """One test root, which stands for AMD, Intel, AWS and NVIDIA alike."""

    def __init__(self, folder: pathlib.Path | None = None) -> None:
        if folder:
            key = serialization.load_pem_private_key((folder / "root.key").read_bytes(), None)
            assert isinstance(key, ec.EllipticCurvePrivateKey)
            self.root = Signer(
                key, x509.load_pem_x509_certificate((folder / "root.pem").read_bytes())
            )
        else:
            self.root = certify("Test root", None, ca=True, bits=256)
        self.issuer = certify("Test issuer", self.root, ca=True, bits=256)

    def save(self, folder: pathlib.Path) -> pathlib.Path:
        """Writes what Vendor(folder) reads, and returns the root certificate's path."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "root.key").write_bytes(
            self.root.key.private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
        (folder / "root.pem").write_bytes(self.root.pem)
        return folder / "root.pem"

    def reference(self, platform: str, **measurements: bytes) -> dict[str, Any]:
        """Reference values that trust this root. Their JSON is YAML too."""
        return {
            "version": 1,
            "platform": platform,
            "measurements": {name: value.hex() for name, value in measurements.items()},
            "test_roots": [self.root.pem.decode()],
        }

    def snp(
        self,
        nonce: bytes = b"",
        measurement: bytes = MEASUREMENT,
        *,
        host_data: bytes = bytes(32),
        debug: bool = False,
        tcb: dict[str, int] | None = None,
        product: str = "Genoa",
        version: int = 3,
        vlek: bool = False,
        patch: dict[int, bytes] | None = None,
    ) -> Evidence:
        """`patch` overwrites bytes of the report before it is signed."""
        turin = product == "Turin"
        levels = SNP_TCB | (tcb or {})
        chip = b"\xc1" * (8 if turin else 64)
        extensions = {AMD_OID + oid: der_integer(levels[name]) for name, oid in AMD_LEVELS.items()}
        extensions[AMD_OID + "2"] = der(0x16, product.encode())
        extensions[AMD_OID + ("5" if vlek else "4")] = der(0x16, b"cloud") if vlek else chip
        signer = certify("SEV-VLEK" if vlek else "SEV-VCEK", self.issuer, extensions=extensions)
        fields = {
            0x00: struct.pack("<IIQ", version, 0, SNP_POLICY | (SNP_DEBUG if debug else 0)),
            0x34: b"\1",
            0x48: bytes([vlek << 2]),
            0x50: nonce,
            0x90: measurement,
            0xC0: host_data,
            0x188: bytes([0x1A if turin else 0x19, 0x11, 1]) if version > 2 else b"",
            0x1A0: b"" if vlek else chip,
        } | dict.fromkeys((0x38, 0x180, 0x1E0, 0x1F0), snp_tcb(levels, turin))
        body = bytearray(0x2A0)
        for at, value in [*fields.items(), *(patch or {}).items()]:
            body[at : at + len(value)] = value
        pair = signer.sign(bytes(body))
        signature = pair[:48][::-1].ljust(72, b"\0") + pair[48:][::-1].ljust(440, b"\0")
        return Evidence("snp", bytes(body) + signature, [signer.der, self.issuer.pem])


if __name__ == "__main__":
    saved, kind, launched, challenge = sys.argv[1:]
    make = getattr(Vendor(pathlib.Path(saved)), kind)
    sys.stdout.buffer.write(make(bytes.fromhex(challenge), bytes.fromhex(launched)).packed())
