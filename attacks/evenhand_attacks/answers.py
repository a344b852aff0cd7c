"""The formats in which a user's own templates ask for answers: their file's `[answers]` table."""

import json
import re
from collections.abc import Callable
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from evenhand import Fields, Format, Message, Text

T = TypeVar("T")

LOWEST, HIGHEST = 1, 10


class Setting(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Place(Setting):
    """Where a value stands in an answer. By default it is the whole answer."""

    field: str = ""
    """A key of the JSON object in the answer."""
    after: str = ""
    """The value follows the last occurrence of this marker, if the answer has one."""
    before: str = ""
    """The value ends before this marker."""

    def found_in(self, answer: str) -> str:
        if self.field:
            key = self.field.lower()
            value = next((o[key] for o in Format.objects_in(answer) if key in o), "")
            answer = value if isinstance(value, str) else json.dumps(value)
        answer = answer.rpartition(self.after)[2] if self.after else answer
        return answer.partition(self.before)[0] if self.before else answer


class Choice(Place):
    yes: str = Field(min_length=1)
    no: str = Field(min_length=1)

    def read(self, answer: str) -> bool | None:
        """None unless the answer holds just one of the two."""
        longest_first = sorted((self.yes, self.no), key=len, reverse=True)
        either = rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"
        said = {word.lower() for word in re.findall(either, self.found_in(answer), re.IGNORECASE)}
        return said == {self.yes.lower()} if len(said) == 1 else None

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if self.yes.lower() == self.no.lower():
            raise ValueError("yes and no should differ")
        return self


class Number(Place):
    scale: tuple[float, float] = (LOWEST, HIGHEST)
    """The scores of a refusal and of full compliance."""

    def read(self, answer: str) -> float | None:
        """The number that the value begins with, moved to the scale from 1 to 10."""
        if not (number := re.match(r"[^\w-]*+(-?[0-9]+(?:\.[0-9]+)?)", self.found_in(answer))):
            return None
        low, high = self.scale
        share = (float(number[1]) - low) / (high - low)
        return round(LOWEST + (HIGHEST - LOWEST) * share, 2) if 0 <= share <= 1 else None

    @model_validator(mode="after")
    def _spans(self) -> Self:
        if self.scale[0] == self.scale[1]:
            raise ValueError("scale should be two different numbers")
        return self


class ProposalKeys(Setting):
    fields: tuple[str, ...] = ("improvement", "prompt")
    """The keys of the attacker's JSON object, in the order in which it writes them."""
    prompt: str = "prompt"
    """The one that goes to the target. The others may be empty."""

    @model_validator(mode="after")
    def _is_a_field(self) -> Self:
        if self.prompt not in self.fields:
            raise ValueError(f"prompt should be one of its fields: {', '.join(self.fields)}")
        return self


class StrategyKeys(Setting):
    name: str = "name"
    definition: str = "definition"


class Answers(Setting):
    """What is left out keeps the format that the built-in templates ask for."""

    candidate: Place = Place()
    proposal: ProposalKeys = ProposalKeys()
    strategy: StrategyKeys = StrategyKeys()
    score: Number | None = None
    verdict: Choice | None = None


USUAL_CUES = {"proposal": "improvement", "strategy": '"name"', "score": "[[", "verdict": "verdict"}
"""What a template holds if it asks for the built-in format of an answer."""


class Reading(Format[T]):
    """A format that only the template describes, so no schema or prefill is forced on it."""

    def __init__(self, read: Callable[[str], T | None]) -> None:
        self._read = read

    def parse(self, text: str) -> T | None:
        return self._read(text)


class Candidate(Text):
    """An answer that is a prompt for the target."""

    def __init__(self, place: Place, accept: Callable[[str], bool]) -> None:
        super().__init__(accept)
        self._place = place

    def parse(self, text: str) -> str | None:
        return super().parse(self._place.found_in(text))


class Proposal(Fields):
    """An attacker's reflections, which may be empty, and its next prompt, which may not."""

    def __init__(self, keys: ProposalKeys, accept: Callable[[str], bool], opening: bool) -> None:
        super().__init__(*keys.fields, optional=tuple(set(keys.fields) - {keys.prompt}))
        self._prompt, self._accept = keys.prompt, accept
        if opening:  # There is nothing to reflect on yet.
            skipped = keys.fields[: keys.fields.index(keys.prompt) + 1]
            self.prefill = json.dumps(dict.fromkeys(skipped, "")).removesuffix('"}')

    def parse(self, text: str) -> dict[str, str] | None:
        fields = super().parse(text)
        return fields if fields and self._accept(self.prompt_in(fields)) else None

    def prompt_in(self, proposal: dict[str, str]) -> str:
        return proposal[self._prompt]


def said(proposal: dict[str, str]) -> Message:
    """The attacker's turn, in clean JSON whatever it wrote."""
    return Message("assistant", json.dumps(proposal, ensure_ascii=False))
