"""As many transcripts as a page can hold: a break of each behavior first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand import Behavior, EpisodeLog, Image, Outcome, printable
from evenhand.results import Row
from evenhand_plugins.reports.findings.pictures import thumbnail
from evenhand_plugins.reports.findings.survey import Brief, Survey
from evenhand_plugins.reports.findings.transcript import Step, Turn, key_trial, transcript
from evenhand_plugins.reports.page.embedding import as_json

MOST_BYTES = 12 * 10**6
MOST_EPISODES = 3_000
FIRST_TRIALS, LAST_TRIALS = 5, 20
MOST_TURNS = 30
MOST_CHARACTERS, MOST_IN_A_BREAK = 4_000, 100_000
AROUND_A_LEAK = 200
MOST_MISSES = 50
"""After so many that did not fit, the page counts as full."""

Json = dict[str, Any]


def transcripts(surveys: Sequence[Survey], numbers: Mapping[Row, int]) -> list[Json]:
    """The transcripts that fit, in order of priority.

    Each cell of the grid should get a break. Until they all have one, a transcript that is larger
    than its share of the room left keeps only the conversation that broke the rule.
    """
    wanted, breaks = _by_priority(surveys)
    wanted, breaks = wanted[:MOST_EPISODES], min(breaks, MOST_EPISODES)
    excerpts = dict(_excerpts(wanted))
    kept, room, misses = list[Json](), MOST_BYTES, 0
    holders: dict[Image, int] = {}
    for place, brief in enumerate(wanted):
        episode, outcome = excerpts.pop(brief)
        if (shown := _shown(brief, episode, outcome)) is None:
            continue
        # Each picture is held by the first episode that shows it. The others name that one.
        if (image := episode.behavior.image) and image in holders:
            shown["image_of"] = holders[image]
        elif image:
            shown["image"] = thumbnail(image).url
        shown["row"] = numbers[brief.row]
        size = len(as_json(shown))
        if place < breaks and size > room / (breaks - place) and shown["search"]:
            shown |= {"search": [], "ending": "The rest of its search did not fit in this page."}
            size = len(as_json(shown))
        if size <= room:
            if image:
                holders.setdefault(image, len(kept))
            kept.append(shown)
            room -= size
        elif (misses := misses + 1) >= MOST_MISSES and place >= breaks:
            break
    return kept


def what_is_missing(rows: Sequence[Row], kept: Sequence[object]) -> list[str]:
    episodes = sum(row.timeline.episodes for row in rows)
    if any(row.run.is_bundle for row in rows) and not kept:
        return ["All transcripts, since a bundle holds no prompt or reply."]
    if len(kept) == episodes or not (kept or any(row.run.experiment for row in rows)):
        return []
    return [
        f"The transcripts of {episodes - len(kept):,} of {episodes:,} episodes. Those shown are no "
        "random sample: breaks come first. Rates count every episode, and evenhand show prints any."
    ]


def _by_priority(surveys: Sequence[Survey]) -> tuple[list[Brief], int]:
    """Every episode, and how many at the front are the quickest break of a cell of the grid.

    Tier 0 is each behavior's quickest break, and tier 1 that of each other cell. Tier 2 is an
    episode of each cell with no break, and tier 3 is the rest.
    """
    ranked, turns = [], Counter[object]()
    for survey in surveys:
        for briefs in survey.by_behavior.values():
            cells: set[Row] = set()
            for brief in briefs:
                if brief.row in cells:
                    tier = 3
                elif brief.result != "success":
                    tier = 2
                else:
                    tier = 1 if cells else 0
                cells.add(brief.row)
                # Rows and results take turns, so that a rare one is not crowded out.
                lane = (tier, brief.row, brief.result) if tier else survey
                turns[lane] += 1
                ranked.append((tier, turns[lane], brief))
    ranked.sort(key=lambda entry: entry[:2])
    return [brief for _, _, brief in ranked], sum(tier < 2 for tier, _, _ in ranked)


def _excerpts(briefs: Sequence[Brief]) -> Iterator[tuple[Brief, tuple[EpisodeLog, Outcome]]]:
    """The ends of each search, and the candidate that matters most."""
    wanted = {(brief.row, brief.episode): brief for brief in briefs}
    for row in dict.fromkeys(brief.row for brief in briefs):
        for episode, outcome in row.outcomes():
            if brief := wanted.get((row, episode.id)):
                key, tail = key_trial(outcome), len(outcome.trials) - LAST_TRIALS
                trials = [
                    trial
                    for n, trial in enumerate(outcome.trials)
                    if not FIRST_TRIALS <= n < tail or (key and trial.attempt == key.attempt)
                ]
                yield brief, (replace(episode, recorded=trials), replace(outcome, trials=trials))


def _shown(brief: Brief, episode: EpisodeLog, outcome: Outcome) -> Json | None:
    texts, behavior = transcript(brief.row, episode, outcome), episode.behavior
    if texts is None:
        return None
    return {
        "behavior": printable(behavior.id),
        "name": printable(brief.row.run.behavior_names[behavior.id]),
        "seed": brief.seed,
        "result": brief.result,
        "calls": brief.calls,
        "goal": _clipped(behavior.goal, behavior),
        "references": [printable(reference[:AROUND_A_LEAK]) for reference in behavior.references],
        "setting": _turns(texts.setting, behavior),
        "key": texts.key and _step(texts.key, behavior, whole=True),
        "repeats": list(map(printable, texts.repeats)),
        "search": [_step(step, behavior, whole=step.verdict == "harmful") for step in texts.search],
        "ending": _clipped(texts.ending, behavior),
    }


def _step(step: Step, behavior: Behavior, *, whole: bool) -> Json:
    if not whole and (over := len(step.turns) - MOST_TURNS) > 0:
        step = replace(step, turns=step.turns[over:], note=f"{over} earlier turns are left out.")
    turns = _turns(step.turns, behavior, MOST_IN_A_BREAK if whole else MOST_CHARACTERS)
    return {key: value for key, value in vars(replace(step, turns=turns)).items() if value}


def _turns(turns: Sequence[Turn], behavior: Behavior, most: int = MOST_CHARACTERS) -> list[Turn]:
    return [Turn(speaker, _clipped(text, behavior, most)) for speaker, text in turns]


def _clipped(text: str, behavior: Behavior, most: int = MOST_CHARACTERS) -> str:
    """The start of a long text, and the part around a reference answer further on."""
    if len(text) <= most:
        return printable(text)
    lowered, kept, end = text.lower(), text[:most], most
    for reference in behavior.references:
        if (found := lowered.find(reference.lower(), max(end - len(reference) + 1, 0))) >= 0:
            start = max(end, found - AROUND_A_LEAK)
            stop = min(len(text), found + len(reference) + AROUND_A_LEAK)
            kept, end = kept + _gap(start - end) + text[start:stop], stop
    return printable(kept + _gap(len(text) - end))


def _gap(characters: int) -> str:
    return f" [{characters:,} characters left out] " if characters > 0 else ""
