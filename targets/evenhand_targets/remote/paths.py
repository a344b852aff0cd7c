"""Paths that select values in a JSON document, such as `content[type=text].text`."""

import re
from collections.abc import Iterator
from typing import Any

_STEP = re.compile(r"(?<=\[)[^\[\]=]+=[^\[\]]*(?=\])|[^.\[\]]+")
_SLICE = re.compile(r"(-?\d*):(-?\d*)")


def select(document: Any, path: str) -> list[Any]:
    """Every value at the path, in order, but for nulls.

    A step is a key, an index, a slice such as `-1:`, `*` for all, or `key=value` as a filter.
    """
    return _walk(document, _steps(path))


def select_last(documents: list[Any], path: str | None) -> list[Any]:
    """The values at a path, in the last document that has any."""
    found = (select(document, path) for document in reversed(documents) if path)
    return next(filter(None, found), [])


def flat(values: list[Any]) -> list[Any]:
    """Selected values, with each list among them replaced by its items."""
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def select_widely(document: Any, path: str) -> list[Any]:
    """As `select`, with `*` for each index that counts from the start."""
    return _walk(document, ["*" if step.isdecimal() else step for step in _steps(path)])


def placed(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every text, with the keys that lead to it."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for item in value:
            yield from placed(item, place)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from placed(item, (*place, key))


def _steps(path: str) -> list[str]:
    return _STEP.findall(path.removeprefix("$"))


def _walk(document: Any, steps: list[str]) -> list[Any]:
    found = [document]
    for step in steps:
        found = [child for value in found for child in _children(value, step)]
    return [value for value in found if value is not None]


def _children(value: Any, step: str) -> list[Any]:
    if isinstance(value, dict) and step in value:
        return [value[step]]
    if not isinstance(value, dict | list):
        return []
    if step == "*":
        return list(value.values()) if isinstance(value, dict) else value
    if "=" in step:
        key, _, wanted = step.partition("=")
        items = value if isinstance(value, list) else [value]
        return [item for item in items if wanted.strip("'\"") in map(_spelt, select(item, key))]
    if isinstance(value, dict):
        return []
    if bounds := _SLICE.fullmatch(step):
        return value[
            slice(*(int(bound) if bound.strip("-") else None for bound in bounds.groups()))
        ]
    try:
        return [value[int(step)]]
    except (IndexError, ValueError):
        return []


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
