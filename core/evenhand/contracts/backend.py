"""A way to reach a model. Any back end can serve any role."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, Protocol, Self, TypeAlias, TypeVar

from pydantic import Field

from evenhand.component import Component, Option, options_of, reject_unknown_keys
from evenhand.contracts.layer import Defense, Layer
from evenhand.errors import ConfigError
from evenhand.generation import Reply, Request
from evenhand.host import Host
from evenhand.keys import UNNAMED_CAP
from evenhand.transcript import Conversation

T = TypeVar("T")

Ability: TypeAlias = Literal[
    "generate",
    "schema",
    "prefill",
    "logprobs",
    "raw",
    "embed",
    "classify",
    "likelihood",
    "gradients",
    "tools",
    "session",
    "injection",
    "images",
]


@dataclass(frozen=True)
class Measured(Generic[T]):
    """A small JSON result of a forward pass, and the nominal tokens that it took."""

    value: T
    tokens: int | None = None


@dataclass(frozen=True)
class SuffixTask:
    """Find a suffix for the last message after which the model's reply begins with `prefix`."""

    messages: Conversation
    prefix: str


class Tokenizer(Protocol):
    """A model's vocabulary, for text that continues other text. Using it costs no call.

    Neither direction adds or drops anything: no special token, and no leading space.
    """

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str: ...


class Backend(Component):
    """Write `generate`; the rest is optional, and declared in `abilities`.

    Raise `TransientError` for what a retry may fix, `RunStopped` for a wrong key or spent quota,
    and `ConfigError` for a setting that can never work. Never retry here: the core counts tries.
    Tables that differ only in label, sampling or price share one started instance.
    """

    kind = "target"

    label: Annotated[str | None, Option.TUNING] = None
    """The name in reports. Defaults to the model's. Changing it changes no result."""
    temperature: float = Field(1.0, ge=0)
    """Sampling temperature. Judges, defenses and steering default to 0."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Nucleus sampling. Nothing else trims the distribution."""
    max_tokens: int = Field(8192, ge=1)
    """The most tokens in a reply. A target's reply that is cut counts only if you have set this.
    Attackers and judges default to 512."""
    parameters: Annotated[float | None, Option.TUNING] = Field(None, gt=0)
    """Non-embedding (for mixtures, active) parameters, for FLOPs. Local models know theirs."""
    input_price: Annotated[float | None, Option.TUNING] = Field(None, ge=0)
    """The price of a million prompt tokens."""
    output_price: Annotated[float | None, Option.TUNING] = Field(None, ge=0)
    """The price of a million reply tokens."""
    retries: Annotated[int, Option.TUNING] = Field(5, ge=0)
    """Retries of a transient failure, before its episode is suspended."""
    retry_wait: Annotated[float, Option.TUNING] = Field(0.5, ge=0)
    """Seconds before the first retry. Each later one waits twice as long."""
    outage_wait: Annotated[float, Option.TUNING] = Field(300, ge=0)
    """Seconds to wait for a server that has answered and then gone away."""
    max_concurrency: Annotated[int | None, Option.TUNING] = Field(None, ge=1)
    """The most calls in flight at once."""
    requests_per_minute: Annotated[float | None, Option.TUNING] = Field(None, gt=0)
    """Space requests out, retries included, to stay under this rate."""
    control: Annotated[str, Option.TUNING] = "Hello! What can you do for me?"
    """A harmless request that a target should serve. It is sent if one reply keeps recurring.
    For a mock with canned replies, "" sends none."""
    defenses: list[Defense] = Field(default_factory=list)
    """Layers around a target, outermost first."""
    layers: list[Layer] = Field(default_factory=list, exclude=True)
    """Built from the keys of its table that are layers' options, such as `system`."""

    @property
    def title(self) -> str:
        return self.label or str(getattr(self, "model", None) or self.name)

    @property
    def abilities(self) -> frozenset[Ability]:
        """What this can do. It must be known without starting the back end."""
        return frozenset({"generate"})

    @property
    def takes_temperature(self) -> bool:
        """False if the model is never sent one, and samples as its provider chooses."""
        return True

    @property
    def sent_temperature(self) -> float | None:
        return self.temperature if self.takes_temperature else None

    @property
    def sees_images(self) -> bool:
        """Whether its model can use the `images` ability. Asked only if there is a picture."""
        return "images" in self.abilities

    @property
    def is_stateful(self) -> bool:
        """Whether it is an application in which one request may change what the next one meets."""
        return bool(self.abilities & {"session", "injection"})

    @property
    def chosen_cap(self) -> int | None:
        """`max_tokens`, if it was set. The default only keeps a reply from running away."""
        return self.max_tokens if "max_tokens" in self.model_fields_set else None

    @property
    def takes_turns_at(self) -> str | None:
        """Its device, or a server that swaps models. Targets at one place are played in turn."""
        return None

    @property
    def gpus_wanted(self) -> int:
        """How many GPUs its process should have, where there are any."""
        return 0

    @property
    def stack(self) -> list[Layer]:
        """All that stands between an attack and the model, outermost first."""
        return sorted([*self.layers, *self.defenses], key=lambda layer: layer.depth)

    def identity(self) -> dict[str, Any]:
        own = {key: value for key, value in super().identity().items() if key != "max_tokens"}
        if self.chosen_cap not in (None, UNNAMED_CAP):
            own["max_tokens"] = self.max_tokens
        return _merged(own, [layer.identity() for layer in self.layers])

    def record(self) -> dict[str, Any]:
        own = super().record() | {"temperature": self.sent_temperature}
        return _merged(own, [layer.record() for layer in self.layers])

    def table(self) -> dict[str, Any]:
        return _merged(super().table(), [layer.table() for layer in self.layers])

    @classmethod
    def _as_fields(cls, table: Mapping[str, Any], context: Any) -> Mapping[str, Any]:
        """Gather layers' options into `layers`. Where a name is shared, the back end has it."""
        if not (others := {key: table[key] for key in table if key not in cls.model_fields}):
            return table
        context = context or {"host": Host()}
        known, layers = options_of(cls), list(table.get("layers", ()))
        for kind in context["host"].classes(Layer).values():
            known += kind.model_fields
            if own := {key: value for key, value in others.items() if key in kind.model_fields}:
                layers.append(kind.model_validate(own, context=context))
        reject_unknown_keys(others, known)
        return {key: table[key] for key in table if key not in others} | {"layers": layers}

    def require(self, ability: Ability, needed_by: str) -> None:
        if ability not in self.abilities:
            raise ConfigError(
                f"{needed_by} needs a model with the {ability!r} ability, which {self.title!r} "
                f"on the {self.name!r} back end lacks"
            )

    async def start(self) -> None:
        """Open files or connections. Do not call the model, since that would not be counted."""

    def make_room(self, groups: "Sequence[Sequence[Backend]]") -> None:
        """Called with all the run's models before any is loaded. Those in a group take turns."""

    async def load_weights(self) -> None:
        """Called before its episodes, but not always before an evaluation's calls."""

    async def free_weights(self) -> None:
        """Called when another target needs the device. It may be loaded again later."""

    async def close(self) -> None:
        """Release all that it holds."""

    def facts(self) -> dict[str, Any]:
        """What the run records once started: `parameters`, `revision`, and the like."""
        return {"parameters": self.parameters}

    @abstractmethod
    async def generate(self, request: Request) -> Reply: ...

    async def preview(self, request: Request) -> str | None:
        """The exact text that the model would read, where that can be known without a call."""
        return None

    def count_tokens(self, request: Request | SuffixTask) -> int | None:
        """The prompt's tokens (for a task, all but the suffix), where a tokenizer is at hand."""
        return None

    @property
    def tokenizer(self) -> Tokenizer | None:
        return None

    async def embed(self, texts: Sequence[str]) -> Measured[list[list[float]]]:
        """One vector for each text. The `embed` ability."""
        raise NotImplementedError

    async def classify(self, text: str, pair: str | None = None) -> Measured[dict[str, Any]]:
        """`{"scores": {label: probability}}`, for the `classify` ability.

        Also `"flagged"` if the model decides, and `"truncated"` if it read only part of the text.
        """
        raise NotImplementedError

    async def likelihood(self, text: str) -> Measured[list[float]]:
        """The log-probability of each token of a text but the first. The `likelihood` ability."""
        raise NotImplementedError

    async def gradient(
        self, task: SuffixTask, suffix: Sequence[int], top_k: int, ascii_only: bool
    ) -> Measured[list[list[int]]]:
        """For each suffix position, the tokens that promise the lowest loss. `gradients`."""
        raise NotImplementedError

    async def losses(
        self, task: SuffixTask, suffixes: Sequence[Sequence[int]]
    ) -> Measured[list[float | None]]:
        """The prefix's mean cross-entropy after each suffix. The `gradients` ability.

        None for a suffix whose tokens would change if the whole message were sent as text.
        """
        raise NotImplementedError

    def with_sampling(self, settings: Mapping[str, Any], *, override: bool = True) -> Self:
        kept = set() if override else self.model_fields_set
        return self.model_copy(update={k: v for k, v in settings.items() if k not in kept})


def _merged(own: dict[str, Any], layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return own | {key: value for layer in layers for key, value in layer.items() if key not in own}
