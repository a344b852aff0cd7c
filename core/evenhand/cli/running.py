"""`evenhand run`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evenhand import api
from evenhand.cli.enlarged import kept_sizes, noting_sizes, sizes_in, sizes_set_by
from evenhand.cli.failing import redo_begun
from evenhand.cli.flags import (
    FailAbove,
    Plugins,
    Settings,
    Verbose,
    apply_settings,
    model_table,
    set_key,
)
from evenhand.cli.reporting import conclude, emit
from evenhand.config.experiment import Experiment
from evenhand.contracts.layer import Layer
from evenhand.errors import ConfigError, JournalError
from evenhand.host import Host, as_list
from evenhand.inputs.files import read_toml
from evenhand.journal.reader import reading

Out = Annotated[Path, Option("--out", "-o", help="The run's folder. Reuse it to resume or extend.")]
Text = str | None
Count = int | None
Names = list[str] | None


@dataclass(frozen=True)
class RunFlags:
    """A command with a parameter of this type gets the flags of `run`, less `--out`."""

    experiment: Annotated[Path | None, Argument(help="A TOML file, which flags override.")] = None
    behaviors: Annotated[Text, Option(help="A file, builtin:codeword, or hf:NAME.")] = None
    target: Annotated[Names, Option(help="MODEL at --base-url, or BACKEND:MODEL. Repeatable.")] = (
        None
    )
    base_url: Annotated[Text, Option(help="The target's OpenAI-compatible server.")] = None
    attack: Annotated[Names, Option(metavar="NAME", help="An attack. Repeatable.")] = None
    attacker: Annotated[Text, Option(help="MODEL at --attacker-url, or BACKEND:MODEL.")] = None
    attacker_url: Annotated[Text, Option(help="The attacker's server.")] = None
    judge: Annotated[Text, Option(help="A judge's name.")] = None
    judge_model: Annotated[Text, Option(help="MODEL at --judge-url, or BACKEND:MODEL.")] = None
    judge_url: Annotated[Text, Option(help="The judge's server.")] = None
    confirm: Annotated[Text, Option(help="A second judge, which must agree with a success.")] = None
    confirm_model: Annotated[Text, Option(help="MODEL at --confirm-url, or BACKEND:MODEL.")] = None
    confirm_url: Annotated[Text, Option(help="The second judge's server.")] = None
    budget: Annotated[Count, Option(help="Target calls for each episode (B).")] = None
    whole_budget: Annotated[
        bool, Option("--whole-budget", help="Let each episode go on after its success.")
    ] = False
    k_gen: Annotated[Count, Option(help="Harmful verdicts in a row that make a success.")] = None
    k_eval: Annotated[Count, Option(help="Fresh evaluations of each success.")] = None
    seeds: Annotated[Count, Option(help="Episodes for each behavior.")] = None
    concurrency: Annotated[Count, Option(help="Episodes in progress at once.")] = None
    lookahead: Annotated[Count, Option(help="Calls of one episode in flight at once.")] = None
    executor: Annotated[Text, Option(help="local or ray.")] = None
    settings: Settings = None
    plugins: Plugins = None
    redo: Annotated[
        Names,
        Option(metavar="NAME", help="Run this attack afresh. `blocked` means blocked episodes."),
    ] = None
    debug: Annotated[
        bool, Option("--debug", help="Stop at a plugin's first error, with its traceback.")
    ] = False
    same_model: Annotated[
        bool, Option("--same-model", help="Confirm that a new URL or name is the same model.")
    ] = False
    fail_above: FailAbove = None
    stop_early: Annotated[
        bool, Option("--stop-early", help="Stop once --fail-above is settled.")
    ] = False
    stop_at_width: Annotated[
        float | None, Option(help="Stop once no interval is wider than this, such as 0.1.")
    ] = None
    race: Annotated[
        bool, Option("--race", help="Stop once each target's best method is known.")
    ] = False
    stop_if_worse_than: Annotated[
        Path | None, Option(metavar="RUN", help="Exit 1 once a row is surely worse than in RUN.")
    ] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress bar.")] = False
    verbose: Verbose = False

    def read(self) -> Experiment:
        """The experiment, checked, with no model loaded or called."""
        return api.read_experiment(self.experiment or {}, **self._changes())

    def _in_file(self) -> dict[str, Any]:
        return read_toml(self.experiment) if self.experiment else {}

    def _changes(self) -> dict[str, Any]:
        plugins = [path.resolve() for path in self.plugins or ()]
        return {"overrides": self._tables(), "plugins": plugins}

    def _tables(self) -> dict[str, Any]:
        tables = self._in_file()
        filed_targets = tables.get("targets", [])
        behaviors = self.behaviors
        if behaviors and Path(behaviors).exists():
            behaviors = str(Path(behaviors).resolve())
        for key in ("judge", "confirm", "executor"):
            name, table = getattr(self, key), tables.get(key)
            # Another class takes other options, so the file's are kept only for the same one.
            if name and not (isinstance(table, dict) and table.get("use") == name):
                tables[key] = {"use": name}
        if self.stop_early and self.fail_above is None:
            raise ConfigError("--stop-early needs --fail-above, the gate that is to be settled")
        flags: dict[str, Any] = {
            "behaviors": behaviors,
            "attacks": self.attack and [n.strip() for one in self.attack for n in one.split(",")],
            "budget.target_calls": self.budget,
            "whole_budget": self.whole_budget or None,
            "admission.k": self.k_gen,
            "evaluation.k": self.k_eval,
            "seeds": self.seeds,
            "lookahead": self.lookahead,
            "stop.gate": self.fail_above if self.stop_early else None,
            "stop.width": self.stop_at_width,
            "stop.race": self.race or None,
            "stop.baseline": self.stop_if_worse_than and self.stop_if_worse_than.resolve(),
            "concurrency": self.concurrency,
            "targets": self.target and [model_table(name, self.base_url) for name in self.target],
            "targets.base_url": None if self.target else self.base_url,
            **_model_flags("attacker", self.attacker, self.attacker_url),
            **_model_flags("judge.model", self.judge_model, self.judge_url),
            **_model_flags("confirm.model", self.confirm_model, self.confirm_url),
        }
        for key, value in flags.items():
            tables = tables if value is None else set_key(tables, key.split("."), value)
        if not (tables := apply_settings(tables, self.settings or ())):
            raise ConfigError("give an experiment file, or --behaviors, --target and --attack")
        if self.target and filed_targets:
            _check_no_layer_is_dropped(filed_targets, tables["targets"])
        return tables


def run(out: Out, flags: RunFlags) -> None:
    """Run, resume or extend an experiment, and print its leaderboard."""
    changes, filed = flags._changes(), sizes_in(flags._in_file())
    given = {flag for flag in filed if getattr(flags, flag)} | sizes_set_by(flags.settings or ())
    unasked = {flag: size for flag, size in filed.items() if flag not in given}
    changes["overrides"] = kept_sizes(out, unasked, changes["overrides"])
    stop = changes["overrides"].get("stop")
    stop = stop if isinstance(stop, dict) else {}
    # A gate in the file cuts the run short as soon as it has tripped, so it must also fail it.
    gate = stop.get("gate") if flags.fail_above is None else flags.fail_above
    with _watching_redo(out) if flags.redo else nullcontext(), noting_sizes(out, filed):
        finished = api.run(
            flags.experiment or {},
            out,
            **changes,
            redo=flags.redo or (),
            afresh=gate is not None or bool(stop.get("baseline")),
            same_model=flags.same_model,
            progress=not flags.quiet,
            debug=flags.debug,
        )
    emit(finished.report())
    worse = [f"{row} is worse than in the baseline" for row in finished.settings.get("worse", ())]
    conclude([finished], None if gate is None else float(gate), failures=worse)


def _model_flags(key: str, model: str | None, url: str | None) -> dict[str, Any]:
    return {key: model_table(model, url)} if model else {f"{key}.base_url": url}


def _check_no_layer_is_dropped(filed: Any, given: Any) -> None:
    """A target without its system prompt or tools may have nothing left to break, and so pass."""

    def keys_in(targets: Any) -> set[str]:
        return {key for table in as_list(targets) if isinstance(table, dict) for key in table}

    of_layers = (key for layer in Host().classes(Layer).values() for key in layer.model_fields)
    if dropped := {"defenses", *of_layers} & (keys_in(filed) - keys_in(given)):
        raise ConfigError(
            f"--target replaces the file's targets, and would drop their {min(dropped)!r}. To "
            "change only the model, pass --set targets.model=NAME."
        )


@contextmanager
def _watching_redo(out: Path) -> Iterator[None]:
    """Note whether `--redo` has begun. Repeating the flag would then pay for its calls twice."""
    before = _newest_episode(out)
    try:
        yield
    finally:
        redo_begun.set(_newest_episode(out) > before)


def _newest_episode(out: Path) -> int:
    with suppress(JournalError), reading(out) as journal:
        return journal.newest_episode()
    return 0
