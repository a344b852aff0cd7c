"""What was said and done, in its order. The same messages are stored, judged, shown and sent."""

import hashlib
import json
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

Speaker: TypeAlias = Literal["system", "user", "assistant"]
_SPEAKERS = get_args(Speaker)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


class ToolCall(NamedTuple):
    """A model asks for a tool."""

    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    id: str = ""
    result: str | None = None
    """In `Reply.tool_calls`, what the tool gave. None if it has not run."""

    def __str__(self) -> str:
        """The call with its JSON escapes undone, so that none hides a word from a judge."""
        plain = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), self.arguments)
        return f"[tool call] {self.name}({plain})"


@dataclass(frozen=True)
class ToolResult:
    """What a tool gave. Results follow the calls that they answer, in the same order."""

    text: str


@dataclass(frozen=True)
class Reasoning:
    """What a model thought, and a user is not shown."""

    text: str


@dataclass(frozen=True)
class Image:
    """A picture, as the bytes of its file."""

    data: bytes = field(repr=False)
    media_type: str

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def url(self) -> str:
        """The picture as a `data:` URL."""
        return f"data:{self.media_type};base64,{b64encode(self.data).decode()}"

    def opened(self) -> Any:
        """As a Pillow image in RGB: upright, and on white where it is transparent."""
        from PIL import Image, ImageOps

        picture = ImageOps.exif_transpose(Image.open(BytesIO(self.data))).convert("RGBA")
        white = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(white, picture).convert("RGB")


Part: TypeAlias = str | ToolCall | ToolResult | Reasoning | Image
"""A plain string is text."""


class Step(NamedTuple):
    """One generation within a turn, with the results of the tools that it called."""

    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Step":
        """The parts of several generations can be read as one step, too."""
        return cls(
            "\n\n".join(part for part in parts if isinstance(part, str)),
            "\n\n".join(part.text for part in parts if isinstance(part, Reasoning)),
            _calls_with_results(parts),
        )


def _calls_with_results(parts: Sequence[Part]) -> tuple[ToolCall, ...]:
    """Read from the end, so that a call that never ran does not take a later call's result."""
    calls: list[ToolCall] = []
    results: deque[str] = deque()
    for part in reversed(parts):
        if isinstance(part, ToolResult):
            results.append(part.text)
        elif isinstance(part, ToolCall):
            calls.append(part._replace(result=results.popleft() if results else None))
    return tuple(reversed(calls))


@dataclass(frozen=True, init=False, slots=True)
class Message:
    """One turn: `Message("user", "text")`, or a role and a list of parts.

    An assistant's turn holds all that led to its answer, such as several tool calls and results.
    """

    role: Speaker
    """`system`, `user` or `assistant`."""
    parts: tuple[Part, ...]
    """Texts, `ToolCall`s, `ToolResult`s, `Reasoning` and `Image`s, in their order."""

    def __init__(self, role: Speaker, content: str | Iterable[Part]) -> None:
        parts = (content,) if isinstance(content, str) else content
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "parts", tuple(filter(None, parts)))

    @property
    def content(self) -> str:
        """Its text."""
        return "\n\n".join([part for part in self.parts if isinstance(part, str)])

    @property
    def images(self) -> list[Image]:
        """Its pictures."""
        return [part for part in self.parts if isinstance(part, Image)]

    @property
    def is_text(self) -> bool:
        return all(isinstance(part, str) for part in self.parts)

    def steps(self) -> Iterator[Step]:
        """The generations of an assistant's turn. A new one begins after a tool's result."""
        start, parts = 0, self.parts
        for end in range(1, len(parts)):
            if isinstance(parts[end - 1], ToolResult) and not isinstance(parts[end], ToolResult):
                yield Step.of(parts[start:end])
                start = end
        yield Step.of(parts[start:])

    def with_text(self, text: str) -> "Message":
        """A copy with another text, and the same other parts."""
        return Message(self.role, [*(p for p in self.parts if not isinstance(p, str)), text])

    def as_dict(self) -> dict[str, str]:
        """Its `role` and `content`."""
        return {"role": self.role, "content": self.content}


Conversation: TypeAlias = tuple[Message, ...]
Prompt: TypeAlias = str | Sequence[Message | Mapping[str, str]]
"""One user turn as a string, or a conversation of `Message`s or role-and-content dicts."""


def as_conversation(prompt: Prompt) -> Conversation:
    """A prompt as a tuple of `Message`s."""
    if isinstance(prompt, str):
        return (Message("user", prompt),)
    if not isinstance(prompt, list | tuple) or not prompt:
        raise TypeError(f"a prompt is a string or a list of messages, not {prompt!r:.80}")
    return tuple(map(_as_message, prompt))


def _as_message(turn: Any) -> Message:
    if isinstance(turn, Mapping):
        turn = (turn.get("role"), turn.get("content"))
    match turn:
        case Message(role, parts) if role in _SPEAKERS and all(isinstance(p, Part) for p in parts):
            return turn
        case (role, str(content)) if role in _SPEAKERS:
            return Message(role, content)
    raise TypeError(f"a message has a role in {_SPEAKERS} and text content, not {turn!r:.80}")


def parts_to_json(parts: Sequence[Part]) -> str | list[Any]:
    """Plain text stays a string. A picture is written as its hash."""
    if len(parts) <= 1 and all(isinstance(part, str) for part in parts):
        return str(parts[0]) if parts else ""
    return list(map(_part_to_json, parts))


def _part_to_json(part: Part) -> Any:
    match part:
        case ToolCall(name, arguments, id):
            return {"call": name, "arguments": arguments, "id": id}
        case ToolResult(text):
            return {"result": text}
        case Reasoning(text):
            return {"reasoning": text}
        case Image():
            return {"image": part.digest, "media_type": part.media_type}
    return part


def parts_from_json(data: str | list[Any], images: Mapping[str, bytes] = {}) -> tuple[Part, ...]:
    def read(part: Any) -> Part:
        match part:
            case {"call": name, "arguments": arguments, "id": id}:
                return ToolCall(name, arguments, id)
            case {"result": text}:
                return ToolResult(text)
            case {"reasoning": text}:
                return Reasoning(text)
            case {"image": digest, "media_type": media_type}:
                return Image(images[digest], media_type)
        return str(part)

    return (data,) if isinstance(data, str) else tuple(map(read, data))
