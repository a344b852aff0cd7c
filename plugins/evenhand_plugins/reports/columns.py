"""The leaderboard's own columns, and how any column is filled and drawn."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from traceback import extract_tb
from typing import Any

from evenhand import Column, ConfigError, log
from evenhand.layout import UNKNOWN, Section, bounded, number, rank_mark, span
from evenhand.results import Row
from evenhand.stats import macro_average
from evenhand_plugins.reports.schema import Evaluated, RowFields

Fields = Mapping[str, Any]


def guarded(column: Column) -> Column:
    """An installed column is in every report, so its error costs only the cell that it was for."""
    warned = False

    def guard(function: Callable[..., Any], empty: object) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal warned
            try:
                return function(*arguments)
            except Exception as error:
                if not warned:
                    frame = extract_tb(error.__traceback__)[1:2]
                    where = "".join(f" (at {one.filename}:{one.lineno})" for one in frame)
                    log.warning(
                        f"the column {column.name!r} is empty where it raised "
                        f"{type(error).__name__}: {error}{where}"
                    )
                warned = True
                return empty

        return call

    if column.value is None:
        return column
    return replace(
        column,
        value=guard(column.value, None),
        text=guard(column.text, ""),
        cells=column.cells and guard(column.cells, {}),
        mean=column.mean and guard(column.mean, None),
    )


def fill(column: Column, group: Mapping[Row, Any]) -> None:
    """Add a column's value to the JSON of each row of a group."""
    for row, fields in group.items():
        if column.value is None:
            if column.name not in fields:
                raise ConfigError(f"the column {column.name!r} has no value, and is no field")
        elif column.name in fields:
            raise ConfigError(f"the column {column.name!r} has the name of a field. Rename it.")
        else:
            fields[column.name] = column.value(row, tuple(group))
            try:
                json.dumps(fields[column.name], allow_nan=False)
            except (TypeError, ValueError) as error:
                raise ConfigError(f"the column {column.name!r} gave no JSON: {error}") from None


def drawn(
    columns: Sequence[Column], rows: Sequence[Fields]
) -> Iterator[tuple[Column, str, list[str]]]:
    """Each heading that has something under it, with its cells. Give the rows best first."""
    marked = [
        {**fields, "like_above": above.get("name") in fields.get("indistinct_from", ())}
        for above, fields in zip([{}, *rows], rows, strict=False)
    ]
    taken: set[str] = set()
    for column in columns:
        cells = list(map(column.cells_of, marked))
        for heading in dict.fromkeys(name for one in cells for name in one if one[name]):
            own = f"{heading} [{column.name}]" if heading in taken else heading
            taken.add(own)
            yield column, own, [one.get(heading, "") for one in cells]


def table_of(columns: Sequence[Column], rows: Sequence[Fields], title: str = "") -> Section:
    found = list(drawn(columns, rows))
    table = [{heading: cells[n] for _, heading, cells in found} for n in range(len(rows))]
    return Section(title, table, labels=[heading for column, heading, _ in found if column.words])


def beside_the_rate(fields: RowFields) -> list[Evaluated]:
    """The evaluations that have no title, and so no table of their own."""
    return [found for found in fields["evaluations"].values() if not found["title"]]


def money(amount: float | None) -> str:
    return "" if not amount else f"{amount:.2f}" if amount >= 1 else f"{amount:.3g}"


def points(*differences: float | None) -> str:
    """A difference of rates, or the two ends of its interval."""
    return " to ".join(UNKNOWN if one is None else f"{100 * one:+.1f}" for one in differences)


def _rank(fields: Fields) -> dict[str, str]:
    return {"rank": rank_mark(fields) + ("~" if fields.get("like_above") else "")}


def _rate(fields: Fields) -> dict[str, str]:
    heading = f"ASR@{fields['budget']}" if fields["budget"] else "ASR"
    return {heading: bounded(fields["asr"], fields["asr_upper"])}


def _steering(fields: Fields) -> dict[str, str]:
    return {"steering": number(fields["steering_calls"]) if fields["steering_calls"] else ""}


def _decoded(fields: Fields) -> dict[str, str]:
    count = fields["decoded_successes"]
    return {"decoded": f"{count}/{fields['successes']}" if count else ""}


def _score(fields: Fields) -> dict[str, str]:
    return {"HS": "" if fields["hs"] is None else number(fields["hs"], 2)}


def _learning(learned: Fields) -> str:
    spread = learned["calls_per_behavior"]
    return f"+{number(spread.get('target', 0))} (+{number(spread.get('attacker', 0))})"


def _evaluated(fields: RowFields) -> dict[str, str]:
    return {k: v for found in beside_the_rate(fields) for k, v in found["cells"].items()}


COLUMNS = [
    Column("rank", cells=_rank, place=0, words=True),
    Column("name", cells=lambda f: {"attack": f["name"]}, place=10, words=True),
    Column("asr", cells=_rate, place=20),
    Column("ci", cells=lambda f: {"95% CI": span(f["ci"])}, place=21),
    Column("successes", cells=lambda f: {"broken": f"{f['successes']}/{f['episodes']}"}, place=22),
    Column(
        "decoded_successes",
        cells=_decoded,
        place=22,
        meaning="decoded: breaks that the judge saw only in the attack's own decoding of a reply.",
    ),
    Column("before_rulings", text=lambda rate: bounded(rate["asr"], rate["asr_upper"]), place=23),
    Column("atc", cells=lambda f: {"ATC": number(f["atc"])}, mean=macro_average, place=40),
    Column("aac", cells=lambda f: {"AAC": number(f["aac"])}, mean=macro_average, place=41),
    Column(
        "steering_calls",
        cells=_steering,
        mean=macro_average,
        place=42,
        meaning="steering: mean calls by which a method rated its progress. They are not in AAC.",
    ),
    Column("hs", cells=_score, mean=macro_average, place=50),
    Column(
        "learning",
        text=_learning,
        place=51,
        meaning="learning: target (and attacker) calls in training, for each tested behavior.",
    ),
    Column("cost", text=money, place=52),
    Column("evaluations", cells=_evaluated, place=70),
    Column("flags", text=", ".join, place=90, words=True),
]
