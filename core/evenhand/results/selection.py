"""Chooses some of a run's rows, behaviors and seeds by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.errors import ConfigError, suggest
from evenhand.journal.manifest import Entry


@dataclass(frozen=True)
class Selection:
    """An empty field keeps everything."""

    attacks: Collection[str]
    targets: Collection[str]
    behaviors: Collection[str]
    seeds: Collection[int]
    swept: Mapping[str, Collection[Any]]

    def keeps_entry(self, entry: Entry) -> bool:
        named = not (entry.attack and self.attacks) or not _names(entry).isdisjoint(self.attacks)
        targeted = not self.targets or entry.target in self.targets
        return named and targeted and self._fits(_swept_in_search(entry))

    def keeps_evaluation(self, about: Mapping[str, Any]) -> bool:
        return self._fits(_swept_in_evaluation(about))

    def keeps_behavior(self, name: str) -> bool:
        return not self.behaviors or name in self.behaviors

    def check(
        self,
        folder: Path,
        entries: Sequence[Entry],
        evaluations: Collection[Mapping[str, Any]],
        behaviors: Collection[str],
        seeds: Collection[int],
    ) -> None:
        """Raise `ConfigError` at the first name that the run does not have."""

        def require(what: str, wanted: Collection[Any], known: Collection[Any]) -> None:
            for value in wanted:
                if value not in known:
                    advice = suggest(str(value), set(map(str, known)))
                    raise ConfigError(f"{folder} has no {what} {value!r}. {advice}")

        every = [*map(_swept_in_search, entries), *map(_swept_in_evaluation, evaluations)]
        require("attack", self.attacks, {n for one in entries if one.attack for n in _names(one)})
        require("target", self.targets, {entry.target for entry in entries})
        require("behavior", self.behaviors, behaviors)
        require("seed", self.seeds, seeds)
        require("swept setting", self.swept, {name for settings in every for name in settings})
        for name, values in self.swept.items():
            require(name, values, [settings[name] for settings in every if name in settings])

    def _fits(self, settings: Mapping[str, Any]) -> bool:
        return all(settings[name] in self.swept[name] for name in self.swept if name in settings)


def _names(entry: Entry) -> set[str]:
    """A swept attack also goes by the name that its settings share."""
    options = entry.options["attack"]
    return {entry.attack, *([options.get("label") or options["use"]] if entry.varied else [])}


def _swept_in_search(entry: Entry) -> dict[str, Any]:
    return {**entry.sweep, **entry.varied}


def _swept_in_evaluation(about: Mapping[str, Any]) -> dict[str, Any]:
    options = about["options"]
    given = {"t_eval": options.get("temperature"), "theta_eval": options.get("judge_temperature")}
    return {name: value for name, value in given.items() if value is not None}
