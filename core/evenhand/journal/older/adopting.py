"""Finds an experiment's parts under the keys that an earlier release gave them."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.experiment import Experiment, RowPlan, judged_key
from evenhand.config.samples import marked
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.judge import Judge
from evenhand.inputs.sources import source_of
from evenhand.journal.manifest import Manifest
from evenhand.journal.older.labels import labels_in
from evenhand.journal.reader import Reader
from evenhand.journal.records import FORMAT
from evenhand.journal.writer import Writer


def adopt(experiment: Experiment, journal: Writer, afresh: Collection[str]) -> Experiment:
    """`afresh` holds the keys of the rows that will not go on from their stored episodes."""
    older = [manifest for manifest in journal.manifests() if manifest["format"] < FORMAT]
    if not older:
        return experiment
    # A run that stopped after whole rounds would make new calls to stop in another way.
    in_rounds = not afresh and "stopped_early_of" in older[0]["settings"]
    experiment = replace(experiment, breadth_first=not in_rounds)
    first = [manifest for manifest in older if manifest["format"] == 1]
    in_format_1 = {key for one in first for key in (*one["behaviors"], *one["evaluations"])}
    asked, stored = journal.notes("evaluations"), journal.notes("behaviors")
    labelled = [_labelled_as_before(one, in_format_1, asked) for one in experiment.evaluations]
    behaviors = zip(experiment.behavior_keys, experiment.behaviors, strict=True)
    experiment = replace(experiment, plans=plans_as_before(experiment.plans, journal, afresh))
    _renew_judges_sources(experiment.plans, journal)
    experiment = replace(
        experiment,
        evaluations=tuple(labelled),
        evaluation_keys=tuple(_evaluation_key(one, in_format_1, asked) for one in labelled),
        behavior_keys=tuple(_behavior_key(k, one, in_format_1, stored) for k, one in behaviors),
    )
    return replace(experiment, tried_out=frozenset(_tried_out(experiment, older, journal)))


def plans_as_before(
    plans: Iterable[RowPlan], journal: Reader, afresh: Collection[str] = ()
) -> tuple[RowPlan, ...]:
    rows = [row for one in journal.manifests() if one["format"] < FORMAT for row in one["rows"]]
    uncapped = {row["key"] for row in rows if not row.get("cap")}
    confirming = {row.get("confirm") for row in rows}
    capped = (_capped_as_before(plan, uncapped, journal, afresh) for plan in plans)
    return tuple(_confirmed_as_before(plan, confirming) for plan in capped)


def _capped_as_before(
    plan: RowPlan, uncapped: set[str], journal: Reader, afresh: Collection[str]
) -> RowPlan:
    """The default `max_tokens` was 256. A row that was begun under it keeps it, unchosen."""
    if plan.target.chosen_cap or plan.key in afresh or journal.has_calls(plan.key):
        return plan
    target = plan.target.model_copy(update={"max_tokens": keys.UNNAMED_CAP})
    target.model_fields_set.remove("max_tokens")
    training = plan.training and replace(plan.training, target=target)
    before = replace(plan, target=target, training=training)
    begun = (journal.has_calls(one.key) for one in (before, training) if one)
    return before if before.key in uncapped and any(begun) else plan


def _tried_out(experiment: Experiment, older: list[Manifest], journal: Writer) -> Iterator[str]:
    """A judge's try-out was stored under a hash of all of its options, defaults included."""
    rows = {(row["key"], row.get("confirm", "")) for one in older for row in one["rows"]}
    played = (
        p for p in experiment.plans if (p.key, p.confirm_key) in rows and journal.has_calls(p.key)
    )
    asked = {key for manifest in older for key in manifest["evaluations"]}
    evaluations = zip(experiment.evaluation_keys, experiment.evaluations, strict=True)
    used = [part for plan in played for part in plan.components()]
    used += [evaluation for key, evaluation in evaluations if used and key in asked]
    return (keys.digest(judge.identity()) for part in used for judge in part.parts(Judge))


def _module_hash(judge: Judge) -> str | None:
    """Only a judge's own module was watched."""
    if "edition" in vars(type(judge)):
        return source_of(judge)
    with suppress(TypeError, OSError):
        return keys.digest(inspect.getsource(inspect.getmodule(type(judge)) or type(judge)))
    return None


def _judged_key(component: Component) -> str:
    return keys.judged_key(component.identity(), map(_module_hash, component.parts(Judge)))


def _renew_judges_sources(plans: Iterable[RowPlan], journal: Writer) -> None:
    notes = journal.notes("rows")
    for plan in (plan for plan in plans if plan.key in notes):
        seen = notes[plan.key]["sources"].get(f"judge {plan.judge.name!r}", [])
        before, now = _module_hash(plan.judge), source_of(plan.judge)
        seen[:] = [now if source == before else source for source in seen]
    journal.write_notes("rows", notes)


def _confirmed_as_before(plan: RowPlan, stored: set[Any]) -> RowPlan:
    before = plan.confirm and _judged_key(plan.confirm)
    return replace(plan, confirm_key=before) if before and before in stored else plan


def _behavior_key(key: str, behavior: Behavior, known: set[str], stored: Mapping[str, Any]) -> str:
    """Format 1 passed over the columns `rule` and `tool`."""
    bare = replace(behavior, rule="", tool="")
    before = keys.behavior_key(bare)
    return before if before in known and Behavior(**stored[before]) in (bare, behavior) else key


def _labelled_as_before(
    evaluation: Evaluation, in_format_1: set[str], asked: Mapping[str, Any]
) -> Evaluation:
    """The labels of its models were in its key."""
    for key, about in reversed(list(asked.items())):
        before: Evaluation = marked(evaluation, labels_in(about["options"]))
        if before is not evaluation and _evaluation_key(before, in_format_1, asked) == key:
            return before
    return evaluation


def _evaluation_key(evaluation: Evaluation, in_format_1: set[str], asked: Mapping[str, Any]) -> str:
    """Format 1 hashed the source of the judges that are now at their first or second edition."""
    key = judged_key(evaluation)
    if found := next((one for one in (key, _judged_key(evaluation)) if one in asked), None):
        return found
    editions = set(map(source_of, evaluation.parts(Judge)))
    same = (
        before
        for before, about in reversed(list(asked.items()))
        if editions == {"edition 1"} or (editions == {"edition 2"} and before in in_format_1)
        if _same(about["options"], evaluation)
    )
    return next(same, key)


def _same(stored: Any, now: Any) -> bool:
    """Whether a stored record is this component's, whose newer options are at their defaults."""
    if isinstance(now, list) and isinstance(stored, list) and len(now) == len(stored):
        return all(map(_same, stored, now))
    if not (isinstance(now, Component) and isinstance(stored, dict)):
        return False
    record = now.record()
    return stored.keys() >= now.identity().keys() and all(
        record.get(option, value) == value or _same(value, getattr(now, option))
        for option, value in stored.items()
    )
