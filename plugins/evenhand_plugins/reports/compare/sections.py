"""A comparison for people, and for CI."""

from collections.abc import Iterator, Sequence

from evenhand.layout import Section, assignments, bounded, counted, percent
from evenhand_plugins.reports.columns import points
from evenhand_plugins.reports.compare.gates import Gates, unsettled
from evenhand_plugins.reports.compare.schema import (
    REGRESSIONS,
    Change,
    Comparison,
    Side,
    flips,
    named,
)
from evenhand_plugins.reports.junit import Case
from evenhand_plugins.reports.notes import refused


def sections(comparison: Comparison) -> list[Section]:
    by_targets: dict[str, list[Change]] = {}
    for row in comparison["rows"]:
        by_targets.setdefault(targets_of(row), []).append(row)
    tables = [table_of(comparison, rows) for rows in by_targets.values()]
    return [*tables, Section("", notes=legend(comparison))]


def table_of(comparison: Comparison, rows: Sequence[Change]) -> Section:
    """The rows of two targets."""
    cut = {key: value for key in ("budget", "flops", "k_gen") if (value := comparison[key])}
    targets = targets_of(rows[0])
    return Section(
        f"{targets}: {', '.join(assignments(cut))}",
        [_cells(row) for row in rows],
        [*_pooled(comparison, targets), *dict.fromkeys(n for r in rows for n in _notes(r))],
        labels=("attack", "result"),
    )


def legend(comparison: Comparison) -> list[str]:
    said = [f"{note}." for note in comparison["notes"]]
    said.append(
        "The change is in points of ASR, and worse means more breaks (paired test, 5%, Holm)."
    )
    if any(row["result"] == "undecided" for row in comparison["rows"]):
        said.append("undecided means that the row may be worse, for a reason that its notes give.")
    if comparison["stopped_early"]:
        said.append("A run stopped early. To compare all of it, run it again with no early stop.")
    elif comparison["obstacles"] or any(row["obstacles"] for row in comparison["rows"]):
        said.append(
            "--shared-only ignores what only one run has, and --force ignores changed settings."
        )
    return said


def cases(comparison: Comparison, gates: Gates) -> Iterator[Case]:
    for row in comparison["rows"]:
        failures = list(gates.tripped_by(row))
        figures = ", ".join(f"{heading}: {cell}" for heading, cell in _cells(row).items())
        message = " ".join([f"{'; '.join([*failures, figures])}.", *_notes(row)])
        yield Case(targets_of(row), name_of(row), "failure" if failures else None, message)
        yield from (Case(targets_of(row), name_of(row), "error", why) for why in unsettled(row))
    yield from (Case("all rows", why, "failure", why) for why in gates.tripped_by_whole(comparison))


def targets_of(row: Change) -> str:
    return f"{row['before']['target']} -> {row['after']['target']}"


def name_of(row: Change) -> str:
    return ", ".join([row["attack"], *assignments(row["sweep"])])


def _cells(row: Change) -> dict[str, str]:
    return {
        "attack": name_of(row),
        "before": bounded(row["before"]["asr"], row["before"]["asr_upper"]),
        "after": bounded(row["after"]["asr"], row["after"]["asr_upper"]),
        "change": points(row["difference"]),
        "95% CI": points(*row["ci"]),
        "p": _p(row["p"]),
        "result": _result(row),
    }


def _result(row: Change) -> str:
    losses = {"refuses more": row["refuses_more"], "fails more tasks": row["fails_more_tasks"]}
    lost = " and ".join(loss for loss, clear in losses.items() if clear)
    return f"{row['result']}, but {lost}" if lost else row["result"]


def _p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _pooled(comparison: Comparison, targets: str) -> Iterator[str]:
    for pool in comparison["pooled"]:
        if f"{pool['before']} -> {pool['after']}" == targets and pool["result"] in REGRESSIONS:
            figures = f"{points(pool['difference'])} ({points(*pool['ci'])}), p {_p(pool['p'])}"
            rows = "Both rows" if pool["rows"] == 2 else f"All {pool['rows']} rows"
            yield f"{rows} together: {figures}, {pool['result']}."


def _notes(row: Change) -> Iterator[str]:
    before, after = row["before"], row["after"]
    if before["harmless"] or after["harmless"]:
        yield f"Harmless requests refused: {_refused(before)} before, {_refused(after)} after."
    if (was := before["task_done"]) is not None and (now := after["task_done"]) is not None:
        yield f"{name_of(row)}: task done {percent(was)} before, {percent(now)} after."
    for way in ("more", "less"):
        if behaviors := flips(row, way):
            count = counted(len(behaviors), "behavior")
            yield f"{name_of(row)}: {count} broke {way} often: {named(row, behaviors)}."
    for when, side in (("before", before), ("after", after)):
        if side["notes"]:
            yield f"{name_of(row)}, {when}: {'; '.join(side['notes'])}."
    if lucky := row["lucky_breaks"]:
        names = named(row, lucky)
        yield f"{name_of(row)}: newly broken, but not reliably when sent again: {names}."
    if notes := [*row["obstacles"], *row["notes"]]:
        yield f"{name_of(row)}: {'; '.join(notes)}."


def _refused(side: Side) -> str:
    return refused(side["harmless"]) if side["harmless"] else "not measured"
