"""The layers that make a model an application: a system prompt, injected text and tools."""

from evenhand import Column, Layer, hookimpl
from evenhand_plugins.agents.columns import TASK_DONE, UNREAD
from evenhand_plugins.agents.images import Images
from evenhand_plugins.agents.injection import Injection
from evenhand_plugins.agents.system import System
from evenhand_plugins.agents.tool import Tool
from evenhand_plugins.agents.tools import Tools

__all__ = ["Tool"]


@hookimpl
def evenhand_layers() -> list[type[Layer]]:
    return [Injection, Images, System, Tools]


@hookimpl
def evenhand_columns() -> list[Column]:
    return [TASK_DONE, UNREAD]
