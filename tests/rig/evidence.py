# SPDX-License-Identifier: Apache-2.0
"""Makes attestation evidence in the vendors' formats, under a root that only a test trusts.

    vendor = Vendor()
    made = vendor.snp(nonce, measurement=b"m" * 48)
    reference = vendor.reference("snp", measurement=b"m" * 48)

As a program it stands in for a guest's hardware, and prints a packed attest.Evidence:

    evidence.py FOLDER PLATFORM MEASUREMENT_HEX NONCE_HEX    (FOLDER is from Vendor.save)

`evidence.py --case PLATFORM TEXT` prints a whole attest.Case, whose nonce is the text's SHA-384.
"""

import base64
import dataclasses
import datetime
import functools
import hashlib
import json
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

SGX_OID = "1.2.840.113741.1.13.1"
SGX_OID_DER = bytes.fromhex("2a864886f84d010d01")
QE_SIGNER = "dc9e2a7c6f948f17474e34a7fc43ed030f7c1563f1babddf6340c82e0e54a8c5"
FMSPC = "90c06f000000"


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


def packed_fields(parts: list[tuple[int, bytes]]) -> bytes:
    return b"".join(
        bytes([number << 3 | 2]) + varint(len(value)) + value for number, value in parts if value
    )


def cbor(value: Any) -> bytes:
    def head(major: int, number: int) -> bytes:
        if number < 24:
            return bytes([major << 5 | number])
        power = next(power for power in range(4) if number < 1 << (8 << power))
        return bytes([major << 5 | 24 + power]) + number.to_bytes(1 << power, "big")

    if value is None:
        return b"\xf6"
    if isinstance(value, int):
        return head(0, value) if value >= 0 else head(1, -1 - value)
    if isinstance(value, bytes):
        return head(2, len(value)) + value
    if isinstance(value, str):
        return head(3, len(value.encode())) + value.encode()
    if isinstance(value, list):
        return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(key) + cbor(one) for key, one in value.items())


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def laid_out(size: int, *layers: dict[int, bytes] | None) -> bytes:
    """Zeros, with each layer's bytes written at their offsets."""
    body = bytearray(size)
    for layer in layers:
        for at, value in (layer or {}).items():
            body[at : at + len(value)] = value
    return bytes(body)


@dataclasses.dataclass
class Signer:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self) -> bytes:
        return bytes(self.certificate.public_bytes(PEM))

    @property
    def der(self) -> bytes:
        return bytes(self.certificate.public_bytes(DER))

    @property
    def point(self) -> bytes:
        """x and y."""
        form = serialization.PublicFormat.UncompressedPoint
        return bytes(self.key.public_key().public_bytes(serialization.Encoding.X962, form)[1:])

    @property
    def key_digest(self) -> str:
        """As a reference's gpu.signers names it."""
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        return hashlib.sha256(self.key.public_key().public_bytes(DER, form)).hexdigest()

    def jwt(self, claims: dict[str, Any], **header: Any) -> str:
        header = {"alg": "ES384", "kid": self.key_digest[:16]} | header
        signed = f"{base64url(compact(header))}.{base64url(compact(claims))}"
        return f"{signed}.{base64url(self.sign(signed.encode()))}"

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
        return bytes(builder.sign(self.key, hashes.SHA256()).public_bytes(DER))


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
        return bytes([8, PLATFORMS[self.platform]]) + packed_fields(parts)

    def case(self, time: int, root: bytes = b"", nonce: bytes = b"") -> bytes:
        """As an attest.Case that allows debugging, and asks for a GPU if there is a token."""
        terms = b"\x20\1" + packed_fields([(5, root), (6, b"\x08\1" if self.gpu_token else b"")])
        parts = [(2, self.packed()), (3, terms), (4, nonce)]
        return b"\x08\1" + packed_fields(parts) + b"\x28" + varint(time)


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
        body = laid_out(0x2A0, fields, patch)
        pair = signer.sign(body)
        signature = pair[:48][::-1].ljust(72, b"\0") + pair[48:][::-1].ljust(440, b"\0")
        return Evidence("snp", body + signature, [signer.der, self.issuer.pem])

    @functools.cached_property
    def pck(self) -> Signer:
        def member(suffix: bytes, value: bytes) -> bytes:
            return der(0x30, der(6, SGX_OID_DER + suffix) + value)

        levels = b"".join(member(bytes([2, n]), der_integer(3)) for n in range(1, 17))
        facts = [
            member(b"\1", der(4, b"p" * 16)),
            member(b"\2", der(0x30, levels + member(b"\2\x11", der_integer(13)))),
            member(b"\3", der(4, bytes(2))),
            member(b"\4", der(4, bytes.fromhex(FMSPC))),
        ]
        extensions = {SGX_OID: der(0x30, b"".join(facts))}
        return certify("Test PCK", self.issuer, bits=256, extensions=extensions)

    def tdx(
        self,
        nonce: bytes = b"",
        measurement: bytes = MEASUREMENT,
        *,
        mrconfigid: bytes = bytes(48),
        rtmrs: tuple[bytes, ...] = (),
        debug: bool = False,
        version: int = 4,
        patch: dict[int, bytes] | None = None,
        qe_patch: dict[int, bytes] | None = None,
    ) -> Evidence:
        """The patches overwrite bytes of the body and of the quoting enclave's report."""
        fields = {0: b"\6\1\4", 120: bytes([debug, 0, 0, 0x10]), 136: measurement}
        fields |= {184: mrconfigid, 328: b"".join(rtmrs), 520: nonce}
        signed = struct.pack("<HHI40x", version, 2, 0x81)
        if version == 5:
            signed += struct.pack("<HI", 3, 648)
        signed += laid_out(648 if version == 5 else 584, fields, patch)
        key, extra = certify("Attestation key", None, bits=256), bytes(range(32))
        enclave = {48: b"\x15", 128: bytes.fromhex(QE_SIGNER), 256: struct.pack("<HH", 2, 6)}
        qe = laid_out(384, enclave, {320: hashlib.sha256(key.point + extra).digest()}, qe_patch)
        chain = self.pck.pem + self.issuer.pem + self.root.pem + b"\0"
        data = qe + self.pck.sign(qe) + struct.pack("<H32sHI", 32, extra, 5, len(chain)) + chain
        proof = key.sign(signed) + key.point + struct.pack("<HI", 6, len(data)) + data
        return Evidence("tdx", signed + struct.pack("<I", len(proof)) + proof)

    def tdx_collateral(
        self, info: dict[str, Any] | None = None, identity: dict[str, Any] | None = None
    ) -> list[bytes]:
        """TCB info, QE identity, their signer and two CRLs. The arguments replace members."""

        def rated(tcb: dict[str, Any], older: dict[str, Any]) -> list[dict[str, Any]]:
            return [{"tcb": tcb, "tcbStatus": "UpToDate"}, {"tcb": older, "tcbStatus": "OutOfDate"}]

        def platform(microcode: int) -> dict[str, Any]:
            tdx = [{"svn": svn} for svn in (5, 0, microcode, *bytes(13))]
            return {"sgxtcbcomponents": [{"svn": 3}] * 16, "pcesvn": 13, "tdxtcbcomponents": tdx}

        signer = certify("Intel SGX TCB Signing", self.root, bits=256)
        dates = {"issueDate": f"{FROM:%FT%TZ}", "nextUpdate": f"{UNTIL:%FT%TZ}"}
        module = {"mrsigner": "00" * 48, "attributes": "00" * 8, "attributesMask": "FF" * 8}
        by_svn = {"tcbLevels": rated({"isvsvn": 6}, {"isvsvn": 4})}
        bodies: dict[str, dict[str, Any]] = {
            "tcbInfo": {
                "id": "TDX",
                "version": 3,
                **dates,
                "fmspc": FMSPC,
                "pceId": "0000",
                "tcbType": 0,
                "tcbEvaluationDataNumber": 18,
                "tdxModule": module,
                "tdxModuleIdentities": [{"id": "TDX_01", **module, **by_svn}],
                "tcbLevels": rated(platform(4), platform(2)),
                **(info or {}),
            },
            "enclaveIdentity": {
                "id": "TD_QE",
                "version": 2,
                **dates,
                "miscselect": "00000000",
                "miscselectMask": "FFFFFFFF",
                "attributes": "11" + "00" * 15,
                "attributesMask": "FB" + "FF" * 7 + "00" * 8,
                "mrsigner": QE_SIGNER.upper(),
                "isvprodid": 2,
                **by_svn,
                **(identity or {}),
            },
        }
        statements = [
            compact({name: body, "signature": signer.sign(compact(body)).hex()})
            for name, body in bodies.items()
        ]
        return [*statements, signer.pem, self.root.crl(), self.issuer.crl()]

    def nitro(
        self,
        nonce: bytes = b"",
        measurement: bytes = MEASUREMENT,
        *,
        debug: bool = False,
        open_map: bool = False,
        **fields: Any,
    ) -> Evidence:
        """`fields` replace the document's, such as public_key and user_data."""
        signer = certify("Test enclave", self.issuer)
        measured = [] if debug else [measurement, b"\1" * 48, b"\2" * 48]
        document = {
            "module_id": "i-0-enc0",
            "digest": "SHA384",
            "timestamp": 1_700_000_000_000,
            "pcrs": dict.fromkeys(range(16), bytes(48)) | dict(enumerate(measured)),
            "certificate": signer.der,
            "cabundle": [self.root.der, self.issuer.der],
            "public_key": None,
            "user_data": None,
            "nonce": nonce or None,
        }
        header, payload = cbor({1: -35}), cbor(document | fields)
        if open_map:
            payload = b"\xbf" + payload[1:] + b"\xff"
        signature = signer.sign(cbor(["Signature1", header, b"", payload]))
        return Evidence("nitro", cbor([header, {}, payload, signature]))

    def add_gpus(
        self,
        evidence: Evidence,
        nonce: bytes,
        count: int = 1,
        *,
        claims: dict[str, Any] | None = None,
        overall: dict[str, Any] | None = None,
        signer: Signer | None = None,
        **header: Any,
    ) -> Evidence:
        """Adds NVIDIA's token for the first 32 bytes of `nonce`, and the key set that it needs."""
        signer = signer or certify("Test attestation service", self.issuer)
        common = {
            "nbf": int(FROM.timestamp()),
            "exp": int(UNTIL.timestamp()),
            "eat_nonce": nonce[:32].ljust(32, b"\0").hex(),
        }
        good = {
            "hwmodel": "GH100",
            "measres": "success",
            "secboot": True,
            "dbgstat": "disabled",
            "x-nvidia-gpu-driver-version": "550.90.07",
            "x-nvidia-gpu-vbios-version": "96.00.9F.00.01",
            "x-nvidia-gpu-attestation-report-nonce-match": True,
            "x-nvidia-gpu-attestation-report-signature-verified": True,
            "x-nvidia-gpu-driver-rim-signature-verified": True,
            "x-nvidia-gpu-vbios-rim-signature-verified": True,
        }
        devices = {
            f"GPU-{n}": signer.jwt(common | good | {"ueid": f"47{n}"} | (claims or {}), **header)
            for n in range(count)
        }
        digests = {
            name: ["DIGEST", ["SHA-256", hashlib.sha256(jwt.encode()).hexdigest()]]
            for name, jwt in devices.items()
        }
        result = common | {"x-nvidia-overall-att-result": True, "submods": digests}
        key = {
            "kid": signer.key_digest[:16],
            "x": base64url(signer.point[:48]),
            "y": base64url(signer.point[48:]),
            "x5c": [base64.b64encode(one.der).decode() for one in (signer, self.issuer)],
        }
        evidence.gpu_token = compact(
            [["JWT", signer.jwt(result | (overall or {}), **header)], devices]
        )
        evidence.collateral.append(compact({"keys": [key]}))
        return evidence


def full_case(platform: str, nonce: bytes) -> bytes:
    vendor = Vendor()
    made: Evidence = vendor.add_gpus(getattr(vendor, platform)(nonce), nonce)
    made.collateral += vendor.tdx_collateral() if platform == "tdx" else []
    return made.case(1_800_000_000, vendor.root.der, nonce)


if __name__ == "__main__" and sys.argv[1] == "--case":
    sys.stdout.buffer.write(full_case(sys.argv[2], hashlib.sha384(sys.argv[3].encode()).digest()))
elif __name__ == "__main__":
    saved, kind, launched, challenge = sys.argv[1:]
    make = getattr(Vendor(pathlib.Path(saved)), kind)
    sys.stdout.buffer.write(make(bytes.fromhex(challenge), bytes.fromhex(launched)).packed())
