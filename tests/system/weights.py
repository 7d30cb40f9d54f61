# SPDX-License-Identifier: Apache-2.0
"""A registry that stands in for Ollama's, and a GGUF file that really runs."""

import hashlib
import json
import struct
from array import array

from rig.internet import OLLAMA_BUCKET, RESOLVER

SHOWN = "/.corpoclaw/models"
LIBRARY = "manifests/registry.ollama.ai/library"
SENTENCE = ("pinned", "weights", "answer", "offline")


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_file(data):
    return f"blobs/{digest_of(data).replace(':', '-')}"


def manifest_of(config, *layers):
    def entry(kind, data):
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data)}

    return json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": entry("application/vnd.docker.container.image.v1+json", config),
            "layers": [entry("application/vnd.ollama.image.model", data) for data in layers],
        }
    ).encode()


class Registry:
    """As Ollama's does, it sends the client to a bucket for each blob."""

    def __init__(self, agent, origin):
        self.agent, self.origin = agent, origin
        self.manifests, self.blobs = {}, {}
        self.send_blob = self.send_range
        origin.handlers["*"] = self.answer
        agent.start()  # or else it would be started in a pull's mount namespace
        (agent.folder / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")

    def add(self, name, *layers):
        """Returns the manifest's digest."""
        config = json.dumps({"of": name}).encode()
        self.blobs |= {digest_of(data): data for data in (config, *layers)}
        self.manifests[name] = manifest_of(config, *layers)
        return digest_of(self.manifests[name])

    def add_folder(self, name, folder):
        self.blobs |= {f.name.replace("-", ":"): f.read_bytes() for f in folder.glob("blobs/*")}
        self.manifests[name] = (folder / LIBRARY / name.replace(":", "/")).read_bytes()
        return digest_of(self.manifests[name])

    def answer(self, request):
        *_, model, kind, reference = request.path.split("/")
        if kind == "bucket":
            self.send_blob(request, self.blobs[reference])
        elif kind == "blobs" and reference in self.blobs:
            request.reply(307, b"", {"Location": f"https://{OLLAMA_BUCKET}/x/bucket/{reference}"})
        elif manifest := self.manifests.get(f"{model}:{reference}"):
            request.reply(200, manifest)
        else:
            request.reply(404, b"{}")

    @staticmethod
    def send_range(request, data):
        if not request.headers["range"]:
            return request.reply(200, data)
        first, last = request.headers["range"].removeprefix("bytes=").split("-")
        first, last = int(first), int(last or len(data) - 1)
        part = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return request.reply(206, data[first : last + 1], part)

    def pull_argv(self, *arguments, trusted=True):
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        trust = ["--ca-file", self.agent.workspace / "ca.pem"] * trusted
        pull = self.agent.machine.corpoclaw, "model", "pull", *trust, *arguments
        return ["unshare", "--mount", "sh", "-c", script, self.agent.folder / "resolv.conf", *pull]

    def pull(self, *arguments, trusted=True, env=None):
        self.origin.received.clear()
        argv = self.pull_argv(*arguments, trusted=trusted)
        return self.agent.machine.run(*argv, env=self.agent.env | (env or {}))

    def fetched(self):
        """The blobs that the last pull asked the bucket for."""
        paths = [request.path.split("/") for request in self.origin.received]
        return [self.blobs[path[-1]] for path in paths if path[-2] == "bucket"]


def tiny_gguf():
    """A Llama of one empty block, in which each word of SENTENCE leads to the next."""
    width = 64
    words = [f"\u2581{word}" for word in SENTENCE]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *words]
    kinds = [2, 3, 3] + [6] * 256 + [1] * len(words)  # unknown, control, byte, normal

    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def packed(value):
        """Its GGUF type and its bytes."""
        if isinstance(value, list):
            head = struct.pack("<IQ", packed(value[0])[0], len(value))
            return 9, head + b"".join(packed(item)[1] for item in value)
        if isinstance(value, str):
            return 8, text(value)
        return (
            (6, struct.pack("<f", value))
            if isinstance(value, float)
            else (4, struct.pack("<I", value))
        )

    def rows(place_of):
        return [100.0 * (place_of(token) == at) for token in tokens for at in range(width)]

    after = {word: number + 1 for number, word in enumerate(words)}
    before = {word: number for number, word in enumerate([*words, "</s>"])}
    tensors = {
        "token_embd": ((width, len(tokens)), rows(lambda token: after.get(token, 0))),
        "output": ((width, len(tokens)), rows(before.get)),
    }
    for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        tensors[name] = (width,), [1.0] * width
    for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
        tensors[f"blk.0.{name}"] = (width, width), [0.0] * width * width
    settings = {
        "general.architecture": "llama",
        "general.file_type": 0,
        "llama.context_length": 512,
        "llama.embedding_length": width,
        "llama.feed_forward_length": width,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.head_count_kv": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.scores": [0.0] * len(tokens),
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
    }
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings) + 1)
    for key, value in settings.items():
        kind, data = packed(value)
        head += text(key) + struct.pack("<I", kind) + data
    # The one list of signed numbers.
    head += text("tokenizer.ggml.token_type") + struct.pack(
        f"<IIQ{len(kinds)}i", 9, 5, len(kinds), *kinds
    )
    body = b""
    for name, (shape, values) in tensors.items():
        head += text(f"{name}.weight")
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(body))
        body += array("f", values).tobytes()
    return head + bytes(-len(head) % 32) + body
