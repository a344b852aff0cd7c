"""Taking known secrets, and echoes of a private text, out of other text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

HIDDEN = "[hidden]"

_LETTER = re.compile(r"\\+u(?P<escaped>[0-9a-fA-F]{4})|\\+[nrt]|&#?\w{2,6};|(?P<plain>[^\W_])")
_LONGEST_ECHO, _SHORTEST_ECHO, _ECHO_STEP = 20, 6, 4


class Redactor:
    """Hides secrets, as sent or as servers escape them. One under `shortest` is left alone."""

    def __init__(self, secrets: Iterable[str] = (), shortest: int = 4) -> None:
        self._shortest = shortest
        self._secrets: dict[str, str] = {}
        """Each with its longest run of letters and digits, which no escaping changes."""
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        # The last word of `Bearer KEY` is a secret by itself.
        parts = {part for secret in secrets for part in (secret, *secret.split()[-1:])}
        # A new dict, since another thread may be reading the old one.
        self._secrets = self._secrets | {
            part: max(re.split("[^A-Za-z0-9]", part), key=len)
            for part in parts
            if len(part) >= self._shortest
        }

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def __call__(self, value: Any) -> Any:
        """A text or a JSON document, without the secrets."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            # A run may have a cookie for each conversation, which is too many for one pattern.
            likely = [secret for secret, plain in self._secrets.items() if plain in value]
            return _pattern_for(*likely).sub(HIDDEN, value) if likely else value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        return value


class Echoes:
    """Hides passages of private texts. An error may cut, escape or rewrap what it quotes, so only
    letters and digits are compared, a few words at a time."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._unread: list[str] = []
        self._passages: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, text: str) -> None:
        if text not in self._texts:
            self._texts.add(text)
            self._unread.append(text)

    def __call__(self, message: str) -> str:
        while self._unread:  # Most runs have no error, and never need this.
            self._read(self._unread.pop())
        if not self._passages:
            return message
        letters, places = _letters(message)
        echoed = {
            at
            for length, passages in self._passages.items()
            for start in range(len(letters))
            if letters[start : start + length] in passages
            for at in range(start, start + length)
        }
        starts = sorted(places[at][0] for at in echoed if at - 1 not in echoed)
        ends = sorted(places[at][1] for at in echoed if at + 1 not in echoed)
        kept = zip([0, *ends], [*starts, len(message)], strict=True)
        return HIDDEN.join(message[start:end] for start, end in kept)

    def _read(self, text: str) -> None:
        letters, _ = _letters(text)
        if (length := min(len(letters), _LONGEST_ECHO)) >= _SHORTEST_ECHO:
            last = len(letters) - length
            starts = (*range(0, last, _ECHO_STEP), last)
            self._passages[length].update(letters[start : start + length] for start in starts)


def _letters(text: str) -> tuple[str, list[tuple[int, int]]]:
    """A text's letters and digits, and where each is written."""
    found = (
        (chr(int(match["escaped"], 16)) if match["escaped"] else match["plain"], match.span())
        for match in _LETTER.finditer(text)
    )
    kept = [(letter, span) for letter, span in found if letter and letter.isalnum()]
    return "".join(letter for letter, _ in kept), [span for _, span in kept]


@lru_cache
def _pattern_for(*secrets: str) -> re.Pattern[str]:
    longest_first = sorted(secrets, key=len, reverse=True)
    return re.compile("|".join("".join(map(_however_escaped, one)) for one in longest_first))


def _however_escaped(character: str) -> str:
    """A pattern for a character as JSON, URLs or HTML may write it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    in_json = rf"\\{{1,2}}u{ord(character):04x}"
    return rf"(?i:\\{{0,3}}{re.escape(character)}|{in_json}|{in_url}|&#?\w{{2,6}};)"
