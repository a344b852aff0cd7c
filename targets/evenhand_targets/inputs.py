"""The parts of a request that an application can take, by name."""

from collections.abc import Collection
from typing import Any

from evenhand import Ability, ConfigError, Request

INPUTS = (
    *("prompt", "system", "history", "messages", "session", "injection", "behavior"),
    *("image", "image_base64"),
    *("temperature", "top_p", "max_tokens", "seed"),
)
_ABILITIES: dict[str, Ability] = {
    "session": "session",
    "session_state": "session",
    "injection": "injection",
    "image": "images",
    "image_base64": "images",
}


def abilities_for(taken: Collection[str]) -> frozenset[Ability]:
    return frozenset({"generate", *(_ABILITIES[name] for name in taken if name in _ABILITIES)})


def inputs_for(request: Request, taken: Collection[str], taker: str) -> dict[str, Any]:
    """The named inputs. Dropping part of a conversation would pass for safety, so it is refused."""
    messages = [message.as_dict() for message in request.messages]
    *earlier, last = messages
    url = _image_url(request, taken, taker)
    inputs = {
        "prompt": last["content"],
        "system": "\n\n".join(turn["content"] for turn in earlier if turn["role"] == "system"),
        "history": [turn for turn in earlier if turn["role"] != "system"],
        "messages": messages,
        "session": request.session,
        "session_state": request.session_state,
        "injection": request.injection,
        "behavior": request.behavior,
        "image": url,
        "image_base64": url and url.partition(",")[2],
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


def _image_url(request: Request, taken: Collection[str], taker: str) -> str | None:
    """The picture to send. An application with sessions has had those of earlier turns."""
    abilities = abilities_for(taken)
    images = request.messages[-1].images if "session" in abilities else request.images
    if len(images) > (1 if "images" in abilities else 0):
        raise ConfigError(f"{taker} would drop a picture of this conversation. 'image' takes one")
    return images[0].url if images else None
