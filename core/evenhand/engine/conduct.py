"""One sitting of a run: open the journal, play what is left, close it."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from evenhand.component import Component, Option, as_list
from evenhand.config.experiment import Experiment
from evenhand.config.manifest import manifest_of
from evenhand.engine.recorder import JournalRecorder
from evenhand.engine.resuming import BLOCKED, reconcile, rows_to_redo
from evenhand.engine.schedule import Schedule
from evenhand.engine.stopping import is_settled, manifest_after, rounds
from evenhand.host import Host
from evenhand.journal.writer import Writer, writing
from evenhand.logs import logging_to
from evenhand.progress import Progress, tell_of_reuse
from evenhand.results.run import Run

SHORTEST_SECRET = 4


async def conduct(
    experiment: Experiment,
    folder: Path,
    host: Host,
    *,
    searching: bool = True,
    redo: Sequence[str] = (),
    same_model: bool = False,
    progress: bool = True,
    debug: bool = False,
) -> Run:
    secrets = _secrets(experiment)
    new_calls = 0
    with (
        writing(folder) as journal,
        logging_to(folder, secrets),
        journal.restored_if_refused(rows_to_redo(experiment, redo)),
    ):
        experiment = reconcile(experiment, journal, redo, same_model)
        stored = [time for plan in experiment.plans for time in journal.begun(plan.key)]
        behaviors = zip(experiment.behavior_keys, map(vars, experiment.behaviors), strict=True)
        journal.write_notes("behaviors", dict(behaviors))
        evaluations = dict(zip(experiment.evaluation_keys, experiment.evaluations, strict=True))
        journal.write_notes(
            "evaluations",
            {key: {"scope": e.scope, "options": e.record()} for key, e in evaluations.items()},
        )
        schedule = Schedule(experiment, journal, searching=searching, redo_blocked=BLOCKED in redo)
        if searching:
            journal.write_manifest(manifest_of(experiment, host))
        if schedule.has_work:
            counts = schedule.episodes, schedule.finished, schedule.successes
            with Progress(*counts, shown=progress) as bar:
                recorder = JournalRecorder(journal, experiment, host, bar, same_model, debug)
                await _play_all(experiment, schedule, recorder, journal, host)
                new_calls = recorder.new_calls
    if stored:
        tell_of_reuse(stored, new_calls)
    for evaluation in experiment.evaluations:
        host.adopt(type(evaluation))
    run = Run(folder, host, asked_for=list(evaluations))
    run.new_calls = new_calls
    with logging_to(folder, secrets):
        host.observer("evenhand_run_finished")(run=run)
    return run


async def _play_all(
    experiment: Experiment,
    schedule: Schedule,
    recorder: JournalRecorder,
    journal: Writer,
    host: Host,
) -> None:
    stop, suite = experiment.stop, len(experiment.behaviors)
    try:
        async with experiment.executor.open(experiment, recorder) as on_a_worker:
            await schedule.prepare(play := partial(recorder.during, on_a_worker))
            for behaviors in rounds(experiment):
                await schedule.play_all(play, behaviors)
                if stop and len(behaviors) < suite:
                    manifest = manifest_after(behaviors, experiment, host)
                    so_far = Run(journal.path.parent, host, manifest=manifest)
                    if is_settled(stop, list(map(so_far.rate, so_far.entries)), suite):
                        journal.write_manifest(manifest)
                        return
    finally:
        recorder.flush()


def _secrets(experiment: Experiment) -> set[str]:
    """Secret options, the variables that `_env` options name, and those that look like keys."""
    found = {
        value for name, value in os.environ.items() if re.search("KEY|TOKEN$|SECRET|PASSW", name)
    }
    for part in (part for whole in experiment.components() for part in whole.parts(Component)):
        for option, given in part:
            for value in given.values() if isinstance(given, dict) else as_list(given):
                if option.endswith("_env") and isinstance(value, str):
                    found.add(os.environ.get(value, ""))
                elif isinstance(value, SecretStr):
                    found.add(value.get_secret_value())
                elif part.mark(option) is Option.SECRET and isinstance(value, str):
                    found.add(value)
    # The last word of `Bearer KEY` is a secret by itself.
    words = {word for secret in found for word in (secret, *secret.split()[-1:])}
    return {word for word in words if len(word) >= SHORTEST_SECRET}
