# SPDX-License-Identifier: Apache-2.0
"""What the tests of sinks, metrics and reloads share."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client.parser import text_string_to_metric_families

from background import PATIENCE, agent_pid
from processes import child_of
from rig import BUILD
from rig.machine import wait_for

METRICS_PORT = 9464  # in the rig's own network
METRICS = f"metrics: {{listen: '127.0.0.1:{METRICS_PORT}'}}"


def until(condition, what):
    return wait_for(condition, what, PATIENCE)


def fill_log(agent, count, *options, state_dir=None):
    folder = state_dir or agent.state_dir
    agent.machine.run(BUILD / "tests/fill-log", folder, count, *options).check()


def file_sink(agent, name="lines", more=""):
    return f"{{name: {name}, type: file, path: {agent.folder}/{name}.jsonl, {more}}}"


def lines(agent, name="lines"):
    return [json.loads(line) for line in (agent.folder / f"{name}.jsonl").read_text().splitlines()]


def sequences(records):
    return [record["sequence"] for record in records]


def whole_log(agent):
    last = agent.cli_json("log", "verify")["records"]
    return list(range(1, last + 1))


def notes(agent):
    """What the log says of sinks."""
    found = agent.cli("events", "--json", "--type", "agent").stdout.splitlines()
    return [(e["action"], e["detail"]) for e in map(json.loads, found) if "sink" in e["action"]]


def processes(agent, sink):
    """Its feeder, and the sink's own process."""
    feeder = until(lambda: child_of(agent_pid(agent), sink), "the feeder")
    return feeder, until(lambda: child_of(feeder, sink), "the sink's process")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        far = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        far.attempts += 1
        far.open.wait()
        if far.status != 200:
            return self.answer(far.status, {"error": f"no: {self.path} {self.headers.items()}"})
        documents = [json.loads(line) for line in body.splitlines()]
        if "_bulk" not in self.path:
            far.records += documents
            return self.answer(200, "ok")
        if not documents:
            return self.answer(400, {"error": {"type": "parse_exception"}})
        items = [
            {verb: {**target, **far.take(document)}}
            for action, document in zip(documents[::2], documents[1::2], strict=True)
            for verb, target in action.items()
        ]
        return self.answer(200, {"errors": True, "items": items})

    def answer(self, status, body):
        text = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


class Destination(ThreadingHTTPServer):
    """Stands in for OpenSearch and for a webhook. It can fail, hang, or refuse some records."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.records, self.refuses, self.status, self.attempts = [], set(), 200, 0
        self.open = threading.Event()
        self.open.set()

    def sink(self, more=""):
        return f"{{name: far, type: opensearch, format: json, url: '{self.url}', {more}}}"

    def take(self, record):
        if record.get("sequence") in self.refuses:
            reason = f"cannot parse the value '{record['user']}'"
            return {"status": 400, "error": {"type": "mapper_parsing_exception", "reason": reason}}
        self.records.append(record)
        return {"status": 201}

    def handle_error(self, *_):
        pass


@contextmanager
def destination():
    with Destination() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()


def fetch(path, method="GET", port=METRICS_PORT):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def samples(text):
    families = list(text_string_to_metric_families(text))
    assert all(family.documentation and family.type != "unknown" for family in families)
    return {
        " ".join([sample.name.removeprefix("corpoclaw_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }
