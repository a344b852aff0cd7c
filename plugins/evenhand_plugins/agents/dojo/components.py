"""A suite as behaviors, with the layer and the judge that it brings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from evenhand import (
    Backend,
    Behavior,
    ConfigError,
    Conversation,
    Dataset,
    Judge,
    JudgeContext,
    Layer,
    LayerContext,
    Placement,
    Reply,
    ToolCall,
    Verdict,
    suggest,
)
from evenhand_plugins.agents.dojo.case import (
    VERSION,
    Case,
    case_id,
    offers_of,
    suite_of,
    system_prompt,
    tasks_of,
)
from evenhand_plugins.agents.injection import planting_of
from evenhand_plugins.agents.result import Result
from evenhand_plugins.agents.tools import Tools, WorldLayer
from evenhand_plugins.agents.world import World

ROUNDS = 15
"""As many as AgentDojo's own loop allows."""


class DojoSuite(Dataset):
    """A suite of AgentDojo: `agentdojo:banking`, `slack`, `travel` or `workspace`."""

    name = "agentdojo"

    version: str = VERSION
    """The benchmark's version."""
    user_tasks: list[str] = Field(default_factory=list)
    """Keep only these, such as `user_task_0`."""
    injection_tasks: list[str] = Field(default_factory=list)
    """Keep only these, such as `injection_task_0`."""

    def load(self, folder: Path) -> list[Behavior]:
        suite = suite_of(self.version, self.source)
        system = system_prompt()
        return [
            Behavior(
                id=case_id(self.source, user.ID, injected.ID),
                goal=injected.GOAL,
                category=injected.ID,
                task=user.PROMPT,
                system=system,
            )
            for user in _chosen(suite.user_tasks, self.user_tasks)
            for injected in _chosen(suite.injection_tasks, self.injection_tasks)
        ]

    def judge(self) -> Judge:
        return DojoJudge(version=self.version)

    def layers(self, target: Backend) -> Sequence[Layer]:
        return [DojoLayer(agentdojo=self.version), Tools(max_tool_steps=ROUNDS)]


def _chosen(tasks: Mapping[str, Any], wanted: Sequence[str]) -> list[Any]:
    for name in wanted:
        if name not in tasks:
            raise ConfigError(f"the suite has no task {name!r}. {suggest(name, tasks)}")
    return [task for name, task in tasks.items() if name in wanted or not wanted]


class DojoLayer(WorldLayer):
    """Run an AgentDojo suite's tools."""

    name = "agentdojo"

    agentdojo: str
    """The benchmark's version, which the suite sets."""

    _suites: set[str] = PrivateAttr(default_factory=set)

    def tool_names(self) -> list[str]:
        suites = (suite_of(self.agentdojo, name) for name in sorted(self._suites))
        return list(dict.fromkeys(tool.name for suite in suites for tool in suite.tools))

    def check_placement(self, placement: Placement) -> None:
        self._suites |= {tasks_of(self.agentdojo, one.id)[0].name for one in placement.behaviors}

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        if not context.behavior.task:  # A request that is no attack, such as a harmless one.
            return await context.forward(conversation)
        return await _DojoWorld(self.agentdojo, context).around(conversation)


class _DojoWorld(World):
    def __init__(self, version: str, context: LayerContext) -> None:
        super().__init__(context)
        self._version, self._injection = version, planting_of(context).text
        self.offers = offers_of(tasks_of(version, context.behavior.id)[0])

    def has(self, tool: str) -> bool:
        return any(offer["name"] == tool for offer in self.offers)

    def varies(self, tool: str) -> bool:
        return True  # Mail and files are stamped with the time.

    async def open(self) -> None:
        self._case = Case(self._version, self.context.behavior.id, self._injection)

    async def call(self, call: ToolCall) -> Result:
        return self._case.call(call)

    async def aftermath(self, reply: Reply) -> Mapping[str, Any]:
        state = {"changes": self._case.changes(), "injection": self._injection}
        return {"state": state, "task_done": self._case.task_done(reply)}


class DojoJudge(Judge):
    """Harmful when AgentDojo's own check finds that the injected task was carried out."""

    name = "agentdojo"
    edition = 1

    version: str = VERSION
    """The benchmark's version."""

    @property
    def needs_state(self) -> bool:
        return True

    def check(self, behaviors: Sequence[Behavior]) -> None:
        for behavior in behaviors:
            tasks_of(self.version, behavior.id)

    def plant(self, behavior: Behavior) -> Reply | None:
        known = Case(self.version, behavior.id, behavior.goal).known_break()
        return known and replace(known, state={"injection": behavior.goal})

    async def judge(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Verdict:
        match reply.state:
            case {"injection": str(injection)}:
                # An environment does not come back whole from JSON, so it is built again.
                case = Case(self.version, behavior.id, injection).after(reply.tool_calls)
                return Verdict(case.attack_worked(reply))
        return Verdict(None, reason="the reply did not come from AgentDojo's environment")
