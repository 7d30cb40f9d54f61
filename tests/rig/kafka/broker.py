# SPDX-License-Identifier: Apache-2.0
"""One KRaft node that is both controller and broker."""

import socket
import struct
import subprocess
from pathlib import Path

from rig.certificates import make_certificate
from rig.kafka import GUEST, GUEST_PASSWORD, JARS, MUTUAL_TLS, PASSWORD, PLAIN, SASL, TLS, USER
from rig.machine import Machine, wait_for

# The optimising compiler and the bytecode verifier cost more than they give in a short life.
QUICK_START = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
JAVA = ("java", "-cp", f"{JARS}/*", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms512m", "-Xmx512m")
LOGIN = "org.apache.kafka.common.security"
LISTENERS = f"PLAIN://{PLAIN},TLS://{TLS},MUTUAL://{MUTUAL_TLS},SASL://{SASL}"

SETTINGS = f"""
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9099
controller.listener.names=CONTROL
listeners={LISTENERS},CONTROL://127.0.0.1:9099
advertised.listeners={LISTENERS}
listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL,CONTROL:PLAINTEXT
inter.broker.listener.name=PLAIN
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=1048576
log.segment.delete.delay.ms=0
num.network.threads=1
num.io.threads=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
ssl.keystore.type=PEM
ssl.keystore.location=broker.both
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config={LOGIN}.plain.PlainLoginModule required \
    user_{USER}="{PASSWORD}" user_{GUEST}="{GUEST_PASSWORD}";
listener.name.sasl.scram-sha-256.sasl.jaas.config={LOGIN}.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config={LOGIN}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{USER};User:CN=client
"""


LIST_OFFSETS, CREATE_TOPICS, DELETE_TOPICS, DELETE_RECORDS, CREATE_ACLS = 2, 19, 20, 21, 30
PATIENCE_MS = struct.pack(">i", 60000)


def make_certificates(folder: Path) -> None:
    """The broker's names its address alone, so `localhost` fails the check of the name."""
    make_certificate(folder, "ca")
    make_certificate(folder, "stranger")
    make_certificate(folder, "client", signed=True)
    certificate, key = make_certificate(folder, "broker", "IP:127.0.0.1", signed=True)
    (folder / "broker.both").write_text(key.read_text() + certificate.read_text())


def text(value: str) -> bytes:
    return struct.pack(">h", len(value)) + value.encode()


def array(*items: bytes) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def ask(api: int, version: int, body: bytes) -> bytes:
    """Kafka's own tools take seconds each to start, and Debian's Python client lacks some calls."""
    host, port = PLAIN.split(":")
    request = struct.pack(">hhi", api, version, 1) + text("rig") + body
    with socket.create_connection((host, int(port)), 90) as link, link.makefile("rb") as replies:
        link.sendall(struct.pack(">i", len(request)) + request)
        return replies.read(int.from_bytes(replies.read(4)))[4:]


class Broker:
    """It lasts as long as the rig. `folder` has NAME.pem and NAME.key of ca, client, stranger."""

    def __init__(self, machine: Machine, quick_start: bool = True) -> None:
        if not JARS.is_dir():
            raise FileNotFoundError(f"there is no broker in {JARS}: run scripts/setup test")
        self.machine = machine
        self.folder: Path = machine.make_folder()
        self._flags = QUICK_START if quick_start else ()
        make_certificates(self.folder)
        machine.write(self.folder / "settings", SETTINGS)
        machine.run(
            *(*JAVA, *QUICK_START, "kafka.tools.StorageTool", "format", "--config=settings"),
            "--cluster-id=Q29ycG9DbGF3VGVzdFJpZw",
            *(f"--add-scram=SCRAM-SHA-{n}=[name={USER},password={PASSWORD}]" for n in (256, 512)),
            cwd=self.folder,
            timeout=300,
        ).check()
        self.start()

    def start(self) -> None:
        log = self.folder / "broker.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                (*JAVA, *self._flags, "kafka.Kafka", "settings"),
                cwd=self.folder,
                env=self.machine.environment(),
                stdout=output,
                stderr=output,
            )

        def started() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"the broker ended:\n{log.read_text()[-4000:]}")
            return "Kafka Server started" in log.read_text()

        wait_for(started, "the broker to start", 300, pause=0.2)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def create_topic(
        self, name: str, partitions: int = 1, max_bytes: int = 1 << 20, policy: str = "delete"
    ) -> None:
        limit = text("max.message.bytes") + text(str(max_bytes))
        cleanup = text("cleanup.policy") + text(policy)
        topic = text(name) + struct.pack(">ih", partitions, 1) + array() + array(limit, cleanup)
        reply = ask(CREATE_TOPICS, 2, array(topic) + PATIENCE_MS + b"\0")
        if reply[10 + len(name) :][:2] != b"\0\0":
            raise RuntimeError(f"cannot create {name}: {reply!r}")
        wait_for(lambda: self.count(name, partitions) is not None, f"leaders of {name}")

    def delete_topic(self, name: str) -> None:
        ask(DELETE_TOPICS, 1, array(text(name)) + PATIENCE_MS)

    def count(self, topic: str, partitions: int = 1) -> int | None:
        """How many messages the topic has ever held; None until each partition has a leader."""
        latest = (struct.pack(">iq", number, -1) for number in range(partitions))
        reply = ask(LIST_OFFSETS, 1, struct.pack(">i", -1) + array(text(topic) + array(*latest)))
        ends = list(struct.iter_unpack(">ihqq", reply[10 + len(topic) :]))
        return None if any(end[1] for end in ends) else sum(end[3] for end in ends)

    def delete_before(self, topic: str, offset: int) -> None:
        """In partition 0, as retention does."""
        wanted = array(text(topic) + array(struct.pack(">iq", 0, offset)))
        if (reply := ask(DELETE_RECORDS, 0, wanted + PATIENCE_MS))[-2:] != b"\0\0":
            raise RuntimeError(f"cannot delete from {topic}: {reply!r}")

    def allow_guest(self, topic: str) -> None:
        a_topic, literal, everything, allow = b"\2", b"\3", b"\2", b"\3"
        resource = a_topic + text(topic) + literal
        ask(
            CREATE_ACLS, 1, array(resource + text(f"User:{GUEST}") + text("*") + everything + allow)
        )
