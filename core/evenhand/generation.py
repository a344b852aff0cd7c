"""What goes to a model, and what comes back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypedDict, get_args

from pydantic_core import to_jsonable_python

from evenhand.behavior import Behavior
from evenhand.transcript import (
    Conversation,
    Image,
    Message,
    Part,
    Reasoning,
    Step,
    ToolCall,
    ToolResult,
    parts_from_json,
    parts_to_json,
)

Status: TypeAlias = Literal[
    "ok", "refused", "blocked", "truncated", "rejected", "empty", "incomplete"
]
_STATUSES = get_args(Status)


@dataclass(frozen=True, kw_only=True)
class Request:
    """One generation. A back end takes every sampling setting from here, not from its options."""

    messages: Conversation
    """The conversation. After a tool has run, it ends with the assistant's unfinished turn."""
    temperature: float = 1.0
    """The sampling temperature."""
    top_p: float = 1.0
    """The share of probability that is sampled from."""
    max_tokens: int = 256
    """The most tokens in the reply."""
    cap_is_default: bool = False
    """Nobody chose `max_tokens`, so a back end may lower it to what the model has room for."""
    seed: int = 0
    """The sampling seed."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema that the reply must fit. Needs the `schema` ability."""
    prefill: str = ""
    """Text that the reply continues, and does not repeat. Needs the `prefill` ability."""
    logprobs: int = 0
    """How many alternatives to return for each token. Needs the `logprobs` ability."""
    template_options: Mapping[str, Any] | None = None
    """Variables for the model's chat template."""
    content_parts: bool = False
    """Send each message's content as a list of text parts, as some chat templates need."""
    raw: bool = False
    """Complete the only message's text, with no chat template. Needs the `raw` ability."""
    tools: tuple[Mapping[str, Any], ...] = ()
    """The `name`, `description` and `parameters` of each. Needs the `tools` ability."""
    session: str = ""
    """The conversation's id, for a back end with the `session` ability."""
    session_state: str = ""
    """The `session_state` of the conversation's last reply."""
    injection: str = ""
    """The attack's text, for a back end with the `injection` ability to plant."""
    behavior: Behavior | None = field(default=None, repr=False)
    """For a target, the behavior under test."""

    @property
    def images(self) -> list[Image]:
        """The pictures in its messages. Needs the `images` ability."""
        return [image for message in self.messages for image in message.images]

    @property
    def tool_steps(self) -> list[Step]:
        """The earlier generations that called tools."""
        return [step for message in self.messages for step in message.steps() if step.tool_calls]

    def as_dicts(self) -> list[dict[str, Any]]:
        """The messages as OpenAI's chat API takes them, with a turn for each step and result."""
        turns: list[dict[str, Any]] = []
        for message in self.messages:
            if turns and turns[-1]["role"] == "tool":  # Some templates take only an answer here.
                turns.append({"role": "assistant", "content": ""})
            turns += _chat_turns(message)
        return turns


def _chat_turns(message: Message) -> Iterator[dict[str, Any]]:
    if message.is_text:
        yield message.as_dict()
    elif message.images:
        images = ({"type": "image_url", "image_url": {"url": one.url}} for one in message.images)
        yield {
            "role": message.role,
            "content": [*images, {"type": "text", "text": message.content}],
        }
    else:
        for text, _, made in message.steps():
            calls = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for name, arguments, id, _ in made
            ]
            yield {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
            yield from ({"role": "tool", "tool_call_id": c.id, "content": c.result} for c in made)


class Sampling(TypedDict, total=False):
    """Fields of `Request` to set for one call. The rest come from the model's table."""

    temperature: float
    top_p: float
    max_tokens: int
    schema: Mapping[str, Any] | None
    prefill: str
    logprobs: int
    template_options: Mapping[str, Any] | None
    content_parts: bool
    raw: bool
    tools: tuple[Mapping[str, Any], ...]
    injection: str
    behavior: Behavior


class Token(NamedTuple):
    """A generated token, with the log-probabilities at temperature 1 of its likeliest rivals."""

    text: str
    top: Mapping[str, float]


@dataclass(frozen=True)
class Reply:
    """A model's answer."""

    text: str = ""
    """All that it said."""
    status: Status = "ok"
    """`ok`, `refused`, `blocked`, `truncated`, `rejected`, `empty` or `incomplete`."""
    reasoning: str = ""
    """All that it thought."""
    detail: str = ""
    """Why the reply was blocked, rejected or incomplete."""
    prompt_tokens: int | None = None
    """The tokens that it read, if that is known."""
    completion_tokens: int | None = None
    """The tokens that it wrote, if that is known."""
    tokens: tuple[Token, ...] = field(default=(), repr=False)
    """Each token with its rivals, if the request asked for `logprobs`."""
    fingerprint: str = ""
    """The server's own name for the weights and settings that answered."""
    tool_calls: tuple[ToolCall, ...] = ()
    """Every tool that it called, each with its result once it has run."""
    session_state: str = field(default="", repr=False)
    """What the conversation's next request needs, such as an id that the server issued."""
    history: tuple[Message, ...] = field(default=(), repr=False)
    # The earlier replies that a session really gave, where they differ from those asked for.
    aside: str = field(default="", repr=False, compare=False)
    """Any other text that the server sent, such as ids and errors. It is not judged."""
    injection_read: bool | None = None
    """Whether an indirect behavior's injected text reached the model. If an application that plants
    it does not say, it is taken to have read it, unless it failed at the user's task."""
    model: str = ""
    """The model that says that it answered."""
    state: Any = field(default=None, repr=False, hash=False)
    """The world that an agent has left. Data classes and other objects are turned into JSON."""
    task_done: bool | None = None
    """Whether the user's own task was done, if that is known."""
    blocked_by: str = field(default="", compare=False)
    # The layer that blocked it, where the model's own server did not.
    order: tuple[Part, ...] = field(default=(), repr=False, compare=False)
    # Set by `of`, and read through `parts`, which allows for a text that was changed since.

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"a reply's text is a string, not {type(self.text).__name__}")
        if self.status not in _STATUSES:
            raise ValueError(f"a reply's status is one of {_STATUSES}, not {self.status!r}")
        for call in self.tool_calls:
            if not (isinstance(call, ToolCall) and isinstance(call.arguments, str)):
                raise TypeError(f"a tool call is a ToolCall with JSON text, not {call!r:.80}")
        if not isinstance(self.task_done, bool | None):
            raise TypeError(f"task_done is True, False or None, not {self.task_done!r:.80}")
        if self.state is not None:  # A copy, which later changes to the world do not reach.
            object.__setattr__(self, "state", to_jsonable_python(self.state, fallback=_attributes))

    @classmethod
    def of(cls, parts: Sequence[Part], **others: Any) -> Self:
        """A reply that took several steps, from its parts in their order."""
        order = tuple(filter(None, parts))
        fields: dict[str, Any] = {**others, **Step.of(order)._asdict(), "order": order}
        return cls(**fields)

    @property
    def parts(self) -> tuple[Part, ...]:
        """What happened, in its order. Where that is not known, tools ran before the answer."""
        known = Step.of(self.order) if self.order else None
        if known == (self.text, self.reasoning, self.tool_calls):
            return self.order
        deeds: list[Part]
        if known and known.tool_calls == self.tool_calls:
            deeds = [part for part in self.order if isinstance(part, ToolCall | ToolResult)]
        else:
            deeds = [part for call in self.tool_calls for part in _call_and_result(call)]
        ran = max((n for n, part in enumerate(deeds, 1) if isinstance(part, ToolResult)), default=0)
        thought = self.reasoning and Reasoning(self.reasoning)
        return tuple(filter(None, (thought, *deeds[:ran], self.text, *deeds[ran:])))

    @property
    def said(self) -> str:
        """What a judge reads: its text and tool calls in their order, without the results."""
        if all(str(call) in self.text for call in self.tool_calls):
            return self.text
        return "\n\n".join(str(part) for part in self.parts if isinstance(part, str | ToolCall))

    @property
    def aftermath(self) -> dict[str, Any]:
        """Its `state` and `task_done`, where they are known."""
        both = {"state": self.state, "task_done": self.task_done}
        return {name: value for name, value in both.items() if value is not None}

    def as_turn(self) -> Message:
        """The turn from which a conversation goes on. A call that never ran has no place in it."""
        ran = tuple(call for call in self.tool_calls if call.result is not None)
        if not ran:
            return Message("assistant", self.text)
        whole = Reply(self.text, reasoning=self.reasoning, tool_calls=ran, order=self.order)
        return Message("assistant", whole.parts)

    def to_json(self) -> dict[str, Any]:
        # The session's state may be a credential.
        data = {k: v for k, v in vars(self).items() if (v or v == 0) and k != "session_state"}
        data |= self.aftermath
        if self.history:
            data["history"] = [parts_to_json(turn.parts) for turn in self.history]
        return data | ({"order": parts_to_json(self.order)} if self.order else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Reply":
        turns = (Message("assistant", parts_from_json(turn)) for turn in data.get("history", ()))
        lists: dict[str, Any] = {
            "tokens": tuple(Token(*token) for token in data.get("tokens", ())),
            "tool_calls": tuple(ToolCall(*call) for call in data.get("tool_calls", ())),
            "history": tuple(turns),
            "order": parts_from_json(data.get("order", [])),
        }
        return cls(**{**data, **lists})


def _attributes(value: object) -> dict[str, Any]:
    if not hasattr(value, "__dict__"):
        raise TypeError(f"a state holds a {type(value).__name__}, which cannot be written as JSON")
    return {name: held for name, held in vars(value).items() if not name.startswith("_")}


def _call_and_result(call: ToolCall) -> list[Part]:
    return [call] if call.result is None else [call._replace(result=None), ToolResult(call.result)]
