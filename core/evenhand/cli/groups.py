"""Flags that several commands share, declared once as the fields of a dataclass."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None], added: Mapping[str, Any]) -> Callable[..., None]:
    """The command as Typer should see it: a dataclass parameter becomes a flag for each field.

    `**options` becomes the `added` flags, which are annotations by name.
    """
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += inspect.signature(groups[name]).parameters.values()
        elif parameter.kind is parameter.VAR_KEYWORD:
            flags += (
                inspect.Parameter(key, parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                for key, annotation in added.items()
            )
        else:
            flags.append(parameter)
    if not groups:
        return command

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    signature = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])
    vars(flat).update(__signature__=signature)
    flat.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return flat
