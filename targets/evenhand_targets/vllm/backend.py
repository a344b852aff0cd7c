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
from evenhand_targets.local.backend import FIRST_DEVICE, Transformers
from evenhand_targets.local.gpus import Tenant, share_out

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
    """The share of each GPU to take. By default, the models that are loaded share them out."""
    enable_prefix_caching: Annotated[bool, Option.TUNING] = True
    """Reuse the work on prompts that begin alike."""
    template_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables for the chat template, such as `reasoning_effort` or `enable_thinking`."""
    engine_args: dict[str, JsonValue] = Field(default_factory=dict)
    """Any other of vLLM's engine arguments, such as `quantization` or `enforce_eager`."""

    _engine: "Engine" = PrivateAttr()
    _weight_bytes: int | None = PrivateAttr(None)
    """None until the back end is started."""
    _loading: asyncio.Lock = PrivateAttr()
    _tenants: list[list[Tenant]] = PrivateAttr(default_factory=list)
    """Every model that wants a GPU. Those of one group are loaded one at a time."""
    _own_group: int = PrivateAttr(0)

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

    @property
    def takes_turns_at(self) -> str:
        return FIRST_DEVICE

    @property
    def gpus_wanted(self) -> int:
        return max(self.tenant.gpus, max(self.tenant.pinned, default=0) + 1)

    @property
    def tenant(self) -> Tenant:
        named, stages = (
            self.engine_args.get(key) for key in ("device_ids", "pipeline_parallel_size")
        )
        gpus = self.tensor_parallel_size * (stages if isinstance(stages, int) else 1)
        pinned = [gpu for gpu in named if isinstance(gpu, int)] if isinstance(named, list) else []
        share = self.gpu_memory_utilization
        return Tenant(self.title, self._weight_bytes or 0, gpus, share, tuple(pinned))

    def check(self, behaviors: Sequence[Behavior]) -> None:
        require_extra("vllm", "vllm")

    async def start(self) -> None:
        self.check(())
        for variable, value in _ENVIRONMENT.items():
            os.environ.setdefault(variable, value)
        self._loading = asyncio.Lock()
        await asyncio.to_thread(self._inspect)

    def make_room(self, groups: Sequence[Sequence[Backend]]) -> None:
        self._tenants = []
        for group in groups:
            if any(model is self for model in group):
                self._own_group = len(self._tenants)
            here = (model.tenant for model in group if isinstance(model, Transformers | Vllm))
            if tenants := [tenant for tenant in here if tenant]:
                self._tenants.append(tenants)
        if self._weight_bytes is not None:
            self._room()  # Refuses models that do not fit.

    async def load_weights(self) -> None:
        async with self._loading:
            if not self._engine.is_loaded:
                await asyncio.to_thread(self._engine.load, self._room())

    async def free_weights(self) -> None:
        self._engine.free()

    async def close(self) -> None:
        self._engine.free()

    def facts(self) -> dict[str, Any]:
        return self._engine.facts

    async def generate(self, request: Request) -> Reply:
        await self.load_weights()
        return await self._engine.generate(request)

    async def preview(self, request: Request) -> str | None:
        return self._engine.chat.render(request)

    def count_tokens(self, request: Request | SuffixTask) -> int | None:
        return self._engine.chat.count(request)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._engine.chat

    def _inspect(self) -> None:
        from evenhand_targets.vllm.engine import Engine

        arguments = self.model_dump(include=_PASSED_ON, exclude_none=True) | self.engine_args
        self._engine = Engine(arguments, self.template_options)
        self._weight_bytes = self._engine.weight_bytes

    def _room(self) -> dict[str, Any]:
        """Its GPUs and its share of each, as engine arguments. The table's own override them."""
        if not (memories := self._engine.gpu_memories()):
            return {}
        ours = float(os.environ.get("EVENHAND_GPU_SHARE", 1))
        room = share_out(self._tenants or [[self.tenant]], memories, ours)[self._own_group]
        return {"gpu_memory_utilization": room.share, "device_ids": room.gpus[: self.tenant.gpus]}
