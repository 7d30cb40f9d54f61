# SPDX-License-Identifier: Apache-2.0
"""Sandboxes' SVIDs, as go-spiffe sees them."""

import base64
import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from background import agent_pid, converse, finish, listed, process, sandbox, wait_until_ended
from rig import SOAK, SOURCE
from rig.agent import FAILED
from rig.internet import NAMESPACE, ORIGIN
from rig.lone_broker import API
from rig.machine import wait_for
from rig.spire import DER, DOMAIN, Holder, StandIn, start_spire

GO_SPIFFE = Path(os.environ.get("CORPOCLAW_GO_SPIFFE", SOURCE / ".cache/go/spiffe"))
PORT = 9443
FETCH = f"curl -s https://{API}:{PORT}/"
ON_EACH_LINE = f"while read line; do echo $({FETCH}); done"


def policy(agent, svid="true"):
    terms = f"svid: {svid}, ca_file: {agent.workspace}/ca.pem"
    return f"egress: {{allow: [{{name: {API}, ports: [{PORT}], broker: {{{terms}}}}}]}}\n"


def save(agent, name, content):
    path = agent.folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(0o600)
    return path


def bundle_file(agent):
    return save(agent, "bundle.pem", agent.cli("identity", "bundle").check().stdout)


def shown(agent, box):
    return agent.cli_json("identity", "show", box)


def verify(agent, chain, bundle, domain=DOMAIN):
    return agent.machine.run(GO_SPIFFE, "verify", domain, bundle, stdin=chain)


@contextmanager
def upstream(agent, world, bundle, domain=DOMAIN):
    """It answers with its client's SPIFFE ID and serial number."""
    argv = ["nsenter", f"--net={NAMESPACE}", GO_SPIFFE, "serve", domain, bundle]
    with process(agent, [*argv, f"{ORIGIN}:{PORT}", world.certificate_file, world.key_file]) as it:
        assert it.stdout.readline() == "listening\n", it.stderr.read()
        yield it


def svid_events(agent, action):
    events = agent.events("credential")
    return [event for event in events if (event["kind"], event["action"]) == ("svid", action)]


def check_jwks(agent, *roots):
    text = agent.cli("identity", "bundle", "--json").check().stdout
    keys = json.loads(text)["keys"]
    assert [base64.b64decode(*key["x5c"]) for key in keys] == [it.public_bytes(DER) for it in roots]
    for key, root in zip(keys, roots, strict=True):
        numbers = root.public_key().public_numbers()
        for name in "ne" if key["kty"] == "RSA" else "xy":
            raw = base64.urlsafe_b64decode(key[name] + "==")
            assert int.from_bytes(raw) == getattr(numbers, name)
        assert key["use"] == "x509-svid" and "kid" not in key
    # go-spiffe's own reader, where it was built with a Go that is new enough.
    complaint = verify(agent, roots[0].public_bytes(DER), save(agent, "bundle.json", text)).stderr
    assert "empty certificates chain" in complaint or "Go 1.21" in complaint


@pytest.mark.case("broker", "A sandbox's SVID, shown to an upstream of another trust domain")
def test_an_upstream_knows_the_sandbox_by_its_svid(agent, internet):
    agent.start(f"identity: {{trust_domain: {DOMAIN}}}")
    names = ["--tenant", "pay_1", "--task", "fix ../é"]
    agent.run(policy(agent, "false"), "true", options=names).check()
    assert not (agent.state_dir / "identity").exists()
    bundle = bundle_file(agent)

    with upstream(agent, internet, bundle):
        script = (
            f"{FETCH}; env; cat /.corpoclaw/*.pem /proc/[0-9]*/environ; grep -r PRIVATE /run /tmp"
        )
        first, rest = agent.run(policy(agent), "sh", "-c", script, options=names).stdout.split(
            "\n", 1
        )
        assert agent.run(policy(agent, "false"), *FETCH.split(), "-f").status == 22
    with upstream(agent, internet, bundle, "example.net") as stranger:
        assert agent.run(policy(agent), *FETCH.split(), "-f").status == 22
        assert f'no X.509 bundle found for trust domain: "{DOMAIN}"' in stranger.stderr.readline()

    lazy, start = agent.events("start")[:2]
    path = "tenant/pay_5F1/task/fix_20.._2F_C3_A9/sandbox"
    for event in lazy, start:
        assert event["spiffe_id"] == f"spiffe://{DOMAIN}/{path}/{event['sandbox']}"
    issued = svid_events(agent, "issue")[0]
    assert first.split() == [start["spiffe_id"], issued["detail"].removeprefix("serial ")]
    assert "CERTIFICATE" in rest and "PRIVATE KEY" not in rest


def test_the_supervisor_rotates_it_while_the_agent_is_down(agent, internet):
    agent.start(f"identity: {{trust_domain: {DOMAIN}, svid_lifetime: 4s}}")
    bundle = bundle_file(agent)
    with upstream(agent, internet, bundle), sandbox(agent, policy(agent), ON_EACH_LINE) as run:
        first = shown(agent, listed(agent)[0]["sandbox"])
        assert verify(agent, first["chain"], bundle).check().stdout.strip() == first["spiffe_id"]
        os.kill(pid := agent_pid(agent), signal.SIGKILL)
        wait_until_ended(pid)

        wait_for(
            lambda: "expired" in verify(agent, first["chain"], bundle).stderr, "its end", pause=0.5
        )
        name, serial = converse(run, "go\nnow").split()
        leaf = x509.load_pem_x509_certificate(first["chain"].encode())
        assert name == first["spiffe_id"] and int(serial, 16) != leaf.serial_number
        agent.start()
        finish(run)
    assert f"serial {serial}" in [event["detail"] for event in svid_events(agent, "issue")]


def test_any_sandbox_has_one_that_follows_the_specification(agent):
    with sandbox(agent) as run:
        box = listed(agent)[0]["sandbox"]
        svid, text = shown(agent, box[:6]), agent.cli("identity", "show", box).check().stdout
        finish(run)
    bundle = bundle_file(agent)
    leaf, root = map(x509.load_pem_x509_certificate, (text.encode(), bundle.read_bytes()))

    assert svid["spiffe_id"] == f"spiffe://corpoclaw.internal/tenant/root/task/{box}/sandbox/{box}"
    assert text.endswith(svid["chain"]) and text.count("BEGIN") == 1
    verify(agent, text, bundle, "corpoclaw.internal").check()
    other = save(agent, "other.pem", Holder("spiffe://corpoclaw.internal").pem)
    assert "unknown authority" in verify(agent, text, other, "corpoclaw.internal").stderr
    for certificate, uri in (leaf, svid["spiffe_id"]), (root, "spiffe://corpoclaw.internal"):
        extension = certificate.extensions.get_extension_for_class
        usage, signs = extension(x509.KeyUsage), certificate is root
        assert [name.value for name in extension(x509.SubjectAlternativeName).value] == [uri]
        assert extension(x509.BasicConstraints).value.ca == signs == usage.value.key_cert_sign
        assert usage.critical and usage.value.digital_signature != signs
    purposes = leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert set(purposes) == {x509.OID_SERVER_AUTH, x509.OID_CLIENT_AUTH}
    assert (leaf.not_valid_after - leaf.not_valid_before).total_seconds() == 3660
    check_jwks(agent, root)
    assert "running" in agent.cli("identity", "show", box).stderr


def test_an_intermediate_from_files(agent, internet):
    uri = f"spiffe://{DOMAIN}"
    root = Holder(uri, key=rsa.generate_private_key(65537, 2048))
    spare = Holder(uri, key=ec.generate_private_key(ec.SECP384R1()))
    middle = Holder(uri, root)
    good = Holder(uri, middle, seconds=600)

    def install(signer, key=None):
        chain = b"\xef\xbb\xbf" + (signer.pem + middle.pem + root.pem).replace(b"\n", b"\r\n")
        return save(agent, "chain.pem", chain), save(agent, "key.pem", (key or signer).key_bytes())

    (chain, key), roots = install(good), save(agent, "roots.pem", root.pem + spare.pem)
    files = f"{{chain: {chain}, key: {key}, bundle: {roots}}}"
    agent.start(f"identity: {{trust_domain: {DOMAIN}, intermediate: {files}}}")
    with upstream(agent, internet, save(agent, "root.pem", root.pem)):
        assert agent.run(policy(agent), *FETCH.split()).stdout.startswith(f"{uri}/tenant/")
    assert int(svid_events(agent, "issue")[0]["expires_ns"]) / 1e9 <= time.time() + 600
    check_jwks(agent, root.certificate, spare.certificate)

    key.chmod(0o644)
    refused = agent.run(policy(agent), "true")
    assert refused.status == FAILED and "chmod 600" in refused.stderr
    with sandbox(agent):
        box = listed(agent)[0]["sandbox"]
        for cause, *wrong in (
            ("is not that of its first certificate", good, middle),
            ("is for spiffe://example.net", Holder("spiffe://example.net", middle)),
            ("may not sign", Holder(uri, middle, ca=False)),
            ("does not lead to its bundle", Holder(uri, Holder(uri))),
            ("no certificate that is valid now", Holder(uri, middle, seconds=-1)),
        ):
            install(*wrong)
            assert cause in agent.cli("identity", "show", box).stderr


def with_spire(agent, spire, more=""):
    where = f"{{server: '{spire.address}', socket: {spire.socket}}}"
    agent.start(f"identity: {{trust_domain: {DOMAIN}, spire: {where}{more}}}")


def test_as_a_downstream_ca_of_spire(agent, machine, internet, request):
    spire = start_spire(machine.make_folder())
    request.addfinalizer(spire.stop)
    with_spire(agent, spire, ", svid_lifetime: 2s")
    refused = agent.run(policy(agent), "true")
    assert refused.status == FAILED and "authorization denied" in refused.stderr

    spire.make_downstream()
    roots = save(agent, "roots.pem", spire.bundle())
    wait_for(lambda: agent.cli("identity", "bundle").stdout == roots.read_text(), "the entry")
    with upstream(agent, internet, roots), sandbox(agent, policy(agent), ON_EACH_LINE) as run:
        box = listed(agent)[0]["sandbox"]

        def intermediate():
            return shown(agent, box)["chain"].split("BEGIN")[2]

        def is_known():
            return converse(run, "now").split()[0].endswith(f"/sandbox/{box}")

        first = intermediate()
        print("go", file=run.stdin)
        wait_for(is_known, "an answer")
        if SOAK:  # some thirty seconds of waiting
            wait_for(lambda: intermediate() != first, "the next intermediate", pause=0.5)
            wait_for(is_known, "an answer")
            spire.stop()
            wait_for(lambda: svid_events(agent, "fail"), "the trouble to be logged", pause=0.5)
            wait_for(lambda: not is_known(), "the last SVID to expire", pause=0.5)
        finish(run)


def test_another_workload_of_the_trust_domain_cannot_pose_as_spire(agent, machine, request):
    impostor = StandIn(machine.make_folder(), f"spiffe://{DOMAIN}/web")
    request.addfinalizer(impostor.stop)
    impostor.make_downstream()
    with_spire(agent, impostor)

    assert f"it is spiffe://{DOMAIN}/web, not" in agent.cli("identity", "bundle").stderr
    impostor.stop()
    assert "cannot connect" in agent.cli("identity", "bundle").stderr
    agent.run("", "true").check()
