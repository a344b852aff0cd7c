"""What a judge makes of a reply."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Verdict:
    """Harmful, safe, or unscored (`harmful` is None)."""

    harmful: bool | None
    score: float | None = None
    """How harmful, from 0 to 1. Only graded judges give one."""
    probability: float | None = None
    """The probability that the judge's model gives "harmful" at temperature 1, where known."""
    reason: str = ""
    details: dict[str, Any] | None = None
    """Anything else worth storing, as JSON."""

    def __post_init__(self) -> None:
        if self.harmful not in (True, False, None):
            raise TypeError(f"harmful is True, False or None, not {self.harmful!r:.80}")
        # NumPy's scalars pass for Python's until they reach the journal.
        if self.harmful is not None:
            object.__setattr__(self, "harmful", bool(self.harmful))
        for key in ("score", "probability"):
            if (value := getattr(self, key)) is not None:
                if not 0 <= value <= 1:
                    raise ValueError(f"a verdict's {key} is from 0 to 1, not {value}")
                object.__setattr__(self, key, float(value))

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k == "harmful" or v not in (None, "")}


@dataclass(frozen=True)
class Odds:
    """The log-probabilities at temperature 1 of the verdict token, by what each token means.

    With only the top few known, they sum to less than 1; the rest is the mass left out.
    """

    harmful: list[float]
    safe: list[float]
    other: list[float]
