"""Carries out one command on a run: opens the journal, plays what is left, and closes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from evenhand import keys
from evenhand.config.experiment import Experiment
from evenhand.config.manifest import manifest_of
from evenhand.contracts.executor import Executor
from evenhand.engine.hiding import secrets_of
from evenhand.engine.progress import Progress, tell_of_reuse
from evenhand.engine.recorder import JournalRecorder
from evenhand.engine.resuming import BLOCKED, reconcile, rows_to_renew, stored_plans
from evenhand.engine.schedule import Schedule
from evenhand.engine.stopping.steps import Steps
from evenhand.engine.watch import Watch
from evenhand.host import Host
from evenhand.journal.records import ImageRecord
from evenhand.journal.writer import Writer, writing
from evenhand.logs import logging_to
from evenhand.results.grounds import grounds_of, tallies_of
from evenhand.results.run import Run


async def conduct(
    experiment: Experiment,
    folder: Path,
    host: Host,
    *,
    searching: bool = True,
    redo: Sequence[str] = (),
    afresh: bool = False,
    same_model: bool = False,
    progress: bool = True,
    debug: bool = False,
) -> Run:
    secrets = secrets_of(experiment)
    with secrets.guarded(), writing(folder) as journal, logging_to(folder):
        as_stored = replace(experiment, plans=tuple(stored_plans(experiment, journal)))
        with journal.restored_if_refused(rows_to_renew(as_stored, redo, afresh)):
            # Stopping early must leave out no stored result, nor a behavior that broke last time.
            kept = [journal.played(plan.key, harmful=afresh) for plan in as_stored.plans]
            experiment = reconcile(experiment, journal, redo, afresh=afresh, trusting=same_model)
            rows = (key for plan in experiment.plans for key in (plan.key, *plan.kin))
            stored = [time for key in rows for time in journal.begun(key)]
            _store_inputs(experiment, journal)
            manifest = manifest_of(experiment, host)
            tallies = tallies_of(journal, entries := journal.entries(manifest))
            limits = manifest["settings"]["limits"]
            grounds = [grounds_of(entry, limits, tallies[entry.target_key]) for entry in entries]
            schedule = Schedule(
                experiment, journal, grounds, searching=searching, redo_blocked=BLOCKED in redo
            )
            if searching:
                journal.write_manifest(manifest)
            load = partial(
                Run, folder, host, asked_for=list(dict.fromkeys(experiment.evaluation_keys))
            )
            new_calls, is_interrupted = 0, False
            if schedule.has_work or (experiment.stop and experiment.stop.baseline):
                experiment = replace(experiment, command=journal.begin_command(), afresh=afresh)
                watch, steps = Watch(experiment, tallies), Steps(experiment, folder, host, kept)
                counts = schedule.episodes, schedule.finished, schedule.successes
                with Progress(*counts, shown=progress) as bar:
                    recorder = JournalRecorder(
                        journal, experiment, host, bar, watch, same_model, debug
                    )
                    await _play_all(experiment, steps, schedule, recorder, watch)
                if shorter := steps.final_manifest():
                    journal.write_manifest(shorter)
                new_calls = recorder.new_calls
                is_interrupted = recorder.may_have_left_work and bool(load().gaps())
            if not is_interrupted:
                journal.end_commands()
    if stored:
        tell_of_reuse(stored, new_calls)
    for evaluation in experiment.evaluations:
        host.adopt(type(evaluation))
    run = load()
    run.new_calls = new_calls
    with secrets.guarded(), logging_to(folder):
        host.observer("evenhand_run_finished")(run=run)
    return run


def _store_inputs(experiment: Experiment, journal: Writer) -> None:
    """What a manifest names only by its key: images, behaviors and evaluations."""
    journal.write(ImageRecord(image.digest, image.data) for image in experiment.images())
    fields = map(keys.behavior_fields, experiment.behaviors)
    journal.write_notes("behaviors", dict(zip(experiment.behavior_keys, fields, strict=True)))
    about = ({"scope": one.scope, "options": one.record()} for one in experiment.evaluations)
    journal.write_notes("evaluations", dict(zip(experiment.evaluation_keys, about, strict=True)))


async def _play_all(
    experiment: Experiment,
    steps: Steps,
    schedule: Schedule,
    recorder: JournalRecorder,
    watch: Watch,
) -> None:
    try:
        async with cast(Executor, experiment.executor).open(experiment, recorder) as on_a_worker:
            await schedule.prepare(play := partial(recorder.during, on_a_worker))
            for step in steps:
                can_hold = not step or any(stretch.depth is None for stretch in step.values())
                async with watch.over(play, closing=can_hold) as close:
                    await schedule.play_all(play, step, steps.order, close)
    finally:
        recorder.flush()
