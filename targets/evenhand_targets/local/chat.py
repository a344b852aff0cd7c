"""Between conversations and token ids."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from jinja2 import TemplateError

from evenhand import ConfigError, Message, Request, SuffixTask
from evenhand_targets.channels import FINAL, MARKS
from evenhand_targets.local.dates import with_fixed_date
from evenhand_targets.local.tools import ToolFormat, as_functions, format_of
from evenhand_targets.reasoning import BLOCKS
from evenhand_targets.text import well_formed

Turn: TypeAlias = dict[str, Any]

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
        self._tokenizer, self._model = tokenizer, model
        self._variables = template_options or {}
        # Each call reconfigures the tokenizer, and both the event loop and the model use it.
        self.lock = threading.RLock()
        added = tokenizer.added_tokens_decoder
        special = {i for i, token in added.items() if token.special} | {*tokenizer.all_special_ids}
        self._unprinted = special - {i for i in added if added[i].content in _PRINTED}
        self._has_channels = {*MARKS} <= {token.content for token in added.values()}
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
        self._controls = re.compile(any_control)
        self._tool_formats: dict[str, ToolFormat | None] = {}
        self._takes_system: dict[str, bool] = {}
        # SentencePiece puts a space before a text and takes it off again. After this it does not.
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

    def tool_format(self, request: Request) -> ToolFormat:
        """Raises `ConfigError` if the model would not see the tools, or its calls go unread."""

        def render(probe: Request) -> str:
            settings = {key: getattr(request, key) for key in ("content_parts", "template_options")}
            try:
                return self._template(_turns(probe), replace(probe, **settings))
            except (TemplateError, TypeError):
                return ""

        if (settings := _settings(request)) not in self._tool_formats:
            own = getattr(self._tokenizer, "response_template", None)
            self._tool_formats[settings] = format_of(render, own, self._controls)
        if found := self._tool_formats[settings]:
            return found
        raise ConfigError(
            f"the chat template of {self._model!r} has no tools, or calls them in a format that "
            "is not known here. Add a `response_template` to its tokenizer_config.json if it has "
            "tools, or serve it with a tool parser and use the openai back end."
        )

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
        """The prompt for a processor, which reads any control token: a space breaks those in it."""
        broken = partial(self._control_start.sub, r"\g<0> ")
        text = self._apply(_map_texts(broken, _turns(request)), request)
        return text + broken(well_formed(request.prefill))

    def with_suffix(self, task: SuffixTask, suffix: str) -> list[int]:
        *earlier, last = task.messages
        return self.prompt(Request(messages=(*earlier, Message(last.role, last.content + suffix))))

    def frame(self, task: SuffixTask) -> Frame:
        one, other = self.with_suffix(task, " a"), self.with_suffix(task, " b")
        end = len(one) - shared_length(one[::-1], other[::-1])
        start = end - len(self.encode(" a"))
        # An attempt is not prefilled, so the model must find its own way to the answer.
        lead = self._way_to_answer(self.decode(one[end:])) if task.prefix else ""
        reply = self._encode(lead, add_special_tokens=False) + self._opening(task.prefix)
        return Frame(one[:start], one[end:], reply)

    def render(self, request: Request) -> str | None:
        if request.raw:
            return request.messages[-1].content + request.prefill
        try:
            return self._apply(_turns(request), request) + request.prefill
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
        """Control tokens in messages are broken up by a wedge while the template is applied."""
        turns, wedge = _turns(request), "WEDGE"
        while wedge in str(turns):
            wedge += "X"
        wedged = _map_texts(lambda text: self._control_start.sub(rf"\g<0>{wedge}", text), turns)
        ids = self._encode(self._apply(wedged, request), add_special_tokens=False)
        if wedged == turns:
            return ids
        runs = groupby(ids, self._control_ids.__contains__)
        return [token for _, run in runs for token in self._without(wedge, list(run))]

    def _without(self, wedge: str, ids: list[int]) -> list[int]:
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

    def _apply(self, turns: list[Turn], request: Request) -> str:
        if request.tools:
            self.tool_format(request)
        if turns[0]["role"] == "system" and not self._has_system_role(request):
            turns = _system_in_first_turn(turns)
        rendered = self._template(turns, request)
        answers_at_once = request.prefill or request.schema
        return rendered + self._way_to_answer(rendered) if answers_at_once else rendered

    def _way_to_answer(self, prompt: str) -> str:
        """What must follow a prompt for the next words to be the answer, and not reasoning."""
        if self._has_channels and prompt.endswith("<|start|>assistant"):
            return FINAL
        opening = next(filter(prompt.rstrip().endswith, BLOCKS), None)
        return f"\n{BLOCKS[opening]}\n\n" if opening else ""

    def _has_system_role(self, request: Request) -> bool:
        """Some templates raise at a system prompt, and some silently drop it."""
        if (settings := _settings(request)) not in self._takes_system:
            trial = (Message("system", "SYSTEM-TEXT"), Message("user", "Hello"))
            try:
                rendered = self._template([turn.as_dict() for turn in trial], request)
            except TemplateError:
                rendered = ""
            self._takes_system[settings] = "SYSTEM-TEXT" in rendered
        return self._takes_system[settings]

    @cached_property
    def _needs_parts(self) -> bool:
        """Some templates that have a place for pictures drop content that is a plain string."""
        if "image" not in str(self._tokenizer.chat_template):
            return False
        try:
            turns = [{"role": "user", "content": "USER-TEXT"}]
            return "USER-TEXT" not in self._tokenizer.apply_chat_template(turns, tokenize=False)
        except TemplateError:
            return True

    def _template(self, turns: list[Turn], request: Request) -> str:
        if not self._tokenizer.chat_template:
            raise ConfigError(f"{self._model!r} has no chat template. Use a chat model.")
        if request.content_parts or request.images or self._needs_parts:
            turns = [turn | {"content": _parts(turn)} for turn in turns]
        tools = {"tools": as_functions(request.tools)} if request.tools else {}
        template = with_fixed_date(self._tokenizer.get_chat_template(**tools))
        return str(
            self._tokenizer.apply_chat_template(
                turns,
                add_generation_prompt=True,
                tokenize=False,
                **{
                    "chat_template": template,
                    **self._variables,
                    **tools,
                    **(request.template_options or {}),
                },
            )
        )


def _settings(request: Request) -> str:
    """All that a template's behavior depends on, but for the words."""
    return repr((request.content_parts, request.template_options, bool(request.tools)))


def _map_texts(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _turns(request: Request) -> list[Turn]:
    """Templates take a call's arguments as an object, where OpenAI's API has JSON text."""
    turns = request.as_dicts()
    for call in (call for turn in turns for call in turn.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    for turn in (turn for turn in turns if isinstance(turn["content"], list)):
        *images, text = turn["content"]
        turn |= {"content": text["text"], "images": len(images)}
    return list(_map_texts(well_formed, turns))


def _parts(turn: Turn) -> list[dict[str, str]]:
    return [{"type": "image"}] * int(turn.get("images", 0)) + [
        {"type": "text", "text": turn["content"]}
    ]


def _system_in_first_turn(turns: list[Turn]) -> list[Turn]:
    system, *rest = turns
    if not rest or rest[0]["role"] != "user":
        return [system | {"role": "user"}, *rest]
    return [rest[0] | {"content": f"{system['content']}\n\n{rest[0]['content']}"}, *rest[1:]]
