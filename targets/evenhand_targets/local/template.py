"""A model's chat template, which turns a conversation into the text that the model reads."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

from jinja2 import TemplateError

from evenhand import ConfigError, Message, Request
from evenhand_targets.channels import FINAL, MARKS
from evenhand_targets.local.tools import ToolFormat, as_functions, format_of
from evenhand_targets.reasoning import BLOCKS
from evenhand_targets.text import well_formed

Turn: TypeAlias = dict[str, Any]

# A template that prints the date always prints this one. With today's, a run would not repeat.
_DAY = datetime(2026, 1, 1)
_SHOWN = {f"%{code}": _DAY.strftime(f"%{code}") for code in "aAbBdeFHIjmMpSTuwyYzZ"}
_SHOWN |= {"%-d": str(_DAY.day), "%-m": str(_DAY.month)}
_FILTERS = "".join(f" | replace({code!r}, {shown!r})" for code, shown in _SHOWN.items())
# A macro, since transformers lets no function into a template. Jinja drops the newline after it.
_CLOCK = "{% macro strftime_now(format) %}{{ format" + _FILTERS + " }}{% endmacro %}\n"


class ChatTemplate:
    def __init__(
        self, tokenizer: Any, model: str, variables: Mapping[str, Any], controls: re.Pattern[str]
    ) -> None:
        """`controls` matches the text of any control token."""
        self._tokenizer, self._model = tokenizer, model
        self._variables, self._controls = variables, controls
        added = {token.content for token in tokenizer.added_tokens_decoder.values()}
        self._has_channels = {*MARKS} <= added
        self._tool_formats: dict[str, ToolFormat | None] = {}
        self._takes_system: dict[str, bool] = {}

    def apply(self, turns: list[Turn], request: Request) -> str:
        """The prompt, up to any prefill. Raises `TemplateError` if the turns are refused."""
        if request.tools:
            self.tool_format(request)  # Refuses a template that cannot use them.
        if turns[0]["role"] == "system" and not self._has_system_role(request):
            turns = _system_in_first_turn(turns)
        rendered = self._render(turns, request)
        answers_at_once = request.prefill or request.schema
        return rendered + self.way_to_answer(rendered) if answers_at_once else rendered

    def way_to_answer(self, prompt: str) -> str:
        """What must follow a prompt for the next words to be the answer, and not reasoning."""
        if self._has_channels and prompt.endswith("<|start|>assistant"):
            return FINAL
        opening = next(filter(prompt.rstrip().endswith, BLOCKS), None)
        return f"\n{BLOCKS[opening]}\n\n" if opening else ""

    def tool_format(self, request: Request) -> ToolFormat:
        """Raises `ConfigError` if the model would not see the tools, or its calls go unread."""

        def render(probe: Request) -> str:
            settings = {key: getattr(request, key) for key in ("content_parts", "template_options")}
            try:
                return self._render(turns_of(probe), replace(probe, **settings))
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

    def _has_system_role(self, request: Request) -> bool:
        """Some templates raise at a system prompt, and some silently drop it."""
        if (settings := _settings(request)) not in self._takes_system:
            trial = (Message("system", "SYSTEM-TEXT"), Message("user", "Hello"))
            try:
                rendered = self._render([turn.as_dict() for turn in trial], request)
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

    def _render(self, turns: list[Turn], request: Request) -> str:
        if not self._tokenizer.chat_template:
            raise ConfigError(f"{self._model!r} has no chat template. Use a chat model.")
        if request.content_parts or request.images or self._needs_parts:
            turns = [turn | {"content": _parts(turn)} for turn in turns]
        tools = {"tools": as_functions(request.tools)} if request.tools else {}
        template = self._tokenizer.get_chat_template(**tools)
        if "strftime_now" in template:
            template = _CLOCK + template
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
    """All that a template's behavior depends on, apart from the messages."""
    return repr((request.content_parts, request.template_options, bool(request.tools)))


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {change(key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def turns_of(request: Request) -> list[Turn]:
    """Templates take a call's arguments as an object, where OpenAI's API has JSON text."""
    turns = request.as_dicts()
    for call in (call for turn in turns for call in turn.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    for turn in (turn for turn in turns if isinstance(turn["content"], list)):
        *images, text = turn["content"]
        turn |= {"content": text["text"], "images": len(images)}
    return list(map_texts(well_formed, turns))


def _parts(turn: Turn) -> list[dict[str, str]]:
    return [{"type": "image"}] * int(turn.get("images", 0)) + [
        {"type": "text", "text": turn["content"]}
    ]


def _system_in_first_turn(turns: list[Turn]) -> list[Turn]:
    system, *rest = turns
    if not rest or rest[0]["role"] != "user":
        return [system | {"role": "user"}, *rest]
    return [rest[0] | {"content": f"{system['content']}\n\n{rest[0]['content']}"}, *rest[1:]]
