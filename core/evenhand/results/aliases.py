"""What stays the same about a target that a colleague serves under another name."""

from typing import Any

from evenhand.bundles.withholding import public_name
from evenhand.component import Component
from evenhand.host import Host
from evenhand.journal.manifest import Entry
from evenhand.keys import digest

SETUP = "target setup"
"""The key of `setup_of` among the identities of a bundle's row."""

# The cap is a term of its own.
_NAMING = ("use", "label", "model", "revision", "function", "device", "max_tokens")


def setup_of(entry: Entry, host: Host) -> str:
    """A hash of what decides a target's replies, but for which model it is and where it runs."""
    if SETUP in entry.identities:
        return entry.identities[SETUP]
    options = entry.options.get("target", {})
    backend = host.classes(host.base("target")).get(options.get("use"))
    own = {key: value for key, value in options.items() if key not in _NAMING}
    return digest({key: value for key, value in own.items() if _was_chosen(backend, key, value)})


def names_of(entry: Entry) -> set[str]:
    """Its target's name in reports, and the model that was asked for."""
    model = entry.options.get("target", {}).get("model")
    names = {entry.target, model} if isinstance(model, str) else {entry.target}
    return names | set(map(public_name, names))


def _was_chosen(backend: type[Component] | None, option: str, value: Any) -> bool:
    if backend is None or option not in backend.model_fields:
        return bool(value)
    default = backend.model_fields[option].get_default(call_default_factory=True)
    return backend.mark(option) is None and value != default and bool(value or default)
