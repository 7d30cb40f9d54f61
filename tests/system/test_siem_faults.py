# SPDX-License-Identifier: Apache-2.0
"""The SIEM sinks against destinations that are slow, down, mistaken or not who they should be."""

import json
import socket
import ssl
import struct
from contextlib import ExitStack
from itertools import pairwise

import pytest

from rig.agent import KILLED
from rig.egress_cases import send
from rig.errands import free_port
from rig.internet import ECHO
from rig.machine import wait_for
from shipping import fill_log
from siem import TOKEN, Credentials, configuration, probe, real, server_process, ship_and_stop
from siem.stand_ins import Bulk, Otlp, PagerDuty, Reply, Slack, Splunk

RECORDS = 60
ONE_EVENT = "src/module-6/"  # of those that fill-log makes
SIEMS, WEBHOOKS = (Splunk, Bulk, Otlp), (PagerDuty, Slack)


@pytest.fixture(scope="module")
def credentials(machine):
    return Credentials(machine.make_folder())


@pytest.fixture
def serve(agent, credentials):
    """Gives stand-ins that outlast the agent, whose log has some records already."""
    fill_log(agent, RECORDS, "--node", "node-1")
    with ExitStack() as stack:
        yield lambda kind, *more: stack.enter_context(kind(credentials, *more))
        agent.stop()


@pytest.fixture
def rsyslog(machine, credentials):
    return real.Rsyslog(machine.make_folder(), credentials)


def start(agent, servers):
    """Each sink is named after its stand-in."""
    agent.start(configuration(**{name_of(server): server.sink() for server in servers}))


def name_of(server):
    return type(server).__name__.lower()


def kill_a_sandbox(agent):
    assert agent.run("", "sh", "-c", send(ECHO, 9000)).status == KILLED


def ids(agent):
    return [event["id"] for event in agent.events()]


def trouble(agent, name):
    wait_for(lambda: agent.cursor(name)["down"], f"{name} to be down", 90)
    return agent.cursor(name)["error"]


def set_aside(agent, name):
    path = agent.state_dir / "sinks" / f"{name}.refused"
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_retries_back_off_and_wait_as_long_as_they_are_told(agent, serve):
    servers = [serve(kind) for kind in SIEMS + WEBHOOKS]
    for server in servers:
        server.troubles = [Reply(429, headers={"Retry-After": 2}), *map(Reply, (500, 502, 503))]
    start(agent, servers)
    kill_a_sandbox(agent)

    wait_for(lambda: all(server.stored for server in servers), "the fifth attempts", 90)
    ship_and_stop(agent, *map(name_of, servers))

    for server in servers:
        waits = [later - earlier for earlier, later in pairwise(server.arrivals[:5])]
        assert all(wait >= least for wait, least in zip(waits, (2, 0.2, 0.4, 0.8), strict=True))
        assert len(server.stored) == 1 if type(server) in WEBHOOKS else server.ids() == ids(agent)


def test_a_refused_event_is_set_aside_and_the_rest_arrive_once(agent, serve):
    servers = [serve(kind) for kind in SIEMS]
    for server in servers:
        server.poison = ONE_EVENT
    servers[1].busy_items = 7
    start(agent, servers)
    ship_and_stop(agent, *map(name_of, servers))

    [bad] = (event["id"] for event in agent.events() if ONE_EVENT in str(event))
    for server in servers:
        assert sorted(server.ids()) == sorted(set(ids(agent)) - {bad})
        assert [entry["id"] for entry in set_aside(agent, name_of(server))] == [bad]


def test_otlps_partial_success_is_counted_and_not_repeated(agent, serve):
    server = serve(Otlp)
    server.poison, server.takes_part = ONE_EVENT, True
    start(agent, [server])
    ship_and_stop(agent, "otlp")

    [bad] = set(ids(agent)) - set(server.ids())
    [entry] = (entry for entry in set_aside(agent, "otlp") if entry["id"] == bad)
    assert "rejected 1 of a batch" in entry["reason"] and "too old" in entry["reason"]
    assert len(server.ids()) == len(ids(agent)) - 1


def test_a_batch_that_is_too_large_is_split(agent, serve):
    servers = [serve(kind) for kind in SIEMS]
    for server in servers:
        server.size_limit = 20_000
    start(agent, servers)
    agent.run("", "true", "x" * 30_000).check()
    ship_and_stop(agent, *map(name_of, servers))

    fitting = [event["id"] for event in agent.events() if len(str(event)) < 30_000]
    for server in servers:
        assert server.ids() == fitting
        assert agent.cursor(name_of(server))["set_aside"] == len(ids(agent)) - len(fitting) > 0


def test_splunks_200_counts_only_once_it_is_acknowledged(agent, serve):
    server = serve(Splunk)
    server.indexing = False
    start(agent, [server])
    wait_for(lambda: server.polls > 2, "questions about the batch")
    assert (agent.cursor("splunk")["sequence"], len(server.waiting)) == (0, 1)

    server.troubles.append(Reply(400, {"text": "Invalid data channel", "code": 11}))
    wait_for(lambda: len(server.waiting) == 2, "the batch again, as after Splunk's restart")
    server.indexing = True
    ship_and_stop(agent, "splunk")

    assert server.ids() == ids(agent)


def test_wrong_credentials_lose_nothing_and_show_no_secret(agent, serve):
    servers = [serve(kind) for kind in SIEMS + WEBHOOKS]
    for server in servers:
        server.token = "another"
    start(agent, servers)
    kill_a_sandbox(agent)

    for server in servers:
        error = trouble(agent, name_of(server))
        assert "HTTP 40" in error and TOKEN not in error and server.stored == []
    for server in servers:
        server.token = TOKEN
    wait_for(lambda: all(server.stored for server in servers), "the next attempts", 90)
    ship_and_stop(agent, *map(name_of, servers))

    assert [server.ids() for server in servers[:3]] == [ids(agent)] * 3
    assert [agent.cursor(name_of(server))["set_aside"] for server in servers] == [0] * 5


def test_doctor_logs_in_checks_both_certificates_and_leaves_nothing(
    agent, serve, credentials, rsyslog
):
    good = [serve(kind) for kind in SIEMS + WEBHOOKS]
    strict = [serve(kind) for kind in SIEMS + WEBHOOKS]
    untrusted, mutual, redirects, endless = serve(Otlp), serve(Otlp, True), serve(Otlp), serve(Otlp)
    for server in strict:
        server.token = "another"
    redirects.troubles.append(Reply(307, headers={"Location": untrusted.url}))
    endless.troubles.append(Reply(200, bytes(5 << 20)))
    stranger, by_address = credentials.tls("stranger"), f"127.0.0.1:{untrusted.server_port}"
    working = {
        **{name_of(server): server.sink() for server in good},
        "mutual": mutual.sink(tls=credentials.tls(client="client")),
        "syslog": rsyslog.sink(),
    }
    failing = {
        **{f"login-{name_of(server)}": (server.sink(), "HTTP 40") for server in strict},
        "other-ca": (untrusted.sink(tls=stranger), "certificate problem"),
        "system-ca": (untrusted.sink(tls=True), "certificate problem"),
        "other-name": (untrusted.sink(url=f"https://{by_address}"), "subject name"),
        "no-client": (mutual.sink(), ""),
        "redirect": (redirects.sink(), "never followed"),
        "endless": (endless.sink(), "over 4 MiB"),
        "syslog-other-ca": (rsyslog.sink(tls=stranger), "receiver's certificate"),
        "syslog-system-ca": (rsyslog.sink(tls=True), "receiver's certificate"),
        "syslog-other-name": (rsyslog.sink(address=f"127.0.0.1:{rsyslog.port}"), "mismatch"),
        "syslog-no-client": (rsyslog.sink(tls=credentials.tls()), ""),
    }

    with rsyslog.running():
        found = probe(agent, **working, **{name: sink for name, (sink, _) in failing.items()})

    assert {name for name, finding in found.items() if finding["ok"]} == set(working), found
    for name, (_, complaint) in failing.items():
        assert complaint in found[name]["detail"]
    assert "only a kill can show" in str(found["slack"]) and TOKEN not in str(found)
    assert [server.stored for server in good] == [[]] * 5 and rsyslog.messages() == []
    assert untrusted.arrivals == [] and len(mutual.arrivals) == 1


def test_a_proxy_is_used_only_if_it_is_configured(agent, serve):
    direct, proxied, port = serve(Splunk), serve(Otlp), free_port()
    log, settings = agent.folder / "proxy.log", agent.folder / "proxy.conf"
    settings.write_text(f'Listen 127.0.0.1\nPort {port}\nLogLevel Connect\nLogFile "{log}"\n')
    proxy = f"http://127.0.0.1:{port}"
    agent.env |= {"https_proxy": proxy, "ALL_PROXY": proxy, "no_proxy": "other.example.com"}

    with server_process(["tinyproxy", "-d", "-c", settings], port):
        agent.start(configuration(splunk=direct.sink(), otlp=proxied.sink(proxy=proxy)))
        ship_and_stop(agent, "splunk", "otlp")

    assert direct.ids() == proxied.ids() == ids(agent)
    assert f"CONNECT localhost:{proxied.server_port} " in log.read_text()
    assert f":{direct.server_port} " not in log.read_text()


def test_stalled_sinks_delay_no_other(agent, serve, rsyslog):
    stalled, working, pager = serve(Splunk), serve(Bulk), serve(PagerDuty)
    stalled.open_for_business.clear()
    with socket.create_server(("127.0.0.1", rsyslog.port)):
        sinks = {name_of(server): server.sink() for server in (stalled, working, pager)}
        agent.start(configuration(syslog=rsyslog.sink(), **sinks))
        wait_for(lambda: stalled.arrivals, "a request to hang")
        kill_a_sandbox(agent)

        agent.wait_until_shipped("bulk")
        agent.wait_until_shipped("pagerduty")

        assert len(pager.stored) == 1 and stalled.stored == []
        assert [agent.cursor(name)["sequence"] for name in ("splunk", "syslog")] == [0, 0]
    stalled.open_for_business.set()
    agent.wait_until_shipped("splunk")


def read_a_little_and_close(connection):
    connection.recv(100)
    connection.close()


def read_a_little_and_say_goodbye(connection):
    connection.recv(100)
    connection.setblocking(False)
    with pytest.raises(ssl.SSLError):
        connection.unwrap()
    connection.close()


def read_all_and_reset(connection):
    while connection.recv(65536):
        pass
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
    connection.close()


def close_at_once(connection):
    connection.close()


def test_syslog_sends_again_what_a_broken_connection_may_have_lost(
    agent, serve, credentials, rsyslog
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(credentials["server.pem"], credentials["server.key"])
    endings = read_a_little_and_close, read_a_little_and_say_goodbye, read_all_and_reset

    with socket.create_server(("127.0.0.1", rsyslog.port)) as listener:
        listener.settimeout(90)
        agent.start(configuration(syslog=rsyslog.sink()))
        for ending in *endings, close_at_once:
            ending(context.wrap_socket(listener.accept()[0], server_side=True))
    assert trouble(agent, "syslog") and agent.cursor("syslog")["sequence"] == 0
    with rsyslog.running():
        ship_and_stop(agent, "syslog")
        expected = ids(agent)
        wait_for(lambda: expected[-1] in rsyslog.ids(), "rsyslog to write")

    assert rsyslog.ids() == expected


def test_a_receiver_that_turns_our_certificate_down_is_not_taken_at_its_close(
    agent, serve, credentials, rsyslog
):
    none, stranger = (rsyslog.sink(tls=credentials.tls(client=who)) for who in (None, "stranger"))

    with rsyslog.running():
        agent.start(configuration(none=none, stranger=stranger))
        assert trouble(agent, "none") and trouble(agent, "stranger")

    assert [agent.cursor(name)["sequence"] for name in ("none", "stranger")] == [0, 0]
    assert rsyslog.messages() == []
