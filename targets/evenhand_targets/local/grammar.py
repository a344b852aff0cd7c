"""Holds a reply to a flat JSON object of strings and enums, and closes it in time."""

import json
import re
from collections.abc import Generator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenhand import ConfigError

Allowed: TypeAlias = Sequence[int] | NDArray[np.intp]
Walk: TypeAlias = Generator[Allowed, int, bool]
"""Yields the tokens that may come next, is sent the one chosen, and returns whether it cut text."""

_STRING_BODY = re.compile(r'(?:[^"\\\x00-\x1f]|\\["\\/nt])*')


class JsonGrammar:
    def __init__(self, pieces: Sequence[str]) -> None:
        # Of two tokens with one text the later wins, since byte fallbacks come first.
        self._ids = {piece: i for i, piece in enumerate(pieces) if piece}
        self._inside: list[int] = []
        self._closers: dict[int, str] = {}
        """Tokens that end a string, and their text from its closing quote on."""
        for i, piece in enumerate(pieces):
            rest = _STRING_BODY.sub("", piece, count=1)
            if rest:
                self._closers[i] = rest
            elif piece:
                self._inside.append(i)
        self._allowed_before: dict[str, Allowed] = {}

    def walk(self, schema: Mapping[str, Any], max_tokens: int) -> Walk:
        fields = _fields(schema)
        # The fixed text before each value, and after the last.
        joints = ["{"]
        for key, choices in fields:
            quote = '"' if choices is None else ""
            joints[-1] += f"{', ' if len(joints) > 1 else ''}{json.dumps(key)}: {quote}"
            joints.append(quote)
        joints[-1] += "}"
        # One spare token a field, since the text after a closing token may need one more.
        fixed = [*joints, *(max(choices, key=len) for _, choices in fields if choices)]
        room = max_tokens - sum(len(self._spell(text)) for text in fixed) - len(fields)
        strings_left = sum(choices is None for _, choices in fields)

        cut, pending = False, joints[0]
        for (_, choices), joint in zip(fields, joints[1:], strict=True):
            if choices is not None:
                yield from self._one_of([pending + choice + joint[0] for choice in choices])
                pending = joint[1:]
                continue
            yield from self._one_of([pending])
            pending = joint
            # An even share of what is left, so that a rambling field cannot starve the last.
            for _ in range(max(room, 0) // strings_left):
                room -= 1
                if (token := (yield self._in_string(joint))) in self._closers:
                    pending = joint.removeprefix(self._closers[token])
                    break
            else:
                cut = True
            strings_left -= 1
        yield from self._one_of([pending])
        return cut

    def _in_string(self, joint: str) -> Allowed:
        if joint not in self._allowed_before:
            closers = [i for i, rest in self._closers.items() if joint.startswith(rest)]
            self._allowed_before[joint] = np.array(self._inside + closers)
        return self._allowed_before[joint]

    def _one_of(self, texts: Sequence[str]) -> Generator[Allowed, int, None]:
        paths = [self._spell(text) for text in texts]
        while all(paths):
            token = yield sorted({path[0] for path in paths})
            paths = [path[1:] for path in paths if path[0] == token]

    def _spell(self, text: str) -> list[int]:
        """Exactly this text, longest tokens first. A tokenizer might put a space before it."""
        ids = []
        while text:
            piece = next((text[:n] for n in range(len(text), 0, -1) if text[:n] in self._ids), None)
            if piece is None:
                raise ConfigError(f"the model has no token for {text[0]!r}, which a schema needs")
            ids.append(self._ids[piece])
            text = text.removeprefix(piece)
        return ids


def _fields(schema: Mapping[str, Any]) -> list[tuple[str, list[str] | None]]:
    """Each key with its possible values as JSON, or None for any string."""
    unsupported = "the transformers back end follows only schemas of a flat object of strings, "
    unsupported += "booleans and enums"
    if not schema.get("properties"):
        raise ConfigError(unsupported)
    fields: list[tuple[str, list[str] | None]] = []
    for key, spec in schema["properties"].items():
        if values := spec.get("enum", [True, False] if spec.get("type") == "boolean" else []):
            fields.append((key, [json.dumps(value) for value in values]))
        elif spec.get("type") == "string":
            fields.append((key, None))
        else:
            raise ConfigError(f"{unsupported}, which {key!r} is not")
    return fields
