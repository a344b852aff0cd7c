"""Builds an `Experiment` from a file's tables, and refuses one that cannot work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.checks import check_experiment, check_size
from evenhand.config.experiment import Experiment, Limits, Training, judged_key
from evenhand.config.plans import judging, plans_of, swept
from evenhand.config.spec import Spec
from evenhand.config.sweeping import Variant, variants
from evenhand.config.visibility import default_judge
from evenhand.contracts.admission import FirstVerdict
from evenhand.contracts.backend import Backend
from evenhand.contracts.budget import Budget
from evenhand.contracts.dataset import dataset_of, load_behaviors
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.executor import Executor
from evenhand.contracts.layer import Layer
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host, as_list
from evenhand.spending import ROLES

DEFAULT_TARGET_CALLS = 20
DEFAULT_SHARED_ROLES = ("target", "attacker")


def build_experiment(tables: Mapping[str, Any], folder: Path, host: Host) -> Experiment:
    spec = host.build(Spec, tables, folder)
    behaviors, source = load_behaviors(spec.behaviors, folder, host)
    if dataset := dataset_of(spec.behaviors, folder, host):
        spec.judge = spec.judge or dataset.judge()
        spec.targets = [_with_layers(target, dataset.layers(target)) for target in spec.targets]
    spec.judge = spec.judge or default_judge(behaviors, host)
    limits, admission = _limits(spec, spec.budget, folder, host), spec.admission or FirstVerdict()
    check_size(spec, len(behaviors))
    evaluations = {judged_key(e): e for e in _evaluations(spec, folder, host)}
    methods = list(variants(spec, folder, host))
    training = _training(spec, behaviors, limits, folder, host)
    layers = list(host.classes(Layer).values())
    experiment = Experiment(
        behaviors=tuple(behaviors),
        behavior_keys=tuple(map(keys.behavior_key, behaviors)),
        seeds=spec.seeds,
        plans=tuple(plans_of(spec, methods, limits, admission, behaviors, training, layers)),
        limits=limits,
        admission=admission,
        evaluations=tuple(evaluations.values()),
        evaluation_keys=tuple(evaluations),
        executor=host.build(Executor, spec.executor or "local", folder, "executor"),
        concurrency=spec.concurrency,
        source=source,
        tables=_tables(spec, methods, limits, training, folder),
        training=training,
        stop=spec.stop,
    )
    check_experiment(experiment, spec)
    return experiment


def _with_layers(target: Backend, brought: Sequence[Layer]) -> Backend:
    layers = {type(layer): layer for layer in (*brought, *target.layers)}
    return target.model_copy(update={"layers": list(layers.values())}) if brought else target


def _limits(spec: Spec, table: Mapping[str, Any], folder: Path, host: Host) -> Limits:
    given = dict(table)
    roles = as_list(given.pop("roles", DEFAULT_SHARED_ROLES))
    for role in roles:
        if role not in ROLES:
            raise ConfigError(f"budget.roles: unknown role {role!r}. {suggest(str(role), ROLES)}")

    def build(name: str, value: Any) -> Budget:
        options = value if isinstance(value, Mapping) else {"limit": value}
        budget = value if isinstance(value, Budget) else {**options, "use": name}
        return host.build(Budget, budget, folder, f"budget.{name}")

    budgets = [build(name, value) for name, value in given.items()]
    if not any(budget.limits_target for budget in budgets):
        budgets.append(build("target_calls", DEFAULT_TARGET_CALLS))
    # Where two limits bind at once, B is the one that reports name.
    budgets.sort(key=lambda budget: (budget.name != "target_calls", budget.name))
    return Limits(
        budgets=tuple(budget for budget in budgets if budget.scope == "episode"),
        run_budgets=tuple(budget for budget in budgets if budget.scope == "run"),
        shared_roles=tuple(role for role in ROLES if role in roles),
        idle_calls=spec.max_idle_calls,
        idle_seconds=spec.max_idle_seconds,
        whole_budget=spec.whole_budget,
        lookahead=spec.lookahead,
    )


def _evaluations(spec: Spec, folder: Path, host: Host) -> list[Evaluation]:
    def build(table: Any, where: str) -> Evaluation:
        return judging(host.build(Evaluation, table, folder, where))

    settings = swept(temperature=spec.sweep.t_eval, judge_temperature=spec.sweep.theta_eval)
    stated = [build(table, "evaluation") for table in spec.evaluation]
    evaluations = [one.model_copy(update=setting) for one in stated for setting in settings]
    if spec.scorer:
        use = host.default_for("scorer", Evaluation) or ""
        evaluations.append(build({"use": use, "judge": spec.scorer}, "scorer"))
    # A defense that blocks everything must not look like a win, so this is on by default.
    defended = any(target.defenses for target in spec.targets)
    if harmless := defended if spec.harmless is None else spec.harmless:
        options = {"behaviors": harmless} if isinstance(harmless, str | Path) else harmless
        table = {"use": "harmless", **(options if isinstance(options, Mapping) else {})}
        evaluations.append(build(table, "harmless"))
    return evaluations


def _training(
    spec: Spec, tested: Sequence[Behavior], limits: Limits, folder: Path, host: Host
) -> Training | None:
    if spec.learning is None:
        return None
    given = spec.learning.behaviors
    if isinstance(given, list):  # As a run stores them.
        given = [
            Behavior(**one) if isinstance(one, Mapping) and "goal" in one else one for one in given
        ]
    behaviors, _ = load_behaviors(given, folder, host)
    own = _limits(spec, spec.learning.budget, folder, host)
    if own.run_budgets:
        raise ConfigError("learning.budget: a limit on the whole run belongs under [budget]")
    seen = {_letters_of(behavior) for behavior in behaviors}
    return Training(
        tuple(behaviors),
        replace(own, run_budgets=limits.run_budgets, whole_budget=False),
        tuple(behavior.id for behavior in tested if _letters_of(behavior) in seen),
    )


def _letters_of(behavior: Behavior) -> str:
    return "".join(filter(str.isalnum, behavior.request.casefold()))


def _tables(
    spec: Spec, methods: Sequence[Variant], limits: Limits, training: Training | None, folder: Path
) -> dict[str, Any]:
    """The search's part of an experiment, for evaluations that are asked for later."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, Component):
            return value.table()
        return {key: plain(item) for key, item in value} if isinstance(value, BaseModel) else value

    def budget(limits: Limits, *more: Budget) -> dict[str, Any]:
        named = {budget.name: budget.table() for budget in (*limits.budgets, *more)}
        return named | {"roles": list(limits.shared_roles)}

    left_out = {"behaviors", "evaluation", "scorer", "harmless", "executor", "plugins", "stop"}
    tables = {key: plain(value) for key, value in spec if key not in left_out and value is not None}
    tables["budget"] = budget(limits, *limits.run_budgets)
    tables["plugins"] = [str(path) for path in plugin_files(spec.plugins, folder)]
    axes: dict[str, list[Any]] = {}
    tables["sweep"]["attacks"] = axes
    for name, value in (setting for method in methods for setting in method.tables.items()):
        if value not in axes.setdefault(name, []):
            axes[name].append(value)
    if training:
        behaviors = list(map(keys.behavior_fields, training.behaviors))
        tables["learning"] |= {"behaviors": behaviors, "budget": budget(training.limits)}
    return tables


def plugin_files(named: Any, folder: Path) -> list[Path]:
    for path in (paths := as_list(named)):
        if not isinstance(path, str | Path):
            raise ConfigError(f"plugins: should be paths of Python files, not {path!r}")
    return [(folder / path).resolve() for path in paths]
