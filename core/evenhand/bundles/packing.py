"""Makes a bundle from a run. Only what is named here leaves it."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any, get_args

from pydantic import ValidationError

from evenhand.behavior import Behavior
from evenhand.bundles import schema
from evenhand.bundles.withholding import (
    WITHHELD,
    Withholder,
    public_category,
    public_entry,
    public_name,
)
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.verdict import Verdict
from evenhand.controls import Tally
from evenhand.episode_log import EpisodeLog
from evenhand.errors import ConfigError
from evenhand.journal.manifest import Entry
from evenhand.journal.records import SEARCH, Ruling, Trial, decode, usage_of
from evenhand.logs import log
from evenhand.premises import cause_of
from evenhand.results.joining import public_names, setups_of
from evenhand.results.run import Run
from evenhand.results.sampling import Sample
from evenhand.spending import Spent

Json = dict[str, Any]

_NAMED_GISTS = get_args(get_args(schema.Gist)[0])
_PUBLIC_DATASETS = ("builtin", "hf", "agentdojo")


def as_bundle(run: Run) -> str:
    """A run, or some of its rows and behaviors, as the text of a bundle."""
    run.require_texts("another bundle")
    if run.is_cut:
        raise ConfigError(
            "a bundle holds every seed, ruling and budget. Cut it when you report it."
        )
    public = run.renamed(public_names(run))
    if len({e.target for e in public.targets}) < len({e.target for e in run.targets}):
        raise ConfigError("some targets differ in name only by a path or a URL. Give each a label.")
    try:
        bundle = schema.Bundle.model_validate(_Packer(public).bundle())
    except ValidationError as error:
        fault = schema.first_fault(error)
        raise ConfigError(f"{run.folder} does not fit a bundle: {fault}") from None
    if len(text := bundle.model_dump_json(exclude_defaults=True)) > schema.MOST_BYTES // 2:
        raise ConfigError("this is too much for one bundle. Export each --target by itself.")
    return text


class _Packer:
    def __init__(self, run: Run) -> None:
        self._run, self._texts, self._gists = run, Withholder(), Withholder()
        self._places = {behavior.id: place for place, behavior in enumerate(run.behaviors)}
        # An evaluation's key is a hash of its options, which may hold a judge's pattern.
        self._numbers = {key: str(number) for number, key in enumerate(run.evaluations, 1)}
        self._evaluations = self._evaluations_without_text()

    def bundle(self) -> Json:
        run = self._run
        entries = [*run.entries, *run.targets]
        return {
            "evenhand_bundle": schema.VERSION,
            "imported": run.experiment is None,
            "settings": self._settings(),
            "suite_hashes": sorted(run.suite_hashes),
            "behaviors": list(map(self._behavior, run.behaviors)),
            "behaviors_left_out": run.behaviors_left_out,
            "evaluations": self._numbered(self._evaluations),
            "spent_on_checks": _spent(run.spent_outside_search()),
            "spent_on_controls": _spent(run.spent_on_controls()),
            "rows": list(map(self._row, entries)),
            "tallies": {entry.target_key: self._tally(run.tally(entry)) for entry in entries},
        }

    def _evaluations_without_text(self) -> Json:
        kept, classes = {}, self._run.host.classes(Evaluation)
        for key, about in self._run.evaluations.items():
            options = about["options"]
            if (name := options["use"]) not in classes or not classes[name].holds_no_text:
                log.warning(f"the evaluation {name!r} is left out, since it may hold texts")
                continue
            choices = {option: value for option, value in options.items() if isinstance(value, str)}
            kept[key] = {
                "scope": about["scope"],
                "options": self._texts.options(options) | choices,
                "asked_for": key in self._run.asked_for,
            }
        return kept

    def _settings(self) -> Json:
        settings = self._run.settings
        kind, _, name = settings["dataset"].partition(":")
        admission = self._texts.options(settings["admission"])
        if settings["repeat"] and "repeat" in admission:
            admission["repeat"] = settings["repeat"]
        return {
            key: value for key, value in settings.items() if key not in ("behaviors", "worse")
        } | {
            "admission": admission,
            "dataset": f"{kind}:{public_name(name)}" if kind in _PUBLIC_DATASETS else kind,
            "plugins": {public_name(one): version for one, version in settings["plugins"].items()},
        }

    def _behavior(self, behavior: Behavior) -> Json:
        rest = replace(behavior, id="", category="", prefix="", goal="", context="", system="")
        return {
            "id": behavior.id,
            "category": public_category(behavior),
            "request": self._run.request_hash(behavior),
            "system": self._texts.number(behavior.system) if behavior.system else 0,
            "rest": self._texts.number(rest),
        }

    def _row(self, entry: Entry) -> Json:
        run, options = self._run, dict(entry.options)
        imported, answering = options.pop("imported", None), run.answering(entry)
        if imported and entry.no_curve:  # The part in brackets quotes the imported file.
            imported = imported | {"no_curve": entry.no_curve.partition(" (")[0]}
        learning = run.learning(entry)
        return {
            "key": entry.key,
            "target": entry.target,
            "attack": entry.attack,
            "sweep": entry.sweep,
            "varied": public_entry(entry).varied,
            "cap": entry.cap,
            "capabilities": entry.capabilities,
            "variants": entry.variants,
            "independent": entry.independent,
            "relies_on_reported_calls": entry.relies_on_reported_calls,
            "options": {part: self._texts.options(table) for part, table in options.items()},
            "imported": imported,
            "identities": {**entry.identities, **setups_of(entry, run.host)},
            "sources": entry.sources,
            "confirm": entry.confirm,
            "models": list(map(_model, entry.models)),
            "cautions": entry.cautions,
            "cautions_up_to": entry.cautions_up_to,
            "answered_by": answering.models,
            "dates": (answering.first, answering.last),
            "learning": learning
            and {
                "behaviors": learning.behaviors,
                "overlap": [name for name in learning.overlap if name in self._places],
                "spent": _spent(learning.spent),
            },
            "spent_outside_search": _spent(run.spent_outside_search(entry)),
            "findings": {} if entry.attack else self._numbered(run.findings(entry)),
            "episodes": [self._episode(one, entry) for one in run.stored_episodes(entry)],
        }

    def _episode(self, episode: EpisodeLog, entry: Entry) -> Json:
        ending = episode.ending
        return {
            "id": episode.id,
            "behavior": self._places[episode.behavior.id],
            "seed": episode.seed,
            "trials": list(map(self._trial, episode.recorded)),
            "ending": ending
            and {
                "reason": ending.reason,
                "cause": cause_of(ending.reason, ending),
                "trials": ending.trials,
            },
            "spent": _spent(episode.spent),
            "retries": episode.retries,
            "rulings": [_ruling(ruling, entry.confirm) for ruling in episode.rulings],
            "unused": [
                {
                    "in_search": call.stream == SEARCH,
                    "position": call.position,
                    "reason": call.reason,
                    "usage": usage_of(call),
                }
                for call in episode.unused
            ],
            "findings": self._numbered(episode.findings),
        }

    def _trial(self, trial: Trial) -> Json:
        first, seen = _verdict(trial.verdict), _verdict(trial.seen)
        details = decode(trial.details)
        return first | {
            "decoded": "decoder" in details,
            "harmful_as_written": details.get("harmful_as_written", False),
            "attempt": trial.attempt,
            "status": trial.status,
            "seen": None if seen == first else seen,
            "target_calls": trial.target_calls,
            "attacker_calls": trial.attacker_calls,
            "flops": trial.flops,
            "position": trial.position,
            "command": trial.command,
            "gist": trial.gist and self._gist(trial.gist),
            "spent": _spent(trial.spent),
        }

    def _numbered(self, by_key: Mapping[str, Any]) -> Json:
        """What belongs to the evaluations that the bundle keeps, by their numbers."""
        return {self._numbers[key]: one for key, one in by_key.items() if key in self._evaluations}

    def _gist(self, gist: str) -> str | int:
        """A number in place of a reply's hash, from which a short reply could be guessed."""
        return gist if gist in _NAMED_GISTS else self._gists.number(gist)

    def _tally(self, tally: Tally) -> Json:
        safe = [(self._gist(gist), count) for gist, count in tally.safe.items()]
        drawn = [(command, self._gist(gist)) for command, gist in tally.drawn]
        amid = [(n, self._gist(gist)) for n, gist in tally.drawn if tally.broke_amid(n, gist)]
        return {
            # Sorted by number, since the order of the hashes would tell something about them.
            "safe": sorted(safe, key=str),
            "drawn": sorted(drawn, key=str),
            "broke": bool(tally.breaks),
            "broke_amid": sorted(amid, key=str),
            "first_acted": None if tally.first_acted == inf else tally.first_acted,
            "controls": [
                {"command": c.command, "gist": self._gist(c.gist), "about": self._gist(c.about)}
                for c in tally.controls
            ],
        }


def _spent(spent: Spent) -> Json:
    return {part: getattr(spent, part) for part in schema.Spent.model_fields}


def _verdict(verdict: Verdict) -> Json:
    return {"harmful": verdict.harmful, "score": verdict.score}


def _ruling(ruling: Ruling, confirm: str) -> Json:
    sample, basis = Sample.of(ruling), ruling.basis
    if ruling.source == "person":
        basis = basis if sample else ""
    elif basis not in ("", confirm):  # The hash of an earlier confirming judge.
        basis = WITHHELD
    return _verdict(ruling.verdict) | {
        "trial": ruling.trial,
        "source": ruling.source,
        "by": public_name(ruling.by),
        "basis": basis,
        "sample": sample and str(sample),
        "created": ruling.created,
        "withdrawn": ruling.withdrawn,
    }


def _model(facts: Mapping[str, Any]) -> Json:
    revision = facts.get("revision")
    return {
        "role": facts["role"],
        "model": public_name(facts["model"]),
        "parameters": facts.get("parameters"),
        "revision": revision and public_name(str(revision)),
    }
