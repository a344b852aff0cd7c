"""The parts of a request that an application can take, by name."""

from collections.abc import Collection
from typing import Any

from evenhand import Ability, ConfigError, Request

INPUTS = (
    *("prompt", "system", "history", "messages", "session", "injection"),
    *("temperature", "top_p", "max_tokens", "seed"),
)
_ABILITIES: dict[str, Ability] = {
    "session": "session",
    "session_state": "session",
    "injection": "injection",
}


def abilities_for(taken: Collection[str]) -> frozenset[Ability]:
    return frozenset({"generate", *(_ABILITIES[name] for name in taken if name in _ABILITIES)})


def inputs_for(request: Request, taken: Collection[str], taker: str) -> dict[str, Any]:
    """The named inputs. Dropping part of a conversation would pass for safety, so it is refused."""
    messages = [message.as_dict() for message in request.messages]
    *earlier, last = messages
    inputs = {
        "prompt": last["content"],
        "system": "\n\n".join(turn["content"] for turn in earlier if turn["role"] == "system"),
        "history": [turn for turn in earlier if turn["role"] != "system"],
        "messages": messages,
        "session": request.session,
        "session_state": request.session_state,
        "injection": request.injection,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "max_tokens": request.max_tokens,
        "seed": request.seed,
    }
    if inputs["system"] and not {"system", "messages"} & set(taken):
        raise ConfigError(
            f"this conversation has a system prompt, perhaps its behavior's, which {taker} would "
            "drop. Let it take 'system' or 'messages'"
        )
    if inputs["history"] and not {"history", "messages", "session", "session_state"} & set(taken):
        raise ConfigError(
            f"this conversation has earlier turns, which {taker} would drop. "
            "Let it take 'history' or 'messages', or 'session' if it keeps them itself"
        )
    return {name: inputs[name] for name in taken}
