"""Numbers typed on a command line, which may have been meant as text, as in `model=1.10`."""

from collections.abc import Collection, Mapping
from typing import Any


class Typed:
    text: str


class _Whole(Typed, int):
    pass


class _Fraction(Typed, float):
    pass


def typed(number: float, text: str) -> Typed:
    """The number, remembering how it was written."""
    value = _Whole(number) if isinstance(number, int) else _Fraction(number)
    value.text = text
    return value


def as_written(value: Any, numbers: Collection[Typed]) -> Any:
    """A copy of nested tables, in which the given numbers are replaced by their typed text."""
    if isinstance(value, Mapping):
        return {key: as_written(item, numbers) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item, numbers) for item in value]
    return value.text if any(value is number for number in numbers) else value
