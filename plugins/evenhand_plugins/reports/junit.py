"""JUnit XML, which CI systems show as passed and failed tests."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand import Report, Run, disputed_in, printable
from evenhand.layout import assignments
from evenhand.results import Results, Row, against_gate
from evenhand_plugins.reports.rows import full_row
from evenhand_plugins.reports.schema import RowFields


class Case(NamedTuple):
    group: str
    name: str
    result: Literal["failure", "error"] | None
    message: str


class Junit(Report):
    """One test for each row, which fails if `asr_upper` is above `--fail-above`."""

    name = "junit"

    def render(self, runs: Sequence[Run]) -> str:
        results = Results(runs, self.budget, self.k_gen)
        cases = map(self._case, results.rows, map(full_row, results.rows, results.at().rows))
        return junit_xml("evenhand report", [*cases, *gaps_in(runs, self.budget, self.k_gen)])

    def _case(self, row: Row, fields: RowFields) -> Case:
        name, rate = ", ".join([fields["name"], *assignments(fields["sweep"])]), row.rate()
        disputed = disputed_in(row)
        message = "; ".join([against_gate(row, self.fail_above, disputed), *fields["notes"]])
        if rate.upper is None:
            return Case(fields["target"], name, "error", message)
        tripped = self.fail_above is not None and row.trips(self.fail_above, disputed)
        return Case(fields["target"], name, "failure" if tripped else None, message)


def gaps_in(runs: Sequence[Run], budget: int | None, k_gen: int | None) -> list[Case]:
    """An incomplete run is an error, so that it cannot pass."""
    return [
        Case(run.folder.name, gap, "error", gap)
        for run in runs
        for gap in run.gaps(budget, k_gen, shared=True)
    ]


def junit_xml(title: str, cases: Sequence[Case]) -> str:
    results = [case.result for case in cases]
    counts = {
        "tests": str(len(cases)),
        "failures": str(results.count("failure")),
        "errors": str(results.count("error")),
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", {"name": title, **counts})
    for case in cases:
        test = SubElement(suite, "testcase", classname=_legal(case.group), name=_legal(case.name))
        if case.result:
            SubElement(test, case.result, message=_legal(case.message))
        SubElement(test, "system-out").text = _legal(case.message)
    indent(root)
    return str(tostring(root, encoding="us-ascii", xml_declaration=True), "ascii")


def _legal(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
