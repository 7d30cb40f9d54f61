# SPDX-License-Identifier: Apache-2.0
"""A secret goes only to a guest whose fresh evidence matches, and never without a signed record."""

import base64
import hashlib
import json
import os
import signal
import socket
import ssl
import threading
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import jsonschema
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

import kbs
from background import agent_pid
from kbs import Guest
from processes import children_of
from rig import SOURCE
from rig.evidence import MEASUREMENT, SNP_TCB, Evidence, Vendor
from rig.key_broker import CLIENT, NAME, KeyBroker, make_certificates
from rig.machine import wait_for

SECRET = b"the model's key \0\xff" + bytes(range(40))
MODEL, OTHER = "default/key/model", "default/key/other"
INIT_DATA = 'version = "0.1.0"\nalgorithm = "sha384"\n[data]\n"aa.toml" = "é"\n'
INIT_DIGEST = hashlib.sha384(INIT_DATA.encode()).digest()
VENDOR = Vendor()
SNP = VENDOR.reference("snp", measurement=MEASUREMENT) | {"tcb": {"snp": SNP_TCB["snp"]}}


def attester(agent, make, name="attester"):
    """A program that answers once, with what `make` makes of its nonce."""
    program = agent.machine.make_folder() / name
    asked, answered = program.with_suffix(".in"), program.with_suffix(".out")
    for fifo in asked, answered:
        os.mkfifo(fifo)
    program.write_text(f'#!/bin/sh\necho "$1" >{asked}; cat {answered}\n')
    program.chmod(0o755)

    def answer():
        made = make(bytes.fromhex(asked.read_text()))
        answered.write_bytes(made if isinstance(made, bytes) else made.packed())

    threading.Thread(target=answer, daemon=True).start()
    return program


def client(agent, *words, make=VENDOR.snp, platform="snp"):
    source = "--attester", attester(agent, make), "--platform", platform
    return agent.machine.run(CLIENT, *words, *source, cwd=agent.workspace)


def outcomes(agent):
    return [(event.get("resource", ""), event["reason"]) for event in agent.events("attestation")]


def test_only_fresh_and_matching_evidence_gets_the_key(agent):
    untrusting = {key: value for key, value in SNP.items() if key != "test_roots"}
    resources = {OTHER: (b"for real hardware", untrusting), MODEL: (SECRET, SNP)}
    expected, wire = [], b""

    def check(guest, attestation, result, resource=MODEL, logged=None):
        nonlocal wire
        assert guest.get(resource, attestation) == result
        wire += guest.wire
        named = resource if result == SECRET or result[0] != 401 or not attestation else ""
        expected.append((named, logged or result[1]))

    def check_evidence(make, result, resource=MODEL, key=None):
        guest = Guest(keys, key)
        logged = "attested" if result == SECRET else None
        check(guest, guest.attestation(make), result, resource, logged)
        return guest

    with KeyBroker(agent, resources, tenant="acme") as keys:
        assert f"warning: {MODEL} accepts test roots" in keys.said[0]
        first = check_evidence(VENDOR.snp, SECRET)
        for key in rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP521R1()):
            check_evidence(VENDOR.snp, SECRET, key=key)
        check_evidence(partial(VENDOR.snp, debug=True), (403, "debug"))
        check_evidence(partial(VENDOR.snp, measurement=b"x" * 48), (403, "measurement"))
        check_evidence(partial(VENDOR.snp, tcb={"snp": SNP_TCB["snp"] - 1}), (403, "tcb"))
        check_evidence(Vendor().snp, (401, "chain"))
        check_evidence(VENDOR.snp, (403, "chain"), OTHER)
        check_evidence(VENDOR.snp, (404, "resource"), "default/key/none")

        # The host, which has seen an attestation pass, tries it again in each way.
        guest, host = Guest(keys), Guest(keys)
        seen = guest.attestation(VENDOR.snp)
        check(guest, seen, SECRET, logged="attested")
        check(guest, seen, (401, "nonce"))
        host.challenge()
        check(host, seen, (401, "nonce"))
        renewed = host.challenge() | {"tee-pubkey": guest.jwk}
        check(host, seen | {"runtime-data": renewed}, (401, "nonce"))
        # It puts its own key in place of the guest's. That uses up the challenge.
        honest = guest.attestation(VENDOR.snp)
        swapped = honest | {"runtime-data": honest["runtime-data"] | {"tee-pubkey": host.jwk}}
        check(guest, swapped, (401, "nonce"))
        check(guest, honest, (401, "nonce"))
        check(guest, None, (401, "session"))
        # A token stands for the cookie, and gets what only the guest's key opens.
        bearer = partial(host.call, f"resource/{MODEL}")
        assert kbs.decrypt(first.key, bearer(Authorization=f"Bearer {first.token}")[1]) == SECRET
        assert bearer(Authorization=f"Bearer {first.token[:-2]}")[0] == 401
        expected += [(MODEL, "attested"), (MODEL, "session")]

        old = Guest(keys, rsa.generate_private_key(65537, 2048))
        old.jwk["alg"] = "RSA1_5"
        check(old, old.attestation(VENDOR.snp), (401, "malformed"))
        for host_data, result in (INIT_DIGEST[:32], SECRET), (bytes(32), (403, "measurement")):
            attestation = guest.attestation(partial(VENDOR.snp, host_data=host_data))
            attestation["init-data"] = {"format": "toml", "body": INIT_DATA}
            check(guest, attestation, result, logged="attested" if result == SECRET else None)
        for request in (
            b"[",
            {"version": "0.1.1", "tee": "snp"},
            {"version": "0.4.0", "tee": "sample"},
        ):
            assert guest.call("auth", request)[0] == 401
        assert guest.call("attest", b"", **{"Content-Length": str(2**20 + 1)})[0] == 401
        assert guest.call("resource-policy", {})[0] == 404
        expected += [("", "malformed")] * 4

        [front] = children_of(keys.process.pid)
        status = Path(f"/proc/{front}/status").read_text()
        assert "Seccomp:\t2" in status and "Uid:\t0" not in status

    for form in (
        SECRET,
        SECRET.hex().encode(),
        base64.b64encode(SECRET)[:20],
        kbs.encode(SECRET).encode(),
    ):
        assert form not in wire + host.wire
    assert outcomes(agent) == expected
    events = agent.events("attestation")
    assert events[0]["recipient"] == kbs.thumbprint(first.key)
    assert (events[0]["tenant"], events[0]["purpose"]) == ("acme", "key_release")
    assert events[0]["test_root"] and events[0]["measurement"] == MEASUREMENT.hex()
    assert all("accept test roots" in event["unchecked"][-1] for event in events)
    (start,) = (event for event in agent.events("admin") if event["action"] == "serve_keys")
    assert hashlib.sha256(keys.config.read_bytes()).hexdigest() in start["detail"]
    assert f"{MODEL} accepts test roots" in start["detail"]


def test_our_client_gets_all_or_nothing_from_the_server_that_it_pins(agent, workspace):
    large = os.urandom(2**20)
    elsewhere = VENDOR.reference("snp", measurement=b"x" * 48)
    resources = {MODEL: (SECRET, SNP), "a/b/large": (large, SNP), OTHER: (b"other", elsewhere)}
    keys = KeyBroker(agent, resources)
    keys.settings["listen"] += ["127.0.0.1:18443", "[::]:18443"]
    keys.config.write_text(json.dumps(keys.settings))
    with keys:
        get = partial(client, agent, "get", *keys.client_options)
        refused = get(f"{MODEL}=model", f"{OTHER}=other")
        assert refused.status == 1 and "403: measurement" in refused.stderr
        assert "1111" not in refused.stderr and not list(workspace.iterdir())

        (agent.folder / "init.toml").write_text(INIT_DATA)
        launched = partial(VENDOR.snp, host_data=INIT_DIGEST[:32], product="Turin", version=5)
        wanted = f"{MODEL}=model", "a/b/large=large", "--init-data", agent.folder / "init.toml"
        get(*wanted, make=launched).check()
        assert (workspace / "model").read_bytes() == SECRET
        assert (workspace / "large").read_bytes() == large
        assert (workspace / "model").stat().st_mode & 0o777 == 0o600

        keys.file(MODEL).write_text("rotated")
        direct = "get", "--url", "https://127.0.0.1:18443/", "--ca", keys.ca, MODEL
        assert client(agent, *direct).check().stdout == "rotated"
        # It needs no other file to look up a name.
        root = agent.machine.make_folder()
        agent.machine.write(root / "etc/hosts", f"127.0.0.1 {NAME}\n")
        agent.machine.sh(f"cp {CLIENT} {keys.ca} .", root)
        alone = "get", "--url", f"https://{NAME}:18443", "--ca", "ca.pem", MODEL
        source = "--attester", "/none", "--platform", "snp"
        challenged = agent.machine.run("chroot", root, f"/{CLIENT.name}", *alone, *source)
        assert "cannot run /none" in challenged.stderr
        # Whoever could swap the file could have any of this host's.
        os.chown(keys.file(MODEL), 1000, 1000)
        assert "503: failure" in get(MODEL).stderr
        assert "belongs to user 1000" in agent.events("attestation")[-1]["rule"]
        keys.file(MODEL).unlink()
        assert "503: failure" in get(MODEL).stderr

        before = outcomes(agent)
        make_certificates(agent, agent.folder)
        for change in ("--ca", agent.folder / "ca.pem"), ("--url", "https://other.example.com"):
            assert "the pinned CA does not vouch" in get(MODEL, *change).stderr
        plain = get(MODEL, "--url", f"http://{NAME}")
        assert plain.status == 2 and "without TLS" in plain.stderr
    assert outcomes(agent) == before
    assert before[-1] == (MODEL, "failure")


def test_tdx_and_nitro(agent):
    registers = {"mrtd": MEASUREMENT, "rtmr1": b"1" * 48, "rtmr2": b"2" * 48}
    tdx = VENDOR.reference("tdx", **registers) | {"require_collateral": True}
    nitro = VENDOR.reference("nitro", pcr0=MEASUREMENT)
    quote = partial(VENDOR.tdx, rtmrs=(bytes(48), b"1" * 48, b"2" * 48), mrconfigid=INIT_DIGEST)
    files = [agent.folder / f"intel-{number}" for number in range(5)]
    for path, content in zip(files, VENDOR.tdx_collateral(), strict=True):
        path.write_bytes(content)
    resources = {MODEL: (b"for tdx", tdx), OTHER: (b"for nitro", nitro)}
    with KeyBroker(agent, resources, collateral=list(map(str, files))) as keys:
        guest, get = Guest(keys), partial(client, agent, "get", *keys.client_options)
        for body, result in (INIT_DATA, b"for tdx"), (INIT_DATA + " ", (403, "measurement")):
            init_data = {"init-data": {"format": "toml", "body": body}}
            assert guest.get(MODEL, guest.attestation(quote, "tdx") | init_data) == result
        assert guest.get(OTHER) == (403, "platform")
        assert guest.get(MODEL, guest.attestation(VENDOR.tdx, "tdx")) == (403, "measurement")
        assert guest.get(MODEL, guest.attestation(VENDOR.snp)) == (401, "platform")
        assert guest.get(OTHER, guest.attestation(VENDOR.nitro, "nitro")) == b"for nitro"
        debugged = guest.attestation(partial(VENDOR.nitro, debug=True), "nitro")
        assert guest.get(OTHER, debugged) == (403, "debug")
        assert get(MODEL, make=quote, platform="tdx").check().stdout == "for tdx"
        assert get(OTHER, make=VENDOR.nitro, platform="nitro").check().stdout == "for nitro"


def test_a_key_that_needs_a_gpu(agent):
    """NVIDIA's token comes with the guest, or from the broker's verifier for the GPU's reports."""
    key_sets, asked = [], agent.folder / "asked"

    def token(nonce):
        made = VENDOR.add_gpus(Evidence("snp", b""), nonce)
        key_sets[:] = made.collateral
        return made.gpu_token

    def report(nonce, **changes):
        made = VENDOR.snp(nonce, **changes)
        made.collateral += key_sets
        return made

    def with_token(nonce):
        return {"nvidia": {"token": token(nonce).decode()}}

    def with_reports(nonce):
        (agent.folder / "token").write_bytes(token(nonce))
        gpu = {"arch": "HOPPER", "uuid": "unknown", "evidence": nonce.hex(), "certificate": "YQ=="}
        return {"nvidia": {"device_evidence_list": [gpu, gpu | {"arch": "LS10"}]}}

    asked.touch()
    asked.chmod(0o666)
    verifier = ["/bin/sh", "-c", f"(id -u; cat) >{asked}; cat {agent.folder}/token"]
    needs_gpu = SNP | {"gpu": {"count": 1}}
    with KeyBroker(agent, {MODEL: (b"weights", needs_gpu)}, gpu_verifier=verifier) as keys:
        guest = Guest(keys)

        def get(devices, **changes):
            return guest.get(MODEL, guest.attestation(partial(report, **changes), devices=devices))

        assert get(None) == (403, "gpu")
        assert get(with_token) == b"weights"
        assert get(lambda _: with_token(b"another guest's nonce")) == (403, "gpu")
        gpu = "--gpu-attester", attester(agent, token)
        ours = client(agent, "get", *keys.client_options, *gpu, MODEL, make=report)
        assert ours.check().stdout == "weights"

        assert get(with_reports, debug=True) == (403, "debug") and not asked.read_text()
        assert get(with_reports) == b"weights"
        user, request = asked.read_text().splitlines()
        nonce = json.loads(request)["nonce"]
        assert user != "0" and json.loads(request) == {
            "nonce": nonce,
            "arch": "HOPPER",
            "evidence_list": [{"evidence": nonce, "certificate": "YQ=="}],
            "claims_version": "3.0",
        }
        (agent.folder / "token").write_bytes(token(b"stale"))
        assert guest.get(MODEL) == (403, "gpu")
        (agent.folder / "token").unlink()
        assert guest.get(MODEL) == (503, "failure")
    released = [event for event in agent.events("attestation") if event["reason"] == "attested"]
    assert [len(event["gpus"]) for event in released] == [1, 1, 1]


def test_a_real_guests_report_is_genuine_but_stale(agent):
    """Its signature holds only if every field of the JSON has gone back to its place."""
    sample = SOURCE.parent / "shared/data/attestation/trustee/evidence.json"
    if not sample.exists():
        pytest.skip("needs ../shared/data/attestation")
    primary = json.loads(sample.read_text())
    measurement = bytes(primary["attestation_report"]["measurement"]).hex()
    reference = {"platform": "snp", "measurements": {"measurement": measurement}}
    amd = str(sample.parents[1] / "go-sev-guest/ask_ark_genoa.pem")
    with KeyBroker(agent, {MODEL: (SECRET, reference)}, collateral=amd) as keys:
        guest = Guest(keys)
        evidence = {"primary_evidence": primary, "additional_evidence": ""}
        replayed = {"runtime-data": guest.challenge(), "tee-evidence": evidence}
        assert guest.get(MODEL, replayed) == (401, "nonce") and not keys.said
    (event,) = agent.events("attestation")
    assert "ARK-Genoa" in event["root"] and not event.get("test_root")
    assert event["measurement"] == measurement and "test roots" not in str(event["unchecked"])


def test_our_client_with_an_independent_server(agent):
    make_certificates(agent, agent.folder)
    stranger = kbs.bare_jwk(ec.generate_private_key(ec.SECP256R1()))
    made, heard = [], []

    def make(nonce):
        made.append(VENDOR.snp(nonce))
        return made[-1]

    def release(attestation, resource):
        heard.append(attestation["tee-evidence"])
        own = attestation["runtime-data"]["tee-pubkey"]
        return kbs.encrypt(own if resource == MODEL else stranger, b"theirs")

    with kbs.server(agent.folder, release) as port:
        options = "--url", f"https://127.0.0.1:{port}", "--ca", agent.folder / "ca.pem"
        reports = {"device_evidence_list": [{"arch": "HOPPER", "evidence": "", "certificate": ""}]}
        gpu = "--gpu-attester", attester(agent, lambda _: json.dumps(reports).encode())
        assert client(agent, "get", *options, *gpu, MODEL, make=make).check().stdout == "theirs"
        assert "encrypted to another key" in client(agent, "get", *options, OTHER).stderr
    primary = heard[0]["primary_evidence"]
    assert primary["attestation_report"] == kbs.snp_fields(made[0].report)
    assert primary["cert_chain"] == [{"cert_type": "VCEK", "data": list(made[0].collateral[0])}]
    assert json.loads(heard[0]["additional_evidence"]) == {"nvidia": reports}


def test_the_client_prints_evidence_for_a_nonce(agent):
    fixed = VENDOR.snp(b"\xab\xcd")
    make = {b"\xab\xcd": fixed}.get
    program = attester(agent, make)
    agent.machine.sh(f"{CLIENT} evidence --nonce ABcd --attester {program} >out", agent.folder)
    assert (agent.folder / "out").read_bytes() == fixed.packed()
    other = client(agent, "evidence", "--nonce", "abcd", make=make, platform="tdx")
    assert (other.status, other.stdout) == (1, "") and "of snp, not of tdx" in other.stderr
    for nonce in "", "abc", "zz", "00" * 65:
        assert client(agent, "evidence", "--nonce", nonce).status == 2


def test_challenges_and_sessions_expire_and_a_flood_is_counted(agent):
    with KeyBroker(agent, {MODEL: (SECRET, SNP)}, limits={"challenge": "1ms"}) as keys:
        guest = Guest(keys)
        assert guest.get(MODEL, guest.attestation(VENDOR.snp)) == (401, "nonce")
    limits = {"session": "1ms", "requests_per_minute": 3}
    with KeyBroker(agent, {MODEL: (SECRET, SNP)}, limits=limits) as keys:
        guest = Guest(keys)
        assert guest.get(MODEL, guest.attestation(VENDOR.snp)) == (401, "session")
        statuses = [guest.call("auth", {"version": "0.4.0", "tee": "snp"})[0] for _ in range(8)]
    counts = [event["rule"] for event in agent.events("attestation") if event["reason"] == "rate"]
    assert sum(int(text.split()[-1]) for text in counts) == statuses.count(429) > 0


def test_bad_requests_leave_the_broker_serving(agent):
    """A system call that its filter lacks would end the front."""
    post = b"POST /kbs/v0/attest HTTP/1.1\r\nHost: a\r\nConnection: close\r\n"
    requests = [
        b"\xffnonsense\r\n\r\n",
        b"GET /kbs/v0/resource/%ff/%00/..?a=b HTTP/1.0\r\nCookie: kbs-session-id\r\n\r\n",
        b"GET /kbs/v0/resource/\x1b[2J/b/c HTTP/1.0\r\nAuthorization: Bearer \xff\r\n\r\n",
        post + b"Cookie: " + b"a=b; " * 20000 + b"\r\n\r\n",
        post + b"Expect: 100-continue\r\nContent-Length: 1\r\n\r\n{",
        post + b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + bytes(2**21) + b"\r\n0\r\n\r\n",
    ]
    with KeyBroker(agent, {MODEL: (SECRET, SNP)}) as keys:
        guest = Guest(keys)
        with socket.socket(socket.AF_UNIX) as plain:
            plain.connect(str(keys.socket))
            plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with suppress(OSError):
                assert not plain.recv(99).startswith(b"HTTP")
        for request, version in zip(requests, cycle(("TLSv1_2", "TLSv1_3")), strict=False):
            guest.context.maximum_version = ssl.TLSVersion[version]
            guest.connect()
            with guest.connection.sock as line, suppress(OSError):
                line.sendall(request)
                while answer := line.recv(4096):
                    assert b" 200 " not in answer
        guest.challenge()
        assert guest.get(MODEL, b"[" * 2**19) == (401, "malformed")
        assert guest.get(MODEL, guest.attestation(VENDOR.snp)) == SECRET
    assert {resource for resource, _ in outcomes(agent)} == {"", MODEL}


def test_only_the_pinned_guest_can_put_much_into_the_log(agent):
    def padded(nonce, **changes):
        made = VENDOR.snp(nonce, **changes)
        made.collateral.append(VENDOR.root.pem + b"#" * 2**16)
        return made

    with KeyBroker(agent, {MODEL: (SECRET, SNP)}) as keys:
        get = partial(client, agent, "get", *keys.client_options, f"{MODEL}=model")
        assert "401: nonce" in get(make=lambda _: padded(b"an old nonce")).stderr
        assert "403: measurement" in get(make=partial(padded, measurement=b"x" * 48)).stderr
        assert "403: debug" in get(make=partial(VENDOR.snp, debug=True)).stderr
        get(make=padded).check()
    stale, other, small, released = (e.get("record", "") for e in agent.events("attestation"))
    assert (stale, other) == ("", "") and 0 < len(small) < 2**15 < len(released)


def test_no_log_no_key(agent):
    with KeyBroker(agent, {MODEL: (SECRET, SNP)}) as keys:
        guest = Guest(keys)
        assert guest.get(MODEL, guest.attestation(VENDOR.snp)) == SECRET
        # The record is signed by the time the key arrives: the agent gets no chance afterwards.
        pid = agent_pid(agent)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not Path(f"/proc/{pid}/fd/0").exists(), "the agent to end")
        assert [event["type"] for event in agent.events()][-2:] == ["attestation", "checkpoint"]

        log = agent.state_dir / "log"
        agent.machine.sh(f"mount --bind -o ro {log} {log}")
        try:
            assert guest.get(MODEL) == (503, "log")
        finally:
            agent.machine.sh(f"umount {log}")
        assert guest.get(MODEL) == SECRET
    assert "cannot write to the log" in keys.complaints
    assert outcomes(agent) == [(MODEL, "attested")] * 2


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def test_a_configuration_is_checked_like_its_schema(agent):
    keys = KeyBroker(agent, {MODEL: (SECRET, SNP)})
    files = {path.as_uri(): path for path in (SOURCE / "schemas").glob("*.schema.json")}
    store = {uri: json.loads(path.read_text()) for uri, path in files.items()}
    uri = (SOURCE / "schemas/keys.schema.json").as_uri()
    resolver = jsonschema.RefResolver(uri, store[uri], store)
    validator = jsonschema.Draft7Validator(store[uri], resolver)
    good, (resource,) = keys.settings, keys.settings["resources"]

    def check(settings, command="check"):
        keys.config.write_text(json.dumps(settings, indent=1))
        return agent.cli("keys", command, "--config", keys.config)

    def changed(**fields):
        return good | {"resources": [resource | fields]}

    validator.validate(good)
    assert check(good).check().stdout == f"{MODEL}: to snp\n"
    firmware_only = VENDOR.reference("tdx", mrtd=MEASUREMENT)
    for settings, words in [
        (changed(reference=without(SNP, "measurements")), "'measurement' is not pinned"),
        (changed(reference=firmware_only), "'rtmr1' is not pinned"),
        (changed(reference={}), "needs a 'platform'"),
        (changed(name="default/../model"), "is not REPOSITORY/TYPE/TAG"),
        (good | {"version": 2}, "version"),
        (good | {"listen": ["localhost:443"]}, "is not IPV4:PORT"),
        (good | {"resources": []}, "takes 1 to 64"),
        (good | {"limits": {"requests_per_minute": 0}}, "give 1 to"),
        (without(good, "version"), "'version' is missing"),
        (without(good, "tls"), "'tls' is missing"),
    ]:
        result = check(settings)
        assert result.status == 2 and words in result.stderr, result
        assert result.stderr.startswith(f"{keys.config}:") and not validator.is_valid(settings)
    assert "already" in check(good | {"resources": [resource] * 2}).stderr
    assert "chmod o=" in check(changed(file="ca.pem")).stderr
    assert "tls.key: a certificate or CRL is not" in check(good | {"collateral": "tls.key"}).stderr
    (keys.folder / "many.pem").write_bytes(keys.ca.read_bytes() * 64 + b"#" * 2**19)
    check(good | {"collateral": ["many.pem"]}).check()
    assert "ca.pem: the limit is 64" in check(good | {"collateral": ["many.pem", "ca.pem"]}).stderr
    (anyones := keys.folder / "anyones").mkdir()
    anyones.chmod(0o777)
    (anyones / "key").symlink_to(keys.file(MODEL))
    assert f"anyone can write to {anyones}" in check(changed(file="anyones/key")).stderr
    mismatched = check(good | {"tls": {"certificate": "ca.pem", "key": "tls.key"}}, "serve")
    assert mismatched.status == 1 and "cannot serve TLS" in mismatched.stderr
    keys.config.chmod(0o666)
    assert check(good, "serve").status == 2
