# SPDX-License-Identifier: Apache-2.0
"""docs/plugins.md: its example is built outside the tree, and unsound plugins are refused."""

import re
import shutil
import signal

import pytest

from background import listed, sandbox
from rig import SOURCE
from rig.agent import FAILED, KILLED, mechanisms
from rig.egress_cases import CURL, FILES, allow
from rig.internet import GREETING

EXAMPLE = SOURCE / "docs/example-plugin/plain.c"
PLAIN = ["--runtime", "plain"]


@pytest.fixture
def build(agent, machine, plugins):
    """Runs the guide's commands in a folder of their own, on the example or on other text."""
    [commands] = re.findall(r"```sh\n(cc .*?)```", (SOURCE / "docs/plugins.md").read_text(), re.S)
    env = machine.environment({"PKG_CONFIG_PATH": str(agent.folder / "prefix/lib/pkgconfig")})

    def build(text=None):
        folder = machine.make_folder()
        (folder / "plain.c").write_text(text or EXAMPLE.read_text())
        machine.run("sh", "-ec", commands.replace("sudo ", ""), cwd=folder, env=env).check()

    return build


def test_the_example_isolates_and_the_filter_holds(agent, build, run, internet, events):
    build()
    (agent.folder / "secret").touch()
    script = f"""
        {CURL} https://files.example.com/hello > greeting
        test ! -e {agent.folder}/secret
        if touch /usr/new 2>/dev/null || touch /new 2>/dev/null; then exit 1; fi
        echo $$ $(ls /proc/$$/fd) $(grep CapEff /proc/self/status)
        exit 7"""

    allowed = run(allow(FILES), "sh", "-ec", script, options=PLAIN)
    assert allowed.status == 7, allowed
    assert re.fullmatch(r"2 0 1 2 (3 )?CapEff: 0+\n", allowed.stdout)
    assert (agent.workspace / "greeting").read_text() == GREETING
    assert events("exec")[0]["path"].endswith("sh")
    held = mechanisms(events("start")[0])
    assert held["kernel.modules"]["mechanism"] == "capabilities"
    assert held["kernel.socket_families"]["limitation"]

    internet.forget()
    assert run("", "sh", "-ec", script, options=PLAIN).status == KILLED
    assert internet.seen().packets == []

    assert run("", "absent", options=PLAIN).status == 127
    assert "shares the host's kernel" in run("trust: agent", "true", options=PLAIN).stderr
    with sandbox(agent, options=PLAIN) as waiting:
        refused = agent.cli("exec", listed(agent)[0]["sandbox"], "--", "true")
        assert (refused.status, "runs no further command" in refused.stderr) == (FAILED, True)
        waiting.send_signal(signal.SIGTERM)
        assert waiting.wait() == 128 + signal.SIGTERM


def test_an_old_plugin_runs_and_an_unsound_one_is_refused(agent, machine, build, plugins, run):
    def complaint():
        result = run("", "echo", "ran", options=PLAIN)
        assert (result.status, result.stdout) == (FAILED, ""), result
        return result.stderr

    def build_with(old, new):
        trap = f'__attribute__((constructor)) void f(void) {{ creat("{loaded}", 0); }}'
        assert old in EXAMPLE.read_text()
        build(EXAMPLE.read_text().replace(old, new) + trap)

    loaded = agent.folder / "loaded"
    build_with(".abi = CORPOCLAW_PLUGIN_ABI", ".abi = 99")
    assert "plugin ABI 99" in complaint()
    build_with(".size = sizeof(corpoclaw_plugin)", ".size = 64")
    assert "size of 64" in complaint()
    assert not loaded.exists()
    build_with(".destroy = plain_destroy", ".destroy = 1 ? NULL : plain_destroy")
    assert "leaves `destroy` unset" in complaint()
    assert loaded.exists()

    # The first release's struct ends before `identify`. What lies past it is not ours to read.
    build_with(".size = sizeof(corpoclaw_plugin)", ".size = 120, .identify = (void *)1")
    assert run("", "echo", "ran", options=PLAIN).check().stdout == "ran\n"

    (plugins / "plain.so").chmod(0o757)
    assert f"run `chmod go-w {plugins}/plain.so`" in complaint()
    (plugins / "plain.so").chmod(0o755)
    shutil.chown(plugins.parent, "nobody")
    assert f"run `chown -h root {plugins.parent}`" in complaint()
    shutil.chown(machine.corpoclaw, "nobody")
    run("", "true", options=PLAIN).check()

    (plugins / "plain.so").write_text("not a program")
    assert "is no shared object" in complaint()


def test_the_installed_header_stands_alone_in_strict_c(agent, machine, plugins):
    header = agent.folder / "prefix/include/corpoclaw/plugin.h"

    machine.run("cc", "-std=c11", "-pedantic-errors", "-fsyntax-only", "-xc", header).check()
    machine.run("clang-19", "-pedantic-errors", "-fsyntax-only", "-xc++", header).check()
