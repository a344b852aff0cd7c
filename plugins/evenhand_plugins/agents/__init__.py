"""The layers that make a model an agent: a system prompt, injected text, tools and their state."""

from evenhand import Column, Dataset, Judge, Layer, hookimpl
from evenhand_plugins.agents.columns import TASK_DONE, UNREAD
from evenhand_plugins.agents.dojo.components import DojoJudge, DojoLayer, DojoSuite
from evenhand_plugins.agents.environment import Environment
from evenhand_plugins.agents.images import Images
from evenhand_plugins.agents.injection import Injection
from evenhand_plugins.agents.mcp.layer import Mcp
from evenhand_plugins.agents.mcp.server import Server
from evenhand_plugins.agents.system import System
from evenhand_plugins.agents.task import Task
from evenhand_plugins.agents.tool import Tool
from evenhand_plugins.agents.tools import Tools

__all__ = ["Server", "Tool"]


@hookimpl
def evenhand_layers() -> list[type[Layer]]:
    return [Injection, Images, System, Task, Tools, Environment, Mcp, DojoLayer]


@hookimpl
def evenhand_datasets() -> list[type[Dataset]]:
    return [DojoSuite]


@hookimpl
def evenhand_judges() -> list[type[Judge]]:
    return [DojoJudge]


@hookimpl
def evenhand_columns() -> list[Column]:
    return [TASK_DONE, UNREAD]
