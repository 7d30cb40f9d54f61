# SPDX-License-Identifier: Apache-2.0
"""A sandbox with a broker: what it is given, what it is not, and the broker's life beside it."""

import os
import re
import signal
import ssl
from pathlib import Path

import pytest

import oci
from background import agent_pid, wait_until_ended
from custody import HOST, call, keys_seen, new_value, policy, rule, shell, write_secret
from machines import MEMORY, TCG
from processes import descendants
from questions import question
from rig.agent import FAILED, KILLED, held_by
from rig.internet import GREETING
from rig.machine import wait_for
from searches import find_in_files, find_in_memory

BUNDLES = "/etc/ssl/certs/ca-certificates.crt", "$SSL_CERT_FILE"
URL = f"https://{HOST}/"
OTHER = "other.example.com"
JAVA = f"""class Get {{ public static void main(String[] none) throws Exception {{
    var url = java.net.URI.create("{URL}").toURL();
    var request = (java.net.HttpURLConnection) url.openConnection();
    request.setRequestProperty("x-api-key", System.getenv("API_KEY"));
    System.out.print(request.getResponseCode());
}} }}"""


@pytest.fixture
def secret(agent):
    value = new_value()
    write_secret(agent.folder / "key", value)
    return value


@pytest.fixture
def own_rule(agent, secret, internet):
    return lambda **terms: rule(agent.folder / "key", ca_file=agent.workspace / "ca.pem", **terms)


def uses(agent, kind):
    return [event for event in agent.events("credential") if event["kind"] == kind]


def apply(agent, box, text):
    return agent.apply(text, sandbox=box.info["sandbox"])


@pytest.mark.case("broker", "The brokered secret, in the sandbox's variables, files and memory")
def test_the_origin_gets_the_secret_and_nothing_else_has_it(
    agent, runtime, origin, secret, own_rule
):
    """`control` is passed in the ordinary way, so each search has to find it."""
    control = new_value()
    origin.handlers["/echo"] = lambda request: request.reply(200, f"<{secret}>".encode())
    text = policy(own_rule(), env={"pass": ["API_KEY", "PASSED"]})
    outside = {**agent.env, "API_KEY": "the-callers-own", "PASSED": control}

    with shell(agent, text, env=outside) as box:
        assert box('echo "${API_KEY%%_*} $PASSED"') == f"ccap1 {control}"
        assert box('test "$API_KEY" = "$CORPOCLAW_TOKEN" && echo same') == "same"
        echoed = box(f'curl -sS -H "x-api-key: $API_KEY" {URL}echo | tee reply')
        assert keys_seen(origin) == [secret]
        assert re.fullmatch("<.+>", echoed) and secret not in echoed
        # Only the resolver is forked after this, and it must not inherit the secret.
        apply(
            agent, box, policy(own_rule(rate="99/s"), env={"pass": ["API_KEY", "PASSED"]})
        ).check()

        box(f"echo $PASSED >/tmp/kept; /bin/true {control}; sync /tmp/kept")
        places = "/.corpoclaw/*.pem /etc/hosts /tmp ~ . /proc/self/environ /proc/1/cmdline"
        visible = box(f"find {places} -type f -exec cat {{}} + 2>&- | tr -cd '[:alnum:]'; env")
        assert (control in visible, secret in visible) == (True, False)
        assert box(f"cat {agent.folder}/key 2>&- || echo absent") == "absent"

        broker = box.broker()
        others = {*descendants(box.supervisor), agent_pid(agent), box.run.pid} - {broker}
        found = {pid: find_in_memory(pid, secret, control) for pid in others}
        assert [pid for pid in others if found[pid][secret]] == []
        inside = [
            pid for pid in descendants(box.supervisor) if pid in found and found[pid][control]
        ]
        programs = {os.path.basename(os.readlink(f"/proc/{pid}/exe")) for pid in inside}
        assert programs & {"runc": {"dash"}, "qemu": {"qemu-system-x86_64"}}.get(runtime, programs)
        assert find_in_memory(broker, secret)[secret]
        # The supervisor has it only in pages that are wiped at a fork and left out of a core dump.
        held = find_in_memory(box.supervisor, secret)[secret]
        assert held and all({"wf", "dd"} <= set(flags) for flags in held)

        stored = find_in_files(agent.state_dir, secret, control)
        assert stored[control] and not stored[secret]
        assert box.end()[0] == 0

    agent.stop()
    logged = find_in_files(agent.state_dir / "log", secret, control)
    assert logged[control] and not logged[secret]
    [start], [request] = agent.events("start"), agent.events("request")
    assert {"egress.broker": "tc+broker"}.items() <= held_by(start).items()
    assert (request["verdict"], request["status"], request["redacted"]) == ("allow", 200, True)
    [revoked] = (use for use in uses(agent, "token") if use["action"] == "revoke")
    assert revoked["subject"] == request["token_id"]
    assert [use["action"] for use in uses(agent, "secret")] == ["load"]


def test_clients_trust_the_broker_with_no_settings(agent, origin, secret, own_rule):
    header = "{'x-api-key': os.environ['API_KEY']}"
    clients = [
        f'env -i curl -sS -H "x-api-key: $API_KEY" {URL}',
        f"""python3 -c "import os, urllib.request as u
print(u.urlopen(u.Request('{URL}', headers={header})).read().decode(), end='')" """,
        f"""node -e "require('https').get('{URL}',
            {{headers: {{'x-api-key': process.env.API_KEY}}}},
            reply => reply.pipe(process.stdout))" """,
    ]
    public = Path(BUNDLES[0]).read_text()

    with shell(agent, policy(own_rule())) as box:
        for client in clients:
            assert box(client) == GREETING.strip(), client
        box(f"echo '{JAVA}' >Get.java")
        assert box("java -XX:TieredStopAtLevel=1 Get.java 2>&1") == "200"
        box(f'git -c http.extraHeader="x-api-key: $API_KEY" ls-remote {URL}r 2>&-')
        authority = box("cat $NODE_EXTRA_CA_CERTS")
        for bundle in BUNDLES:
            assert box(f"cat {bundle}") == f"{public}\n{authority}"
            assert box(f"(echo >>{bundle}) 2>&- || echo refused") == "refused"

    assert len(origin.received) > len(clients) + 1 and set(keys_seen(origin)) == {secret}
    assert Path(BUNDLES[0]).read_text() == public
    assert agent.run("", "sh", "-c", "ls /.corpoclaw; echo $SSL_CERT_FILE").stdout == "\n"


def test_an_image_keeps_its_roots_and_has_no_say_in_ours(agent, own_rule):
    (bait := agent.folder / "bait").mkdir()
    busybox = oci.entry("bin/sh", Path("/bin/busybox").read_bytes(), mode=0o755)
    extracted = "/etc/pki/extracted.pem"
    with_roots = [
        oci.entry(extracted[1:], "the image's roots\n"),
        oci.symlink("etc/pki/tls/certs/ca-bundle.crt", extracted),
        oci.symlink("etc/ssl/cert.pem", extracted),
        oci.symlink(".corpoclaw", str(bait)),
    ]
    for entries, bundle, roots in (
        (with_roots, "/etc/ssl/cert.pem", "the image's roots\n"),
        ([], BUNDLES[0], Path(BUNDLES[0]).read_text()),
    ):
        layout = oci.Layout(agent.folder / f"image-{len(entries)}")
        layout.tag(layout.manifest(oci.tar(busybox, *entries), compression=""))
        script = f"for f in {bundle} $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS; do cat $f; echo @; done"
        result = agent.run(
            policy(own_rule()), "/bin/sh", "-c", script, options=["--image", layout.path]
        )
        system, named, authority, _ = result.check().stdout.split("@\n")
        assert system == named == f"{roots}\n{authority}"
        ssl.create_default_context(cadata=authority)
    assert list(bait.iterdir()) == []


def test_a_pooled_qemu_guest_with_a_root_disk_trusts_its_own_broker(agent, own_rule, disk_template):
    options = disk_template.install(agent)
    agent.start("spare_slots: 0\npool: {memory: 8GiB}")
    agent.cli("pool", "set", "disk", "--size", "1", "--wait").check()
    script = f"cmp {' '.join(BUNDLES)} && tail -n 3 {BUNDLES[0]} && tail -n 3 $NODE_EXTRA_CA_CERTS"

    lines = (
        agent.run(policy(own_rule()), "sh", "-c", script, options=options)
        .check()
        .stdout.split("\n")
    )
    assert lines[:3] == lines[3:6] and "END CERTIFICATE" in lines[2]
    assert agent.events("start")[-1]["boot"] == "pool"


def test_the_broker_is_confined_outlives_the_agent_and_its_death_ends_the_run(
    agent, machine, origin, secret, own_rule
):
    with shell(agent, policy(own_rule())) as box:
        broker = box.broker()
        status = Path(f"/proc/{broker}/status").read_text()
        assert f"Uid:\t{0x71000000 + box.supervisor}\t" in status and "Seccomp:\t2" in status
        assert re.search(r"Max data size +536870912 ", Path(f"/proc/{broker}/limits").read_text())

        machine.signal(pid := agent_pid(agent), signal.SIGKILL)
        wait_until_ended(pid)
        # A reply leaves before its report, so only the first is sure to have been reported.
        assert box(f"{call('/first')}; {call()}") == "200200" and keys_seen(origin) == [secret] * 2

        machine.signal(broker, signal.SIGKILL)
        assert box.run.wait(60) == FAILED
        assert "broker has died" in box.run.stderr.read()

    agent.start()
    [stop] = wait_for(lambda: agent.events("stop"), "the supervisor's spool")
    assert (stop["reason"], agent.events("request")[0]["path"]) == ("error", "/first")
    assert "broker_lost" in agent.actions("agent")


def test_a_kill_cuts_a_request_and_logs_it(agent, origin, own_rule):
    origin.handlers["/slow"] = lambda request: request.stream.read(1)
    with shell(agent, policy(own_rule())) as box:
        broker = box.broker()
        box(f"{call('/slow')} &")
        wait_for(lambda: origin.received, "the request")
        agent.cli("kill", box.info["sandbox"]).check()
        assert box.run.wait(60) == KILLED

    assert not Path(f"/proc/{broker}").exists()
    assert [request["path"] for request in agent.events("request")] == ["/slow"]
    [revoked] = (use for use in uses(agent, "token") if use["action"] == "revoke")
    assert revoked["actor"].startswith("root (uid 0")


@pytest.mark.parametrize("answer", [[], ["--deny"]], ids=["approved", "refused"])
def test_a_freeze_stops_the_broker_too(agent, origin, own_rule, answer):
    text = policy(own_rule(), detect={"honeytokens": {"env": ["BAIT"], "response": "freeze"}})
    with shell(agent, text) as box:
        state = Path(f"/proc/{box.broker()}/status")
        print(f"echo x-bait: $BAIT | {call()} -H @-", file=box.run.stdin, flush=True)
        asked = question(agent)
        wait_for(lambda: "State:\tT" in state.read_text(), "the broker to stop")
        print(f"{call('/later')}; exit", file=box.run.stdin, flush=True)
        agent.cli("approve", asked["approval_id"], *answer).check()
        assert box.run.wait(60) == (KILLED if answer else 0)

    assert HOST in agent.events("detection")[0]["explanation"]
    assert [request.path for request in origin.received] == ([] if answer else ["/later"])


def test_a_new_policy_reaches_the_broker_or_is_refused_with_the_reason(
    agent, origin, secret, own_rule
):
    second = new_value()
    moved = rule(write_secret(agent.folder / "second", second), ca_file=agent.workspace / "ca.pem")
    with shell(agent, policy(own_rule(requests=["GET /a"]))) as box:
        assert box(f"{call('/a')}; {call('/b')}") == "200403"
        applied = apply(agent, box, policy(own_rule(requests=["GET /b"]))).check().stdout
        assert "requests: [GET /a]" in applied and "requests: [GET /b]" in applied
        assert box(f"{call('/a')}; {call('/b')}") == "403200"

        for complaint, wanted in {
            f"{OTHER} is not one": own_rule(name=OTHER),
            "cannot be given the variable NEW": own_rule(env="NEW"),
            "No such file": rule(agent.folder / "missing"),
            "no certificate": rule(agent.folder / "key", ca_file=agent.folder / "second"),
            "could read": rule(write_secret(agent.workspace / "plain", new_value())),
            "no secret 'nameless'": rule("nameless"),
        }.items():
            refused = apply(agent, box, policy(wanted))
            assert refused.status and complaint in refused.stderr, refused
        assert box(call("/b")) == "200"

        apply(agent, box, policy(moved)).check()
        assert box(call("/c")) == "200"
        assert not find_in_memory(box.supervisor, secret)[secret][1:], "only the redactor's copy"
        apply(agent, box, policy()).check()
        assert box(call("/d")) == "000"
        assert box.end()[0] == 0
    assert keys_seen(origin) == [secret, secret, secret, second]

    with shell(agent, policy()) as box:
        assert "started without one" in apply(agent, box, policy(own_rule())).stderr


def test_a_warm_up_gets_no_broker(agent, own_rule, template_store):
    template_store.share_kernel(agent)
    options = [*TCG, "--memory", MEMORY, "--policy", agent.policy_file(policy(own_rule()))]
    refused = agent.cli("template", "build", "t", *options)
    assert refused.status and "which a template's warm-up cannot have" in refused.stderr


def test_a_workload_cannot_choose_who_signs_the_next_runs_upstream(agent, own_rule):
    roots = (agent.workspace / "ca.pem").read_text()

    agent.run(policy(own_rule()), "sh", "-c", "echo mine | tee -a ca.pem notes").check()

    assert (agent.workspace / "notes").read_text() == "mine\n"
    assert (agent.workspace / "ca.pem").read_text() == roots
    assert agent.events("stop")[0]["workspace"]["held_paths"] == ["ca.pem"]
