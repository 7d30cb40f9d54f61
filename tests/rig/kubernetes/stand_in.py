# SPDX-License-Identifier: Apache-2.0
"""As much of an API server as CorpoClaw uses. test_helm.py holds it to the real one."""

import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from rig.kubernetes import Object, cluster_certificate, path_of
from rig.machine import Machine


def merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    new = {**(old or {}), **{key: merged((old or {}).get(key), patch[key]) for key in patch}}
    return {key: value for key, value in new.items() if value is not None}


class StandIn:
    def __init__(self, machine: Machine, names: str = "IP:127.0.0.1") -> None:
        self.ca, key = cluster_certificate(machine, names)
        self.token = "first"
        self.objects: dict[str, Object] = {}
        self.calls: list[str] = []
        self.faults: list[tuple[int, bytes] | None] = []  # the next answers; None is silence
        self._closing = threading.Event()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def serve(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
                answer = stand_in._answer(self.command, self.path, self.headers, body)
                if not answer:
                    stand_in._closing.wait()
                    return
                self.send_response(answer[0])
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", str(len(answer[1])))
                self.end_headers()
                self.wfile.write(answer[1])

            do_GET = do_POST = do_PATCH = do_DELETE = serve

            def log_message(self, *_: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            def handle_error(self, *_: Any) -> None:
                """Clients hang up on an answer that they refuse."""

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca, key)
        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def _answer(
        self, method: str, path: str, headers: Any, body: Object
    ) -> tuple[int, bytes] | None:
        self.calls.append(f"{method} {path}")
        if self.faults:
            return self.faults.pop(0)
        known = headers["Authorization"] == f"Bearer {self.token}"
        status, answer = self.call(method, path, body) if known else (401, {})
        return status, json.dumps(answer).encode()

    def call(self, method: str, path: str, body: Object | None = None) -> tuple[int, Object]:
        body, there = body or {}, self.objects.get(path)
        if method == "POST":
            uid = str(uuid.uuid4())
            made = merged({"metadata": {"name": uid, "uid": uid, "resourceVersion": "1"}}, body)
            self.objects[f"{path}/{made['metadata']['name']}"] = made
            return 201, made
        if path.endswith("/events"):
            items = [item for at, item in list(self.objects.items()) if at.startswith(path)]
            return 200, {"items": items}
        if not there:
            return 404, {"message": "not found"}
        if method == "PATCH":
            there = self.objects[path] = merged(there, body)
        if method == "DELETE":
            if body.get("preconditions", there["metadata"])["uid"] != there["metadata"]["uid"]:
                return 409, {"message": "another uid"}
            there["metadata"]["deletionGracePeriodSeconds"] = body.get("gracePeriodSeconds", 30)
        return 200, there

    def create(self, item: Object) -> Object:
        path = path_of(item["kind"], "", item["metadata"].get("namespace", ""))
        return self.call("POST", path, item)[1]

    def get(self, kind: str, name: str = "", namespace: str = "") -> Object:
        return self.call("GET", path_of(kind, name, namespace))[1]

    def close(self) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
