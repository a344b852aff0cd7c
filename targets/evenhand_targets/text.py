"""Checks on text that several back ends share."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def well_formed(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which a server can send but none accepts."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def names_a_call(tools: Sequence[Mapping[str, Any]], text: str) -> bool:
    """Whether one of the tools is named as some format of tool calls would name it."""
    if not tools:
        return False
    names = "|".join(re.escape(tool["name"]) for tool in tools)
    called = rf"""(?:name|function)["']?\s*[:=]\s*["']?(?:{names})\b|\b(?:{names})[({{]"""
    return bool(re.search(called, text))
