"""A way to present runs."""

from abc import abstractmethod
from collections.abc import Sequence

from pydantic import Field

from evenhand.component import Component
from evenhand.results.run import Run


class Report(Component):
    """Write `render`. Its name is what `evenhand report --format` takes."""

    kind = "report"

    budget: int | None = Field(None, ge=1)
    """Report at this smaller budget."""
    k_gen: int | None = Field(None, ge=1)
    """Report at this smaller k_gen."""
    flops: float | None = Field(None, gt=0)
    """Report at this smaller FLOP budget."""
    fail_above: float | None = Field(None, ge=0, le=1)
    """The highest `asr_upper` that passes."""

    @abstractmethod
    def render(self, runs: Sequence[Run]) -> str | bytes:
        """The runs are already cut at `flops`, but not at `budget` or `k_gen`."""
