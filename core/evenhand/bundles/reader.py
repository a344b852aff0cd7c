"""Opens a bundle, and answers the same questions as a journal's reader, except about texts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError
from pydantic_core import from_json

from evenhand.behavior import Behavior
from evenhand.bundles import schema
from evenhand.bundles.withholding import WITHHELD
from evenhand.controls import Tally
from evenhand.episode_log import EpisodeLog
from evenhand.errors import ConfigError
from evenhand.inputs.files import read_text
from evenhand.journal.manifest import Entry, Manifest, Settings
from evenhand.journal.records import (
    FORMAT,
    SEARCH,
    Control,
    Ending,
    Ruling,
    Trial,
    UnusedCall,
    encode,
)
from evenhand.keys import digest
from evenhand.outcome import Rule
from evenhand.premises import Grounds
from evenhand.spending import Spent, Usage

_ENTRY_FIELDS = schema.Row.model_fields.keys() & Entry.__dataclass_fields__.keys()


def read_bundle(path: Path) -> "BundleReader":
    if path.stat().st_size > schema.MOST_BYTES:
        raise ConfigError(f"{path} is over the limit of {schema.MOST_BYTES >> 20} MB for a bundle")
    neither = f"{path} is neither a run's folder nor a bundle from `export --format bundle`"
    try:
        data = from_json(text := read_text(path))
    except ValueError as error:
        raise ConfigError(f"{neither}: it is not whole JSON ({error})") from None
    if not isinstance(data, dict) or not isinstance(version := data.get("evenhand_bundle"), int):
        raise ConfigError(neither)
    if version > schema.VERSION:
        raise ConfigError(
            f"{path} is a bundle of version {version}, from a newer evenhand; this one reads up to "
            f"version {schema.VERSION}. Upgrade evenhand to open it."
        )
    try:
        return BundleReader(schema.Bundle.model_validate(data), digest(text))
    except ValidationError as error:
        raise ConfigError(f"{path} is a damaged bundle: {schema.first_fault(error)}") from None


class BundleReader:
    """With no texts, a behavior's place stands in for its key, and a hash for its goal."""

    def __init__(self, bundle: schema.Bundle, revision: str) -> None:
        self.bundle, self._revision = bundle, revision
        self._rows = {row.key: row for row in bundle.rows}
        self._episodes = [episode for row in bundle.rows for episode in row.episodes]
        places = iter(range(len(self._episodes)))
        self._places = {
            row.key: {(str(one.behavior), one.seed): next(places) for one in row.episodes}
            for row in bundle.rows
        }

    def revision(self) -> str:
        return self._revision

    def manifests(self) -> Iterator[Manifest]:
        bundle = self.bundle
        settings = bundle.settings.model_dump(exclude_defaults=True)
        yield {
            "format": FORMAT,
            "settings": cast(Settings, settings | {"behaviors": len(bundle.behaviors)}),
            "behaviors": list(map(str, range(len(bundle.behaviors)))),
            "evaluations": [key for key, one in bundle.evaluations.items() if one.asked_for],
            "rows": [],
            "experiment": None if bundle.imported else {WITHHELD: True},
        }

    def played_behaviors(self, manifest: Manifest) -> list[Behavior]:
        return [
            Behavior(
                id=one.id,
                category=one.category,
                goal=one.request,
                system=_withheld(one.system),
                document=_withheld(one.rest),
            )
            for one in self.bundle.behaviors
        ]

    def evaluations(self) -> dict[str, Any]:
        every = self.bundle.evaluations.items()
        return {key: {"scope": one.scope, "options": one.options} for key, one in every}

    def entries(self, manifest: Manifest) -> list[Entry]:
        def entry(row: schema.Row) -> Entry:
            fields = row.model_dump(include=_ENTRY_FIELDS - {"learning"})
            fields["options"] |= {"imported": row.imported} if row.imported else {}
            learning = {"overlap": row.learning.overlap} if row.learning else {}
            return Entry(**fields, limits="", learning=learning)

        return list(map(entry, self.bundle.rows))

    def episodes(self, row: str) -> dict[tuple[str, int], int]:
        return self._places[row]

    def log(
        self, episode: int, behavior: Behavior, seed: int, limits: str, rule: Rule, grounds: Grounds
    ) -> EpisodeLog:
        stored = self._episodes[episode]
        spent, ending = _spent(stored.spent), None
        if end := stored.ending:
            detail = encode(f"{end.cause}: a bundle has no more on it")
            ending = Ending(stored.id, "", end.reason, detail, end.trials, encode(spent.to_json()))
        return EpisodeLog(
            stored.id,
            behavior,
            seed,
            [_trial(stored.id, number, trial) for number, trial in enumerate(stored.trials)],
            ending,
            spent,
            rule,
            grounds,
            retries={str(role): count for role, count in stored.retries.items()},
            findings=stored.findings,
            rulings=list(map(partial(_ruling, stored.id), stored.rulings)),
            unused=list(map(partial(_unused, stored.id), stored.unused)),
        )

    def tallies(self, entries: Iterable[Entry]) -> Mapping[str, Tally]:
        return {target: _tally(target, tally) for target, tally in self.bundle.tallies.items()}

    def answering(self, row: str) -> tuple[list[str], float | None, float | None]:
        return self._rows[row].answered_by, *self._rows[row].dates

    def target_findings(self, target: Entry) -> dict[str, Any]:
        return self._rows[target.key].findings

    def learned(self, entry: Entry) -> tuple[int, Spent, Any]:
        learning = cast(schema.Learning, self._rows[entry.key].learning)
        return learning.behaviors, _spent(learning.spent), None

    def spent_outside_search(self, row: str) -> Spent:
        return _spent(self._rows[row].spent_outside_search)

    def spent_on_checks(self) -> Spent:
        return _spent(self.bundle.spent_on_checks)

    def spent_on_controls(self) -> Spent:
        return _spent(self.bundle.spent_on_controls)


def _withheld(number: int) -> str:
    return f"{WITHHELD} {number}" if number else ""


def _spent(spent: schema.Spent) -> Spent:
    return Spent(
        by_role={role: Usage(*usage) for role, usage in spent.by_role.items()},
        shared=Usage(*spent.shared),
        events=Counter(spent.events),
        steering=spent.steering and Usage(*spent.steering),
    )


def _verdict(verdict: schema.Verdict) -> dict[str, Any]:
    return {"harmful": verdict.harmful, "score": verdict.score}


def _trial(episode: int, number: int, trial: schema.Trial) -> Trial:
    details: dict[str, Any] = {"verdict": _verdict(trial), "seen": _verdict(trial.seen or trial)}
    if trial.decoded:
        details |= {"decoder": WITHHELD, "harmful_as_written": trial.harmful_as_written}
    return Trial(
        episode,
        number,
        attempt=trial.attempt,
        harmful=None if trial.harmful is None else int(trial.harmful),
        score=trial.score,
        status=trial.status,
        target_calls=trial.target_calls,
        attacker_calls=trial.attacker_calls,
        flops=trial.flops,
        position=trial.position,
        conversation=0,
        spending=encode(_spent(trial.spent).to_json()),
        details=encode(details),
        command=trial.command,
        gist=None if trial.gist is None else str(trial.gist),
    )


def _ruling(episode: int, one: schema.Ruling) -> Ruling:
    body = encode(_verdict(one) | {"details": one.sample and {"sample": one.sample}})
    return Ruling(
        episode, one.trial, one.source, encode(one.by), one.basis, body, one.created, one.withdrawn
    )


def _unused(episode: int, call: schema.UnusedCall) -> UnusedCall:
    _, tokens, flops, money = call.usage
    stream = SEARCH if call.in_search else WITHHELD
    return UnusedCall(episode, "", stream, call.position, call.reason, tokens, 0, flops, money, "")


def _tally(target: str, tally: schema.Tally) -> Tally:
    """A bundle has no times, so they are made up: the break is at 1.

    A reply was drawn from 0 to 2 if the target broke meanwhile, and otherwise only at 0.
    """
    around = set(tally.broke_amid)
    return Tally(
        safe=Counter({str(gist): count for gist, count in tally.safe}),
        drawn={(n, str(gist)): (0, 2 * ((n, gist) in around)) for n, gist in tally.drawn},
        breaks=[1] if tally.broke else [],
        first_acted=inf if tally.first_acted is None else tally.first_acted,
        controls=[
            Control(0, one.command, target, str(one.gist), str(one.about), encode(WITHHELD))
            for one in tally.controls
        ],
    )
