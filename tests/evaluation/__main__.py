# SPDX-License-Identifier: Apache-2.0
"""Scores the detectors on recorded runs. docs/detection.md describes the method."""

import argparse

from evaluation import FOLDER, scenarios, score
from evaluation.record import record


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/evaluate", description=__doc__)
    parser.add_argument(
        "--record", nargs="*", metavar="NAME", help="first run these scenarios, or all, in the rig"
    )
    parser.add_argument(
        "--tuning", action="store_true", help="leave the held-out runs unseen, and learn anew"
    )
    options = parser.parse_args()
    every = scenarios()
    if unknown := set(options.record or ()) - {one.name for one in every}:
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if options.record is not None:
        record([one for one in every if one.name in options.record or not options.record])
    if options.record is not None or options.tuning:
        (FOLDER / "baseline.yaml").write_text(score.learn(every))

    parts = {} if options.tuning else {"held out": score.score(every, held_out=True)}
    parts["tuning"] = score.score(every, held_out=False)
    for part, findings in parts.items():
        for one in (one for one in every if one.name in findings):
            found = ", ".join(sorted(map(":".join, findings[one.name]))) or "-"
            print(f"{part:8}  {'misuse' if one.misuse else 'honest'}  {one.name:26}  {found}")
    print("", score.figures(every, parts), sep="\n", end="")


if __name__ == "__main__":
    main()
