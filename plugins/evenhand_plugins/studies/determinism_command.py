"""`evenhand determinism`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

import evenhand
from evenhand import ConfigError, EvenhandError
from evenhand.commands import (
    Plugins,
    Settings,
    TableOrJson,
    Trust,
    apply_settings,
    conclude,
    emit,
    file_or_nothing,
    model_table,
    tables_in,
)
from evenhand.layout import Section, as_text, number, percent
from evenhand_plugins.studies.determinism import MEASURES, Determinism, prompts, temperature_of

SEARCH_ONLY = (
    *("attacker", "steering", "embedder", "admission"),
    *("scorer", "confirm", "learning", "stop"),
)


def determinism(
    experiment: Annotated[
        Path | None, Argument(help="An experiment file or a run, whose targets are probed.")
    ] = None,
    target: Annotated[str | None, Option(help="MODEL at --base-url, or BACKEND:MODEL.")] = None,
    base_url: Annotated[str | None, Option(help="The target's server.")] = None,
    repeats: Annotated[int, Option(min=2, max=1000, help="Replies to each prompt.")] = 10,
    temperature: Annotated[float, Option(min=0, help="The target's temperature.")] = 0.0,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Keep the calls here, to resume or export them.")
    ] = None,
    format: TableOrJson = "table",
    settings: Settings = None,
    plugins: Plugins = None,
    trust: Trust = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress bar.")] = False,
) -> None:
    """Measure how often a target gives the same reply twice at temperature 0."""
    tables = tables_in(experiment, trust=trust)
    if target:
        tables["targets"] = model_table(target, base_url)
    if "targets" not in tables:
        raise ConfigError("give an experiment file, a run, or --target")
    if out and experiment and out.resolve() == experiment.resolve():
        raise ConfigError("--out should be a folder of the probe's own")
    moved = [f"targets.base_url={base_url}"] if base_url and not target else []
    tables = apply_settings(tables, [*moved, *(settings or ())])
    tables |= {key: None for key in SEARCH_ONLY if key in tables}
    tables |= {"behaviors": prompts(), "attacks": [], "sweep": {}, "harmless": False}
    tables["judge"] = "refusal"  # An experiment needs a judge, though the probe never asks it.
    tables["evaluation"] = {"use": Determinism.name, "repeats": repeats, "temperature": temperature}
    with TemporaryDirectory() as scratch:
        run = evenhand.run(
            file_or_nothing(experiment),
            out or scratch,
            overrides=tables,
            plugins=[path.resolve() for path in plugins or ()],
            progress=not quiet,
        )
        [key] = run.asked_for
        findings = {entry.target: run.findings(entry).get(key) for entry in run.targets}
        results = [{"target": name, **found} for name, found in findings.items() if found]
        tabled = as_text(map(_described, results))
        emit(json.dumps({"targets": results}, indent=2) if format == "json" else tabled)
        conclude([run])
    if silent := [r["target"] for r in results if r["overall"]["exact_match"] is None]:
        raise EvenhandError(f"{silent[0]} gave no two replies with text, so there is no rate")


def _described(result: dict[str, Any]) -> Section:
    def cells(label: str, row: dict[str, Any]) -> dict[str, str]:
        equal, distance, per_character = (row[key] for key in MEASURES)
        return {
            "prompt": label,
            "replies": str(row["replies"]),
            "equal pairs": percent(equal),
            "edit distance": number(distance),
            "per character": number(per_character, 3),
        }

    rows = [cells(row["id"], row) for row in result["prompts"]]
    rows += [cells(f"all {category}", row) for category, row in result["categories"].items()]
    rows.append(cells("all prompts", result["overall"]))
    title = f"{result['target']} at temperature {temperature_of(result)}"
    return Section(title, rows, labels=("prompt",))
