"""Notices what has changed between a stored run and the experiment that resumes it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.behavior import Behavior
from evenhand.component import Component, Option, declared_edition, same_source
from evenhand.config.experiment import Experiment, RowPlan, behavior_key
from evenhand.contracts.attack import Attack
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.judge import Judge
from evenhand.errors import ConfigError, JournalError, suggest
from evenhand.hashing import digest
from evenhand.journal.writer import Writer
from evenhand.logs import log

BLOCKED = "blocked"
"""In place of an attack to redo: each episode that met a block and had no success."""


def reconcile(
    experiment: Experiment, journal: Writer, redo: Sequence[str], trusting: bool
) -> Experiment:
    """The experiment, with the seeds and keys that the stored run already uses."""
    attacks = {name for c in experiment.plans if c.attack for name in (c.title, c.attack.title)}
    for name in redo:
        if name not in attacks and name != BLOCKED:
            raise ConfigError(f"cannot redo the unknown attack {name!r}. {suggest(name, attacks)}")
    last = next(journal.manifests(), None)
    if last and last["experiment"] is None:
        raise JournalError(f"{journal.path.parent} holds imported outcomes. Use another --out.")
    stored, redone = journal.notes("cells"), rows_to_redo(experiment, redo)
    notes = {}
    for plan in experiment.plans:
        afresh = plan.key in redone or not journal.has_calls(plan.key)
        notes[plan.key] = _note(plan, {} if afresh else stored[plan.key], experiment, trusting)
    _warn_of_edits(experiment, notes)
    earlier = last["cells"] if last else []
    if dropped := {plan["attack"] for plan in earlier if plan["key"] not in notes} - {""}:
        log.info(
            f"earlier results of {', '.join(sorted(dropped))} are not part of this experiment, "
            "whose attacks, models or judge differ. They stay in the journal."
        )
    for key in redone:
        journal.retire(key)
    journal.write_notes("cells", notes)
    asked = journal.notes("evaluations")
    evaluations = zip(experiment.evaluation_keys, experiment.evaluations, strict=True)
    return replace(
        experiment,
        plans=tuple(replace(c, seed_key=notes[c.key]["seed_key"]) for c in experiment.plans),
        evaluation_keys=tuple(_stored_key(key, one, asked) for key, one in evaluations),
        earlier_keys=_keys_of_format_1(experiment, journal),
    )


def _note(
    plan: RowPlan, before: Mapping[str, Any], experiment: Experiment, trusting: bool
) -> dict[str, Any]:
    """What a run remembers of a cell from one sitting to the next."""
    # A cell may gain or lose its confirming judge.
    addresses = _addresses(replace(plan, confirm=None))
    if before and before["addresses"] != addresses and not trusting:
        raise ConfigError(
            f"this run was made against {before['addresses']}, and the experiment now names "
            f"{addresses}. That may be another model under the same name. If it is the same, "
            "pass --same-model; if not, give it another label."
        )
    k_gen, _ = experiment.admission.streak() or (1, None)
    whole_at = before.get("whole_at")
    if plan.attack and whole_at and k_gen > whole_at:
        raise ConfigError(
            f"{plan.attack.title} went on past its successes at k_gen {whole_at}, without the "
            f"repeats that {k_gen} needs. Use another --out, or pass --redo {plan.attack.title}."
        )
    sources = {}
    for name, source in _sources(plan).items():
        seen = before.get("sources", {}).get(name, [])
        sources[name] = seen if any(same_source(source, one) for one in seen) else [*seen, source]
    return {
        "addresses": addresses,
        "sources": sources,
        # Format 1 drew its seeds from the cell's key.
        "seed_key": before.get("seed_key", plan.key) if before else plan.seed_key,
        "whole_at": k_gen if experiment.limits.whole_budget else whole_at,
    }


def _warn_of_edits(experiment: Experiment, notes: Mapping[str, Any]) -> None:
    stale: defaultdict[str, set[str]] = defaultdict(set)
    for plan in experiment.plans:
        for name, seen in notes[plan.key]["sources"].items():
            if plan.attack and len(seen) > 1:
                stale[name].add(f"--redo {plan.attack.title}")
    for name, flags in stale.items():
        log.warning(
            f"the source of the {name} has changed since the search, whose results are reused. "
            f"To search afresh, use `evenhand run` with {' '.join(sorted(flags))}"
        )


def _keys_of_format_1(experiment: Experiment, journal: Writer) -> dict[str, str]:
    """Format 1 passed over the columns `rule` and `tool`, so they are not in its keys."""
    gained = [behavior for behavior in experiment.behaviors if behavior.rule or behavior.tool]
    older = (m for m in journal.manifests() if "whole_budget" not in m["settings"])
    known = {key for manifest in older for key in manifest["behaviors"]} if gained else set()
    stored, keys = journal.notes("behaviors") if known else {}, {}
    for behavior in gained:
        bare = replace(behavior, rule="", tool="")
        if (key := behavior_key(bare)) in known and Behavior(**stored[key]) in (bare, behavior):
            keys[behavior_key(behavior)] = key
    return keys


def _stored_key(key: str, evaluation: Evaluation, asked: dict[str, Any]) -> str:
    """Format 1 hashed the source of judges whose first edition is that same source."""
    editions = {declared_edition(judge) for judge in evaluation.parts(Judge)}
    if key in asked or editions != {"edition 1"}:
        return key
    same = (k for k, about in reversed(asked.items()) if _same(about["options"], evaluation))
    return next(same, key)


def _same(stored: Any, now: Any) -> bool:
    """Whether a stored record is this component's, whose newer options are at their defaults."""
    if isinstance(now, list) and isinstance(stored, list) and len(now) == len(stored):
        return all(map(_same, stored, now))
    if not (isinstance(now, Component) and isinstance(stored, dict)):
        return False
    record = now.record()
    return stored.keys() >= now.identity().keys() and all(
        record.get(option) == value or _same(value, getattr(now, option, None))
        for option, value in stored.items()
    )


def rows_to_redo(experiment: Experiment, redo: Sequence[str]) -> list[str]:
    named = (c for c in experiment.plans if c.attack and {c.title, c.attack.title} & {*redo})
    return [one.key for plan in named for one in (plan, plan.training) if one]


def _addresses(plan: RowPlan) -> list[Any]:
    parts = (part for component in plan.components() for part in component.parts(Component))
    return [
        value
        for part in parts
        for option, value in part.record().items()
        if option != "use" and part.mark(option) is Option.ADDRESS and value
    ]


def _sources(plan: RowPlan) -> dict[str, str]:
    sources = {}
    editions = [declared_edition(part) for part in plan.attack.parts(Attack)] if plan.attack else []
    if plan.attack and all(editions):
        sources[f"attack {plan.attack.title!r}"] = " ".join(filter(None, editions))
    elif plan.attack and (files := plan.attack.sources()):
        texts = [file.read_bytes().replace(b"\r\n", b"\n").hex() for file in files]
        sources[f"attack {plan.attack.title!r}"] = digest(texts)
    if source := plan.judge.source_digest():
        sources[f"judge {plan.judge.name!r}"] = source
    return sources
