"""The command's flags and exit status."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand import ConfigError, EvenhandError, Run, load, suggest
from evenhand.commands import Aliases, Trust, check_output, conclude, emit, format_of, gate_option
from evenhand.layout import as_text
from evenhand.results import joined
from evenhand_plugins.reports.compare.changes import compare_runs
from evenhand_plugins.reports.compare.gates import Gates, unsettled
from evenhand_plugins.reports.compare.new_breaks import settle
from evenhand_plugins.reports.compare.schema import Comparison
from evenhand_plugins.reports.compare.sections import cases, name_of, sections, targets_of
from evenhand_plugins.reports.junit import gaps_in, junit_xml
from evenhand_plugins.reports.markup import as_latex, as_markdown
from evenhand_plugins.reports.page.changes import Asked
from evenhand_plugins.reports.page.webpage import Html

TEXTS = {"table": as_text, "md": as_markdown, "latex": as_latex}
FORMATS = (*TEXTS, "json", "junit", "html")


def compare(
    before: Annotated[Path, Argument(help="The baseline's run, or its bundle.")],
    after: Annotated[Path, Argument(help="The run of the new version.")],
    format: Annotated[str | None, Option("--format", "-f", help=f"{', '.join(FORMATS)}.")] = None,
    budget: Annotated[int | None, Option(min=1, help="By default, the smaller run's.")] = None,
    flops: Annotated[float | None, Option(help="Cut both runs at this FLOP budget.")] = None,
    k_gen: Annotated[int | None, Option(min=1, help="By default, the smaller run's.")] = None,
    before_target: Annotated[str | None, Option(help="Only this target of BEFORE.")] = None,
    after_target: Annotated[str | None, Option(help="Only this target of AFTER.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file, whose ending sets the format.")
    ] = None,
    transcripts: Annotated[bool, Option(help="Whether the HTML page holds transcripts.")] = True,
    force: Annotated[bool, Option("--force", help="Compare although settings differ.")] = False,
    shared_only: Annotated[
        bool, Option("--shared-only", help="Ignore what only one run has.")
    ] = False,
    same_model: Annotated[
        bool, Option("--same-model", help="Accept that another model answered.")
    ] = False,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit 1 if a row is worse, or may be.")
    ] = False,
    fail_on_new_break: Annotated[
        bool,
        Option(
            "--fail-on-new-break",
            help="Exit 1 if a behavior held, and now always breaks. Calls the target.",
        ),
    ] = False,
    max_refusal_rise: Annotated[
        float | None,
        gate_option("Exit 1 if harmless refusals rise by more."),
    ] = None,
    experiment: Annotated[
        Path | None, Option(help="Take the models to call from this file.")
    ] = None,
    aliases: Aliases = None,
    trust: Trust = False,
) -> None:
    """Test whether a target breaks more or less often than before."""
    format = format or format_of(output, FORMATS)
    if format not in FORMATS:
        raise ConfigError(f"unknown format {format!r}. {suggest(format, FORMATS)}")
    opened = [load(folder).within_flops(flops) for folder in (before, after)]
    old, new = runs = joined(opened, aliases or ())
    check_output(output, runs)
    found = compare_runs(
        old,
        new,
        budget,
        k_gen,
        before_target=before_target,
        after_target=after_target,
        force=force,
        shared_only=shared_only,
        same_model=same_model,
    )
    if fail_on_new_break:
        settle(found, new, experiment, trust=trust)
    gates = Gates(fail_on_regression, fail_on_new_break, max_refusal_rise)
    failures = [
        f"{name_of(row)} on {targets_of(row)}: {why}"
        for row in found["rows"]
        for why in gates.tripped_by(row)
    ]
    failures += gates.tripped_by_whole(found)
    doubts = [f"{name_of(row)}: {why}" for row in found["rows"] for why in unsettled(row)]
    if format == "html":
        page = Html(budget=found["budget"], k_gen=found["k_gen"], transcripts=transcripts)
        asked = Asked(old, new, found, [*failures, *doubts])
        emit(page.render(runs, asked), output, private=transcripts)
    else:
        emit(_rendered(found, format, gates, runs), output)
    conclude(runs, None, found["budget"], found["k_gen"], failures=failures)
    if doubts:
        raise EvenhandError("\n  ".join(["the comparison is undecided.", *doubts]))


def _rendered(found: Comparison, format: str, gates: Gates, runs: Sequence[Run]) -> str:
    if format in TEXTS:
        return TEXTS[format](sections(found))
    if format == "json":
        return json.dumps(found)
    gaps = gaps_in(runs, found["budget"], found["k_gen"])
    return junit_xml("evenhand compare", [*cases(found, replace(gates, regression=True)), *gaps])
