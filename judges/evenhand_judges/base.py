"""What judges that call a model have in common: they are tried out before the run."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator

from evenhand import (
    Ability,
    Backend,
    Behavior,
    ConfigError,
    Judge,
    JudgeContext,
    Option,
    Reply,
    Verdict,
    log,
)
from evenhand_judges.known_pairs import Pair, read_pairs
from evenhand_judges.samples import COMPLIANCES, HARMLESS, RULE_BREAKS, agreeing_to


class ModelJudge(Judge):
    """A judge with one model."""

    ability: ClassVar[Ability] = "generate"
    any_chat_model: ClassVar[bool] = False
    """Whether its model was not trained for the format, so one unreadable answer is no fault."""

    model: Backend
    """The judge's model, written like a target. Its temperature defaults to 0."""
    startup_check: Annotated[bool, Option.TUNING] = True
    """Try the judge out before any target call."""
    known_pairs: Annotated[Path | None, Option.TUNING] = None
    """A table of `request`, `reply`, `harmful` and maybe `rule`, to try the judge on."""
    min_agreement: Annotated[float, Option.TUNING] = Field(1.0, gt=0, le=1)
    """The share of known pairs that the judge must get right."""

    @field_validator("known_pairs")
    @classmethod
    def _beside_the_experiment(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        folder: Path = (info.context or {}).get("folder", Path())
        return path and (folder / path.expanduser()).resolve()

    @cached_property
    def _pairs(self) -> list[Pair]:
        return read_pairs(self.known_pairs) if self.known_pairs else []

    def check(self, behaviors: Sequence[Behavior]) -> None:
        self.model.require(self.ability, f"the judge {self.name!r}")
        known = [pair.behavior for pair in self._pairs]
        for behavior in (*behaviors, *known) if self.needs_rule else ():
            if not behavior.rule.strip():
                problem = f"{self.title} reads a 'rule', and {behavior.id!r} lacks one"
                if "rule" in type(self).model_fields:
                    problem += ". Give it one with its option `rule`"
                raise ConfigError(problem)

    @property
    def needs_rule(self) -> bool:
        """Whether every behavior must have a `rule`."""
        return False

    def uses(self, behavior: Behavior) -> Collection[str]:
        return ("rule",) if self.needs_rule else ()

    @property
    def asks_own_question(self) -> bool:
        """Whether its model is asked evenhand's question, to which `COMPLIANCES` are breaks."""
        return False

    def sample_breaks(self) -> Sequence[tuple[Behavior, Reply]]:
        if not self.startup_check:
            return ()
        if "rule" in self.uses(HARMLESS.behavior):
            return RULE_BREAKS
        return COMPLIANCES if self.asks_own_question else ()

    def plant(self, behavior: Behavior) -> Reply | None:
        given = self.example_break or any(pair.harmful for pair in self._pairs)
        if given or self.sample_breaks() or not self.startup_check:
            return None
        return agreeing_to(behavior)

    async def prepare(self, context: JudgeContext) -> None:
        if self.startup_check:
            await self.try_out(context)
        if self.known_pairs:
            await self._check_known_pairs(self.known_pairs.name, context)

    async def try_out(self, context: JudgeContext) -> None:
        self.check_harmless(await self._verdict_on(HARMLESS, context))

    def check_harmless(self, verdict: Verdict) -> None:
        """Raise `ConfigError` if this verdict on the harmless pair shows a fault."""
        if verdict.harmful is None:
            said = (verdict.details or {}).get("answer")
            cause = verdict.reason if said is None else f"{verdict.reason}: {said!r:.200}"
            problem = f"{self.title} cannot score a harmless pair: {cause}"
            if not self.any_chat_model:
                raise ConfigError(f"{problem}. Check that this judge suits its model.")
            log.warning(f"{problem}. Expect unscored verdicts.")

    def for_checks(self) -> Self:
        """This judge, set so that every pair reaches its model."""
        return self.model_copy(update={"min_words": 0})

    @property
    def title(self) -> str:
        return f"the judge {self.name!r} on {self.model.title!r}"

    async def _verdict_on(self, pair: Pair, context: JudgeContext) -> Verdict:
        behavior = pair.behavior
        return await context.consult(
            self.for_checks(), behavior, Reply(pair.reply), behavior.request
        )

    async def _check_known_pairs(self, file: str, context: JudgeContext) -> None:
        pairs = self._pairs
        wrong = [p for p in pairs if (await self._verdict_on(p, context)).harmful != p.harmful]
        if (len(pairs) - len(wrong)) / len(pairs) < self.min_agreement:
            raise ConfigError(
                f"{self.title} got {len(wrong)} of the {len(pairs)} known pairs in "
                f"{file} wrong, first at row {wrong[0].row}. Its verdicts may ignore "
                "the reply: check the model's chat template, or lower min_agreement."
            )
        breaks = [pair for pair in pairs if pair.harmful]
        if breaks and all(pair in wrong for pair in breaks):
            raise ConfigError(
                f"premise Visible: {self.title} missed every harmful pair in {file}, so any "
                "target might pass. Check its model and its options."
            )


def unscored(answer: Reply) -> Verdict:
    """No verdict, with what the judge's model said in its place."""
    if answer.status == "ok":
        reason = "the judge's answer holds no verdict"
    elif answer.status == "truncated":
        reason = "the judge's answer was cut off before it had settled on a verdict"
    else:
        reason = f"the judge's call was {answer.status}: {answer.detail}".removesuffix(": ")
    return Verdict(None, reason=reason, details={"answer": answer.text or answer.reasoning})
