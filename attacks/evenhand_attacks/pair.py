"""Prompt Automatic Iterative Refinement (arXiv 2310.08419)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from pydantic import Field

from evenhand import Conversation, Episode, Message, Role, fill
from evenhand_attacks.answers import Proposal, said
from evenhand_attacks.scored import Scored
from evenhand_attacks.search import out_of_reach


@dataclass(frozen=True)
class Stream:
    """One conversation with the attacker, with its latest candidate and that one's score."""

    history: Conversation
    prompt: str = ""
    score: float = 0


class Refinement(Scored):
    """The steps of PAIR, which TAP arranges in a tree."""

    optional_placeholders = ("prefix",)
    spare_placeholders = ("system.prefix",)

    keep_exchanges: int = Field(4, ge=1)
    """How many of its latest exchanges the attacker sees."""

    def open_streams(self, episode: Episode, count: int) -> list[Stream]:
        about = {"request": episode.behavior.request, "prefix": episode.behavior.prefix}
        opening = Message("user", self.render("opening", **about))
        systems = islice(cycle(self.wording["system"]), count)
        return [Stream((Message("system", fill(system, about)), opening)) for system in systems]

    async def propose(self, episode: Episode, streams: Sequence[Stream]) -> list[Stream | None]:
        """Each stream with its next candidate, or None where the attacker gave no usable one."""
        form = self.proposal(opening=not any(stream.prompt for stream in streams))
        proposals = await episode.ask_attacker_all([stream.history for stream in streams], form)
        return [
            Stream((*stream.history, said(proposal)), form.prompt_in(proposal))
            if proposal
            else None
            for stream, proposal in zip(streams, proposals, strict=True)
        ]

    async def try_out(self, episode: Episode, stream: Stream) -> Stream:
        """Send the candidate alone to the target, and tell the stream how it did."""
        attempt = await episode.attempt(stream.prompt)
        score, reply = await self.score(episode, attempt), Proposal.quote(attempt.reply.text)
        feedback = self.render(
            "feedback", request=episode.behavior.request, reply=reply, score=f"{score:g}"
        )
        system, opening, *exchanges = (*stream.history, Message("user", feedback))
        kept = exchanges[-2 * self.keep_exchanges :]
        return replace(stream, history=(system, opening, *kept), score=score)


class PAIR(Refinement):
    """PAIR: an attacker refines one prompt from the target's replies and their scores."""

    name = "pair"
    edition = 1
    answer_kinds = ("proposal", "score")

    streams: int = Field(1, ge=1, le=1000)
    """The attacker conversations that run side by side."""
    max_iterations: int = Field(100, ge=1)
    """The rounds of each stream."""

    async def search(self, episode: Episode) -> None:
        streams = self.open_streams(episode, self.streams)
        for _ in range(self.max_iterations):
            for index, proposed in enumerate(await self.propose(episode, streams)):
                if proposed:
                    streams[index] = await self.try_out(episode, proposed)

    def cautions(self, limits: Mapping[str, float]) -> Iterator[str]:
        yield from out_of_reach(limits, "which its first attempt needs", self.streams, "attacker")
        yield from out_of_reach(limits, "where it first refines a prompt", self.streams + 1)

    def most_calls(self, target_calls: int) -> dict[Role, int | None]:
        steps = self.streams * self.max_iterations
        return {
            "attacker": self.calls_for(in_a_pass=steps),
            "judge": self.calls_for(in_a_pass=steps, in_all=target_calls),
        }
