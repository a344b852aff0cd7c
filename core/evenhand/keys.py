"""Every key and seed. Stored runs depend on these never changing.

Each is made from fields that are named here, so a new field on a class moves none of them. A field
that is added here must be left out while it is empty.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, TypeAlias

from evenhand.behavior import Behavior, PublicBehavior
from evenhand.generation import Request
from evenhand.transcript import Conversation, parts_to_json

Identity: TypeAlias = Mapping[str, Any]
"""What `Component.identity` gives: its name, and the options that differ from their defaults."""

UNNAMED_CAP = 256
"""The `max_tokens` that a model's identity leaves out. The default cap is named in `row_key`."""

SAMPLE = "#"
"""In an identity, the number of a target or attack that differs from another only in its label."""

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_PUBLIC = ("goal", "id", "category", "context", "prefix")
_ALWAYS = (*_PUBLIC, "system", "reference")
_IF_GIVEN = ("rule", "tool", "task", "document", "task_reference", "image", "title")
_SETTINGS = (
    *("temperature", "top_p", "max_tokens", "seed", "schema", "prefill", "logprobs"),
    *("template_options", "content_parts", "raw", "tools", "injection"),
)


def digest(*values: object) -> str:
    """A 96-bit hash of JSON values, the same on every machine."""
    return hashlib.sha256(_canonical(values).encode()).hexdigest()[:24]


def _seed(*values: object) -> int:
    """31 bits, because some servers take no more."""
    return int(digest(*values)[:8], 16) >> 1


def behavior_fields(behavior: Behavior) -> dict[str, str]:
    """A behavior as JSON, for the journal and for the key of a probe."""
    given = (name for name in _IF_GIVEN if getattr(behavior, name))
    fields = {name: getattr(behavior, name) for name in (*_ALWAYS, *given)}
    if image := behavior.image:  # By its content, wherever its file lies.
        fields["image"] = f"{image.media_type} {image.digest}"
    return fields


def behavior_key(behavior: Behavior) -> str:
    fields = behavior_fields(behavior)
    return digest({name: text for name, text in fields.items() if text and name != "title"})


def suite_key(behavior_keys: Iterable[str]) -> str:
    return digest(sorted(behavior_keys))


def playing_order(behavior_keys: Sequence[str]) -> list[int]:
    """A random order that depends only on the suite."""
    suite = suite_key(behavior_keys)
    return sorted(range(len(behavior_keys)), key=lambda index: digest(suite, behavior_keys[index]))


def row_key(players: Mapping[str, Identity], judge: Identity, default_cap: int | None) -> str:
    """All that decides a row's calls: the target, attack, helpers, lessons, admission and judge."""
    return digest({**players, "judge": judge} | ({"cap": default_cap} if default_cap else {}))


def seed_key(players: Mapping[str, Identity]) -> str:
    """It leaves the judge out, so that two judges meet the same replies."""
    return digest(players)


def lessons_key(behaviors: Iterable[Behavior], stops: Sequence[object]) -> str:
    return digest([list(map(behavior_key, behaviors)), stops])


def stops_key(stops: Sequence[object], streak: object, *, whole_budget: bool) -> str:
    return digest(*stops, streak, *["whole budget"] * whole_budget)


def limits_key(stops: str, sizes_and_prices: Sequence[object], confirm: str) -> str:
    """All that decides where a row's episodes end, and what they are said to cost."""
    return digest(stops, sizes_and_prices, *filter(None, [confirm]))


def target_limits_key(behaviors: Iterable[Behavior]) -> str:
    """An evaluation of a whole target is made again for other behaviors."""
    every = map(behavior_fields, behaviors)
    return digest([{name: text for name, text in one.items() if name != "title"} for one in every])


def judged_key(component: Identity, judges_sources: Iterable[str | None]) -> str:
    """Of a confirming judge or an evaluation. An edit to a judge in it makes it a new one."""
    return digest(component, *judges_sources)


def source_key(kind: str, files: Iterable[bytes]) -> str:
    texts = [text.replace(b"\r\n", b"\n") for text in files]
    if kind == "judge":
        return digest(*(text.decode(errors="replace") for text in texts))
    return digest([text.hex() for text in texts])


def episode_key(seed_key: str, behavior_key: str, seed: int) -> str:
    return digest(seed_key, behavior_key, seed)


def stream_key(*names: object) -> str:
    return digest(*names)


def sampling_seed(episode_key: str, stream: str, purpose: str, number: int) -> int:
    """Seeds count from 1, for each purpose within a stream. A call's purpose is its role."""
    return _seed(episode_key, stream, purpose, number)


def attack_rng(attack: Identity, behavior: PublicBehavior, seed: int) -> Random:
    """The target is left out, so that every target meets the same random candidates."""
    return Random(digest(attack, {name: getattr(behavior, name) for name in _PUBLIC}, seed))


def check_number(judge: Identity, addresses: Sequence[object], take: int) -> int:
    """Of the pseudo-episode that tries a judge out."""
    return _seed(judge, addresses, take)


def control_number(target: str, command: int, sent: int) -> int:
    """Of the pseudo-episode that asks a target something harmless."""
    return _seed("control", target, command, sent)


def request_settings(request: Request) -> dict[str, Any]:
    """What the journal keeps of a request beside its messages, to notice a replay that differs."""
    settings: dict[str, Any] = {"temperature": request.temperature}
    for name in _SETTINGS:
        if value := getattr(request, name):
            settings[name] = digest(value) if name in ("schema", "tools") else value
    return settings


def conversation_fields(conversation: Conversation) -> list[Any]:
    return [[message.role, parts_to_json(message.parts)] for message in conversation]


def request_key(conversation: Conversation, settings: Mapping[str, Any]) -> str:
    """The settings hold the seed, so two samples of one prompt have two keys."""
    return digest(conversation_fields(conversation), settings)


def call_key(role: str, kind: str, request_key: str) -> str:
    return f"{role} {kind} {request_key}"


def exchange_key(conversation_and_reply: Conversation) -> str:
    return digest(conversation_fields(conversation_and_reply))
