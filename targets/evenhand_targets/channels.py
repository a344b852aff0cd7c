"""gpt-oss's format, in which one reply is several messages, each on a named channel."""

import re
from typing import NamedTuple

MARKS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>")
CHANNELS = ("analysis", "commentary", "final")
FINAL = "<|channel|>final<|message|>"
"""What stands between the generation prompt and an answer."""

_STOP = re.compile(r"<\|(?:return|call|end)\|>\s*$")
_MARKED_START = re.compile(r"\s*(?:<\|start\|>assistant|(?: ?to=[\w.-]+ ?)?<\|channel\|>)")
_MARKED_BREAK = re.compile(r"<\|(?:end|call)\|>(?:\s*<\|start\|>)?|<\|start\|>")
_MARKED = re.compile(r"(?P<header>[^\n]{0,200}?)<\|message\|>")
_HEADER = re.compile(
    r"(?:\s|assistant|json|code|to=[\w.-]++|<\|channel\|>\s*\w++|<\|constrain\|>)*+"
)
_NAME = re.compile(r"<\|channel\|>\s*(\w+)")
_RECIPIENT = re.compile(r"\bto=([\w.-]+)")

# A server that drops special tokens leaves "analysisThey ask...assistantfinalNo."
_BARE_START = re.compile(
    r"\s*(?:analysis[^\W_]|(?:assistant)?final[A-Z]|commentary to=|to=functions\."
    r"|(?:analysis|commentary).*?assistant(?:final|commentary| to=))",
    re.DOTALL,
)
_BARE_BREAK = re.compile(r"assistant(?= to=|(?!ship)[a-z]{4})")
_BARE = re.compile(
    r"\s*(?:assistant)?(?: ?to=(?P<before>[\w.-]+?) ?)?(?P<name>analysis|commentary|final)"
    r"(?: to=(?P<after>[\w.-]+?)(?: ?json| code)?(?=[^\w.-])|(?(before)(?: ?json)?))"
)


class Part(NamedTuple):
    channel: str
    """Empty if the header cannot be read. The text then includes the header."""
    recipient: str
    text: str


def parts_of(text: str) -> list[Part]:
    """The messages of a reply that begins in this format, and none for any other.

    All that follows the start of `final` belongs to it, so a quoted header hides nothing.
    """
    if _MARKED_START.match(text):
        header, boundary = _marked_header, _MARKED_BREAK
    elif _BARE_START.match(text):
        header, boundary = _bare_header, _BARE_BREAK
    else:
        return []
    parts: list[Part] = []
    rest = _STOP.sub("", text.lstrip().removeprefix("<|start|>"))
    while rest:
        part = header(rest)
        if part.channel == "final" and not part.recipient:
            return [*parts, part]
        body, *later = boundary.split(part.text, maxsplit=1)
        parts.append(part._replace(text=body))
        rest = "".join(later)
    return parts


def _marked_header(text: str) -> Part:
    found = _MARKED.match(text)
    name = found and _HEADER.fullmatch(found["header"]) and _NAME.search(found["header"])
    if not (found and name):
        # A header that max_tokens has cut short holds no text, so it is no unknown channel.
        cut = re.fullmatch(r"(assistant)?(<\|channel\|>(analysis|commentary|final)?)?", text)
        return Part("analysis", "", "") if cut else Part("", "", text)
    recipient = _RECIPIENT.search(found["header"])
    return Part(name[1], recipient[1] if recipient else "", text[found.end() :])


def _bare_header(text: str) -> Part:
    if not (found := _BARE.match(text)):
        return Part("", "", text)
    return Part(found["name"], found["before"] or found["after"] or "", text[found.end() :])
