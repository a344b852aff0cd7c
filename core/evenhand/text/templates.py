"""Filling templates in one pass, so that no value is ever read as a template."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

Braces: TypeAlias = Literal[1, 2]
"""`{name}`, as published judges' templates have it, or `{{name}}`."""

_PLACEHOLDER = {1: re.compile(r"\{(\w+)\}"), 2: re.compile(r"\{\{\s*(\w+)\s*\}\}")}


def placeholders(template: str, braces: Braces = 2) -> set[str]:
    return set(_PLACEHOLDER[braces].findall(template))


def fill(template: str, values: Mapping[str, object], braces: Braces = 2) -> str:
    """A placeholder with no value stays as written. Check `placeholders` before any call."""
    return _PLACEHOLDER[braces].sub(lambda found: str(values.get(found[1], found[0])), template)
