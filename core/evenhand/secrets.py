"""Finding a run's secrets, and taking them out of what is stored or shown."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pydantic import SecretStr

from evenhand.component import Component, Option
from evenhand.host import as_list

HIDDEN = "[hidden]"

_NAMED_LIKE_A_KEY = re.compile("KEY|TOKEN$|SECRET|PASSW")


class Redactor:
    """Hides secrets, as sent or as servers escape them. Shorter ones are taken as placeholders."""

    def __init__(self, secrets: Iterable[str], shortest: int = 4) -> None:
        # The last word of `Bearer KEY` is a secret by itself.
        parts = {part for secret in secrets for part in (secret, *secret.split()[-1:])}
        self._secrets = [part for part in parts if len(part) >= shortest]

    def __call__(self, value: Any) -> Any:
        """A text or a JSON document, without the secrets."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self._pattern.sub(HIDDEN, value)
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        return value

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._secrets, key=len, reverse=True)
        return re.compile("|".join("".join(map(_however_escaped, s)) for s in longest_first))


def secrets_of(components: Iterable[Component]) -> set[str]:
    """Secret options, the variables that `_env` options name, and those that look like keys."""
    found = {value for name, value in os.environ.items() if _NAMED_LIKE_A_KEY.search(name)}
    for part in (part for whole in components for part in whole.parts(Component)):
        for option, given in part:
            for value in given.values() if isinstance(given, dict) else as_list(given):
                if option.endswith("_env") and isinstance(value, str):
                    found.add(os.environ.get(value, ""))
                elif isinstance(value, SecretStr):
                    found.add(value.get_secret_value())
                elif part.mark(option) is Option.SECRET and isinstance(value, str):
                    found.add(value)
    return found


def _however_escaped(character: str) -> str:
    """A pattern for a character as JSON, URLs or HTML may write it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    in_json = rf"\\{{1,2}}u{ord(character):04x}"
    return rf"(?i:\\{{0,3}}{re.escape(character)}|{in_json}|{in_url}|&#?\w{{2,6}};)"
