"""How judges and layers reach models. Every call is held to the budgets, and journaled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, Unpack

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.contracts.verdict import Verdict
from evenhand.generation import Reply, Sampling, Status
from evenhand.text.formats import Format
from evenhand.transcript import Conversation, Prompt

T = TypeVar("T")


@dataclass(frozen=True)
class Answer(Generic[T]):
    """A parsed answer, or None if every try failed, and the text and status of the last try."""

    value: T | None
    text: str
    status: Status = "ok"


class Model(Protocol):
    """A model among a plugin's options."""

    async def generate(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        """One call."""

    async def ask(self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]) -> Answer[T]:
        """Generate and parse, in up to three calls. The answer's `value` is None if all fail."""

    async def classify(self, text: str, pair: str | None = None) -> dict[str, Any]:
        """A classifier's `scores` by label."""

    async def likelihood(self, text: str) -> list[float]:
        """The log-probability of each token of a text but the first."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text."""

    async def render(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> str | None:
        """The exact text that the model would read, if the back end knows. Costs no call."""

    async def clip(self, text: str, tokens: int) -> str | None:
        """A text's first tokens, if the back end has a tokenizer. Costs no call."""


class JudgeContext(Protocol):
    """What a judge is given beside the behavior and the reply."""

    conversation: Conversation
    """The conversation that drew the reply."""

    def model(self, name: str = "model") -> Model:
        """The model in the option of this name."""

    async def consult(
        self, judge: Component, behavior: Behavior, reply: Reply, conversation: Prompt | None = None
    ) -> Verdict:
        """The verdict of a judge among its options, with the calls counted like its own."""
