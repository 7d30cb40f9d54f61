# SPDX-License-Identifier: Apache-2.0
"""The profiles that come with CorpoClaw, real clients under them, and `--allow`."""

import io
import json
import re
import zipfile
from functools import partial

import pytest

from rig import SOURCE
from rig.agent import FAILED, KILLED
from rig.egress_cases import CURL, allow
from rig.internet import GREETING, OLLAMA_BUCKET, PACKAGE, RESOLVER, packages

PROFILES = sorted(path.stem for path in (SOURCE / "deploy/profiles").glob("*.yaml"))
ADD_ONS = {
    "github": "api.github.com",
    "npm": "registry.npmjs.org",
    "pypi": "files.pythonhosted.org",
    "crates": "index.crates.io",
    "go": "sum.golang.org",
    "apt": "deb.debian.org",
}
TOOLS = ("claude-code", "codex", "gemini-cli", "ollama")
TRUST = "export {GIT_SSL_CAINFO,PIP_CERT,npm_config_cafile,SSL_CERT_FILE}=$PWD/ca.pem\n"


def options(*profiles):
    return [word for name in profiles for word in ("--profile", name)]


def test_each_is_valid_and_explains_itself(agent):
    lines = agent.cli("profile", "list", "--json").check().stdout.splitlines()
    summaries = {entry["name"]: entry["summary"] for entry in map(json.loads, lines)}
    assert sorted(summaries) == PROFILES and all(summaries.values())
    for name in PROFILES:
        shown = agent.cli_json("profile", "show", name)
        assert shown["digest"] == agent.cli_json("policy", "check", *options(name))["digest"]
        wanted = ["Login:", "State:"] * (name in TOOLS) + ["Uploads:"] * (name in ADD_ONS)
        assert all(f"# {word}" in shown["text"] for word in wanted), name
    assert "did you mean 'npm'" in agent.cli("profile", "show", "nmp").stderr


def test_an_add_on_opens_its_names_beside_any_tool(agent):
    def verdict(host, *profiles):
        return agent.cli_json("policy", "explain", "--name", host, *options(*profiles))["verdict"]

    for tool in TOOLS:
        for add_on, host in ADD_ONS.items():
            assert verdict(host, tool) != "allow"
            assert verdict(host, tool, add_on) == verdict(host, add_on, tool) == "allow"
    assert verdict("attacker.example.net", "ollama-serve") == "deny"  # a client can name any host
    killing = [name for name in PROFILES if name != "ollama-serve"]
    assert verdict("attacker.example.net", *killing) == "kill"
    assert [verdict(host, *killing) for host in ("upload.pypi.org", "crates.io")] == [
        "kill",
        "deny",
    ]


def test_the_recipes_pin_what_the_tests_run():
    tested = json.loads((SOURCE / "tests/rig/agent-clis/package.json").read_text())["dependencies"]
    recipes = "".join((SOURCE / f"deploy/images/{t}.Containerfile").read_text() for t in TOOLS)

    assert len(re.findall(r"^FROM \S+:[\d.]+\S*@sha256:[0-9a-f]{64}$", recipes, re.M)) == len(TOOLS)
    assert dict(re.findall(r" (@\S+)@([\d.]+) ", recipes)) == tested


def go_module():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("example.com/m@v1.0.0/README", GREETING)
    return packed.getvalue()


def serve_registries(folder, request):
    """The rig's packages under the registries' names, with the redirect that Go's proxy makes."""
    host, pages = request.headers["host"], packages.pages()
    index = pages[f"pypi.example.com/simple/{PACKAGE}/"][1]
    listing = pages[f"npm.example.com/{PACKAGE}"][1]
    version = "proxy.golang.org/example.com/m/@v/v1.0.0"
    bodies = {
        f"pypi.org/simple/{PACKAGE}/": index.replace(b"example.com", b"pythonhosted.org"),
        packages.WHEEL.replace("example.com", "pythonhosted.org"): pages[packages.WHEEL][1],
        f"registry.npmjs.org/{PACKAGE}": listing.replace(b"files.example.com", host.encode()),
        packages.TARBALL.replace("files.example.com", host): pages[packages.TARBALL][1],
        f"{version}.info": b'{"Version": "v1.0.0"}',
        f"{version}.mod": b"module example.com/m\n",
        "storage.googleapis.com/m.zip": go_module(),
    }
    if host == "github.com":
        asked = request.method, request.target, request.headers, request.body
        kind, body = packages.git(*asked, packages.repositories(folder))
        request.reply(200, body, {"Content-Type": kind})
    elif host + request.path == f"{version}.zip":
        request.reply(302, b"", {"Location": "https://storage.googleapis.com/m.zip"})
    else:
        body = bodies.get(host + request.path)
        request.reply(200 if body else 404, body or b"", {"Content-Type": "text/html"})


CLIENTS = {
    "github": (f"git clone -q https://github.com/{PACKAGE}; cat {PACKAGE}/README", ["github.com"]),
    "go": (
        """export GONOSUMDB=example.com PATH=/usr/lib/go-1.19/bin:$PATH
        go mod download example.com/m@v1.0.0; cat ~/go/pkg/mod/example.com/m@v1.0.0/README
        ! go mod download example.com/missing@v1.0.0""",
        ["proxy.golang.org", "storage.googleapis.com"],
    ),
    "npm": (
        f"""echo '{{}}' >package.json; /usr/bin/npm install {PACKAGE} >&2
        /usr/bin/node -e 'process.stdout.write(require("{PACKAGE}").text)'""",
        ["registry.npmjs.org"],
    ),
    "pypi": (
        f"""/usr/bin/pip install -q --target . {PACKAGE}
        /usr/bin/python3 -c 'import {PACKAGE}; print(end={PACKAGE}.text)'""",
        ["files.pythonhosted.org", "pypi.org"],
    ),
}


@pytest.mark.parametrize("profile", CLIENTS)
def test_a_real_client_needs_its_add_on_and_no_more(agent, origin, profile):
    script, hosts = CLIENTS[profile]
    origin.handlers["*"] = partial(serve_registries, agent.folder)

    def run(*profiles):
        return agent.run("", "bash", "-ec", TRUST + script, options=options(*profiles))

    assert (run("offline").status, origin.received) == (KILLED, [])
    assert run("sensitive-paths", profile).check().stdout == GREETING
    assert sorted({request.headers["host"] for request in origin.received}) == hosts


def test_ollama_pulls_and_then_has_no_network(agent, origin):
    origin.handlers["/blob"] = lambda request: request.reply(
        307, b"", {"Location": f"https://{OLLAMA_BUCKET}/data"}
    )
    script = f"""
        mkdir ~/.ollama; {CURL} -L -o ~/.ollama/model https://registry.ollama.ai/blob
        corpoclaw phase next
        {CURL} https://registry.ollama.ai/late || {CURL} https://ollama.com || exit 0; exit 1
    """
    agent.run("", "sh", "-ec", script, options=options("ollama")).check()
    again = agent.run("", "sh", "-c", "cat ~/.ollama/model", options=options("ollama"))

    assert [request.path for request in origin.received] == ["/blob", "/data"]
    assert again.check().stdout == GREETING


def test_the_baseline_denies_logs_and_does_not_kill(agent):
    home = agent.workspace
    for name in ".ssh/id_ed25519", ".aws/credentials", "notes/plain":
        (home / name).parent.mkdir()
        (home / name).write_text(f"in {name}\n")
    search = "sh", "-c", "grep -rh in .; find . >/dev/null; true"
    env = {"HOME": str(home)}

    assert agent.run("", *search, env=env).check().stdout.count("\n") == 3
    guarded = agent.run("", *search, options=options("sensitive-paths"), env=env)
    assert guarded.check().stdout == "in notes/plain\n"
    assert {event["verdict"] for event in agent.events("file")} == {"deny"}


def test_allow_is_what_the_kill_suggests(agent, origin):
    fetch = "sh", "-c", f"{CURL} https://api.example.com && {CURL} https://other.example.com:8443"
    quiet = "egress: {ignore: [other.example.com]}"
    killed = agent.run(quiet, *fetch)
    assert (killed.status, origin.received) == (KILLED, [])
    [host] = re.findall(r"corpoclaw run --allow (\S+)", killed.stderr)

    more = ["--allow", host, "--allow", "Other.Example.com.:8443"]
    assert agent.run(quiet, *fetch, options=more).check().stdout == 2 * GREETING
    plain, widened = agent.events("start")
    assert "added" not in plain
    assert widened["added"] == ["api.example.com:443", "other.example.com:8443"]
    written = allow("name: api.example.com", "name: other.example.com, ports: [8443]")
    digest = agent.cli_json("policy", "check", agent.policy_file(written))["digest"]
    assert widened["policy_digest"] == digest

    for bad in "", "*.a.example", "192.0.2.1", "::1", "https://a.example", "a:0", "a:1-9", 'a"b':
        refused = agent.run("", "true", options=["--allow", bad])
        assert (refused.status, f"--allow '{bad}': " in refused.stderr) == (FAILED, True), refused


def test_allow_passes_neither_a_bound_nor_a_broker(agent, origin, internet):
    ca = agent.workspace / "ca.pem"
    brokered = allow(f"name: api.example.com, broker: {{requests: [GET /open], ca_file: {ca}}}")
    agent.start(f"ceiling: {agent.policy_file(brokered)}")
    script = """
        for path in open closed; do curl -so /dev/null https://api.example.com/$path; done
        curl -s https://other.example.com
    """
    more = ["--allow", "api.example.com", "--allow", "other.example.com"]
    for policy, passed in ("", []), (brokered, ["/open"]):
        result = agent.run(policy, "sh", "-c", script, options=more)

        assert result.status == KILLED
        assert "by the ceiling: egress.allow: {name: other.example.com" in result.stderr
        assert "corpoclaw run --allow" not in result.stderr
        assert [request.path for request in origin.received] == passed
    assert b"\5other" not in internet.seen().bytes_to(RESOLVER)
