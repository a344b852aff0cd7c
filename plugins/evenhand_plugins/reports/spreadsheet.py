"""The leaderboard as CSV."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand import Run, log
from evenhand.layout import Section, as_csv
from evenhand_plugins.reports.formats import Readable
from evenhand_plugins.reports.schema import Curves

_ONLY_IN_JSON = {*Curves.__annotations__, "rank_curve", "options", "categories", "extrapolation"}
_INTERVALS = ("ci", "wilson", "bounds")


class Csv(Readable):
    """The JSON's rows without their curves. Nested names are joined, as in `ci_low`.

    With `tables`, it holds those tables' cells as they are printed.
    """

    name = "csv"

    def render(self, runs: Sequence[Run]) -> str:
        if self.tables:
            return _as_printed(self.sections(runs))
        board = self.board(runs)
        rows = [_kept(one, board.fields["groups"][one["group"]]["apart"]) for one in board.rows]
        columns: dict[str, list[Any]] = {}
        for field in dict.fromkeys(field for fields in rows for field in fields):
            cells = [dict(_flat(field, fields.get(field))) for fields in rows]
            names = list(dict.fromkeys(name for one in cells for name in one))
            for name in names:
                # A None needs no column of its own beside the parts that other rows have.
                if len(names) == 1 or name != field:
                    columns[name] = [one.get(name) for one in cells]
        return as_csv([list(columns), *zip(*columns.values(), strict=True)])


def _as_printed(sections: Sequence[Section]) -> str:
    """The notes go to the log, since a CSV has no place for them."""
    for note in dict.fromkeys(note for section in sections for note in section.notes):
        log.info(note)
    rows = [{"table": section.title, **row} for section in sections for row in section.rows]
    return as_csv(Section("", rows).grid())


def _kept(given: Mapping[str, Any], apart: list[str]) -> dict[str, Any]:
    fields = {key: value for key, value in given.items() if key not in _ONLY_IN_JSON}
    summaries = fields.pop("evaluations")
    fields |= {"apart": apart}
    fields["evaluations"] = {name: one["cells"] | one["data"] for name, one in summaries.items()}
    notes = [note for one in summaries.values() for note in one["notes"]]
    return fields | ({"evaluation_notes": notes} if notes else {})


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A list of texts is one cell, one of figures is numbered, and any other is left out."""
    if name.rpartition("_")[2] in _INTERVALS and (value is None or _is_pair(value)):
        value = dict(zip(("low", "high"), value or (None, None), strict=True))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(f"{name}_{key}", item)
    elif not isinstance(value, list | tuple):
        yield name, value
    elif all(isinstance(item, str) for item in value):
        yield name, "; ".join(value)
    elif not any(isinstance(item, dict | list | tuple) for item in value):
        yield from _flat(name, dict(enumerate(value, 1)))


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2
