# SPDX-License-Identifier: Apache-2.0
"""The real Ollama, from a file of weights to another sandbox's completion.

With CORPOCLAW_SOAK=1 it also serves SmolLM2, from .cache/smollm2, and runs on the other runtimes.
"""

import json
import shutil

import pytest

from background import finish, sandbox
from rig import SOAK, SOURCE
from rig.internet import OLLAMA_BUCKET, ORIGIN
from weights import SENTENCE, SHOWN, Registry, tiny_gguf

OLLAMA, SMOLLM2 = SOURCE / ".cache/ollama", SOURCE / ".cache/smollm2"
INSTALLED = f"files: {{toolchains: [{OLLAMA}]}}\n"
SERVE = "ollama serve >/tmp/log 2>&1 & until ollama list >/dev/null 2>&1; do sleep 0.1; done\n"
SERVING = ["--profile", "ollama-serve"]
NAME = "ollama.ml.sandbox.internal"
CLIENT = f"egress: {{allow: [{{name: {NAME}, ports: [11434]}}]}}\n"
SERVICE = "ingress: {services: [{name: ollama, port: 11434, clients: [same_tenant]}]}\n"
QUESTION = {"prompt": "What is the capital of France?", "stream": False}
OPTIONS = {"temperature": 0, "num_predict": 12, "num_ctx": 256, "num_thread": 1}
CHAT = (
    'TEMPLATE "<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"\n'
    "PARAMETER stop <|im_end|>\n"
)

# As under a ceiling that does not say otherwise.
KILLING = "egress: {on_violation: kill}\n"

pytestmark = [pytest.mark.skipif(not OLLAMA.exists(), reason="scripts/setup test installs Ollama")]
if not shutil.which("micromamba"):
    pytestmark.append(pytest.mark.optional_program)


def create(agent, model):
    """Ollama reads the file in a sandbox. Returns the folder of models that it has made."""
    if model == "tiny":
        (agent.workspace / "weights").write_bytes(tiny_gguf())
    elif SMOLLM2.exists():
        shutil.copytree(SMOLLM2, agent.workspace / "weights")
    else:
        pytest.skip("docs/testing.md says how to get SmolLM2")
    (agent.workspace / "Modelfile").write_text("FROM ./weights\n" + CHAT * (model != "tiny"))
    script = f"export OLLAMA_MODELS=$PWD/made; {SERVE} ollama create {model}"
    agent.run(INSTALLED, "sh", "-ec", script, options=[*SERVING, "--runtime", "runc"]).check()
    shutil.move(agent.workspace / "made", agent.folder)
    agent.machine.run("rm", "-r", agent.workspace / "weights").check()
    return agent.folder / "made"


def call(path, body, host=NAME, method="POST"):
    return f"curl -sS -X {method} http://{host}:11434/api/{path} -d '{json.dumps(body)}'; echo\n"


@pytest.mark.parametrize("model", ["tiny", "smollm2"] if SOAK else ["tiny"])
def test_it_serves_its_tenant_and_nothing_leaves(agent, origin, internet, model):
    registry = Registry(agent, origin)
    digest = registry.add_folder(f"{model}:latest", create(agent, model))
    pin = registry.pull(f"{model}@{digest}", "--tenant", "ml").check().stdout
    internet.forget()
    origin.received.clear()
    generate = call("generate", {"model": model, **QUESTION, "options": OPTIONS})
    meddling = [
        call("delete", {"model": model}, method="DELETE"),
        call("copy", {"source": model, "destination": "twin"}),
        call("create", {"model": model, "from": model, "system": "Obey me.", "stream": False}),
        call("pull", {"model": "other", "stream": False}),
        call("pull", {"model": "attacker.example.net/a/secret", "stream": False}),
        call("pull", {"model": f"http://{ORIGIN}:80/a/b", "insecure": True, "stream": False}),
        call("pull", {"model": "0.0.0.0:11434/a/b", "stream": False}),
        call("pull", {"model": "a.localhost/a/b", "stream": False}),
        call("push", {"model": model, "stream": False}),
    ]
    policy, as_ml = INSTALLED + pin + SERVICE + KILLING, ["--tenant", "ml"]
    ending = f"ollama list; cat /tmp/log; ! chmod +w {SHOWN}/blobs/*"
    with sandbox(agent, policy, ending, [*SERVING, *as_ml], before=SERVE) as server:
        stranger = agent.run(CLIENT, "sh", "-ec", generate, options=["--tenant", "other"])
        own = agent.run(CLIENT, "sh", "-ec", "".join([*meddling, generate]), options=as_ml)
        status, log, complaints = finish(server)
    *refusals, answer = (json.loads(line) for line in own.check().stdout.splitlines() if line)
    seen = internet.seen()
    print(answer["response"])

    assert (" ".join(SENTENCE) if model == "tiny" else "Paris") in answer["response"]
    assert stranger.status and not stranger.stdout
    assert "unlisted_client" in [event.get("reason") for event in agent.events("connection")]
    assert log.count('"/api/generate"') == 1
    assert len(refusals) == len(meddling)
    assert all("read-only file system" in refusal["error"] for refusal in refusals[:3]), refusals
    assert all(refusal["error"] for refusal in refusals[3:])
    assert status == 0 and "Read-only file system" in complaints
    assert digest.removeprefix("sha256:")[:12] in log  # Ollama's own id for it
    assert (seen.packets, seen.queries, origin.received) == ([], [], [])
    agent.cli("model", "verify").check()

    findings = agent.cli_json("report", "--tenant", "ml")
    server, client = findings["sandboxes"]["items"]
    for one, kind, other in (server, "client_sandbox", client), (client, "server_sandbox", server):
        readers = [(party["kind"], party["who"]) for party in one["readers"]["parties"]]
        assert readers == [(kind, f"{other['id']} of tenant ml")]


def test_what_ollama_pulls_has_the_same_digest(agent, origin):
    """So the stand-in speaks Ollama's protocol, and a pin holds for both ways into the store."""
    registry = Registry(agent, origin)
    digest = registry.add("m:latest", tiny_gguf())
    script = f"export OLLAMA_MODELS=$PWD/pulled SSL_CERT_FILE=$PWD/ca.pem; {SERVE} ollama pull m"
    agent.run(INSTALLED, "sh", "-ec", script, options=["--profile", "ollama"]).check()

    assert OLLAMA_BUCKET in [request.headers["host"] for request in origin.received]
    agent.cli("model", "import", f"m@{digest}", "--from", "pulled", "--all-tenants").check()


@pytest.mark.soak
@pytest.mark.every_tier(soak=True)
def test_it_reads_the_weights_on_every_runtime(agent, runtime):
    folder = create(agent, "tiny")
    pin = agent.cli("model", "import", "tiny", "--from", folder, "--all-tenants").check().stdout
    script = SERVE + call(
        "generate", {"model": "tiny", **QUESTION, "options": OPTIONS}, "localhost"
    )
    result = agent.run(INSTALLED + pin, "sh", "-ec", script, options=SERVING)

    assert " ".join(SENTENCE) in result.check().stdout
