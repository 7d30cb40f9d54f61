# SPDX-License-Identifier: Apache-2.0
"""The forge, the registry and the model of the agent's loop. None of them ever waits."""

import json
import multiprocessing
import signal
from multiprocessing.synchronize import Event

from bench.loop_content import REGISTRY, Project
from rig.internet import packages
from rig.internet.client import Internet
from rig.origin import Origin, Request

NAMES = ("github.com", REGISTRY, "api.anthropic.com")
EVENTS_A_REPLY = 50


def event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def serve(internet: Internet, project: Project, ready: Event) -> None:
    delta = event("content_block_delta", index=0, delta={"type": "text_delta", "text": "a word "})
    stream = [event("message_start"), *[delta] * (EVENTS_A_REPLY - 2), event("message_stop")]

    def answer(request: Request) -> None:
        origin.received.clear()
        body = request.body
        if request.path == "/v1/messages":
            request.reply(200, stream, {"Content-Type": "text/event-stream"})
        elif request.path in project.tarballs:
            request.reply(200, project.tarballs[request.path])
        else:
            asked = request.method, request.target, request.headers, body
            kind, content = packages.git(*asked, project.repositories)
            request.reply(200, content, {"Content-Type": kind})

    origin = Origin(internet)
    origin.handlers["*"] = answer
    ready.set()
    signal.pause()


def start(internet: Internet, project: Project) -> None:
    """In a process of its own, so that it does not hold up the thread that reads the clock."""
    ready = multiprocessing.Event()
    multiprocessing.Process(target=serve, args=(internet, project, ready), daemon=True).start()
    if not ready.wait(60):
        raise RuntimeError("the loop's origin did not start")
