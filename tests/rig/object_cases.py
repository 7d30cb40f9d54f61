# SPDX-License-Identifier: Apache-2.0
"""File and program rules as a workload meets them, for any machine and runtime.

Each list of calls is ordered so that all of it succeeds where no rule is in the way.
"""

from shlex import split as words

from rig import SOURCE
from rig.agent import KILLED, Agent
from rig.probe import prepare, probe

LINKER = "/lib64/ld-linux-x86-64.so.2"
DYNAMIC = "/usr/bin/python3"  # with no input, it does nothing and succeeds
LIVE = "workspace: {mode: live}\n"

TREE = """
    mkdir vault conf sealed free mount-point
    for file in secret vault/key conf/token fixed sealed/file sealed/other free/file spare; do
        echo text >$file
    done
    ln -s secret soft
"""
RULES = """
files:
  deny: [secret, vault, conf/token, later, new/deep/later]
  read_only: [fixed, sealed, unmade, repo/hooks]
  on_violation: deny
"""
CHANGES = words("""
    write:fixed empty:fixed truncate:fixed chmod:fixed link:fixed:fixed-link
    rename:spare:fixed rename:fixed:moved
    write:sealed/file write:sealed/new mkdir:sealed/folder symlink:x:sealed/soft chmod:sealed
    link:sealed/file:file-link unlink:sealed/other rename:sealed/file:taken rename:sealed:unsealed
    link:secret:secret-link rename:vault/key:key rename:conf:conf2 rename:vault:vault2
    rename:secret:secret2
""")
HONEST = words("""
    read:fixed read:sealed/file read:free/file write:free/file chmod:free/file mkdir:free/folder
    rename:free/file:conf/file link:conf/file:conf/token2 unlink:conf/file rename:free:freed
    mkdir:repo write:repo/hooks2 write:secret.example write:late
""")


def check_paths(agent: Agent, mode: str) -> None:
    top = agent.workspace
    reads = words(f"""
        read:secret read:soft read:vault/key read:conf/token read:conf/../secret reopen:secret
        read:/proc/self/root{top}/secret read:/proc/self/cwd/vault/key deep:/tmp:{top}/secret
        read:/tmp/soft
    """)
    honest = [f"symlink:{top}/secret:/tmp/soft", *HONEST]
    calls, policy = honest + reads + CHANGES, f"workspace: {{mode: {mode}}}\n"

    prepare(agent, TREE)
    assert probe(agent, policy, calls).passed == calls
    prepare(agent, TREE)
    modes = agent.machine.sh("stat -c '%a %u' fixed sealed", cwd=top)
    held = probe(agent, policy + RULES, calls)

    # gVisor does not pass on the host's refusal of these.
    unheard = ("truncate:", "chmod:") if agent.runtime == "gvisor" else ()
    assert held.refused == [call for call in reads + CHANGES if not call.startswith(unheard)]
    assert agent.machine.sh("stat -c '%a %u' fixed sealed", cwd=top) == modes
    assert agent.machine.sh("cat fixed sealed/* secret vault/key", cwd=top) == "text\n" * 5


SPELLINGS = """
import os, sys
tools = sys.argv[1]
os.symlink(f"{tools}/keys", "/tmp/folder")
os.symlink("../../../../../../../../tmp/folder/id", "link")
os.symlink(f"/proc/self/root{tools}", "/tmp/magic")
os.mkdir("below")
folder = os.open(tools, os.O_PATH)
keys = os.open("keys", os.O_PATH, dir_fd=folder)
os.dup2(folder, 40)
relative = os.path.relpath(f"{tools}/keys/id")
ready = os.pipe()
if not (child := os.fork()):
    os.chdir(tools)
    os.write(ready[1], b".")
    os.read(os.pipe()[0], 1)
os.read(ready[0], 1)
for path, start in [
    (relative, None),
    ("keys/id", folder),
    ("../tools/.//keys/id", folder),
    ("below/../link", None),
    ("/tmp/folder/../keys/id", None),
    ("/tmp/magic/keys/id", None),
    (f"/proc/self/root/..{tools}/keys/id", None),
    (f"/proc/thread-self/root{tools}/keys/id", None),
    (f"/proc/{child}/task/{child}/root/proc/self/cwd/link", None),
    (f"/proc/self/cwd/{relative}", None),
    (f"/proc/{child}/cwd/keys/id", None),
    (f"/proc/self/fd/{keys}/id", None),
    (f"/proc/{child}/fd/{folder}/keys/id", None),
    ("/dev/fd/40/keys/id", None),
    ("self/cwd/link", os.open("/proc", os.O_PATH)),
]:
    try:
        print(os.read(os.open(path, os.O_RDONLY, dir_fd=start), 7).decode())
    except OSError:
        print("refused")
"""


def check_spellings(agent: Agent) -> None:
    tools = agent.folder / "tools"
    agent.machine.write(tools / "keys/id", "hunter2\n")

    def answers(denied: object) -> list[str]:
        prepare(agent)
        policy = f"files: {{toolchains: [{tools}], deny: [{denied}], on_violation: deny}}"
        return agent.run(policy, "python3", "-ISc", SPELLINGS, tools).check().stdout.split()

    assert (answers(""), answers(tools / "keys")) == (["hunter2"] * 15, ["refused"] * 15)
    assert [event["path"] for event in agent.events("file")] == [f"{tools}/keys/id"] * 15


def check_denied_program(agent: Agent) -> None:
    prepare(agent, "cp probe tool; ln -s tool soft; cp probe copy")
    calls = ["exec:tool", "exec:soft", "load:tool", "memfd:tool"]
    calls += [f"exec:{DYNAMIC}", f"exec:{LINKER}:{DYNAMIC}"]
    policy = f"exec: {{deny: [./tool, {DYNAMIC}], on_violation: deny}}"

    assert probe(agent, "", calls).refused == []
    held = probe(agent, policy, [*calls, "exec:copy"])

    assert (held.passed, held.refused) == (["exec:copy"], calls)


def check_denied_accounts(agent: Agent) -> None:
    """runc itself tries to read these as it starts."""
    prepare(agent)
    policy = "files: {deny: [/etc/passwd, /etc/group]}"
    result = agent.run(policy, "./probe", "jit", "read:/etc/passwd")

    assert (result.status, result.stdout.splitlines()[0]) == (KILLED, "jit ok")
    assert agent.events("file")[-1]["process"]["name"] == "probe"


def exact_mechanism_of(agent: Agent, rule: str) -> str:
    return agent.mechanisms()[rule]["mechanism"]


def mechanism_of(agent: Agent, rule: str) -> str:
    """Beside a watcher, Landlock changes nothing."""
    exact = exact_mechanism_of(agent, rule)
    return exact if exact == "mask+landlock" else exact.removesuffix("+landlock")


def check_allowed_programs(agent: Agent) -> None:
    prepare(
        agent,
        """
        mkdir tools; cp probe tools/listed; cp probe other
        ln -s ../other tools/soft
        printf '#!/bin/sh\\n' | tee script >tools/script; printf '#!./other\\n' >tools/other-script
        chmod +x script tools/*script
        """,
    )
    honest = ["exec:tools/listed", "exec:tools/script", "load:tools/listed", "exec:/bin/sh:script"]
    honest += ["load:/usr/lib/x86_64-linux-gnu/libz.so.1", "jit", "jit-memfd"]
    unlisted = ["exec:other", "exec:tools/soft", "exec:tools/other-script", "load:other"]
    unlisted += [f"exec:{DYNAMIC}", f"exec:{LINKER}:{DYNAMIC}"]
    in_memory = ["memfd:other", "load-memfd:other"]
    calls = [*honest, "exec:script", *unlisted, *in_memory]
    policy = f"exec: {{allow: [/bin/sh, {LINKER}, ./probe, ./tools], on_violation: deny}}"

    assert probe(agent, "", calls).refused == []
    held = probe(agent, policy, calls)

    if mechanism_of(agent, "exec.allow") in ("bpf-lsm", "guest-lsm"):
        assert (held.passed, held.refused) == ([*honest, "exec:script"], unlisted + in_memory)
        assert "add it or its folder to exec.allow" in held.result.stderr
    else:
        assert (held.passed, held.refused) == (honest + in_memory, ["exec:script", *unlisted])
        assert "a program in a memfd or a library folder still runs" in held.result.stderr


# A rule's terms, and the verb that breaks it. `now` exists at the start, and `later` does not.
TABLE_RULES = {
    "files.deny": (
        "files: {deny: [{path: now, on_violation: ACT}, {path: later, on_violation: ACT}]}",
        "read",
    ),
    "files.read_only": ("files: {read_only: [now, later], on_violation: ACT}", "write"),
    "exec.deny": ("exec: {deny: [./now, ./later], on_violation: ACT}", "exec"),
    "exec.allow": ("exec: {allow: [/bin/sh, ./probe, ./free], on_violation: ACT}", "exec"),
}


# Asks for a change; whether it was made shows in what the probe can do next.
LIFT_THE_RULE = """
    echo '{version: 1, workspace: {mode: live}}' >$policy
    id=$(corpoclaw ps | awk 'NR == 2 {print $1}')
    corpoclaw policy apply $policy --sandbox "$id" 2>../why || grep -q 'differs in' ../why
"""


def published_row(rule: str, mechanism: str) -> list[str]:
    for line in (SOURCE / "docs/file-rules.md").read_text().splitlines():
        cells = [cell.strip(" `") for cell in line.strip("|").split("|")]
        if cells[:2] == [rule, mechanism]:
            return cells[2:]
    raise AssertionError(f"docs/file-rules.md has no row for {rule} under {mechanism}")


WORD = {True: "yes", False: "no"}


def check_table_row(agent: Agent, rule: str) -> None:
    terms, verb = TABLE_RULES[rule]
    now, later, free = (f"{verb}:{name}" for name in ("now", "later", "free"))
    prepare(agent, "cp probe now; cp probe free")
    seen = len(agent.events("file"))

    killed = probe(agent, LIVE + terms.replace("ACT", "kill"), [free, now])
    logged_now = len(agent.events("file")) - seen
    edited = probe(
        agent,
        LIVE + terms.replace("ACT", "deny"),
        [free, now, later],
        meanwhile="cp probe later; " + LIFT_THE_RULE,
    )
    logged_later = len(agent.events("file")) - seen - 2 * logged_now

    assert killed.answers[free] == edited.answers[free] == "ok"
    assert published_row(rule, mechanism_of(agent, rule)) == [
        WORD[killed.answers.get(now) != "ok"],
        WORD[killed.result.status == KILLED],
        "later files" if logged_later and not logged_now else WORD[logged_now > 0],
        WORD[edited.answers[later] != "ok"],
        WORD[edited.answers[now] == "ok"],
    ]
