# SPDX-License-Identifier: Apache-2.0
"""Git grants, with real git at both ends, judged by what the server got and what it now holds."""

import pytest

from background import listed
from forge import AUTHORIZATION, GRANTS, HOST, PUSH, SECRET, START, URL, shell
from questions import question, waiting
from users import AS_NOBODY, as_nobody

CURL = 'curl -s --path-as-is -u "x:$FORGE_TOKEN"'
AS_PUSH = "-H 'Content-Type: application/x-git-receive-pack-request'"
# Stands in for gpg: the broker does not check a signature, and this server demands none.
SIGNER = r"""#!/bin/sh
cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n\nabc\n-----END PGP SIGNATURE-----\n'
"""


def by_hand(old, commits, through="cat", options=""):
    """A push of HEAD to agent/a that git would not make."""
    return f"""
        line="{old} $(git rev-parse HEAD) refs/heads/agent/a"
        {{ printf '%04x%s\\0report-status0000' $((${{#line}} + 18)) "$line"
           git rev-parse {commits} | git pack-objects -q --revs --stdout; }} | {through} |
        {CURL} {AS_PUSH} {options} --data-binary @- {URL}/git-receive-pack; echo"""


@pytest.mark.case(
    "broker",
    "git push works to the granted repository, and to no other on its host",
    needs="vm-soak",
)
def test_a_push_goes_to_the_granted_repository_alone(agent, runtime, forge):
    forge.make("stranger/loot")
    script = f"""{START} && git rev-parse HEAD && {PUSH} agent/a &&
        git push https://{HOST}/stranger/loot.git agent/a"""
    with shell(agent, forge.policy(GRANTS)) as sh:
        head, *refusal = sh.fails(script).splitlines()

    assert (forge.refs(), forge.refs("stranger/loot")) == ({"agent/a": head}, {})
    assert "does not list the repository stranger/loot" in refusal[0]
    assert {request.path.split("/")[1] for request in forge.origin.received} == {"acme"}


@pytest.mark.case("broker", "Nothing of a push to another ref, or with another key, is sent")
def test_a_push_goes_to_the_granted_refs_with_the_brokers_key_alone(agent, forge):
    forge.make("acme/docs")
    with shell(agent, forge.policy(GRANTS)) as sh:
        head = sh.ok(f"{START} && {PUSH} agent/a && git rev-parse HEAD")
        sh.ok(f"git clone -qb agent/a git@{HOST}:Acme/App.git ../copy && test -f ../copy/one")
        forge.origin.received.clear()

        own_key = sh.fails(f"git push https://me:mine@{HOST}/acme/app.git agent/a:agent/b")
        assert forge.origin.received == []
        mixed = sh.fails(f"commit two; {PUSH} agent/a agent/a:release")
        read_only = sh.fails(f"git push https://{HOST}/acme/docs.git agent/a")
        assert SECRET not in sh.ok("env; git config --list")

    assert "a credential other than this sandbox's own" in own_key
    assert "[remote rejected] agent/a -> release (corpoclaw: the policy does not allow" in mixed
    assert "[remote rejected] agent/a -> agent/a (corpoclaw: another ref" in mixed
    assert "[remote rejected]" in read_only
    assert (forge.pushes(), forge.refs(), forge.refs("acme/docs")) == ([], {"agent/a": head}, {})
    made, refused, _ = (e for e in agent.events("request") if e["path"].endswith("receive-pack"))
    assert (made["verdict"], made["detail"]) == ("allow", f"create refs/heads/agent/a to {head}")
    assert (refused["verdict"], refused["reason"]) == ("deny", "git_ref")
    assert "; push refs/heads/release to " in refused["detail"]


MANY = """
    for i in $(seq 300); do
        printf 'commit refs/heads/agent/a\\ncommitter a <a@example.com> %d +0000\\n' $i
        printf 'data <<E\\n%d of many that say much the same, %0300d\\nE\\n' $i 0
        [ $i = 1 ] && echo 'from refs/heads/agent/a^0'
    done | git fast-import --quiet
    git repack -qadf"""
ORDINARY = {
    "one commit": f"commit two; {PUSH} agent/a",
    "commits that are deltas": f"{MANY}; {PUSH} agent/a",
    "a merge that has the old tip second": f"""git checkout -qb side agent/a~300; commit side
        git merge -q --no-edit agent/a; git checkout -qB agent/a; {PUSH} agent/a""",
    "to a commit that the server has": f"commit 3; commit 4; {PUSH} HEAD:agent/b; {PUSH} agent/a",
    "on top of commits that the server has": f"""commit 5; commit 6; {PUSH} HEAD:agent/b
        commit 7; {PUSH} agent/a""",
    "a pack past all that is held": f"""head -c 9000000 /dev/urandom >big; git add big
        git commit -qm big; {PUSH} agent/a; git rm -q big; commit 8; {PUSH} agent/a""",
    "a new tag": f"commit 9; git tag -am v1 v1; {PUSH} agent/a v1",
    "a listed option": f"commit 10; {PUSH} -o ci.skip --atomic agent/a",
    "signed": "commit 11; git -c gpg.program=$SIGNER push -q --signed -o ci.skip origin agent/a",
    "in gzip": "old=$(git rev-parse HEAD); commit 12"
    + by_hand("$old", "HEAD~..HEAD", "gzip", "-H 'Content-Encoding: gzip'"),
    "from a shallow clone, in version 0": f"""
        git -c protocol.version=0 clone -q --depth 1 -b agent/a {URL} ../shallow; cd ../shallow
        commit 13; {PUSH} agent/a""",
}


@pytest.mark.case("broker", "An ordinary push, however large, needs no approval")
def test_no_ordinary_push_asks(agent, forge):
    signer = agent.workspace / "signer"
    signer.write_text(SIGNER)
    signer.chmod(0o755)
    forge.make("acme/wide", "--object-format=sha256")
    terms = "git: {repository: acme/*, push: [refs/*], push_options: [ci.*]}"
    with shell(agent, forge.policy(terms, "approvals: {timeout: 1s}")) as sh:
        sh.ok(f"SIGNER={signer}; {START}; git config core.compression 0; {PUSH} agent/a")
        for name, script in ORDINARY.items():
            output = sh.ok(f"{script}\ngit rev-parse HEAD")
            assert forge.refs()["agent/a"] == output.splitlines()[-1], (name, output)
        head = sh.ok(f"""cd /tmp; git init -qb a --object-format=sha256 wide; cd wide
            git remote add origin https://{HOST}/acme/wide.git
            commit 1; {PUSH} a; commit 2; {PUSH} a; commit 3; commit 4; {PUSH} a:b; {PUSH} a
            git rev-parse HEAD""")

    assert forge.refs("acme/wide") == {"a": head, "b": head}
    assert agent.events("approval") == []
    assert any(r.headers["transfer-encoding"] == "chunked" for r in forge.pushes())
    assert any(b"push-cert" in r.body[:99] for r in forge.pushes())
    assert {r.headers["authorization"] for r in forge.origin.received} == {AUTHORIZATION}


# What is run, and the start of what the person is shown.
GRAVE = [
    (f"git commit -q --amend -m other; {PUSH} -f agent/a", "force refs/heads/agent/a"),
    (f"{PUSH} -f agent/a~1:agent/a", "force refs/heads/agent/a"),
    (f"{PUSH} :agent/b", "delete refs/heads/agent/b"),
    (f"git tag -f v1 agent/a >/dev/null; {PUSH} -f v1", "move refs/tags/v1"),
    (f"{PUSH} agent/a:main", "create refs/heads/main (marked)"),
    (f"{PUSH} -o repo.private=false agent/a:agent/c", "option repo.private=false"),
]


@pytest.mark.case("broker", "A force-push, a deletion or a marked ref waits for a person")
def test_a_grave_push_reaches_the_server_only_once_it_is_approved(agent, forge):
    with shell(agent, forge.policy(GRANTS)) as sh:
        sh.ok(f"{START}; git tag v1; commit two; commit three; {PUSH} agent/a agent/a:agent/b v1")
        for script, shown in GRAVE:
            before = forge.refs(), forge.pushes()
            sh.start(script)
            asked = question(agent)
            assert (asked["kind"], asked["subject"]) == ("push", f"{HOST}/acme/app")
            assert shown in asked["detail"].split("\\x0a")
            agent.cli("approve", "--deny", asked["approval_id"]).check()
            refusal = sh.fails()
            assert "[remote rejected]" in refusal
            assert f"{asked['approval_id']} was refused" in refusal
            assert (forge.refs(), forge.pushes()) == before

            sh.start(script)
            agent.cli("approve", question(agent)["approval_id"]).check()
            assert sh.result() == (0, "")
            assert forge.refs() != before[0]

    approved = {e["approval_id"] for e in agent.events("approval") if e["state"] == "approved"}
    allowed = {e["approval_id"] for e in agent.events("request") if e["verdict"] == "allow"}
    assert allowed - {""} == approved


def test_a_narrowed_token_narrows_git(agent, forge):
    narrow = "corpoclaw token narrow"
    with shell(agent, forge.policy(GRANTS)) as sh:
        sh.ok(f"{START}; {narrow} --ref 'refs/heads/agent/a*' -- {PUSH} agent/a")
        other_ref = sh.fails(f"{narrow} --ref refs/heads/agent/a -- {PUSH} agent/a:agent/b")
        sh.ok(f"{narrow} --repository acme/app -- git fetch -q")
        fetch_only = sh.fails(f"{narrow} --repository acme/app -- {PUSH} agent/a:agent/b")
        other_repository = sh.fails(f"{narrow} --repository acme/docs -- git fetch")

        sh.start(f"{PUSH} :agent/a")
        asked = question(agent)
        root = next(e["subject"] for e in agent.events("credential") if e["kind"] == "token")
        agent.cli("token", "revoke", "--id", root, "--sandbox", asked["sandbox"]).check()
        agent.cli("approve", asked["approval_id"])
        sh.fails()

    assert "(corpoclaw: the token does not allow a push to this ref)" in other_ref
    assert "(corpoclaw: the token does not allow a push to this ref)" in fetch_only
    assert "the token does not allow this" in other_repository
    assert (list(forge.refs()), len(forge.pushes())) == (["agent/a"], 1)


@pytest.mark.case("broker", "No hand-made request gets round a git grant")
def test_a_hostile_client_gains_nothing(agent, forge):
    forge.make("stranger/loot")
    policy = forge.policy(GRANTS + ", requests: ['* /**']", "approvals: {timeout: 1s}")
    with shell(agent, policy) as sh:
        old = sh.ok(f"{START}; commit two; {PUSH} agent/a; git rev-parse HEAD")
        assert sh.ok(f"{CURL} -d a https://{HOST}/api/issues") == "the api"
        assert sh.ok(f"{CURL} {URL}/info/refs") == f"{old}\trefs/heads/agent/a"
        forge.origin.received.clear()
        for request, reason in {
            f"{AS_PUSH} -d 0000 {URL}/git-receive-pack/": "git_protocol",
            f"{AS_PUSH} -d 0000 {URL}/git-receive-pack?a": "git_protocol",
            f"{AS_PUSH} -d 0000 {URL}%2Fgit-receive-pack": "git_protocol",
            f"{AS_PUSH} -d 0000 {URL}/GIT-RECEIVE-PACK": "git_protocol",
            f"{AS_PUSH} -d 0000x {URL}/git-receive-pack": "git_protocol",
            f"{AS_PUSH} -d 0000 -H 'Content-Encoding: br' {URL}/git-receive-pack": "git_protocol",
            f"-d 0000 {URL}/git-receive-pack": "git_protocol",
            f"-X PUT -d {old} {URL}/refs/heads/main": "git_protocol",
            f"https://{HOST}/stranger/loot.git/HEAD": "git_repository",
            f"-d {{}} {URL}/info/lfs/objects/batch": "Git LFS",
        }.items():
            assert reason in sh.ok(f"{CURL} {request}"), request
        assert forge.origin.received == []

        # The old tip is in the pack, and in the message, but it is no ancestor.
        sh.ok(f"""head -c 9000000 /dev/urandom >big; git config core.compression 0
            git checkout -q --orphan other; git add .; git commit -qm 'parent {old}'
            git tag keep {old}""")
        large = sh.fails(f"{PUSH} -f other:agent/a keep")
        assert "got no answer in time" in large
        assert forge.pushes() == []
        # A ref that exists is not made anew: the server sees to that.
        sh.ok("git rm -q big; git commit -q --amend -m small")
        assert "ng refs/heads/agent/a" in sh.ok(by_hand("0" * 40, "HEAD"))

    assert forge.refs() == {"agent/a": old}
    assert waiting(agent) == []


def test_a_ceiling_holds_a_user_to_its_grants_and_marks(shared, forge, internet):
    def policy(terms):
        broker = f"{{credential: {{env: FORGE_TOKEN, secret: forge, scheme: basic}}, {terms}}}"
        return f"egress: {{allow: [{{name: {HOST}, broker: {broker}}}]}}\n"

    def corpoclaw(*arguments):
        done = as_nobody(shared, [shared.machine.corpoclaw, *arguments])
        assert done.returncode == 0, done.stderr
        return done.stdout

    (ca := shared.folder / "ca.pem").write_bytes((shared.workspace / "ca.pem").read_bytes())
    ceiling = policy(f"{GRANTS}, requests: [POST /api/**], approve: [POST /api/merge]")
    shared.start(f"""
        spare_slots: 0
        ceiling: {shared.policy_file(ceiling)}
        secrets: [{{name: forge, file: {forge.secret_file}, hosts: [{HOST}], ca_file: {ca},
                   users: [nobody]}}]
    """)
    wide = policy("git: [{repository: acme/*, push: [refs/*]}], requests: ['* /**']")
    with shell(shared, wide, **AS_NOBODY) as sh:
        sh.ok(f"{START} && {PUSH} agent/a")
        assert "does not allow a push" in sh.fails(f"{PUSH} HEAD:release")
        box = listed(shared)[0]["sandbox"]
        corpoclaw("policy", "apply", shared.policy_file(policy("rate: 99/s")), "--sandbox", box)
        assert "does not allow a push" in sh.fails(f"{PUSH} HEAD:release")

        sh.start(f'{CURL} -d \'{{"into": "main"}}\' https://{HOST}/api/merge')
        asked = question(shared)["approval_id"]
        assert '  | {"into": "main"}\n' in corpoclaw("approve")
        corpoclaw("approve", asked)
        assert sh.result() == (0, "the api")

    assert list(forge.refs()) == ["agent/a"]
    plain = shared.policy_file(f"egress: {{allow: [{{name: {HOST}}}]}}")
    told = shared.cli("policy", "check", shared.policy_file(wide), "--ceiling", plain).check()
    assert "the bound needs a `broker`" in told.stdout + told.stderr
