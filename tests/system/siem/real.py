# SPDX-License-Identifier: Apache-2.0
"""The real rsyslog and OpenSearch."""

import contextlib
import json
import os
import shutil
import urllib.request
from pathlib import Path

from rig.errands import free_port
from rig.machine import wait_for
from siem import server_process

# It parses the header and the structured data itself, and its size limit is the default one.
# Not the driver `ossl`: it closes each socket twice, and so now and then the output file.
RSYSLOG = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{ca}"
       defaultNetstreamDriverCertFile="{cert}" defaultNetstreamDriverKeyFile="{key}")
module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1"
       streamDriver.authMode="x509/certvalid")
module(load="mmpstrucdata")
input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="ours")
template(name="line" type="list" option.jsonf="on") {{
    property(outname="version" name="protocol-version" format="jsonf")
    property(outname="pri" name="pri-text" format="jsonf")
    property(outname="time" name="timereported" dateFormat="rfc3339" format="jsonf")
    property(outname="host" name="hostname" format="jsonf")
    property(outname="app" name="app-name" format="jsonf")
    property(outname="msgid" name="msgid" format="jsonf")
    property(outname="data" name="$!rfc5424-sd" format="jsonf")
    property(outname="msg" name="msg" format="jsonf")
}}
ruleset(name="ours") {{
    action(type="mmpstrucdata")
    action(type="omfile" file="{folder}/messages" template="line")
}}
"""


class Rsyslog:
    """It wants a client's certificate from its own CA."""

    def __init__(self, folder, credentials):
        self.folder, self.credentials, self.port = folder, credentials, free_port()

    def running(self):
        files = {"ca": "ca.pem", "cert": "server.pem", "key": "server.key"}
        paths = {name: self.credentials[file] for name, file in files.items()}
        settings = self.folder / "rsyslog.conf"
        settings.write_text(RSYSLOG.format(folder=self.folder, port=self.port, **paths))
        return server_process(["/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", settings], self.port)

    def sink(self, **more):
        tls = self.credentials.tls(client="client")
        return {"type": "syslog", "address": f"localhost:{self.port}", "tls": tls, **more}

    def messages(self):
        path = self.folder / "messages"
        *lines, _ = path.read_text().split("\n") if path.exists() else [""]
        return [
            {**line, "data": json.loads(line["data"])["corpoclaw@32473"]}
            for line in map(json.loads, lines)
        ]

    def ids(self):
        return [message["data"]["id"] for message in self.messages()]


def opensearch_program():
    return os.environ.get("CORPOCLAW_OPENSEARCH") or shutil.which("opensearch")


class OpenSearch:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, path, body=None, method=None):
        data = json.dumps(body).encode() if body else None
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=120) as reply:
            return json.load(reply)

    def search(self, query, index="corpoclaw"):
        self.ask(f"/{index}/_refresh", method="POST")
        body = {"query": {"query_string": {"query": query}}, "size": 10000}
        return {
            hit["_id"]: hit["_source"]
            for hit in self.ask(f"/{index}/_search", body)["hits"]["hits"]
        }

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.ask("/_cluster/health")["status"] != "red"


@contextlib.contextmanager
def opensearch(folder):
    """As nobody, since it refuses root, with all that it writes in `folder`."""
    program, port = Path(opensearch_program()).resolve(), free_port()
    (folder / "config").mkdir()
    shutil.copy(program.parents[1] / "config/log4j2.properties", folder / "config")
    options = (program.parents[1] / "config/jvm.options").read_text().splitlines()
    kept = [line for line in options if not line.startswith(("-Xm", "#")) and "logs/" not in line]
    kept += ["-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1"]
    (folder / "config/jvm.options").write_text("\n".join(kept))
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "path.data": str(folder / "data"),
        "path.logs": str(folder / "logs"),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (folder / "config/opensearch.yml").write_text(json.dumps(settings))
    for path in folder, *folder.rglob("*"):
        shutil.chown(path, "nobody")
    env = {**os.environ, "OPENSEARCH_PATH_CONF": f"{folder}/config", "OPENSEARCH_TMPDIR": folder}
    with server_process([program], port, 600, env=env, user="nobody", group="nogroup", cwd=folder):
        cluster = OpenSearch(port)
        wait_for(cluster.is_ready, "OpenSearch to form its cluster", 300)
        yield cluster
