# SPDX-License-Identifier: Apache-2.0
"""Manual pages: section 1 from the commands' --help, and section 5 from the JSON Schemas."""

import json
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from .commands import ROW, Command

Schema = dict[str, Any]

OVERVIEW = """\
.SH DESCRIPTION
CorpoClaw starts a command in a sandbox, filters its traffic in the host's kernel,
kills it when it breaks a policy, and keeps a signed record of each decision.
"""
REFERENCE = """\
.SH EXIT STATUS
0 if all is well, 1 if a check failed or nothing matched, and 2 for bad usage or input.
\\fBcorpoclaw run\\fR has its own.
.SH ENVIRONMENT
.TP
.B CORPOCLAW_STATE_DIR
The state directory, unless \\fB\\-\\-state\\-dir\\fR names one.
.TP
.B CORPOCLAW_CONFIG
The agent's configuration.
.SH FILES
.TP
.I /etc/corpoclaw/agent.yaml
The default configuration.
.TP
.I /var/lib/corpoclaw
The default state directory: the log, its signing key, and quarantined changes.
.TP
.I share/doc/corpoclaw
The full manual, under the prefix of the installation.
"""


def escape(text: str) -> str:
    text = text.replace("\\", "\\e").replace("-", "\\-").replace("~", "\\(ti")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    text = re.sub(r"[^\0-\x7f]", lambda found: f"\\[u{ord(found[0]):04X}]", text)
    return "\\&" + text if text.startswith((".", "'")) else text


def heading(name: str, section: int, summary: str, version: str) -> list[str]:
    day = time.strftime("%Y-%m-%d", time.gmtime(int(os.getenv("SOURCE_DATE_EPOCH", time.time()))))
    return [
        f'.TH {name.upper()} {section} {day} "CorpoClaw {version}" "CorpoClaw Manual"',
        ".nh\n.ad l\n.SH NAME",
        f"{escape(name)} \\- {escape(summary)}",
    ]


def see_also(*pages: tuple[str, int]) -> list[str]:
    return [".SH SEE ALSO", ",\n".join(f".BR {escape(name)} ({number})" for name, number in pages)]


def name_of(command: Command) -> str:
    return "-".join(command.words)


def body_of(command: Command) -> Iterator[str]:
    first = True
    for block in filter(None, "\n".join(command.body).strip("\n").split("\n\n")):
        in_prose = False
        for line in block.splitlines():
            if row := ROW.match(line):
                yield f".TP\n.B {escape(row[1])}"
                line, in_prose = row["text"], False
            elif not in_prose and not line.startswith(" "):
                yield from () if first else (".PP",)
                in_prose = True
            elif re.match(r"  \S", line) and not first:
                yield ".br"
            yield from [escape(line.strip())] if line.strip() else []
            first = False


def command_page(command: Command, version: str) -> str:
    is_top = len(command.words) == 1
    lines = heading(name_of(command), 1, command.summary, version)
    lines += [".SH SYNOPSIS", "\n.br\n".join(map(escape, command.usages))]
    if body := list(body_of(command)):
        lines += [".SH DESCRIPTION", *body]
    lines += OVERVIEW.splitlines() if is_top else []
    if children := [child for child in command.children if child.has_page]:
        lines.append(".SH COMMANDS")
        group = ""
        for child in children:
            lines += [f".SS {escape(child.group)}"] if child.group != group else []
            group = child.group
            lines += [f".TP\n.BR {escape(name_of(child))} (1)", escape(child.summary)]
    lines += [".SH EXAMPLES"] if command.examples else []
    for purpose, line in command.examples:
        pasteable = escape(line).replace("'", "\\(aq")
        lines += [".TP", escape(purpose)]
        lines.append(f"\\fB{pasteable}\\fR")
    lines += REFERENCE.splitlines() if is_top else []
    parent = [] if is_top else [("-".join(command.words[:-1]), 1)]
    lines += see_also(*parent, ("corpoclaw-policy", 5), ("corpoclaw-agent", 5))
    return "\n".join(lines) + "\n"


def forms_of(node: Schema, root: Schema) -> Iterator[tuple[Schema, bool]]:
    """The node and all that it refers to, each with whether it describes a list's item."""
    yield node, False
    others = [*node.get("allOf", []), *node.get("anyOf", []), *node.get("oneOf", [])]
    if "$ref" in node:
        others.append(root["definitions"][node["$ref"].rpartition("/")[2]])
    for other in others:
        yield from forms_of(other, root)
    if isinstance(node.get("items"), dict):
        yield from ((form, True) for form, _ in forms_of(node["items"], root))


def keys_of(node: Schema, root: Schema, prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each key's full name, and the sentences about it."""
    members: dict[str, Schema] = {}
    required: set[str] = set(node.get("required", []))
    for form, _ in forms_of(node, root):
        members = members | {
            k: v for k, v in form.get("properties", {}).items() if k not in members
        }
        if isinstance(form.get("additionalProperties"), dict):
            members["NAME"] = form["additionalProperties"]
    for key, member in members.items():
        if not isinstance(member, dict):
            continue
        forms = list(forms_of(member, root))
        is_list = any(is_item for _, is_item in forms)
        said = [form["description"] for form, _ in forms if "description" in form]
        for form, _ in forms:
            if "enum" in form:
                words = dict.fromkeys(str(word) for word in form["enum"] if word is not None)
                said.append(f"Values: {', '.join(f'`{word}`' for word in words)}.")
            if form.get("type") == "boolean":
                said.append("Values: `true`, `false`.")
            if "default" in form:
                said.append(f"Default: `{json.dumps(form['default']).strip(chr(34))}`.")
        said += ["Required."] if key in required else []
        name = prefix + key + ("[]" if is_list else "")
        yield name, list(dict.fromkeys(said))
        yield from keys_of(member, root, f"{name}.")


def schema_page(name: str, schema: Schema, version: str) -> str:
    lines = heading(name, 5, schema["title"], version)
    lines += [".SH DESCRIPTION", "A YAML file.", escape(schema["description"])]
    lines += [".SH KEYS", "A dot leads into a mapping, and [] marks a list."]
    for key, sentences in keys_of(schema, schema):
        lines += [f".TP\n.B {escape(key)}", *map(escape, sentences or ["See the manual."])]
    return "\n".join([*lines, *see_also(("corpoclaw", 1), (name, 1))]) + "\n"
