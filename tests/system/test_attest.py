# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw attest verify`, on made and on real evidence. Needs no root and no network."""

import base64
import dataclasses
import datetime
import hashlib
import json
import re
import struct
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import PublicFormat

from rig import BUILD, SOAK, SOURCE
from rig.evidence import DER, MEASUREMENT, Evidence, Vendor, certify, compact, snp_table

SCHEMA = jsonschema.Draft7Validator(
    json.loads((SOURCE / "schemas/reference.schema.json").read_text())
)
SAMPLES = SOURCE.parent / "shared/data/attestation"
VENDOR = Vendor()
NONCE = bytes(range(1, 49))
LAUNCH = {"snp": "measurement", "tdx": "mrtd", "nitro": "pcr0"}
AT = 1_800_000_000
LAPSED = datetime.datetime(2021, 1, 1)

MILAN = "go-sev-guest/ask_ark_milan.pem"
# For each report: its platform, a time at which it was valid, and its certificates.
REAL = {
    "go-sev-guest/attestation.bin": ("snp", 1740000000, ["go-sev-guest/vcek.testcer", MILAN]),
    "trustee/test-report.bin": ("snp", 1740000000, ["trustee/test-vcek.der", MILAN]),
    "trustee/test-vlek-report.bin": (
        "snp",
        1740000000,
        ["trustee/test-vlek.der", "go-sev-guest/ask_ark_milan_vlek.pem"],
    ),
    "trustee/evidence.json": ("snp", 1790000000, ["go-sev-guest/ask_ark_genoa.pem"]),
    "trustee/tdx_quote_4.dat": ("tdx", 1740000000, []),
    "trustee/tdx_quote_5.dat": ("tdx", 1740000000, []),
    "go-tdx-guest/tdx_prod_quote_SPR_E4.dat": (
        "tdx",
        1688173200,
        ["go-tdx-guest/pckcrl", "go-tdx-guest/rootcrl.der"],
    ),
    "go-tdx-guest/quote_v5_sample.dat": ("tdx", 1770080400, []),
    "nitro-attest/attestation.cose": ("nitro", 1736179625, []),
}
EVERY_BYTE = {
    "trustee/test-report.bin",
    "go-tdx-guest/quote_v5_sample.dat",
    "nitro-attest/attestation.cose",
}
REAL_DEBUG = {"go-sev-guest/attestation.bin", "trustee/tdx_quote_4.dat"}


@pytest.fixture(scope="session")
def world():
    """Replaces the rig, which these tests do not need."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("root.pem").write_bytes(VENDOR.root.pem)


def command(*arguments):
    words = [BUILD / "bin/corpoclaw", "attest", "verify", *arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


def verify(evidence, *options, at=AT):
    Path("report").write_bytes(evidence.report)
    for number, piece in enumerate(evidence.collateral):
        Path(f"piece{number}").write_bytes(piece)
        options += ("--certs", f"piece{number}")
    if evidence.gpu_token:
        Path("token").write_bytes(evidence.gpu_token)
        options += ("--gpu-token", "token")
    return command("--type", evidence.platform, "--evidence", "report", "--at", str(at), *options)


def verdict(evidence, *options, at=AT, **terms):
    """Under the test root, unless `terms` has test_roots=None."""
    terms = VENDOR.reference(evidence.platform) | terms
    terms = {key: value for key, value in terms.items() if value is not None}
    SCHEMA.validate(terms)
    Path("r.yaml").write_text(json.dumps(terms))
    result = verify(evidence, "--json", "--reference", "r.yaml", *options, at=at)
    assert not result.stderr
    answer = json.loads(result.stdout)
    assert result.returncode == (0 if answer["accepted"] else 1)
    assert answer["accepted"] == (not answer["failed"])
    return answer


def failed(evidence, *options, **terms):
    return verdict(evidence, *options, **terms)["failed"]


def reason(evidence, *options, **terms):
    return "{failed}: {detail}".format(**verdict(evidence, *options, **terms))


def given(evidence, *pieces):
    return dataclasses.replace(evidence, collateral=[*evidence.collateral, *pieces])


def real(name):
    if not SAMPLES.is_dir():
        pytest.skip("needs ../shared/data/attestation")
    platform, at, pieces = REAL[name]
    pieces = [(SAMPLES / piece).read_bytes() for piece in pieces]
    return Evidence(platform, (SAMPLES / name).read_bytes(), pieces), at


@pytest.mark.parametrize("platform", LAUNCH)
def test_each_check_passes_and_fails(platform):
    make = getattr(VENDOR, platform)
    made, name = make(NONCE), LAUNCH[platform]
    good = verdict(made, "--nonce", NONCE.hex(), measurements={name: ["ff" * 48, "11" * 48]})
    assert (good["accepted"], good["test_root"], good["debug"]) == (True, True, False)
    assert good["measurement"] == good["claims"][name] == MEASUREMENT.hex()
    assert not re.search("nonce|any software", str(good["unchecked"]))
    assert re.search("replayed.*any software", str(verdict(made)["unchecked"]))

    assert failed(made, measurements={name: "ff" * 48}) == "measurement"
    for nonce in (NONCE[:-1], NONCE + b"\1", NONCE[::-1]):
        assert failed(made, "--nonce", nonce.hex()) == "nonce"
    assert failed(make(), "--nonce", NONCE.hex()) == "nonce"
    assert failed(made, platform="tdx" if platform == "snp" else "snp") == "platform"
    assert failed(make(debug=True)) == "debug"
    allowed = verdict(make(debug=True), allow_debug=True)
    assert allowed["accepted"] and allowed["debug"]

    untrusted = verdict(given(made, VENDOR.root.pem), test_roots=None)
    assert (untrusted["failed"], untrusted["claims"], untrusted["root"]) == ("chain", {}, "")
    assert failed(made, test_roots=[Vendor().root.pem.decode()]) == "chain"
    assert "not yet valid" in reason(made, at=1_000_000_000)
    assert "has expired" in reason(made, at=3_000_000_000)
    assert "'Test issuer' is revoked" in reason(given(made, VENDOR.root.crl(VENDOR.issuer)))


def test_snp_products_keys_and_tcb():
    for product, version, vlek in (("Milan", 2, False), ("Genoa", 4, True), ("Turin", 5, False)):
        made = VENDOR.snp(product=product, version=version, vlek=vlek)
        levels = {"bootloader": 4, "tee": 2, "snp": 22, "microcode": 213}
        assert not failed(made, tcb=levels)
        assert failed(made, tcb=levels | {"snp": 23}) == "tcb"
        assert failed(made, tcb={"fmc": 1}) == ("" if product == "Turin" else "tcb")
    for patch, expected in (
        ({0x186: b"\x17"}, "chain: .*snp version"),
        ({0x1DF: b"\0"}, "chain: .*another chip"),
        ({0x188: b"\x1a"}, "chain: .*processor family"),
        ({0x48: b"\4"}, "chain: .*VLEK is not among"),
        ({0x48: b"\x1c"}, "malformed"),
        ({0x00: b"\6"}, "malformed"),
        ({0x30: b"\xff" * 4}, "malformed: the host asked"),
        ({0x0A: b"\7"}, "debug: .*migration agent"),
        ({0x1F6: b"\x15"}, "tcb: 'snp' has version 21"),
        ({0x1A0: bytes(64)}, ": $"),
    ):
        assert re.match(expected, reason(VENDOR.snp(patch=patch), tcb={"snp": 22}))
    assert failed(VENDOR.snp(patch={0x30: b"\1"}), measurements={"vmpl": "00"}) == "measurement"


def test_collateral_in_each_form():
    made = VENDOR.snp()
    vcek, issuer = made.collateral
    stranger = VENDOR.snp().collateral[0]
    for pieces, expected in (
        ([snp_table(b"a host's own", vcek, issuer) + bytes(4096)], ""),
        ([stranger, b"\xef\xbb\xbf" + issuer.replace(b"\n", b"\r\n"), vcek, bytes(4096)], ""),
        ([stranger, issuer], "signature"),
        ([vcek], "chain"),
        ([vcek, issuer, b"text"], "malformed"),
        ([vcek, issuer, b"{}"], "malformed"),
        ([vcek + b"\0", issuer], "malformed"),
        ([vcek, issuer * 64], "malformed"),
    ):
        assert failed(Evidence("snp", made.report, pieces)) == expected
    assert failed(made, require_collateral=True) == "tcb"
    assert not failed(given(made, VENDOR.root.crl()), require_collateral=True)
    assert "did not sign the CRL" in reason(given(made, Vendor().root.crl()))
    assert "not valid at that time" in reason(given(made, VENDOR.root.crl(until=LAPSED)))


def test_the_quoting_enclave_and_the_module_must_be_intels():
    assert not failed(VENDOR.tdx(version=5), measurements={"mrservicetd": "00" * 48})
    assert failed(VENDOR.tdx(), measurements={"mrservicetd": "00" * 48}) == "measurement"
    assert failed(VENDOR.tdx(), tcb={"pce": 13, "qe": 6, "cpu16": 3, "module": 6}) == ""
    assert failed(VENDOR.tdx(), tcb={"cpu16": 4}) == "tcb"
    for patch in ({128: b"\0"}, {256: b"\1"}, {48: b"\x17"}):
        assert "enclave is not Intel's" in reason(VENDOR.tdx(qe_patch=patch))
    assert "another key" in reason(VENDOR.tdx(qe_patch={320: bytes(8)}))
    assert "module is not Intel's" in reason(VENDOR.tdx(patch={64: b"\1"}))
    assert failed(VENDOR.tdx(patch={123: b"\x30"})) == "debug"


def test_intels_statements():
    made, pieces = VENDOR.tdx(NONCE), VENDOR.tdx_collateral()
    assert re.search("CRL.*TCB info.*QE identity", str(verdict(made)["unchecked"]))
    assert failed(made, require_collateral=True) == "tcb"
    terms = {"require_collateral": True, "tcb": {"evaluation": 18}}
    options = ("--nonce", NONCE.hex())
    good = verdict(given(made, *pieces), *options, measurements={"mrtd": "11" * 48}, **terms)
    assert good["accepted"] and good["unchecked"] == []

    for part, old in (
        ("platform", VENDOR.tdx(patch={2: b"\3"})),
        ("module", VENDOR.tdx(patch={0: b"\5"})),
        ("enclave", VENDOR.tdx(qe_patch={258: b"\5"})),
    ):
        assert reason(given(old, *pieces)) == f"tcb: Intel rates the {part} as 'OutOfDate'"
        assert not failed(given(old, *pieces), tcb_statuses=["OutOfDate"])
    assert "older than any" in reason(given(VENDOR.tdx(patch={0: b"\4\0"}), *pieces))
    assert "does not know" in reason(given(VENDOR.tdx(patch={1: b"\2"}), *pieces))
    assert "another enclave" in reason(given(VENDOR.tdx(qe_patch={16: b"\1"}), *pieces))

    lapsed = {"nextUpdate": f"{LAPSED:%FT%TZ}"}
    assert "valid only" in reason(given(made, *pieces, *VENDOR.tdx_collateral(lapsed)))
    assert "valid only" in reason(given(made, *VENDOR.tdx_collateral(None, lapsed)))
    elsewhere = VENDOR.tdx_collateral({"fmspc": "00" * 6})
    assert "TCB info for this FMSPC is missing" in reason(
        given(made, *elsewhere), require_collateral=True
    )
    assert "needs the certificate" in reason(given(made, pieces[0]))
    edited = pieces[0].replace(b"OutOfDate", b"UpToDate")
    assert failed(given(made, edited, *pieces[1:])) == "signature"
    assert failed(given(made, *Vendor().tdx_collateral()[:3])) == "chain"
    assert "'Test PCK' is revoked" in reason(given(made, VENDOR.issuer.crl(VENDOR.pck)))


def test_nitro_documents():
    made = VENDOR.nitro(open_map=True, public_key=b"\1\2", module_id="a\x1b[2J\n")
    claims = verdict(dataclasses.replace(made, report=b"\xd2" + made.report))["claims"]
    assert (claims["public_key"], claims["module_id"]) == ("0102", "a\\x1b[2J\\x0a")
    for fields in (
        {"digest": "SHA256"},
        {"pcrs": {1: MEASUREMENT}},
        {"pcrs": {0: MEASUREMENT, 32: MEASUREMENT}},
        {"certificate": None},
        {"user_data": bytes(1025)},
        {"unknown": 1},
    ):
        assert failed(VENDOR.nitro(**fields)) == "malformed"
    for report in (made.report + b"\0", b"\x84\x5b" + b"\xff" * 8, b"\x81" * 100_000):
        assert failed(Evidence("nitro", report)) == "malformed"


def test_a_gpus_token_goes_with_the_processors_evidence():
    def token(count=1, nonce=NONCE, **changes):
        return VENDOR.add_gpus(given(report), nonce, count, **changes)

    report = VENDOR.snp(NONCE)
    terms = {"count": 2, "models": "GH100", "drivers": ["550.90.07"], "vbios": "96.00.9F.00.01"}
    good = verdict(token(2), gpu=terms)
    assert good["accepted"] and good["gpus"][1].startswith("GPU-1: GH100, driver 550.90.07")
    assert "asks for 2" in reason(token(), gpu=terms)
    assert "no token" in reason(report, gpu=terms)
    for key in ("models", "drivers", "vbios"):
        assert "does not list" in reason(token(), gpu={key: "other"})
    revoked = {"x-nvidia-cert-status": "valid", "x-nvidia-cert-ocsp-status": "revoked"}
    for changes, expected in (
        ({"nonce": NONCE[::-1]}, "another nonce"),
        ({"claims": {"eat_nonce": "00" * 32}}, "another nonce"),
        ({"claims": {"secboot": False}}, "'secboot' is not true"),
        ({"claims": {"measres": "fail"}}, "not NVIDIA's"),
        ({"claims": {"dbgstat": "enabled"}}, "debug: GPU-0"),
        ({"claims": {"x-nvidia-gpu-vbios-rim-cert-chain": revoked}}, "revoked"),
        ({"claims": {"exp": AT}}, "expired"),
        ({"claims": {"ueid": "1"}, "count": 2}, "no id of its own"),
        ({"overall": {"exp": None}}, "expired"),
        ({"overall": {"nbf": AT + 61}}, "not valid yet"),
        ({"overall": {"x-nvidia-overall-att-result": False}}, "did not accept"),
        ({"overall": {"submods": {}}}, "other devices"),
        ({"overall": {"submods": {"GPU-0": ["DIGEST", ["SHA-256", "00"]]}}}, "another token"),
        ({"alg": "none"}, "ES384"),
        ({"kid": "other"}, "no key set"),
    ):
        assert expected in reason(token(**changes))
    allowed = verdict(token(claims={"dbgstat": "enabled"}), allow_debug=True)
    assert allowed["accepted"] and allowed["debug"]


def test_a_tokens_signer_must_be_named():
    service = Vendor()
    service.issuer = certify("Service's issuer", certify("Its root", None, ca=True), ca=True)
    made = service.add_gpus(VENDOR.tdx(NONCE), NONCE)
    assert "gpu.signers" in reason(made)
    assert not failed(made, "--gpu-signer", service.issuer.key_digest)

    # The key set is anyone's to write: neither its bare key nor a named issuer's company counts.
    (key,) = json.loads(made.collateral.pop())["keys"]
    bare = compact({"keys": [key | {"x5c": []}]})
    assert "gpu.signers" in reason(given(made, bare), gpu={"signers": service.issuer.key_digest})
    own = x509.load_der_x509_certificate(base64.b64decode(key["x5c"][0])).public_key()
    digest = hashlib.sha256(own.public_bytes(DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()
    assert not failed(given(made, bare), gpu={"signers": digest})
    named = certify("Service's issuer", None, ca=True, bits=256)
    key["x5c"][1] = base64.b64encode(named.der).decode()
    assert failed(given(made, compact({"keys": [key]})), gpu={"signers": named.key_digest}) == "gpu"


@pytest.mark.parametrize("platform", LAUNCH)
def test_a_printed_reference_fits_its_guest_alone(platform):
    make = getattr(VENDOR, platform)
    printed = verify(make(), "--print-reference", "--test-root", "root.pem").stdout
    SCHEMA.validate(yaml.safe_load(printed))
    Path("good.yaml").write_text(printed)
    shown = verify(make(NONCE), "--reference", "good.yaml")
    assert shown.returncode == 0 and shown.stdout.startswith("accepted")
    assert "TEST ROOT" in shown.stdout and MEASUREMENT.hex() in shown.stdout
    other = verify(make(NONCE, b"x" * 48), "--reference", "good.yaml")
    assert other.returncode == 1 and other.stdout.startswith("refused (measurement)")
    refused = verify(make(), "--print-reference")
    assert (refused.returncode, refused.stdout) == (1, "")


def test_bad_usage_and_bad_references():
    Path("empty").touch()
    start = ("--type", "snp", "--evidence", "root.pem")
    for arguments, expected in (
        (start[:2], "are needed"),
        (("--type", "sgx", *start[2:]), "sgx"),
        ((*start[:3], "absent"), "cannot read absent"),
        ((*start[:3], "empty"), "is empty"),
        ((*start[:3], "/dev/zero"), "the limit is"),
        ((*start, "--at", "soon"), "--at takes"),
        ((*start, "--at", "20250106"), "--at takes"),  # a date, or a day in 1970
        ((*start, "--nonce", ""), "--nonce takes"),
        ((*start, "--nonce", "00" * 65), "--nonce takes"),
        ((*start, "--nonce", "00", "--nonce", "01"), "may be repeated"),
        ((*start, "--gpu-token", "root.pem"), "needs --gpu-signer"),
    ):
        result = command(*arguments)
        assert (result.returncode, result.stdout) == (2, "") and expected in result.stderr
    for text, expected in (
        ("version: 1", "needs a 'platform'"),
        ("platform: snp\nversion: 2", "2:10: only version 1"),
        ("platform: snp\nmeasurements: {mrtd: ab}", "2:16: .*mrtd"),
        ("platform: snp\nmeasurements: {measurement: ab}", "96 hexadecimal digits"),
        ("platform: snp\nmeasurements: {measurement: []}", "1 to 256 values"),
        ("platform: snp\nmeasurements:\n  measurement:", "1 to 256 values"),
        ("platform: snp\ntcb: {snp: 256}", "0 to 255"),
        ("platform: nitro\ntcb: {snp: 1}", "has no 'tcb'"),
        ("platform: tdx\ntcb_statuses: [Revoked]", "Revoked"),
        ("platform: tdx\ntest_roots: [root.pem]", "one certificate in PEM"),
    ):
        Path("r.yaml").write_text(text)
        result = command(*start, "--reference", "r.yaml")
        assert result.returncode == 2 and re.match(f"r.yaml:.*{expected}", result.stderr)
        assert not SCHEMA.is_valid(yaml.safe_load(text))


def without_nulls(members):
    return {key: value for key, value in members.items() if value is not None}


def signed_content(piece):
    """Without what no signature covers: PEM's and JSON's layout, and what follows a quote."""
    if piece.startswith(b"{"):
        whole = json.loads(piece, object_hook=without_nulls)
        if "attestation_report" in whole:
            return whole["attestation_report"], [entry["data"] for entry in whole["cert_chain"]]
        return whole | {"signature": whole["signature"].lower()}
    if piece[4] == 0x81:
        at = 632 if piece[0] == 4 else 702
        piece = piece[: at + 4 + struct.unpack_from("<I", piece, at)[0]]
    if b"-----BEGIN" not in piece:
        return piece
    blocks = re.findall(rb"-----BEGIN.*?\n(.*?)-----END", piece, re.S)
    return piece[: piece.index(b"-----BEGIN")], [base64.b64decode(block) for block in blocks]


def assert_no_signed_byte_can_change(evidence, at, root=b"", stride=17):
    """Each change takes a few signature checks, so only a soak run tries all of all samples."""
    parts = [evidence.report, evidence.gpu_token, *evidence.collateral]
    words = [BUILD / "tests/change-evidence", *(("1", "99") if SOAK else (str(stride), "2"))]
    result = subprocess.run(words, input=evidence.case(at, root), capture_output=True)
    assert result.returncode == 0, result.stdout
    for line in result.stdout.splitlines():
        number, offset, bit = map(int, line.split())
        if number > 1 and parts[number].startswith(b'{"keys"'):
            continue
        changed = bytearray(parts[number])
        changed[offset] ^= bit
        assert signed_content(bytes(changed)) == signed_content(parts[number]), line


@pytest.mark.parametrize("platform", LAUNCH)
def test_made_evidence_fails_with_a_signed_byte_changed(platform):
    made = getattr(VENDOR, platform)(NONCE)
    if platform == "tdx" and SOAK:
        made = VENDOR.add_gpus(given(made, *VENDOR.tdx_collateral()), NONCE)
    assert_no_signed_byte_can_change(made, AT, VENDOR.root.der)


@pytest.mark.parametrize("name", REAL)
def test_real_evidence_verifies_and_fails_with_a_signed_byte_changed(name):
    evidence, at = real(name)
    result = verify(evidence, "--json", at=at)
    answer = json.loads(result.stdout)
    expected = (1, "debug") if name in REAL_DEBUG else (0, "")
    assert (result.returncode, answer["failed"]) == expected
    assert re.search("ARK-|Intel SGX Root CA|aws.nitro-enclaves", answer["root"])
    assert not answer["test_root"]
    assert verify(evidence, "--allow-debug", at="2060-01-01").returncode == 1
    assert_no_signed_byte_can_change(evidence, at, stride=1 if name in EVERY_BYTE else 67)
