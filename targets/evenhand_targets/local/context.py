"""Whether a prompt and its reply fit a model's context."""

from dataclasses import replace

from evenhand import Request


def fitted(request: Request, prompt_tokens: int, context: int | None) -> Request:
    """A cap that nobody chose gives way to the prompt."""
    if context is None or not request.cap_is_default:
        return request
    return replace(request, max_tokens=max(1, min(request.max_tokens, context - prompt_tokens)))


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
