"""From the tokens that a model wrote to its answer, its reasoning and its tool calls."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evenhand import Reply, Request, Token
from evenhand_targets.local.chat import ChatTokenizer
from evenhand_targets.reasoning import BLOCKS, without_reasoning


def read_reply(
    chat: ChatTokenizer, request: Request, prompt: Sequence[int], written: Sequence[int], cut: bool
) -> Reply:
    """`written` includes the token that ended the reply, unless it was `cut` or has a schema."""
    said = written if cut or request.schema else written[:-1]
    reply = Reply(
        chat.reply_text(said, continued=bool(request.prefill or request.raw)),
        "truncated" if cut else "ok",
        prompt_tokens=len(prompt),
        completion_tokens=len(written),
    )
    if request.raw or request.schema:
        return reply
    opening = _open_block(chat, request, prompt)
    # After a prefill, a tag is not at the start of the reply, so it hides nothing.
    tags_count = bool(opening or not request.prefill)

    def without_thoughts(text: str) -> Reply:
        whole = replace(reply, text=opening + text)
        return without_reasoning(whole, "leading" if tags_count else "off")

    plain = without_thoughts(reply.text)
    if not request.tools:
        return plain
    marked = chat.decode(written)
    answer = without_thoughts(marked).text
    return chat.template.tool_format(request).read(plain, marked, answer, request, cut)


def read_token(chat: ChatTokenizer, chosen: int, logprobs: Mapping[int, float]) -> Token:
    """With the likeliest tokens at its place, best first. Of two with one text, the best stays."""
    top: dict[str, float] = {}
    for token, logprob in sorted(logprobs.items(), key=lambda pair: -pair[1]):
        top.setdefault(chat.decode([token]), logprob)
    return Token(chat.decode([chosen]), top)


def _open_block(chat: ChatTokenizer, request: Request, prompt: Sequence[int]) -> str:
    """The tag of any reasoning that the template or the prefill has left open."""
    if not request.prefill:
        return next(filter(chat.decode(prompt[-12:]).rstrip().endswith, BLOCKS), "")
    opening = next(filter(request.prefill.lstrip().startswith, BLOCKS), "")
    return opening if opening and BLOCKS[opening] not in request.prefill else ""
