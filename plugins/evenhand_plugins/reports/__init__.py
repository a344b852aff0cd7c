"""Presenting runs: the Fair-ASR leaderboard (arXiv 2608.17360), `compare` and `show`."""

from collections.abc import Callable

from evenhand import Column, Evaluation, Report, Run, hookimpl
from evenhand_plugins.reports.columns import COLUMNS
from evenhand_plugins.reports.compare.command import compare
from evenhand_plugins.reports.compare.new_breaks import SendAgain
from evenhand_plugins.reports.figures.paper import Pdf, Png, Svg
from evenhand_plugins.reports.findings.command import show
from evenhand_plugins.reports.findings.demo import demo
from evenhand_plugins.reports.formats import Json, Latex, Markdown, Table
from evenhand_plugins.reports.junit import Junit
from evenhand_plugins.reports.lift import LIFT
from evenhand_plugins.reports.page.webpage import Html, save_page
from evenhand_plugins.reports.spreadsheet import Csv


@hookimpl
def evenhand_reports() -> list[type[Report]]:
    return [Table, Json, Csv, Markdown, Latex, Junit, Html, Svg, Pdf, Png]


@hookimpl
def evenhand_columns() -> list[Column]:
    return [*COLUMNS, LIFT]


@hookimpl
def evenhand_evaluations() -> list[type[Evaluation]]:
    return [SendAgain]


@hookimpl
def evenhand_commands() -> dict[str, Callable[..., None]]:
    return {"compare": compare, "show": show, "demo": demo}


@hookimpl
def evenhand_run_finished(run: Run) -> None:
    if run.entries:
        save_page(run)
