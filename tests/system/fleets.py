# SPDX-License-Identifier: Apache-2.0
"""What the tests of bundles and orders share: someone who signs, and a ConfigMap's folder."""

import json
import secrets

import pytest


class Operator:
    def __init__(self, agent, name="ops"):
        self.agent = agent
        self.folder = agent.machine.make_folder()
        self.key, self.bundle = self.folder / "key.pem", self.folder / "bundle"
        self.public = agent.cli("bundle", "keygen", self.key, "--name", name).check().stdout.strip()
        self.actor = "key " + "+".join(self.public.split("+")[:2])

    def step(self, *words):
        return self.agent.cli_json("bundle", *words, self.bundle, "--key", self.key)

    def build(self, policies, *options, fleet="prod"):
        folder = self.agent.machine.make_folder()
        for name, text in policies.items():
            (folder / f"{name}.yaml").write_text(f"version: 1\n{text}")
        return self.step("build", "--fleet", fleet, *options, folder)


def project(folder, **files):
    """As a kubelet does: each file is a symlink through `..data`, which is swapped."""
    version = folder / f"..{secrets.token_hex(4)}"
    version.mkdir()
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")


def status(agent):
    return json.loads(agent.cli("bundle", "status", "--json").stdout)


def actions(agent, word):
    return [event for event in agent.events("admin") if event["action"] == word]


@pytest.fixture
def operator(agent):
    return Operator(agent)


@pytest.fixture
def offer(agent, operator):
    """Gives the node that bundle, by default the operator's latest, and has it look at once."""
    mounted = agent.machine.make_folder()

    def offer(text=None, labels="", reload=True):
        project(mounted, bundle=text or operator.bundle.read_text(), labels=labels)
        if reload:
            agent.start()
            agent.cli("agent", "reload").check()

    fleet = {"name": "prod", "keys": [operator.public], "bundle": f"{mounted}/bundle"}
    fleet |= {"labels_file": f"{mounted}/labels", "labels": {"rack": "r1"}}
    agent.configure(f"spare_slots: 0\nceiling: bundle:top\nfleet: {json.dumps(fleet)}")
    return offer
