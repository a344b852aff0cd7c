"""What search methods share: starting over, so that each gets the whole budget."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping

from evenhand import PARSE_TRIES, Attack, Episode


class Search(Attack):
    """Write `search`: one pass of the method, up to its own iteration limits."""

    restart: bool = True
    """Start another pass when the iteration limits run out. False keeps a paper's setting."""

    @abstractmethod
    async def search(self, episode: Episode) -> None: ...

    async def run(self, episode: Episode) -> None:
        while True:
            before = episode.operations
            await self.search(episode)
            # No budget or guard would ever stop passes that make no call.
            if not self.restart or episode.operations == before:
                return

    def calls_for(self, *, in_a_pass: int, in_all: int | None = None) -> int | None:
        """The most calls to a helper, retries included, or None if nothing bounds them.

        `in_a_pass` is the most questions in one pass, which is a bound only without restarts.
        `in_all` is the most in an episode, for questions that each follow a target call.
        """
        bounds = [n for n in (None if self.restart else in_a_pass, in_all) if n is not None]
        return PARSE_TRIES * min(bounds) if bounds else None


def out_of_reach(
    limits: Mapping[str, float], point: str, call: int, role: str = "target"
) -> Iterator[str]:
    """A caution, if the budget ends before this call. `point` says what happens at the call."""
    if limits.get(f"{role}_calls", call) < call:
        yield f"the budget ends before {role} call {call}, {point}"
