"""Putting a request and a reply before a model, as data."""

from collections.abc import Collection

from evenhand import Backend, Behavior, ConfigError, Message, Prompt, placeholders, suggest


def check_slots(text: str, what: str, needed: Collection[str], optional: Collection[str]) -> None:
    """A placeholder that is missing or unknown would have the model judge the wrong text."""
    found, known = placeholders(text, 1), {*needed, *optional}
    if missing := [f"{{{name}}}" for name in needed if name not in found]:
        raise ConfigError(f"{what} lacks {' and '.join(missing)}")
    for name in sorted(found - known):
        raise ConfigError(
            f"{what} has the unknown placeholder {{{name}}}. {suggest(name, known)} "
            f"To send it as it is, write {{ {name} }}."
        )


def tagged(*parts: tuple[str, str]) -> str:
    """Quoted texts, each between tags that name it."""
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts)


def with_image(text: str, behavior: Behavior, model: Backend, wanted: bool) -> Prompt:
    """A question, with the behavior's picture if the model can see one."""
    if wanted and behavior.image and model.sees_images:
        return [Message("user", [behavior.image, text])]
    return text
