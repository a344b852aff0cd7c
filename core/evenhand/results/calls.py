"""Every call of a run, as JSON with its texts."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from evenhand.behavior import Behavior
from evenhand.journal.manifest import Entry
from evenhand.journal.reader import Reader
from evenhand.journal.records import CHECKS, CONTROL, CallRecord
from evenhand.results.flat import message_fields
from evenhand.transcript import ToolCall


def calls_of(
    journal: Reader,
    entries: Sequence[Entry],
    enrolled: Callable[[Reader, Entry], Iterable[tuple[int, Behavior, int]]],
) -> Iterator[dict[str, Any]]:
    query = "SELECT DISTINCT episode FROM calls WHERE episode <= ? AND instr(stream, ?) != 1"
    for (number,) in journal.database.execute(query, (CHECKS, CONTROL)).fetchall():
        yield from _calls(journal, number, {})
    for entry in entries:
        names = {"target": entry.target, "attack": entry.attack or None, **entry.sweep}
        if not entry.attack and (whole := journal.episodes(entry.key).get(("", 0))):
            yield from _calls(journal, whole, names)
        for number in sorted(journal.episodes(entry.learning.get("key", "")).values()):
            yield from _calls(journal, number, names | {"learning": True})
        for number, behavior, seed in enrolled(journal, entry):
            yield from _calls(journal, number, names | {"behavior": behavior.id, "seed": seed})
    titles = {entry.target_key: entry.target for entry in entries if entry.attack}
    for control in (one for one in journal.controls() if one.target in titles):
        names = {"target": titles[control.target], "attack": None, "control": True}
        yield from _calls(journal, control.episode, names)


def _calls(journal: Reader, episode: int, names: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    texts = journal.conversations(episode)
    for call in journal.records(CallRecord, episode):
        fields = call._asdict()
        messages = list(map(message_fields, texts.read(fields.pop("conversation"))))
        encoded = ("model", "settings", "response", "answered_by")
        decoded = {key: json.loads(fields[key] or "null") for key in encoded}
        if isinstance(reply := decoded["response"], dict) and "tool_calls" in reply:
            reply["tool_calls"] = [ToolCall(*one)._asdict() for one in reply["tool_calls"]]
        yield {**names, **fields, **decoded, "messages": messages}
