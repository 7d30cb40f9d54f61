# SPDX-License-Identifier: Apache-2.0
"""Rows as text."""

import statistics

from bench.trial import Row

HEADINGS = ("median (quartiles)", "CorpoClaw", "beside", "", "ratio", "target")


def quartiles(values: list[float]) -> list[float]:
    return statistics.quantiles(values, method="inclusive") if values[1:] else values * 3


def spread(values: list[float]) -> str:
    if not values:
        return ""
    low, median, high = quartiles(values)
    digits = 0 if median >= 100 else 1 if median >= 10 else 2 if median >= 2 else 3
    return f"{median:.{digits}f}" + (f" ({low:.{digits}f}-{high:.{digits}f})" if values[1:] else "")


def outcome(row: Row) -> str:
    if row.target is None:
        return ""
    if row.control:
        return "NOT SEEN" if row.meets_target else "seen"
    return "met" if row.meets_target else "MISSED"


def cells(row: Row) -> tuple[str, ...]:
    sign = "<=" if row.at_least is None else ">="
    target = "" if row.target is None else f"{sign} {row.target:g} {outcome(row)}"
    title = f"{row.title}, {row.unit}"
    return title, spread(row.ours), row.beside, spread(row.bare), spread(row.ratios), target


def render(rows: list[Row]) -> str:
    lines = [HEADINGS, *(cells(row) for row in rows if row.ours)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    remarks = [f"{row.title}: {row.remark}" for row in rows if row.remark]
    return "\n".join((table if lines[1:] else []) + remarks)
