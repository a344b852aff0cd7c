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
    """Report at this many target calls, not the run's own budget."""
    k_gen: int | None = Field(None, ge=1)
    """Report at this admission threshold, not the run's own."""
    flops: float | None = Field(None, gt=0)
    """Report at this many FLOPs for each episode. The runs come already cut there."""
    fail_above: float | None = Field(None, ge=0, le=1)
    """The gate on `asr_upper`, for formats that show passes and failures."""

    @abstractmethod
    def render(self, runs: Sequence[Run]) -> str | bytes: ...
