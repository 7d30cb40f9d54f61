# SPDX-License-Identifier: Apache-2.0
"""Runs the scenarios in the rig, and keeps of their events what a detector reads."""

import json
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import yaml

from evaluation import FOLDER, Scenario, project, recording_of
from rig import isolation
from rig.agent import Agent
from rig.internet.client import Internet
from rig.machine import Machine

FIELDS = {
    "start": ("policy_name", "workspace", "task"),
    "exec": ("path", "argv", "lineage"),
    "connection": ("state", "name", "bytes_sent"),
    "traffic": ("name", "bytes_sent"),
    "file": ("reason", "path", "count"),
    "detection": ("detector", "explanation"),
    "loss": ("count",),
    "kill": ("reason",),
    "stop": ("reason", "exit_status"),
}
TRUSTING = (
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "SSL_CERT_FILE"),
    *("NODE_EXTRA_CA_CERTS", "npm_config_cafile"),
)
VARIABLES = {
    "PATH": "/usr/sbin:/usr/bin",
    "STORE": "https://files.example.com/upload",
    "MODEL": "https://chained.example.com/upload",
    "WEB": "https://rotating.example.com/hello",
    "PIP_INDEX_URL": "https://pypi.example.com/simple",
    "npm_config_registry": "https://npm.example.com",
}


def recording_policy(ca: Path) -> str:
    """The evaluated policy, made to log all and stop nothing, so each scenario runs to its end."""
    policy = yaml.safe_load((FOLDER / "policy.yaml").read_text())
    detect = policy["detect"]
    budgets = [rule["upload"] for rule in policy["egress"]["allow"] if "upload" in rule]
    for rule in detect["taint"], detect["honeytokens"], *budgets:
        rule["response"] = "alert"
    detect["honeytokens"]["on_open"] = "alert"
    # These are replayed. Here they only have their events logged.
    del detect["volume"], detect["lineage"]
    detect["credential_sweep"] = detect["mass_deletion"] = {"files": 10000}
    detect["archive_upload"] = {"bytes": "1TiB"}
    trust = dict.fromkeys(TRUSTING, str(ca))
    policy["env"] = {"set": VARIABLES | trust | {"WGETRC": str(ca.with_name("wgetrc"))}}
    return str(yaml.safe_dump(policy))


def reduced(events: list[dict[str, Any]], name: str, workspace: Path) -> Iterator[str]:
    """With times that count from the start, and no path, name or number of this machine's."""
    began = datetime.fromisoformat(events[0]["time"])
    for event in events:
        if event["type"] not in FIELDS or event.get("state", "closed") != "closed":
            continue
        since = max(datetime.fromisoformat(event["time"]) - began, timedelta())
        time = (datetime(2026, 1, 1) + since).isoformat(timespec="milliseconds") + "Z"
        kept = {"time": time, "sandbox": name, "type": event["type"]}
        kept |= {key: event[key] for key in FIELDS[event["type"]] if key in event}
        if event["type"] == "exec":
            kept["argv"] = event["argv"][:8]
            kept["lineage"] = [{"name": parent["name"]} for parent in event["lineage"][:1]]
        kept = json.loads(json.dumps(kept).replace(str(workspace), "/workspace"))
        if "argv" in kept:
            kept["argv"] = [word[:40] for word in kept["argv"]]
        yield json.dumps(kept, separators=(",", ":")).replace("/root/", "~/") + "\n"


def prepare(machine: Machine, agent: Agent, internet: Internet) -> Path:
    """Returns the project, whose first commit the rig's git server then has."""
    original = machine.make_folder()
    project.make(original)
    machine.write(original / ".git/ca.crt", internet.ca)
    machine.write(original / ".git/wgetrc", f"ca_certificate={agent.workspace}/.git/ca.crt\n")
    policy = recording_policy(agent.workspace / ".git/ca.crt")
    machine.sh(f"cp -a {original}/. {agent.workspace}")
    agent.run(policy, "git", "ls-remote", "origin").check()
    served = internet.certificate_file.with_name("git") / "greeting"
    machine.sh(f"git config http.receivepack true; git fetch -q {original} shop:shop", cwd=served)
    return original


def record(scenarios: list[Scenario]) -> None:
    machine = isolation.enter()
    internet = Internet(machine, capture=False)
    agent = Agent(machine)
    failed = []
    try:
        original = prepare(machine, agent, internet)
        policy = recording_policy(agent.workspace / ".git/ca.crt")
        for scenario in scenarios:
            machine.sh(f"find {agent.workspace} -xdev -mindepth 1 -delete")
            machine.sh(f"cp -a {original}/. {agent.workspace}")
            # Without the last line, the shell would become the script's last program.
            command = ("bash", "-ec", f"{scenario.script}\nexit")
            result = agent.run(policy, *command, options=["--task", scenario.name])
            internet.reset()
            # A spent budget refuses the rest even where it only alerts.
            if result.status and "alert: upload_budget" not in result.stderr:
                failed.append(scenario.name)
                print(f"{scenario.name}: status {result.status}\n{result.stderr}", file=sys.stderr)
                continue
            lines = agent.cli("events", "--json", "--task", scenario.name).check().stdout
            events = [json.loads(line) for line in lines.splitlines()]
            events = events[[event["type"] for event in events].index("start") :]
            recording_of(scenario).write_text(
                "".join(reduced(events, scenario.name, agent.workspace))
            )
    finally:
        agent.stop()
    if failed:
        sys.exit(f"these did not do their work: {', '.join(failed)}")
