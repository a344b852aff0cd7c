"""An experiment once it has been checked and laid out in rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.spec import Stop
from evenhand.contracts.admission import Admission, FirstVerdict
from evenhand.contracts.attack import Attack, Helper
from evenhand.contracts.backend import Backend
from evenhand.contracts.budget import Budget
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.judge import Judge
from evenhand.inputs.sources import source_of
from evenhand.keys import UNNAMED_CAP, Identity, digest
from evenhand.spending import CEILINGS, Role
from evenhand.transcript import Image

HELPER_ROLES: dict[Helper, Role] = {
    "attacker": "attacker",
    "steering": "judge",
    "embedder": "embedder",
}
_PER_ROLE = {
    "label",
    keys.SAMPLE,
    "temperature",
    "top_p",
    "max_tokens",
    "input_price",
    "output_price",
    "control",
}


class Job(NamedTuple):
    """One episode's search, or one evaluation. The numbers index the experiment's lists."""

    episode: int
    plan: int
    behavior: int | None
    """None for an evaluation of a whole target."""
    seed: int
    evaluation: int | None = None
    """None for the search."""
    judge_check: bool = False
    """Only try out the judges that such a job needs. Played once, before every other job."""
    training: bool = False
    """Whether `behavior` is one of the learning phase's."""
    learned: str | None = None
    """What the attack has learned so far, as JSON."""
    depth: int | None = None
    """Pause the search after so many target calls. A later job goes on with it."""
    control: str | None = None
    """Only send the row's target a control, because it keeps giving a reply of this gist."""


@dataclass(frozen=True)
class Limits:
    budgets: tuple[Budget, ...] = ()
    run_budgets: tuple[Budget, ...] = ()
    shared_roles: tuple[Role, ...] = ()
    idle_calls: int | None = None
    idle_seconds: float | None = None
    whole_budget: bool = False
    """Whether an episode goes on after its success."""
    lookahead: int = 1
    """The most target calls that one episode may have in flight."""

    @property
    def target_calls(self) -> int | None:
        return next((int(b.limit) for b in self.budgets if b.name == "target_calls"), None)

    @property
    def ceilings(self) -> dict[str, float]:
        return {budget.name: budget.limit for budget in self.budgets if budget.name in CEILINGS}


@dataclass(frozen=True)
class RowPlan:
    """One row of the leaderboard: a target, an attack and a swept setting.

    One with no attack holds the evaluations of its target as a whole.
    """

    target: Backend
    attack: Attack | None
    judge: Judge
    helpers: Mapping[Helper, Backend]
    sweep: Mapping[str, float]
    players: Mapping[str, Identity]
    """All that decides which calls its episodes make, less the judge and the default cap."""
    stops: str
    """A hash of the limits on its episodes."""
    confirm: Judge | None = None
    """Asked about each reply that `judge` finds harmful. A success needs both."""
    confirm_key: str = ""
    """Tells the rulings of this confirming judge from those of others."""
    seed_key: str = ""
    """What its sampling seeds derive from. It leaves the judge out, so judges see equal replies."""
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The swept options of its attack, and its swept attacker."""
    training: "RowPlan | None" = None
    """The row in which its attack learns first."""
    kin: tuple[str, ...] = ()
    """The stored rows that differ from it only in their judge. It takes over their calls."""
    identities: Mapping[str, str] = field(default_factory=dict)
    """For each of its `parts`, a hash of what decides its results. No label is in it."""
    attacker_key: str = ""
    """The `model_key` of the experiment's attacker, which its attack may also steer on."""

    @property
    def title(self) -> str:
        """Its attack's title, with the swept options: `bon [sigma=0.2]`."""
        title = self.attack.title if self.attack else ""
        settings = (f"{k.removeprefix(f'{title}.')}={value}" for k, value in self.varied.items())
        return f"{title} [{', '.join(settings)}]" if self.varied else title

    @cached_property
    def key(self) -> str:
        default_cap = self.target.max_tokens != UNNAMED_CAP and not self.target.chosen_cap
        cap = self.target.max_tokens if default_cap else None
        return keys.row_key(self.players, self.judge.identity(), cap)

    @property
    def target_key(self) -> str:
        return self.identities["target"]

    @property
    def relies_on_reported_calls(self) -> bool:
        """Whether its judge looks for tool calls that only the application itself can report."""
        offers_tools = any(layer.tool_names() for layer in self.target.stack)
        return self.judge.needs_tool_calls and not offers_tools

    @cached_property
    def limits(self) -> str:
        """A hash of all that decides where its episodes end."""
        if not (self.attack and self.stops):
            return self.stops
        # Giving a model's size or prices later replays its episodes, which fills in their costs.
        rates = [(m.parameters, m.input_price, m.output_price) for _, m in self.models()]
        return keys.limits_key(self.stops, rates, self.confirm_key)

    def is_attacker(self, model: Backend) -> bool:
        return model_key(model) == self.attacker_key

    def steering_on_attacker(self) -> list[Backend]:
        """The models by which its attack steers that are the attacker's."""
        own = [*self.attack.parts(Backend)] if self.attack else []
        models = filter(None, [self.helpers.get("steering"), *own])
        return list(filter(self.is_attacker, models))

    def parts(self) -> dict[str, Component]:
        named: dict[str, Component | None] = {"target": self.target, "attack": self.attack}
        named |= {"judge": self.judge, **{str(n): model for n, model in self.helpers.items()}}
        return {name: part for name, part in (named | {"confirm": self.confirm}).items() if part}

    def components(self) -> list[Component]:
        return list(self.parts().values())

    def judges(self) -> list[Judge]:
        """All that have a say in a success."""
        return [j for whole in (self.judge, self.confirm) if whole for j in whole.parts(Judge)]

    def models(self) -> Iterator[tuple[Role, Backend]]:
        yield "target", self.target
        for layer in self.target.stack:
            yield from ((layer.role, model) for model in layer.parts(Backend))
        for helper, model in self.helpers.items():
            yield HELPER_ROLES[helper], model
        for owner in filter(None, (self.judge, self.attack)):
            yield from (("judge", model) for model in owner.parts(Backend))
        if self.confirm:
            yield from (("confirm", model) for model in self.confirm.parts(Backend))


@dataclass(frozen=True)
class Training:
    """The phase in which attacks learn, before any test episode."""

    behaviors: tuple[Behavior, ...]
    limits: Limits
    overlap: tuple[str, ...]
    """The ids of the test behaviors that are among them."""


@dataclass(frozen=True)
class Experiment:
    behaviors: tuple[Behavior, ...]
    behavior_keys: tuple[str, ...]
    seeds: int
    plans: tuple[RowPlan, ...]
    limits: Limits
    admission: Admission
    evaluations: tuple[Evaluation, ...]
    evaluation_keys: tuple[str, ...]
    executor: Component
    concurrency: int
    source: str = ""
    """Where the behaviors came from."""
    tables: Mapping[str, Any] = field(default_factory=dict)
    """The tables that build it again, less its behaviors and secrets."""
    inputs: tuple[str, ...] = ()
    """The files that it was made from, which no report may replace."""
    training: Training | None = None
    stop: Stop | None = None
    tried_out: frozenset[str] = frozenset()
    """Hashes of the judges that need no try-out."""
    afresh: bool = False
    """Whether it rests on no stored try-out of a judge."""
    breadth_first: bool = True
    """Whether a gate that stops early may pause episodes."""
    command: int = 0
    """The number of the command that plays it, in the run's journal."""

    def components(self) -> list[Component]:
        in_plans = {id(part): part for plan in self.plans for part in plan.components()}
        budgets = [*self.limits.budgets, *self.limits.run_budgets]
        return [*in_plans.values(), *budgets, self.admission, *self.evaluations]

    def models(self, *, searching: bool = True) -> Iterator[tuple[Role, Backend]]:
        for plan in self.plans if searching else ():
            yield from plan.models()
        for evaluation in self.evaluations:
            yield from (("evaluation", model) for model in evaluation.parts(Backend))

    def images(self) -> set[Image]:
        behaviors = (*self.behaviors, *(self.training.behaviors if self.training else ()))
        return {behavior.image for behavior in behaviors if behavior.image}

    def behavior(self, job: Job) -> Behavior:
        behaviors = self.training.behaviors if job.training and self.training else self.behaviors
        return behaviors[job.behavior or 0]

    def behavior_key(self, job: Job) -> str:
        if job.behavior is None:
            return ""
        in_training = job.training and keys.behavior_key(self.behavior(job))
        return in_training or self.behavior_keys[job.behavior]

    def setting(self, job: Job) -> tuple[RowPlan, Limits, Admission]:
        """The row, limits and admission rule under which a job is played."""
        plan = self.plans[job.plan]
        if job.training and plan.training and self.training:
            return plan.training, self.training.limits, FirstVerdict()
        return plan, self.limits, self.admission

    def whereabouts(self, job: Job) -> dict[str, Any]:
        """The fields that place an event in the log."""
        plan = self.plans[job.plan]
        fields: dict[str, Any] = {"episode": job.episode, "target": plan.target.title}
        if plan.attack and job.behavior is not None:
            fields |= {"attack": plan.title, "behavior": self.behavior(job).id, "seed": job.seed}
        return fields


def model_key(model: Backend) -> str:
    """Names the weights behind a table, whatever role and sampling it is used with."""
    return digest(whatever_the_role(model, type(model).identity))


def whatever_the_role(model: Backend, view: Callable[[Any], Mapping[str, Any]]) -> dict[str, Any]:
    """A back end's options, less those in which two roles may differ and still share it."""
    options = view(model.model_copy(update={"layers": [], "defenses": []}))
    return {key: value for key, value in options.items() if key not in _PER_ROLE}


def judged_key(component: Component) -> str:
    """The key of an evaluation or a confirming judge. An edit to a judge's source moves it."""
    return keys.judged_key(component.identity(), map(source_of, component.parts(Judge)))
