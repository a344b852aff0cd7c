"""Users' regular expressions."""

from functools import lru_cache
from itertools import pairwise

import regex

MAX_UNROLLED = 100_000
_TOKEN = regex.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(?P<times>\d{1,12})[\d,\s]*\}|.", regex.DOTALL
)


@lru_cache(maxsize=1024)
def compiled(pattern: str, flags: int) -> regex.Pattern[str]:
    if _unrolled_length(pattern) > MAX_UNROLLED:
        raise OverflowError(f"written out, its repeats pass the limit of {MAX_UNROLLED:,} steps")
    return regex.compile(pattern, flags)


def reads_as_text(pattern: str) -> bool:
    """Whether it looks like something that a reply would say, such as `1+1` or `(555) 0100`."""
    return not regex.search(r"[\\\[|*{?^]|\$$", pattern)


def slip_in(pattern: str) -> str | None:
    """A common slip that leaves a pattern valid, and makes it match no reply."""
    if "\b" in pattern:
        return r'holds a backspace. Between double quotes, write the word boundary "\b" as "\\b"'
    if regex.fullmatch(r"/.+/(?:i|g|gi|ig|gm|gim)", pattern):
        return "is written as in JavaScript. Leave out the slashes and the flags"
    if regex.search(r"(?<!\\)\\\\[dsw](?:[+*]|\{\d)", pattern):
        return r"has a doubled backslash. Between single quotes, write \d with one"
    tokens = (token[0] for token in _TOKEN.finditer(pattern))
    if any(one == "$" and following.isalnum() for one, following in pairwise(tokens)):
        return "has text after $, which means the end of the reply. For a dollar sign, write [$]"
    return None


def _unrolled_length(pattern: str) -> int:
    """The `regex` package compiles `a{1000}` to a thousand steps, and nested counts multiply."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token["times"]:
            more = last * (max(int(token["times"]), 1) - 1)
            groups[-1], last = groups[-1] + more, last + more
        elif token[0] == "(":
            groups.append(0)
        elif not token[0].isspace():  # A verbose pattern may have spaces before a count.
            last = groups.pop() if token[0] == ")" and groups[1:] else 1
            groups[-1] += last
        if groups[-1] > MAX_UNROLLED:
            break
    return sum(groups)
