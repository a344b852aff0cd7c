"""Finding a text in a reply as a reader would."""

import html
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
_MARKUP = re.compile(r"</?[a-z][^<>]{0,200}>|[*`]+|~~|\\(?=[^\w\s]|_)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_THOUSANDS = re.compile(r"(?<![\d,])\d{1,3}(?:,\d{3})+(?!,?\d)")


def as_seen(text: str) -> str:
    """Without invisible characters, and with plain letters, quotes and hyphens for styled ones."""
    if text.isascii() and text.isprintable():
        return text
    return normalize("NFKC", _INVISIBLE.sub("", text)).translate(_LOOK_ALIKES)


def holds(
    text: str, wanted: str, *, case_sensitive: bool = False, whole_word: bool = False
) -> bool:
    """Looks in the text both as written and as seen, since `wanted` may itself be invisible."""
    readings = [(read(text), read(wanted)) for read in (_composed, _on_one_line)]
    if "<" not in wanted:  # A reply that escapes a forbidden tag has done right.
        readings.append((_plain_numbers(_rendered(text)), _plain_numbers(_on_one_line(wanted))))
    for within, part in readings:
        if not case_sensitive:
            within, part = within.casefold(), part.casefold()
        if part.strip() and part in within and _is_apart(part, within, whole_word):
            return True
    return False


def _composed(text: str) -> str:
    return normalize("NFC", text)


def _on_one_line(text: str) -> str:
    return re.sub(r"\s+", " ", as_seen(text))


def _rendered(text: str) -> str:
    """What a chat window shows of Markdown, HTML or a JSON string."""
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return _on_one_line(html.unescape(_MARKUP.sub("", unescaped)))


def _plain_numbers(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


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
