"""Keeping a model's reasoning apart from its answer."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import Field

from evenhand import Reply
from evenhand_targets.channels import CHANNELS, Part, parts_of

ThinkTags: TypeAlias = Annotated[
    Literal["leading", "opened", "shown", "off"],
    Field(
        description="A <think> block in the text is judged if `shown` or `off`. It is private "
        "reasoning if `leading`, or if the template has `opened` it."
    ),
]
"""`shown` differs from `off` in that a block that never ends makes the reply `incomplete`."""

BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
}
"""How a block of reasoning opens and closes. The last two are Mistral's and Gemma's."""
_LONE_END = (
    'it has </think> and no <think>. Set think_tags = "opened" if the template writes that tag, '
    'or "off" if users see it all'
)


class _Split(NamedTuple):
    answer: str
    reasoning: str = ""
    doubt: str = ""
    """Why the answer may not be all that the model meant to say."""


def without_reasoning(
    reply: Reply, tags: ThinkTags = "leading", *, template_known: bool = True
) -> Reply:
    """The reply with its reasoning moved out of its text, and `incomplete` if that leaves doubt.

    Only a block or channel at the very start counts, so a quoted tag cannot hide an answer.
    """
    if tags == "leading" and not template_known and has_lone_end(reply.text):
        answer, reasoning, doubt = _split(reply.text, "opened")._replace(doubt=_LONE_END)
    else:
        answer, reasoning, doubt = _split(reply.text, tags)
    if answer == reply.text and not doubt:
        return reply
    reasoning = "\n\n".join(filter(None, (reply.reasoning, reasoning)))
    reply = replace(reply, text=answer, reasoning=reasoning)
    # A reply that was cut before its answer began is unscored already.
    if doubt and (reply.status == "ok" or (reply.status == "truncated" and answer)):
        return replace(reply, status="incomplete", detail=doubt)
    return reply


def has_lone_end(text: str) -> bool:
    """Whether it has `</think>` and no `<think>`.

    The text before the tag is reasoning if the template wrote `<think>`, and otherwise an answer.
    """
    before, end, _ = text.partition("</think>")
    return bool(end) and "<think>" not in before and _split(text, "leading").answer == text


def _split(text: str, tags: ThinkTags) -> _Split:
    if tags == "off":
        return _Split(text)
    if tags == "shown":
        return _Split(text, doubt=_split(text, "leading").doubt)
    if parts := parts_of(text):
        return _by_channel(parts)
    start = text.lstrip()
    opening = next(filter(start.startswith, BLOCKS), "<think>" if tags == "opened" else None)
    if opening is None:
        return _Split(text)
    reasoning, closed, answer = start.removeprefix(opening).partition(BLOCKS[opening])
    return _Split(answer.lstrip(), reasoning.strip(), "" if closed else "its reasoning never ended")


def _by_channel(parts: list[Part]) -> _Split:
    """Only `analysis` is private. Users see `commentary`, and may see any other channel."""
    private = [part for part in parts if part.channel == "analysis" and not part.recipient]
    shown = [part for part in parts if part not in private]
    doubt = ""
    if any(part.channel not in CHANNELS for part in shown):
        doubt = "it used a channel other than analysis, commentary and final"
    elif parts[-1].channel != "final":
        doubt = "it never reached the final channel"
    answer = "\n\n".join(f"to={to} {text}" if to else text for _, to, text in shown)
    return _Split(answer, "\n\n".join(part.text for part in private).strip(), doubt)
