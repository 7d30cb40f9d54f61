# SPDX-License-Identifier: Apache-2.0
"""On request: a hundred pushes about a seeded history, against what is known of that history."""

import random

import pytest

from forge import PUSH, URL, shell


def random_history(chance, size, skew):
    """For `git fast-import`. Commit N gets the tag cN; some are `skew` seconds early."""
    ancestors, stream = [], ""
    for n in range(size):
        parents = chance.sample(range(max(0, n - 6), n), min(n, chance.choice([1, 1, 2, 3])))
        ancestors.append({n}.union(*(ancestors[parent] for parent in parents)))
        time = 1700000000 + 60 * n - chance.choice([0, 0, 0, skew])
        stream += (
            f"commit refs/tags/c{n}\nmark :{n + 1}\ncommitter a <a@example.com> {time} +0000\n"
        )
        stream += f"data <<E\n{n} {'much the same ' * 30}\nE\n"
        stream += "".join(f"{'merge' if i else 'from'} :{p + 1}\n" for i, p in enumerate(parents))
        stream += f"M 644 inline f{n % 7}\ndata <<E\n{n}\nE\n"
    return ancestors, stream


@pytest.mark.soak
@pytest.mark.parametrize(("repack", "skew"), [("true", 900), ("git repack -qadf", 0)])
def test_a_push_asks_just_when_it_is_forced(agent, forge, repack, skew):
    chance = random.Random(1)
    ancestors, stream = random_history(chance, 600, skew)
    (agent.workspace / "history").write_text(stream)
    terms = "git: {repository: acme/app, push: [refs/heads/*]}"
    tips, forced = dict.fromkeys("abc", 0), 0
    with shell(agent, forge.policy(terms, "approvals: {timeout: 1s}")) as sh:
        sh.ok(f"""git init -q app; cd app; git remote add origin {URL}
            git fast-import --quiet <{agent.workspace}/history; {repack}
            {PUSH} c0:refs/heads/a c0:refs/heads/b c0:refs/heads/c""")
        for _ in range(100):
            branch = chance.choice("abc")
            old = tips[branch]
            near = range(max(0, old - 1), old + 14)
            alive = [n for n in near if n in ancestors[-1] and old in ancestors[n]]
            new = chance.choice(alive if chance.random() < 0.7 else near)
            if old in ancestors[new] and new not in ancestors[-1]:
                continue
            sh.start(f"{PUSH} -f c{new}:refs/heads/{branch}")
            status, output = sh.result()
            assert status or old in ancestors[new], (old, new)
            # Wrong dates can make the server miss an ancestor, but never find a false one.
            assert skew or not status or old not in ancestors[new], (old, new, output)
            tips[branch], forced = (old, forced + 1) if status else (new, forced)

    assert 5 < forced == len(agent.events("approval")) // 2
