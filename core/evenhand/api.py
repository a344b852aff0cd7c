"""Running and opening experiments from Python."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from evenhand.config.checks import check_search
from evenhand.config.experiment import Experiment
from evenhand.config.loading import build_experiment, plugin_files
from evenhand.engine.channel import end_tasks
from evenhand.engine.conduct import conduct
from evenhand.engine.resuming import stored_plans
from evenhand.errors import ConfigError
from evenhand.host import Host, as_list
from evenhand.inputs.files import noting_reads, read_toml
from evenhand.journal.reader import reading
from evenhand.journal.records import Ruling
from evenhand.journal.writer import writing
from evenhand.logs import log
from evenhand.provenance import remember, stored_tables
from evenhand.results.run import Run
from evenhand.secrets import Secrets

T = TypeVar("T")
Location: TypeAlias = str | PathLike[str]
Source: TypeAlias = Location | Mapping[str, Any]
"""An experiment file, or its tables. A component may stand in the place of its table."""


def read_experiment(
    experiment: Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
) -> Experiment:
    """Check an experiment and lay it out, with no model loaded or called."""
    return _prepare(*_tables(experiment, overrides), plugins)[0]


async def arun(
    experiment: Source,
    out: Location,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    redo: Sequence[str] = (),
    afresh: bool = False,
    same_model: bool = False,
    progress: bool = True,
    debug: bool = False,
) -> Run:
    """Run, resume or extend an experiment in the folder `out`.

    `overrides` replaces top-level keys. `plugins` are modules or Python files that are not
    installed. `redo` names attacks to run afresh, or `blocked` for the episodes that met a block.
    `afresh` measures everything again, as a gate must, unless the last run was interrupted.
    `same_model` confirms that a changed URL, revision or answering model is the same model.
    `debug` stops at a plugin's first error, and prints its traceback.
    """
    built, host = _prepare(*_tables(experiment, overrides), plugins)
    remember(built.tables)
    return await conduct(
        built,
        Path(out),
        host,
        redo=as_list(redo),
        afresh=afresh,
        same_model=same_model,
        progress=progress,
        debug=debug,
    )


def run(
    experiment: Source,
    out: Location,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    redo: Sequence[str] = (),
    afresh: bool = False,
    same_model: bool = False,
    progress: bool = True,
    debug: bool = False,
) -> Run:
    """`arun` for code that is not async. It works in a notebook too."""
    return _finish(
        arun(
            experiment,
            out,
            overrides=overrides,
            plugins=plugins,
            redo=redo,
            afresh=afresh,
            same_model=same_model,
            progress=progress,
            debug=debug,
        )
    )


def evaluate(
    run: Location,
    evaluation: object,
    *,
    experiment: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    same_model: bool = False,
    progress: bool = True,
    trust: bool = False,
) -> Run:
    """Apply one or more evaluations, written as under `[evaluation]`, to a stored run.

    The run knows its models, but no secret option or Python object; for those, pass `experiment`.
    `trust` confirms that a run made elsewhere may load its code and use its servers.
    """
    stored = load(run)
    stored.require_texts("an evaluation")
    if stored.experiment is None:
        raise ConfigError(f"{run} holds imported outcomes, with no model to evaluate them on")
    source = stored_tables(stored, trust=trust) if experiment is None else experiment
    tables, folder = _tables(source, overrides)
    searched = {k: v for k, v in stored.experiment["sweep"].items() if not k.endswith("_eval")}
    tables = {
        **tables,
        **{key: stored.experiment.get(key) for key in ("seeds", "budget", "admission")},
        "behaviors": stored.behaviors,
        "sweep": searched,
        "evaluation": evaluation,
        "scorer": None,
        "harmless": False,
        "stop": None,
    }
    built, host = _prepare(tables, folder, plugins, searching=False)
    with reading(stored.folder) as journal:
        plans = stored_plans(built, journal)
    if {(plan.key, plan.limits) for plan in plans if plan.attack} != {
        (entry.key, entry.limits) for entry in stored.entries
    }:
        raise ConfigError(
            f"this is not the experiment of {run}, or a file that it names has changed"
        )
    return _finish(
        conduct(built, Path(run), host, searching=False, same_model=same_model, progress=progress)
    )


def load(run: Location, *, plugins: Iterable[object] = ()) -> Run:
    """Open a run's folder, which may be in progress, or a bundle."""
    given = list(plugins)
    return Run(Path(run), Host(given) if given else None)


def bundle(run: Run) -> str:
    """A run's outcomes and costs with none of its texts, as JSON that `load` can read."""
    from evenhand.bundles.packing import as_bundle  # Its schema takes time to build.

    return as_bundle(run)


def store_rulings(run: Location, rulings: Iterable[Ruling]) -> None:
    """Lay later verdicts over a stored run's. To withdraw one, store it with `withdrawn` set."""
    (stored := load(run)).require_texts("rulings")
    with writing(stored.folder) as journal:
        journal.write(rulings)


def _tables(experiment: Source, overrides: Mapping[str, Any] | None) -> tuple[dict[str, Any], Path]:
    if isinstance(experiment, Mapping):
        return {**experiment, **(overrides or {})}, Path()
    return {**read_toml(Path(experiment)), **(overrides or {})}, Path(experiment).parent


def _prepare(
    tables: Mapping[str, Any], folder: Path, plugins: Iterable[object], *, searching: bool = True
) -> tuple[Experiment, Host]:
    with Secrets().guarded(), noting_reads() as read:
        host = Host([*plugin_files(tables.get("plugins", []), folder), *plugins])
        built = build_experiment(tables, folder, host)
        if searching:
            check_search(built)
    built = replace(built, inputs=tuple(sorted(str(path.resolve()) for path in read)))
    pairs = product(built.evaluations, built.plans)
    cautions = [c for e, plan in pairs for c in e.cautions(plan.target, plan.judge)]
    for plan in {plan.target.title: plan for plan in built.plans if plan.attack}.values():
        for judge in plan.judges():
            cautions += judge.cautions(built.behaviors, plan.target)
    for caution in dict.fromkeys(cautions):
        log.warning(caution)
    return built, host


def _finish(work: Coroutine[Any, Any, T]) -> T:
    work = _leaving_no_task(work)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _finish_in_thread(work)
    return asyncio.run(work)


async def _leaving_no_task(work: Coroutine[Any, Any, T]) -> T:
    try:
        return await work
    finally:
        this = asyncio.current_task()
        await end_tasks([task for task in asyncio.all_tasks() if task is not this])


def _finish_in_thread(work: Coroutine[Any, Any, T]) -> T:
    """A notebook's thread already runs a loop, so ours needs another. Ctrl-C still stops it."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def drive() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(drive).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
