# SPDX-License-Identifier: Apache-2.0
"""How to start each real agent CLI, and how its model has it edit a file or run a command."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import SOURCE, SYSTEM_PATH
from rig.model_apis import Call, GenerateContent, Messages, Model, Responses

INSTALLED = SOURCE / ".cache/agent-clis/node_modules"
ENTER, UP, DOWN = "\r", "\x1b[A", "\x1b[B"
PATH = f"{INSTALLED}/.bin:{SYSTEM_PATH}"


@dataclass(frozen=True)
class Tool:
    profile: str
    command: str  # the prompt follows it
    api: type[Model]
    host: str
    side_host: str | None  # which it also asks at its start
    key_variable: str
    key_header: str
    terms: str  # the broker's, as docs/agent-clis.md has them
    shell: Callable[[str], Call]
    replace: Callable[[Path, str, str], list[Call]]
    interactive: str  # a shell command
    questions: Sequence[tuple[str, str]]  # at its first start: a word of each, and the answer
    questions_again: Sequence[tuple[str, str]]  # at each start
    ready: str  # a word that it shows once it takes a prompt


def replace_by(read: str, edit: str, **more: str) -> Callable[[Path, str, str], list[Call]]:
    return lambda path, old, new: [
        Call(read, {"file_path": str(path)}),
        Call(edit, {"file_path": str(path), "old_string": old, "new_string": new, **more}),
    ]


def script(tool: str, argument: object) -> Call:
    """Codex offers its model one tool, which runs JavaScript that calls the others."""
    return Call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


def patch(path: Path, old: str, new: str) -> list[Call]:
    text = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
    return [script("apply_patch", text)]


CLAUDE = Tool(
    profile="claude-code",
    command="claude --dangerously-skip-permissions -p",
    api=Messages,
    host="api.anthropic.com",
    side_host="platform.claude.com",
    key_variable="ANTHROPIC_API_KEY",
    key_header="x-api-key",
    terms="requests: [POST /v1/messages, POST /v1/messages/count_tokens, GET /api/**, "
    "HEAD /api/hello], anonymous: [GET /api/hello, HEAD /api/hello]",
    shell=lambda command: Call("Bash", {"command": command}),
    replace=replace_by("Read", "Edit"),
    interactive="claude",
    questions=[
        ("colorblind", ENTER),
        ("Detected", UP),
        ("", ENTER),
        ("Security", ENTER),
        ("Trust", DOWN),
        ("", ENTER),
    ],
    questions_again=[("Detected", UP), ("", ENTER)],  # each placeholder is a new key to it
    ready="cycle",
)
CODEX = Tool(
    profile="codex",
    command="codex exec --sandbox danger-full-access",
    api=Responses,
    host="api.openai.com",
    side_host="chatgpt.com",
    key_variable="CODEX_API_KEY",
    key_header="authorization",
    terms="requests: [GET /v1/responses, POST /v1/responses]",
    shell=lambda command: script("exec_command", {"cmd": command, "yield_time_ms": 30000}),
    replace=patch,
    interactive="printenv CODEX_API_KEY | codex login --with-api-key && "
    "codex --sandbox danger-full-access",
    questions=[("Trust", ENTER)],
    questions_again=[],
    ready="Astra",
)
GEMINI = Tool(
    profile="gemini-cli",
    command="gemini --yolo --skip-trust -p",
    api=GenerateContent,
    host="generativelanguage.googleapis.com",
    side_host=None,
    key_variable="GEMINI_API_KEY",
    key_header="x-goog-api-key",
    terms="requests: [POST /v1beta/models/*]",
    shell=lambda command: Call("run_shell_command", {"command": command}),
    replace=replace_by("read_file", "replace", instruction="Mend the sum."),
    interactive="gemini",
    questions=[("Trust", ENTER), ("authenticate", ENTER), ("keychain", ENTER)],
    questions_again=[],
    ready="@path",
)
