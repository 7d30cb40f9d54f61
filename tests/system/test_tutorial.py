# SPDX-License-Identifier: Apache-2.0
"""The README and then docs/tutorial.md, typed by a user of a host that never had CorpoClaw."""

import re
from contextlib import ExitStack
from itertools import pairwise
from shlex import quote

import pytest

from background import PATIENCE, process
from packaged import private_host
from rig import SOURCE, SYSTEM_PATH
from rig.internet import RESOLVER
from rig.machine import wait_for
from transcripts import Command, File, is_shown, steps_of

PAGES = [SOURCE / "README.md", SOURCE / "docs/tutorial.md"]
INSTALL = "sudo apt install ./build/packages/corpoclaw_*.deb"
KEY = "sk-tutorial-7f3a9c41"

# Each command that is not run as it stands, the file that covers it, and the words there that do.
ELSEWHERE = {
    "scripts/test": (".ci/run", "scripts/test"),
    "scripts/demo": ("tests/system/test_scripts.py", "def test_the_demo("),
    "scripts/package deb": ("tests/system/packaged.py", 'make(machine, "deb")'),
    INSTALL: ("tests/system/test_packages.py", "def test_the_deb_from_installation_to_purge("),
    "sudo npm install -g @anthropic-ai/claude-code": (
        "tests/rig/agent-clis/package.json",
        '"@anthropic-ai/claude-code"',
    ),
    "sudo corpoclaw run --profile claude-code -- claude": (
        "tests/system/test_agent_clis.py",
        "def test_it_edits_a_file_and_runs_the_tests(",
    ),
}

SET_UP = """
rm -f /etc/resolv.conf
echo nameserver {resolver} >/etc/resolv.conf
cat ca.pem >>/etc/ssl/certs/ca-certificates.crt
mkdir -p {homes}/ada/project
mount --bind {homes} /home
useradd --no-log-init --no-create-home ada
chown -R ada: /home/ada
"""
AS_ADA = "setpriv --reuid=ada --regid=ada --init-groups env HOME=/home/ada USER=ada"
AS_ROOT = "env SUDO_USER=ada SUDO_UID=$(id -u ada) SUDO_GID=$(id -g ada)"


class Reader:
    """Ada, in ~/project. Each command is a new login, and `sudo` asks her for no password."""

    def __init__(self, host, stack):
        self.host, self.stack, self.status = host, stack, 0
        host.agent.env = {"PATH": SYSTEM_PATH}
        host.sh(SET_UP.format(resolver=RESOLVER, homes=host.agent.folder / "homes"))

    def install(self, deb):
        """Does what apt and systemd would."""
        self.host.run("dpkg", "--install", deb).check()
        self.host.sh("mkdir /var/log/corpoclaw")
        agent = self.host.agent
        service = self.stack.enter_context(process(agent, [agent.machine.corpoclaw, "agent"]))
        self.stack.callback(service.wait, PATIENCE)
        self.stack.callback(service.terminate)
        assert "ready" in service.stderr.readline()

    def write(self, file):
        owner = "" if file.path.startswith("/etc/") else AS_ADA
        self.host.sh(f"cd ~ada/project; printf %s {quote(file.text)} | {owner} tee {file.path}")

    def type(self, line):
        """What the terminal would show. After `sudo`, a pipe or a redirection is still hers."""
        if line == "echo $?":
            shown, self.status = f"{self.status}\n", 0
            return shown
        script = f"{AS_ADA} bash -o pipefail -ec {quote(line)}"
        if parts := re.fullmatch(r"sudo (.*?)( [|>].*)?", line):
            rest = quote(f"cat{parts[2] or ''}")
            script = f"USER=ada; {AS_ROOT} {parts[1]} | {AS_ADA} bash -o pipefail -ec {rest}"
        script = f"exec 2>&1; cd ~ada/project; {script}"
        result = self.host.run("bash", "-o", "pipefail", "-c", script)
        self.status = result.status
        if line.endswith("agent reload"):  # nobody types faster than a file sink writes
            wait_for(self.sinks_are_level, "the sinks")
        return result.stdout

    def sinks_are_level(self):
        return not re.search(r'"lag_records": *[1-9]', self.host.sh("corpoclaw sinks --json"))


def all_steps():
    return [step for page in PAGES for step in steps_of(page)]


def lines_of(steps):
    return [step.line for step in steps if isinstance(step, Command)]


def test_a_new_user_can_follow_the_readme_and_the_tutorial(agent, deb, internet, origin):
    origin.handlers["/v1/models"] = lambda request: request.reply(200, b'{"models": []}\n')
    wrong = []
    with private_host(agent) as host, ExitStack() as stack:
        reader = Reader(host, stack)
        for step, following in pairwise([*all_steps(), None]):
            if isinstance(step, File):
                reader.write(step)
            elif step.line == INSTALL:
                reader.install(deb)
            elif step.line not in ELSEWHERE and not step.line.startswith("scripts/run "):
                printed = reader.type(step.line)
                print(f"$ {step.line}\n{printed}", end="")
                failed = reader.status and lines_of([following]) != ["echo $?"]
                if failed or not is_shown("…" if step.output is None else step.output, printed):
                    wrong.append(f"{step.place}: {step.line} ({reader.status})")

    assert wrong == []
    received = [(request.method, request.headers["x-api-key"]) for request in origin.received]
    assert received == [("GET", None), ("GET", KEY)]
    assert "attacker" not in repr(internet.seen().requests)


def test_the_commands_that_need_the_checkout(agent, machine):
    lines = [line for line in lines_of(all_steps()) if line.startswith("scripts/run ")]

    assert lines
    for line in lines:
        machine.run("sh", "-c", f"{SOURCE}/{line}", cwd=agent.workspace, env=agent.env).check()


@pytest.mark.parametrize("line", ELSEWHERE)
def test_a_command_that_is_not_run_here_is_covered_elsewhere(line):
    path, words = ELSEWHERE[line]

    assert line in lines_of(all_steps())
    assert words in (SOURCE / path).read_text()


def test_output_may_differ_only_where_it_is_unstable():
    shown = "sandbox 59ef43f9932d sent  3.1 KiB\n…\n2 passed\n"

    assert is_shown(shown, "sandbox 0123456789ab sent 12 B\none\ntwo\n2 passed\n")
    assert not is_shown(shown, "sandbox 0123456789ab sent 12 B\none\n3 passed\n")
    assert not is_shown(shown, "sandbox 0123456789ab sent 12 B\none\n2 passed\nmore\n")


@pytest.mark.parametrize("block", ["```\nls\n```", "```bash\nls\n```", "```yaml\na: 1\n```"])
def test_no_block_is_passed_over(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")

    with pytest.raises(ValueError, match=r"page\.md:3"):
        list(steps_of(page))
