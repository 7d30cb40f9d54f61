# SPDX-License-Identifier: Apache-2.0
"""The ceiling and tenants' policies, and what a user who is not root gets from the agent."""

import json
import os
import re
import socket
import threading

import jsonschema
import pytest
import yaml

from api_client import connect, receive, send
from background import finish, go, listed, process, sandbox
from rig import SOURCE
from rig.agent import FAILED, KILLED
from rig.containerd.client import CriError
from rig.egress_cases import CURL, allow
from rig.internet import ECHO, GREETING, HOST, OTHER_ECHO, RESOLVER
from users import AS_NOBODY, NOBODY, as_nobody

CEILING = """
permit: {any_public_name: true}
egress:
  allow: [{cidr: 192.0.2.0/24}]
  ignore: [npm.example.com]
  on_violation: deny
limits: {time: 1h}
"""
TEAM = allow("name: files.example.com", "name: npm.example.com", on_violation="kill")


def fetch(name):
    return f"{CURL} https://{name}/hello"


@pytest.fixture
def host(shared):
    """`nobody` belongs to two tenants, of which the first has a policy."""
    shared.ceiling, shared.team = shared.policy_file(CEILING), shared.policy_file(TEAM)
    shared.start(f"""
        spare_slots: 0
        ceiling: {shared.ceiling}
        tenants:
          - {{name: team, policy: {shared.team}, users: [nobody]}}
          - {{name: free, groups: [nogroup]}}
          - {{name: daemon, users: [bin]}}
    """)
    return shared


def user_runs(host, policy, script, *options):
    return as_nobody(host, host.run_argv(policy, "sh", "-c", script, options=options))


def user_asks(host, *arguments):
    return as_nobody(host, [host.machine.corpoclaw, *arguments])


def test_a_run_gets_what_all_three_allow(host, internet):
    names = "files.example.com", "npm.example.com", "git.example.com"
    grant = allow(*(f"name: {name}" for name in names), on_violation="audit")
    script = "; ".join(map(fetch, names))

    bounded = user_runs(host, grant, script)
    assert (bounded.returncode, bounded.stdout) == (KILLED, GREETING), bounded.stderr
    seen = internet.seen().bytes_to(RESOLVER)
    assert (b"\5files" in seen, b"\3npm" in seen, b"\3git" in seen) == (True, False, False)
    told = bounded.stderr
    assert "by the policy of tenant 'team': egress.allow: {name: git.example.com" in told
    assert "by the policy of tenant 'team': egress.on_violation: audit becomes kill" in told
    assert "by the ceiling: egress.allow: {name: npm.example.com" in told
    assert f"ask the operator, as the policy of tenant 'team' ({host.team})" in told

    [start] = host.events("start")
    assert (start["tenant"], len(start["cuts"])) == ("team", 3)
    assert [bound["cut_count"] for bound in start["bounds"]] == [2, 1]
    assert all(cut in told for cut in start["cuts"])
    check = ["policy", "check", "--json", host.policy_file(grant)]
    under = ["--ceiling", host.team, "--ceiling", host.ceiling]
    digests = [json.loads(host.cli(*check, *more).stdout)["digest"] for more in ([], under)]
    assert digests == [start["asked_digest"], start["policy_digest"]]

    free = user_runs(host, grant, script, "--tenant", "free")
    assert (free.returncode, free.stdout) == (0, GREETING), free.stderr
    seen = internet.seen().bytes_to(RESOLVER)
    assert (b"\3npm" in seen, b"\3git" in seen) == (False, True)
    refused = user_runs(host, grant, "true", "--tenant", "daemon")
    assert (refused.returncode, "yours is 'team'" in refused.stderr) == (FAILED, True)
    namesake = host.run("", "true", options=["--as", "daemon"])
    assert (namesake.status, "no member of the tenant" in namesake.stderr) == (FAILED, True)


def test_apply_stays_under_the_ceiling_as_it_is_reloaded(host, internet):
    def apply():
        arguments = "policy", "apply", wanted, "--sandbox", listed(host)[0]["sandbox"], "--json"
        return json.loads(user_asks(host, *arguments).stdout)

    wanted = host.policy_file(allow(f"cidr: {HOST}", on_violation="deny"))
    with socket.create_server((HOST, 0)) as server:
        port = server.getsockname()[1]
        visit = f"busybox nc -w 60 {HOST} {port} </dev/null && echo open || echo closed"
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        script = f"{visit}; read go; {visit}"
        options = ["--tenant", "free"]
        with sandbox(host, "egress: {on_violation: deny}", script, options, **AS_NOBODY) as run:
            # The ceiling's range holds the host's address, and a range never reaches the host.
            assert apply()["bounds"][0]["role"] == "the ceiling"
            go(run)
            assert run.stdout.readline() == "closed\n"

            text = host.ceiling.read_text()
            host.ceiling.write_text(text + "mistake: 1\n")
            assert f"{host.ceiling}:9:1: unknown key" in host.cli("agent", "reload").stderr
            host.ceiling.write_text(text.replace("192.0.2.0/24", HOST))
            assert f"policy {host.ceiling}" in host.cli("agent", "reload").check().stdout
            assert apply()["cuts"] == []
            assert finish(run)[1] == "open\n"

    host.ceiling.chmod(0o666)
    assert f"anyone can write to {host.ceiling}" in host.cli("agent", "reload").stderr


def test_the_ceilings_files_and_trust_hold_for_root_too(agent, workspace):
    (workspace / "key").write_text("secret\n")
    ceiling = agent.policy_file("files: {deny: [{path: key, on_violation: kill}]}")
    agent.start(f"spare_slots: 0\nceiling: {ceiling}")
    policy = "env: {pass: [COLOUR]}\nfiles: {deny: [{path: key, on_violation: deny}]}"

    result = agent.run(policy, "sh", "-c", "echo $COLOUR; cat key", env={"COLOUR": "red"})
    assert (result.status, result.stdout) == (KILLED, "red\n")
    assert f"ask the operator, as the ceiling ({ceiling})" in result.stderr
    assert "gets less" not in result.stderr

    ceiling.write_text("version: 1\ntrust: agent\n")
    agent.cli("agent", "reload").check()
    refused = agent.run("trust: internal", "true")
    assert (refused.status, "the ceiling says `trust: agent`" in refused.stderr) == (FAILED, True)


def test_no_path_that_a_user_names_leads_past_their_rights(host):
    private = host.folder / "private"
    (private / "open").mkdir(parents=True)
    (private / "open/key").write_text("root's\n")
    (private / "p.yaml").write_text("version: 1\n")
    private.chmod(0o700)
    with process(host, ["cat"], cwd=private / "open") as roots:
        for path in private / "open", f"/proc/{roots.pid}/cwd":
            for policy, options in [
                (f"files: {{toolchains: [{path}]}}", []),
                ("", ["--image", f"oci:{path}"]),
            ]:
                result = user_runs(host, policy, f"cat {private}/open/key", *options)
                assert (result.returncode, result.stdout) == (FAILED, "")
                assert "Permission denied" in result.stderr

        # The command line would refuse these itself, so they go to the socket as they are.
        run = 'version: 1 run { argv: "true" runtime: "runc" '
        offline = f'{run} policy {{ profiles: "offline" }}'
        here = f'workspace: "{host.workspace}"'
        source = f'sources {{ path: "/p" text: "version: 1\\nextends: {private}/p.yaml" }}'
        for request, expected in [
            (f'{offline} workspace: "{private}/open"', "Permission denied"),
            (f'{offline} workspace: "/proc/{roots.pid}/cwd"', "cannot use the workspace"),
            (f'{run} {here} policy {{ path: "{private}/p.yaml" }}', "No such file"),
            (f'{run} {here} policy {{ path: "/p" {source} }}', "No such file"),
            (f'{run} {here} policy {{ profiles: "../../../../private/p" }}', "unknown profile"),
            (f'{offline} {here} dns: "{RESOLVER}"', "only root may choose the resolver"),
            (f'{offline} {here} template: "t" template_use: TEMPLATE_SAVE', "only root may make"),
        ]:
            assert expected in ask_as_nobody(host, request + " }"), request

    private.chmod(0o755)
    twin = f"extends: [{private}/p.yaml]\nfiles: {{toolchains: [{private}/open]}}"
    assert user_runs(host, twin, f"cat {private}/open/key").stdout == "root's\n"


def ask_as_nobody(host, request):
    """The kernel notes who connects."""
    os.seteuid(NOBODY.pw_uid)
    try:
        connection = connect(host)
    finally:
        os.seteuid(0)
    with connection:
        send(connection, request)
        return receive(connection)[0]


def test_a_tenants_users_do_not_reach_each_others_sandboxes(host):
    options = ["--tenant", "team", "--task", "shared"]
    with (
        sandbox(host, options=options) as roots,
        sandbox(host, options=options, **AS_NOBODY) as own,
    ):
        ids = {info["user"]: info["sandbox"] for info in listed(host)}
        shown = json.loads(user_asks(host, "ps", "--json").stdout)
        applied = user_asks(host, "policy", "apply", host.team, "--sandbox", ids["root"])

        assert [info["sandbox"] for info in shown] == [ids["nobody"]]
        assert (applied.returncode, "0 of your" in applied.stderr) == (1, True)
        assert user_asks(host, "kill", "--tenant", "team").stdout == ids["nobody"] + "\n"
        assert own.wait() == KILLED
        assert user_asks(host, "kill", "--task", "shared").stdout == ""
        assert finish(roots)[0] == 0


def test_a_pods_grant_only_narrows(agent, cri, internet):
    ceiling = agent.policy_file(allow("cidr: 198.51.100.0/25", on_violation="deny"))
    team = agent.policy_file(allow("cidr: 198.51.100.0/24, ports: [22, 9000]", on_violation="deny"))
    rules = [{"namespaces": ["agents"], "tenant": "team"}]
    agent.start(f"""
        spare_slots: 0
        ceiling: {ceiling}
        tenants: [{{name: team, policy: {team}}}]
        pods: {json.dumps({"cri": str(cri.socket), "rules": rules})}
    """)
    cri.govern(agent)
    grant = "version: 1\n" + allow("cidr: 0.0.0.0/0, ports: [9000, 9001]", on_violation="audit")
    tries = {"all": (ECHO, 9000), "no-grant": (ECHO, 22), "no-team": (ECHO, 9001)}
    tries["no-ceiling"] = OTHER_ECHO, 9000
    script = "; ".join(f"echo {w} | /bin/busybox nc -w 60 {a} {p}" for w, (a, p) in tries.items())

    pod = cri.run_pod("granted", "agents", annotations={"corpoclaw.io/grant": grant})
    assert pod.run("/bin/sh", "-c", script).stdout == "all\n"
    seen = internet.seen()
    assert (b"no-" in seen.bytes_to(ECHO), seen.packets_to(OTHER_ECHO)) == (False, [])
    [start] = agent.events("start")
    assert (start["tenant"], [bound["cut_count"] for bound in start["bounds"]]) == ("team", [2, 1])

    prying = {"corpoclaw.io/grant": f"{{version: 1, extends: {team}}}"}
    with pytest.raises(CriError, match=r"corpoclaw\.io/grant:1:23: cannot read"):
        cri.run_pod("prying", "agents", annotations=prying)


def test_the_manuals_example_answers_as_it_says(agent):
    page = (SOURCE / "docs/tenants.md").read_text().replace("/etc/corpoclaw", str(agent.folder))
    for name, text in re.findall(r"```yaml\n# \S*/(\S+)\n(.*?)```", page, re.S):
        kind = "agent" if name == "agent.yaml" else "policy"
        schema = json.loads((SOURCE / f"schemas/{kind}.schema.json").read_text())
        jsonschema.validate(yaml.safe_load(text), schema)
        (agent.folder / name).write_text(text)

    def ask(*arguments):
        result = agent.cli("tenant", "--json", "--config", agent.folder / "agent.yaml", *arguments)
        answer = json.loads(result.stdout)
        assert result.status == (answer["outcome"] == "refused")
        return answer

    labelled = "--namespace", "web", "--namespace-label", "corpoclaw.io/tenant=payments"
    grant = "corpoclaw.io/grant={version: 1, egress: {allow: {name: attacker.example.net}}}"
    plain, granted = ask(*labelled), ask(*labelled, "--annotation", grant)
    assert (plain["tenant"], plain["cuts"]) == ("payments", [])
    assert "attacker.example.net" in granted["cuts"][0]
    assert plain["digest"] != granted["digest"]
    assert ask("--namespace", "web", "--label", labelled[3])["outcome"] == "not governed"
    assert ask("--namespace", "builds", "--runtime-class", "kata-clh")["tenant"] == "payments"
    assert (
        "runtime class 'runc'" in ask("--namespace", "builds", "--runtime-class", "runc")["reason"]
    )
    assert ask("--user", "nobody")["tenant"] == "guests"

    explain = "policy", "explain", agent.folder / "payments.yaml", "--name", "a.example", "--json"
    under = "--ceiling", agent.folder / "ceiling.yaml"
    answers = [json.loads(agent.cli(*explain, *under, "--port", p).stdout) for p in ("443", "22")]
    assert [answer["ceiling"] for answer in answers] == [None, str(under[1])]
