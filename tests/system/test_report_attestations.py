# SPDX-License-Identifier: Apache-2.0
"""A bundle's reader judges the evidence again, and so need not believe the host that logged it."""

import base64
import json
import subprocess
import time

import pytest

from api_client import connect, receive, send
from background import service
from rig import SOURCE
from rig.evidence import MEASUREMENT, Vendor

SAMPLES = SOURCE.parent / "shared/data/attestation"
NONCE = b"n" * 32


def quoted(data):
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def case(report, collateral, *, root=None, nonce=NONCE, age=0, token=b"", signer=b""):
    parts = "".join(f" collateral: {quoted(each)}" for each in collateral)
    terms = f"test_roots: {quoted(root)} " if root else ""
    if token:
        parts += f" gpu_token: {quoted(token)}"
        terms += f"gpu {{ signers: {quoted(signer)} }}"
    text = f"""version: 1 nonce: {quoted(nonce)} time: {int(time.time()) - age}
        evidence {{ platform: PLATFORM_SNP report: {quoted(report)} {parts} }}
        reference {{ {terms} }}"""
    argv = ["protoc", f"-I{SOURCE}", "--encode=attest.Case", "schemas/attestation.proto"]
    packed = subprocess.run(argv, input=text.encode(), capture_output=True, check=True).stdout
    return base64.b64encode(packed).decode()


def log_release(agent, tenant, record, measurement=MEASUREMENT, more=""):
    """As a key broker does, or a root who lies."""
    said = f"""decision {{ verdict: VERDICT_ALLOW }} purpose: "key_release" platform: "snp"
        resource: "a/b/<i>" measurement: "{measurement.hex()}" record: "{record}" {more}"""
    with connect(agent) as connection:
        send(connection, f'version: 1 keys {{ tenant: "{tenant}" attestation {{ {said} }} }}')
        assert "noted" in receive(connection)[0]


def verify_bundle(agent, tenant):
    folder = agent.folder / f"bundle-{tenant}"
    made = agent.cli("report", "--tenant", tenant, "--evidence", folder, "--json")
    checked = agent.cli("report", "--verify", folder, "--json")
    assert made.status == checked.status
    page = (folder / "report.html").read_text()
    return checked.status, json.loads(made.stdout), page


def test_a_verdict_that_its_evidence_does_not_bear_out_fails_the_bundle(agent):
    vendor = Vendor()
    good, root = vendor.snp(NONCE), vendor.root.der
    honest = case(good.report, good.collateral, root=root)
    forged = good.report[:0x90] + b"\x22" * 48 + good.report[0xC0:]
    admitted = "test_root: true"
    gpu, signer = vendor.add_gpus(vendor.snp(NONCE), NONCE), vendor.issuer.key_digest
    with_gpu = case(
        gpu.report, gpu.collateral, root=root, token=gpu.gpu_token, signer=bytes.fromhex(signer)
    )
    lies = {
        "hidden-test-root": (honest, MEASUREMENT, ""),
        "unnamed-root": (case(good.report, good.collateral), MEASUREMENT, ""),
        "other-measurement": (honest, b"\x22" * 48, admitted),
        "changed-report": (case(forged, good.collateral, root=root), b"\x22" * 48, admitted),
        "other-day": (
            case(good.report, good.collateral, root=root, age=86400),
            MEASUREMENT,
            admitted,
        ),
        "no-evidence": ("", MEASUREMENT, ""),
    }
    with service(agent):
        log_release(agent, "honest", honest, more=admitted)
        log_release(agent, "gpu", with_gpu, more=f'{admitted} gpus: "any"')
        for tenant, lie in lies.items():
            log_release(agent, tenant, *lie)

        status, findings, page = verify_bundle(agent, "honest")
        [item] = findings["attestations"]["items"]
        assert (status, item["check"], item["shields"]) == (0, "confirmed", False)
        assert "weak-attestation" in [caveat["kind"] for caveat in findings["caveats"]]
        assert "test root" in page and "a/b/" in page and "<i>" not in page

        status, _, page = verify_bundle(agent, "gpu")
        assert status == 0 and f"GPU signer <code>{signer}" in page

        for tenant in lies:
            status, findings, page = verify_bundle(agent, tenant)
            assert (status, findings["verdict"]["kind"]) == (1, "unverified"), tenant
            assert "contradicted" in page


def test_real_evidence_is_confirmed_under_the_vendors_root(agent):
    if not SAMPLES.exists():
        pytest.skip("needs ../shared")
    report = (SAMPLES / "trustee/test-report.bin").read_bytes()
    chain = [SAMPLES / "trustee/test-vcek.der", SAMPLES / "go-sev-guest/ask_ark_milan.pem"]
    chain = [path.read_bytes() for path in chain]
    with service(agent):
        for nonce in report[0x50:0x90], b"":
            log_release(agent, "real", case(report, chain, nonce=nonce), report[0x90:0xC0])
        status, findings, _ = verify_bundle(agent, "real")

    fresh, stale = findings["attestations"]["items"]
    assert (status, fresh["shields"], stale["shields"]) == (0, True, False)
    assert "ARK-Milan" in fresh["root"] and "no challenge" in stale["weakness"]
