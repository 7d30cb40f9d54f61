# SPDX-License-Identifier: Apache-2.0
"""A SPIRE server and agent on the rig's loopback: the real ones if they are on PATH.

The stand-in has the two calls that a downstream CA makes. It reads and writes their fields by the
numbers in the Workload API's and spire-api-sdk's .proto files, and not through ours.
"""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from rig.errands import free_port
from rig.machine import wait_for
from rig.protobuf import field

DOMAIN = "example.org"
NODE = f"spiffe://{DOMAIN}/corpoclaw"
DER, PEM = serialization.Encoding.DER, serialization.Encoding.PEM


def certify(
    uri: str, public_key: Any, issuer: "Holder | None", signer: Any, seconds: int, ca: bool
) -> x509.Certificate:
    now, serial = datetime.now(UTC), x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(x509.NameOID.SERIAL_NUMBER, str(serial))])
    usage = x509.KeyUsage(not ca, False, False, False, False, ca, ca, False, False)
    return (
        x509.CertificateBuilder(
            issuer.certificate.subject if issuer else name, name, public_key, serial
        )
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.BasicConstraints(ca, None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri)]), False)
        .sign(signer, hashes.SHA256())
    )


class Holder:
    """A key and its certificate."""

    def __init__(
        self,
        uri: str,
        issuer: "Holder | None" = None,
        ca: bool = True,
        seconds: int = 86400,
        key: Any = None,
    ) -> None:
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        signer = issuer.key if issuer else self.key
        self.certificate = certify(uri, self.key.public_key(), issuer, signer, seconds, ca)
        self.pem: bytes = self.certificate.public_bytes(PEM)

    def key_bytes(self, encoding: serialization.Encoding = PEM) -> bytes:
        form = serialization.PrivateFormat.PKCS8
        return bytes(self.key.private_bytes(encoding, form, serialization.NoEncryption()))


class StandIn:
    def __init__(self, folder: Path, server_id: str = f"spiffe://{DOMAIN}/spire/server") -> None:
        self.socket, self.downstream = folder / "workload.sock", False
        self._root = Holder(f"spiffe://{DOMAIN}")
        self._server = grpc.server(ThreadPoolExecutor(4))
        workload = {"FetchX509SVID": grpc.unary_stream_rpc_method_handler(self._fetch)}
        svid = {"NewDownstreamX509CA": grpc.unary_unary_rpc_method_handler(self._sign)}
        self._server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler("SpiffeWorkloadAPI", workload),
                grpc.method_handlers_generic_handler("spire.api.server.svid.v1.SVID", svid),
            ]
        )
        own = Holder(server_id, self._root, ca=False)
        tls = grpc.ssl_server_credentials([(own.key_bytes(), own.pem)], self._root.pem, True)
        self._server.add_insecure_port(f"unix:{self.socket}")
        self.address = f"127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', tls)}"
        self._server.start()

    def _fetch(self, _: bytes, context: Any) -> Any:
        if dict(context.invocation_metadata()).get("workload.spiffe.io") != "true":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "security header missing from request")
        node, ended = Holder(NODE, self._root, ca=False), Event()
        parts = [NODE.encode(), node.certificate.public_bytes(DER), node.key_bytes(DER)]
        parts.append(self._root.certificate.public_bytes(DER))
        context.add_callback(ended.set)
        yield field(1, b"".join(field(at, part) for at, part in enumerate(parts, 1)))
        ended.wait()

    def _sign(self, request: bytes, context: Any) -> bytes:
        fields = {
            item.field_number: item.data for item in UnknownFieldSet(Empty.FromString(request))
        }
        asked = x509.load_der_x509_csr(fields[1])
        if not self.downstream or not asked.is_signature_valid:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "authorization denied")
        root = self._root
        signed = certify(f"spiffe://{DOMAIN}", asked.public_key(), root, root.key, fields[2], True)
        return field(1, signed.public_bytes(DER)) + field(2, root.certificate.public_bytes(DER))

    def make_downstream(self) -> None:
        self.downstream = True

    def bundle(self) -> str:
        return self._root.pem.decode()

    def stop(self) -> None:
        self._server.stop(None).wait()


class Real:
    def __init__(self, folder: Path) -> None:
        self.socket, self._folder, port = folder / "workload.sock", folder, free_port()
        self.address, self._programs = f"127.0.0.1:{port}", list[subprocess.Popen[bytes]]()
        common = f'trust_domain = "{DOMAIN}" data_dir = "{folder}"'
        plugins = 'NodeAttestor "join_token" { plugin_data {} }\n'
        plugins += 'KeyManager "memory" { plugin_data {} }\n'
        self._start(
            "server",
            f'{common} bind_address = "127.0.0.1" bind_port = {port} '
            f'socket_path = "{folder}/server.sock"',
            f'{plugins} DataStore "sql" {{ plugin_data {{ database_type = "sqlite3" '
            f'connection_string = "{folder}/data.sqlite3" }} }}',
        )
        wait_for(lambda: self._ask("healthcheck"), "the SPIRE server")
        (folder / "roots.pem").write_text(self.bundle())
        parent = f"spiffe://{DOMAIN}/node"
        token = self._ask("token", "generate", "-spiffeID", parent).split()[1]
        self._entry = ["-entryID", "corpoclaw", "-parentID", parent, "-spiffeID", NODE]
        self._entry += ["-selector", "unix:uid:0", "-hint", "corpoclaw"]
        assert self._ask("entry", "create", *self._entry)
        self._start(
            "agent",
            f'{common} server_address = "127.0.0.1" server_port = {port} join_token = "{token}" '
            f'socket_path = "{self.socket}" trust_bundle_path = "{folder}/roots.pem"',
            f'{plugins} WorkloadAttestor "unix" {{ plugin_data {{}} }}',
        )
        fetch = ["spire-agent", "api", "fetch", "-socketPath", str(self.socket)]
        wait_for(lambda: not subprocess.run(fetch, capture_output=True).returncode, "an SVID")

    def _start(self, role: str, settings: str, plugins: str) -> None:
        path = self._folder / f"{role}.conf"
        path.write_text(f"{role} {{ {settings} }}\nplugins {{ {plugins} }}\n")
        self._programs.append(subprocess.Popen([f"spire-{role}", "run", "-config", path]))

    def _ask(self, *words: str) -> str:
        argv = ["spire-server", *words, "-socketPath", f"{self._folder}/server.sock"]
        result = subprocess.run(argv, capture_output=True, text=True)
        return "" if result.returncode else result.stdout

    def make_downstream(self) -> None:
        assert self._ask("entry", "update", *self._entry, "-downstream")

    def bundle(self) -> str:
        return self._ask("bundle", "show")

    def stop(self) -> None:
        for program in self._programs:
            program.kill()
            program.wait()


def start_spire(folder: Path) -> Real | StandIn:
    """Root has an SVID there, and may not yet be a downstream CA."""
    real = shutil.which("spire-server") and shutil.which("spire-agent")
    return Real(folder) if real else StandIn(folder)
