# SPDX-License-Identifier: Apache-2.0
"""Whatever an operator does or tries is in the log, with the kernel's word for who it was."""

import re
import subprocess

from api_client import connect, receive, send
from background import listed, sandbox, service
from rig import SOURCE
from users import AS_NOBODY, NOBODY, as_nobody

ROOT = r"root \(uid 0, pid \d+(, login uid \d+)?\)"
USER = rf"nobody \(uid {NOBODY.pw_uid}, pid \d+\)"
CONFIG = "version: 1\nspare_slots: 0\n"

# Each command of the program is one of these, or is walked below.
READ_ONLY = {
    *("ps", "events", "doctor", "report", "health", "metrics", "sinks", "tenant", "detect"),
    *("policy import", "policy learn", "policy test"),
    *("token show", "token narrow", "token verify", "identity"),
    *("tools", "top", "profile", "attest"),
    "state",  # test_state.py has its drop
    "keys",  # test_key_release.py has its start, releases and refusals
    "wait",
    *(
        "policy check",
        "policy diff",
        "policy compile",
        "policy explain",
        "workspace list",
        "workspace diff",
    ),
    *("log verify", "log prove", "log export", "log checkpoint", "pool status"),
    "bundle",  # it signs files; each node logs the bundle that it takes, see test_bundles.py
    "cni",  # it edits the node's files; the agent logs what it finds there, see test_cni.py
    "node",  # it runs the other commands, which log for themselves
    "template seal",  # it writes a folder of the caller's, on another machine
    *("template list", "template show", "template verify", "pod tombstones", "gpu list"),
}


def commands(agent, *prefix):
    text = agent.cli(*prefix, "--help").check().stdout
    names = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    return {
        name
        for word in names
        for name in (
            commands(agent, word)
            if not prefix
            and word in ("gpu", "log", "pod", "policy", "pool", "template", "token", "workspace")
            else [" ".join([*prefix, word])]
        )
    }


def summary(event):
    word = event.get("action", event["type"])
    return f"refused {word}" if event.get("refused") else word


def test_every_action_is_logged_with_its_actor(shared):
    agent, walked, seen = shared, {"run"}, 0

    def walk(actor, expected, *arguments):
        nonlocal seen
        walked.update((arguments[0], " ".join(map(str, arguments[:2]))))
        argv = [agent.machine.corpoclaw, *arguments]
        result = as_nobody(agent, argv) if actor == USER else agent.cli(*arguments)
        events, seen = agent.events()[seen:], len(agent.events())
        mine = [summary(event) for event in events if re.fullmatch(actor, event.get("actor", ""))]
        assert expected in mine, (arguments, result, events)

    policy, other = agent.policy_file(""), agent.policy_file("limits: {pids: 50}")
    with service(agent, CONFIG), sandbox(agent, before="touch made") as running:
        assert re.fullmatch(ROOT, agent.events("agent")[0]["actor"])
        assert re.fullmatch(ROOT, agent.events("start")[0]["actor"])
        box = listed(agent)[0]["sandbox"]
        walk(ROOT, "policy", "policy", "apply", policy, "--sandbox", box)
        walk(ROOT, "refuse", "policy", "apply", other, "--sandbox", box)
        walk(ROOT, "refused apply", "policy", "apply", policy, "--sandbox", "none")
        walk(USER, "refused apply", "policy", "apply", policy, "--sandbox", box)
        walk(USER, "refuse", "run", "--policy", policy, "--tenant", "other", "--", "true")
        walk(USER, "refused phase", "phase", "next", box)
        walk(ROOT, "refuse", "phase", "next", box)  # test_phases.py has those that succeed
        walk(USER, "refused approve", "approve", "none")  # test_approvals.py has the answers
        revoke = "token", "revoke", "--id", "0" * 20, "--sandbox", box
        walk(USER, "refused credential", *revoke)
        walk(ROOT, "refuse", *revoke)  # it has no broker; test_tokens.py has those that succeed
        walk(USER, "refused exec", "exec", box, "--", "true")
        walk(ROOT, "exec", "exec", box, "--", "true")
        walk(ROOT, "refused attach", "attach", box)  # test_attach.py has those that succeed
        walk(USER, "kill", "kill", box)
        walk(ROOT, "kill", "kill", "--task", "none")
        walk(ROOT, "kill", "kill", box)
        running.wait()
        walk(USER, "refused kill", "kill", "--task", "none", "--bar")
        walk(ROOT, "bar", "kill", "--task", "none", "--bar")
        walk(USER, "refused fleet", "lift", "--task", "none")
        walk(ROOT, "lift", "lift", "--task", "none")
        walk(ROOT, "restore", "workspace", "restore", box, "--path", "none")
        walk(ROOT, "drop", "workspace", "drop", box)
        for actor in USER, ROOT:  # test_pool.py has those that succeed
            walk(actor, "refused pool_set", "pool", "set", "none", "--size", "1")
            walk(actor, "refused pool_remove", "pool", "remove", "none")
            walk(actor, "refused gpu_clear", "gpu", "clear", "ff:1f.7")  # see test_gpu.py
        walk(USER, "refused template", "template", "build", "t", "--no-snapshot")
        walk(ROOT, "build_template", "template", "build", "t", "--no-snapshot")
        walk(USER, "refused template", "template", "import", "t", "none")
        walk(USER, "refused template", "template", "remove", "t")
        walk(ROOT, "remove_template", "template", "remove", "t")
        walk(USER, "refused model", "model", "pull", "none")  # test_models.py has the others
        for word, *arguments in (
            ("pod_lift", "pod", "lift", "none"),
            ("hold", "log", "hold", "h"),
            ("release", "log", "release", "h"),
            ("rotate_key", "log", "key", "rotate"),
            ("erase", "log", "erase", "--task", "none"),
            ("reload", "agent", "reload"),
            ("stop", "agent", "stop"),
        ):
            walk(USER, f"refused {word}", *arguments)
            walk(ROOT, word, *arguments)
    walk(ROOT, "kill", "kill", "--all")  # with no agent running

    assert commands(agent) - walked - READ_ONLY == set()


def test_every_request_of_a_caller_who_is_turned_away_is_logged(shared):
    with service(shared, CONFIG + "group: daemon\n"):
        as_nobody(shared, [shared.machine.corpoclaw, "ps"])
        with connect(shared) as connection:
            send(connection, "version: 1 kill {}")
            receive(connection)
    turned_away, malformed = (event for event in shared.events("admin") if event["refused"])

    assert (turned_away["action"], malformed["action"]) == ("call", "kill")
    assert re.fullmatch(USER, turned_away["actor"])


def test_no_request_names_its_own_actor():
    requests = re.findall(
        r"message \w+Request \{(.*?)\}", (SOURCE / "schemas/api.proto").read_text(), re.DOTALL
    )
    assert len(requests) > 8
    assert not [body for body in requests if " actor =" in body]


def test_a_flood_of_refusals_is_counted(shared):
    script = (
        "import socket\n"
        "for _ in range(400):\n"
        "    with socket.socket(socket.AF_UNIX) as call:\n"
        f"        call.connect('{shared.state_dir}/agent.sock'); call.recv(1)\n"
    )
    with service(shared, CONFIG + "group: daemon\n"):
        subprocess.run(["/usr/bin/python3", "-c", script], check=True, **AS_NOBODY)
    events = shared.events("admin")
    logged = sum(event["action"] == "call" for event in events)
    floods = [event for event in events if event["action"] == "flood"]

    assert 100 <= logged < 300
    assert logged + sum(int(event["detail"].split()[0]) for event in floods) == 400
    assert {event["actor"] for event in floods} == {f"nobody (uid {NOBODY.pw_uid})"}


def test_sudo_shows_who_logged_in_and_erasure_finds_them(shared):
    login = f'echo {NOBODY.pw_uid} >/proc/self/loginuid && exec "$0" kill --all'
    with service(shared, CONFIG + "default_tenant: staff\n"):
        shared.machine.run("sh", "-c", login, shared.machine.corpoclaw, env=shared.env).check()
        as_nobody(shared, shared.run_argv("", "true")).check_returncode()
        as_nobody(shared, shared.run_argv("", "true", options=["--tenant", "nobody"]))
        [kill] = (event for event in shared.events("admin") if event["action"] == "kill")
        assert kill["actor"].endswith(f", login uid {NOBODY.pw_uid})")
        assert [event["tenant"] for event in shared.events("start")] == ["staff"]
        shared.cli("log", "erase", "--user", "nobody").check()

    text = shared.cli("events", "--json").check().stdout
    assert ("nobody" in text, f"uid {NOBODY.pw_uid}" in text) == (False, False)
