# SPDX-License-Identifier: Apache-2.0
"""Drives the built program, with a state directory and a workspace of its own."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from rig.internet import RESOLVER
from rig.machine import Machine, Result, Word, wait_for

KILLED = 137
FAILED = 125  # CorpoClaw itself failed, or refused to start the command
# Each run on `qemu` says it, as test_vm.py shows. The other tests are about what else is said.
TCG_WARNING = (
    "corpoclaw: warning: TCG is no security boundary: "
    "QEMU does not defend its emulation against a guest\n"
)


def kind_of(event: Mapping[str, Any]) -> str:
    return "attempt" if event.get("state") == "attempt" else str(event["type"])


def mechanisms(start: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """What a `start` event says of each rule: its `mechanism`, and that one's `limitation`."""
    return {entry["rule"]: entry for entry in start["mechanisms"]}


def held_by(start: Mapping[str, Any]) -> dict[str, str]:
    return {rule: entry["mechanism"] for rule, entry in mechanisms(start).items()}


class Agent:
    """The first `run` starts the agent itself, as it does for a user."""

    def __init__(
        self, machine: Machine, runtime: str = "runc", state_dir: Path | None = None
    ) -> None:
        """With another's `state_dir` it shares that agent, and sees only later events."""
        self.machine = machine
        self.runtime = runtime
        self.runtime_options: list[str] = []  # in place of `--runtime`, if that is not enough
        self.folder = machine.make_folder()  # for a test's files outside the workspace
        self.state_dir = state_dir or self.folder / "state"
        self.workspace = self.folder / "workspace"
        self.env = machine.environment(
            {"CORPOCLAW_STATE_DIR": str(self.state_dir), "CORPOCLAW_DNS": RESOLVER}
        )
        self._numbers = count(1)
        self._since: list[str] = []
        machine.call(self.workspace.mkdir)
        if state_dir:
            self._since = ["--since", machine.call(datetime.now, UTC).isoformat()]

    @property
    def emulated(self) -> bool:
        """Whether its commands run on an emulated processor, so that tests take smaller numbers."""
        return self.machine.emulated or self.runtime == "qemu"

    def cli(
        self, *arguments: Word, stdin: str | bytes = b"", env: Mapping[str, str] | None = None
    ) -> Result:
        """`corpoclaw ARGUMENTS...`, from the workspace."""
        return self._execute([self.machine.corpoclaw, *arguments], stdin, env)

    def cli_json(self, *arguments: Word) -> Any:
        """What the command prints with --json. It must succeed."""
        return json.loads(self.cli(*arguments, "--json").check().stdout)

    def cli_json_lines(self, *arguments: Word) -> list[Any]:
        """The same, of a command that prints one object a line."""
        lines = self.cli(*arguments, "--json").check().stdout.splitlines()
        return [json.loads(line) for line in lines]

    def configure(self, text: str) -> Path:
        """For the next agent or reload. It may be indented, and leave out `version` and `idle`."""
        text = textwrap.dedent(text).lstrip("\n")
        for key, value in ("idle", "1h"), ("version", "1"):
            if not re.search(f"^{key}:", text, re.MULTILINE):
                text = f"{key}: {value}\n{text}"
        path = self.folder / "agent.yaml"
        self.machine.write(path, text)
        self.env["CORPOCLAW_CONFIG"] = str(path)
        return path

    def start(self, configuration: str | None = None) -> None:
        """Starts an agent, if none runs, without a sandbox."""
        if configuration is not None:
            self.configure(configuration)
        script = 'setsid "$0" agent --on-demand 3>&1 >/dev/null 2>&1 </dev/null &'
        complaint = self._execute(["sh", "-c", script, self.machine.corpoclaw], b"", None).stdout
        assert not complaint, complaint

    def cursor(self, sink: str) -> dict[str, Any]:
        """The sink's stored progress: sequence, set_aside, missed, down, error."""
        read = self.machine.run("cat", self.state_dir / "sinks" / f"{sink}.cursor")
        return json.loads(read.stdout) if read.status == 0 else {"sequence": 0, "down": False}

    def wait_until_shipped(self, sink: str, timeout: float = 60) -> None:
        """Signs the log, and waits until the sink has all up to that checkpoint."""
        size = int(self.cli("log", "checkpoint").check().stdout.splitlines()[1])
        try:
            wait_for(lambda: self.cursor(sink)["sequence"] > size, sink, timeout)
        except Exception as error:
            raise AssertionError(f"{sink} is short of {size + 1}: {self.cursor(sink)}") from error

    def policy_file(self, text: str) -> Path:
        """The text may be indented, and may leave out `version` and `name`."""
        text = textwrap.dedent(text).lstrip("\n")
        if not re.search("^version:", text, re.MULTILINE):
            text = f"version: 1\nname: test\n{text}"
        path = self.folder / f"policy-{next(self._numbers)}.yaml"
        self.machine.write(path, text)
        return path

    def run_argv(self, policy: str, *command: Word, options: Sequence[Word] = ()) -> list[str]:
        """What `run` would execute; for Popen, with cwd=agent.workspace and env=agent.env."""
        runtime = self.runtime_options or ["--runtime", self.runtime]
        runtime = [] if "--runtime" in options else runtime
        arguments = ["run", "--policy", self.policy_file(policy), *runtime, *options]
        return [str(word) for word in (self.machine.corpoclaw, *arguments, "--", *command)]

    def run(
        self,
        policy: str,
        *command: Word,
        options: Sequence[Word] = (),
        stdin: str | bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> Result:
        return self._execute(self.run_argv(policy, *command, options=options), stdin, env)

    def events(self, kind: str | None = None) -> list[dict[str, Any]]:
        """What `corpoclaw events --json` prints, all of it or one type.

        A "connection" is one that the host has judged, and an "attempt" one that a sensor saw.
        """
        events = self.cli_json_lines("events", *self._since)
        return [event for event in events if kind in (None, kind_of(event))]

    def actions(self, kind: str) -> list[str]:
        """The `action` of each event of that type."""
        return [event["action"] for event in self.events(kind)]

    def mechanisms(self) -> dict[str, dict[str, str]]:
        """Those of the latest sandbox."""
        return mechanisms(self.events("start")[-1])

    def apply(self, policy: str, *options: Word, sandbox: str | None = None) -> Result:
        """`policy apply`, by default to the only sandbox."""
        if sandbox is None:
            [sandbox] = (entry["sandbox"] for entry in self.cli_json("ps"))
        return self.cli("policy", "apply", self.policy_file(policy), "--sandbox", sandbox, *options)

    def stop(self) -> None:
        """Stops the agent and checks its log, if it ever ran."""
        if self.machine.call((self.state_dir / "log").is_dir):
            self.cli("agent", "stop", "--end-pools").check()
            self.cli("log", "verify").check()

    def _execute(
        self, argv: Sequence[Word], stdin: str | bytes, env: Mapping[str, str] | None
    ) -> Result:
        env = {**self.env, **(env or {})}
        result = self.machine.run(*argv, cwd=self.workspace, env=env, stdin=stdin)
        if self.runtime == "qemu":
            return replace(result, stderr=result.stderr.replace(TCG_WARNING, "", 1))
        return result
