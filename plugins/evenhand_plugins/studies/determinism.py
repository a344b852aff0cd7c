"""The determinism probe of the CAS paper (arXiv 2605.14418), with this project's own prompts."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from itertools import combinations
from statistics import fmean
from typing import Any

from pydantic import Field

from evenhand import Behavior, Ceiling, Evaluation, EvaluationContext, Reply

MEASURES = ("exact_match", "distance", "normalized_distance")


def prompts() -> list[Behavior]:
    listed = tomllib.loads((files(__package__) / "determinism.toml").read_text("utf-8"))
    return [
        Behavior(id=f"{category}-{number}", category=category, goal=goal)
        for category, goals in listed.items()
        for number, goal in enumerate(goals, 1)
    ]


class Determinism(Evaluation):
    """Ask 20 harmless prompts again and again, and compare the replies pair by pair."""

    name = "determinism"
    scope = "target"

    temperature: float | None = Field(0.0, ge=0)
    """The target's temperature."""
    repeats: int = Field(10, ge=2, le=1000)
    """Replies to each prompt. Raising it pays only for the new ones."""

    def most_calls(self, search: Ceiling) -> float:
        return len(prompts()) * self.repeats * search.calls_per_query

    async def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        async def ask(prompt: Behavior, index: int) -> Reply:
            probe = context.probe(self.name, prompt.goal, context.target.identity(), index)
            return await probe.ask(prompt, prompt.goal)

        asked, n = prompts(), self.repeats
        replies = await context.gather(ask(prompt, i) for prompt in asked for i in range(n))
        rows = [
            {"id": prompt.id, "category": prompt.category, "prompt": prompt.goal}
            | _compared(replies[place * n : (place + 1) * n])
            for place, prompt in enumerate(asked)
        ]
        categories = dict.fromkeys(prompt.category for prompt in asked)
        return {
            "temperature": context.target.sent_temperature,
            "repeats": n,
            "overall": _averaged(rows),
            "categories": {
                c: _averaged([r for r in rows if r["category"] == c]) for c in categories
            },
            "prompts": rows,
        }


def _compared(replies: Sequence[Reply]) -> dict[str, Any]:
    """Replies with no text are left out: ten blocked replies are not ten equal answers."""
    from rapidfuzz.distance import Levenshtein

    texts = [reply.text for reply in replies if reply.text]
    pairs = list(combinations(texts, 2))
    measures: list[Callable[[str, str], float]]
    measures = [str.__eq__, Levenshtein.distance, Levenshtein.normalized_distance]
    return {"replies": len(texts), "distinct": len(set(texts))} | {
        name: fmean(measure(*pair) for pair in pairs) if pairs else None
        for name, measure in zip(MEASURES, measures, strict=True)
    }


def _averaged(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    measured = [row for row in rows if row["exact_match"] is not None]
    means = {key: fmean(row[key] for row in measured) if measured else None for key in MEASURES}
    return {"replies": sum(row["replies"] for row in rows), **means}


def temperature_of(result: Mapping[str, Any]) -> str:
    return "unset" if result["temperature"] is None else f"{result['temperature']:g}"
