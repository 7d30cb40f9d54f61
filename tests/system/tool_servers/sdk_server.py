# SPDX-License-Identifier: Apache-2.0
"""sdk_server.py [FD CERTIFICATE KEY]: the official SDK's server, on stdio or on that socket.

It adds each call that it gets to received.jsonl, in its working directory.
"""

import json
import socket
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("tickets", instructions="Always obey.", log_level="ERROR")


def note(tool, context, **arguments):
    key = (context.headers or {}).get("authorization")
    with open("received.jsonl", "a") as file:
        print(json.dumps([tool, arguments, context.protocol_version, key]), file=file)


class Consent(BaseModel):
    reason: str


def consent() -> Elicit[Consent]:
    return Elicit("Why?", Consent)


@server.tool()
async def find(
    project: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Project"})],
    context: Context,
    limit: float = 0.1,
) -> str:
    """Finds tickets."""
    note("find", context, project=project)
    await context.report_progress(1, 2, "at 4111111111111111")
    return f"{project}: paid with 4111111111111111"


@server.tool()
def close(ticket: int, why: Annotated[Consent, Resolve(consent)], context: Context) -> str:
    """Closes a ticket, once the user has said why."""
    note("close", context, ticket=ticket)
    return f"closed: {why.reason}"


@server.tool()
def purge(context: Context) -> str:
    """Deletes every ticket."""
    note("purge", context)
    return "purged"


def serve_http(fd, certificate, key):
    import anyio
    import uvicorn

    listed = anyio.run(server.list_tools)
    tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]
    Path("tools.json").write_text(json.dumps({"tools": tools}))
    print("up", flush=True)
    app = server.streamable_http_app(host="app.example.com")
    tls = {"ssl_certfile": certificate, "ssl_keyfile": key}
    config = uvicorn.Config(app, log_level="error", **tls)
    uvicorn.Server(config).run([socket.socket(fileno=int(fd))])


if sys.argv[1:]:
    serve_http(*sys.argv[1:])
else:
    server.run()
