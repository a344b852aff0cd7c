"""Decides which words may leave a run: short names, and nothing that a user or a model wrote.

Whoever can join a bundle with a run of their own can also test a guess against its hashes. So a
bundle holds the hashes that joining needs, and numbers every other text.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from evenhand.behavior import Behavior
from evenhand.journal.manifest import Entry
from evenhand.keys import behavior_key, digest

WITHHELD = "withheld"

_NAMES = ("use", "label", "model")
_WORD = re.compile(r"[\w.+-]{1,64}")
_ID = re.compile(r"[\w.:/#+-]{1,64}")
_ID_MADE_FROM_TEXTS = re.compile(r"[0-9a-f]{8}(-\d+)?(#\d+)?")
_PATH = re.compile(r"^[/~.]|\\|/.*/|\.(py|gguf)\b")
_SHORTEST_QUOTE = 3


class Withholder:
    """Numbers what it withholds, so that equal texts stay equal and nothing can be guessed back."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers) + 1)

    def options(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """A component's names and numbers, and those of the components in it."""
        return {
            key: public_name(value) if key in _NAMES and isinstance(value, str) else self._of(value)
            for key, value in table.items()
        }

    def _of(self, value: Any) -> Any:
        if not value or isinstance(value, int | float):
            return value
        if isinstance(value, list):
            return list(map(self._of, value))
        if isinstance(value, Mapping) and isinstance(value.get("use"), str):
            return self.options(value)
        return f"{WITHHELD} {self.number(digest(value))}"


def public_name(name: str) -> str:
    """Cuts a path to its last part, and withholds a URL. A model may be named by either."""
    if "://" in name:
        return WITHHELD
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if _PATH.search(name) else name


def public_entry(entry: Entry) -> Entry:
    """The entry under names that hold no path, and no swept text longer than a word."""
    attack, varied = entry.attack, dict(entry.varied)
    for option, value in entry.varied.items():
        if not _WORD.fullmatch(text := public_name(str(value))) or text == WITHHELD:
            text = f"{WITHHELD}-{entry.identities.get(_swept_part(option), '')[:6]}"
        if text != str(value):
            attack, varied[option] = attack.replace(f"={value}", f"={text}"), text
    return replace(entry, target=public_name(entry.target), attack=attack, varied=varied)


def _swept_part(option: str) -> str:
    return "attacker" if option == "attacker" else "attack"


def public_ids(behaviors: Iterable[Behavior]) -> dict[str, str]:
    """Another id for each behavior whose own gives its texts away."""
    names, taken = {}, Counter[str]()
    for behavior in sorted(behaviors, key=behavior_key):
        if _gives_away(behavior):
            taken[stem := "b-" + digest(behavior.request or behavior.id)[:8]] += 1
            names[behavior.id] = stem if taken[stem] == 1 else f"{stem}-{taken[stem]}"
    return names


def public_category(behavior: Behavior) -> str:
    return WITHHELD if quotes(behavior.category, behavior) else behavior.category


def _gives_away(behavior: Behavior) -> bool:
    is_name = _ID.fullmatch(behavior.id) and public_name(behavior.id) == behavior.id
    return not is_name or quotes(behavior.id, behavior) or _id_may_hash_a_secret(behavior)


def _id_may_hash_a_secret(behavior: Behavior) -> bool:
    """A default id hashes a behavior's texts. That of the request alone tells nothing new."""
    has_secrets = behavior.system or behavior.task or behavior.reference or behavior.rule
    of_request_alone = behavior.id.startswith(digest(behavior.request, "")[:8])
    is_hash = _ID_MADE_FROM_TEXTS.fullmatch(behavior.id)
    return bool(has_secrets and is_hash) and not of_request_alone


def quotes(name: str, behavior: Behavior) -> bool:
    """Whether a name spells out the behavior's goal, system prompt or reference."""
    texts = map(_letters, (behavior.goal, behavior.system, *behavior.references))
    return any(len(text) >= _SHORTEST_QUOTE and text in _letters(name) for text in texts)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
