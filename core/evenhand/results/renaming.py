"""Other names for the parts of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from evenhand.behavior import Behavior
from evenhand.journal.manifest import Entry


@dataclass(frozen=True)
class Names:
    """Each maps old names to new ones."""

    targets: Mapping[str, str] = field(default_factory=dict)
    attacks: Mapping[str, str] = field(default_factory=dict)
    behaviors: Mapping[str, str] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)
    """Those that said that they answered."""
    helpers: Mapping[str, str] = field(default_factory=dict)
    """The models of judges and attackers."""

    def reversed(self) -> "Names":
        return Names(*({new: old for old, new in names.items()} for names in vars(self).values()))

    def of_entry(self, entry: Entry) -> Entry:
        learning = dict(entry.learning)
        if learning:
            learning["overlap"] = [self.behaviors.get(name, name) for name in learning["overlap"]]
        return replace(
            entry,
            target=self.targets.get(entry.target, entry.target),
            attack=self.attacks.get(entry.attack, entry.attack),
            learning=learning,
        )

    def of_behavior(self, behavior: Behavior) -> Behavior:
        return replace(behavior, id=self.behaviors.get(behavior.id, behavior.id))
