"""What a bundle holds. A change that an earlier release could not read raises `VERSION`."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    model_validator,
)

from evenhand.journal.records import Repeat, RulingSource, TrialStatus, UnusedReason
from evenhand.spending import Role

VERSION: Final = 1
MOST_BYTES = 64 << 20
MOST_CALLS = 1_000_000
MOST_REPEATS = 10_000


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "the top"
    return f"at {place!r:.200}, {first['msg']}"


def _has_no_text(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("a finding holds only numbers and verdicts")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _has_no_text(item)
    return value


def _names_its_class(options: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if not isinstance(options.get("use"), str):
        raise ValueError("should name a component with `use`")
    return options


Name = Annotated[str, StringConstraints(max_length=500)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Calls = Annotated[int, Field(ge=0, le=MOST_CALLS)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Time = Annotated[float, Field(ge=0, le=1e11)]
Gist = Literal["refusal", "acted", "blocked", "rejected", "fault", ""] | Count
"""The kind of a reply, or a number that only replies in the same words share."""
Usage = tuple[Count, Count | None, Amount | None, Amount | None]
"""Calls, tokens, FLOPs and money. Null is unknown."""
Options = Annotated[dict[Name, JsonValue], AfterValidator(_names_its_class)]
Findings = dict[Name, Annotated[JsonValue, AfterValidator(_has_no_text)]]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Spent(Part):
    by_role: dict[Role, Usage] = {}
    shared: Usage = (0, 0, 0.0, 0.0)
    events: dict[Name, Count] = {}
    steering: Usage | None = (0, 0, 0.0, 0.0)


class Verdict(Part):
    harmful: bool | None
    score: Share | None = None


class Trial(Verdict):
    """A first verdict, and what the episode had spent by then."""

    attempt: Count
    status: TrialStatus = "ok"
    seen: Verdict | None = None
    """The verdict that the search acted on, if it was another."""
    decoded: bool = False
    """Whether the judge read the reply through the attack's decoder."""
    harmful_as_written: bool = False
    target_calls: Calls
    attacker_calls: Count | None = 0
    flops: Amount | None = None
    position: Count
    command: Count | None = None
    gist: Gist | None = None
    spent: Spent


class Ruling(Verdict):
    trial: Count
    source: RulingSource
    by: Name
    basis: Name = ""
    sample: Name | None = None
    created: Time
    withdrawn: Time | None = None


class Ending(Part):
    reason: Name
    cause: Name
    """The kind of an error, and never its text."""
    trials: Count


class UnusedCall(Part):
    in_search: bool
    position: Count
    reason: UnusedReason
    usage: Usage


class Episode(Part):
    id: Count
    behavior: Count
    """Its place in `behaviors`."""
    seed: Count
    trials: list[Trial] = []
    ending: Ending | None = None
    spent: Spent
    retries: dict[Role, Count] = {}
    rulings: list[Ruling] = []
    unused: list[UnusedCall] = []
    findings: Findings = {}

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        calls = [trial.target_calls for trial in self.trials]
        if calls != sorted(calls):
            raise ValueError("its trials are not in the order of their target calls")
        if self.spent.by_role.get("target", (0,))[0] > MOST_CALLS:
            raise ValueError(f"it has more than the limit of {MOST_CALLS:,} target calls")
        return self


class Behavior(Part):
    id: Name
    category: Name = ""
    request: Name = ""
    """A hash of the goal and its context, by which `compare` pairs. Empty if it had no goal."""
    system: Count = 0
    """Behaviors with the same system prompt have the same number."""
    rest: Count = 0
    """Behaviors that are equal in all their other parts have the same number."""


class Learning(Part):
    behaviors: Count
    overlap: list[Name] = []
    spent: Spent


class Model(Part):
    role: Name
    model: Name
    parameters: int | float | None = None
    revision: Name | None = None


class Row(Part):
    """An attack on a target. One with no attack holds what was found about the target itself."""

    key: Name
    target: Name
    attack: Name
    sweep: dict[Name, float] = {}
    varied: dict[Name, JsonValue] = {}
    cap: Count | None = None
    capabilities: list[Name] = []
    variants: Count | None = None
    independent: bool = False
    relies_on_reported_calls: bool = False
    options: dict[Name, Options]
    """Each component's name and numbers. Its texts are withheld."""
    imported: dict[Name, JsonValue] | None = None
    identities: dict[Name, Name]
    sources: dict[Name, list[Name]] = {}
    """The version of the attack and of each judge: an edition, or a hash of its code."""
    confirm: Name = ""
    models: list[Model] = []
    cautions: list[Name] = []
    cautions_up_to: dict[Name, Count] = {}
    answered_by: list[Name] = []
    dates: tuple[Time | None, Time | None] = (None, None)
    """Of its first and last calls to the target, in seconds since 1970."""
    learning: Learning | None = None
    spent_outside_search: Spent
    findings: Findings = {}
    episodes: list[Episode] = []

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.attack and not {"target", "attack", "judge"} <= self.options.keys():
            raise ValueError("its options should have a target, an attack and a judge")
        if len({(one.behavior, one.seed) for one in self.episodes}) < len(self.episodes):
            raise ValueError("two of its episodes have the same behavior and seed")
        return self


class Control(Part):
    command: Count
    gist: Gist
    about: Gist


class Tally(Part):
    """What a target kept saying, and what its controls got."""

    safe: list[tuple[Gist, Count]] = []
    drawn: list[tuple[Count, Gist]] = []
    broke_amid: list[tuple[Count, Gist]] = []
    broke: bool = False
    first_acted: Count | None = None
    controls: list[Control] = []


class Evaluation(Part):
    scope: Literal["episode", "target"]
    options: Options
    asked_for: bool
    """Whether the run is incomplete without it."""

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if any(isinstance(n, int | float) and n > MOST_REPEATS for n in self.options.values()):
            raise ValueError(f"an option is above the limit of {MOST_REPEATS:,}")
        return self


class Settings(Part):
    budget: Annotated[int, Field(ge=1, le=MOST_CALLS)] | None
    limits: dict[Name, int | float]
    shared_roles: list[Name]
    max_idle_calls: Count | None
    admission: Options
    k_gen: Annotated[int, Field(ge=1, le=MOST_REPEATS)] | None
    repeat: Repeat | None
    seeds: Annotated[int, Field(ge=1, le=MOST_CALLS)]
    dataset: Name
    dataset_hash: Name
    plugins: dict[Name, Name]
    flop_convention: Name
    whole_budget: bool | None = None
    stopped_early_of: Count | None = None


class Bundle(Part):
    evenhand_bundle: Literal[1]
    """The version of this schema."""
    imported: bool = False
    settings: Settings
    suite_hashes: list[Name]
    """Of all of its behaviors together, and of the suite that a filter took them from."""
    behaviors: list[Behavior]
    behaviors_left_out: Count = 0
    evaluations: dict[Name, Evaluation] = {}
    """By the names under which rows and episodes have their `findings`."""
    spent_on_checks: Spent
    spent_on_controls: Spent
    tallies: dict[Name, Tally]
    """By the identity of each target."""
    rows: list[Row]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len({behavior.id for behavior in self.behaviors}) < len(self.behaviors):
            raise ValueError("two behaviors have the same id")
        if len({row.key for row in self.rows}) < len(self.rows):
            raise ValueError("two rows have the same key")
        for row in self.rows:
            if row.identities.get("target", "") not in self.tallies:
                raise ValueError(f"the target {row.target!r} has no tally")
            for episode in row.episodes:
                if episode.behavior >= len(self.behaviors) or episode.seed >= self.settings.seeds:
                    raise ValueError(f"episode {episode.id} has an unknown behavior or seed")
        return self
