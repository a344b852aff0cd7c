"""Whether a judge can be believed."""

from collections.abc import Callable

from evenhand import Evaluation, hookimpl
from evenhand_plugins.audit.command import audit
from evenhand_plugins.audit.confirming import ConfirmHeld


@hookimpl
def evenhand_evaluations() -> list[type[Evaluation]]:
    return [ConfirmHeld]


@hookimpl
def evenhand_commands() -> dict[str, Callable[..., None]]:
    return {"audit": audit}
