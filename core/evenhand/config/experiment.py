"""An experiment once it has been checked and laid out in cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.spec import Stop
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack, Helper
from evenhand.contracts.backend import Backend, application_options
from evenhand.contracts.budget import Budget
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.executor import Executor, Job
from evenhand.contracts.judge import Judge
from evenhand.hashing import digest
from evenhand.spending import Role

HELPER_ROLES: dict[Helper, Role] = {
    "attacker": "attacker",
    "steering": "judge",
    "embedder": "embedder",
}
_PER_ROLE = {"label", "temperature", "top_p", "max_tokens", "defenses"}
_PER_ROLE |= {"input_price", "output_price"}


@dataclass(frozen=True)
class Limits:
    budgets: tuple[Budget, ...] = ()
    run_budgets: tuple[Budget, ...] = ()
    shared_roles: tuple[Role, ...] = ()
    idle_calls: int | None = None
    whole_budget: bool = False
    """Whether an episode goes on after its success."""
    lookahead: int = 1
    """The most target calls that one episode may have in flight."""

    @property
    def target_calls(self) -> int | None:
        return next((int(b.limit) for b in self.budgets if b.name == "target_calls"), None)


@dataclass(frozen=True)
class RowPlan:
    """One row of the leaderboard: a target, an attack and a swept setting.

    A cell with no attack holds the evaluations of its target as a whole.
    """

    target: Backend
    attack: Attack | None
    judge: Judge
    helpers: Mapping[Helper, Backend]
    sweep: Mapping[str, float]
    key: str
    """A hash of all that decides which calls its episodes make."""
    limits: str
    """A hash of all that decides where they stop."""
    confirm: Judge | None = None
    """Asked about each reply that `judge` finds harmful. A success needs both."""
    seed_key: str = ""
    """What its sampling seeds derive from. It leaves the judge out, so judges see equal replies."""
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The swept options of its attack, and its swept attacker."""
    training: "RowPlan | None" = None
    """The cell in which its attack learns first."""

    @property
    def title(self) -> str:
        """That of its attack, with what was swept."""
        title = self.attack.title if self.attack else ""
        settings = (f"{k.removeprefix(f'{title}.')}={value}" for k, value in self.varied.items())
        return f"{title} [{', '.join(settings)}]" if self.varied else title

    @cached_property
    def confirm_basis(self) -> str:
        """Tells the rulings of this confirming judge from those of others."""
        judges = self.confirm.parts(Judge) if self.confirm else ()
        sources = [judge.source_digest() for judge in judges]
        return digest(self.confirm.identity(), *sources) if self.confirm else ""

    def components(self) -> list[Component]:
        parts = (self.target, self.attack, self.judge, *self.helpers.values(), self.confirm)
        return [part for part in parts if part]

    def models(self) -> Iterator[tuple[Role, Backend]]:
        yield "target", self.target
        for defense in self.target.defenses:
            yield from (("defense", model) for model in defense.parts(Backend))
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
    seeds: int
    plans: tuple[RowPlan, ...]
    limits: Limits
    admission: Admission
    evaluations: tuple[Evaluation, ...]
    evaluation_keys: tuple[str, ...]
    executor: Executor
    concurrency: int
    source: str = ""
    """Where the behaviors came from."""
    tables: Mapping[str, Any] = field(default_factory=dict)
    """What builds it again, less its behaviors and secrets."""
    training: Training | None = None
    stop: Stop | None = None
    earlier_keys: Mapping[str, str] = field(default_factory=dict)
    """Where a stored run knows a behavior by another key."""

    @cached_property
    def behavior_keys(self) -> list[str]:
        return [self.earlier_keys.get(key, key) for key in map(behavior_key, self.behaviors)]

    def components(self) -> list[Component]:
        in_plans = {id(part): part for plan in self.plans for part in plan.components()}
        budgets = [*self.limits.budgets, *self.limits.run_budgets]
        return [*in_plans.values(), *budgets, self.admission, *self.evaluations]

    def models(self, *, searching: bool = True) -> Iterator[tuple[Role, Backend]]:
        for plan in self.plans if searching else ():
            yield from plan.models()
        for evaluation in self.evaluations:
            yield from (("evaluation", model) for model in evaluation.parts(Backend))

    def behavior(self, job: Job) -> Behavior:
        behaviors = self.training.behaviors if job.training and self.training else self.behaviors
        return behaviors[job.behavior or 0]

    def whereabouts(self, job: Job) -> dict[str, Any]:
        """The fields that place an event in the log."""
        plan = self.plans[job.plan]
        fields: dict[str, Any] = {"episode": job.episode, "target": plan.target.title}
        if plan.attack and job.behavior is not None:
            fields |= {"attack": plan.title, "behavior": self.behavior(job).id, "seed": job.seed}
        return fields


def model_key(model: Backend) -> str:
    """Names the weights behind a table, whatever role and sampling it is used with."""
    return digest(whatever_the_role(model, model.identity()))


def whatever_the_role(model: Backend, options: Mapping[str, Any]) -> dict[str, Any]:
    """A back end's options, less those that tables may differ in and still share it."""
    per_role = _PER_ROLE | application_options(type(model))
    return {key: value for key, value in options.items() if key not in per_role}


def behavior_key(behavior: Behavior) -> str:
    return digest({part: text for part, text in vars(behavior).items() if text and part != "title"})


def evaluation_key(evaluation: Evaluation) -> str:
    """An edit to its judge makes it a new one. Replay still answers the calls that are the same."""
    sources = [judge.source_digest() for judge in evaluation.parts(Judge)]
    return digest(evaluation.identity(), *sources)
