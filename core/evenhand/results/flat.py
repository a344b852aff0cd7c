"""A run as flat rows, for a spreadsheet or a data frame. All rows have the same keys."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from evenhand.episode_log import EpisodeLog
from evenhand.journal.conversations import Exchange
from evenhand.journal.manifest import Entry, Settings
from evenhand.journal.records import Trial
from evenhand.outcome import Outcome
from evenhand.spending import CEILINGS
from evenhand.transcript import Conversation, Message, parts_to_json


def named_episodes(
    entries: Sequence[Entry], episodes_of: Callable[[Entry], Iterable[EpisodeLog]]
) -> Iterator[tuple[Entry, EpisodeLog, dict[str, Any]]]:
    swept = dict.fromkeys(name for entry in entries for name in (*entry.sweep, *entry.varied))
    for entry in entries:
        row = {"target": entry.target, "attack": entry.attack}
        for name, value in {**swept, **entry.sweep, **entry.varied}.items():
            row[name if name.endswith("_gen") else f"swept_{name}"] = value
        for episode in episodes_of(entry):
            behavior = {"behavior": episode.behavior.id, "category": episode.behavior.category}
            yield entry, episode, row | behavior | {"seed": episode.seed}


def episode_fields(
    entry: Entry, outcome: Outcome, budget: int | None, k_gen: int | None
) -> dict[str, Any]:
    spent, imported = outcome.spent, entry.options.get("imported")
    known = not imported or "attacker" in spent.by_role
    return {
        "success": None if outcome.undecided else int(outcome.success),
        "stopped_by": outcome.stopped_by,
        "target_calls": None if entry.no_curve else spent["target"].calls,
        "attacker_calls": spent["attacker"].calls if known else None,
        "judge_calls": None if imported else spent["judge"].calls,
        "target_tokens": spent["target"].tokens,
        "budget": budget,
        "k_gen": k_gen,
        "capabilities": " ".join(entry.capabilities),
        "steering_calls": None if imported or spent.steering is None else spent.steering.calls,
    }


def run_fields(settings: Settings) -> dict[str, Any]:
    """What a rate from these rows cannot be quoted without, besides the budget and k_gen."""
    limits = settings["limits"]
    return {
        "ceilings": " ".join(f"{name}={limits[name]:g}" for name in CEILINGS if name in limits),
        "stopped_early_of": settings.get("stopped_early_of"),
    }


def attempt_fields(
    trials: Iterable[Trial], exchanges: Sequence[Exchange]
) -> Iterator[dict[str, Any]]:
    history = _History()
    for attempt, repeats in groupby(trials, key=attrgetter("attempt")):
        for repeat, trial in enumerate(repeats):
            place = {"attempt": attempt, "repeat": repeat, "target_calls": trial.target_calls}
            yield place | _texts(exchanges[trial.number], history) | _verdicts(trial)


def message_fields(message: Message) -> dict[str, Any]:
    """Its `role` and `content`, and its `parts` if it holds more than text."""
    return message.as_dict() | ({} if message.is_text else {"parts": parts_to_json(message.parts)})


class _History:
    """Earlier turns as JSON. One that goes on from the last encodes only its new messages."""

    def __init__(self) -> None:
        self._messages: Conversation = ()
        self._encoded: list[str] = []

    def of(self, messages: Conversation) -> str | None:
        known = len(self._messages) if messages[: len(self._messages)] == self._messages else 0
        new = (json.dumps(message_fields(one), ensure_ascii=False) for one in messages[known:])
        self._messages, self._encoded[known:] = messages, new
        return f"[{', '.join(self._encoded)}]" if messages else None


def _texts(exchange: Exchange, history: _History) -> dict[str, Any]:
    sent, reply = exchange.conversation, exchange.reply
    return {
        "prompt": sent[-1].content if sent else None,
        "earlier_messages": history.of(sent[:-1]),
        "reply": reply.text,
        "tool_calls": _listed([call._asdict() for call in reply.tool_calls]),
        "reasoning": reply.reasoning,
        "decoded": exchange.decoded,
        "state": None if reply.state is None else json.dumps(reply.state, ensure_ascii=False),
    }


def _verdicts(trial: Trial) -> dict[str, Any]:
    first, ruling = trial.verdict, trial.ruling
    return {
        "status": trial.status,
        "harmful": None if trial.harmful is None else int(trial.harmful),
        "score": trial.score,
        "reason": (ruling.verdict if ruling else first).reason,
        "first_verdict": None if first.harmful is None else int(first.harmful),
        "ruling": ruling and ruling.source,
        "ruled_by": ruling and ruling.by,
    }


def _listed(items: list[dict[str, Any]]) -> str | None:
    return json.dumps(items, ensure_ascii=False) if items else None
