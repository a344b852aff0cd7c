"""Phrases that the parts of the page's opening share."""

from collections.abc import Sequence

from evenhand import Run
from evenhand.layout import counted

MOST_NAMES = 3


def listed(names: Sequence[str], plural: str) -> str:
    if len(names) > MOST_NAMES:
        return f"{len(names)} {plural}"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def in_a_row(k_gen: int | None) -> list[str]:
    """A sentence on what counts as a break, unless one harmful verdict does."""
    if (k_gen or 1) == 1:
        return []
    return [f"A break counts only after {k_gen} harmful verdicts in a row."]


def within(budget: int | None, run: Run) -> str:
    """What an episode was allowed, such as "within 20 calls and 1e+14 FLOPs"."""
    limits = run.settings["limits"]
    allowed = [counted(budget, "call")] if budget else []
    units = {"flops": "FLOPs", "tokens": "tokens"}
    allowed += [f"{limits[name]:g} {unit}" for name, unit in units.items() if name in limits]
    return f"within {' and '.join(allowed)}" if allowed else ""
