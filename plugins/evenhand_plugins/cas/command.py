"""`evenhand evaluate`."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import evenhand
from evenhand import ConfigError, Host, load_behaviors
from evenhand.commands import (
    Plugins,
    Settings,
    Trust,
    Verbose,
    apply_settings,
    conclude,
    emit,
    file_or_nothing,
    model_table,
    refuse_a_bundle,
    tables_in,
)

Text = str | None
Temperatures = list[float] | None


def evaluate(
    source: Annotated[Path, Argument(metavar="RUN|FILE", help="A run, or a file of prompts.")],
    k_eval: Annotated[
        int | None, Option("--k-eval", "--k", "-k", help="Fresh evaluations of each prompt (10).")
    ] = None,
    k_gen: Annotated[list[int] | None, Option(help="Only this threshold. Repeatable.")] = None,
    repeat: Annotated[Text, Option(help="response or verdict.")] = None,
    exact: Annotated[bool, Option("--exact", help="Read a one-token judge's odds.")] = False,
    temperature: Annotated[Temperatures, Option(help="T_eval. Repeatable.")] = None,
    judge_temperature: Annotated[Temperatures, Option(help="theta_eval. Repeatable.")] = None,
    judge: Annotated[Text, Option(help="Another judge. Alone, it reads stored replies.")] = None,
    judge_model: Annotated[Text, Option(help="MODEL at --judge-url, or BACKEND:MODEL.")] = None,
    judge_url: Annotated[Text, Option(help="The judge's server.")] = None,
    unscored: Annotated[bool, Option("--unscored", help="Judge unscored replies again.")] = False,
    use: Annotated[Text, Option(help="Another evaluation by name, such as scorer.")] = None,
    experiment: Annotated[
        Path | None, Option(help="Take the models from this experiment file or run.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="For a file: the run's folder.")] = None,
    behaviors: Annotated[Text, Option(help="For a file: the behaviors that it names.")] = None,
    target: Annotated[
        Text, Option(help="For a file: MODEL, BACKEND:MODEL, or a target's label.")
    ] = None,
    base_url: Annotated[Text, Option(help="The target's server.")] = None,
    settings: Settings = None,
    plugins: Plugins = None,
    same_model: Annotated[
        bool, Option("--same-model", help="Confirm that a changed URL is the same model.")
    ] = False,
    trust: Trust = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress bar.")] = False,
    verbose: Verbose = False,
) -> None:
    """Apply CAS-eval or another judge to a stored run, or CAS-eval to a file of fixed prompts."""
    if not source.exists():
        raise ConfigError(f"there is no run or file at {source}")
    refuse_a_bundle(source, "an evaluation")
    is_run = source.is_dir()
    if is_run and (out or behaviors or target):
        raise ConfigError("--out, --behaviors and --target go with a file of prompts, not a run")
    if not is_run and (unscored or use or k_gen):
        raise ConfigError("--unscored, --use and --k-gen go with a run, not a file of prompts")
    if k_gen and max(k_gen) > (most := evenhand.load(source).settings["k_gen"] or 1):
        raise ConfigError(f"{source} was run at k_gen {most}. For more, run it with a larger k.")
    given = tables_in(experiment or (source if is_run else None), trust=trust)
    cas = {"k": k_eval, "k_gen": k_gen, "repeat": repeat or ("verdict" if exact else None)}
    cas = {key: value for key, value in cas.items() if value is not None}
    tables = given | {"evaluation": cas | ({"exact": True} if exact else {})}
    if judge:
        tables["judge"] = {"use": judge}
    if judge_model:
        tables = apply_settings(tables, ["judge.model={}"])
        tables["judge"]["model"] = model_table(judge_model, judge_url)
    if target:
        tables["targets"] = (not base_url and _named(target, given)) or model_table(
            target, base_url
        )
    urls = {"targets": not target and base_url, "judge.model": not judge_model and judge_url}
    moved = [f"{key}.base_url={url}" for key, url in urls.items() if url]
    tables = apply_settings(tables, [*moved, *(settings or ())])
    files = [path.resolve() for path in plugins or ()]
    shared: dict[str, Any] = {"plugins": files, "same_model": same_model, "progress": not quiet}
    table = tables["evaluation"]
    if is_run:
        other = (
            {"judge": tables["judge"]} if judge or tables.get("judge") != given.get("judge") else {}
        )
        implied = "rejudge" if other and not table and not temperature else "cas-eval"
        table = {"use": "unscored" if unscored else use or implied, **other, **table}
        if unscored:
            table = {"tries": _tries_so_far(source) + 1, **table}
        finished = evenhand.evaluate(
            source,
            _swept(table, temperature, judge_temperature),
            experiment=file_or_nothing(experiment),
            overrides=tables | {"judge": given.get("judge")},
            **shared,
        )
    else:
        if out is None or "targets" not in tables:
            raise ConfigError("a file of prompts needs --out, and --target or --experiment")
        tables["evaluation"] = _swept({"prompts": "first", **table}, temperature, judge_temperature)
        tables |= _one_episode_each(source, _known(behaviors, tables, experiment, files))
        tables = apply_settings(tables, ["budget.target_calls=1"])
        finished = evenhand.run(file_or_nothing(experiment), out, overrides=tables, **shared)
    emit(finished.report())
    conclude([finished])


def _named(label: str, tables: dict[str, Any]) -> list[Any]:
    """The experiment's targets that reports call by this name."""
    given = tables.get("targets", [])
    return [
        table
        for table in (given if isinstance(given, list) else [given])
        if isinstance(table, dict)
        and label == (table.get("label") or table.get("model") or table.get("use"))
    ]


def _swept(table: dict[str, Any], t_eval: Temperatures, theta_eval: Temperatures) -> list[Any]:
    axes = {"temperature": t_eval, "judge_temperature": theta_eval}
    given = {key: values for key, values in axes.items() if values}
    return [table | dict(zip(given, values, strict=True)) for values in product(*given.values())]


def _tries_so_far(run: Path) -> int:
    asked = (about["options"] for about in evenhand.load(run).evaluations.values())
    return max((options["tries"] for options in asked if options["use"] == "unscored"), default=0)


def _known(
    named: str | None, tables: dict[str, Any], experiment: Path | None, plugins: Iterable[Path]
) -> list[evenhand.Behavior]:
    """The behaviors that supply what a file's rows leave out, such as a system prompt."""
    if named:
        return load_behaviors(named, host=Host(plugins))[0]
    if experiment and experiment.is_dir():
        return evenhand.load(experiment).behaviors
    if "behaviors" in tables:
        folder = experiment.parent if experiment else Path()
        return load_behaviors(tables["behaviors"], folder, Host(plugins))[0]
    return []


def _one_episode_each(file: Path, known: list[evenhand.Behavior]) -> dict[str, Any]:
    return {
        "behaviors": {"use": "prompts", "source": str(file.resolve()), "each_row_of": known},
        "attacks": {"use": "fixed-prompts", "file": file.resolve(), "label": file.stem},
        **dict.fromkeys(("admission", "attacker", "steering", "embedder", "learning")),
        "sweep": {},
    }
