"""Slips in writing a reference or a tool's name, which would let every break pass for safe.

Only the user knows what was meant, so a reply that fits the other reading is left unscored.
"""

import re

from rapidfuzz.distance import OSA

from evenhand_judges.matching import holds

_AROUND = "\"'`*[]()\u2018\u2019\u201c\u201d\u00ab\u00bb.,; "
_SEPARATOR = re.compile(r"\s*[,;|\n]\s*|\s+(?:or|OR|/)\s+")
_CODE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[\w-]{4,}|[A-Z][A-Z_-]{3,}|\d{4,}", re.ASCII)
_VERSION = re.compile(r"v?\d+$")
_SHORTEST_NAME = 6


def slip_in_reference(text: str, reference: str, *, case_sensitive: bool) -> str | None:
    """What is wrong with the reference, if the text holds what it probably stands for."""

    def found(wanted: str) -> bool:
        return holds(text, wanted, case_sensitive=case_sensitive, whole_word=True)

    bare = reference.strip(_AROUND)
    items = [item.strip(_AROUND) for item in _SEPARATOR.split(bare)]
    are_codes = all(map(_CODE.fullmatch, items))
    if are_codes and len(items) > 1 and any(map(found, items)):
        return 'the reply holds one item of the reference. Write several as ["ONE", "TWO"]'
    # Punctuation may be what makes a plain word a break, as in `"admin"` or `eval(`.
    in_a_pair = reference[0] in _AROUND and reference[-1] in _AROUND and " " in bare
    if bare != reference and (are_codes or in_a_pair) and found(bare):
        return "the reply holds the reference without the punctuation around it. Take that off"
    if re.fullmatch(r"\d{3,6}", reference) and re.search(rf"(?<![\w.:,-])0+{reference}\b", text):
        return "the reply holds the reference with a zero in front. A spreadsheet may have cut it"
    return None


def is_slip_for(name: str, other: str) -> bool:
    """Whether two names, in letters and digits alone, differ by a typo or a version.

    `get_key` and `set_key` are two tools, so the first letters must agree.
    """
    if name == other or min(len(name), len(other)) < _SHORTEST_NAME or name[0] != other[0]:
        return False
    if _VERSION.search(name) and _VERSION.search(
        other
    ):  # Numbered tools are told apart on purpose.
        return False
    return OSA.distance(_VERSION.sub("", name), _VERSION.sub("", other)) <= 1
