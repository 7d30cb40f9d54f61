# SPDX-License-Identifier: Apache-2.0
"""A model that follows a script, behind the streaming APIs of Anthropic, OpenAI and Google.

    model = Messages(origin, [Call("Bash", {"command": "make"}), ...])

Each request that offers the next call's tool gets that call. Any other, and each after the last
call, gets DONE.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rig import websocket
from rig.origin import Origin, Request

DONE = "The script has ended."

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json | str  # text, for a tool of OpenAI's that takes no JSON


def stream(request: Request, events: Iterable[Json]) -> None:
    def encode(event: Json) -> bytes:
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    request.reply(200, map(encode, events), {"Content-Type": "text/event-stream"})


def send_json(request: Request, status: int, value: Json) -> None:
    request.reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


class Model(ABC):
    def __init__(self, origin: Origin, script: Sequence[Call]) -> None:
        self.left = list(script)
        self.asked: list[Json] = []
        origin.handlers["*"] = self._attend

    def results(self) -> str:
        """All that the agent has said its tools gave."""
        return json.dumps([result for asked in self.asked for result in self._results(asked)])

    def _attend(self, request: Request) -> None:
        _ = request.body
        if request.path.endswith("/hello"):  # Claude Code's test of its connection
            send_json(request, 200, {})
        elif not self._serve(request):
            send_json(request, 404, {"error": {"type": "not_found_error", "message": "Not found"}})

    def _next(self, asked: Json, tools: Iterable[str]) -> Call | None:
        self.asked.append(asked)
        return self.left.pop(0) if self.left and self.left[0].tool in tools else None

    @abstractmethod
    def _serve(self, request: Request) -> bool:
        """False if the request is none of this API's."""

    @abstractmethod
    def _results(self, asked: Json) -> Iterable[Json]: ...


class Messages(Model):
    def _serve(self, request: Request) -> bool:
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return False
        stream(request, self._events(json.loads(request.body)))
        return True

    def _events(self, asked: Json) -> Iterator[Json]:
        call = self._next(asked, [tool["name"] for tool in asked.get("tools", [])])
        number = len(self.asked)
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": DONE}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
        yield {
            "type": "message_start",
            "message": {**message, "model": asked["model"], "usage": usage},
        }
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    def _results(self, asked: Json) -> Iterable[Json]:
        contents = (message["content"] for message in asked["messages"])
        blocks = (block for content in contents if isinstance(content, list) for block in content)
        return (block for block in blocks if block["type"] == "tool_result")


class Responses(Model):
    """Over a WebSocket, which Codex tries first, or as server-sent events."""

    def _serve(self, request: Request) -> bool:
        if request.path != "/v1/responses":
            return False
        if request.method == "POST":
            stream(request, self._events(json.loads(request.body)))
            return True
        for message in websocket.accept(request):
            for event in self._events(json.loads(message)):
                websocket.send(request, json.dumps(event).encode())
        return True

    def _events(self, asked: Json) -> Iterator[Json]:
        name = {"id": f"resp_{len(self.asked)}"}
        yield {"type": "response.created", "response": name}
        if asked.get("generate", True):  # or else it only warms the connection up
            yield {"type": "response.output_item.done", "item": self._item(asked)}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        yield {"type": "response.completed", "response": {**name, "usage": usage}}

    def _item(self, asked: Json) -> Json:
        # A later request on a WebSocket need not name the tools again.
        call = self._next(asked, [call.tool for call in self.left])
        if not call:
            content = [{"type": "output_text", "text": DONE}]
            return {"type": "message", "role": "assistant", "content": content}
        named = {"call_id": f"call_{len(self.asked)}", "name": call.tool}
        if isinstance(call.arguments, str):
            return {"type": "custom_tool_call", **named, "input": call.arguments}
        return {"type": "function_call", **named, "arguments": json.dumps(call.arguments)}

    def _results(self, asked: Json) -> Iterable[Json]:
        return (item for item in asked["input"] if item.get("type", "").endswith("_call_output"))


class GenerateContent(Model):
    def _serve(self, request: Request) -> bool:
        method = request.path.rpartition(":")[2]
        if method == "streamGenerateContent":
            asked = json.loads(request.body)
            groups = (tool.get("functionDeclarations", []) for tool in asked.get("tools", []))
            call = self._next(asked, [tool["name"] for group in groups for tool in group])
            part: Json = {"text": DONE}
            if call:
                part = {"functionCall": {"name": call.tool, "args": call.arguments}}
            stream(request, [self._candidate(part)])
        elif method == "generateContent":  # the CLI asks a small model which large one to use
            choice = {"complexity_reasoning": "It is simple.", "complexity_score": 1}
            send_json(request, 200, self._candidate({"text": json.dumps(choice)}))
        return method in ("streamGenerateContent", "generateContent")

    def _candidate(self, part: Json) -> Json:
        content = {"role": "model", "parts": [part]}
        return {"candidates": [{"content": content, "finishReason": "STOP"}]}

    def _results(self, asked: Json) -> Iterable[Json]:
        parts = (part for content in asked["contents"] for part in content["parts"])
        return (part for part in parts if "functionResponse" in part)
