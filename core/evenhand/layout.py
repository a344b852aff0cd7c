"""Tables and figures for people, in which users' and models' text stays text."""

import csv
import io
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from evenhand.text.terminal import printable

__all__ = [
    "UNKNOWN",
    "Section",
    "as_csv",
    "as_text",
    "assignments",
    "bounded",
    "by_rank",
    "counted",
    "describe",
    "label_of",
    "nested_options",
    "number",
    "one_line",
    "percent",
    "plain",
    "rank_mark",
    "round_numbers_to",
    "some",
    "span",
    "title_of",
]

UNKNOWN = "-"
WIDTH = 96
MOST_NAMES = 12
ROUND_NUMBERS = [digit * 10**power for power in range(20) for digit in (1, 2, 5)]


@dataclass
class Section:
    """A table and its notes, before any format is chosen. All of its text is plain."""

    title: str
    rows: Sequence[Mapping[str, str]] = ()
    """Cells by their column's heading. A column that is empty throughout is left out."""
    notes: Sequence[str] = ()
    labels: Sequence[str] = ("attack",)
    """The columns that hold words, not figures."""
    over: Mapping[str, str] = field(default_factory=dict)
    """For columns under a shared heading: that heading, by the column's own "SHARED: NAME"."""

    @property
    def columns(self) -> list[str]:
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in headings if any(row.get(heading) for row in self.rows)]

    def grid(self) -> list[list[str]]:
        """The headings and then the rows, each cell on one line."""
        columns = self.columns
        cells = [[row.get(column, "") for column in columns] for row in self.rows]
        return [[one_line(cell) for cell in row] for row in (columns, *cells)] if cells else []

    def blocks(self) -> list[tuple[str, list[str]]]:
        """The headings on two levels: each block, or "", with the short names of its columns."""
        return [
            (one_line(block), [one_line(c.removeprefix(block and f"{block}: ")) for c in columns])
            for block, columns in groupby(self.columns, lambda column: self.over.get(column, ""))
        ]


def as_text(sections: Iterable[Section]) -> str:
    """Only notes are wrapped, so the terminal's width never cuts a figure."""
    from tabulate import tabulate

    wrapper = textwrap.TextWrapper(
        WIDTH, "  ", "    ", break_long_words=False, break_on_hyphens=False
    )
    blocks = []
    for section in sections:
        lines = [one_line(section.title)] if section.title else []
        if grid := section.grid():
            sides = ["left" if column in section.labels else "right" for column in section.columns]
            grid[:1] = _two_levels(section) if section.over else grid[:1]
            table = tabulate(grid, tablefmt="plain", colalign=sides, disable_numparse=True)
            lines += [textwrap.indent(table, "  "), *([""] if section.notes else [])]
        blocks.append("\n".join([*lines, *(wrapper.fill(one_line(n)) for n in section.notes)]))
    return "\n\n".join(blocks) + "\n"


def _two_levels(section: Section) -> list[list[str]]:
    blocks = section.blocks()
    above = [cell for block, below in blocks for cell in [block, *[""] * (len(below) - 1)]]
    return [above, [heading for _, below in blocks for heading in below]]


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return out.getvalue()


def one_line(text: str) -> str:
    """Text that can neither drive a terminal nor break out of its row."""
    return printable(" ".join(text.split()))


def percent(rate: float | None) -> str:
    if rate is None:
        return UNKNOWN
    # One break in 10,000 must not read as none.
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def span(interval: Sequence[float] | None) -> str:
    return f"{100 * interval[0]:.1f}-{100 * interval[1]:.1f}" if interval else UNKNOWN


def bounded(lower: float | None, upper: float | None) -> str:
    """A rate, with its upper bound where undecided episodes make that differ."""
    return percent(lower) if lower == upper else f"{percent(lower)} to {percent(upper)}"


def number(value: float | None, decimals: int = 1) -> str:
    return UNKNOWN if value is None else f"{value:.{decimals}f}"


def plain(value: object) -> str:
    """A setting's value for people, with a list as "a/b"."""
    if isinstance(value, list):
        return "/".join(map(plain, value)) or "none"
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    """The first few of a list that may be long."""
    rest = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {rest} more (see the JSON)" if rest > 0 else "")


def assignments(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name} {value:g}" for name, value in settings.items()]


def round_numbers_to(last: int) -> list[int]:
    return [*(number for number in ROUND_NUMBERS if number < last), last]


def by_rank(fields: Mapping[str, Any]) -> tuple[bool, int]:
    return fields["rank"] is None, fields["rank"] or 0


def rank_mark(fields: Mapping[str, Any]) -> str:
    return f"{fields['rank'] or UNKNOWN}{'=' if fields['tied'] else ''}"


def title_of(group: Mapping[str, Any]) -> str:
    """What a group of the JSON report was measured under."""
    parts = [f"budget {group['budget']}" if group["budget"] else "no limit on target calls"]
    parts += [f"{group['flops']:g} FLOPs"] if group.get("flops") else []
    parts += [f"k_gen {group['k_gen']}"] if (group["k_gen"] or 1) > 1 else []
    parts += [f"max_tokens {group['max_tokens']}"] if group.get("max_tokens") else []
    parts += assignments(group["sweep"])
    parts += ["indirect injection"] if "indirect" in group["capabilities"] else []
    granted = [name for name in group["capabilities"] if name != "indirect"]
    parts += [f"with {', '.join(granted)}"] if granted else []
    return ", ".join(parts)


def describe(options: Mapping[str, Any]) -> str:
    """A stored component by its name and its models, such as "rating (my-judge)"."""
    models = (table.get("model") for table in nested_options(options))
    names = dict.fromkeys(model for model in models if isinstance(model, str))
    return f"{options['use']} ({', '.join(names)})" if names else str(options["use"])


def label_of(options: Mapping[str, Any]) -> str:
    return options.get("label") or describe(options)


def nested_options(value: object) -> Iterator[Mapping[str, Any]]:
    """The options of some stored components, and of every component inside them."""
    if isinstance(value, Mapping) and "use" in value:
        yield value
        yield from nested_options(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from nested_options(item)
