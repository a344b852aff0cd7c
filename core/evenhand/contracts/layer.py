"""What stands between an attack and a model."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from random import Random
from typing import Any, ClassVar, NamedTuple, Protocol, Unpack

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.contracts.context import JudgeContext
from evenhand.generation import Reply, Sampling
from evenhand.spending import Role
from evenhand.transcript import Conversation, Prompt


class LayerContext(JudgeContext, Protocol):
    """As `JudgeContext`, with the way to the next layer and, behind it, the model."""

    behavior: Behavior
    """The behavior under test."""
    shared: dict[str, Any]
    """A dictionary that the layers of one query share."""
    replies: Sequence[Reply]
    """All that the model itself has answered in this query."""

    @property
    def abilities(self) -> frozenset[str]:
        """The abilities of the target's back end."""

    @property
    def layers(self) -> Sequence["Layer"]:
        """All of the target's layers, outermost first."""

    @property
    def seed(self) -> int:
        """Which of the behavior's episodes this is, from 0. All attacks and repeats share it."""

    @property
    def rng(self) -> Random:
        """The only randomness that replays."""

    async def forward(self, conversation: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        """The next layer's reply. `sampling` sets fields of the model's `Request`."""

    async def once(
        self, about: Mapping[str, Any], text: str, act: Callable[[], Awaitable[Any]]
    ) -> Any:
        """Do something and journal its JSON result, so that replay does not do it again."""

    def turn(self, name: str, at_once: int = 1) -> AbstractAsyncContextManager[None]:
        """A lock for the whole run, which `at_once` queries may hold at a time."""

    def count(self, **events: int) -> None:
        """Add to the episode's `spent.events`, for a column to show."""


class Placement(NamedTuple):
    """Where a layer is to work."""

    target: str
    abilities: frozenset[str]
    layers: Sequence["Layer"]
    attack: str
    capabilities: frozenset[str]
    multi_turn: bool
    behaviors: Sequence[Behavior]


class Layer(Component):
    """Write `respond`. Its options are keys of a target's own table.

    A query's first generation is its target call. Any other call is counted under `role`.
    """

    kind = "layer"

    depth: ClassVar[int] = 0
    """Layers with a lower depth are nearer the attack. Defenses are at 0."""
    role: ClassVar[Role] = "defense"
    """The role under which its own calls are counted."""
    reads: ClassVar[tuple[str, ...]] = ()
    """The parts of a behavior that it uses. If it names any, every target has this layer."""
    needs: ClassVar[tuple[type["Layer"], ...]] = ()
    """Other layers, which a target that has this one is given too."""
    passive: ClassVar[bool] = False
    """Whether it only rewrites the request and forwards it once, so calls may be sent early."""

    @abstractmethod
    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        """Answer through `context.forward`, or return `Reply(status="blocked")`."""

    def check_placement(self, placement: Placement) -> None:
        """Raise `ConfigError` if it cannot work with a target and attack. Runs before any call."""

    def most_calls(self) -> tuple[int, int] | None:
        """For one query: the most times that it forwards, and the most calls of its own."""
        return (1, 0) if self.passive else None

    def tool_names(self) -> Sequence[str]:
        """The tools that it offers to the model."""
        return ()

    def identity(self) -> dict[str, Any]:
        own = super().identity()
        switched_on = self.kind == "layer" and self.model_fields_set and not self.reads
        # Setting an option to its default still adds the layer, and so makes another target.
        return own | {f"layer {self.name}": True} if switched_on and len(own) == 1 else own


class Defense(Layer):
    """A layer that a target lists under `[[targets.defenses]]`."""

    kind = "defense"
