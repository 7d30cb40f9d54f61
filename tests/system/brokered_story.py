# SPDX-License-Identifier: Apache-2.0
"""One sandbox that gives every type of the broker's and the detectors' events."""

import json

from custody import new_value, policy, rule, write_secret
from tool_servers import digest

TOOL = {"name": "read", "inputSchema": {"type": "object"}}
SERVER = f"""
while read -r line; do
    id=${{line##*'"id":'}}; id=${{id%%[,\\}}]*}}
    case $line in
    *tools/list*) result='{json.dumps({"tools": [TOOL]})}';;
    *tools/call*) result='{{"content":[{{"type":"text","text":"an issue"}}]}}';;
    *initialized*) continue;;
    *) result='{{}}';;
    esac
    echo '{{"jsonrpc":"2.0","id":'$id',"result":'"$result}}"
done
"""


def shell_tool_server(agent):
    """The terms of a stdio server with one tool, `read`, that costs next to nothing to start."""
    folder = agent.folder / "server"
    agent.machine.write(folder / "server.sh", SERVER)
    return {
        "stdio": {"command": ["sh", "server.sh"], "policy": "offline", "directory": str(folder)},
        "tools": [{"name": "read", "pin": digest(TOOL), "effect": "read"}],
    }


def ask_tool_server(server, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return f"echo '{json.dumps(request)}' | corpoclaw mcp {server}"


def use_the_broker(agent, options=()):
    """Needs the rig's ca.pem. The last request waits, and so its connection is sampled."""
    files = rule(
        write_secret(agent.folder / "key", new_value()),
        "files.example.com",
        ca_file=agent.workspace / "ca.pem",
        requests=["GET /hello", "POST /upload", "DELETE /hello"],
        approve=["DELETE /hello"],
    )
    tools = {"name": "issues.test", "broker": {"mcp": shell_tool_server(agent)}}
    detect = {"archive_upload": {"bytes": "8KiB"}}
    script = f"""
        call() {{ curl -sS -o /dev/null -H "x-api-key: $API_KEY" "$@"; }}
        call https://files.example.com/hello
        call https://files.example.com/'<b>'
        {ask_tool_server("issues.test", "tools/call", name="read")}
        {ask_tool_server("issues.test", "tools/call", name="<i>write")}
        head -c 20000 /dev/zero | base64 | call --data-binary @- https://files.example.com/upload
        seq 2000 | call -X DELETE --data-binary @- https://files.example.com/hello
    """
    text = policy(files, tools, approvals={"timeout": "1s"}, detect=detect)
    agent.run(text, "sh", "-ec", script, options=options).check()
