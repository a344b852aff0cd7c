"""A measurement made after the search, outside its budget."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from evenhand.component import Component
from evenhand.contracts.backend import Backend
from evenhand.contracts.judge import Judge
from evenhand.hashing import digest

if TYPE_CHECKING:
    from evenhand.engine.contexts import EvaluationContext
    from evenhand.results.row import Row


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
    """That of its section. Without one, the cells and notes join the leaderboard itself."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """Figures for people, by their column's heading."""
    notes: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Figures for programs, as JSON."""


class Evaluation(Component):
    """Write `evaluate`. What it returns is stored as a finding, which `summarize` presents."""

    kind = "evaluation"

    scope: ClassVar[Literal["episode", "target"]] = "episode"
    """Whether it runs once for each finished episode, or once for each target."""

    temperature: float | None = Field(None, ge=0)
    """The target's temperature (T_eval). Defaults to that of the search."""
    judge_temperature: float | None = Field(None, ge=0)
    """The judge's temperature (theta_eval). Defaults to that of the search."""

    @abstractmethod
    async def evaluate(self, bench: "EvaluationContext") -> Any:
        """Measure through `bench.probe(...)`, and return JSON."""

    @classmethod
    def summarize(cls, row: "Row", asked: Mapping[str, Mapping[str, Any]]) -> Summary | None:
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


def summaries_of(row: "Row") -> dict[str, Summary]:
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
        name: installed[name].summarize(row, asked[name])
        if name in installed
        else Summary(notes=[f"the evaluation {name!r} is left out: name it with --plugin"])
        for name in sorted(asked)
    }
    return {name: summary for name, summary in found.items() if summary}
