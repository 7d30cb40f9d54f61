# SPDX-License-Identifier: Apache-2.0
"""Clones of one snapshot differ, and so does what a daemon in them draws. See tools/dice.c."""

import shutil
import time
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest

from background import finish, listed, process
from machines import TCG, busybox_root
from rig import BUILD, SOAK
from rig.agent import FAILED, KILLED
from rig.guest import kernel
from rig.internet import ECHO

TOGETHER = 3
CLONES = 50 if SOAK else 12
POLICY = f"egress: {{allow: [{{cidr: {ECHO}/32, ports: [443]}}]}}"
FROM_DAEMON = {"tls_random", "daemon_uuid"}
FROM_KERNEL = {"getrandom", "kernel_uuid", "machine_id", "boot_id"}
HELLO_RANDOM = slice(11, 43)  # after the record's and the handshake's headers and the version


def dice_root(folder):
    root = busybox_root(folder / "dice-root")
    shutil.copy(BUILD / "tests/dice", root / "bin")
    (root / "etc/plans").write_text("on the root disk\n")
    return root


def hook(folder, name, script, interpreter="/bin/sh"):
    (folder / name).write_text(f"#!{interpreter}\n{script}\n")
    return "--clone-hook", folder / name


def build(agent, name, *options):
    agent.cli("template", "build", name, *TCG, "--memory", "256MiB", *options).check()
    return [*TCG, "--template", name]


@pytest.fixture(scope="module")
def dice_template(template_store):
    """Its snapshot believes that it is 2001."""
    folder = template_store.agent.folder
    return template_store.build(
        "dice",
        *("--folder", dice_root(folder), "--disk", "16MiB"),
        *hook(folder, "10-dice", "", interpreter="/bin/dice reseed"),
        *("--warm-up", "dice serve; dice mark; date -s 2001-01-01"),
    )


def hear(run):
    values = defaultdict(list)
    while (line := run.stdout.readline()) != "end\n":
        assert line, run.stderr.read()
        name, value = line.split()
        values[name].append(value)
    return values


def measure(agent, internet, options, count):
    """What each of `count` clones that live together has drawn, as lists by name."""
    argv = agent.run_argv(POLICY, "dice", "draw", ECHO, options=options)
    internet.forget()
    with ExitStack() as stack:
        runs = [stack.enter_context(process(agent, argv)) for _ in range(count)]
        clones = [hear(run) for run in runs]
        assert [finish(run)[0] for run in runs] == [0] * count
    sent = {packet.payload for packet in internet.seen().packets_to(ECHO)}  # some came twice
    for clone in clones:
        [hello] = [payload for payload in sent if clone["host"][0].encode() in payload]
        assert (hello[0], hello[5]) == (22, 1), "a handshake record with a ClientHello"
        clone["tls_random"] = [hello[HELLO_RANDOM].hex()]
    return clones


def repeated(clones, names):
    """Those of `names` of which any value came twice."""
    assert all(clone[name] for clone in clones for name in names)
    counts = Counter((name, value) for clone in clones for name in names for value in clone[name])
    return {name for (name, _), count in counts.items() if count > 1}


def test_clones_differ(agent, internet, dice_template):
    options, clones = dice_template.install(agent), []

    while len(clones) < CLONES:
        began = time.time()
        together = measure(agent, internet, options, min(TOGETHER, CLONES - len(clones)))
        assert repeated(together, {"address"}) == set()
        for clone in together:
            # An emulated clock is calibrated roughly. The snapshot's is decades off.
            for clock in clone["hook_clock"] + clone["clock"]:
                assert began - 1 < float(clock) < time.time() + 60
            # The hook came after the name, and before the network and the command.
            assert (clone["hook_host"], clone["hook_address"]) == (clone["host"], [])
        clones += together

    assert repeated(clones, FROM_KERNEL | FROM_DAEMON | {"host"}) == set()
    assert [event["boot"] for event in agent.events("start")] == ["restored"] * CLONES


def is_before_the_kernels_own_reseed(clone):
    """6.1 reseeds at a draw once its seed is half as old as the machine, or a minute old."""
    marked, drawn = float(clone["marked_at"][0]), float(clone["drawn_at"][0])
    return drawn - marked < min(drawn / 2 - 1, 60) - 0.1


def measure_with_no_other_help(agent, internet):
    """Two clones with no hook, no VMGenID driver, and no periodic reseed before they have drawn.

    Where the host is too slow for that, a template that has idled for longer gives them more time.
    """
    older = kernel.fetch("6.1")
    config = older.image.with_name(f"config-{older.modules.name}").read_text()
    assert "CONFIG_VMGENID=y" not in config
    parts = "--kernel", older.image, "--folder", dice_root(agent.folder), "--disk", "16MiB"
    for idle in 3, 15, 40:
        warm_up = f"dice serve; sleep {idle}; dice mark"
        clones = measure(agent, internet, build(agent, "t", *parts, "--warm-up", warm_up), 2)
        if all(map(is_before_the_kernels_own_reseed, clones)):
            return clones
    pytest.fail("no clones drew before their kernel reseeded itself")


@pytest.mark.soak
def test_the_reseed_is_enough_for_the_kernel_but_a_daemon_repeats_without_its_hook(agent, internet):
    clones = measure_with_no_other_help(agent, internet)

    assert repeated(clones, FROM_KERNEL | FROM_DAEMON) == FROM_DAEMON


def test_without_the_reseed_getrandom_repeats(agent, internet, plugins):
    shutil.copy(BUILD / "tests/unseeded-guest-init", plugins.parent / "guest-init")

    # Each kernel has drawn a few times for itself, so the two lists are shifted, but overlap.
    assert repeated(measure_with_no_other_help(agent, internet), {"getrandom"}) == {"getrandom"}


def test_a_daemon_outlasts_the_pool_works_in_the_run_and_ends_with_it(agent, dice_template):
    (agent.workspace / "question").write_text("in the workspace\n")
    script = f"""
        cd {agent.workspace}; id -u; cat question /etc/plans; echo from the daemon >answer
        until dmesg | grep -o 'crng reseeded due to virtual machine fork'; do sleep 0.1; done
        sleep 9999 >/dev/null &
    """
    options = dice_template.install(agent)
    agent.cli("pool", "set", "dice", "--size", "1", "--wait").check()

    result = agent.run("", "dice", "sh", script, options=options).check()

    assert result.stdout.splitlines() == [
        *("0", "in the workspace", "on the root disk"),
        "crng reseeded due to virtual machine fork",
    ]
    assert (agent.workspace / "answer").read_text() == "from the daemon\n"
    assert [event["boot"] for event in agent.events("start")] == ["pool"]
    assert listed(agent) == []


def test_a_daemon_is_held_to_each_runs_rules(agent, internet, dice_template):
    options = dice_template.install(agent)

    read = agent.run("files: {deny: [/etc/plans]}", "dice", "sh", "cat /etc/plans", options=options)
    sent = agent.run("", "dice", "draw", ECHO, options=options)

    assert (read.status, read.stdout, sent.status) == (KILLED, "", KILLED), (read, sent)
    assert "/etc/plans" in read.stderr and ECHO in sent.stderr
    assert internet.seen().packets == []


@pytest.mark.parametrize("script", ["exit 3", *(["sleep 9999"] if SOAK else [])])
@pytest.mark.soak
def test_a_hook_that_fails_or_hangs_fails_the_run(agent, script):
    ending = "ended with status 3" if script == "exit 3" else "did not end in time"
    options = build(
        *(agent, "t", "--folder", busybox_root(agent.folder / "root"), "--disk", "16MiB"),
        *hook(agent.folder, "30-last", "echo after the last >/order"),
        *hook(agent.folder, "20-bad", f"seq 9999; cat /order; {script}"),
        *hook(agent.folder, "10-first", "echo after the first >/order"),
    )

    result = agent.run("", "echo", "the command has run", options=options)

    assert (result.status, result.stdout) == (FAILED, "")
    assert f"/etc/corpoclaw/clone.d/20-bad {ending}" in result.stderr
    assert "9999 after the first" in result.stderr
