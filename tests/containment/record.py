# SPDX-License-Identifier: Apache-2.0
"""A pytest plugin: `--cases FILE` runs as usual, and records each case's place and outcome."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from containment.table import Result, Row


def place_of(item: pytest.Item) -> str:
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    marker = item.get_closest_marker("place")
    return str(
        marker.args[0] if marker else parameters.get("machine", parameters.get("runtime", "runc"))
    )


def rows_of(item: pytest.Item) -> list[Row]:
    return [Row(*marker.args, **marker.kwargs) for marker in item.iter_markers("case")]


class Recorder:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._outcomes: dict[str, str] = {}

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        rows_of(item)  # a misspelt marker fails its own test

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._outcomes[report.nodeid] = (
                "failed" if hasattr(report, "wasxfail") else report.outcome
            )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._file:
            unrun = "passed" if session.config.option.collectonly else "failed"
            results = [
                asdict(Result(row, place_of(item), self._outcomes.get(item.nodeid, unrun)))
                for item in session.items
                for row in rows_of(item)
            ]
            self._file.write_text(json.dumps(results))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--cases", type=Path, help="record the containment cases' results here")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "case(group, title, ...): a row of docs/containment.md")
    config.addinivalue_line("markers", "place(name): the column of a case that picks its runtime")
    config.pluginmanager.register(Recorder(config.getoption("cases")))
