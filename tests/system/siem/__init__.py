# SPDX-License-Identifier: Apache-2.0
"""Destinations for the SIEM sinks, all on the rig's loopback, and judges of what they get."""

import contextlib
import json
import socket
import subprocess

from rig.certificates import make_certificate
from rig.machine import wait_for

TOKEN = "0123456789abcdef0123456789abcdef"


class Credentials:
    """Files for both ends. The server's certificate names `localhost`, and no address."""

    def __init__(self, folder):
        self.folder = folder
        make_certificate(folder, "ca")
        make_certificate(folder, "stranger")
        make_certificate(folder, "server", "DNS:localhost", signed=True)
        make_certificate(folder, "client", signed=True)

    def __getitem__(self, name):
        return str(self.folder / name)

    def secret(self, text):
        path = self.folder / f"secret-{hash(text)}"
        path.write_text(text + "\n")
        path.chmod(0o600)
        return str(path)

    def tls(self, ca="ca", client=None):
        own = {"cert_file": self[f"{client}.pem"], "key_file": self[f"{client}.key"]}
        return {"ca_file": self[f"{ca}.pem"], **(own if client else {})}


def configuration(**sinks):
    named = [{"name": name, **settings} for name, settings in sinks.items()]
    return f"node: node-1\nsinks: {json.dumps(named)}\n"


def ship_and_stop(agent, *sinks):
    for sink in sinks:
        agent.wait_until_shipped(sink)
    agent.cli("agent", "stop").check()


def probe(agent, **sinks):
    """What `doctor` finds of each."""
    agent.configure(configuration(**sinks))
    report = json.loads(agent.cli("doctor", "--json").stdout)
    return {finding["name"]: finding for finding in report["sinks"]}


@contextlib.contextmanager
def server_process(argv, port, patience=30, **more):
    def listens():
        assert server.poll() is None, f"{argv[0]} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([str(word) for word in argv], **more) as server:
        try:
            wait_for(listens, f"{argv[0]} to listen", patience)
            yield server
        finally:
            server.kill()
