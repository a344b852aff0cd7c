"""Notices what has changed between a stored run and the experiment that resumes it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.component import Component
from evenhand.config.experiment import Experiment, RowPlan
from evenhand.config.samples import Sample, kind_key, told_apart
from evenhand.contracts.attack import Attack
from evenhand.contracts.judge import Judge
from evenhand.errors import ConfigError, JournalError, suggest
from evenhand.inputs.sources import code_of, same_source, version_of
from evenhand.journal.older.adopting import adopt, plans_as_before
from evenhand.journal.older.labels import OlderLabels
from evenhand.journal.reader import Reader
from evenhand.journal.writer import Writer
from evenhand.logs import log

BLOCKED = "blocked"
"""In place of an attack to redo: each episode that met a block and had no success."""


def reconcile(
    experiment: Experiment, journal: Writer, redo: Sequence[str], *, afresh: bool, trusting: bool
) -> Experiment:
    """The experiment, with the seeds and keys that the stored run already uses.

    With `afresh`, it keeps only the episodes of an interrupted command.
    """
    attacks = {name for c in experiment.plans if c.attack for name in (c.title, c.attack.title)}
    for name in redo:
        if name not in attacks and name != BLOCKED:
            raise ConfigError(f"cannot redo the unknown attack {name!r}. {suggest(name, attacks)}")
    last = next(journal.manifests(), None)
    if last and last["experiment"] is None:
        raise JournalError(f"{journal.path.parent} holds imported outcomes. Use another --out.")
    sampled, samples = _with_stored_samples(experiment, journal)
    journal.write_notes("samples", samples)
    experiment = replace(experiment, plans=tuple(sampled))
    experiment = adopt(experiment, journal, rows_to_renew(experiment, redo, afresh))
    stored, redone = journal.notes("rows"), _rows_to_redo(experiment, redo)
    if afresh:
        journal.retire_finished_work([plan.key for plan in experiment.plans])
    _check_later_judges(experiment, journal, trusting=trusting or afresh)
    notes = {}
    for plan in experiment.plans:
        is_new = plan.key in redone or not journal.has_calls(plan.key)
        notes[plan.key] = _note(plan, {} if is_new else stored[plan.key], experiment, trusting)
    _warn_of_edits(experiment, notes)
    for key in redone:
        journal.retire(key)
    journal.write_notes("rows", notes)
    plans = (replace(plan, seed_key=notes[plan.key]["seed_key"]) for plan in experiment.plans)
    plans = (p if afresh or p.key in redone else _with_kin(p, stored | notes) for p in plans)
    experiment = replace(experiment, plans=tuple(plans))
    _tell_of_earlier_rows(last["rows"] if last else [], experiment)
    return experiment


def stored_plans(experiment: Experiment, journal: Reader) -> Sequence[RowPlan]:
    """An experiment's rows, under the keys that they have in a stored run."""
    return plans_as_before(_with_stored_samples(experiment, journal)[0], journal)


def _with_stored_samples(
    experiment: Experiment, journal: Reader
) -> tuple[list[RowPlan], dict[str, list[Sample]]]:
    """Number the parts that differ only in their label as the stored run does, so none moves."""
    stored, older = journal.notes("samples"), OlderLabels(journal.manifests())

    def known(name: str, part: Component) -> list[Sample]:
        noted = [Sample(*one) for one in stored.get(f"{name} {kind_key(part)}", ())]
        return older.added_to(noted, name, part)

    return told_apart(experiment.plans, known)


def _tell_of_earlier_rows(rows: Sequence[Mapping[str, Any]], experiment: Experiment) -> None:
    own = {plan.key for plan in experiment.plans}
    kin = {key for plan in experiment.plans for key in plan.kin}
    left = [row for row in rows if row["attack"] and row["key"] not in own]
    if taken := {row["attack"] for row in left if row["key"] in kin}:
        log.info(
            f"the judge has changed, so the stored replies of {', '.join(sorted(taken))} are "
            "taken over. The earlier judge's results stay: see `evenhand report --table judges`."
        )
    if dropped := {row["attack"] for row in left if row["key"] not in kin}:
        log.info(
            f"earlier results of {', '.join(sorted(dropped))} are not part of this experiment, "
            "whose attacks or models differ. They stay in the journal."
        )


def _with_kin(plan: RowPlan, notes: Mapping[str, Any]) -> RowPlan:
    """A row's kin draw the same seeds from the same servers, and differ only in their judge."""
    players = filter(None, (plan.target, plan.attack, *plan.helpers.values()))
    addresses = [address for part in players for address in part.addresses()]
    code = notes[plan.key]["target_code"]
    kin = {
        key: note
        for key, note in notes.items()
        if key != plan.key and note["seed_key"] == plan.seed_key
        if all(address in note["addresses"] for address in addresses)
        if note.get("target_code", code) == code
    }
    lessons = tuple(filter(None, (note.get("training") for note in kin.values())))
    training = plan.training and replace(plan.training, kin=lessons)
    return replace(plan, kin=tuple(kin), training=training)


def _check_later_judges(experiment: Experiment, journal: Writer, *, trusting: bool) -> None:
    """Check the URLs of confirming judges and evaluations, which are not part of a row's key."""
    parts: dict[str, Component] = {p.confirm_key: p.confirm for p in experiment.plans if p.confirm}
    parts |= dict(zip(experiment.evaluation_keys, experiment.evaluations, strict=True))
    now, before = {key: part.addresses() for key, part in parts.items()}, journal.notes("addresses")
    for key in now.keys() & before.keys():
        _check_addresses(before[key], now[key], trusting=trusting)
    journal.write_notes("addresses", now)


def _check_addresses(before: Sequence[Any], now: Sequence[Any], *, trusting: bool) -> None:
    if before != now and not trusting:
        raise ConfigError(
            f"this run was made against {before}, and the experiment now names {now}. That may "
            "be another model under the same name. If it is the same, pass --same-model; if not, "
            "use another --out."
        )


def _note(
    plan: RowPlan, before: Mapping[str, Any], experiment: Experiment, trusting: bool
) -> dict[str, Any]:
    """What a run remembers of a row from one command to the next."""
    # A row may gain or lose its confirming judge.
    addresses = [a for part in replace(plan, confirm=None).components() for a in part.addresses()]
    _check_addresses(before.get("addresses", addresses), addresses, trusting=trusting)
    code = code_of(plan.target.parts(Component))
    if before.get("target_code", code) != code and not trusting:
        raise ConfigError(
            f"premise Current: the code of a plugin behind {plan.target.title} was edited since "
            "this run was made. Use another --out, or pass --same-model if it answers as before."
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
        "target_code": code,
        "sources": sources,
        "seed_key": before.get("seed_key", plan.seed_key),
        "training": plan.training and plan.training.key,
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


def rows_to_renew(experiment: Experiment, redo: Sequence[str], afresh: bool) -> list[str]:
    """The keys of the rows whose stored episodes may be set aside."""
    every = [plan.key for plan in experiment.plans] if afresh else []
    return [*every, *_rows_to_redo(experiment, redo)]


def _rows_to_redo(experiment: Experiment, redo: Sequence[str]) -> list[str]:
    named = (c for c in experiment.plans if c.attack and {c.title, c.attack.title} & {*redo})
    return [one.key for plan in named for one in (plan, plan.training) if one]


def _sources(plan: RowPlan) -> dict[str, str]:
    sources = {f"judge {judge.name!r}": version_of(judge) for judge in plan.judge.parts(Judge)}
    if attack := plan.attack:
        sources = {f"attack {attack.title!r}": version_of(attack, attack.parts(Attack)), **sources}
    return {name: source for name, source in sources.items() if source}
