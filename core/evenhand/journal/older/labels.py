"""Labels were a part of every key and seed. What was stored under one keeps it there."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evenhand import keys
from evenhand.component import Component
from evenhand.config.samples import Sample, marked
from evenhand.journal.manifest import Manifest
from evenhand.journal.records import FORMAT, encode


class OlderLabels:
    def __init__(self, manifests: Iterable[Manifest]) -> None:
        rows = (row for one in manifests if one["format"] < FORMAT for row in one["rows"])
        self._stored: dict[tuple[str, str], Mapping[str, Any]] = {}
        for row in rows:
            for name, identity in row["identities"].items():
                self._stored.setdefault((name, identity), row["options"].get(name, {}))

    def added_to(self, known: Sequence[Sample], name: str, part: Component) -> list[Sample]:
        """The samples of a part, with those that are known only from an older release."""
        samples = list(known)
        identities: dict[str, str] = {}
        for (stored_as, identity), options in self._stored.items():
            labels = labels_in(options)
            if stored_as != name or labels in (sample.labels for sample in samples):
                continue
            if (text := encode(labels)) not in identities:
                identities[text] = keys.digest(marked(part, labels).identity())
            if identities[text] == identity:
                title = options.get("label") or _unlabelled_title(part)
                samples.append(Sample(title, len(samples), labels))
        return samples


def labels_in(record: Any) -> Any:
    """A stored component's record, less all but its labels and the way to them."""
    if isinstance(record, list):
        return items if any(items := list(map(labels_in, record))) else {}
    if not (isinstance(record, Mapping) and "use" in record):
        return {}
    found = {key: labels_in(value) for key, value in record.items()}
    return {key: one for key, one in (found | {"label": record.get("label")}).items() if one}


def _unlabelled_title(part: Component) -> str:
    return str(getattr(part.model_copy(update={"label": None}), "title", ""))
