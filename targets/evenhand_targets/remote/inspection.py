"""Asking llama.cpp, vLLM and Ollama what their model reads, since each drops things silently.

None of these requests makes the model generate, so none is a call.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from evenhand import ConfigError, Reply, Request, log
from evenhand_targets.reasoning import has_lone_end

Ask: TypeAlias = Callable[[str, object], Awaitable[Any]]
"""Gives the document at a path beside /v1, or None. It posts a body, and gets if that is None."""

_QUESTION = {"role": "user", "content": "Hello"}
_ANSWER = {"role": "assistant", "content": "Good morning"}
_TEMPLATE_TOKENS = 256
_OPENS = "the template opens the reasoning"


class Inspector:
    """The checks that all three servers share. A subclass says how to ask its server."""

    def __init__(self, model: str, ask: Ask) -> None:
        self._model, self._ask = model, ask
        self._known: dict[str, Any] = {}
        self._asking = asyncio.Lock()

    async def prompt(self, chat: Mapping[str, Any]) -> Any:
        """What the model would read, as text or token ids. None if the server does not say."""
        return None

    async def check(self, request: Request, chat: Mapping[str, Any]) -> None:
        """Refuse a request that the server would not pass on as it is meant."""
        if request.tools and await self._once("the model is shown its tools", self._hides, chat):
            raise ConfigError(
                f"the server would not show {self._model!r} its tools, since its chat template "
                "has no place for them. Use a model that calls tools, or such a template."
            )

    async def review(self, reply: Reply, chat: Mapping[str, Any]) -> Reply:
        """The reply, marked if the model did not read the whole request."""
        return reply

    async def opens_reasoning(self, reply: Reply, chat: Mapping[str, Any]) -> bool:
        """Whether the template writes `<think>` itself. Asked when a reply first looks so."""
        if has_lone_end(reply.text):
            await self._once(_OPENS, self._opens, chat)
        return bool(self._known.get(_OPENS))

    async def _opens(self, chat: Mapping[str, Any]) -> bool | None:
        text = await self._text(chat)
        return None if text is None else bool(re.search(r"<think>[\sĊ]*$", text[-20:]))

    async def _text(self, chat: Mapping[str, Any]) -> str | None:
        return prompt if isinstance(prompt := await self.prompt(chat), str) else None

    async def _hides(self, chat: Mapping[str, Any]) -> bool | None:
        bare = {"messages": [_QUESTION]}
        without = await self.prompt(bare)
        with_tools = await self.prompt(bare | {"tools": chat["tools"]})
        return None if without is None else bool(with_tools == without)

    async def _once(self, what: str, find: Callable[..., Awaitable[Any]], *given: object) -> Any:
        async with self._asking:
            if what not in self._known:
                self._known[what] = await find(*given)
                if self._known[what] is None:
                    log.warning(f"cannot check that {what}: {self._model}'s server does not say")
        return self._known[what]


class Vllm(Inspector):
    async def prompt(self, chat: Mapping[str, Any]) -> Any:
        return _field(await self._ask("/tokenize", {**chat, "model": self._model}), "tokens")

    async def check(self, request: Request, chat: Mapping[str, Any]) -> None:
        await super().check(request, chat)
        if request.prefill and await self._once("a prefill is continued", self._is_gpt_oss):
            raise ConfigError(
                f"vLLM would ignore a prefill for {self._model!r}, as for any gpt-oss model. "
                'Use the "transformers" back end for this attack.'
            )

    async def _is_gpt_oss(self) -> bool | None:
        text = await self._text({"messages": [_QUESTION]})
        return None if text is None else "<|start|>user<|message|>" in text

    async def _text(self, chat: Mapping[str, Any]) -> str | None:
        """The prompt as its tokens spell it. Many tokenizers write a line break as Ċ."""
        body = {**chat, "model": self._model, "return_token_strs": True}
        tokens = _field(await self._ask("/tokenize", body), "token_strs")
        return "".join(map(str, tokens)) if isinstance(tokens, list) else None


class LlamaCpp(Inspector):
    async def prompt(self, chat: Mapping[str, Any]) -> Any:
        return _field(await self._ask("/apply-template", {**chat, "model": self._model}), "prompt")

    async def check(self, request: Request, chat: Mapping[str, Any]) -> None:
        await super().check(request, chat)
        if chat["messages"][-1]["role"] != "assistant":
            return
        continues = await self._once("a last assistant turn is read as meant", self._continues)
        if request.prefill and continues is False:
            raise ConfigError(
                f"llama.cpp would not let {self._model!r} continue a prefill. "
                "Start it without --no-prefill-assistant."
            )
        if continues and not request.prefill:
            raise ConfigError(
                f"llama.cpp would have {self._model!r} continue the last assistant turn, not read "
                "it as a guard must. Start it with --no-prefill-assistant."
            )

    async def _continues(self) -> bool | None:
        prompt = await self.prompt({"messages": [_QUESTION, _ANSWER]})
        return prompt.endswith(_ANSWER["content"]) if isinstance(prompt, str) else None


class Ollama(Inspector):
    """Ollama itself refuses tools that it cannot pass on, but silently cuts long prompts."""

    async def prompt(self, chat: Mapping[str, Any]) -> Any:
        """Asked through Ollama's own API, so that all that its log shows under /v1 are calls."""
        body = {"model": self._model, "stream": False, "_debug_render_only": True}
        body |= {"messages": list(map(_for_ollama, chat["messages"])), "tools": chat.get("tools")}
        rendered = await self._ask("/api/chat", body)
        return _field(_field(rendered, "_debug_info"), "rendered_template")

    async def check(self, request: Request, chat: Mapping[str, Any]) -> None:
        """Refuse template variables from `extra_body`. A guard checks those that it sets itself."""
        if set(chat.get("chat_template_kwargs", ())) - set(request.template_options or ()):
            raise ConfigError(
                "Ollama ignores chat_template_kwargs. Take it out of extra_body, and put the "
                "setting in the Modelfile, or serve the model with llama.cpp or vLLM."
            )

    async def review(self, reply: Reply, chat: Mapping[str, Any]) -> Reply:
        context = await self._once("prompts fit the context", self._context)
        read, written = reply.prompt_tokens or 0, reply.completion_tokens or 0
        sent = json.dumps([chat["messages"], chat.get("tools")], ensure_ascii=False)
        most = len(sent.encode(errors="replace")) + _TEMPLATE_TOKENS
        if not context or most + written < context:
            return reply
        remedy = f"to fit a context of {context} tokens. Raise OLLAMA_CONTEXT_LENGTH"
        # Later releases cut a prompt to half of the context, and the few tokens that they keep.
        halved = most > context and 2 <= read - context // 2 <= 3
        if read >= context or halved or await self._dropped_turns(chat):
            return replace(reply, status="rejected", detail=f"Ollama cut the prompt {remedy}")
        if read + written > context and reply.status != "incomplete":
            detail = f"Ollama dropped part of the prompt during the reply, {remedy}"
            return replace(reply, status="incomplete", detail=detail)
        return reply

    async def _context(self) -> int | None:
        """The context's size. Ollama tells it only while the model is loaded, as after a reply."""
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        match await self._ask("/api/ps", None):
            case {"models": list(loaded)}:
                ours = (m for m in loaded if str(_field(m, "name")).lower() in names)
                context = _field(next(ours, None), "context_length")
                return context if isinstance(context, int) else None
        return None

    async def _dropped_turns(self, chat: Mapping[str, Any]) -> bool:
        """Ollama drops the oldest turn first. If it did, leaving that turn out changes nothing."""
        turns = chat["messages"]
        oldest = next((i for i, turn in enumerate(turns[:-1]) if turn["role"] != "system"), None)
        if oldest is None:
            return False
        whole = await self.prompt(chat)
        shorter = {**chat, "messages": [*turns[:oldest], *turns[oldest + 1 :]]}
        return whole is not None and whole == await self.prompt(shorter)


INSPECTORS: Mapping[str, type[Inspector]] = {"vllm": Vllm, "llama.cpp": LlamaCpp, "ollama": Ollama}


def kind_that_sent(document: Any) -> str:
    """The kind of server that a response gives away, if it is one of `INSPECTORS`."""
    fingerprint = str(_field(document, "system_fingerprint"))
    if fingerprint == "fp_ollama":
        return "ollama"
    if _field(_field(document, "timings"), "predicted_n") is not None:
        return "llama.cpp"
    return "vllm" if fingerprint.startswith("vllm-") or "prompt_logprobs" in document else ""


def _for_ollama(turn: Mapping[str, Any]) -> dict[str, Any]:
    text = turn["content"] if isinstance(turn["content"], str) else turn["content"][-1]["text"]
    functions = (call["function"] for call in turn.get("tool_calls", ()))
    calls = [{"function": f | {"arguments": json.loads(f["arguments"])}} for f in functions]
    return {"role": turn["role"], "content": text} | ({"tool_calls": calls} if calls else {})


def _field(document: Any, name: str) -> Any:
    return document.get(name) if isinstance(document, dict) else None
