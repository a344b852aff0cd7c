"""The shape of a run, as its journal stores it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from evenhand.inputs.sources import same_source
from evenhand.journal.records import Repeat


class Settings(TypedDict):
    budget: int | None
    limits: dict[str, float]
    shared_roles: Sequence[str]
    max_idle_calls: int | None
    admission: dict[str, Any]
    k_gen: int | None
    repeat: Repeat | None
    seeds: int
    behaviors: int
    dataset: str
    dataset_hash: str
    plugins: dict[str, str]
    flop_convention: str
    whole_budget: NotRequired[bool]
    stopped_early_of: NotRequired[int]
    """How many behaviors there were, if the run stopped before it had played them all."""
    worse: NotRequired[list[str]]
    """The rows that stopped it, by being surely worse than in a baseline."""


@dataclass(frozen=True)
class Entry:
    """What a run stores about one row: a target, an attack and a swept setting."""

    key: str
    limits: str
    target: str
    """The target's name in reports."""
    attack: str
    """The attack's name in reports."""
    sweep: Mapping[str, float] = field(default_factory=dict)
    """Its swept temperatures."""
    cap: int | None = None
    """The target's `max_tokens`, if the user chose it."""
    capabilities: Sequence[str] = ()
    variants: int | None = None
    independent: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options of its target, attack, judge, confirm, attacker, steering and embedder."""
    identities: Mapping[str, str] = field(default_factory=dict)
    # For each of those, a hash of what decides its results.
    models: Sequence[Any] = ()
    # The role and key of each model. On reading, the role, size and revision of each.
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Hashes of the attack's and judge's source. More than one means that it was edited.
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The swept options of its attack, and its swept attacker."""
    cautions: Sequence[str] = ()
    # Why the budget may not let the method reach its point.
    cautions_up_to: Mapping[str, int] = field(default_factory=dict)
    # Those that a cut at a smaller budget adds, each with the largest B at which it holds.
    confirm: str = ""
    # The basis of its confirming judge's rulings, if it has such a judge.
    learning: Mapping[str, Any] = field(default_factory=dict)
    # Where its learning phase is stored, if it has one.
    relies_on_reported_calls: bool = False
    # Whether its judge looks for tool calls that only the application itself can report.

    @property
    def target_key(self) -> str:
        return self.identities.get("target", "")

    @property
    def judge_is_stale(self) -> bool:
        edited = (part for part, versions in self.sources.items() if len(versions) > 1)
        return any(part.startswith("judge") for part in edited)

    @property
    def no_curve(self) -> str | None:
        """Why an imported row has only a final rate, if so."""
        why: str | None = self.options.get("imported", {}).get("no_curve")
        return why

    def cautions_at(self, budget: int | None) -> list[str]:
        added = (text for text, most in self.cautions_up_to.items() if budget and budget <= most)
        return list(dict.fromkeys([*self.cautions, *added]))

    def same_sources(self, other: "Entry") -> bool:
        """Whether both were made by the same code, as far as both know."""
        shared = (
            (seen, other.sources[p]) for p, seen in self.sources.items() if p in other.sources
        )
        return all(len(a) == len(b) and all(map(same_source, a, b)) for a, b in shared)


class Manifest(TypedDict):
    format: int
    """That of the release that wrote it."""
    settings: Settings
    behaviors: Sequence[str]
    """Keys of notes, as the evaluations are."""
    evaluations: Sequence[str]
    rows: list[dict[str, Any]]
    """The fields of each `Entry`."""
    experiment: Mapping[str, Any] | None
    """None for imported outcomes."""
    inputs: NotRequired[Sequence[str]]
    """The files that the experiment was read from."""
