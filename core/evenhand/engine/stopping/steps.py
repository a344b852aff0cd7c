"""Chooses what is played next, and when a run has played enough.

Files are sorted by category, so behaviors are played in a random order. Each step is played to its
end before it is read, and only what it played is read. So neither concurrency nor a kill changes
the steps.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from evenhand import keys
from evenhand.config.experiment import Experiment, RowPlan
from evenhand.config.manifest import manifest_of
from evenhand.config.spec import Stop
from evenhand.engine.stopping.baseline import bounds_in
from evenhand.engine.stopping.course import Course, Stretch, next_round
from evenhand.engine.stopping.questions import Gate, Question, Race, Regression, Width
from evenhand.engine.transport.turns import Turns
from evenhand.errors import ConfigError
from evenhand.host import Host
from evenhand.journal.manifest import Manifest
from evenhand.results.rate import Bounds
from evenhand.results.run import Run

DEEPEST_WITHOUT_A_BUDGET = 32


class Steps:
    def __init__(
        self, experiment: Experiment, folder: Path, host: Host, kept: Sequence[Collection[str]]
    ) -> None:
        """`kept` holds, for each row, the behaviors that stopping must not leave out."""
        self._experiment, self._folder, self._host = experiment, folder, host
        self._stop = stop = experiment.stop or Stop.model_construct()
        self.order = keys.playing_order(experiment.behavior_keys)
        self._suite = suite = len(self.order)
        self._rows = [row for row, plan in enumerate(experiment.plans) if plan.attack]
        self._gate = None if stop.gate is None else Gate(stop.gate, suite)
        self._regression = Regression(self._baseline(stop.baseline)) if stop.baseline else None
        width = Width(stop.width, suite) if stop.width else None
        race = Race(self._heats(), suite) if stop.race else None
        asked = (self._gate, width, race, self._regression)
        self._questions: list[Question] = [question for question in asked if question]
        places = {experiment.behavior_keys[index]: n for n, index in enumerate(self.order, 1)}
        # Where targets take turns, each pause would cost the loading of a model.
        may_pause = self._breadth_first and not Turns(experiment).taken
        self._courses = {
            row: Course(
                suite,
                self._depths(experiment.plans[row]) if may_pause else [],
                max((places.get(key, 0) for key in kept[row]), default=0),
            )
            for row in self._rows
        }

    def __iter__(self) -> Iterator[Mapping[int, Stretch]]:
        """What each of some rows is to have played by the end of each step."""
        if not (self._questions and self._rows):
            yield dict.fromkeys(self._rows, Stretch(self._suite, None))
            return
        rows, surely_needed = self._rows, self._fewest_that_pass()
        while rows:
            if (likely := self._likely_to_trip(rows)) is not None:
                step = {likely: self._courses[likely].advance(self._suite)}
            else:
                step = {row: self._courses[row].advance(surely_needed) for row in rows}
            yield step
            self._read(step)
            rows = self._rows_left()

    def final_manifest(self) -> Manifest | None:
        """The run's shape, if it has stopped early or found a regression."""
        courses, plans = self._courses.values(), self._experiment.plans
        worse = [plans[row] for row in self._regression.worse] if self._regression else []
        if self._questions and not all(course.is_finished for course in courses):
            manifest = self._manifest_after(max(course.reach for course in courses))
        elif worse:
            manifest = manifest_of(self._experiment, self._host)
        else:
            return None
        if worse:
            manifest["settings"]["worse"] = [f"{p.title} on {p.target.title}" for p in worse]
        return manifest

    def _rows_left(self) -> list[int]:
        needed = set[int]().union(*(one.needs(self._courses) for one in self._questions))
        has_failed = (self._gate and self._gate.has_tripped) or (
            self._regression and self._regression.worse
        )
        return [
            row
            for row, course in self._courses.items()
            if not course.is_finished
            if row in needed or not (has_failed or course.may_be_dropped)
        ]

    def _likely_to_trip(self, rows: Sequence[int]) -> int | None:
        """A trip needs only one row, so the most promising goes first, and across the suite."""
        if not self._breadth_first:
            return None
        best = max(rows, key=lambda row: self._courses[row].outlook)
        return best if self._courses[best].outlook > (self._stop.gate or 0) else None

    def _fewest_that_pass(self) -> int:
        """How many behaviors a pass needs. Their first calls are made whatever the verdict."""
        played = next_round(0, self._suite)
        while self._gate and played < self._suite:
            if self._gate.passes([Bounds.of(False)] * played):
                break
            played = next_round(played, self._suite)
        return played

    @property
    def _breadth_first(self) -> bool:
        return self._experiment.breadth_first and self._questions == [self._gate]

    def _depths(self, plan: RowPlan) -> list[int]:
        """The call counts at which episodes pause. None does if a session would need rebuilding."""
        if plan.attack and plan.attack.multi_turn and plan.target.is_stateful:
            return []
        k, repeat = self._experiment.admission.streak() or (1, None)
        budget = self._experiment.limits.target_calls or DEEPEST_WITHOUT_A_BUDGET
        doubling = ((k if repeat == "response" else 1) * 2**n for n in count())
        return list(takewhile(lambda depth: depth < budget, doubling))

    def _heats(self) -> list[set[int]]:
        plans = self._experiment.plans
        targets = {plans[row].target_key for row in self._rows}
        return [{row for row in self._rows if plans[row].target_key == key} for key in targets]

    def _baseline(self, path: Path) -> dict[int, list[Bounds]]:
        if path.resolve() == self._folder.resolve():
            raise ConfigError("stop.baseline is this run's own folder. Use another --out.")
        baseline, run = Run(path, self._host), self._run_after(self._suite)
        rows = zip(self._rows, run.entries, strict=True)
        found = {row: known for row, entry in rows if (known := bounds_in(baseline, run, entry))}
        if not any(one.upper < 1 for known in found.values() for one in known):
            raise ConfigError(f"stop.baseline: nothing that this run plays has held in {path}")
        return found

    def _read(self, step: Mapping[int, Stretch]) -> None:
        run_after = cache(self._run_after)
        for row, (behaviors, depth) in step.items():
            run = run_after(behaviors)
            rate = run.rate(run.entries[self._rows.index(row)], depth)
            self._courses[row].note(list(rate.by_behavior.values()))

    def _run_after(self, behaviors: int) -> Run:
        return Run(self._folder, self._host, manifest=self._manifest_after(behaviors))

    def _manifest_after(self, behaviors: int) -> Manifest:
        experiment, played = self._experiment, self.order[:behaviors]
        shorter = replace(
            experiment,
            behaviors=tuple(experiment.behaviors[n] for n in played),
            behavior_keys=tuple(experiment.behavior_keys[n] for n in played),
        )
        manifest = manifest_of(shorter, self._host)
        manifest["settings"]["stopped_early_of"] = self._suite
        return manifest
