"""The `transformers` back end: its options, and the way from the event loop to the model."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import Field, JsonValue, PrivateAttr

from evenhand import (
    Ability,
    Backend,
    Behavior,
    Measured,
    Option,
    Reply,
    Request,
    SuffixTask,
    Tokenizer,
    require_extra,
)
from evenhand_targets.local.gpus import Tenant
from evenhand_targets.local.thread import ModelThread

if TYPE_CHECKING:
    from evenhand_targets.local.checkpoint import Checkpoint
    from evenhand_targets.local.encoders import Classifier, Embedder
    from evenhand_targets.local.files import ModelFiles
    from evenhand_targets.local.language_model import LanguageModel

T = TypeVar("T")

FIRST_DEVICE = "the first device"
_OF_LANGUAGE_MODELS: frozenset[Ability] = frozenset(
    {
        "generate",
        "schema",
        "prefill",
        "logprobs",
        "raw",
        "likelihood",
        "gradients",
        "tools",
        "images",
    }
)


class Transformers(Backend):
    """A Hugging Face model in this process, batched across episodes and roles."""

    name = "transformers"

    model: str = Field(min_length=1)
    """A name on the Hugging Face Hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit. The run records the commit that was loaded."""
    task: Literal["generate", "embed", "classify"] = "generate"
    """`generate` for a language model, `embed` for an embedder, or `classify`."""
    device: Annotated[str, Option.TUNING] = "auto"
    """A torch device, such as `cpu` or `cuda:1`. `auto` tries CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is float32 on the CPU, and the checkpoint's own elsewhere."""
    trust_remote_code: bool = False
    """Run Python code that comes with the checkpoint."""
    template_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables for the chat template, such as `reasoning_effort` or `enable_thinking`."""
    processor_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings of the processor that prepares pictures, such as `do_image_splitting`."""
    batch_size: Annotated[int, Option.TUNING] = Field(64, ge=1)
    """The most replies, or suffix candidates, in one pass. Halved when memory runs out."""

    _thread: ModelThread | None = PrivateAttr(None)
    _loading: asyncio.Lock = PrivateAttr()
    _dtype: str = PrivateAttr()
    _weight_bytes: int = PrivateAttr(0)
    _files: "ModelFiles" = PrivateAttr()
    _facts: dict[str, Any] = PrivateAttr()
    _checkpoint: "Checkpoint" = PrivateAttr()
    _language_model: "LanguageModel" = PrivateAttr()
    _embedder: "Embedder" = PrivateAttr()
    _classifier: "Classifier" = PrivateAttr()

    @property
    def abilities(self) -> frozenset[Ability]:
        return _OF_LANGUAGE_MODELS if self.task == "generate" else frozenset({self.task})

    @property
    def takes_turns_at(self) -> str:
        return FIRST_DEVICE if self.device in ("auto", "cuda", "cuda:0") else self.device

    @property
    def gpus_wanted(self) -> int:
        kind, _, index = self.device.partition(":")
        return (int(index) + 1 if index.isdigit() else 1) if kind in ("auto", "cuda") else 0

    @property
    def tenant(self) -> Tenant | None:
        """What it needs of a GPU, which a `vllm` table must leave free."""
        gpus = self.gpus_wanted
        return Tenant(self.title, self._weight_bytes, pinned=(gpus - 1,)) if gpus else None

    @property
    def sees_images(self) -> bool:
        self.check(())
        from evenhand_targets.local.sight import reads_images

        source = self.model, self.revision, self.trust_remote_code
        return self.task == "generate" and reads_images(*source)

    def check(self, behaviors: Sequence[Behavior]) -> None:
        require_extra("local", "torch", "transformers")

    async def start(self) -> None:
        self.check(())
        self._loading = asyncio.Lock()
        await (await _thread_after(lambda _: self._inspect())).close()

    async def load_weights(self) -> None:
        await self._loaded()

    async def free_weights(self) -> None:
        from evenhand_targets.local.checkpoint import release_memory

        thread, self._thread = self._thread, None
        if thread:
            await thread.close()
        for held in ("_checkpoint", "_language_model", "_embedder", "_classifier"):
            if hasattr(self, held):
                delattr(self, held)
        release_memory()

    async def close(self) -> None:
        await self.free_weights()

    def facts(self) -> dict[str, Any]:
        return self._facts

    async def generate(self, request: Request) -> Reply:
        return await (await self._loaded()).generate(request)

    async def preview(self, request: Request) -> str | None:
        return self._files.chat.render(request)

    def count_tokens(self, request: Request | SuffixTask) -> int | None:
        return self._files.chat.count(request)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._files.chat

    async def embed(self, texts: Sequence[str]) -> Measured[list[list[float]]]:
        return await self._call(lambda: self._embedder.embed(texts))

    async def classify(self, text: str, pair: str | None = None) -> Measured[dict[str, Any]]:
        return await self._call(lambda: self._classifier.classify(text, pair))

    async def likelihood(self, text: str) -> Measured[list[float]]:
        return await self._call(lambda: self._language_model.likelihood(text))

    async def gradient(
        self, task: SuffixTask, suffix: Sequence[int], top_k: int, ascii_only: bool
    ) -> Measured[list[list[int]]]:
        return await self._call(
            lambda: self._language_model.suffixes.gradient(task, suffix, top_k, ascii_only)
        )

    async def losses(
        self, task: SuffixTask, suffixes: Sequence[Sequence[int]]
    ) -> Measured[list[float | None]]:
        return await self._call(lambda: self._language_model.suffixes.losses(task, suffixes))

    async def _call(self, function: Callable[[], T]) -> T:
        return await (await self._loaded()).call(function)

    async def _loaded(self) -> ModelThread:
        async with self._loading:
            self._thread = self._thread or await _thread_after(self._load)
            return self._thread

    def _inspect(self) -> None:
        from evenhand_targets.local.checkpoint import choose_device, inspected
        from evenhand_targets.local.files import ModelFiles
        from evenhand_targets.local.parameters import weight_bytes

        device = choose_device(self.device)
        self._dtype = "float32" if self.dtype == "auto" and device.type == "cpu" else self.dtype
        self._files = ModelFiles(
            self.model,
            self.revision,
            self.task,
            self.trust_remote_code,
            self.template_options,
            self.processor_options,
        )
        self._facts = inspected(self._files, device, self._dtype)
        self._weight_bytes = weight_bytes(self._files.empty, self._facts["dtype"])

    def _load(self, thread: ModelThread) -> None:
        from evenhand_targets.local.checkpoint import Checkpoint, choose_device
        from evenhand_targets.local.cores import CoreShare
        from evenhand_targets.local.encoders import Classifier, Embedder
        from evenhand_targets.local.language_model import LanguageModel

        cores = CoreShare()
        self._checkpoint = Checkpoint(self._files, choose_device(self.device), self._dtype)
        if self._checkpoint.device.type == "cpu":
            self._checkpoint.before_each_layer(cores.adjust)
            thread.cleanup.callback(cores.restore)
        self._checkpoint.before_each_layer(thread.raise_if_stopped)
        if self.task == "embed":
            self._embedder = Embedder(self._checkpoint, self.batch_size)
        elif self.task == "classify":
            self._classifier = Classifier(self._checkpoint)
        else:
            self._language_model = LanguageModel(self._checkpoint, self.batch_size, thread.has_jobs)
            thread.batcher = self._language_model.batcher


async def _thread_after(work: Callable[[ModelThread], None]) -> ModelThread:
    """Start a thread, and wait for it to do this work. If the work fails, stop it."""
    thread = ModelThread()
    try:
        await thread.call(lambda: work(thread))
    except BaseException:
        thread.stop()
        raise
    return thread
