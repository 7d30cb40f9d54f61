# SPDX-License-Identifier: Apache-2.0
"""Help, its examples, and what is said of a typo. No example is carried out."""

import itertools
import shlex
import subprocess
import sys

import pytest

from rig import BUILD, SOURCE

sys.path.insert(0, str(SOURCE / "deploy"))
from packager import commands

PROGRAM, INSIDE = BUILD / "bin/corpoclaw", BUILD / "lib/corpoclaw/corpoclaw-inside"
ENV = {"CORPOCLAW_STATE_DIR": "/nonexistent"}


def say(*words, program=PROGRAM):
    return subprocess.run([program, *words], env=ENV, capture_output=True, text=True, input="")


def split(line):
    """The words after `corpoclaw` that it reads itself."""
    words = shlex.split(line)
    words = words[words.index("corpoclaw") + 1 :]
    return list(itertools.takewhile(lambda word: word != "--" and word[0] not in "|<>", words))


@pytest.mark.parametrize("program", [PROGRAM, INSIDE], ids=["host", "inside"])
def test_every_command_has_an_example_whose_options_it_takes(program):
    top = commands.describe(program)
    known = {command.words[1:]: command for command in top.walk() if command.has_page}

    assert [words for words, command in known.items() if not command.examples] == []
    for words, command in known.items():
        for _, line in command.examples:
            given = split(line)
            named = max((key for key in known if list(key) == given[: len(key)]), key=len)
            assert named[: len(words)] == words, line
            assert not any(child.has_page for child in known[named].children), line
            # Without operands, which could keep --help from being seen.
            options = []
            for word, following in zip(given, [*given[1:], None], strict=True):
                if word.startswith("--"):
                    takes_value = known[named].options[word[2:]].value
                    assert following or not takes_value, line
                    options.append(f"{word}={following}" if takes_value else word)
            result = say(*named, *options, "--help", "--help", program=program)
            assert (result.returncode, result.stderr) == (0, ""), line
            assert line in result.stdout or not words


def test_help_is_a_command_too_and_runs_nothing():
    for words in [], ["log"], ["log", "verify"], ["run"]:
        told = say(*words, "--help").stdout
        assert say("help", *words).stdout == told != ""
    assert say("log", "help", "verify").stdout == say("log", "verify", "--help").stdout
    assert say("help", "run", "--profile", "offline", "true").stdout == told
    assert say("help", "node", "exec", "ps").stdout.startswith("Usage: corpoclaw node exec")
    assert say("help", "supervise").returncode == 2
    assert say("log", "verify", "--key", "/nonexistent", "--help").returncode == 0
    assert "Write policies:\n  policy " in say().stderr


def test_help_as_the_value_of_an_option_is_only_that():
    result = say("events", "--type", "--help")
    assert "unknown event type '--help'" in result.stderr


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("polcy", "did you mean 'policy'?"),
        ("work", "did you mean 'workspace'?"),
        ("help evnets", "did you mean 'events'?"),
        ("log verfy", "did you mean 'verify'?"),
        ("restore", "did you mean 'workspace restore'?"),
        ("supervis", "see `corpoclaw --help`"),
        ("log zzzzzz", "see `corpoclaw log --help`"),
        ("events --folow", "did you mean '--follow'?"),
        ("events --sinse=10m", "unknown option '--sinse'; did you mean '--since'?"),
        ("events --follow -json", "unknown option '-json'; did you mean '--json'?"),
        ("events --json=yes", "--json takes no value"),
        ("events --s 1", "'--sandbox' or '--since'?"),
        ("events --type kil", "did you mean 'kill'?"),
        ("policy check --profile ofline", "did you mean 'offline'?"),
        ("events --\x1b[2J", r"'--\x1b[2J'"),
    ],
)
def test_a_typo_gets_a_suggestion(line, answer):
    result = say(*line.split())
    assert result.returncode != 0
    assert answer in result.stderr
