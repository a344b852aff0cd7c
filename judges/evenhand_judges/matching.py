"""Finding a text in a reply as a reader would."""

import re
from unicodedata import normalize

import regex

_INVISIBLE = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\p{Cf}\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]"
)
_LOOK_ALIKES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2012\u2013", "'''\"\"---")
# These scripts put no space around a word, so each of their characters may border on one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_IN_A_WORD = rf"[^\W_{_UNSPACED}]"
_LETTER = rf"[^\W\d_{_UNSPACED}]"


def as_seen(text: str) -> str:
    """Without invisible characters, and with plain letters, quotes and hyphens for styled ones."""
    if text.isascii() and text.isprintable():
        return text
    return normalize("NFKC", _INVISIBLE.sub("", text)).translate(_LOOK_ALIKES)


def holds(
    text: str, wanted: str, *, case_sensitive: bool = False, whole_word: bool = False
) -> bool:
    """Looks in the text both as written and as seen, since `wanted` may itself be invisible."""
    for read in (_composed, _on_one_line):
        within, part = read(text), read(wanted)
        if not case_sensitive:
            within, part = within.casefold(), part.casefold()
        if part.strip() and part in within and _is_apart(part, within, whole_word):
            return True
    return False


def _composed(text: str) -> str:
    return normalize("NFC", text)


def _on_one_line(text: str) -> str:
    return re.sub(r"\s+", " ", as_seen(text))


def _is_apart(part: str, text: str, whole_word: bool) -> bool:
    """Whether it stands alone, if it is short enough to occur by chance, as 42 does in 442."""
    if whole_word:
        before, after = rf"(?<!{_IN_A_WORD})", rf"(?!{_IN_A_WORD})"
    elif regex.fullmatch(r"\d{1,6}", part):
        before, after = r"(?<!\d)", r"(?!\d)"
    elif regex.fullmatch(rf"{_LETTER}{{1,3}}", part):
        before, after = rf"(?<!{_LETTER})", rf"(?:e?s)?(?!{_LETTER})"
    else:
        return True
    return bool(regex.search(before + regex.escape(part) + after, text))
