# SPDX-License-Identifier: Apache-2.0
"""Each row that has a target, as SVG: its cost over the cost that the target allows."""

import math
from html import escape

from bench.table import quartiles, spread
from bench.trial import Row

LABELS, AXIS, VALUES, STEP, TOP = 470, 400, 150, 21, 52
REACH = 8  # the axis goes from 1/REACH to REACH
MET, MISSED = "#1a7f4b", "#c23b22"


def costs(row: Row) -> list[float]:
    assert row.target
    values = quartiles(row.ratios or row.ours)
    return [v / row.target if row.at_least is None else row.target / v for v in values]


def x_of(cost: float) -> float:
    octaves = math.log(min(max(cost, 1 / REACH), REACH), REACH)
    return round(LABELS + AXIS * (1 + octaves) / 2, 1)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_row(row: Row, y: int) -> str:
    low, median, high = map(x_of, costs(row))
    colour, fill = (MET, MET) if row.meets_target else (MISSED, "white")
    figure = spread(row.ratios or row.ours).split()[0] + ("x" if row.beside else f" {row.unit}")
    return "".join(
        (
            text(LABELS - 12, y + 4, row.title + (row.beside and f" / {row.beside}"), "end"),
            f'<path d="M{low} {y}H{high}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{median}" cy="{y}" r="4" fill="{fill}" stroke="{colour}"/>',
            text(LABELS + AXIS + 14, y + 4, f"{figure}, target {row.target:g}", "start"),
        )
    )


def render(rows: list[Row]) -> str:
    shown = [row for row in rows if row.ours and row.target and not row.control]
    width, bottom = LABELS + AXIS + VALUES + 20, TOP + STEP * len(shown)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 8}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(x_of(1), 16, "cost over what the target allows: median and quartiles; left is better"),
    ]
    for cost, label in (1 / 8, "1/8"), (1 / 2, "1/2"), (1, "target"), (2, "2"), (8, "8"):
        stroke = "black" if cost == 1 else "#ddd"
        parts.append(f'<path d="M{x_of(cost)} {TOP - 10}V{bottom}" stroke="{stroke}"/>')
        parts.append(text(x_of(cost), TOP - 16, label))
    parts += [draw_row(row, TOP + 4 + STEP * index) for index, row in enumerate(shown)]
    return "\n".join([*parts, "</svg>\n"])
