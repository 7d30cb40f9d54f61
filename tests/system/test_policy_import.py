# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw policy import`, judged by `policy explain`. Needs no root and no network."""

import json
import re
from pathlib import Path

import pytest
import yaml

from policy_command import policy, world  # noqa: F401
from rig import SOURCE

PUBLISHED = SOURCE.parent / "shared/data/policies"
KILL = [{"action": "Sigkill"}]


def convert(*documents, options=()):
    text = "---\n".join(d if isinstance(d, str) else yaml.safe_dump(d) for d in documents)
    return policy("import", "-", *options, stdin=text)


def verdict(text, question):
    """The question is `HOST PORT [udp]`, or `read|write|exec PATH`."""
    what, detail, *protocol = question.split()
    if what in ("read", "write", "exec"):
        flags = ["--file", detail, *([] if what == "read" else [f"--{what}"])]
    else:
        flags = ["--ip" if re.fullmatch(r"[\d.]+|.*:.*", what) else "--name", what]
        flags += ["--port", detail, "--protocol", *(protocol or ["tcp"])]
    return json.loads(policy("explain", "-", "--json", *flags, stdin=text).stdout)["verdict"]


def expect(result, status=0, says="", **verdicts):
    assert result.returncode == status, result.stderr
    assert says in result.stderr
    assert (status == 1) == ("WEAKER" in result.stderr) == ("# WEAKER" in result.stdout)
    assert (status == 2) == (result.stdout == "")
    for line in result.stderr.splitlines()[: -1 if status == 1 else None]:
        assert re.match(r"\S+:\d+:\d+: ", line)
    for wanted, questions in verdicts.items():
        for question in questions.split(", "):
            assert verdict(result.stdout, question) == wanted, f"{question}\n{result.stdout}"


def manifest(version, kind, name, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def kubernetes(name="k", **spec):
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, {"podSelector": {}, **spec})


def cilium(name="c", pods=None, **spec):
    selector = {"endpointSelector": {"matchLabels": pods or {}}}
    return manifest("cilium.io/v2", "CiliumNetworkPolicy", name, selector | spec)


def tetragon(call, types, *conditions, actions=KILL, more=None, **spec):
    matches = [{"index": i, "operator": o, "values": list(v)} for i, o, *v in conditions]
    selector = {"matchArgs": matches, "matchActions": actions, **(more or {})}
    arguments = [{"index": i, "type": t} for i, t in enumerate(types.split())]
    hook = {"call": call, "syscall": False, "args": arguments, "selectors": [selector]}
    return manifest("cilium.io/v1alpha1", "TracingPolicy", "t", {"kprobes": [hook], **spec})


def ports(port, **more):
    return [{"ports": [{"port": str(port), "protocol": "TCP"}], **more}]


def names(*each):
    return [{"matchPattern" if "*" in name else "matchName": name} for name in each]


def test_the_manuals_example_is_what_the_command_prints(tmp_path, monkeypatch):
    source, printed = re.findall(
        r"```yaml\n(.*?)```", (SOURCE / "docs/import.md").read_text(), re.S
    )
    monkeypatch.chdir(tmp_path)
    Path("agent.yaml").write_text(source)
    result = policy("import", "agent.yaml")
    assert result.stdout.startswith(printed)
    expect(result, says="agent.yaml:9:9: left out: '*.example.org'", allow="api.example.com 443")
    answer = json.loads(policy("import", "agent.yaml", "--json").stdout)
    assert (answer["policy"], answer["weaker"]) == (result.stdout, False)
    assert policy("check", "-", stdin=result.stdout).stdout.split()[1] == answer["digest"]
    lines = ["{file}:{line}:{column}: {kind}: {message}".format(**n) for n in answer["notes"]]
    assert lines == result.stderr.splitlines()


def test_an_empty_rule_means_opposite_things():
    expect(convert(kubernetes(egress=[{}])), allow="192.0.2.1 22, fd00::1 9 udp")
    expect(convert(cilium(egress=[{}])), deny="192.0.2.1 22")
    ignored = kubernetes(egress=[{}], policyTypes=["Ingress"])
    expect(convert(ignored), says="lacks Egress", deny="192.0.2.1 22")
    nobody = cilium(egress=[{"toEndpoints": [], "toPorts": ports(22)}])
    expect(convert(nobody), says="empty list", deny="192.0.2.1 22")


def test_a_deny_in_another_document_cuts_ranges_and_names():
    allows = cilium(egress=[{"toFQDNs": names("a.example")}, {"toCIDR": ["192.0.2.0/24"]}])
    denies = [{"toCIDR": ["192.0.2.7"], "toPorts": ports(22)}, {"toCIDR": ["169.254.0.0/16"]}]
    expect(
        convert(allows, cilium(pods={"maybe": "these"}, egressDeny=denies)),
        says="could resolve to a denied address",
        allow="a.example 443, 192.0.2.7 23, 192.0.2.6 22",
        deny="a.example 22, 192.0.2.7 22",
    )


def test_world_is_not_the_cluster():
    source = cilium(egress=[{"toEntities": ["world"]}])
    expect(convert(source), says="--cluster-cidr", allow="192.0.2.1 80", deny="10.1.0.1 80")
    told = convert(source, options=["--cluster-cidr", "10.96.0.0/12"])
    expect(told, allow="10.1.0.1 80", deny="10.96.0.1 80")


def test_what_a_proxy_would_check_stays_closed():
    to_ports = ports(80, rules={"http": [{"method": "GET"}]}) + ports(8080)
    to_ports += ports(443, terminatingTLS={"secret": {"name": "s"}})
    source = cilium(egress=[{"toFQDNs": names("a.example"), "toPorts": to_ports}])
    expect(convert(source), allow="a.example 8080", deny="a.example 80, a.example 443")
    source["spec"]["enableDefaultDeny"] = {"egress": False}
    expect(convert(source, options=["--allow-rest"]), says="despite", deny="192.0.2.1 80")


def test_server_names_bind_the_other_rules_for_that_peer_and_port():
    named = ports(443, serverNames=["a.example"])
    peers = {"toFQDNs": names("a.example", "b.example")}
    plain = [{**peers, "toPorts": ports(443) + ports(80)}, {"toPorts": ports(8443)}]
    checked = [{"toFQDNs": names("B.example."), "toPorts": named}]
    checked += [{"toCIDR": ["192.0.2.0/24"], "toPorts": named}]
    checked += [{"toEntities": ["all"], "toPorts": ports(8443, serverNames=["*.example"])}]
    blocks = [{"ipBlock": {"cidr": cidr}} for cidr in ("192.0.2.0/24", "198.51.100.0/24")]
    sources = [cilium(egress=plain), kubernetes(egress=[{"to": blocks, "ports": [{"port": 443}]}])]
    bound = "b.example 443, 192.0.2.1 443, 192.0.2.1 8443"
    expect(convert(*sources), allow=bound)
    expect(
        convert(*sources, cilium("d", {"maybe": "these"}, egress=checked), options=["--select=c"]),
        says="those names here too",
        allow="a.example 443, b.example 80, 198.51.100.1 443",
        deny=bound,
    )


def test_a_label_for_another_namespace_does_not_void_a_deny():
    label = {"k8s:io.kubernetes.pod.namespace": "other"}
    allows = cilium(egress=[{"toCIDR": ["192.0.2.0/24"]}])
    denies = cilium("d", label, egressDeny=[{"toCIDR": ["192.0.2.7"]}])
    allows["metadata"]["namespace"] = denies["metadata"]["namespace"] = "shop"
    expect(convert(allows, denies), allow="192.0.2.6 1", deny="192.0.2.7 1")
    denies["kind"] = "CiliumClusterwideNetworkPolicy"
    expect(convert(allows, denies), says="selects other pods", allow="192.0.2.7 1")


def test_ipv4_written_as_ipv6_denies_but_does_not_allow():
    mapped = "::ffff:192.0.2.0/120"
    for source in (
        kubernetes(egress=[{"to": [{"ipBlock": {"cidr": mapped}}]}]),
        cilium(egress=[{"toCIDR": [mapped]}]),
        cilium(egress=[{"toCIDRSet": [{"cidr": mapped}]}]),
    ):
        expect(convert(source), says="write the IPv4 range", deny="192.0.2.1 1")
    source = cilium(egress=[{"toEntities": ["all"]}], egressDeny=[{"toCIDR": [mapped]}])
    expect(convert(source), allow="192.0.3.1 1", deny="192.0.2.1 1")


def test_a_deny_says_what_it_does_to_the_cluster():
    everything = [{"toEntities": ["all"]}]
    for peers in ({}, everything[0], {"toEndpoints": [{}]}):
        source = cilium(egress=everything, egressDeny=[{**peers, "toPorts": ports(8080)}])
        expect(convert(source), says="stays open at its own 'port'")
    source = cilium(egress=everything, egressDeny=[{"toEntities": ["world"]}])
    expect(convert(source), says="the cluster's own addresses too", deny="10.0.0.1 1")


def test_dns_rules_limit_names_and_spell_out_patterns():
    lookups = {"toPorts": ports(53, rules={"dns": names("a.example", "*.b.example")})}
    wanted = {"toFQDNs": names("*.example", "x.b.example", "x.y.b.example", "db.shop.svc")}
    expect(
        convert(cilium(egress=[lookups, wanted])),
        allow="a.example 1, x.b.example 1",
        deny="x.y.b.example 1, c.example 1, db.shop.svc 1",
    )


def test_a_service_becomes_its_name():
    service = {"k8sService": {"serviceName": "db", "namespace": "shop"}}
    source = cilium(egress=[{"toServices": [service], "toPorts": ports(5432)}])
    expect(convert(source), says="targetPort", allow="db.shop.svc 5432", deny="db.shop.svc 1")
    source["spec"]["egressDeny"] = [{"toEndpoints": [{"matchLabels": {"app": "db"}}]}]
    expect(convert(source), deny="db.shop.svc 5432")


def test_policies_for_different_pods_are_not_merged():
    pods = {"a": {"app": "a"}, "b": {"app": "b"}, "all": {}}
    each = [
        cilium(name, labels, egress=[{"toCIDR": [f"192.0.2.{i}"]}])
        for i, (name, labels) in enumerate(pods.items())
    ]
    expect(convert(*each), 2, "--select 'b'")
    chosen = convert(*each, options=["--select", "b"])
    expect(chosen, allow="192.0.2.1 1, 192.0.2.2 1", deny="192.0.2.0 1")
    expect(convert(*each, options=["--select", "all"]), allow="192.0.2.2 1", deny="192.0.2.1 1")
    expect(convert(*each, options=["--select", "c"]), 2, "no policy is called 'c'")
    joined = {**each[0], "spec": None, "specs": [one["spec"] for one in each]}
    expect(convert(joined, options=["--select", "a#2"]), allow="192.0.2.1 1", deny="192.0.2.0 1")
    each[2]["metadata"]["namespace"] = "elsewhere"
    expect(convert(each[0], each[2]), 2, "selects other pods")


def test_files_read_alike_however_they_were_saved():
    source = kubernetes(egress=[{"ports": [{"port": 80}]}])
    live = {**source, "status": {}, "metadata": {"name": "k", "managedFields": [{"a": 1}]}}
    bare = {"metadata": live["metadata"], "spec": live["spec"]}
    forms = [
        yaml.safe_dump(source),
        "\ufeff---\r\n" + yaml.safe_dump(source).replace("\n", "\r\n") + "---\r\n",
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [live]}, indent="\t"),
        json.dumps(
            {"apiVersion": live["apiVersion"], "kind": "NetworkPolicyList", "items": [bare]}
        ),
        yaml.safe_dump_all([{"apiVersion": "v1", "kind": "Service"}, source]),
    ]
    digests = {json.loads(convert(form, options=["--json"]).stdout)["digest"] for form in forms}
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("", "no policy to import"),
        ("version: 1\n", "already"),
        ("# {{ x }}\n{{- if .Values.on }}\nkind: NetworkPolicy\n", ":2:1: '{{' is left from"),
        (cilium(egress=[{"toFQDNs": names("{{ .Values.host }}")}]), "helm template"),
        (cilium(egress=[{"toCIDR": ["${PODS}"]}]), "envsubst"),
        (cilium(egresDeny=[]), "did you mean 'egressDeny'"),
        (cilium(egress=[{"toCIDR": ["::/0"], "toEntities": ["host"]}]), "in one rule"),
        (cilium(egress=[{"toPorts": ports("010")}]), "leading zeros"),
        (kubernetes(egress=[{"ports": [{"port": ""}]}]), "is not a port"),
        (kubernetes(egress={}), "must be a list"),
        (kubernetes(egress=[{"too": []}]), "did you mean 'to'"),
        (tetragon("fd_install", "", actions=[{"action": "Sigkil"}]), "did you mean 'Sigkill'"),
    ],
)
def test_bad_input_is_refused_with_its_place(source, says):
    expect(convert(source), 2, says)


def test_tetragons_rules_on_files_programs_and_modules():
    on_file = ("security_file_permission", "file int")
    curl = {"matchBinaries": [{"operator": "In", "values": ["/usr/bin/curl"]}]}
    result = convert(
        tetragon(*on_file, (0, "Equal", "/etc/shadow"), more=curl),
        tetragon(*on_file, (0, "Prefix", "/srv/"), (1, "Equal", "2")),
        tetragon(*on_file, (0, "Equal", "/etc/hosts"), actions=[{"action": "Post"}]),
        tetragon(*on_file, (0, "Equal", "/opt/a"), actions=[{"action": "Override"}]),
        tetragon("security_bprm_check", "linux_binprm", (0, "Equal", "/usr/bin/nc")),
        tetragon("security_bprm_check", "linux_binprm", (0, "NotPrefix", "/usr/")),
        tetragon("security_kernel_load_data", "int", (0, "Equal", "2")),
    )
    expect(
        result,
        says="stricter: matchBinaries",
        kill="read /etc/shadow, exec /usr/bin/nc, exec /opt/tool",
        deny="write /srv/a, read /opt/a",
        allow="read /srv/a, read /etc/hosts, exec /usr/bin/git",
    )
    assert yaml.safe_load(result.stdout)["kernel"] == {"modules": "deny", "on_violation": "kill"}


def test_an_action_counts_in_a_macro_and_not_in_monitor_mode():
    rule = ("security_file_open", "file", (0, "Equal", "/opt/a"))
    macros = {"stop": {"matchActions": KILL}}
    source = tetragon(*rule, actions=[], more={"macros": ["stop"]}, selectorsMacros=macros)
    expect(convert(source), kill="read /opt/a")
    source["spec"]["options"] = [{"name": "policy-mode", "value": "monitor"}]
    expect(convert(source), says="monitor", allow="read /opt/a")


def test_a_deny_list_opens_the_rest_only_on_request():
    source = tetragon("tcp_connect", "sock", (0, "DAddr", "192.0.2.0/24"))
    expect(convert(source), says="--allow-rest", kill="198.51.100.1 80")
    opened = convert(source, options=["--allow-rest"])
    expect(opened, allow="198.51.100.1 80", kill="192.0.2.1 80")


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (tetragon("security_file_open", "file", (0, "Prefix", "/etc/shadow")), "longer names"),
        (tetragon("security_file_open", "file", (0, "Postfix", ".pem")), "whole path"),
        (tetragon("security_file_open", "file", (0, "Equal", "/proc/kcore")), "its own /proc"),
        (tetragon("security_file_open", "file", (0, "NotPrefix", "/srv/")), "without listing"),
        (tetragon("security_kernel_read_file", "file int"), "more than modules"),
        (tetragon("sys_mount", ""), "keep it in Tetragon"),
        (tetragon("tcp_connect", "sock", (0, "DAddr", "127.0.0.1")), "loopback"),
        (tetragon("security_socket_connect", "socket", (0, "Family", "AF_UNIX")), "not IP"),
        (manifest("projectcalico.org/v3", "NetworkPolicy", "n", {}), "is not read"),
    ],
)
def test_a_lost_blocking_rule_fails_the_command(source, says):
    expect(convert(kubernetes(), source), 1, says)


def test_text_stays_in_its_comment_or_value():
    odd = '/a"}, \\ #\u2028\x85é\U0001f600'
    broken = "/x\negress: {allow: [{cidr: 0.0.0.0/0}]}\x1b[2J"
    result = convert(tetragon("security_file_open", "file", (0, "Equal", odd, broken)))
    expect(result, 1, "control character", deny="192.0.2.1 80")
    assert yaml.safe_load(result.stdout)["files"]["deny"] == [{"path": odd, "on_violation": "kill"}]
    assert re.fullmatch(r"[ -~\n]*", result.stdout + result.stderr)


def test_ten_thousand_rules_fit_and_a_blow_up_is_refused():
    def rules(ranges):
        return [{"toCIDR": [cidr], "toPorts": ports(443)} for cidr in ranges]

    nets = [f"11.{i >> 8}.{i & 255}" for i in range(5000)]
    denies = rules(f"{net}.0/25" for net in nets)
    result = convert(json.dumps(cilium(egress=rules(f"{n}.0/24" for n in nets), egressDeny=denies)))
    assert re.findall(r"cidr: ([^,]*),", result.stdout) == [f"{net}.128/25" for net in nets]
    crossed = cilium(egress=rules(["11.0.0.0/8"] * 200), egressDeny=denies)
    expect(convert(json.dumps(crossed)), 2, "steps to combine")


GITHUB = {"says": "'*.github.com'", "deny": "github.com 443, api.github.com 443"}
NO_PODS = {"says": "only the cluster knows", "deny": "10.0.0.1 8080, 192.0.2.1 8080"}
REPORTS = {"says": "only reports", "allow": "read /etc/passwd", "deny": "192.168.0.1 80"}
EXPECTED = {
    "cilium/cidr": {"allow": "20.1.1.1 1, 10.112.0.0 1 udp", "deny": "20.1.1.2 1, 10.96.0.1 1"},
    "cilium/cidr_l4_combined": {"allow": "192.0.2.9 80", "deny": "192.0.2.9 81, 192.0.2.9 80 udp"},
    "cilium/dns": {
        "says": "special*service",
        "allow": "cilium.io 80, sub.cilium.io 80, service1.api.cilium.io 80",
        "deny": "cilium.io 443, other.cilium.io 80",
    },
    "cilium/dns-matchname": {"allow": "api.github.com 22", "deny": "github.com 443"},
    "cilium/dns-pattern": GITHUB,
    "cilium/dns-port": GITHUB,
    "cilium/dns-visibility": {"allow": "cilium.io 1, sub.cilium.io 1", "deny": "a.cilium.io 1"},
    "cilium/egress-allow-all": NO_PODS,
    "cilium/egress-default-deny": {"deny": "192.0.2.1 443"},
    "cilium/egress-deny": {"says": "stricter", "allow": "192.0.2.1 1", "deny": "10.0.0.1 1"},
    "cilium/fqdn": {"allow": "my-remote-service.com 9 udp", "deny": "example.com 443"},
    "cilium/host": NO_PODS,
    "cilium/icmp": {"says": "ICMP", "deny": "192.0.2.1 8"},
    "cilium/kubedns-policy": {"says": "DNS needs no rule", "deny": "192.0.2.1 53 udp"},
    "cilium/l3_egress": NO_PODS,
    "cilium/l4": {"allow": "192.0.2.1 80, 2001:db8::1 80", "deny": "192.0.2.1 80 udp"},
    "cilium/l4_port_range": {"allow": "10.0.0.1 80, 10.0.0.1 444", "deny": "10.0.0.1 445"},
    "cilium/l4_sni": {"allow": "one.one.one.one 443", "deny": "1.1.1.1 443, example.com 443"},
    "cilium/service": {"allow": "myservice.default.svc 80", "deny": "myservice.other.svc 80"},
    "k8s/client-egress-to-echo-expression-knp-port-range": NO_PODS,
    "k8s/client-egress-to-echo-knp": {**NO_PODS, "allow": "192.0.2.1 53 udp"},
    "k8s/deny-all-egress-knp": {"deny": "192.0.2.1 443"},
    "tetragon/dns-only-specified-servers": {"says": "loopback", "kill": "192.0.2.1 53 udp"},
    "tetragon/file_monitoring_enforce": {
        "status": 1,
        "says": "paths that end in '.bashrc'",
        "kill": "read /etc/shadow, read /root/.ssh/id",
        "deny": "write /etc/hosts, write /usr/bin/ls",
        "allow": "read /etc/hosts",
    },
    "tetragon/lsm_bprm_check": {"status": 1, "says": "paths that end in"},
    "tetragon/lsm_file_open": REPORTS,
    "tetragon/modules-nohost": {"says": "would load a module", "deny": "192.0.2.1 1"},
    "tetragon/monitor-kernel-modules": REPORTS,
    "tetragon/network_egress_cluster_enforce": {"status": 2, "says": ":18:11: '${PODCIDR}'"},
    "tetragon/security-socket-connect-block-others": {
        "says": "matchBinaries",
        "allow": "192.168.1.1 80",
        "deny": "192.168.1.1 81, 192.168.1.2 80",
    },
    "tetragon/symlink-override": {"status": 1, "says": "sys_symlinkat"},
    "tetragon/tcp-connect-only-local-addrs": {"says": "matchBinaries", "kill": "10.0.0.1 80"},
    "tetragon/tcp-connect-only-private-addrs": {"allow": "172.16.0.1 1", "kill": "172.32.0.1 1"},
    "tetragon/tcp-connect-with-selectors": REPORTS,
}


def test_each_published_policy_converts_or_gets_its_reason():
    if not PUBLISHED.exists():
        pytest.skip("needs ../shared/data/policies")
    found = {f"{path.parent.name}/{path.stem}": path for path in PUBLISHED.glob("*/*.yaml")}
    assert found.keys() >= EXPECTED.keys()
    for name, path in found.items():
        result = policy("import", path)
        expect(result, **EXPECTED.get(name, {"status": result.returncode}))
