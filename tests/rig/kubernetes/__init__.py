# SPDX-License-Identifier: Apache-2.0
"""A Kubernetes API server on the rig's loopback, real or a stand-in, and a node for the chart."""

import shutil
from pathlib import Path
from typing import Any

from rig import SOURCE
from rig.certificates import make_certificate
from rig.machine import Machine

Object = dict[str, Any]
CHART = SOURCE / "deploy/helm/corpoclaw"
TENANT, READY = "corpoclaw.io/tenant", "corpoclaw.io/ready"
START_TAINT = {"key": "corpoclaw.io/not-ready", "effect": "NoSchedule"}


def find_program(name: str) -> str | None:
    """On PATH, or where scripts/setup puts helm."""
    return shutil.which(name) or shutil.which(name, path=SOURCE / ".cache/helm/bin")


def cluster_certificate(machine: Machine, names: str = "IP:127.0.0.1") -> tuple[Path, Path]:
    """One that is its own CA, and its key."""
    return make_certificate(machine.make_folder(), "cluster", names)


def path_of(kind: str, name: str = "", namespace: str = "") -> str:
    group = {
        "DaemonSet": "apis/apps/v1",
        "Job": "apis/batch/v1",
        "RuntimeClass": "apis/node.k8s.io/v1",
        "ValidatingAdmissionPolicy": "apis/admissionregistration.k8s.io/v1",
    }.get(kind, "api/v1")
    plural = kind.lower().replace("class", "classe").replace("policy", "policie") + "s"
    parts = [group, *(["namespaces", namespace] if namespace else []), plural, name]
    return "/" + "/".join(filter(None, parts))


def make(kind: str, name: str, namespace: str = "", /, **fields: Any) -> Object:
    """`labels` and `annotations` go into the metadata."""
    metadata: Object = {key: fields.pop(key) for key in ("labels", "annotations") if key in fields}
    metadata |= {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"kind": kind, "metadata": metadata, **fields}
