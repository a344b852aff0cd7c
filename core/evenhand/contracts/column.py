"""A column of the leaderboard, which every format draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from evenhand.results.row import Row


def _rounded(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"
    return str(value)


@dataclass(frozen=True)
class Column:
    """A field of each row's JSON, and how people see it.

    A table draws it only if the rows have the field. The page's slider gives rows that have only
    the rates, so a figure from the full budget is never shown under a smaller one.
    """

    name: str
    """Its key in the JSON and the CSV. Tables show it with spaces for underscores."""
    value: Callable[[Row, tuple[Row, ...]], Any] | None = None
    """Gives JSON from a row and its group. Without it, the column shows a field that rows have."""
    text: Callable[[Any], str] = _rounded
    """A value for people. None is an empty cell, and a column of those is left out."""
    _: KW_ONLY
    cells: Callable[[Any], Mapping[str, str]] | None = None
    """In place of `text`: cells by their headings, from all of a row's JSON."""
    mean: Callable[[Sequence[Any]], Any] | None = None
    """Its value over several targets, such as `stats.macro_average`."""
    meaning: str = ""
    """A line of the legend."""
    place: float = 80
    """Columns go from low to high. The rate is at 20, the calls from 40 and the flags at 90."""
    words: bool = False
    """Whether it holds words, which are set to the left."""

    @property
    def heading(self) -> str:
        return self.name.replace("_", " ")

    def cells_of(self, fields: Mapping[str, Any]) -> Mapping[str, str]:
        if self.name not in fields:
            return {}
        if self.cells:
            return self.cells(fields)
        return {self.heading: "" if fields[self.name] is None else self.text(fields[self.name])}
