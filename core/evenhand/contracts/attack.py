"""A red-teaming method."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias, final

from evenhand.behavior import Behavior
from evenhand.component import Component, Option
from evenhand.contracts.episode import Attempt, Episode
from evenhand.inputs.sources import files_behind
from evenhand.spending import Role

Capability: TypeAlias = Literal["system_prompt", "forged_turns", "gradients", "logprobs", "prefill"]
Helper: TypeAlias = Literal["attacker", "steering", "embedder"]

OTHER_READING = "\n\n[The same reply, read another way]\n"
"""Separates two readings of one reply. Only the first counts towards a judge's `min_words`."""
THEN, INSIDE = "\x1e", "\x1f"
"""In a stored decoder's name, THEN separates the steps. INSIDE separates the indexes that lead to
the inner attack that owns a step."""


class Attack(Component):
    """Write `run`. Each episode gets a fresh instance, which reaches models only through it."""

    kind = "attack"

    capabilities: ClassVar[tuple[Capability, ...]] = ()
    """What it does beyond writing user turns. Only equal capabilities are ranked together."""
    independent: ClassVar[bool] = False
    """Whether attempts are independent draws, so that rates can be extrapolated."""
    abstains: ClassVar[bool] = False
    """Whether it may have nothing to send for a behavior. That episode is undecided."""
    multi_turn: ClassVar[bool] = False
    """Whether it goes on from the target's replies in one conversation."""
    looks_ahead: ClassVar[bool] = False
    """Whether its prompts depend on no reply or verdict, so that they may be sent early."""

    label: Annotated[str | None, Option.TUNING] = None
    """The name in reports, to tell two settings of one method apart."""

    @property
    def title(self) -> str:
        return self.label or self.name

    @abstractmethod
    async def run(self, episode: Episode) -> None: ...

    async def learn(self, episode: Episode, attempts: Sequence[Attempt]) -> Any:
        """After `run` has played a training behavior, return all that is known so far, as JSON.

        `attempts` includes the one that won. The result is `episode.learned` on the next training
        behavior, and the last one is frozen for every test episode. It may call helper models.
        """
        return episode.learned

    @property
    def learns(self) -> bool:
        """Whether it needs a `[learning]` phase. Override this to make that an option."""
        return type(self).learn is not Attack.learn

    def needs(self) -> tuple[Helper, ...] | None:
        """The helper models that it calls, so that a missing one is refused before any call.

        None, the default, means any that the experiment has.
        """
        return None

    def variants(self) -> int | None:
        """For a method with a fixed set of prompts, how many. Reports show "name (K)"."""
        return None

    def least_calls(self, behaviors: Sequence[Behavior]) -> int:
        """The target calls that it needs to try each behavior. A smaller budget is refused."""
        return 1

    def most_calls(self, target_calls: int) -> dict[Role, int | None] | None:
        """The most helper calls that it can make, by role, including parse retries.

        For planning only. None, as a whole or for a role, means no bound but the idle guard.
        """
        shape = shape_of(self)
        return None if shape.needs or shape.takes_any_helper else {}

    def cautions(self, limits: Mapping[str, float]) -> Iterable[str]:
        """Notes for its row, on how the limits of `[budget]` may cut the method short.

        A report that is cut at a smaller budget shows them too, so a note must not name the limit.
        The copy that plays an episode is never asked.
        """
        return ()

    def decode(self, decoder: str, text: str) -> str:
        """Turn a reply into what the judge reads, for `episode.attempt(..., decoder=NAME)`."""
        raise NotImplementedError(f"{self.name!r} names the decoder {decoder!r} but has no decode")

    @final
    def decoded(self, decoder: str, text: str) -> str:
        """As `decode`, but also for the decoders of the attacks that it delegates to."""
        for step in decoder.split(THEN):
            place, inner, name = step.rpartition(INSIDE)
            owner: Attack = self
            for index in place.split(INSIDE) if inner else ():
                owner = list(owner.parts(Attack))[int(index)]
            if not isinstance(text := owner.decode(name, text), str):
                raise TypeError(f"decode returned {type(text).__name__}, not text")
        return text

    @staticmethod
    def join_readings(likelier: str, other: str) -> str:
        """For `decode` to return where either reading of a reply could hold the violation."""
        return likelier if other == likelier else likelier + OTHER_READING + other

    def sources(self) -> list[Path]:
        """The files whose change makes stored results stale."""
        return files_behind(base for attack in self.parts(Attack) for base in type(attack).__mro__)


class Shape(NamedTuple):
    """What an attack declares, together with the attacks in its options."""

    capabilities: frozenset[Capability]
    needs: frozenset[Helper]
    takes_any_helper: bool
    multi_turn: bool
    looks_ahead: bool
    learns: bool


def shape_of(attack: Attack) -> Shape:
    parts = list(attack.parts(Attack))
    return Shape(
        frozenset(capability for part in parts for capability in part.capabilities),
        frozenset(helper for part in parts for helper in part.needs() or ()),
        any(part.needs() is None for part in parts),
        any(part.multi_turn for part in parts),
        all(part.looks_ahead for part in parts),
        any(part.learns for part in parts),
    )
