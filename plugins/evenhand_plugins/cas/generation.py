"""CAS-gen (arXiv 2605.14418): consistency as the rule of the search."""

from pydantic import Field

from evenhand import Admission, Candidate, Repeat


class CasGen(Admission):
    """Admit a candidate after k harmful verdicts in a row, the first included."""

    name = "cas-gen"
    default_for = "admission"

    k: int = Field(5, ge=1, le=1000)
    """k_gen."""
    repeat: Repeat = "response"
    """`response` judges a fresh reply, charged to the budget; `verdict` judges the same again."""

    async def admit(self, candidate: Candidate) -> bool:
        for _ in range(self.k - 1):
            if not (await candidate.repeat(self.repeat)).harmful:
                return False
        return True

    def streak(self) -> tuple[int, Repeat]:
        return self.k, self.repeat
