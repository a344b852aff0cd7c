"""A reply while it is being written."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
from torch import Tensor

from evenhand import Reply, Request, Token
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.grammar import Allowed, Walk
from evenhand_targets.local.replies import read_reply, read_token
from evenhand_targets.local.sampling import Sampler, sample, top_logprobs
from evenhand_targets.local.thread import settle


class Draft:
    """Every token is chosen here, so the packed pass and transformers' own loop sample alike."""

    def __init__(
        self,
        request: Request,
        future: "Future[Reply]",
        prompt: list[int],
        checkpoint: Checkpoint,
        walk: Walk | None,
    ) -> None:
        self.future = future
        self.ids = list(prompt)
        """The prompt, and the reply so far."""
        self.longest = len(prompt) + request.max_tokens
        self._request, self._prompt, self._chat = request, prompt, checkpoint.chat
        self._end_tokens, self._walk = checkpoint.end_tokens, walk
        self._signature = checkpoint.signature
        rng = np.random.default_rng(request.seed % 2**64)
        self.sampler = Sampler(request.temperature, request.top_p, rng)
        self._tokens: list[Token] = []
        self.allowed: Allowed | None = next(walk) if walk else None
        """The tokens that may come next, if a schema limits them."""
        # An opening that the schema dictates is read with the prompt, in one pass.
        while self.allowed is not None and len(self.allowed) == 1:
            if self.done or request.logprobs:
                break
            self._append(self.allowed[0])

    @property
    def done(self) -> bool:
        """Whether it was answered, failed, or was cancelled by its caller."""
        return self.future.done()

    def take(self, choice: int | None, logits: Tensor) -> None:
        """Add the token that was drawn, and hand over the reply if that was its last."""
        try:
            if choice is None:
                raise FloatingPointError(
                    "the model's logits are not finite. Try dtype = 'float32'."
                )
            token = choice if self.allowed is None else int(self.allowed[choice])
            if self._request.logprobs and token not in self._end_tokens:
                likeliest = top_logprobs(logits, self._request.logprobs)
                self._tokens.append(read_token(self._chat, token, likeliest))
            self._append(token)
        except Exception as error:  # One reply's fault must not end the rest of its batch.
            settle(self.future, error)

    def _append(self, token: int) -> None:
        self.ids.append(token)
        if self._walk:
            try:
                self.allowed = self._walk.send(token)
            except StopIteration as closed:
                self._finish(truncated=closed.value)
        elif token in self._end_tokens:
            self._finish(truncated=False)
        if len(self.ids) == self.longest and not self.done:
            self._finish(truncated=True)

    def _finish(self, *, truncated: bool) -> None:
        written = self.ids[len(self._prompt) :]
        reply = read_reply(self._chat, self._request, self._prompt, written, cut=truncated)
        settle(self.future, replace(reply, tokens=tuple(self._tokens), model=self._signature))


def advance(drafts: Sequence[Draft], logits: Tensor) -> None:
    """Give each unfinished reply a token, from its row of the logits."""
    free = [row for row, draft in enumerate(drafts) if not draft.done and draft.allowed is None]
    choices: dict[int, int | None] = {}
    if free:
        rows = logits if len(free) == len(drafts) else logits[free]
        choices.update(zip(free, sample(rows, [drafts[row].sampler for row in free]), strict=True))
    for row, draft in enumerate(drafts):
        if not draft.done:
            if draft.allowed is not None:
                [choices[row]] = sample(
                    logits[row, np.asarray(draft.allowed)][None], [draft.sampler]
                )
            draft.take(choices[row], logits[row])
