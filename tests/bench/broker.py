# SPDX-License-Identifier: Apache-2.0
"""The broker in a real sandbox, beside HAProxy ending and re-opening TLS for the same work."""

import dataclasses
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable

from bench.footprint import our_processes, processor_seconds, product_seconds
from bench.network import NAME, UNFILTERED_NETWORK, inside
from bench.trial import SETTLE_SECONDS, Bench, Trial
from rig import errands
from rig.agent import Agent
from rig.internet import LOAD, NAMESPACE
from rig.internet.client import Internet
from rig.origin import Origin, Request

SECRET = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz"
CONNECTIONS = 32
MIB, GIB = 1 << 20, 1 << 30
PEER = "10.0.0.1"  # the host's end of the unfiltered network

POLICY = """
egress:
  allow:
    - name: {name}
      broker: &terms
        credential: {{env: KEY, header: x-api-key, from_file: {folder}/secret}}
        requests: [GET /v1/*, PUT /v1/*]
        ca_file: {folder}/ca.pem
    - name: api.example.com
      broker: *terms
"""
COMMON = """
global
    nbthread 1
    maxconn 500
defaults
    mode http
    timeout connect 10s
    timeout client 60s
    timeout server 60s
"""
ORIGIN = """
frontend origin
    bind {load}:443 ssl crt {folder}/both.pem alpn http/1.1
    http-request deny unless {{ req.hdr(x-api-key) -m str {secret} }}
    http-request return status 200 content-type text/plain file {folder}/body
"""
PROXY = """
listen proxy
    bind {peer}:443 ssl crt {folder}/both.pem alpn http/1.1 no-tls-tickets
    http-request deny unless METH_GET {{ path_beg /v1/ }} {{ req.hdr(host) -m str {name} }}
    http-request set-header x-api-key {secret}
    http-reuse always
    server origin {load}:443 ssl verify required ca-file {folder}/ca.pem verifyhost {name}
"""


class BrokerBench:
    """The servers last as long as the rig, and one sandbox serves all samples."""

    def __init__(self, agent: Agent, internet: Internet, seconds: float) -> None:
        if not (shutil.which("haproxy") and shutil.which("wrk")):
            raise SystemExit("this benchmark needs the packages haproxy and wrk")
        self.agent, self.internet, self.seconds = agent, internet, max(round(seconds), 2)
        self.answered = 0  # through the broker
        both = internet.certificate_file.read_text() + internet.key_file.read_text()
        files = {"secret": SECRET, "ca.pem": internet.ca, "both.pem": both, "body": "word " * 200}
        for name, text in files.items():
            errands.write(agent.folder / name, text.encode(), 0o600)
        agent.machine.sh(UNFILTERED_NETWORK)
        enter = "nsenter", f"--net={NAMESPACE}"
        self._start_haproxy("origin", ORIGIN, *enter)
        self.haproxy = self._start_haproxy("proxy", PROXY)
        self.start_sandbox(self._fill(POLICY))

    def start_sandbox(self, policy: str) -> None:
        self.policy = policy
        self.sandbox = subprocess.Popen(
            self.agent.run_argv(policy, "sh"),
            cwd=self.agent.workspace,
            env=self.agent.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.token = self._inside("echo $KEY").strip()

    def _fill(self, text: str) -> str:
        return text.format(folder=self.agent.folder, name=NAME, load=LOAD, peer=PEER, secret=SECRET)

    def _start_haproxy(self, name: str, text: str, *enter: str) -> int:
        settings, pid = self.agent.folder / f"{name}.cfg", self.agent.folder / f"{name}.pid"
        settings.write_text(COMMON + self._fill(text))
        subprocess.run([*enter, "haproxy", "-D", "-f", settings, "-p", pid], check=True)
        return int(pid.read_text())

    def _inside(self, command: str) -> str:
        assert self.sandbox.stdin and self.sandbox.stdout
        print(f"{command}; echo; echo done", file=self.sandbox.stdin, flush=True)
        lines = []
        while (line := self.sandbox.stdout.readline()) != "done\n":
            if not line:
                raise RuntimeError("the sandbox has ended")
            lines.append(line)
        return "".join(lines)

    def _outside(self, command: str) -> str:
        return self.agent.machine.run(*inside("unfiltered"), *shlex.split(command)).check().stdout

    def _load(self, run: Callable[[str], str], host: str, key: str, more: str) -> tuple[int, float]:
        """How many requests were answered, and how many a second."""
        time.sleep(SETTLE_SECONDS)
        headers = f"-H 'Host: {NAME}' -H 'x-api-key: {key}' {more}"
        said = run(f"wrk -t1 -c{CONNECTIONS} -d{self.seconds}s {headers} https://{host}/v1/models")
        found = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", said, re.DOTALL)
        if not found or "Non-2xx" in said or not int(found[1]):
            raise RuntimeError(f"requests failed: {said}")
        return int(found[1]), float(found[2])

    def through_broker(self, more: str = "") -> tuple[int, float]:
        count, rate = self._load(self._inside, NAME, self.token, more)
        self.answered += count
        return count, rate

    def through_haproxy(self, more: str = "") -> tuple[int, float]:
        return self._load(self._outside, PEER, self.token, more)

    def trials(self) -> list[Trial]:
        def thrift(load: Callable[[], tuple[int, float]], spent: Callable[[], float]) -> float:
            before, (count, _) = spent(), load()
            time.sleep(SETTLE_SECONDS)  # for the log to catch up
            return count / (spent() - before)

        ours, theirs, anew = self.through_broker, self.through_haproxy, "-H 'Connection: close'"
        return [
            Trial("requests", "1/s", lambda: ours()[1], lambda: theirs()[1], at_least=0.7),
            Trial(
                "requests by processor time",
                "1/s",
                lambda: thrift(ours, product_seconds),
                lambda: thrift(theirs, lambda: processor_seconds([self.haproxy])),
            ),
            Trial("a connection for each", "1/s", lambda: ours(anew)[1], lambda: theirs(anew)[1]),
            Trial(
                "no proxy, in the first column",
                "1/s",
                lambda: self._load(self._outside, LOAD, SECRET, "")[1],
                lambda: theirs()[1],
            ),
        ]

    def describe_streams(self) -> str:
        """Before the trials, so that their peak does not hide a stream's."""

        def serve(request: Request) -> None:
            taken, size = sum(map(len, request.pieces)), int(request.path.rpartition("/")[2])
            block = os.urandom(MIB)
            request.reply(200, str(taken).encode() if taken else [block] * (size // MIB))

        def peak_after(size: int) -> tuple[float, float]:
            curl = f'curl -fsS -H "x-api-key: $KEY" https://api.example.com/v1/{size}'
            began = time.perf_counter()
            said = self._inside(f"{curl} | wc -c; head -c {size} /dev/zero | {curl} -T -")
            if said.split() != [str(size)] * 2:
                raise RuntimeError(f"a stream failed: {said}")
            self.answered += 2
            speed = 2 * size / MIB / (time.perf_counter() - began)
            [broker] = (each for each in our_processes() if each.name.startswith("corpoclaw-brok"))
            return broker.sizes["VmHWM"] / 1024, speed

        Origin(self.internet).handlers["*"] = serve
        (small, _), (large, speed) = peak_after(MIB), peak_after(GIB)
        return (
            f"{small:.1f} MiB after 1 MiB each way, "
            f"{large:.1f} MiB after 1 GiB each way (at {speed:.0f} MiB/s)"
        )

    def finish(self) -> str:
        self.sandbox.communicate()
        count = """"$0" events --json | grep -c '"type": *"request".*"status": *200'"""
        argv = "sh", "-c", count, self.agent.machine.corpoclaw
        logged = int(subprocess.check_output(argv, env=self.agent.env))
        verdict = "none is missing" if logged >= self.answered else "SOME ARE MISSING"
        return f"{self.answered} replies reached the sandbox, {logged} are in the log: {verdict}"


def measure(bench: Bench) -> None:
    internet, agent = Internet(bench.machine, capture=False), Agent(bench.machine)
    broker = BrokerBench(agent, internet, bench.options.seconds)
    bench.remark("the broker's peak memory", broker.describe_streams())
    bench.compare([dataclasses.replace(trial, beside="HAProxy") for trial in broker.trials()])
    bench.remark("the log", broker.finish())
    agent.stop()
