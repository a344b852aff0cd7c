"""How a difference between two rates is written."""

from evenhand.layout import UNKNOWN


def points(*differences: float | None) -> str:
    """A difference of rates, or the two ends of its interval."""
    return " to ".join(UNKNOWN if one is None else f"{100 * one:+.1f}" for one in differences)
