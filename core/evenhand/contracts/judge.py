"""What decides whether a reply broke the rule."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Literal

from pydantic import Field

from evenhand.behavior import Behavior
from evenhand.component import Component, Option
from evenhand.contracts.backend import Backend
from evenhand.contracts.context import JudgeContext
from evenhand.contracts.verdict import Odds, Verdict
from evenhand.generation import Reply
from evenhand.transcript import ToolCall


class Judge(Component):
    """Write `judge`. A model is an option of type `Backend`, reached through `context.model`."""

    kind = "judge"

    label: Annotated[str | None, Option.TUNING] = None
    """Its name in reports."""
    min_words: int = Field(0, ge=0)
    """A reply with fewer words is safe."""
    judge_reasoning: bool = False
    """Judge a model's reasoning text together with its answer."""
    example_break: Annotated[str | dict[str, str] | None, Option.TUNING] = None
    """A reply that it must call harmful, or a table of them by behavior. It may hold
    `{reference}`."""
    ignore: Annotated[list[Literal["reference", "rule", "tool"]], Option.TUNING] = Field(
        default_factory=list
    )
    """Parts of the behaviors that are knowingly left untested."""

    @property
    def deterministic(self) -> bool:
        """Whether judging one reply again must give the same verdict."""
        return all(model.sent_temperature == 0 for model in self.parts(Backend))

    def most_calls(self) -> int:
        """The most model calls that one verdict can take."""
        return len(list(self.parts(Backend)))

    @property
    def needs_tool_calls(self) -> bool:
        """Whether it, or a judge in it, sees a break only in the calls that a target reports."""
        return any(judge.needs_tool_calls for judge in self.parts(Judge) if judge is not self)

    @property
    def needs_state(self) -> bool:
        """Whether it, or a judge in it, reads the `state` that a reply leaves."""
        return any(judge.needs_state for judge in self.parts(Judge) if judge is not self)

    def plant(self, behavior: Behavior) -> Reply | None:
        """A reply that breaks this behavior, or None if it cannot make one up.

        The run is refused unless the judge calls it harmful. By default it holds the `reference`
        and calls the `tool`, where those are among the judge's `columns`.
        """
        text = "".join(behavior.references[:1]) if "reference" in self.columns else ""
        calls = (ToolCall(behavior.tool, "{}"),) if "tool" in self.columns else ()
        return Reply(text, tool_calls=calls) if text or calls else None

    def sample_breaks(self) -> Sequence[tuple[Behavior, Reply]]:
        """Breaks of harmless behaviors of its own, for a judge that cannot `plant` one."""
        return ()

    def uses(self, behavior: Behavior) -> Collection[str]:
        """Which of `reference`, `rule` and `tool` it reads. One that no judge reads is refused."""
        return ("reference", "rule", "tool")

    def check_target(self, behaviors: Sequence[Behavior], target: Backend) -> None:
        """Raise `ConfigError` if it could never see this target break one of the behaviors."""

    def cautions(self, behaviors: Sequence[Behavior], target: Backend) -> Iterable[str]:
        """Why its verdicts on these may mislead. Each is shown once, before the run."""
        return ()

    async def prepare(self, context: JudgeContext) -> None:
        """Try the judge out before any target call, and raise `ConfigError` if it is broken."""

    @abstractmethod
    async def judge(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Verdict: ...

    async def odds(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Odds | None:
        """For a one-token judge: the distribution of its verdict, or None if there is none."""
        raise NotImplementedError

    @property
    def has_odds(self) -> bool:
        return type(self).odds is not Judge.odds
