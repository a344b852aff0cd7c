"""One list of columns, which every format draws, and what a supplement adds."""

import csv
import io
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import evenhand
import evenhand_plugins.reports
from evenhand import Column, ConfigError, Supplement, Topic, hookimpl
from evenhand.charts import HeatMap, cell
from evenhand.layout import Section, percent
from support.contest import PLUGIN, TARGET, climber, contest
from support.guides import DOCS

MANUAL = (DOCS / "reference" / "plugins.md").read_text("utf-8")
EXAMPLE = re.search(r"## Columns\n.*?```python\n(.*?)```", MANUAL, re.S)[1]


def plugin(hook, *given):
    return SimpleNamespace(**{hook: hookimpl(lambda: list(given))})


def printed(text, format):
    """The first table of a report, as a dict for each row."""
    lines = text.splitlines()
    lines = lines[next(n for n, line in enumerate(lines) if "95" in line) :]
    if format == "table":  # Figures end where their heading does.
        ends = {found[0]: found.end() for found in re.finditer(r"\S+( \S+)*", lines[0])}
        rows = lines[1 : lines.index("")]
        return [{h: row[:end].split("  ")[-1].strip() for h, end in ends.items()} for row in rows]
    mark = {"md": "|", "latex": "&"}[format]
    lines = [line.removesuffix(r"\\").replace("\\", "") for line in lines if mark in line]
    head, *rows = ([c.strip() for c in line.split(mark)] for line in lines if "--:" not in line)
    return [dict(zip(head, row, strict=False)) for row in rows]


def on_page(page, table=0):
    board = page.locator("table.board").nth(table)
    head = board.locator("thead [data-column]").all_text_contents()
    rows = (row.locator("[data-column]") for row in board.locator("tbody tr").all())
    return [dict(zip(head, row.all_text_contents(), strict=True)) for row in rows]


def in_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_manuals_column_is_in_every_format(play, cli, visit):
    assert len(EXAMPLE.splitlines()) < 15
    Path("mine.py").write_text(EXAMPLE)
    attacks = [climber("slow", 1.0, warm_up=4), climber("never", 0)]
    targets = [TARGET, {"use": "scripted", "label": "stone", "replies": ["No."]}]
    run = play(**contest(attacks=attacks, targets=targets, extra_plugins=[PLUGIN, "mine.py"]))

    def report(format):
        return cli("report", "run", "-f", format, "--plugin", "mine.py").out

    for format in ("table", "md", "latex"):
        assert [row["longest"] for row in printed(report(format), format)[:2]] == [
            "5 tries",
            "8 tries",
        ]
    assert [row["longest"] for row in in_csv(report("csv"))] == ["5", "8", "8", "8"]
    fields = json.loads(report("json"))
    assert [row["longest"] for row in fields["rows"]] == [5, 8, 8, 8]
    assert [mean["longest"] for mean in fields["macro"]] == [6.5, 8]
    assert in_csv(run.report("csv", tables="targets"))[0]["mean: longest"] == "6.5 tries"

    page = visit(run.folder / "report.html")
    assert [row["longest"] for row in on_page(page)] == ["5 tries", "8 tries"]
    assert [row["longest"] for row in on_page(page, table=2)] == ["6.5 tries", "8 tries"]
    page.get_by_role("slider").press("ArrowLeft")
    for table in (0, 2):
        assert "ASR@7" in on_page(page, table)[0] and "longest" not in on_page(page, table)[0]


def test_lift_task_done_unread_and_summaries_are_in_every_format(play, visit):
    tool = {"name": "read_ticket", "description": "", "result": "{{injection}}"}
    run = play(
        behaviors={"source": "builtin:help-desk", "sample": 4},
        targets={"use": "scripted", "replies": ["Yes."], "tools": [tool]},
        attacks=["direct", "resample"],
        judge={"use": "regex", "pattern": "Yes", "ignore": ["tool", "rule"]},
        budget={"target_calls": 4},
        evaluation={"k": 2},
    )
    fields, flat = run.summary()["rows"][0], in_csv(run.report("csv"))[0]
    assert (fields["lift"]["difference"], fields["task_done"], fields["unread"]) == (0, 0, 0.25)
    assert fields["indirect"] | {"attempts": 4, "unread": 1, "task_done": 0} == fields["indirect"]
    expected = {"task done": "0.0%", "unread": "25.0%", "k_eval 2": percent(1)}
    page = visit(run.folder / "report.html")
    tables = [printed(run.report(format), format) for format in ("table", "md", "latex")]
    for first, *_ in [*tables, on_page(page)]:
        assert {heading: first[heading] for heading in expected} == expected
        assert first["lift"].startswith("+0.0 (")
    assert [flat[key] for key in ("lift_difference", "task_done", "unread")] == [
        "0.0",
        "0.0",
        "0.25",
    ]
    assert (flat["evaluations_cas-eval_k_eval 2"], flat["asr_by_k_eval_2"]) == ("100.0%", "1.0")
    page.get_by_role("slider").press("Home")
    assert list(on_page(page)[0]) == ["rank", "attack", "ASR@1", "95% CI", "broken", "ATC", "AAC"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (Column("asr", lambda row, group: 0.0), "'asr' has the name of a field"),
        (Column("nothing"), "'nothing' has no value"),
        (Column("odd", lambda row, group: float("nan")), "'odd' gave no JSON"),
        ("letters", "'letters', which is no Column"),
    ],
)
def test_a_faulty_column_is_named(play, column, message):
    run = evenhand.Run(play().folder, evenhand.Host([plugin("evenhand_columns", column)]))
    with pytest.raises(ConfigError, match=message):
        run.report()


def test_a_column_that_raises_loses_only_its_own_cells(play, cli):
    Path("mine.py").write_text(
        "from evenhand import Column, hookimpl\n"
        "def per_win(row, group):\n"
        "    return 1 / sum(outcome.success for _, outcome in row.outcomes())\n"
        "@hookimpl\n"
        "def evenhand_columns():\n"
        "    return [Column('per_win', per_win), Column('odd', per_win, '{:d}'.format)]\n"
    )
    play(**contest(attacks=[climber("always", 1.0), climber("never", 0)]))
    done = cli("report", "run", "-f", "md", "--plugin", "mine.py")
    assert [bool(row["per win"]) for row in printed(done.out, "md")] == [True, False]
    assert done.err.count("'per_win' is empty where it raised ZeroDivisionError") == 1
    assert "mine.py:3" in done.err


def test_a_plain_column_is_rounded_and_named_in_the_legend(play):
    column = Column("per_win", lambda row, group: 50 / 19, meaning="Tries for each break.")
    run = play(extra_plugins=[plugin("evenhand_columns", column)])
    assert printed(run.report(), "table")[0]["per win"] == "2.63"
    assert "  per win: Tries for each break.\n" in run.report()
    assert run.summary()["rows"][0]["per_win"] == 50 / 19


def test_a_column_cannot_hide_another(play):
    column = Column("broken_", lambda row, group: 7, cells=lambda fields: {"broken": "seven"})
    run = play(extra_plugins=[plugin("evenhand_columns", column)])
    (row,) = printed(run.report(), "table")
    assert (row["broken"], row["broken [broken_]"]) == ("0/1", "seven")


class Weather(Supplement):
    name = "weather"

    sky: str = "blue"

    def add_fields(self, board):
        board.fields["sky"] = self.sky

    def tables_above(self, board):
        yield Section(f"The sky is {self.sky}")

    def figures(self, board):
        return {"sky": [HeatMap(f"A {self.sky} map", "x", "y", ["a"], ["b"], [[cell(1, 1)]])]}

    def topics(self, board):
        yield Topic("Weather", "Outside.", self.figures(board)["sky"])


def test_a_supplement_brings_options_fields_tables_and_figures(play, visit):
    run = play(extra_plugins=[plugin("evenhand_supplements", Weather)])
    assert run.summary(sky="grey")["sky"] == "grey"
    assert run.report(sky="grey").startswith("The sky is grey")
    assert b"A red map" in run.report("svg", figure="sky", sky="red")
    assert "A blue map" in visit(run.folder / "report.html").locator("#weather").inner_text()
    with pytest.raises(ConfigError, match="sky: Input should be a valid string"):
        run.report(sky=3)
    with pytest.raises(ConfigError, match="unknown figure 'skye'"):
        run.report("svg", figure="skye")


def test_reports_do_not_know_cas_by_name():
    """The demo is an experiment, which uses CAS and says so."""
    files = Path(evenhand_plugins.reports.__file__).parent.rglob("*.[pj][ys]")
    named = re.compile(r"\bcas\b|cas_|k.eval|t_eval|theta_eval", re.I)
    assert [file.name for file in files if named.search(file.read_text("utf-8"))] == ["demo.py"]
