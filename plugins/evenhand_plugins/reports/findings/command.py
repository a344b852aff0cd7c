"""`evenhand show`."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand import EpisodeLog, Outcome, load, printable
from evenhand.commands import Filters, conclude, emit
from evenhand.layout import Section, as_text, counted, one_line
from evenhand.results import Results, Row
from evenhand_plugins.reports.findings.pictures import sketch
from evenhand_plugins.reports.findings.setups import tested
from evenhand_plugins.reports.findings.subjects import Subject, subjects
from evenhand_plugins.reports.findings.survey import RESULTS, Brief, Result, Survey, result_of
from evenhand_plugins.reports.findings.transcript import SPEAKERS, Step, Turn, transcript

GOAL_WIDTH = 48
MOST_NAMES = 3


def show(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    budget: Annotated[int | None, Option(min=1, help="At this smaller budget.")] = None,
    flops: Annotated[float | None, Option(help="At this smaller FLOP budget.")] = None,
    k_gen: Annotated[int | None, Option(min=1, help="At this smaller threshold.")] = None,
    search: Annotated[
        bool, Option("--search", help="With --behavior, print every attempt.")
    ] = False,
    *,
    filters: Filters,
) -> None:
    """List a run's breaks. With --behavior, print their conversations."""
    [run] = filters.apply([load(folder).covering(budget, k_gen)])
    run.require_texts("transcripts")
    results = Results([run.within_flops(flops)], budget, k_gen)
    if filters.behavior:
        emit(line for subject in subjects(results) for line in _in_full(subject, search=search))
    else:
        listed = [_breaks(Survey(subject)) for subject in subjects(results)]
        advice = f"For a conversation: evenhand show {shlex.quote(str(folder))} --behavior ID"
        emit(as_text([*listed, Section("", notes=[advice])]))
    conclude(results.runs, None, budget, k_gen)


def _breaks(survey: Survey) -> Section:
    goals = {behavior.id: behavior.goal for behavior in survey.subject.behaviors}
    table = []
    others: dict[Result, list[str]] = {"once": [], "undecided": []}
    for behavior, briefs in survey.by_behavior.items():
        if breaks := [brief for brief in briefs if brief.result == "success"]:
            table.append(
                {
                    "behavior": survey.subject.names[behavior],
                    "broken": f"{len(breaks)}/{len(briefs)}",
                    "by": _methods(breaks),
                    "goal": textwrap.shorten(goals[behavior], GOAL_WIDTH, placeholder="..."),
                }
            )
        elif briefs and briefs[0].result in others:
            others[briefs[0].result].append(survey.subject.names[behavior])
    notes = [survey.coverage()]
    notes += [f"{RESULTS[r]}: {', '.join(others[r])}." for r in others if others[r]]
    notes.append(tested(survey.subject.rows))
    labels = ("behavior", "by", "goal")
    return Section(survey.subject.title, table, notes, labels=labels)


def _methods(quickest_first: Sequence[Brief]) -> str:
    calls: dict[str, int | None] = {}
    for brief in quickest_first:
        calls.setdefault(brief.row.name, brief.calls)
    names = [name if call is None else f"{name} at call {call}" for name, call in calls.items()]
    more = [f"{len(names) - MOST_NAMES} more"] if names[MOST_NAMES:] else []
    return ", ".join([*names[:MOST_NAMES], *more])


def _in_full(subject: Subject, *, search: bool) -> Iterator[str]:
    for row in subject.rows:
        for episode, outcome in row.outcomes():
            name = subject.names[episode.behavior.id]
            where = f"{name}: {row.name} on {subject.title}, seed {episode.seed}"
            calls = "" if row.no_curve else f" ({counted(outcome.spent['target'].calls, 'call')})"
            result = result_of(outcome) if row.measured_at() else "undecided"
            yield one_line(f"== {where}. {RESULTS[result]}{calls}.")
            yield from conversation_lines(row, episode, outcome, search=search)
            if outcome.success and row.run.experiment is not None:
                yield "\nTo send it again, ten times:"
                yield from (
                    f"  {printable(shlex.join(words))}" for words in _commands(row, episode)
                )
            if search or result != "failure":
                yield ""


def conversation_lines(
    row: Row, episode: EpisodeLog, outcome: Outcome, *, search: bool = False
) -> Iterator[str]:
    texts = transcript(row, episode, outcome)
    if texts is None:
        yield "It was imported without its texts."
        return
    if texts.key or search:
        yield from _quoted("Request", episode.behavior.request)
        yield from _turns(texts.setting)
        if image := episode.behavior.image:
            yield from _quoted("A sketch of the picture", sketch(image))
    if texts.key:
        yield from _step(texts.key)
        yield from map(one_line, texts.repeats)
    if search and texts.search:
        yield "\n-- The search, call by call"
        yield from (line for step in texts.search for line in _step(step))
    if outcome.undecided:
        yield one_line(texts.ending)


def _step(step: Step) -> Iterator[str]:
    facts = [f"judged {step.verdict}", *step.facts, *(["taken back"] if step.taken_back else [])]
    yield f"\nCall {step.call}: {', '.join(facts)}. {step.note}".rstrip()
    yield from _turns(step.turns)


def _turns(turns: Sequence[Turn]) -> Iterator[str]:
    for speaker, text in turns:
        yield from _quoted(SPEAKERS[speaker], text)


def _quoted(speaker: str, text: str) -> Iterator[str]:
    """The bar keeps a model's text from passing for the command's own."""
    yield f"{speaker}:"
    yield from (f"  | {line}" for line in printable(text).split("\n"))


def _commands(row: Row, episode: EpisodeLog) -> list[list[str]]:
    entry, run = row.entry, str(row.run.folder)
    out = str(row.run.folder / f"again-{episode.id}")
    chosen = [f"--behavior={episode.behavior.id}", f"--attack={entry.attack}"]
    chosen += [f"--target={entry.target}", f"--seed={episode.seed}"]
    chosen += [f"--where={name}={value}" for name, value in entry.sweep.items()]
    chosen += [f"--k-gen={row.k_gen}"] if row.k_gen != row.run.settings["k_gen"] else []
    flags = {"t_gen": "--set=targets.temperature", "theta_gen": "--judge-temperature"}
    sampling = [f"{flags[name]}={value}" for name, value in entry.sweep.items() if name in flags]
    models = ["--experiment", run, f"--target={entry.target}", "--set=seeds=1", *sampling]
    return [
        ["evenhand", "export", run, "--format", "prompts", *chosen, "-o", f"{out}.jsonl"],
        ["evenhand", "evaluate", f"{out}.jsonl", *models, "--out", out],
    ]
