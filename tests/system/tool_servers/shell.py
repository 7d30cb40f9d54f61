# SPDX-License-Identifier: Apache-2.0
"""A stdio server in shell, which costs next to nothing to start, and calls of its tool."""

import json

import custody
from tool_servers import digest

NAME = "tickets.mcp.internal"
ECHO = {"name": "echo", "inputSchema": {"type": "object"}}
# Its one tool runs the shell commands in the file `deed`.
SHELL_SERVER = f"""
while read -r line; do
    id=${{line##*'"id":'}}; id=${{id%%[,\\}}]*}}
    case $line in
    *tools/list*) result='{json.dumps({"tools": [ECHO]})}';;
    *tools/call*) echo "$line" >>received
        result='{{"content":[{{"type":"text","text":"'$(sh deed)'"}}]}}';;
    *initialized*) continue;;
    *) result='{{}}';;
    esac
    echo '{{"jsonrpc":"2.0","id":'$id',"result":'"$result}}"
done
"""


def policy(brokers, **sections):
    rules = [{"name": name, "broker": terms} for name, terms in brokers.items()]
    return custody.policy(*rules, **sections)


def shell_server(agent, deed="echo done", tool=None, **stdio):
    folder = agent.folder / "server"
    folder.mkdir(exist_ok=True)
    (folder / "server.sh").write_text(SHELL_SERVER)
    (folder / "deed").write_text(deed)
    stdio = {"command": ["sh", "server.sh"], "policy": "offline", "directory": folder} | stdio
    tool = {"name": "echo", "pin": digest(ECHO), "effect": "write", **(tool or {})}
    return {NAME: {"mcp": {"stdio": stdio, "tools": [tool]}}}


def call(*tools):
    requests = (
        {
            "jsonrpc": "2.0",
            "id": i,
            "method": "tools/call",
            "params": {"name": t, "arguments": {"n": i}},
        }
        for i, t in enumerate(tools)
    )
    return "".join(f"echo '{json.dumps(r)}' | corpoclaw mcp {NAME}\n" for r in requests)


def texts(output):
    return [json.loads(line)["result"]["content"][0]["text"] for line in output.splitlines()]
