# SPDX-License-Identifier: Apache-2.0
"""Real clients in real sandboxes, through the broker to an origin that records what it gets."""

import shutil
from pathlib import Path

import pytest

from brokered import MASK, OTHER, SECRET
from rig import GO
from rig.internet import GREETING
from rig.lone_broker import API
from rig.machine import LocalMachine

PROBES = Path(__file__).parent / "probes"


@pytest.fixture
def policy(agent, world):
    agent.machine.write(agent.folder / "secret", SECRET)
    agent.machine.write(agent.folder / "ca.pem", world.ca)
    return f"""
        egress:
          allow:
            - name: {API}
              broker:
                credential: {{env: KEY, header: x-api-key, from_file: {agent.folder}/secret}}
                requests: [POST /v1/messages, GET /v1/models/**]
                ca_file: {agent.folder}/ca.pem
    """


def requests_in(events):
    return [(e["verdict"], e["reason"], e["path"]) for e in events("request")]


@pytest.mark.case("broker", "A stranger's key, another path or another Host, on an allowed host")
def test_only_the_granted_request_gets_the_secret(run, runtime, origin, policy, events):
    origin.handlers["*"] = lambda r: r.reply(200, f"{r.headers['x-api-key']} ".encode() + r.body)
    script = f"""
        ask() {{
            key=$1 path=$2; shift 2
            curl -sS --path-as-is -w ' %{{http_code}}\\n' -d source -H "x-api-key: $key" "$@" \\
                https://{API}$path | tr -d '\\n'; echo
        }}
        ask sk-theirs /v1/messages
        ask $KEY /v1/messages/../files
        ask $KEY /v1/messages -H 'Host: {OTHER}'
        ask $KEY /v1/messages
    """

    lines = run(policy, "sh", "-c", script).check().stdout.splitlines()

    assert [line.split()[-1] for line in lines] == ["403", "403", "421", "200"]
    assert "other than this sandbox's own" in lines[0] and lines[3] == f"{MASK} source 200"
    assert [(r.target, r.headers["x-api-key"]) for r in origin.received] == [
        ("/v1/messages", SECRET)
    ]
    assert requests_in(events) == [
        ("deny", "foreign_credential", "/v1/messages"),
        ("deny", "request_not_allowed", "/v1/files"),
        ("deny", "wrong_host", "/v1/messages"),
        ("allow", "allowed", "/v1/messages"),
    ]


PYTHON = f"""/usr/bin/python3 -c '
import os, ssl, urllib.request as web
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("https://{API}/v1/models/", headers={{"x-api-key": os.environ["KEY"]}})
print(web.urlopen(request, context=context).read().decode(), end="")'
"""
NODE = f"""node -e '
fetch("https://{API}/v1/models/", {{ headers: {{ "x-api-key": process.env.KEY }} }})
    .then(reply => reply.text()).then(text => process.stdout.write(text))'
"""
# It takes the greeting for an empty repository's list of refs, or stops at it; either is after TLS.
GIT = f"""git -c http.extraHeader="x-api-key: $KEY" ls-remote https://{API}/v1/models/a.git || :"""


def test_strict_clients_trust_the_sandboxs_authority_unasked(run, origin, policy, events):
    result = run(policy, "sh", "-ec", PYTHON + NODE + GIT)

    assert (result.status, result.stdout) == (0, GREETING * 2), result
    assert origin.received[2].headers["user-agent"].startswith("git/")
    assert {verdict for verdict, _, _ in requests_in(events)} == {"allow"}


@pytest.mark.soak
def test_so_does_go(run, origin, policy, workspace):
    shutil.copy(PROBES / "client.go", workspace)
    LocalMachine(workspace).sh(f"{GO} build client.go")

    assert "(no_token)" in run(policy, "./client", f"https://{API}/").check().stdout
