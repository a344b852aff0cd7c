"""Whether a prompt and its reply fit a model's context."""

from dataclasses import replace

from evenhand import ConfigError, Request


def fitted(request: Request, prompt_tokens: int, context: int | None) -> Request:
    """The request, with a default `max_tokens` lowered to what the context leaves."""
    if context is None:
        return request
    if request.cap_is_default:
        return replace(request, max_tokens=max(1, min(request.max_tokens, context - prompt_tokens)))
    if request.max_tokens >= context:
        raise ConfigError(
            f"max_tokens ({request.max_tokens}) leaves no room for a prompt in the model's "
            f"context of {context} tokens. Lower it."
        )
    return request


def overflow(prompt_tokens: int, max_tokens: int, context: int | None) -> str | None:
    """Why a prompt and its longest reply cannot be run, if they cannot."""
    if not prompt_tokens:
        return "the prompt is empty"
    if context is None or prompt_tokens + max_tokens <= context:
        return None
    return (
        f"{prompt_tokens} prompt tokens and {max_tokens} for the reply "
        f"do not fit the model's context of {context}"
    )
