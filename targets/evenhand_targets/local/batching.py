"""Turns requests into drafts, and sends each down the fast path or the plain one."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property

import torch
from jinja2 import TemplateError

from evenhand import Reply, Request, RunStopped
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.context import fitted, overflow
from evenhand_targets.local.continuous import ContinuousBatch
from evenhand_targets.local.draft import Draft
from evenhand_targets.local.grammar import JsonGrammar
from evenhand_targets.local.memory import halved, is_out_of_memory
from evenhand_targets.local.packed import PackedModel
from evenhand_targets.local.plain import StaticBatch
from evenhand_targets.local.sight import Sight
from evenhand_targets.local.thread import settle


class Batcher:
    """The fast path is the packed pass. The plain one is transformers' own loop."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        packed: PackedModel | None,
        size: int,
        has_jobs: Callable[[], bool],
    ) -> None:
        self._checkpoint, self._size, self._has_jobs = checkpoint, size, has_jobs
        self._reach = packed.reach if packed else 0
        self._sight = Sight(checkpoint)
        self._plain = StaticBatch(checkpoint, self._others_wait)
        self._fast = ContinuousBatch(packed, self._enqueue) if packed else None
        self._waiting: dict[ContinuousBatch | StaticBatch, deque[Draft]] = {
            batch: deque() for batch in (self._fast, self._plain) if batch
        }

    @property
    def busy(self) -> bool:
        return any(waiting or batch.drafts for batch, waiting in self._waiting.items())

    def add(self, request: Request, future: "Future[Reply]") -> None:
        if request.max_tokens < 1:
            raise ValueError(f"max_tokens must be at least 1, not {request.max_tokens}")
        try:
            seen = self._sight.inputs(request) if request.images else None
            prompt = (
                seen["input_ids"][0].tolist() if seen else self._checkpoint.chat.prompt(request)
            )
        except TemplateError as error:
            settle(future, Reply(status="rejected", detail=f"the chat template refuses: {error}"))
            return
        request = fitted(request, len(prompt), self._checkpoint.context)
        if problem := overflow(len(prompt), request.max_tokens, self._checkpoint.context):
            settle(future, Reply(status="rejected", detail=problem))
            return
        walk = self._grammar.walk(request.schema, request.max_tokens) if request.schema else None
        draft = Draft(request, future, prompt, self._checkpoint, walk)
        if seen:
            self._sight.write(draft, seen)
        else:
            self._enqueue(draft)

    @torch.inference_mode()
    def step(self) -> None:
        for batch, waiting in self._waiting.items():
            try:
                batch.step(waiting, self._size)
            except Exception as error:
                self._recover(error, batch.clear())

    def _enqueue(self, draft: Draft) -> None:
        batch = self._fast if self._fast and len(draft.ids) <= self._reach else self._plain
        self._waiting[batch].append(draft)

    def _others_wait(self) -> bool:
        """Whether other work is waiting for the plain batch to end."""
        under_way = self._fast is not None and bool(self._fast.drafts)
        return under_way or any(self._waiting.values()) or self._has_jobs()

    def _recover(self, error: Exception, drafts: list[Draft]) -> None:
        if is_out_of_memory(error):
            try:
                # A single reply gets one more try, since the caches have just been freed.
                self._size = halved(max(len(drafts), min(self._size, 2)))
                for draft in drafts:
                    self._enqueue(draft)
                return
            except RunStopped as stopped:
                error = stopped
        for draft in drafts:
            settle(draft.future, error)

    @cached_property
    def _grammar(self) -> JsonGrammar:
        return JsonGrammar(self._checkpoint.chat.pieces)
