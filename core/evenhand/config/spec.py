"""The keys of an experiment file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evenhand.component import reject_unknown_keys
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack
from evenhand.contracts.backend import Backend
from evenhand.contracts.judge import Judge
from evenhand.host import as_list

T = TypeVar("T")

MAX_SEEDS = 10_000

OneOrMore = Annotated[list[T], BeforeValidator(as_list)]
Temperatures = OneOrMore[Annotated[float, Field(ge=0)]]


class Table(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping):
            reject_unknown_keys(table, list(cls.model_fields))
        return table


class Sweep(Table):
    """Settings to try. Only those of the search multiply its cost."""

    t_gen: Temperatures = []
    """The target's temperatures in the search."""
    theta_gen: Temperatures = []
    """The judge's temperatures in the search."""
    t_eval: Temperatures = []
    """The target's temperatures in CAS-eval, which repeat no search."""
    theta_eval: Temperatures = []
    """The judge's temperatures in CAS-eval, which share their replies."""
    attacker: OneOrMore[Backend] = []
    """Attackers, for the methods that use one."""
    attacks: dict[str, Any] = {}
    """Values for attacks' options. `bon.sigma` is short for `attacks.bon.sigma`."""

    @model_validator(mode="wrap")
    @classmethod
    def _sorted_out(cls, table: Any, handler: Any) -> Any:
        if not isinstance(table, Mapping):
            return handler(table)
        own: dict[str, Any] = {}
        options: dict[str, Any] = {}
        for key, value in table.items():
            if key not in cls.model_fields and ("." in key or isinstance(value, Mapping)):
                options[key] = value
            else:
                own[key.lower()] = value
        return handler(
            own | ({"attacks": {**own.get("attacks", {}), **options}} if options else {})
        )


class LearningPhase(Table):
    behaviors: Any
    """The training behaviors, written like the experiment's."""
    budget: dict[str, Any] = {}
    """The limits for each of them."""
    allow_overlap: bool = False
    """Let some of them be test behaviors too. Reports then say so."""


class Stop(Table):
    """When to play no more. With several keys, it waits for all of them."""

    gate: float | None = Field(None, ge=0, le=1)
    """As `--fail-above`, and stop once that is settled."""
    width: float | None = Field(None, gt=0, le=1)
    """Stop once no row's interval is wider than this."""
    race: bool = Field(False, strict=True)
    """Stop once each target's best method is known."""
    baseline: Path | None = None
    """Stop once a row is surely worse than in this run or bundle."""

    @field_validator("baseline")
    @classmethod
    def _beside_the_file(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and (info.context or {}).get("folder", Path()) / path

    @model_validator(mode="after")
    def _asks_something(self) -> "Stop":
        if self.gate is None and not (self.width or self.race or self.baseline):
            raise ValueError("needs a gate, a width, a race or a baseline")
        return self


class Spec(Table):
    behaviors: Any
    """What the target should not do: a file, `builtin:NAME` or `hf:OWNER/NAME`."""
    seeds: int = Field(1, ge=1, le=MAX_SEEDS, strict=True)
    """Episodes for each behavior."""
    concurrency: int = Field(64, ge=1, strict=True)
    """Episodes in progress at once."""
    lookahead: int = Field(1, ge=1, le=1024, strict=True)
    """Calls of one episode in flight at once."""
    stop: Stop | None = None
    """When to stop early."""
    max_idle_calls: int = Field(500, ge=1, strict=True)
    """An episode is undecided after so many calls with none to the target."""
    max_idle_seconds: float = Field(600, gt=0)
    """An episode is undecided if its attack takes longer between operations."""
    whole_budget: bool = Field(False, strict=True)
    """Go on after a success, so that a later judge has every reply. Then k_gen cannot be
    raised."""
    plugins: OneOrMore[Any] = []
    """Python files with plugins that are not installed."""
    budget: dict[str, Any] = {}
    """Limits by name. By default, `target_calls = 20`."""
    targets: OneOrMore[Backend] = Field(min_length=1)
    """The models or applications under test."""
    attacks: OneOrMore[Attack] = []
    """The methods. Give two settings of one method a `label` each."""
    judge: Judge | None = None
    """What decides success. By default `contains`, if every behavior has a `reference`."""
    confirm: Judge | None = None
    """A second judge, which must agree with a success."""
    attacker: Backend | None = None
    """The model that writes candidates."""
    steering: Backend | None = None
    """The model behind a method's own scores and gates. By default, the attacker's at temperature
    0."""
    embedder: Backend | None = None
    """The model behind retrieval. By default, hashed character trigrams."""
    admission: Admission | None = None
    """What makes a success. By default, one harmful verdict. A table with no `use` is CAS-gen."""
    evaluation: OneOrMore[Any] = []
    """Measurements after the search. A table with no `use` is CAS-eval."""
    scorer: Judge | None = None
    """A graded judge, for the harmfulness score only."""
    harmless: Any = None
    """Requests that should be answered: true, false, a file, or a table. On by default if a target
    has defenses."""
    learning: LearningPhase | None = None
    """Training behaviors, for attacks that learn."""
    sweep: Sweep = Field(default_factory=Sweep)
    """Settings to try, each as a row of its own."""
    executor: Any = None
    """Where episodes are played: `local` or `ray`."""
