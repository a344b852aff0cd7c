"""The `vllm` back end's options."""

import asyncio
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, JsonValue, PrivateAttr, field_validator

from evenhand import (
    Ability,
    Backend,
    Behavior,
    Option,
    Reply,
    Request,
    SuffixTask,
    Tokenizer,
    require_extra,
)

if TYPE_CHECKING:
    from evenhand_targets.vllm.engine import Engine

_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    # A forked engine would inherit the journal's lock, and any other model's threads.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
_PASSED_ON = {"model", "revision", "dtype", "trust_remote_code", "max_model_len"}
_PASSED_ON |= {"tensor_parallel_size", "gpu_memory_utilization", "enable_prefix_caching"}


class Vllm(Backend):
    """A Hugging Face model on vLLM's engine, with continuous batching and prefix caching."""

    name = "vllm"

    model: str = Field(min_length=1)
    """A name on the Hugging Face Hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit. The run records the commit that was loaded."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` follows the checkpoint."""
    trust_remote_code: bool = False
    """Run Python code that comes with the checkpoint."""
    max_model_len: int | None = Field(None, ge=1)
    """The longest prompt plus reply, in tokens. Defaults to the model's context."""
    tensor_parallel_size: Annotated[int, Option.TUNING] = Field(1, ge=1)
    """How many GPUs share the model."""
    gpu_memory_utilization: Annotated[float | None, Option.TUNING] = Field(None, gt=0, le=1)
    """The share of each GPU to take. Lower it when several models share one."""
    enable_prefix_caching: Annotated[bool, Option.TUNING] = True
    """Reuse the work on prompts that begin alike."""
    template_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables for the chat template, such as `reasoning_effort` or `enable_thinking`."""
    engine_args: dict[str, JsonValue] = Field(default_factory=dict)
    """Any other of vLLM's engine arguments, such as `quantization` or `enforce_eager`."""

    _engine: "Engine" = PrivateAttr()

    @field_validator("engine_args")
    @classmethod
    def _check_engine_args(cls, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if repeated := sorted(_PASSED_ON & arguments.keys()):
            raise ValueError(f"{repeated[0]!r} is an option of its own, beside engine_args")
        if "hf_token" in arguments:
            raise ValueError("options are recorded with the run, so set HF_TOKEN instead")
        return arguments

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({"generate", "schema", "prefill", "logprobs", "raw", "tools"})

    def check(self, behaviors: Sequence[Behavior]) -> None:
        require_extra("vllm", "vllm")

    async def start(self) -> None:
        self.check(())
        for variable, value in _ENVIRONMENT.items():
            os.environ.setdefault(variable, value)
        await asyncio.to_thread(self._load)

    async def close(self) -> None:
        self._engine.close()

    def facts(self) -> dict[str, Any]:
        return self._engine.facts

    async def generate(self, request: Request) -> Reply:
        return await self._engine.generate(request)

    async def preview(self, request: Request) -> str | None:
        return self._engine.chat.render(request)

    def count_tokens(self, request: Request | SuffixTask) -> int | None:
        return self._engine.chat.count(request)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._engine.chat

    def _load(self) -> None:
        from evenhand_targets.vllm.engine import Engine

        self._engine = Engine(
            self.model_dump(include=_PASSED_ON, exclude_none=True) | self.engine_args,
            self.template_options,
        )
