# SPDX-License-Identifier: Apache-2.0
"""A git host, which is `git http-backend` behind the origin, and a shell in a sandbox."""

import base64
import subprocess
from contextlib import contextmanager
from email import message_from_bytes

import pytest

from background import process

HOST = "api.example.com"
SECRET = "forge-secret-0123456789"
AUTHORIZATION = "Basic " + base64.b64encode(f"x-access-token:{SECRET}".encode()).decode()
SETTINGS = {"receive.advertisePushOptions": "true", "receive.certNonceSeed": "seed"}
PRELUDE = """
exec 2>&1
export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.com
export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.com
commit() { echo "$1" >"$1"; git add .; git commit -qm "$1"; }
cd /tmp
"""
URL = f"https://{HOST}/acme/app.git"
GRANTS = """git: [acme/docs, {repository: acme/app, push_options: [ci.skip],
    push: [refs/heads/agent/*, refs/tags/*], approve: [refs/heads/main]}]"""
START = f"git init -qb agent/a app && cd app && git remote add origin {URL} && commit one"
PUSH = "git push -q origin"


class Forge:
    """It would take any push to any repository from whoever has the secret."""

    def __init__(self, agent, origin):
        self.agent, self.origin, self.root = agent, origin, agent.folder / "forge"
        self.secret_file = agent.folder / "forge-secret"
        self.secret_file.write_text(SECRET + "\n")
        self.secret_file.chmod(0o600)
        origin.handlers["*"] = self.serve

    def policy(self, terms, more=""):
        credential = f"{{env: FORGE_TOKEN, from_file: {self.secret_file}}}"
        broker = f"credential: {credential}, ca_file: {self.agent.workspace}/ca.pem, {terms}"
        return f"egress: {{allow: [{{name: {HOST}, broker: {{{broker}}}}}]}}\n{more}"

    def git(self, repository, *arguments):
        argv = ["git", f"--git-dir={self.root}/{repository}.git", *arguments]
        return subprocess.run(argv, capture_output=True, check=True, text=True).stdout.strip()

    def make(self, repository, *options):
        (self.root / f"{repository}.git").mkdir(parents=True)
        self.git(repository, "init", "--bare", "--template=", "--initial-branch=main", *options)

    def refs(self, repository="acme/app"):
        lines = self.git(repository, "for-each-ref", "--format=%(refname:short) %(objectname)")
        return dict(line.split() for line in lines.splitlines())

    def pushes(self):
        return [r for r in self.origin.received if r.path.endswith("/git-receive-pack")]

    def serve(self, request):
        if request.headers["authorization"] != AUTHORIZATION:
            return request.reply(401, b"who?")
        if request.path.startswith("/api/"):
            return request.reply(200, b"the api")
        environment = {
            "PATH": "/usr/bin",
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers["git-protocol"] or "",
            "GIT_CONFIG_PARAMETERS": " ".join(f"'{k}={v}'" for k, v in SETTINGS.items()),
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.replace("Acme/App", "acme/app"),
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers["content-type"] or "",
            "HTTP_CONTENT_ENCODING": request.headers["content-encoding"] or "",
        }
        backend = ["git", "http-backend"]
        output = subprocess.run(backend, input=request.body, env=environment, capture_output=True)
        head, _, body = output.stdout.partition(b"\r\n\r\n")
        fields = message_from_bytes(head)
        kind = {"Content-Type": fields["content-type"] or "text/plain"}
        return request.reply(int(fields.get("status", "200")[:3]), body, kind)


class Shell:
    def __init__(self, run):
        self.run = run

    def start(self, script):
        self.run.stdin.write(f'{{ {script}\n}} </dev/null; echo "\nstatus=$?"\n')
        self.run.stdin.flush()

    def result(self):
        output = ""
        while not (line := self.run.stdout.readline()).startswith("status="):
            assert line, output + self.run.stderr.read()
            output += line
        return int(line.removeprefix("status=")), output.strip()

    def ok(self, script):
        self.start(script)
        status, output = self.result()
        assert status == 0, output
        return output

    def fails(self, script=None):
        """Without a script, of the one that was started."""
        if script:
            self.start(script)
        status, output = self.result()
        assert status != 0, output
        return output


@contextmanager
def shell(agent, policy, **more):
    with process(agent, agent.run_argv(policy, "sh"), **more) as run:
        run.stdin.write(PRELUDE)
        yield Shell(run)


@pytest.fixture
def forge(agent, origin):
    host = Forge(agent, origin)
    host.make("acme/app")
    return host
