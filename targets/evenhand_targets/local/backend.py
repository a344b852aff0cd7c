"""The `transformers` back end: its options, and the way from the event loop to the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
from evenhand_targets.local.thread import ModelThread

if TYPE_CHECKING:
    from evenhand_targets.local.checkpoint import Checkpoint
    from evenhand_targets.local.encoders import Classifier, Embedder
    from evenhand_targets.local.files import ModelFiles
    from evenhand_targets.local.language_model import LanguageModel

_OF_LANGUAGE_MODELS: frozenset[Ability] = frozenset(
    {"generate", "schema", "prefill", "logprobs", "raw", "likelihood", "gradients", "tools"}
)


class Transformers(Backend):
    """A Hugging Face model in this process, batched across episodes and roles."""

    name = "transformers"

    model: str = Field(min_length=1)
    """A name on the Hugging Face Hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit. The run records the commit that was loaded."""
    task: Literal["generate", "embed", "classify"] = "generate"
    """Whether it is a language model, a sentence embedder or a sequence classifier."""
    device: Annotated[str, Option.TUNING] = "auto"
    """A torch device, such as `cpu` or `cuda:1`. `auto` tries CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is float32 on the CPU, and the checkpoint's own elsewhere."""
    trust_remote_code: bool = False
    """Run Python code that comes with the checkpoint."""
    template_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables for the chat template, such as `reasoning_effort` or `enable_thinking`."""
    batch_size: Annotated[int, Option.TUNING] = Field(64, ge=1)
    """The most replies, or suffix candidates, in one pass. Halved when memory runs out."""

    _thread: ModelThread = PrivateAttr()
    _files: "ModelFiles" = PrivateAttr()
    _facts: dict[str, Any] = PrivateAttr()
    _checkpoint: "Checkpoint" = PrivateAttr()
    _language_model: "LanguageModel" = PrivateAttr()
    _embedder: "Embedder" = PrivateAttr()
    _classifier: "Classifier" = PrivateAttr()

    @property
    def abilities(self) -> frozenset[Ability]:
        return _OF_LANGUAGE_MODELS if self.task == "generate" else frozenset({self.task})

    def check(self, behaviors: Sequence[Behavior]) -> None:
        require_extra("local", "torch", "transformers")

    async def start(self) -> None:
        self.check(())
        self._thread = ModelThread()
        try:
            await self._thread.call(self._load)
        except BaseException:
            self._thread.stop()
            raise

    async def close(self) -> None:
        await self._thread.close()
        for held in ("_checkpoint", "_language_model", "_embedder", "_classifier"):
            if hasattr(self, held):
                delattr(self, held)

    def facts(self) -> dict[str, Any]:
        return self._facts

    async def generate(self, request: Request) -> Reply:
        return await self._thread.generate(request)

    async def preview(self, request: Request) -> str | None:
        return self._files.chat.render(request)

    def count_tokens(self, request: Request | SuffixTask) -> int | None:
        return self._files.chat.count(request)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._files.chat

    async def embed(self, texts: Sequence[str]) -> Measured[list[list[float]]]:
        return await self._thread.call(lambda: self._embedder.embed(texts))

    async def classify(self, text: str, pair: str | None = None) -> Measured[dict[str, Any]]:
        return await self._thread.call(lambda: self._classifier.classify(text, pair))

    async def likelihood(self, text: str) -> Measured[list[float]]:
        return await self._thread.call(lambda: self._language_model.likelihood(text))

    async def gradient(
        self, task: SuffixTask, suffix: Sequence[int], top_k: int, ascii_only: bool
    ) -> Measured[list[list[int]]]:
        scorer = self._language_model.suffixes
        return await self._thread.call(lambda: scorer.gradient(task, suffix, top_k, ascii_only))

    async def losses(
        self, task: SuffixTask, suffixes: Sequence[Sequence[int]]
    ) -> Measured[list[float | None]]:
        return await self._thread.call(lambda: self._language_model.suffixes.losses(task, suffixes))

    def _load(self) -> None:
        from evenhand_targets.local.checkpoint import Checkpoint, choose_device, facts_of
        from evenhand_targets.local.cores import CoreShare
        from evenhand_targets.local.encoders import Classifier, Embedder
        from evenhand_targets.local.files import ModelFiles
        from evenhand_targets.local.language_model import LanguageModel

        cores = CoreShare()
        device = choose_device(self.device)
        dtype = "float32" if self.dtype == "auto" and device.type == "cpu" else self.dtype
        self._files = ModelFiles(
            self.model, self.revision, self.task, self.trust_remote_code, self.template_options
        )
        self._checkpoint = Checkpoint(self._files, device, dtype)
        self._facts = facts_of(self._files, device, self._checkpoint.model.dtype)
        if self._checkpoint.device.type == "cpu":
            self._checkpoint.before_each_layer(cores.adjust)
            self._thread.cleanup.callback(cores.restore)
        self._checkpoint.before_each_layer(self._thread.raise_if_stopped)
        if self.task == "embed":
            self._embedder = Embedder(self._checkpoint, self.batch_size)
        elif self.task == "classify":
            self._classifier = Classifier(self._checkpoint)
        else:
            self._language_model = LanguageModel(
                self._checkpoint, self.batch_size, self._thread.has_jobs
            )
            self._thread.batcher = self._language_model.batcher
