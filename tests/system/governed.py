# SPDX-License-Identifier: Apache-2.0
"""An agent that governs the pods of a real containerd, and those pods' events."""

import json

from rig.machine import wait_for


def send(address, word):
    return ("sh", "-c", f"echo {word} | /bin/busybox nc -w 30 {address} 9000")


def configure_pods(agent, socket, policies, more="", **settings):
    """Each namespace is a tenant with that policy. `settings` go in `pods`, `more` beside it."""
    rules = [
        {"namespaces": [name], "tenant": name, "policy": str(agent.policy_file(text))}
        for name, text in policies.items()
    ]
    pods = {"cri": str(socket), "rules": rules, **settings}
    return agent.configure(f"spare_slots: 0\npods: {json.dumps(pods)}\n{more}")


def govern(agent, cri, more="", settings=None, **policies):
    configure_pods(agent, cri.socket, policies, more, **(settings or {}))
    agent.start()
    cri.govern(agent)


def events_of(agent, name, *more):
    lines = agent.cli("events", "--json", "--pod", name, *more).check().stdout.splitlines()
    return [json.loads(line) for line in lines]


def wait_until_gone(pod):
    wait_for(lambda: pod.state == "gone", "the pod to be removed", pause=0.1)
