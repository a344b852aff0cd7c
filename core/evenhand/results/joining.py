"""Brings runs and bundles under the same names, so that their rows can meet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evenhand.bundles.withholding import public_entry, public_ids, public_name
from evenhand.component import Component
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host
from evenhand.journal.manifest import Entry
from evenhand.keys import digest
from evenhand.layout import nested_options
from evenhand.results.pairing import paired_behaviors
from evenhand.results.renaming import Names
from evenhand.results.run import Run

HELPERS = ("judge", "attacker")
"""The parts, besides the target, whose models an alias can rename.

A confirming judge is not one: its code is hashed with its model's name, so an edit would go unseen.
"""

# The cap is a term of its own.
_NAMING = ("use", "label", "model", "revision", "function", "device", "max_tokens")


def public_names(run: Run) -> Names:
    """Those under which a bundle of the run has its parts."""
    entries = [(entry, public_entry(entry)) for entry in (*run.entries, *run.targets)]
    models = {model for entry in run.entries for model in run.answering(entry).models}
    return Names(
        targets={own.target: public.target for own, public in entries},
        attacks={own.attack: public.attack for own, public in entries},
        behaviors=public_ids(run.behaviors),
        models={model: public_name(model) for model in sorted(models)},
    )


def joined(runs: Sequence[Run], aliases: Iterable[str] = ()) -> list[Run]:
    """Bundles get back the names that they withheld, where a folder knows them.

    Each alias is THEIRS=OURS: two names of one target, or of one helper's model.
    """
    runs = list(runs)
    if any(run.is_bundle for run in runs):
        for names in [public_names(run).reversed() for run in runs if not run.is_bundle]:
            runs = [run.renamed(names) if run.is_bundle else run for run in runs]
    same: dict[str, str] = {}
    for alias in aliases:
        theirs, equals, ours = alias.partition("=")
        if not equals:
            raise ConfigError(f"--alias takes THEIRS=OURS, and not {alias!r}")
        pair, entries = {theirs, ours}, [(run, entry) for run in runs for entry in run.entries]
        targets = {name for run, entry in entries for name in _names(run, entry)}
        helpers = {name for _, e in entries for part in HELPERS for name in models_of(e, part)}
        for name in sorted(pair - (known := targets | helpers)):
            raise ConfigError(f"--alias: no model goes by {name!r}. {suggest(name, known)}")
        if not (pair <= targets or pair <= helpers):
            raise ConfigError(f"--alias {alias}: only one of these names is a target's")
        if pair <= targets:
            title = next(entry.target for run, entry in entries if ours in _names(run, entry))
            runs = [_aliased(run, pair, title) for run in runs]
        if pair <= helpers:
            old, new = same.get(theirs, theirs), same.get(ours, ours)
            same |= dict.fromkeys([*pair, *(name for name in same if same[name] == old)], new)
    return [run.renamed(Names(helpers=same)) for run in runs] if same else runs


def under_one_set_of_ids(runs: Sequence[Run]) -> list[Run]:
    """Runs of the same behaviors take the ids of the first, or of the first that is a folder.

    A copy of a file may be renumbered, and a spreadsheet saves 007 as 7.
    """
    firsts = sorted(runs, key=lambda run: run.is_bundle)

    def renumbered(run: Run) -> Run:
        first = next(one for one in firsts if not one.suite_hashes.isdisjoint(run.suite_hashes))
        ids = paired_behaviors(first, run)
        if len(ids) < len(run.behaviors) or all(old == new for old, new in ids.items()):
            return run
        return run.renamed(Names(behaviors=ids))

    return list(map(renumbered, runs)) if len(runs) > 1 else list(runs)


def models_of(entry: Entry, part: str) -> list[str]:
    """The names of the models that one of a row's `HELPERS` asks for."""
    tables = nested_options(entry.options.get(part) if part in HELPERS else None)
    return [table["model"] for table in tables if isinstance(table.get("model"), str)]


def setups_of(entry: Entry, host: Host) -> dict[str, str]:
    """Each `setup_of`, as a bundle keeps them among a row's identities."""
    parts = ["target", *(part for part in HELPERS if models_of(entry, part))]
    return {f"{part} setup": setup_of(entry, host, part) for part in parts}


def setup_of(entry: Entry, host: Host, part: str = "target") -> str:
    """A hash of what decides a part's answers, but for which model it is and where it runs."""
    if stored := entry.identities.get(f"{part} setup"):
        return stored
    if part != "target":
        return digest(_unnamed(entry.options[part], host, is_model=part == "attacker"))
    options = entry.options.get("target", {})
    backend = host.classes(host.base("target")).get(options.get("use"))
    own = {key: value for key, value in options.items() if key not in _NAMING}
    return digest({key: value for key, value in own.items() if _was_chosen(backend, key, value)})


def _unnamed(value: Any, host: Host, *, is_model: bool) -> Any:
    """The chosen options of a judge or a model and of those inside it, less the models' names."""
    if isinstance(value, list):
        return [_unnamed(item, host, is_model=is_model) for item in value]
    if not (isinstance(value, Mapping) and isinstance(value.get("use"), str)):
        return value
    made_by = host.classes(host.base("target" if is_model else "judge")).get(value["use"])
    naming = ("use", "label", "model") if is_model else ("label",)
    return {
        key: _unnamed(inner, host, is_model=key == "model")
        for key, inner in value.items()
        if key not in naming and _was_chosen(made_by, key, inner)
    }


def _aliased(run: Run, names: set[str], title: str) -> Run:
    meant = sorted({entry.target for entry in run.entries if names & _names(run, entry)})
    if len(meant) > 1:
        raise ConfigError(
            f"--alias fits both {meant[0]!r} and {meant[1]!r} of {run.folder}, and one run's "
            "targets stay apart. Choose one with --target."
        )
    return run.renamed(Names(targets=dict.fromkeys(meant, title)), [title]) if meant else run


def _names(run: Run, entry: Entry) -> set[str]:
    """A target's name in reports, the model that was asked for, and those that answered."""
    asked = entry.options.get("target", {}).get("model")
    return {
        entry.target,
        *run.answering(entry).models,
        *([asked] if isinstance(asked, str) else []),
    }


def _was_chosen(backend: type[Component] | None, option: str, value: Any) -> bool:
    if backend is None or option not in backend.model_fields:
        return bool(value)
    default = backend.model_fields[option].get_default(call_default_factory=True)
    return backend.mark(option) is None and value != default and bool(value or default)
