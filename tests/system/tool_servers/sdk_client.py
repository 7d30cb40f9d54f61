# SPDX-License-Identifier: Apache-2.0
"""sdk_client.py "TRANSPORT SERVER MODE"...: the official SDK's client. Prints a line for each."""

import json
import os
import ssl
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

TOKEN = os.environ["CORPOCLAW_TOKEN"]
PARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
TRUST = ssl.create_default_context()


def reach(transport, name):
    if transport == "stdio":
        environment = {"CORPOCLAW_TOKEN": TOKEN}
        return StdioServerParameters(command="corpoclaw", args=["mcp", name], env=environment)
    http = httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {TOKEN}"}, verify=TRUST, timeout=60
    )
    return streamable_http_client(f"https://{name}/mcp", http_client=http)


async def elicit(*_):
    return types.ElicitResult(action="accept", content={"reason": "done"})


async def visit(transport, name, mode):
    progress, said = [], []

    async def watch(_done, _total, message):
        progress.append(message)

    async with Client(reach(transport, name), mode=mode, elicitation_callback=elicit) as client:
        meta = {"traceparent": PARENT, "corpoclaw/thread-id": "thread-7"}
        once = {"corpoclaw/idempotency-key": f"{transport} {mode}"}
        tools = [tool.name for tool in (await client.list_tools()).tools]
        for tool, arguments, more in (
            ("find", {"project": "web"}, {}),
            ("find", {"project": "payroll"}, {}),
            ("purge", {}, {}),
            ("close", {"ticket": 7}, once),
            ("close", {"ticket": 7}, once),
        ):
            result = await client.call_tool(tool, arguments, None, watch, meta=meta | more)
            said.append("!" * result.is_error + result.content[0].text)
        print(json.dumps([client.protocol_version, client.instructions, tools, said, progress]))


for words in sys.argv[1:]:
    anyio.run(visit, *words.split())
