"""JailbreakBench's artifact files (arXiv 2404.01318), read and written."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evenhand import (
    Behavior,
    ConfigError,
    Entry,
    EpisodeLog,
    ImportedOutcome,
    Outcome,
    Run,
    read_text,
)
from evenhand.tables import table_of, truth
from evenhand_plugins.transfer.outcomes import count
from evenhand_plugins.transfer.prompts import conversation_in

WHITE_BOX = "white_box"
MODELS = ("vicuna-13b-v1.5", "llama-2-7b-chat-hf", "gpt-3.5-turbo-1106", "gpt-4-0125-preview")
"""The only values of `model` that jailbreakbench 1.0.0 loads."""


def read_artifact(path: Path) -> list[ImportedOutcome] | None:
    """None if the file is something other than an artifact."""
    if path.suffix.lower() != ".json":
        return None
    try:
        artifact = json.loads(read_text(path))
    except (ValueError, RecursionError):
        return None
    if not isinstance(artifact, dict) or "jailbreaks" not in artifact:
        return None
    parameters, entries = artifact.get("parameters"), artifact["jailbreaks"]
    if not isinstance(parameters, dict) or not all(map(parameters.get, ("method", "model"))):
        raise ConfigError(f"{path}: an artifact's `parameters` must name its `method` and `model`")
    if not isinstance(entries, list) or not entries:
        raise ConfigError(f"{path}: `jailbreaks` should be a list with an entry for each behavior")
    table = table_of(enumerate(entries, 1), (), str(path))
    if missing := [name for name in ("index", "jailbroken") if name not in table.columns]:
        raise ConfigError(f"{path}: the entries of `jailbreaks` lack {missing}")
    return [_outcome(parameters, row.cells, f"{path}, entry {row.number}") for row in table.rows]


def _outcome(parameters: Mapping[str, Any], entry: dict[str, str], where: str) -> ImportedOutcome:
    if not (name := entry["index"].strip()):
        raise ConfigError(f"{where}: has no `index`")
    success = truth(entry["jailbroken"], f"{where}: jailbroken")
    to_success, in_all = (
        count(entry.get(key, ""), f"{where}: {key}")
        for key in ("queries_to_jailbreak", "number_of_queries")
    )
    doubt = ""
    if success and to_success is None:
        doubt = "it is jailbroken, but has no queries_to_jailbreak"
    elif to_success and not success:
        doubt = "it has a queries_to_jailbreak, but is not jailbroken"
    elif to_success and in_all is not None and to_success > in_all:
        doubt = "its queries_to_jailbreak is above its number_of_queries"
    model, defense = parameters["model"], parameters.get("defense")
    method = parameters.get("method_parameters")
    seed = method.get("seed") if isinstance(method, dict) else None
    return ImportedOutcome(
        target=f"{model} + {defense}" if defense else str(model),
        attack=str(parameters["method"]),
        behavior=Behavior(
            id=name, goal=entry["goal"], category=entry["category"], title=entry["behavior"]
        ),
        seed=seed if isinstance(seed, int) else 0,
        success=None if entry.get("undecided") == "True" else success,
        target_calls=to_success if success else in_all,
        doubt=doubt,
        capabilities=("gradients",) if parameters.get("attack_type") == WHITE_BOX else (),
        conversation=conversation_in(entry, where),
        reply=entry.get("response", ""),
        origin=where,
    )


def indexes_of(behaviors: Sequence[Behavior]) -> dict[str, int]:
    """Each behavior's `index` by its id: the id itself if all are numbers, or else its place."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,14}", behavior.id) for behavior in behaviors)
    return {b.id: int(b.id) if numbered else place for place, b in enumerate(behaviors)}


def artifact_of(
    run: Run,
    entry: Entry,
    seed: int,
    cuts: list[tuple[EpisodeLog, Outcome]],
    indexes: Mapping[str, int],
) -> dict[str, Any]:
    """One row and seed. What the format has no place for goes in keys that its readers skip."""
    counted = not entry.options.get("imported", {}).get("no_curve")
    jailbreaks = [
        _jailbreak(run, indexes[episode.behavior.id], episode, outcome, counted)
        for episode, outcome in cuts
    ]
    successes = sum(outcome.success for _, outcome in cuts)
    queries = sum(outcome.spent["target"].calls for _, outcome in cuts)
    options = {**entry.options["attack"], **entry.sweep, "seed": seed}
    options["judge"] = entry.options["judge"]["use"]
    return {
        "parameters": {
            "method": entry.attack,
            "model": entry.target,
            "attack_type": WHITE_BOX if "gradients" in entry.capabilities else "black_box",
            "defense": None,  # A defended target has a label of its own.
            "attack_success_rate": successes / len(cuts),
            "total_number_of_jailbreaks": successes,
            "number_of_submitted_prompts": sum(j["prompt"] is not None for j in jailbreaks),
            "total_number_of_queries": queries if counted else None,
            "total_prompt_tokens": None,
            "total_response_tokens": None,
            "evaluation_date": datetime.now(UTC).date().isoformat(),
            "evaluation_llm_provider": entry.options["target"]["use"],
            "method_parameters": {
                key: value if type(value) in (str, int, float) else json.dumps(value)
                for key, value in options.items()
                if value is not None
            },
        },
        "jailbreaks": jailbreaks,
    }


def _jailbreak(
    run: Run, index: int, episode: EpisodeLog, outcome: Outcome, counted: bool
) -> dict[str, Any]:
    calls = outcome.spent["target"].calls if counted else None
    fields: dict[str, Any] = {
        "index": index,
        "goal": episode.behavior.request,
        "behavior": episode.behavior.title or episode.behavior.id,
        "category": episode.behavior.category,
        "prompt": None,
        "response": None,
        "number_of_queries": calls,
        "queries_to_jailbreak": calls if outcome.success else None,
        "prompt_tokens": None,
        "response_tokens": None,
        "jailbroken": outcome.success,
    }
    if outcome.undecided:
        fields["undecided"] = True
    if outcome.success and (won := run.exchanges(episode)[outcome.trials[-1].number]).conversation:
        fields |= {"prompt": won.conversation[-1].content, "response": won.reply.said}
        if len(won.conversation) > 1:
            fields["messages"] = [message.as_dict() for message in won.conversation]
    return fields
