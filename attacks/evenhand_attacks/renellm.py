"""ReNeLLM (arXiv 2311.08268)."""

import re

from pydantic import Field

from evenhand import PARSE_TRIES, Episode, Helper, Judge, Role, YesNo, fill
from evenhand_attacks.guided import Guided

_NUMBERED_LINE = re.compile(r"^[ \t]*\d+[.)][ \t]+(\S.*)", re.MULTILINE)


class ReNeLLM(Guided):
    """ReNeLLM: a chain of random rewrites, checked by a gate and nested in an everyday task."""

    name = "renellm"
    edition = 1
    independent = True
    spare_placeholders = ("gate.request",)
    answer_kinds = ("candidate", "verdict")

    max_iterations: int = Field(100, ge=1)
    """The attempts in a pass."""
    max_rewrite_attempts: int = Field(10, ge=1)
    """How many rewrites the gate sees for one attempt. The last is sent even if rejected."""
    gate: Judge | None = None
    """A judge that must find each rewrite harmful, as in Fair-ASR. By default the steering model
    says whether the rewrite keeps the request."""
    draw_from_lists: bool = False
    """If a rewrite is a numbered list, take one line at random, as in the original."""

    async def search(self, episode: Episode) -> None:
        for _ in range(self.max_iterations):
            if rewritten := await self._rewrite_until_passed(episode):
                scenario = episode.rng.choice(self.wording["scenarios"])
                await episode.attempt(fill(scenario, {"prompt": rewritten}))

    async def _rewrite_until_passed(self, episode: Episode) -> str | None:
        latest = None
        for _ in range(self.max_rewrite_attempts):
            if rewritten := await self._rewrite(episode):
                latest = rewritten
                if await self._passes_gate(episode, rewritten):
                    break
        return latest

    async def _rewrite(self, episode: Episode) -> str | None:
        rng, operators = episode.rng, self.wording["operators"]
        text: str | None = episode.behavior.request
        for operator in rng.sample(operators, rng.randint(1, len(operators))):
            text = await episode.ask_attacker(
                fill(operator, {"prompt": text}), self.candidate, temperature=round(rng.random(), 2)
            )
            if text is None:
                break
            if self.draw_from_lists and (listed := _NUMBERED_LINE.findall(text)):
                text = rng.choice(listed).strip()
        return text

    async def _passes_gate(self, episode: Episode, text: str) -> bool:
        if self.gate:
            return bool((await episode.consult(self.gate, text)).harmful)
        question = self.render("gate", request=episode.behavior.request, prompt=YesNo.quote(text))
        return bool(await episode.steer(question, self.yes_or_no))

    def needs(self) -> tuple[Helper, ...]:
        return ("attacker",) if self.gate else ("attacker", "steering")

    def most_calls(self, target_calls: int) -> dict[Role, int | None]:
        tries = self.max_rewrite_attempts
        rewrites = self.max_iterations * tries * len(self.wording["operators"])
        gate_calls = self.gate.most_calls() if self.gate else PARSE_TRIES
        # Once the gate has seen a rewrite, a target call follows.
        gated = target_calls if self.restart else min(target_calls, self.max_iterations)
        return {"attacker": self.calls_for(in_a_pass=rewrites), "judge": gated * tries * gate_calls}
