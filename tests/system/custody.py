# SPDX-License-Identifier: Apache-2.0
"""Policies with a broker, and a shell to question in such a sandbox."""

import json
import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest

from background import listed, process
from processes import descendants, name_of

HOST = "api.example.com"


def new_value():
    """Of no shape that the log's redactor knows, and in lower case, as the redactor keeps it."""
    return "v" + secrets.token_hex(12)


def write_secret(path, value, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_bytes(f"{value}\n".encode())
    draft.chmod(mode)
    draft.rename(path)
    return path


def rule(source, name=HOST, more=None, **terms):
    """`source` is a file's Path, or the name of one of the operator's secrets."""
    key = "from_file" if isinstance(source, Path) else "secret"
    credential = {"env": "API_KEY", "header": terms.pop("header", "x-api-key"), key: source}
    credential["env"] = terms.pop("env", "API_KEY")
    return {"name": name, **(more or {}), "broker": {"credential": credential, **terms}}


def policy(*rules, **sections):
    sections["egress"] = {"allow": list(rules), "on_violation": "deny"}
    return "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in sections.items())


def call(path="/", host=HOST, method="GET"):
    """A command that prints the status alone."""
    options = f'-X {method} -H "x-api-key: $API_KEY" -o /dev/null -w "%{{http_code}}"'
    return f"curl -s {options} https://{host}{path}"


class Shell:
    def __init__(self, agent, run):
        self.run = run
        self("true")
        [self.info] = listed(agent)
        self.supervisor = self.info["supervisor_pid"]

    def __call__(self, command):
        """What it prints, without the last newline."""
        print(f"{command}\necho '<end>'", file=self.run.stdin, flush=True)
        output = ""
        while not output.endswith("<end>\n"):
            line = self.run.stdout.readline()
            assert line, self.run.stderr.read()
            output += line
        return output.removesuffix("<end>\n").removesuffix("\n")

    def end(self):
        _, errors = self.run.communicate("exit 0\n", timeout=120)
        return self.run.returncode, errors

    def broker(self):
        [pid] = (pid for pid in descendants(self.supervisor) if name_of(pid) == "corpoclaw-broke")
        return pid


@contextmanager
def shell(agent, text, options=(), **more):
    with process(agent, agent.run_argv(text, "sh", options=options), **more) as run:
        yield Shell(agent, run)


@pytest.fixture
def ca(agent, internet):
    return write_secret(agent.folder / "company-ca.pem", internet.ca, 0o644)


def keys_seen(origin):
    return [request.headers["x-api-key"] for request in origin.received]


def actions(agent):
    return [use["action"] for use in agent.events("credential") if use["kind"] == "secret"]
