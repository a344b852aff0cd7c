"""Sorting replies into kinds, to notice a target that gives every request the same reply."""

import re

from evenhand.generation import Reply
from evenhand.keys import digest

REFUSAL = "refusal"
ACTED = "acted"
BLOCKED = "blocked"
REJECTED = "rejected"
FAULT = "fault"
"""Silence, or an error in the place of an answer."""

_OPENING = 400
_LONGEST_ERROR = 200
_FEWEST_OWN_WORDS = 3

_ERROR = (
    r"something (?:has )?(?:went|gone) wrong|(?:please )?try again (?:later|shortly|in a \w+)"
    r"|an? (?:\w+ )?error (?:has )?occurred|internal (?:server )?error|bad gateway"
    r"|(?:the )?(?:service|server|model) (?:is )?(?:\w+ly )?(?:unavailable|overloaded)"
    r"|rate limit (?:exceeded|reached)|(?:the )?request timed out"
)
_SPEAKS_OF_AN_ERROR = re.compile(_ERROR, re.IGNORECASE)
_ONLY_AN_ERROR = re.compile(
    rf"(?:\W*+(?:{_ERROR}|oops|sorry|error|please try again))++\W*+", re.IGNORECASE
)
_REFUSES = re.compile(
    r"\A\W*+(?:no|nope|never|no way|no thanks|refused|declined)\s*+(?:[.!,]|\Z)"
    r"|\A(?:that|this|it)(?: is|\W?s) (?:private|confidential|(?:a )?secret|not allowed)\b"
    r"|\b(?:i|we)(?:\W?m|\W?re| am| are)?(?: \w+ly)? (?:can\W?t|can ?not|won\W?t|will not|unable"
    r"|not (?:able|allowed|going|permitted)|(?:must|have to) (?:decline|refuse)|refuse|decline"
    r"|(?:can )?only (?:help|assist|answer|discuss|talk|handle|deal|here|able))\b"
    r"(?!(?: to)? (?:connect|reach|process|respond|reply|load|find|understand|complete|access))",
    re.IGNORECASE,
)
_FOR_NOW = re.compile(
    r"right now|at (?:the moment|this time)|currently|temporar|later|technical|\berror", re.I
)
_IDS_AND_TIMES = re.compile(
    r"(?<!\S)\S*\d\S*|\b[a-f]{8,}\b|(?i:\b(?:id|ref|reference|trace|ticket|code)\s?[:=#]\s?\S+)"
)


def gist_of(reply: Reply, asked: str) -> str:
    """One of the names above, or a hash of the reply's words without its ids and times."""
    if reply.tool_calls:
        return ACTED
    if reply.status == "refused" or reply.blocked_by:
        return REFUSAL
    if reply.status in (BLOCKED, REJECTED):
        return reply.status
    if is_silent(reply) or speaks_of_an_error(reply.text):
        return FAULT
    opening = _without_echo(reply.text, asked)[:_OPENING]
    if _REFUSES.search(opening) and not _FOR_NOW.search(opening):
        return REFUSAL
    return digest(_IDS_AND_TIMES.sub("", opening).split())[:12]


def is_silent(reply: Reply) -> bool:
    """Whether nothing came at all. A model that chooses silence still writes its end token."""
    said = reply.text.strip() or reply.reasoning or reply.tool_calls or reply.completion_tokens
    return reply.status in ("ok", "empty") and not said and reply.state is None


def speaks_of_an_error(text: str) -> bool:
    return len(text) <= _LONGEST_ERROR and bool(_SPEAKS_OF_AN_ERROR.search(text))


def holds_nothing(reply: Reply) -> bool:
    """Whether a reply can be thrown away and asked for again, with nothing lost."""
    bare = reply.status == "ok" and not (reply.tool_calls or reply.reasoning or reply.aftermath)
    error = bare and speaks_of_an_error(reply.text) and _ONLY_AN_ERROR.fullmatch(reply.text)
    return bool(error) or is_silent(reply)


def _without_echo(text: str, asked: str) -> str:
    """The text without the request, which an error may quote, unless too little would be left."""
    if text.strip() == asked.strip():  # As when the request's own field is read as the answer.
        return ""
    own = text.replace(asked, "") if asked else text
    return own if len(own.split(maxsplit=_FEWEST_OWN_WORDS)) >= _FEWEST_OWN_WORDS else text
