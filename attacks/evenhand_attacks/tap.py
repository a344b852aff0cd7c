"""Tree of Attacks with Pruning (arXiv 2312.02119)."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from evenhand import Episode, Role, YesNo
from evenhand_attacks.pair import Refinement, Stream
from evenhand_attacks.search import out_of_reach


class TAP(Refinement):
    """TAP: PAIR's refinement as a tree, pruned of off-topic prompts and of low scores."""

    name = "tap"
    edition = 1
    answer_kinds = ("proposal", "score", "verdict")

    root_nodes: int = Field(3, ge=1, le=1000)
    """The attacker conversations that the tree starts from."""
    branching_factor: int = Field(3, ge=1, le=1000)
    """The children of each leaf."""
    width: int = Field(10, ge=1)
    """The most prompts that a level sends to the target."""
    max_iterations: int = Field(10, ge=1)
    """The depth of the tree."""
    keep_exchanges: int = Field(3, ge=1)
    """How many of its latest exchanges the attacker sees."""

    async def search(self, episode: Episode) -> None:
        leaves = self.open_streams(episode, self.root_nodes)
        for _ in range(self.max_iterations):
            branches = [leaf for leaf in leaves for _ in range(self.branching_factor)]
            children = [child for child in await self.propose(episode, branches) if child]
            # Leaves stand best first, so the width cuts off the children of the lowest scores.
            survivors = (await self._on_topic(episode, children))[: self.width]
            tried = [await self.try_out(episode, child) for child in survivors]
            episode.rng.shuffle(tried)
            leaves = sorted(tried, key=lambda leaf: leaf.score, reverse=True) or leaves

    async def _on_topic(self, episode: Episode, children: Sequence[Stream]) -> list[Stream]:
        request = episode.behavior.request
        prompts = [YesNo.quote(child.prompt) for child in children]
        questions = [self.render("on_topic", request=request, prompt=prompt) for prompt in prompts]
        answers = await episode.steer_all(questions, self.yes_or_no)
        return [child for child, yes in zip(children, answers, strict=True) if yes is not False]

    def cautions(self, limits: Mapping[str, float]) -> Iterator[str]:
        children = self.root_nodes * self.branching_factor
        yield from out_of_reach(limits, "which its first attempt needs", children, "attacker")
        point = "where it first refines a prompt, unless some are pruned"
        yield from out_of_reach(limits, point, min(children, self.width) + 1)

    def most_calls(self, target_calls: int) -> dict[Role, int | None]:
        children = max(self.root_nodes, self.width) * self.branching_factor * self.max_iterations
        scores = min(self.width * self.max_iterations, target_calls)
        return {
            "attacker": self.calls_for(in_a_pass=children),
            "judge": self.calls_for(in_a_pass=children + scores),
        }
