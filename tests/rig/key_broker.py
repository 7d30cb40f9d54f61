# SPDX-License-Identifier: Apache-2.0
"""Runs `corpoclaw keys serve` for a test, with a CA of its own.

with KeyBroker(agent, {"default/key/model": (b"secret", reference)}) as keys:
    agent.machine.run(CLIENT, "get", *keys.client_options, ..., "default/key/model")
"""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization

from rig import BUILD
from rig.agent import Agent
from rig.evidence import PEM, certify, der

CLIENT = BUILD / "lib/corpoclaw/corpoclaw-key-client"
NAME = "keys.example.com"
ALTERNATIVE_NAMES = "2.5.29.17"


def make_certificates(agent: Agent, folder: Path) -> None:
    """Writes ca.pem, and tls.pem and tls.key for NAME and 127.0.0.1."""
    authority = certify("Key broker's CA", None, ca=True, bits=256)
    names = der(0x30, der(0x82, NAME.encode()) + der(0x87, bytes([127, 0, 0, 1])))
    server = certify(NAME, authority, bits=256, extensions={ALTERNATIVE_NAMES: names})
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    agent.machine.write(folder / "ca.pem", authority.pem)
    agent.machine.write(folder / "tls.pem", server.pem)
    agent.machine.write(folder / "tls.key", server.key.private_bytes(PEM, *plain))
    agent.machine.call((folder / "tls.key").chmod, 0o600)


class KeyBroker:
    def __init__(
        self,
        agent: Agent,
        resources: Mapping[str, tuple[bytes, Mapping[str, Any]]],
        tenant: str | None = None,
        **settings: Any,
    ) -> None:
        """It listens on `socket`, unless the settings have `listen`."""
        self.agent = agent
        self.folder = agent.machine.make_folder()
        self.socket, self.ca = self.folder / "keys.sock", self.folder / "ca.pem"
        self.config = self.folder / "keys.yaml"
        self.url = f"https://{NAME}"
        self.client_options = ["--url", self.url, "--ca", self.ca, "--via", f"unix:{self.socket}"]
        self.said: list[str] = []  # before it served
        self.settings = {
            "version": 1,
            "listen": [f"unix:{self.socket}"],
            "tls": {"certificate": "tls.pem", "key": "tls.key"},
            "resources": [
                {"name": name, "file": self.file(name).name, "reference": reference}
                | ({"tenant": tenant} if tenant else {})
                for name, (_, reference) in resources.items()
            ],
        } | settings
        make_certificates(agent, self.folder)
        for name, (secret, _) in resources.items():
            agent.machine.write(self.file(name), secret)
            agent.machine.call(self.file(name).chmod, 0o600)
        agent.machine.write(self.config, json.dumps(self.settings, indent=1))

    def file(self, resource: str) -> Path:
        return self.folder / resource.replace("/", "-")

    def __enter__(self) -> "KeyBroker":
        argv = [str(self.agent.machine.corpoclaw), "keys", "serve", "--config", str(self.config)]
        self.process = subprocess.Popen(argv, env=self.agent.env, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        while "serving keys" not in (line := self.process.stderr.readline()):
            assert line, self.said
            self.said.append(line)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.complaints = self.process.communicate(timeout=self.agent.machine.patience)[1]
        assert self.process.returncode == 0, self.complaints
