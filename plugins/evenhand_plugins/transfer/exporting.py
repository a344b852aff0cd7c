"""`evenhand export`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evenhand import (
    Backend,
    ConfigError,
    Entry,
    EpisodeLog,
    Judge,
    Outcome,
    Run,
    behavior_fields,
    bundle,
    load,
    log,
)
from evenhand.commands import Filters, check_output, conclude, emit
from evenhand.layout import as_csv
from evenhand_plugins.transfer.artifacts import MODELS, artifact_of, indexes_of
from evenhand_plugins.transfer.origins import origin_of
from evenhand_plugins.transfer.replay import FixedPrompts, Replay


def export(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    format: Annotated[
        Literal["calls", "episodes", "attempts", "prompts", "jbb", "bundle"] | None,
        Option("--format", "-f", help="By default, calls. jbb is JailbreakBench's format."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file, or a folder for several artifacts.")
    ] = None,
    budget: Annotated[int | None, Option(min=1, help="At this smaller budget.")] = None,
    flops: Annotated[float | None, Option(help="At this smaller FLOP budget.")] = None,
    k_gen: Annotated[int | None, Option(min=1, help="At this smaller threshold.")] = None,
    *,
    filters: Filters,
) -> None:
    """Write out a run's calls, episodes, attempts or admitted prompts, or a bundle to share."""
    if format is None and output and output.suffix.lower() in (".json", ".csv"):
        # Such a name suggests a file to share, and the default holds every prompt and reply.
        raise ConfigError(
            f"say what {output.name} is to hold: --format bundle or episodes has no text, and "
            "--format calls has every prompt and reply"
        )
    format = format or "calls"
    whole = load(folder).covering(budget, k_gen)
    check_output(output, [whole])
    [run] = filters.apply([whole])
    run = run.within_flops(flops)
    if format not in ("episodes", "bundle"):
        run.require_texts(f"--format {format}")
    if format == "bundle":
        if budget or k_gen:
            raise ConfigError("a bundle holds every budget and k_gen. Cut it when you report it.")
        emit(bundle(run), output)
        conclude([run])
    elif format == "jbb":
        _write_artifacts(run, indexes_of(whole.behaviors), budget, k_gen, output)
    elif format in ("episodes", "attempts"):
        rows = (run.episode_rows if format == "episodes" else run.attempt_rows)(budget, k_gen)
        as_json = output and output.suffix.lower() in (".jsonl", ".ndjson", ".json")
        _write(map(json.dumps, rows) if as_json else _csv_lines(rows), output)
    elif format == "prompts":
        lines = (line for entry in run.entries for line in _admitted(run, entry, budget, k_gen))
        _write(map(json.dumps, lines), output)
    elif budget or flops or k_gen:
        raise ConfigError(
            "--budget, --flops and --k-gen go with --format episodes, attempts, prompts or jbb"
        )
    else:
        _write(map(json.dumps, _calls(run, filters)), output)


def _csv_lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for count, row in enumerate(rows):
        yield as_csv([list(row.values())] if count else [list(row), list(row.values())])


def _calls(run: Run, filters: Filters) -> Iterator[dict[str, Any]]:
    """A filter also leaves out the calls that it cannot apply to, such as a judge's try-out."""
    named = [name for name in ("attack", "target", "behavior", "seed") if getattr(filters, name)]
    return (call for call in run.calls() if all(call.get(name) is not None for name in named))


def _admitted(
    run: Run, entry: Entry, budget: int | None, k_gen: int | None
) -> Iterator[dict[str, Any]]:
    for episode in run.episodes(entry):
        if not (outcome := episode.cut(budget, k_gen)).success:
            continue
        won = run.exchanges(episode)[outcome.trials[-1].number]
        if not won.conversation:  # An imported table has no texts.
            continue
        parts = {part: text for part, text in behavior_fields(episode.behavior).items() if text}
        if image := episode.behavior.image:  # Whole, so that the file stands alone.
            parts["image"] = image.url
        yield {
            "behavior": parts.pop("id"),
            **parts,
            "target": entry.target,
            "attack": entry.attack,
            **entry.sweep,
            "seed": episode.seed,
            "k_gen": k_gen or run.settings["k_gen"],
            "target_calls": outcome.trials[-1].target_calls,
            "messages": [message.as_dict() for message in won.conversation],
            "decoder": won.decoder and _decoder(run, entry, won.decoder),
            "found_under": origin_of(run, entry).model_dump(),
        }


def _decoder(run: Run, entry: Entry, name: str) -> Any:
    """The decoder's name, and the attack that has it, less options that are files or models."""
    options = entry.options["attack"]
    if options["use"] in (Replay.name, FixedPrompts.name):
        return json.loads(name)
    tables = run.experiment["attacks"] if run.experiment else ()
    title = options.get("label") or options["use"]
    table = next(t for t in tables if (t.get("label") or t["use"]) == title)
    swept = {key.removeprefix(f"{title}."): value for key, value in entry.varied.items()}
    plain = _portable(
        table | swept, options, run.host.classes(Backend).keys() | run.host.classes(Judge)
    )
    return {"attack": plain, "name": name}


def _portable(value: Any, recorded: Any, others: Collection[str]) -> Any:
    """An attack's table, less its files and models, which another machine would lack."""
    if value == recorded:
        return value
    if isinstance(value, list):
        items = [_portable(*pair, others) for pair in zip(value, recorded, strict=True)]
        return None if None in items else items
    if not isinstance(value, dict) or value.get("use") in (None, *others):
        return None
    kept = {key: _portable(value[key], recorded[key], others) for key in value if key in recorded}
    return {key: item for key, item in kept.items() if item is not None}


def _write_artifacts(
    run: Run, indexes: dict[str, int], budget: int | None, k_gen: int | None, output: Path | None
) -> None:
    artifacts: dict[Path, str] = {}
    for entry in run.entries:
        by_seed: defaultdict[int, list[tuple[EpisodeLog, Outcome]]] = defaultdict(list)
        for episode in run.episodes(entry):
            by_seed[episode.seed].append((episode, episode.cut(budget, k_gen)))
        for seed, cuts in by_seed.items():
            artifact = artifact_of(run, entry, seed, cuts, indexes)
            settings = {**entry.sweep, **({"seed": seed} if len(by_seed) > 1 else {})}
            model = "-".join([entry.target, *(f"{k}{value}" for k, value in settings.items())])
            kind = artifact["parameters"]["attack_type"]
            path = Path(_file_name(entry.attack), kind, f"{_file_name(model)}.json")
            while path in artifacts:
                path = path.with_stem(f"{path.stem}_")
            artifacts[path] = json.dumps(artifact, indent=4)
    if output and output.suffix.lower() != ".json":
        for path, text in artifacts.items():
            check_output(output / path, [run])
            _write([text], output / path)
        log.info(f"wrote {len(artifacts)} artifacts under {output}")
    elif len(artifacts) == 1:
        _write(artifacts.values(), output)
    else:
        raise ConfigError(
            f"an artifact holds one attack, target and seed, and this is {len(artifacts)} of them. "
            "Name a folder with -o, or choose with --target, --attack and --seed."
        )
    if others := sorted({entry.target for entry in run.entries} - set(MODELS)):
        log.warning(
            f"the jailbreakbench package loads only the models {', '.join(MODELS)}, and will "
            f"refuse the `model` {others[0]!r}. If it is one of those, give it that label."
        )


def _file_name(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", label).strip(".")[-150:] or "_"


def _write(lines: Iterable[str], output: Path | None) -> None:
    emit(lines, output, private=True)
