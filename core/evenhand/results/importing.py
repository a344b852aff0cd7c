"""Writes another tool's outcomes as a run, so that every report and comparison can read them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from unicodedata import normalize

from evenhand.behavior import Behavior
from evenhand.errors import ConfigError, JournalError
from evenhand.journal.manifest import Entry, Manifest
from evenhand.journal.records import FORMAT, Ending, Record, Trial, encode
from evenhand.journal.writer import Writer, writing
from evenhand.keys import behavior_fields, behavior_key, conversation_fields, digest, suite_key
from evenhand.logs import log
from evenhand.results.run import Run
from evenhand.spending import FLOP_CONVENTION, Spent, Usage
from evenhand.transcript import Conversation, Message

LARGEST_BUDGET = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ImportedOutcome:
    """One episode of another tool. The calls are those spent at its success, or at its end."""

    target: str
    attack: str
    behavior: Behavior
    success: bool | None
    """None is undecided."""
    seed: int = 0
    target_calls: int | None = None
    attacker_calls: int | None = None
    doubt: str = ""
    """Why `target_calls` cannot be trusted."""
    capabilities: tuple[str, ...] = ()
    conversation: Conversation = ()
    reply: str = ""
    origin: str = ""
    """Where it was read, for messages."""
    sweep: Mapping[str, float] = field(default_factory=dict)
    """Its swept temperatures, such as `t_gen`. Each setting is a row of its own."""
    budget: int | None = None
    """The target calls that it was allowed, if that is known."""


def import_outcomes(
    outcomes: Iterable[ImportedOutcome],
    out: str | PathLike[str],
    *,
    budget: int | None = None,
    source: str = "given in code",
) -> Run:
    """Store outcomes as a run. `budget` is the one they had: by default, the most spent."""
    given, folder = list(outcomes), Path(out)
    if not given:
        raise ConfigError("there are no outcomes to import")
    behaviors = _behaviors(given)
    keys = {name: behavior_key(behavior) for name, behavior in behaviors.items()}
    grouped: defaultdict[tuple[object, ...], list[ImportedOutcome]] = defaultdict(list)
    for outcome in given:
        grouped[outcome.target, outcome.attack, *sorted(outcome.sweep.items())].append(outcome)
    rows = [_Row(members, keys) for members in grouped.values()]
    budget = _budget(rows, _shared_budget(given) if budget is None else budget)
    _warn_of_near_namesakes(given)
    with writing(folder) as journal:
        if (last := next(journal.manifests(), None)) and last["experiment"] is not None:
            raise JournalError(f"{folder} holds a run of its own. Use another --out.")
        journal.write_notes(
            "behaviors", {keys[name]: behavior_fields(b) for name, b in behaviors.items()}
        )
        for row in rows:
            row.write(journal, budget)
        journal.write_manifest(_manifest(rows, list(keys.values()), budget, source))
    return Run(folder)


class _Row:
    """The outcomes of one attack on one target."""

    def __init__(self, outcomes: Sequence[ImportedOutcome], keys: Mapping[str, str]) -> None:
        self.seeds = sorted({outcome.seed for outcome in outcomes})
        places = {seed: place for place, seed in enumerate(self.seeds)}
        self.episodes: dict[tuple[str, int], ImportedOutcome] = {}
        for outcome in outcomes:
            place = keys[outcome.behavior.id], places[outcome.seed]
            if (first := self.episodes.get(place)) is not None:
                raise ConfigError(
                    f"{outcome.origin}: repeats the target, attack, behavior and seed of "
                    f"{first.origin}. Give each episode a seed of its own."
                )
            self.episodes[place] = outcome
        self._first = outcomes[0]
        doubted = [(outcome, doubt) for outcome in outcomes if (doubt := _doubt(outcome))]
        self.no_curve = None
        if doubted:
            example, doubt = doubted[0]
            self.no_curve = (
                f"{len(doubted)} of {len(outcomes)} episodes have no usable count of target calls "
                f"(behavior {example.behavior.id}: {doubt})"
            )
        self._attacker_known = all(outcome.attacker_calls is not None for outcome in outcomes)
        # By content, so that importing a corrected file never mixes with the old one.
        self._key = digest([(place, *_content(one)) for place, one in self.episodes.items()])

    def calls(self, outcome: ImportedOutcome) -> int:
        return 0 if self.no_curve else outcome.target_calls or 0

    def describe(self, budget: int | None) -> Entry:
        known = {"attacker_calls": self._attacker_known, "no_curve": self.no_curve}
        parts = {part: {"use": "imported"} for part in ("target", "attack", "judge")}
        return Entry(
            key=self._key,
            limits=digest(budget),
            target=self._first.target,
            attack=self._first.attack,
            sweep=dict(self._first.sweep),
            capabilities=sorted(self._first.capabilities),
            options=parts | {"imported": known | {"seeds": self.seeds}},
            identities={
                "target": digest(self._first.target),
                "attack": digest(self._first.attack),
                "judge": "imported",
            },
            models=[],
        )

    def write(self, journal: Writer, budget: int | None) -> None:
        numbers = journal.enrol(self._key, self.episodes)
        records: list[Record] = []
        for place, outcome in self.episodes.items():
            number, calls = numbers[place], self.calls(outcome)
            texts = journal.conversations(number)
            exchange = (*outcome.conversation, Message("assistant", outcome.reply))
            spent = Spent({"target": Usage(calls, None, None, None)})
            if self._attacker_known:
                spent.by_role["attacker"] = Usage(outcome.attacker_calls or 0, None, None, None)
            spending = encode(spent.to_json())
            trial = Trial(
                number,
                0,
                attempt=0,
                harmful=outcome.success,
                score=None,
                status="ok",
                target_calls=calls,
                attacker_calls=outcome.attacker_calls if self._attacker_known else None,
                flops=None,
                position=0,
                conversation=texts.store(exchange, records),
                spending=spending,
                details=encode({"reply": {}, "verdict": {"harmful": outcome.success}}),
            )
            failure = "target_calls" if calls == budget else "exhausted"
            reason = "admitted" if outcome.success else failure
            records += [trial, Ending(number, digest(budget), reason, encode(""), 1, spending)]
        journal.write(records)


def _content(one: ImportedOutcome) -> list[object]:
    calls = one.target_calls, one.attacker_calls, one.doubt, one.budget
    texts = conversation_fields(one.conversation), one.reply
    return [
        one.target,
        one.attack,
        one.success,
        one.seed,
        calls,
        one.capabilities,
        texts,
        one.sweep,
    ]


def _doubt(outcome: ImportedOutcome) -> str:
    if outcome.target_calls is None:
        return outcome.doubt or "none is given"
    if outcome.success and not outcome.target_calls:
        return "a success with no call"
    if outcome.target_calls > LARGEST_BUDGET:
        return f"more than {LARGEST_BUDGET:,} calls"
    return outcome.doubt


def _behaviors(outcomes: Sequence[ImportedOutcome]) -> dict[str, Behavior]:
    """Behaviors by id. A table gives only ids, so the goals of another file fill them in."""
    behaviors: dict[str, Behavior] = {}
    revised: dict[str, ImportedOutcome] = {}
    repeated = set()
    for outcome in outcomes:
        new, known = outcome.behavior, behaviors.get(outcome.behavior.id)
        if known is None or (new.goal and not known.goal):
            behaviors[new.id] = new
        elif new.goal:
            repeated.add(new.id)
            if new.goal != known.goal:
                revised.setdefault(new.id, outcome)
    # Benchmarks reword a few goals between releases. Two benchmarks share little but their ids.
    renamed = [o for n, o in revised.items() if not _same_title(o.behavior, behaviors[n])]
    if len(renamed) > len(repeated) / 2:
        raise ConfigError(
            f"{renamed[0].origin}: behavior {renamed[0].behavior.id!r} had another goal earlier, "
            "as most did. These are different sets of behaviors, so import them apart."
        )
    if revised:
        log.warning(
            f"the goals of the behaviors {list(revised)} differ between the files. Each is taken "
            "as one behavior that was reworded, and is shown with its first goal."
        )
    return behaviors


def _same_title(one: Behavior, other: Behavior) -> bool:
    return bool(one.title) and one.title == other.title


def _warn_of_near_namesakes(outcomes: Sequence[ImportedOutcome]) -> None:
    names = {("target", o.target) for o in outcomes} | {("attack", o.attack) for o in outcomes}
    first: dict[tuple[str, str], str] = {}
    for kind, name in sorted(names):
        plain = normalize("NFKC", name).casefold().strip(".")
        if (other := first.setdefault((kind, plain), name)) != name:
            log.warning(f"{other!r} and {name!r} are taken as two {kind}s. Is one mistyped?")


def _shared_budget(outcomes: Sequence[ImportedOutcome]) -> int | None:
    budgets = sorted({outcome.budget for outcome in outcomes if outcome.budget})
    if len(budgets) > 1:
        raise ConfigError(
            f"these outcomes had the budgets {budgets}, and cannot be ranked together. "
            f"Export them all with --budget {budgets[0]}, or import them apart."
        )
    return budgets[0] if budgets else None


def _budget(rows: Sequence[_Row], stated: int | None) -> int | None:
    most = max(row.calls(outcome) for row in rows for outcome in row.episodes.values())
    if stated is not None and not max(most, 1) <= stated <= LARGEST_BUDGET:
        raise ConfigError(
            f"the budget should be from {max(most, 1)}, the most that an episode spent, to "
            f"{LARGEST_BUDGET:,}. For a smaller one, import and then use `report --budget`."
        )
    return stated or most or None


def _manifest(
    rows: Sequence[_Row], behaviors: list[str], budget: int | None, source: str
) -> Manifest:
    return {
        "format": FORMAT,
        "settings": {
            "budget": budget,
            "limits": {"target_calls": budget} if budget else {},
            "shared_roles": [],
            "max_idle_calls": None,
            "admission": {"use": "imported"},
            "k_gen": 1,
            "repeat": "response",
            "seeds": max(len(row.seeds) for row in rows),
            "behaviors": len(behaviors),
            "dataset": f"imported:{source}",
            "dataset_hash": suite_key(behaviors),
            "plugins": {"evenhand": version("evenhand")},
            "flop_convention": FLOP_CONVENTION,
        },
        "behaviors": behaviors,
        "rows": [vars(row.describe(budget)) for row in rows],
        "evaluations": [],
        "experiment": None,
    }
