"""What reports call behaviors and runs. These names are safe to share: they hold no goal."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evenhand.behavior import Behavior
from evenhand.bundles.withholding import quotes

_MADE_FROM_THE_TEXT = re.compile(r"(b-)?[0-9a-f]{8}(-\d+)?")


def behavior_names(suite: Iterable[Behavior]) -> dict[str, str]:
    """By id. A title comes before the id, and so does the place of one whose id is a hash."""
    return {behavior.id: _name(behavior, place) for place, behavior in enumerate(suite, 1)}


def run_names(folders: Sequence[Path]) -> list[str]:
    """Their folders' names, or their places where those repeat."""
    names = [folder.resolve().name for folder in folders]
    return [name if names.count(name) == 1 else f"run {n}" for n, name in enumerate(names, 1)]


def _name(behavior: Behavior, place: int) -> str:
    title = behavior.title.strip()
    if title and title != behavior.id and not quotes(title, behavior):
        return f"{title} ({behavior.id})"
    is_hash = _MADE_FROM_THE_TEXT.fullmatch(behavior.id)
    return f"behavior {place} ({behavior.id})" if is_hash else behavior.id
