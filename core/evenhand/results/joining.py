"""Brings runs and bundles under the same names, so that their rows can meet."""

from collections.abc import Iterable, Sequence
from typing import Any

from evenhand.bundles.withholding import public_entry, public_ids, public_name
from evenhand.component import Component
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host
from evenhand.journal.manifest import Entry
from evenhand.keys import digest
from evenhand.results.renaming import Names
from evenhand.results.run import Run

SETUP = "target setup"
"""The key of `setup_of` among the identities of a bundle's row."""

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

    Each alias is THEIRS=OURS: two names of one target, or of the model behind it.
    """
    runs = list(runs)
    if any(run.is_bundle for run in runs):
        for names in [public_names(run).reversed() for run in runs if not run.is_bundle]:
            runs = [run.renamed(names) if run.is_bundle else run for run in runs]
    for alias in aliases:
        theirs, equals, ours = alias.partition("=")
        if not equals:
            raise ConfigError(f"--alias takes THEIRS=OURS, and not {alias!r}")
        known = {name for run in runs for entry in run.entries for name in _names(run, entry)}
        for name in sorted({theirs, ours} - known):
            raise ConfigError(f"--alias: no target goes by {name!r}. {suggest(name, known)}")
        title = next(e.target for run in runs for e in run.entries if ours in _names(run, e))
        runs = [_aliased(run, {theirs, ours}, title) for run in runs]
    return runs


def setup_of(entry: Entry, host: Host) -> str:
    """A hash of what decides a target's replies, but for which model it is and where it runs."""
    if SETUP in entry.identities:
        return entry.identities[SETUP]
    options = entry.options.get("target", {})
    backend = host.classes(host.base("target")).get(options.get("use"))
    own = {key: value for key, value in options.items() if key not in _NAMING}
    return digest({key: value for key, value in own.items() if _was_chosen(backend, key, value)})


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
