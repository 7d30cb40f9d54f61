# SPDX-License-Identifier: Apache-2.0
"""The client of the API server, against a stand-in. test_helm.py has the real one."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from kube_client import TOOL, Client, check_facts, check_reports, pairs
from processes import children_of
from rig.kubernetes import TENANT, cluster_certificate, make
from rig.kubernetes.stand_in import StandIn
from rig.machine import wait_for


@pytest.fixture
def client(machine):
    with closing(StandIn(machine)) as server:
        yield Client(machine, server, server.token, {"team": "blue", TENANT: "acme"})


def test_a_pod_is_described_and_removed_by_its_uid(client):
    check_facts(client)
    client.server.faults = [(403, b"{}")]
    assert "status 403" in client.report("warn", "not taken").stderr
    check_reports(client)

    client.server.faults = [(403, b"{}")]
    client.report("remove", "not taken, and still removed").check()
    assert client.server.calls[-1] == "DELETE /api/v1/namespaces/asked/pods/pod"


def test_the_token_goes_only_to_the_clusters_own_server(client, machine):
    client.configure(ca_file=str(cluster_certificate(machine)[0]))
    assert "certificate" in client.ask()[1]
    with closing(StandIn(machine, "DNS:other.example.com")) as other:
        client.configure(ca_file=str(other.ca), server=f"https://127.0.0.1:{other.port}")
        assert "subject name" in client.ask()[1]
        assert other.calls == []
    client.configure()
    assert "cannot be the name" in client.ask(namespace="../nodes")[1]
    assert client.server.calls == []

    client.server.faults = [(302, b"")]
    assert "status 302" in client.ask()[1]
    assert len(client.server.calls) == 1


def test_a_bad_answer_is_no_fact(client):
    space = json.dumps(make("Namespace", "asked", labels={TENANT: 1})).encode()
    for faults, why in (
        ([(200, b"<html>")], "not JSON"),
        ([(200, b"[" * 100_000)], "not JSON"),
        ([(200, b" " * (5 << 20))], "over 4 MiB"),
        ([(200, space.replace(b"asked", b"other"))], "not the Namespace asked"),
        ([(200, space)], "'labels' has the wrong type"),
        ([(503, b'{"message": "busy\\u001b"}')] * 3, "busy\\x1b"),
    ):
        client.server.faults = faults
        facts, complaint = client.ask()
        assert (why in complaint, facts.get("namespace_known", False)) == (True, False), complaint
    client.server.faults = [(429, b"")]
    assert client.ask()[1] == ""


def test_a_silent_server_is_waited_for_without_privilege_and_not_for_ever(client):
    client.server.faults = [None]
    with subprocess.Popen(
        [TOOL, "asked", "pod", "a"], env=client.env, text=True, stdout=-1
    ) as tool:
        wait_for(lambda: client.server.calls, "the call")
        [child] = children_of(tool.pid)
        status = Path(f"/proc/{child}/status").read_text()
        tool.kill()
    assert "Seccomp:\t2" in status
    assert "CapEff:\t0000000000000000" in status
    assert f"Uid:\t{0x71000000 + int(child)}\t" in status

    client.server.faults = [None]
    client.configure(timeout="200ms")
    complaint = client.ask()[1].lower()
    assert "time" in complaint or "no answer" in complaint


def test_the_cache_stands_in_only_while_it_is_sound(client):
    def known():
        facts, complaint = client.ask()
        assert "status 401" in complaint
        return pairs(facts.get("namespace_labels", []))

    entry = client.folder / "namespaces/asked"
    assert client.ask()[1] == ""
    client.server.token = "second"
    assert known() == {"team": "blue", TENANT: "acme"}

    whole = entry.read_bytes()
    for damaged in whole[:-1], whole.replace(b"acme", b"ACME"), b"":
        entry.write_bytes(damaged)
        assert known() == {}
    entry.write_bytes(whole)
    client.configure(cache_for="1ms")
    assert known() == {}

    client.token.write_text("second")
    assert client.ask()[1] == ""
