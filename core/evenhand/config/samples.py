"""A label is only a name. Parts that differ in nothing else are told apart by a sample number."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from evenhand import keys
from evenhand.component import Component
from evenhand.config.experiment import RowPlan, judged_key

Marks: TypeAlias = Mapping[str, Any]
"""What a component and those in its options add to their identities, laid out as its record is."""

_MARKS = ("label", keys.SAMPLE)


class Sample(NamedTuple):
    title: str
    number: int
    labels: Marks | None = None
    """If an older release stored it: the labels that were then a part of its keys."""

    @property
    def marks(self) -> Marks:
        return {keys.SAMPLE: self.number} if self.number else {}


Known: TypeAlias = Callable[[str, Component], Sequence[Sample]]
"""The samples that a run already has of a row's part, such as its "target", the latest first."""


def told_apart(
    plans: Iterable[RowPlan], known: Known = lambda name, part: ()
) -> tuple[list[RowPlan], dict[str, list[Sample]]]:
    """The plans with their keys filled in, and the samples of each part by its `kind_key`."""
    plans = list(plans)
    kinds: dict[int, str] = {}
    alike: dict[str, dict[str, tuple[str, Component]]] = {}
    for name, part in (pair for plan in plans for pair in plan.parts().items()):
        kinds[id(part)] = kinds.get(id(part)) or kind_key(part)
        alike.setdefault(f"{name} {kinds[id(part)]}", {})[_title(part)] = name, part
    samples = {
        kind: _assigned(list(parts), known(*next(iter(parts.values()))))
        for kind, parts in alike.items()
    }

    def sample_of(name: str, part: Component) -> Sample:
        return next(s for s in samples[f"{name} {kinds[id(part)]}"] if s.title == _title(part))

    return [_keyed(plan, sample_of) for plan in plans], samples


def kind_key(part: Component) -> str:
    """The same for every sample of one part."""
    return keys.digest(marked(part, {}).identity())


def marked(value: Any, marks: Any) -> Any:
    """A component with these marks and no others. The same object, if it has them already."""
    if isinstance(value, list | tuple):
        # A back end's record holds the options of its layers among its own.
        each = marks if isinstance(marks, list) else [marks] * len(value)
        items = list(map(marked, value, [*each, *[{}] * len(value)]))
        return (
            value if all(a is b for a, b in zip(items, value, strict=True)) else type(value)(items)
        )
    if not isinstance(value, Component):
        return value
    marks = marks if isinstance(marks, Mapping) else {}
    has_label = value.kind in ("target", "attack")
    own = {key: marks[key] for key in _MARKS if has_label and marks.get(key)}
    inner = {k: marked(v, marks if k == "layers" else marks.get(k)) for k, v in vars(value).items()}
    changed = {key: item for key, item in inner.items() if item is not vars(value)[key]}
    if not changed and own == value._marks:
        return value
    copy = value.model_copy(update=changed)
    copy._marks = own
    return copy


def _title(part: Component) -> str:
    return str(getattr(part, "title", ""))


def _assigned(titles: Sequence[str], known: Sequence[Sample]) -> list[Sample]:
    """Each title keeps its sample. A new one takes over a sample whose title has gone."""
    kept = {one.title: one for one in reversed(known) if one.title in titles}
    spare = [one for one in known if one not in kept.values()]
    numbers = count(len(known))
    for title in (title for title in titles if title not in kept):
        kept[title] = spare.pop(0)._replace(title=title) if spare else Sample(title, next(numbers))
    return [*(kept[title] for title in titles), *spare]


def _keyed(plan: RowPlan, sample_of: Callable[[str, Component], Sample]) -> RowPlan:
    parts: dict[str, Any] = {}
    identities = {}
    for name, part in plan.parts().items():
        sample = sample_of(name, part)
        parts[name] = marked(part, sample.marks if sample.labels is None else sample.labels)
        identities[name] = keys.digest(marked(part, sample.marks).identity())
    players = {**plan.players, **{n: parts[n].identity() for n in parts if n in plan.players}}
    return replace(
        plan,
        **{name: part for name, part in parts.items() if name not in plan.helpers},
        helpers={name: parts[name] for name in plan.helpers},
        players=players,
        identities=identities,
        seed_key=keys.seed_key(players),
        confirm_key=judged_key(parts["confirm"]) if plan.confirm else "",
        training=plan.training and _keyed(plan.training, sample_of),
    )
