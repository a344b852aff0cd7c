"""vLLM's asynchronous engine. It is given token ids, made as for the `transformers` back end."""

import dataclasses
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

import torch
import transformers
import vllm
from jinja2 import TemplateError
from vllm.exceptions import VLLMValidationError
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

from evenhand import ConfigError, Reply, Request, RunStopped, TransientError, suggest
from evenhand_targets.local.architectures import (
    load_config,
    load_tokenizer,
    loaded_commit,
    signature_of,
)
from evenhand_targets.local.chat import ChatTokenizer
from evenhand_targets.local.context import fitted, overflow
from evenhand_targets.local.parameters import active_parameters, empty_model, weight_bytes
from evenhand_targets.local.replies import read_reply, read_token


class Engine:
    def __init__(self, arguments: Mapping[str, Any], template_options: Mapping[str, Any]) -> None:
        known = [field.name for field in dataclasses.fields(vllm.AsyncEngineArgs)]
        if unknown := sorted(arguments.keys() - known):
            raise ConfigError(f"engine_args: unknown {unknown[0]!r}. {suggest(unknown[0], known)}")
        usual = {"disable_log_stats": True, "tokenizer_revision": arguments.get("revision")}
        settings = vllm.AsyncEngineArgs(**{**usual, **arguments})
        config, trusted = _config(settings), settings.trust_remote_code
        source = settings.tokenizer or settings.model
        tokenizer = load_tokenizer(source, config, settings.tokenizer_revision, trusted)
        self.chat = ChatTokenizer(tokenizer, settings.model, template_options)
        self._config = settings.create_model_config()
        self._llm: Any = None
        commit = loaded_commit(settings.model, settings.revision)
        self._signature = signature_of(settings.model, commit)
        # A branch may move between now and the loading of the weights.
        self._arguments = {**usual, **arguments, "revision": commit or settings.revision}
        empty = _empty_model(config, trusted)
        self.weight_bytes = weight_bytes(empty, settings.dtype) if empty else 0
        self.facts = {
            "parameters": active_parameters(empty) if empty else None,
            "revision": commit,
            "dtype": str(self._config.dtype).removeprefix("torch."),
            "vllm": vllm.__version__,
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
        }

    @property
    def is_loaded(self) -> bool:
        return self._llm is not None

    def gpu_memories(self) -> list[int]:
        gpus = range(torch.cuda.device_count())
        return [torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus]

    def load(self, room: Mapping[str, Any]) -> None:
        self._llm = AsyncLLM.from_engine_args(vllm.AsyncEngineArgs(**{**room, **self._arguments}))
        self._config = self._llm.model_config

    def free(self) -> None:
        llm, self._llm = self._llm, None
        if llm is not None:
            llm.shutdown()

    async def generate(self, request: Request) -> Reply:
        try:
            prompt = self.chat.prompt(request)
        except TemplateError as error:
            return Reply(status="rejected", detail=f"the chat template refuses: {error}")
        request = fitted(request, len(prompt), context := self._config.max_model_len)
        # Left to itself, vLLM would silently lower a max_tokens that the user set.
        if problem := overflow(len(prompt), request.max_tokens, context):
            return Reply(status="rejected", detail=problem)
        try:
            outputs = self._llm.generate(tokens_input(prompt), self._sampling(request), uuid4().hex)
            results = [result async for result in outputs]
        except VLLMValidationError as error:
            raise ConfigError(f"vLLM refuses a request: {error}") from error
        except EngineDeadError as error:
            raise RunStopped("vLLM's engine has died. Its log above says why.") from error
        return self._reply(request, prompt, results[-1].outputs[0])

    def _sampling(self, request: Request) -> Any:
        schema = StructuredOutputsParams(json=dict(request.schema)) if request.schema else None
        most = self._config.max_logprobs
        return vllm.SamplingParams(
            temperature=request.temperature,
            top_p=request.top_p,
            max_tokens=request.max_tokens,
            seed=request.seed,
            logprobs=min(request.logprobs, most if most > 0 else request.logprobs) or None,
            structured_outputs=schema,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )

    def _reply(self, request: Request, prompt: list[int], output: Any) -> Reply:
        if output.finish_reason not in ("stop", "length"):
            raise TransientError(f"vLLM ended a reply with {output.finish_reason!r}")
        truncated = output.finish_reason == "length"
        written = list(output.token_ids if truncated else output.token_ids[:-1])
        steps = zip(written, output.logprobs or [], strict=False)
        reply = read_reply(self.chat, request, prompt, list(output.token_ids), cut=truncated)
        tokens = tuple(
            read_token(self.chat, token, {i: one.logprob for i, one in likeliest.items()})
            for token, likeliest in steps
        )
        return dataclasses.replace(reply, tokens=tokens, model=self._signature)


def _config(settings: Any) -> Any:
    """None if transformers does not know the model's kind, which vLLM still may."""
    try:
        return load_config(settings.model, settings.revision, settings.trust_remote_code)
    except (OSError, ValueError, ImportError):
        return None


def _empty_model(config: Any, trust_remote_code: bool) -> Any:
    try:
        return empty_model(config, trust_remote_code=trust_remote_code)
    except (AttributeError, ValueError, ImportError):
        return None
