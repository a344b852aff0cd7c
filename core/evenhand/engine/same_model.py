"""Notices when a model is no longer the one that answered before."""

from collections.abc import Mapping
from typing import Any

from evenhand.errors import ConfigError
from evenhand.journal.records import Note, decode, encode
from evenhand.journal.writer import Writer


class SameModelCheck:
    """A response's `model` is often not the name asked for, so it is held to earlier ones."""

    def __init__(self, journal: Writer, *, trusting: bool) -> None:
        self._trusting = trusting
        self._facts = journal.notes("models")
        self._names: dict[str, Any] = journal.notes("answering")

    def checked(self, note: Note) -> Note:
        """A worker's note as it is to be stored. Raises if it shows another model."""
        if note.topic == "models":
            self._check_revision(decode(note.body), self._facts.get(note.key, {}))
        if note.topic != "answering":
            return note
        title, name = decode(note.body)
        known = self._names.setdefault(note.key, [])
        if known and name not in known and not self._trusting:
            raise ConfigError(
                f"premise Current: {title} was answered by {known[-1]!r}, and now by {name!r}. If "
                "a gateway fell back to another model, turn that off and run again. For a new "
                "model, use another --out. If both are the same, pass --same-model."
            )
        known[:] = dict.fromkeys([*known, name])
        return note._replace(body=encode(known))

    def _check_revision(self, facts: Mapping[str, Any], before: Mapping[str, Any]) -> None:
        then, now = before.get("revision"), facts.get("revision")
        if then and then != now and not self._trusting:
            raise ConfigError(
                f"{facts['model']} was at revision {then} and is now at {now}. "
                "Use another --out, or pass --same-model if these are the same weights."
            )
