"""How servers that speak OpenAI's API differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeAlias

from evenhand_targets.remote.addresses import host

ServerKind: TypeAlias = Literal[
    "generic", "openai", "azure", "openrouter", "vllm", "llama.cpp", "ollama"
]


@dataclass(frozen=True)
class Dialect:
    length_field: str = "max_tokens"
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """Fields that switch off what the server would otherwise do to sampling or to the prompt."""
    prefill: Mapping[str, Any] | None = None
    """Fields that make it continue a final assistant turn. None if it cannot."""
    reasoning_field: str = "reasoning_content"
    """The field in which a tool call's reasoning is sent back. Empty if the server has none."""
    reasons_in_text: bool = True
    """Whether a <think> block in its text may be private. If not, a prompt asked for the block."""
    lacks: frozenset[str] = frozenset()
    lacks_in_responses: frozenset[str] = frozenset()
    """Abilities that it has only through chat completions."""


_UNTRIMMED = {"top_k": 0, "min_p": 0, "presence_penalty": 0, "frequency_penalty": 0}

DIALECTS: Mapping[ServerKind, Dialect] = {
    "generic": Dialect(),
    "openai": Dialect("max_completion_tokens", reasoning_field="", reasons_in_text=False),
    "azure": Dialect("max_completion_tokens", reasoning_field=""),
    "openrouter": Dialect(
        neutral={
            "provider": {"require_parameters": True},
            "transforms": [],
            "plugins": [{"id": "context-compression", "enabled": False}],
        },
        reasoning_field="reasoning",
    ),
    "vllm": Dialect(
        neutral=_UNTRIMMED | {"repetition_penalty": 1},
        prefill={"continue_final_message": True, "add_generation_prompt": False},
        reasoning_field="reasoning",
    ),
    "llama.cpp": Dialect(
        neutral=_UNTRIMMED | {"repeat_penalty": 1},
        prefill={},
        lacks_in_responses=frozenset({"logprobs", "schema"}),
    ),
    "ollama": Dialect(
        reasoning_field="reasoning",
        lacks=frozenset({"raw", "classify"}),
        lacks_in_responses=frozenset({"logprobs"}),
    ),
}

_DOMAINS: Mapping[str, ServerKind] = {
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "openrouter.ai": "openrouter",
}


@cache
def kind_of(url: str) -> ServerKind:
    """The kind of server that a URL's host gives away."""
    name = f".{host(url)}"
    return next((k for domain, k in _DOMAINS.items() if name.endswith(f".{domain}")), "generic")
