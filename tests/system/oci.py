# SPDX-License-Identifier: Apache-2.0
"""Builds images for tests, and serves them as a registry does."""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HERE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
TYPE = "application/vnd.oci.image."
COMPRESS = {
    "": lambda data: data,
    "+gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "+zstd": lambda data: subprocess.check_output(["zstd", "-q"], input=data),
}


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(name, content=b"", **fields):
    """A name that ends with a slash is a folder's."""
    info = tarfile.TarInfo(name)
    content = content.encode() if isinstance(content, str) else content
    info.size = len(content)
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hardlink(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries, form=tarfile.PAX_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=form) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def config(layers, environment=(), architecture=HERE):
    return json.dumps(
        {
            "os": "linux",
            "architecture": architecture,
            "config": {"Env": list(environment)},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]},
        }
    ).encode()


class Layout:
    """An OCI layout folder."""

    def __init__(self, path):
        self.path = path
        self.listed = []
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def file(self, name):
        return self.path / "blobs" / name.replace(":", "/")

    def blob(self, kind, data):
        self.file(digest(data)).write_bytes(data)
        return {"mediaType": TYPE + kind, "digest": digest(data), "size": len(data)}

    def document(self, kind, **fields):
        body = {"schemaVersion": 2, "mediaType": TYPE + kind, **fields}
        return self.blob(kind, json.dumps(body).encode())

    def manifest(self, *layers, compression="+gzip", **settings):
        stored = map(COMPRESS[compression], layers)
        return self.document(
            "manifest.v1+json",
            config=self.blob("config.v1+json", config(layers, **settings)),
            layers=[self.blob("layer.v1.tar" + compression, data) for data in stored],
        )

    def index(self, **by_architecture):
        manifests = [
            {**manifest, "platform": {"os": "linux", "architecture": architecture}}
            for architecture, manifest in by_architecture.items()
        ]
        return self.document("index.v1+json", manifests=manifests)

    def tag(self, descriptor, name="latest"):
        annotations = {"org.opencontainers.image.ref.name": name}
        self.listed.append({**descriptor, "annotations": annotations})
        index = {"schemaVersion": 2, "manifests": self.listed}
        (self.path / "index.json").write_text(json.dumps(index))
        return descriptor["digest"]

    def archive(self):
        files = (path for path in self.path.rglob("*") if path.is_file())
        return tar(*(entry(f"./{f.relative_to(self.path)}", f.read_bytes()) for f in files))


class Registry(ThreadingHTTPServer):
    """Serves a layout on the loopback, under any repository name."""

    def __init__(self, layout):
        super().__init__(("127.0.0.1", 0), RegistryHandler)
        self.layout = layout
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"


class RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        layout, name = self.server.layout, self.path.rsplit("/", 1)[1]
        self.server.requests.append(self.path)
        for listed in reversed(layout.listed):
            if name in listed["annotations"].values():
                name = listed["digest"]
        if name and not layout.file(name).is_file():
            return self.send_error(404)
        body = layout.file(name).read_bytes() if name else b"{}"
        self.send_response(200)
        if "/manifests/" in self.path:
            self.send_header("Content-Type", json.loads(body)["mediaType"])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
