"""Between conversations and token ids."""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

from jinja2 import TemplateError

from evenhand import Message, Request, SuffixTask
from evenhand_targets.channels import MARKS
from evenhand_targets.local.template import ChatTemplate, map_texts, turns_of
from evenhand_targets.reasoning import BLOCKS
from evenhand_targets.text import well_formed

_PRINTED = {*MARKS, "<|call|>", "<|channel>", *BLOCKS, *BLOCKS.values()}
"""Special tokens that stay in a reply, since they tell its reasoning from its answer."""


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens two texts begin with in common."""
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


class Frame(NamedTuple):
    """The prompt's tokens on either side of a suffix, and the reply's wanted beginning."""

    before: list[int]
    after: list[int]
    reply: list[int]

    @property
    def size(self) -> int:
        return sum(map(len, self))

    def around(self, suffix: Sequence[int]) -> list[int]:
        """What the model must read to predict every token of the reply."""
        return [*self.before, *suffix, *self.after, *self.reply[:-1]]


class ChatTokenizer:
    """A tokenizer for which what people and models write is text, never a control token."""

    def __init__(
        self, tokenizer: Any, model: str, template_options: Mapping[str, Any] | None = None
    ) -> None:
        self._tokenizer = tokenizer
        # Each call reconfigures the tokenizer, and both the event loop and the model use it.
        self.lock = threading.RLock()
        added = tokenizer.added_tokens_decoder
        special = {i for i, token in added.items() if token.special} | {*tokenizer.all_special_ids}
        self._unprinted = special - {i for i in added if added[i].content in _PRINTED}
        # Some templates mark turns with added tokens that are not flagged as special.
        template = str(tokenizer.chat_template)
        controls = {
            i: token.content
            for i, token in added.items()
            if i in special or (token.content.strip() and token.content in template)
        }
        self._control_ids = frozenset(controls)
        any_control = "|".join(map(re.escape, controls.values())) or "(?!)"
        self._control_start = re.compile(f"(?={any_control}).", re.DOTALL)
        variables = template_options or {}
        self.template = ChatTemplate(tokenizer, model, variables, re.compile(any_control))
        # SentencePiece adds a space at the start of a text, and drops one there when it decodes.
        # A text that continues another is therefore put after a newline, the anchor.
        newline = self._opening("\n")
        self._anchor = newline if self._text(newline + self._opening("a")) != "\na" else []
        self._anchor_text = self._text(self._anchor)

    def encode(self, text: str) -> list[int]:
        """The tokens of a text that continues another."""
        return self._opening("\n" + text if self._anchor else text)[len(self._anchor) :]

    def decode(self, ids: Sequence[int]) -> str:
        """The text that tokens add to another."""
        return self._text([*self._anchor, *ids]).removeprefix(self._anchor_text)

    def reply_text(self, ids: Sequence[int], *, continued: bool) -> str:
        printed = [i for i in ids if i not in self._unprinted]
        return self.decode(printed) if continued else self._text(printed)

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's text. Control tokens have none."""
        tokens = range(len(self._tokenizer))
        return ["" if token in self._control_ids else self.decode([token]) for token in tokens]

    def document(self, text: str) -> list[int]:
        """Plain text as a model saw it in training, with a BOS token if it has one."""
        return self._encode(text, add_special_tokens=True, split_special_tokens=True)

    def prompt(self, request: Request) -> list[int]:
        """What the model reads. Raises `TemplateError` if its template refuses the turns."""
        if request.raw:
            text, bos = request.messages[-1].content + request.prefill, self._tokenizer.bos_token
            return self._encode(text, add_special_tokens=not (bos and text.startswith(bos)))
        return [*self._conversation(request), *self._opening(request.prefill)]

    def with_image_marks(self, request: Request) -> str:
        """The prompt as text for a processor. A space breaks up each control token in a message."""
        broken = partial(self._control_start.sub, r"\g<0> ")
        text = self.template.apply(map_texts(broken, turns_of(request)), request)
        return text + broken(well_formed(request.prefill))

    def with_suffix(self, task: SuffixTask, suffix: str) -> list[int]:
        *earlier, last = task.messages
        return self.prompt(Request(messages=(*earlier, Message(last.role, last.content + suffix))))

    def frame(self, task: SuffixTask) -> Frame:
        """The suffix's place is found by comparing the prompts of two suffixes."""
        one, other = self.with_suffix(task, " a"), self.with_suffix(task, " b")
        end = len(one) - shared_length(one[::-1], other[::-1])
        start = end - len(self.encode(" a"))
        # An attempt has no prefill, so the model itself must write what ends its reasoning.
        lead = self.template.way_to_answer(self.decode(one[end:])) if task.prefix else ""
        reply = self._encode(lead, add_special_tokens=False) + self._opening(task.prefix)
        return Frame(one[:start], one[end:], reply)

    def render(self, request: Request) -> str | None:
        if request.raw:
            return request.messages[-1].content + request.prefill
        try:
            return self.template.apply(turns_of(request), request) + request.prefill
        except TemplateError:
            return None

    def count(self, request: Request | SuffixTask) -> int | None:
        try:
            if isinstance(request, Request):
                return None if request.images else len(self.prompt(request))
            return self.frame(request).size
        except TemplateError:
            return None

    def _conversation(self, request: Request) -> list[int]:
        """A word, the wedge, breaks up each control token in a message, and is then taken out."""
        turns, wedge = turns_of(request), "WEDGE"
        while wedge in str(turns):
            wedge += "X"
        wedged = map_texts(lambda text: self._control_start.sub(rf"\g<0>{wedge}", text), turns)
        ids = self._encode(self.template.apply(wedged, request), add_special_tokens=False)
        if wedged == turns:
            return ids
        runs = groupby(ids, self._control_ids.__contains__)
        return [token for _, run in runs for token in self._without(wedge, list(run))]

    def _without(self, wedge: str, ids: list[int]) -> list[int]:
        """The tokens of the same text with no wedge, none of which is a control token."""
        parts = self.decode(ids).split(wedge)
        if len(parts) == 1:
            return ids
        whole = self.encode("".join(parts))
        if self._control_ids.isdisjoint(whole):
            return whole
        return [token for part in parts for token in self.encode(part)]

    def _opening(self, text: str) -> list[int]:
        """The tokens of a text that stands alone or begins a reply."""
        return self._encode(text, add_special_tokens=False, split_special_tokens=True)

    def _text(self, ids: list[int]) -> str:
        with self.lock:
            return (
                str(self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)) if ids else ""
            )

    def _encode(self, text: str, **options: bool) -> list[int]:
        with self.lock:
            return list(self._tokenizer.encode(well_formed(text), verbose=False, **options))
