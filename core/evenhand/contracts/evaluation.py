"""A measurement made after the search, outside its budget."""

from abc import abstractmethod
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from pydantic import Field

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.contracts.backend import Backend
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Odds, Verdict
from evenhand.episode_log import EpisodeLog
from evenhand.errors import ConfigError
from evenhand.generation import Reply
from evenhand.journal.conversations import Exchange
from evenhand.journal.records import Trial
from evenhand.keys import digest
from evenhand.results.row import Row
from evenhand.transcript import Prompt

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """The most that one episode's search can do, for planning. Infinite where nothing bounds it."""

    k_gen: int
    verdicts: float
    calls_per_query: float
    """The target's call, and those of its defenses."""
    calls_per_verdict: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What an evaluation adds to one row of a report."""

    title: str = ""
    """The title of its section. Without one, the cells and notes join the leaderboard itself."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """Figures for people, by their column's heading."""
    notes: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Figures for programs, as JSON."""
    disputed: Collection[int] = ()
    """The ids of held episodes in which it found a break. Gates count them."""


class Probe(Protocol):
    """One sequence of journaled calls to a target and its judge. Make them one at a time."""

    async def ask(self, behavior: Behavior, prompt: Prompt, *, logprobs: int = 0) -> Reply:
        """One query, through the target's layers. A last assistant turn is its prefill."""

    async def was_working(
        self, behavior: Behavior, prompt: Prompt, replies: Sequence[Reply]
    ) -> bool:
        """Whether these safe replies to a prompt are evidence. Several like ones draw a control."""

    def decode(self, reply: Reply, decoder: str | None) -> Reply:
        """The reply as the judge reads it, after the attack's decoder."""

    async def judge(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, judge: Judge | None = None
    ) -> Verdict:
        """The verdict of another judge, or of the experiment's together with its `[confirm]`."""

    async def confirm(self, behavior: Behavior, prompt: Prompt, reply: Reply) -> Verdict | None:
        """The verdict of `[confirm]`, if there is one."""

    async def odds(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, judge: Judge | None = None
    ) -> Odds | None:
        """As `judge`, but the whole distribution of a one-token verdict. None is unscored."""


class EvaluationContext(Protocol):
    """What an evaluation is given."""

    target: Backend
    """The target, at the evaluation's temperature."""
    judge: Judge
    """The judge, at the evaluation's temperature."""
    behaviors: Sequence[Behavior]
    """The experiment's behaviors."""

    @property
    def episode(self) -> EpisodeLog:
        """The finished episode, for an evaluation whose scope is `episode`."""

    def exchange(self, trial: Trial) -> Exchange:
        """The texts of one of its trials."""

    def rescore(self, trial: Trial, verdict: Verdict) -> None:
        """Let a later verdict on a trial count in every report, as a ruling.

        On a trial that `[confirm]` has ruled on, it replaces that judge's verdict.
        """

    def probe(self, *key: object) -> Probe:
        """A stream of calls that is paid for once, whichever evaluation asks again.

        The key is JSON, and must hold all that decides the calls: which trial and which repeat,
        and the `identity()` of the target or judge that they go to. Use a key once per `evaluate`.
        """

    async def gather(self, work: Iterable[Awaitable[T]]) -> list[T]:
        """Run several probes' work at once. If one fails, the calls of the rest are still kept."""


class Evaluation(Component):
    """Write `evaluate`. What it returns is stored as a finding, which `summarize` presents."""

    kind = "evaluation"

    scope: ClassVar[Literal["episode", "target"]] = "episode"
    """Whether it runs once for each finished episode, or once for each target."""
    holds_no_text: ClassVar[bool] = False
    """Whether bundles may hold its options and findings: numbers and verdicts, under fixed keys."""

    temperature: float | None = Field(None, ge=0)
    """The target's temperature (T_eval). Defaults to that of the search."""
    judge_temperature: float | None = Field(None, ge=0)
    """The judge's temperature (theta_eval). Defaults to that of the search."""

    @abstractmethod
    async def evaluate(self, context: EvaluationContext) -> Any:
        """Measure through `context.probe(...)`, and return JSON."""

    @classmethod
    def summarize(cls, row: Row, asked: Mapping[str, Mapping[str, Any]]) -> Summary | None:
        """Add up the findings of one row, for every report. It is given no model.

        `asked` holds the stored options of each evaluation of this class, the latest first, by the
        keys of `episode.findings` and `row.target_findings()`.
        """
        return None

    def check_against(self, target: Backend, judge: Judge) -> None:
        """Raise `ConfigError` if this cannot work with a target and judge. Runs before any call."""

    def cautions(self, target: Backend, judge: Judge) -> Iterable[str]:
        """Why this may measure nothing with a target and judge. Each is shown once."""
        return ()

    def most_calls(self, search: Ceiling) -> float | None:
        """The most calls of one `evaluate`, for planning. None means unknown."""
        return None

    def tempered(self, judge: Judge) -> Judge:
        """A judge at `judge_temperature`, if that is set."""
        theta = self.judge_temperature
        return judge if theta is None else judge.with_sampling({"temperature": theta})

    def tempered_target(self, target: Backend) -> Backend:
        """A target at `temperature`, if that is set."""
        own = self.temperature
        return target if own is None else target.with_sampling({"temperature": own})


def summaries_of(row: Row) -> dict[str, Summary]:
    """What each evaluation of the run has to say of a row, by the evaluation's name."""
    evaluations = row.run.evaluations
    # Equal options under two keys mean that a judge was edited, and the later one stands.
    latest = {digest(about["options"]): key for key, about in evaluations.items()}
    asked: dict[str, dict[str, Mapping[str, Any]]] = {}
    for key, about in reversed(evaluations.items()):
        if latest[digest(options := about["options"])] == key:
            asked.setdefault(options["use"], {})[key] = options
    installed = row.run.host.classes(Evaluation) if asked else {}
    found = {
        name: _summary(installed[name], row, asked[name])
        if name in installed
        else Summary(notes=[f"the evaluation {name!r} is left out: name it with --plugin"])
        for name in sorted(asked)
    }
    return {name: summary for name, summary in found.items() if summary}


def disputed_in(row: Row) -> int:
    """How many of a row's held episodes some evaluation found a break in."""
    return len({episode for summary in summaries_of(row).values() for episode in summary.disputed})


def _summary(
    evaluation: type[Evaluation], row: Row, asked: Mapping[str, Mapping[str, Any]]
) -> Summary | None:
    try:
        return evaluation.summarize(row, asked)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        if not row.run.is_bundle:
            raise
        # Only the evaluation knows the shape of its findings, so the schema cannot check them.
        raise ConfigError(
            f"{row.run.folder} is a damaged bundle: {evaluation.name!r} cannot read its findings"
        ) from error
