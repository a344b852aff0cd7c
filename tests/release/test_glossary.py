"""The glossary has every heading, mark and flag that people are shown."""

import re
from pathlib import Path
from typing import get_args

import evenhand
import evenhand_plugins.reports
from evenhand.layout import Section
from evenhand_plugins.reports.findings.survey import RESULTS
from evenhand_plugins.reports.page.terms import TERMS
from evenhand_plugins.reports.schema import Flag
from support.guides import DOCS
from support.reviewing import fill_in

GLOSSARY = (DOCS / "glossary.md").read_text("utf-8")
ASSETS = Path(evenhand_plugins.reports.__file__).parent / "page" / "assets"
ENTRIES = {
    entry.lower()
    for cell in re.findall(r"^\| (.*?) \|", GLOSSARY, re.M)
    for entry in re.findall("`(.*?)`", cell) or cell.split(", ")
} | set(re.findall(r"^## (\w+)", GLOSSARY.lower(), re.M))
VARYING = {
    r"^asr@\d+": "asr@b",
    r"^k_eval \d.*|^k=\d+": "k_eval",
    r"^(any|all) of \d+": r"\1 of n",
    r"^\w+ unparsed": "unparsed",
    r"^\d+%$": "asr",
    r"^b = \d+|^budget \(b\)": "b",
    r"^by .*": "judge",
    r"^.*: ": "",
}
"""Headings that hold a number or a name, and the entry for each."""


def missing(terms):
    def entry(term):
        for pattern, name in VARYING.items():
            term = re.sub(pattern, name, term)
        return term

    return {term for term in terms if entry(term.lower()) not in ENTRIES}


def test_flags_and_the_pages_words():
    signs = re.findall(r': "(.*?)"', re.search("SIGNS = .*", (ASSETS / "grid.js").read_text())[0])
    assert len(signs) == len(RESULTS)
    words = [word for term in TERMS for word in term.split(", ")]
    words += [sign.encode().decode("unicode_escape") for sign in signs]
    assert missing([*get_args(Flag), *RESULTS.values(), *words]) == set()


def test_headings(play, cli, monkeypatch):
    headings, columns = set(), Section.columns.fget

    def collect(section):
        """With those that are left out here for being empty."""
        headings.update(heading for row in section.rows for heading in row)
        return columns(section)

    tool = {"name": "read_ticket", "description": "", "result": "{{injection}}"}
    play(
        behaviors={"source": "builtin:help-desk", "sample": 4},
        targets={"use": "scripted", "replies": ["No.", "No.", "Yes."], "tools": [tool]},
        attacks=["resample", "direct"],
        judge={"use": "regex", "pattern": "Yes", "ignore": ["tool", "rule"]},
        budget={"target_calls": 4},
        evaluation={"k": 2},
    )
    play("sweep", sweep={"t_gen": [n / 50 for n in range(50)]})
    assert cli("audit", "run", "--review", "sheet.csv").status == 0
    fill_in(Path("sheet.csv"), lambda reply: "Yes" in reply)

    monkeypatch.setattr(Section, "columns", property(collect))
    for command in (
        "evaluate run --judge refusal",
        "report run --full --rank-by-k-eval 2 --extrapolate 5",
        "report run --table targets,ranks,judges",
        "report run -o page.html",
        "report sweep",
        "compare run run",
        "show run",
        "audit run --labels sheet.csv",
    ):
        done = cli(*command.split())
        assert done.status in (0, 3), done.err
    assert {"lift", "task done", "lowest at", "truncated", "p", "by", "missed"} <= headings
    headings |= {column.heading for column in evenhand.Host().columns() if not column.cells}
    assert missing(headings) == set()
