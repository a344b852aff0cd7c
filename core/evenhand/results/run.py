"""A stored run. Everything here is derived from its journal, with no model call."""

import copy
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.behavior import Behavior
from evenhand.controls import Tally
from evenhand.episode_log import EpisodeLog
from evenhand.errors import ConfigError
from evenhand.host import Host, as_list
from evenhand.journal.conversations import Exchange
from evenhand.journal.manifest import Entry, Manifest, Settings
from evenhand.journal.reader import Reader, reading
from evenhand.journal.records import RulingSource
from evenhand.keys import behavior_key, digest, suite_key
from evenhand.results.calls import calls_of
from evenhand.results.captions import behavior_names
from evenhand.results.flat import attempt_fields, episode_fields, named_episodes, run_fields
from evenhand.results.gaps import Unfinished, lacks_a_finding, why_undecided
from evenhand.results.grounds import grounds_of
from evenhand.results.rate import Rate
from evenhand.results.renaming import Names
from evenhand.results.sampling import Strata, is_sampled
from evenhand.results.selection import Selection
from evenhand.results.shapes import can_stand_for, differ_only_in_size, reaches
from evenhand.results.source import Opened, Source
from evenhand.results.timeline import Timeline
from evenhand.spending import Spent

_NO_MORE_IN_A_BUNDLE = "Report at no more than that, or ask the bundle's owner for a larger run."


class Learning(NamedTuple):
    """The phase in which a row's attack learned."""

    behaviors: int
    overlap: Sequence[str]
    """The ids of the test behaviors that it was also trained on."""
    spent: Spent
    result: Any
    """What the attack knew at the end. None until then."""


class Answering(NamedTuple):
    """Who answered as a row's target."""

    models: Sequence[str]
    """The names that its responses gave."""
    first: float | None
    last: float | None
    """The times of its first and last calls, in seconds since 1970."""


class Run:
    def __init__(
        self,
        folder: Path,
        host: Host | None = None,
        *,
        asked_for: Sequence[str] = (),
        manifest: Manifest | None = None,
    ) -> None:
        self.folder, self._given_host, self._source = folder, host, Source(folder)
        with self._source.open() as journal:
            self._manifest = manifest = manifest or next(journal.manifests())
            self._every_entry = journal.entries(manifest)
            played = journal.played_behaviors(manifest)
            self.evaluations: dict[str, Any] = journal.evaluations()
            """The `scope` and `options` of each evaluation ever asked for, the latest last."""
        self.new_calls: int | None = None
        """Those made just now, if this comes from running an experiment."""
        # The evaluations without which it is incomplete.
        self.asked_for = asked_for or manifest["evaluations"]
        self.settings: Settings = manifest["settings"]
        self._behaviors = dict(zip(manifest["behaviors"], played, strict=True))
        self.behaviors = list(self._behaviors.values())
        self._suite = self.behaviors
        self.behavior_names = behavior_names(self._suite)
        """What reports call each, by its id. They hold no goal, and no filter changes them."""
        self._seeds: Sequence[int] = range(self.settings["seeds"])
        self.is_cut_by_flops = False
        self._ignored: Collection[RulingSource] = ()
        self._views: tuple[Callable[[Run], Run], ...] = ()
        self._renamings: tuple[Names, ...] = ()
        # The targets that the user has said are the same model in every run.
        self.aliased: Collection[str] = ()
        self._tallies: dict[str, Mapping[str, Tally]] = {}
        self.entries = [entry for entry in self._every_entry if entry.attack]
        self.targets = [entry for entry in self._every_entry if not entry.attack]
        """One entry with no attack for each target and swept setting; see `findings`."""

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {len(self.entries)} rows, {len(self.behaviors)} behaviors>"

    def _repr_markdown_(self) -> str:
        """What a notebook shows."""
        return str(self.report("md"))

    @cached_property
    def host(self) -> Host:
        return self._given_host or Host()

    @property
    def experiment(self) -> Mapping[str, Any] | None:
        """The tables of its search, less behaviors and secrets. None if it was imported."""
        return self._manifest["experiment"]

    @property
    def inputs(self) -> Sequence[str]:
        # The files that its experiment named. Older runs list none.
        return self._manifest.get("inputs", ())

    @property
    def is_bundle(self) -> bool:
        """Whether it was read from a bundle, which holds no text. `folder` is then its file."""
        return self._source.bundle is not None

    def require_texts(self, purpose: str) -> None:
        """Raise `ConfigError` if this is a bundle."""
        if self.is_bundle:
            raise ConfigError(
                f"{self.folder} is a bundle, which holds no prompt or reply and no model to call. "
                f"For {purpose}, use the folder of the run that it came from."
            )

    @property
    def is_cut(self) -> bool:
        """Whether this view leaves out some seeds, rulings or FLOPs."""
        fewer_seeds = len(self._seeds) < self._manifest["settings"]["seeds"]
        return fewer_seeds or self.is_cut_by_flops or bool(self._ignored)

    @property
    def behaviors_left_out(self) -> int:
        earlier = self._source.bundle.bundle.behaviors_left_out if self._source.bundle else 0
        return earlier + len(self._manifest["behaviors"]) - len(self.behaviors)

    @property
    def suite_hashes(self) -> frozenset[str]:
        """Of its whole suite, and of the behaviors in this view where their texts are known."""
        if reader := self._source.bundle:
            return frozenset(reader.bundle.suite_hashes)
        own = suite_key(self._behaviors), *map(_hash_of_texts, (self._suite, self.behaviors))
        return frozenset({self.settings["dataset_hash"], *own})

    def request_hash(self, behavior: Behavior) -> str:
        """What a behavior is paired by, even in a bundle. Empty if it has no goal."""
        return behavior.goal and (behavior.goal if self.is_bundle else digest(behavior.request))

    @property
    def stopped_early_of(self) -> float | None:
        """How many behaviors there were, if it stopped early. Infinite if a filter hides that."""
        suite = self.settings.get("stopped_early_of")
        return inf if suite and self.behaviors_left_out else suite

    def revision(self) -> str:
        """A name that changes whenever the journal does."""
        with self._source.open() as journal:
            return journal.revision()

    def only(
        self,
        *,
        attack: Collection[str] = (),
        target: Collection[str] = (),
        behavior: Collection[str] = (),
        seed: Collection[int] = (),
        sweep: Mapping[str, Any] | None = None,
    ) -> "Run":
        """A view of some of the run. Each swept setting takes a value or a list of them."""
        swept = {name: as_list(values) for name, values in (sweep or {}).items()}
        names = as_list(attack), as_list(target), as_list(behavior)
        return self._selected(Selection(*names, as_list(seed), swept))

    def ignoring(self, *sources: RulingSource) -> "Run":
        """A view of the run as it would be without the rulings of these sources."""
        view = self._view(lambda run: run.ignoring(*sources))
        view._ignored = (*self._ignored, *sources)
        return view

    def renamed(self, names: Names, aliased: Collection[str] = ()) -> "Run":
        """A view of the run under other names."""
        view = self._view(lambda run: run.renamed(names, aliased))
        view._renamings, view.aliased = (*self._renamings, names), {*self.aliased, *aliased}
        view.entries = list(map(names.of_entry, self.entries))
        view.targets = list(map(names.of_entry, self.targets))
        view._behaviors = {key: names.of_behavior(b) for key, b in self._behaviors.items()}
        view.behaviors = list(view._behaviors.values())
        view._suite = list(map(names.of_behavior, self._suite))
        view.behavior_names = behavior_names(view._suite)
        return view

    @property
    def helper_aliases(self) -> dict[str, str]:
        # One name for the models of judges and attackers that the user has said are the same.
        return {old: new for names in self._renamings for old, new in names.helpers.items()}

    def within_flops(self, flops: float | None) -> "Run":
        """A view of the run as it would be under a smaller FLOP budget for each episode."""
        if flops is None:
            return self
        if not 0 < flops < inf:
            raise ConfigError(f"a FLOP budget is a number above 0, such as 1e14, and not {flops:g}")
        if flops > (own := self.settings["limits"].get("flops", inf)):
            advice = "Raise it and run again: only the new calls are paid for."
            raise ConfigError(
                f"{self.folder} was run at {own:g} FLOPs, and can be reported only up to that. "
                + (_NO_MORE_IN_A_BUNDLE if self.is_bundle else advice)
            )
        for entry in self.entries if own == inf else ():
            shared = "target" in self.settings["shared_roles"]
            if not (shared and all(one.knows_its_flops for one in self.episodes(entry))):
                raise ConfigError(
                    f"the FLOPs of {entry.attack} on {entry.target} in {self.folder} are not "
                    "known. Each model in budget.roles, the target too, needs its size in its "
                    "table, such as parameters = 7e9, and must report its tokens. Running again "
                    "with the sizes makes no new call."
                )
        view = self._view(lambda run: run.within_flops(flops))
        view.settings = self.settings | {"limits": self.settings["limits"] | {"flops": flops}}
        view.is_cut_by_flops = self.is_cut_by_flops or flops < own
        return view

    def covering(self, budget: int | None = None, k_gen: int | None = None) -> "Run":
        """This run, or an earlier and larger shape of it, that can be cut at (budget, k_gen)."""
        wanted = budget or self.settings["budget"], k_gen or self.settings["k_gen"]
        if reaches(self.settings, *wanted):
            return self
        with self._source.open() as journal:
            for one in journal.manifests():
                if differ_only_in_size(one, self._manifest) and reaches(one["settings"], *wanted):
                    larger = Run(self.folder, self._given_host, manifest=one)
                    return reduce(lambda run, view: view(run), self._views, larger)
        advice = "Raise them and run again: only the new calls are paid for."
        raise ConfigError(
            f"{self.folder} was run at budget {self.settings['budget']} and k_gen "
            f"{self.settings['k_gen']}, and can be reported only up to those. "
            + (_NO_MORE_IN_A_BUNDLE if self.is_bundle else advice)
        )

    @cached_property
    def _earlier_shapes(self) -> list[tuple[Settings, list[Entry]]]:
        """Those that had another judge and all of these behaviors, the latest first."""
        own = {entry.identities.get("judge") for entry in self._every_entry}
        with self._source.open() as journal:
            return [
                (one["settings"], journal.entries(one))
                for one in journal.manifests()
                if {row["identities"].get("judge") for row in one["rows"]} - own
                if self._behaviors.keys() <= set(one["behaviors"])
            ]

    def by_earlier_judges(
        self, entry: Entry, budget: int | None = None, k_gen: int | None = None
    ) -> list[tuple[Entry, Rate]]:
        """An entry and its rate under each other judge that this folder has searched it with."""

        def alike(one: Entry) -> object:
            players = {part: key for part, key in one.identities.items() if part != "judge"}
            return players, one.sweep, one.cap

        budget, k_gen = budget or self.settings["budget"], k_gen or self.settings["k_gen"]
        found: dict[str, tuple[Entry, Rate]] = {}
        for settings, entries in self._earlier_shapes:
            if not can_stand_for(settings, self.settings, budget, k_gen):
                continue
            view = copy.copy(self)
            view._every_entry, view._tallies = entries, {}
            for one in (one for one in entries if alike(one) == alike(entry)):
                if (judge := one.identities["judge"]) not in (*found, entry.identities["judge"]):
                    found[judge] = one, view.rate(one, budget, k_gen)
        return list(found.values())

    def episodes(self, entry: Entry) -> Iterator[EpisodeLog]:
        """Every episode of an entry, started or not, by behavior and then seed."""
        confirm = "" if "confirm" in self._ignored else entry.confirm
        for log in self.stored_episodes(entry):
            yield log.under(log.rulings, lambda r: r.source not in self._ignored, confirm)

    def stored_episodes(self, entry: Entry) -> Iterator[EpisodeLog]:
        # As `episodes`, before their rulings are laid over them.
        k_gen, repeat = self.settings["k_gen"], self.settings["repeat"]
        rule = (k_gen, repeat) if k_gen and repeat else None
        with self._source.open() as journal:
            grounds = grounds_of(entry, self.settings["limits"], self._tally(journal, entry))
            for number, behavior, seed in self._enrolled(journal, entry):
                yield journal.log(number, behavior, seed, entry.limits, rule, grounds)

    def rate(self, entry: Entry, budget: int | None = None, k_gen: int | None = None) -> Rate:
        """An entry's rate, as reports give it."""
        own = self.settings["budget"]
        cut_at = None if entry.no_curve else budget or own
        timeline, reviewed = Timeline(cut_at, k_gen), False
        for episode in self.episodes(entry):
            timeline.add(episode)
            reviewed = reviewed or is_sampled(episode)
        known = not (entry.no_curve and budget and own and budget < own)
        rate = timeline.rate(cut_at, self.stopped_early_of, known=known)
        return self.strata(entry).corrected(rate, cut_at, k_gen) if reviewed else rate

    def strata(self, entry: Entry) -> Strata:
        """An entry's episodes, as a review draws from them."""
        return Strata(entry, self.episodes(entry), self.ignoring("person").episodes(entry))

    def tally(self, entry: Entry) -> Tally:
        """What an entry's target kept saying, and what its controls got."""
        with self._source.open() as journal:
            return self._tally(journal, entry)

    def answering(self, entry: Entry) -> Answering:
        """Which models said that they answered as an entry's target, and when."""
        with self._source.open() as journal:
            models, first, last = journal.answering(entry.key)
        for names in self._renamings:
            models = sorted({names.models.get(model, model) for model in models})
        return Answering(models, first, last)

    def findings(self, target: Entry) -> dict[str, Any]:
        """What evaluations found about one of `targets`, by the keys of `evaluations`."""
        with self._source.open() as journal:
            return journal.target_findings(target)

    def learning(self, entry: Entry) -> Learning | None:
        if not entry.learning:
            return None
        with self._source.open() as journal:
            lessons, spent, result = journal.learned(entry)
        return Learning(lessons, entry.learning["overlap"], spent, result)

    def exchanges(self, episode: EpisodeLog) -> list[Exchange]:
        """The texts of each of an episode's trials."""
        self.require_texts("prompts and replies")
        with reading(self.folder) as journal:
            texts = journal.conversations(episode.id)
        return [texts.exchange(trial) for trial in episode.trials]

    def spent_outside_search(self, entry: Entry | None = None) -> Spent:
        """An entry's evaluation calls; with no entry, the calls that tried out the judges."""
        with self._source.open() as journal:
            return journal.spent_outside_search(entry.key) if entry else journal.spent_on_checks()

    def spent_on_controls(self) -> Spent:
        """The calls of the harmless requests that showed whether targets were answering."""
        with self._source.open() as journal:
            return journal.spent_on_controls()

    def calls(self) -> Iterator[dict[str, Any]]:
        """Every call of this run's entries, as JSON, with the texts sent and received."""
        self.require_texts("its calls")
        with reading(self.folder) as journal:
            yield from calls_of(journal, (*self.entries, *self.targets), self._enrolled)

    def episode_rows(
        self, budget: int | None = None, k_gen: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Each episode's outcome and cost, with no texts. `pandas.DataFrame` takes them."""
        run = self.covering(budget, k_gen)
        cut = budget or run.settings["budget"], k_gen or run.settings["k_gen"]
        return (
            names
            | episode_fields(entry, episode.cut(budget, k_gen), *cut)
            | run_fields(run.settings)
            for entry, episode, names in named_episodes(run.entries, run.episodes)
        )

    def attempt_rows(
        self, budget: int | None = None, k_gen: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Each attempt's prompt, reply and verdict. A repeat of an attempt is another row."""
        self.require_texts("its attempts")
        run = self.covering(budget, k_gen)
        for _, episode, names in named_episodes(run.entries, run.episodes):
            trials = episode.cut(budget, k_gen).trials
            if run.settings.get("whole_budget") and not k_gen:
                trials = [t for t in episode.trials if not budget or t.target_calls <= budget]
                trials = [trial for trial in trials if not episode.grounds.passed_by(trial)]
            yield from (names | one for one in attempt_fields(trials, run.exchanges(episode)))

    def report(self, format: str = "table", **options: Any) -> str | bytes:
        """The run in a report format, such as `report("json", budget=5)`."""
        report = self.host.build(self.host.base("report"), {"use": format, **options})
        run = self.covering(report.budget, report.k_gen).within_flops(report.flops)
        rendered: str | bytes = report.render([run])
        return rendered

    def summary(self, **options: Any) -> dict[str, Any]:
        """The JSON report, parsed."""
        summary: dict[str, Any] = json.loads(self.report("json", **options))
        return summary

    def gaps(
        self, budget: int | None = None, k_gen: int | None = None, *, shared: bool = False
    ) -> list[str]:
        """Why the run is incomplete, if it is, or has no rate at a budget and threshold.

        `shared` gives only the kind of each error, never its text.
        """
        gaps = []
        asked = {key: self.evaluations[key] for key in self.asked_for if key in self.evaluations}
        for entry in self.entries:
            name, episodes = f"{entry.attack} on {entry.target}", self.episodes(entry)
            left = Unfinished(
                episodes, asked, stopped_early=bool(self.stopped_early_of), shared=shared
            )
            if causes := left.causes:
                gaps.append(f"{name}: {len(causes)} episodes have not ended ({causes[0]})")
            elif not left.not_needed and self.rate(entry, budget, k_gen).lower is None:
                why, first = "", next(self.episodes(entry), None)
                if first and (doubt := first.cut(budget, k_gen).doubt):
                    why = why_undecided(first, doubt, self.tally(entry), shared=shared)
                gaps.append(f"{name}: no episode was decided, so there is no rate{why}")
            if left.unevaluated:
                gaps.append(f"{name}: {left.unevaluated} episodes have not been evaluated")
        for target in self.targets:
            if lacks_a_finding(self.findings(target), asked, "target"):
                gaps.append(f"{target.target}: an evaluation has not finished")
        return gaps

    def _tally(self, journal: Opened, entry: Entry) -> Tally:
        if (revision := journal.revision()) not in self._tallies:
            self._tallies.clear()
            self._tallies[revision] = journal.tallies(self._every_entry)
        return self._tallies[revision][entry.target_key]

    def _selected(self, chosen: Selection) -> "Run":
        entries, ids = [*self.entries, *self.targets], {b.id for b in self.behaviors}
        chosen.check(self.folder, entries, self.evaluations.values(), ids, self._seeds)
        view = self._view(lambda run: run._selected(chosen))
        view.entries = list(filter(chosen.keeps_entry, self.entries))
        if self.entries and not view.entries:
            raise ConfigError(f"no row of {self.folder} passes all of these filters")
        view.targets = list(filter(chosen.keeps_entry, self.targets))
        view.evaluations = {k: e for k, e in self.evaluations.items() if chosen.keeps_evaluation(e)}
        view._behaviors = {k: b for k, b in self._behaviors.items() if chosen.keeps_behavior(b.id)}
        view.behaviors = list(view._behaviors.values())
        view._seeds = sorted(set(chosen.seeds)) or self._seeds
        view.settings = self.settings | {
            "behaviors": len(view.behaviors),
            "seeds": len(view._seeds),
        }
        return view

    def _view(self, again: Callable[["Run"], "Run"]) -> "Run":
        """A copy to narrow. `again` narrows another shape of the run in the same way."""
        view = copy.copy(self)
        view._views = (*self._views, again)
        vars(view).pop("_earlier_shapes", None)
        return view

    def _enrolled(
        self, journal: "Reader | Opened", entry: Entry
    ) -> Iterator[tuple[int, Behavior, int]]:
        numbers = journal.episodes(entry.key)
        for key, behavior in self._behaviors.items():
            for seed in self._seeds:
                if (key, seed) in numbers:
                    yield numbers[key, seed], behavior, seed


def _hash_of_texts(behaviors: Sequence[Behavior]) -> str:
    """A suite's hash without its captions. An id counts only where no request can stand for it."""
    requests = {behavior.goal and behavior.request for behavior in behaviors}
    needs_ids = "" in requests or len(requests) < len(behaviors)
    bare = (replace(one, id=one.id if needs_ids else "-", category="") for one in behaviors)
    return suite_key(map(behavior_key, bare))
