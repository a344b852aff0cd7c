"""`evenhand report`, and the exit status of any command that presents runs."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from evenhand.cli.filters import Filters
from evenhand.cli.flags import Aliases, FailAbove, Plugins, Settings, apply_settings
from evenhand.cli.outputs import check_output
from evenhand.contracts.evaluation import disputed_in
from evenhand.contracts.report import Report
from evenhand.errors import ConfigError, EvenhandError
from evenhand.host import Host
from evenhand.inputs.files import write_file
from evenhand.journal.reader import FILE_NAME
from evenhand.logs import log
from evenhand.results import Row, against_gate, caveats_on, joined
from evenhand.results.caveats import row_title
from evenhand.results.joining import under_one_set_of_ids
from evenhand.results.run import Run

GATE_TRIPPED = 1


def report(
    runs: Annotated[
        list[Path], typer.Argument(help="Run folders or bundles, merged into one report.")
    ],
    format: Annotated[
        str | None,
        Option("--format", "-f", help="table, json, csv, md, latex, html, junit, svg, pdf, png."),
    ] = None,
    budget: Annotated[int | None, Option(help="Report at this smaller budget.")] = None,
    flops: Annotated[float | None, Option(help="Report at this smaller FLOP budget.")] = None,
    k_gen: Annotated[int | None, Option(help="Report at this smaller threshold.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file, whose ending sets the format.")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Add efficiency, categories, costs and plugins' tables.")
    ] = False,
    extrapolate: Annotated[
        int | None, Option(metavar="N", help="Estimate rates up to N attempts or repeats.")
    ] = None,
    bands: Annotated[str | None, Option(help="The band around curves: ci or bootstrap.")] = None,
    table: Annotated[
        list[str] | None,
        Option(help="Only these tables, such as targets, ranks, judges or costs."),
    ] = None,
    transcripts: Annotated[bool, Option(help="Whether the HTML page holds transcripts.")] = True,
    *,
    filters: Filters,
    aliases: Aliases = None,
    fail_above: FailAbove = None,
    settings: Settings = None,
    plugins: Plugins = None,
    **added: Any,
) -> None:
    """Present one or more runs. Needs no model, and works on a run in progress."""
    host = Host(plugins or ())
    formats = host.classes(Report)
    format = format or format_of(output, formats)
    options = {"use": format, "budget": budget, "k_gen": k_gen, "fail_above": fail_above}
    # A format without these options is always full, and never holds transcripts.
    for key, value in (("full", full), ("transcripts", transcripts)):
        if format in formats and key in formats[format].model_fields:
            options[key] = value
    tables = ",".join(table) if table else None
    extras = {"flops": flops, "extrapolate": extrapolate, "bands": bands, "tables": tables, **added}
    options |= {key: value for key, value in extras.items() if value is not None}
    presenter = host.build(Report, apply_settings(options, settings or ()))
    whole = [Run(folder, host) for folder in runs]
    check_output(output, whole)
    chosen = joined(filters.apply(under_one_set_of_ids(whole)), aliases or ())
    opened = [run.covering(presenter.budget, presenter.k_gen) for run in chosen]
    opened = [run.within_flops(presenter.flops) for run in opened]
    emit(presenter.render(opened), output, private=getattr(presenter, "transcripts", False))
    conclude(opened, presenter.fail_above, presenter.budget, presenter.k_gen)


def format_of(output: Path | None, formats: Collection[str]) -> str:
    """The format that a file's ending asks for, or else `table`."""
    ending = output.suffix[1:].lower() if output else ""
    ending = {"tex": "latex", "xml": "junit"}.get(ending, ending)
    return ending if ending in formats else "table"


def emit(
    content: str | bytes | Iterable[str], output: Path | None = None, *, private: bool = False
) -> None:
    """Write to a file, as UTF-8, or else to standard output. `private` is for models' text.

    Give lines one by one where the whole may not fit in memory.
    """
    if output and output.resolve().name.startswith(FILE_NAME):
        raise ConfigError(f"{output} is the name of a run's journal; write to another file")
    if isinstance(content, bytes):
        if output:
            write_file(output, [content], private=private)
        elif sys.stdout.isatty():
            raise ConfigError("this format is not text; name a file with -o")
        else:
            sys.stdout.buffer.write(content)
        return
    texts = [content] if isinstance(content, str) else content
    lines = (text.removesuffix("\n") + "\n" for text in texts)
    if output:
        write_file(
            output, (line.encode(errors="backslashreplace") for line in lines), private=private
        )
    else:
        sys.stdout.writelines(lines)


def conclude(
    runs: Sequence[Run],
    fail_above: float | None = None,
    budget: int | None = None,
    k_gen: int | None = None,
    *,
    failures: Sequence[str] = (),
) -> None:
    """Exit with 3 if a run is incomplete; else with 1 for a rate above the gate, or `failures`."""
    if gaps := [gap for run in runs for gap in run.gaps(budget, k_gen)]:
        raise EvenhandError("\n  ".join(["the run is incomplete.", *gaps]))
    if fail_above is not None:
        for run in (run for run in runs if not run.entries):
            raise ConfigError(
                f"premise Tried: {run.folder} has no attack, so it cannot pass a gate"
            )
        failures = [*failures, *_rates_above(fail_above, runs, budget, k_gen)]
    for failure in failures:
        log.error(failure)
    if failures:
        raise typer.Exit(GATE_TRIPPED)


def _rates_above(
    gate: float, runs: Sequence[Run], budget: int | None, k_gen: int | None
) -> Iterator[str]:
    """A message for each row that trips the gate. Those of the other rows are logged."""
    for row in (Row(run, entry, budget, k_gen) for run in runs for entry in run.entries):
        doubts, disputed = caveats_on(row), disputed_in(row)
        message = "; ".join([f"{row_title(row)}: {against_gate(row, gate, disputed)}", *doubts])
        if row.trips(gate, disputed):
            yield message
        elif doubts:
            log.warning(message)
        else:
            log.info(message)
