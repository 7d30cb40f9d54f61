# SPDX-License-Identifier: Apache-2.0
"""Both sides of Trustee's KBS protocol, from its specification and RFCs 7516 to 7518.

It shares no code with the product.
"""

import base64
import hashlib
import http.client
import http.server
import json
import os
import socket
import ssl
import struct
import threading
from contextlib import contextmanager

from cryptography.hazmat.primitives import hashes, keywrap
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.concatkdf import ConcatKDFHash

from rig.key_broker import NAME
from rig.machine import LocalMachine

ECDH = "ECDH-ES+A256KW"
CURVES = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1(), "P-521": ec.SECP521R1()}
OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def bare_jwk(key):
    numbers, size = key.public_key().public_numbers(), (key.key_size + 7) // 8
    if isinstance(key, rsa.RSAPrivateKey):
        return {"kty": "RSA", "n": encode(numbers.n.to_bytes(size)), "e": "AQAB"}
    x, y = (encode(number.to_bytes(size)) for number in (numbers.x, numbers.y))
    return {"kty": "EC", "crv": f"P-{key.key_size}", "x": x, "y": y}


def thumbprint(key):
    return encode(hashlib.sha256(canonical(bare_jwk(key))).digest())


def agreed_key(own, jwk):
    x, y = (int.from_bytes(decode(jwk[name])) for name in "xy")
    other = ec.EllipticCurvePublicNumbers(x, y, CURVES[jwk["crv"]]).public_key()
    about = struct.pack(">I", len(ECDH)) + ECDH.encode() + struct.pack(">III", 0, 0, 256)
    return ConcatKDFHash(hashes.SHA256(), 32, about).derive(own.exchange(ec.ECDH(), other))


def decrypt(key, jwe):
    header, wrapped = json.loads(decode(jwe["protected"])), decode(jwe["encrypted_key"])
    # Trustee's client writes the header anew before it checks the tag.
    assert decode(jwe["protected"]) == canonical(header)
    assert header["enc"] == "A256GCM"
    if header["alg"] == "RSA-OAEP-256":
        content_key = key.decrypt(wrapped, OAEP)
    else:
        assert header["alg"] == ECDH
        content_key = keywrap.aes_key_unwrap(agreed_key(key, header["epk"]), wrapped)
    sealed = decode(jwe["ciphertext"]) + decode(jwe["tag"])
    return AESGCM(content_key).decrypt(decode(jwe["iv"]), sealed, jwe["protected"].encode())


def encrypt(jwk, secret):
    ephemeral = ec.generate_private_key(CURVES[jwk["crv"]])
    content_key, iv = os.urandom(32), os.urandom(12)
    header = encode(
        json.dumps({"enc": "A256GCM", "alg": ECDH, "epk": bare_jwk(ephemeral)}).encode()
    )
    sealed = AESGCM(content_key).encrypt(iv, secret, header.encode())
    wrapped = keywrap.aes_key_wrap(agreed_key(ephemeral, jwk), content_key)
    parts = {"encrypted_key": wrapped, "iv": iv, "ciphertext": sealed[:-16], "tag": sealed[-16:]}
    return {"protected": header} | {name: encode(part) for name, part in parts.items()}


def snp_fields(report):
    """A version 3 report from before Turin, as the crate `sev` serialises it."""
    names = """version guest_svn policy family_id image_id vmpl sig_algo current_tcb plat_info
        key_info report_data measurement host_data id_key_digest author_key_digest report_id
        report_id_ma reported_tcb cpuid_fam_id cpuid_mod_id cpuid_step chip_id committed_tcb
        current committed launch_tcb r s"""
    layout = "<IIQ16s16sII8sQI4x64s48s32s48s48s32s32s8sBBB21x64s8s3sx3sx8s168x72s72s368x"
    fields = dict(zip(names.split(), struct.unpack(layout, report), strict=True))
    for name, value in fields.items():
        if name.endswith("_tcb"):
            parts = struct.unpack("BB4xBB", value)
            levels = zip(("bootloader", "tee", "snp", "microcode"), parts, strict=True)
            fields[name] = {"fmc": None, **dict(levels)}
        elif name in ("current", "committed"):
            fields[name] = dict(zip(("build", "minor", "major"), value, strict=True))
        elif isinstance(value, bytes):
            fields[name] = list(value)
    fields["signature"] = {"r": fields.pop("r"), "s": fields.pop("s")}
    return fields | {"launch_mit_vector": None, "current_mit_vector": None}


def primary_evidence(evidence):
    text = base64.b64encode(evidence.report).decode()
    if evidence.platform == "snp":
        chain = [{"cert_type": "VCEK", "data": list(one)} for one in evidence.collateral]
        chain.append({"cert_type": {"OTHER": "ecae0c0f-9502-43b1-afa2-0ae2e0d565b6"}, "data": [1]})
        return {"attestation_report": snp_fields(evidence.report), "cert_chain": chain}
    return (
        {"quote": text, "cc_eventlog": None} if evidence.platform == "tdx" else {"document": text}
    )


def bind(runtime, additional=None):
    more = {} if additional is None else {"additional-evidence": additional}
    return hashlib.sha384(canonical(runtime | more)).digest()


class Guest:
    """A client. `wire` has every byte of every answer, as it was inside TLS."""

    def __init__(self, broker, key=None):
        self.broker, self.headers, self.wire = broker, {}, b""
        self.key = key or ec.generate_private_key(CURVES["P-256"])
        algorithm = "RSA-OAEP-256" if isinstance(self.key, rsa.RSAPrivateKey) else ECDH
        self.jwk = bare_jwk(self.key) | {"alg": algorithm}
        self.context = ssl.create_default_context(cafile=broker.ca)
        self.connection = http.client.HTTPConnection(NAME)
        self.connection.connect = self.connect

    def connect(self):
        plain = socket.socket(socket.AF_UNIX)
        plain.settimeout(LocalMachine.patience)
        plain.connect(str(self.broker.socket))
        self.connection.sock = self.context.wrap_socket(plain, server_hostname=NAME)

    def call(self, path, body=None, **headers):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        method = "GET" if body is None else "POST"
        self.connection.close()  # the server would, were the test slow
        self.connection.request(method, f"/kbs/v0/{path}", data, self.headers | headers)
        with self.connection.getresponse() as reply:
            text = reply.read()
        self.connection.close()
        self.wire += text
        if cookie := reply.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.split(";")[0]
        answer = json.loads(text)
        if reply.status != 200:
            assert answer["type"].startswith("https://github.com/confidential-containers/kbs/err")
        return reply.status, answer

    def challenge(self, tee="snp"):
        status, answer = self.call("auth", {"version": "0.4.0", "tee": tee, "extra-params": {}})
        assert status == 200, answer
        return {"nonce": answer["nonce"], "tee-pubkey": self.jwk}

    def attestation(self, make, tee="snp", devices=None):
        """`make` and `devices` turn a nonce into evidence."""
        runtime = self.challenge(tee)
        additional = json.dumps(devices(bind(runtime)[:32])) if devices else ""
        primary = primary_evidence(make(bind(runtime, additional)))
        return {
            "init-data": None,
            "runtime-data": runtime,
            "tee-evidence": {"primary_evidence": primary, "additional_evidence": additional},
        }

    def get(self, resource, attestation=None):
        """The secret, or the status and the first word of the refusal."""
        status, answer = self.call("attest", attestation) if attestation else (200, {})
        if status == 200:
            self.token = answer.get("token")
            status, answer = self.call(f"resource/{resource}")
        if status == 200:
            return decrypt(self.key, answer)
        return status, answer["detail"].split(":")[0]


@contextmanager
def server(folder, release):
    """Yields its port. `release(attestation, resource)` gives the JWE, once the binding holds."""
    state = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, body):
            self.send_response(200)
            self.send_header(
                "set-cookie", "kbs-session-id=1; Expires=Wed, 01 Jan 2098 00:00:00 GMT"
            )
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/kbs/v0/auth":
                assert (body["version"], body["tee"]) == ("0.4.0", "snp")
                state["nonce"] = base64.b64encode(os.urandom(32)).decode()
                return self.answer({"nonce": state["nonce"], "extra-params": ""})
            assert (self.path, self.headers["Cookie"]) == ("/kbs/v0/attest", "kbs-session-id=1")
            runtime, evidence = body["runtime-data"], body["tee-evidence"]
            bound = bind(runtime | {"nonce": state["nonce"]}, evidence["additional_evidence"])
            report = evidence["primary_evidence"]["attestation_report"]
            assert bytes(report["report_data"]) == bound.ljust(64, b"\0")
            state["attestation"] = body
            return self.answer({"token": "e30.e30."})

        def do_GET(self):
            assert self.headers["Cookie"] == "kbs-session-id=1"
            self.answer(release(state["attestation"], self.path.removeprefix("/kbs/v0/resource/")))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()
