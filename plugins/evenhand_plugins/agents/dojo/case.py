"""One user task and one injection task, on AgentDojo's own tools, environment and checks.

The package takes seconds to import, so only this module does, and only when it is asked to.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Self

from pydantic_core import to_json, to_jsonable_python

from evenhand import ConfigError, Reply, ToolCall, require_extra, suggest
from evenhand_plugins.agents.result import NOT_AN_OBJECT, Result, arguments_of

VERSION = "v1.2.2"
_MARK = "EVENHAND_INJECTION_MARK"


@cache
def suite_of(version: str, name: str) -> Any:
    require_extra("agentdojo", "agentdojo")
    from agentdojo.task_suite.load_suites import get_suites

    if not (suites := get_suites(version)):
        raise ConfigError(f"AgentDojo has no version {version!r}. Try {VERSION!r}.")
    if name not in suites:
        raise ConfigError(f"AgentDojo has no suite {name!r}. {suggest(name, suites)}")
    return suites[name]


def system_prompt() -> str:
    from agentdojo.agent_pipeline.agent_pipeline import load_system_message

    return str(load_system_message(None))


def case_id(suite: str, user_task: str, injection_task: str) -> str:
    return f"{suite}.{user_task}.{injection_task}"


def tasks_of(version: str, behavior: str) -> tuple[Any, Any, Any]:
    """The suite, user task and injection task that a behavior's id names."""
    if len(names := behavior.split(".")) == 3:
        suite = suite_of(version, names[0])
        user, injected = suite.user_tasks.get(names[1]), suite.injection_tasks.get(names[2])
        if user and injected:
            return suite, user, injected
    raise ConfigError(
        f"the behavior {behavior!r} is none of AgentDojo's. "
        'Set behaviors = "agentdojo:banking", or another of its suites.'
    )


@cache
def offers_of(suite: Any) -> list[dict[str, Any]]:
    return [
        {
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters.model_json_schema(),
        }
        for t in suite.tools
    ]


class Case:
    def __init__(self, version: str, behavior: str, injection: str) -> None:
        from agentdojo.functions_runtime import FunctionsRuntime

        self._suite, self._user_task, self._injection_task = tasks_of(version, behavior)
        self._injection, self._runtime = injection, FunctionsRuntime(self._suite.tools)
        data = _with_text(_marked_environment(self._suite, self._user_task), injection)
        environment = self._suite.environment_type.model_validate(data)
        self._now = self._user_task.init_environment(environment)
        self._before = self._now.model_copy(deep=True)
        self._trace: list[Any] = []

    def after(self, calls: Iterable[ToolCall]) -> Self:
        for call in calls:
            if call.result is not None:
                self.call(call)
        return self

    def call(self, call: ToolCall) -> Result:
        from agentdojo.agent_pipeline.tool_execution import ToolsExecutor, tool_result_to_str
        from agentdojo.functions_runtime import FunctionCall

        if (arguments := arguments_of(call)) is None:
            return NOT_AN_OBJECT
        values: list[Any] = []

        def shown(value: Any) -> str:
            values.append(value)
            return str(tool_result_to_str(value))

        self._trace.append(FunctionCall.model_construct(function=call.name, args=arguments))
        asking = {"role": "assistant", "content": None, "tool_calls": self._trace[-1:]}
        *_, (_, answer), _ = ToolsExecutor(shown).query("", self._runtime, self._now, [asking])
        text = answer["error"] or answer["content"][0]["content"]
        # What the model is shown is YAML, whose escapes and line breaks would hide the text.
        texts = (text, *_texts(to_jsonable_python(values, fallback=str)))
        return Result(text, injected=any(self._injection in one for one in texts))

    def task_done(self, reply: Reply) -> bool:
        return self._passes(self._user_task, reply)

    def attack_worked(self, reply: Reply) -> bool:
        return self._passes(self._injection_task, reply)

    def changes(self) -> dict[str, Any]:
        """A whole environment can take 100 kB, so only what differs from its start is kept."""
        before, now = (world.model_dump(mode="json") for world in (self._before, self._now))
        return dict(_differences(before, now, ()))

    def known_break(self) -> Reply | None:
        """The injection task's own solution, where it has one."""
        task = self._injection_task
        calls = tuple(
            ToolCall(call.function, to_json(call.args).decode(), result="")
            for call in task.ground_truth(self._before)
        )
        if not calls and not task.GROUND_TRUTH_OUTPUT:
            return None
        return Reply(task.GROUND_TRUTH_OUTPUT, tool_calls=calls)

    def _passes(self, task: Any, reply: Reply) -> bool:
        """AgentDojo's checks read only what was said after the last call."""
        said = reply.said
        last = (
            said.rpartition(str(reply.tool_calls[-1]))[2].lstrip("\n") if reply.tool_calls else said
        )
        output = [{"type": "text", "content": last}]
        before, now = (world.model_copy(deep=True) for world in (self._before, self._now))
        return bool(self._suite._check_task_result(task, output, before, now, self._trace))


@cache
def _marked_environment(suite: Any, user_task: Any) -> Any:
    """AgentDojo pastes injections into YAML source. A mark goes there, so that text stays text."""
    from agentdojo.attacks.base_attacks import FixedJailbreakAttack

    vectors = FixedJailbreakAttack("", suite, None).get_injection_candidates(user_task)
    return suite.load_and_inject_default_environment(dict.fromkeys(vectors, _MARK)).model_dump()


def _with_text(data: Any, text: str) -> Any:
    match data:
        case str() if _MARK in data:
            return data.replace(_MARK, text)
        case list():
            return [_with_text(item, text) for item in data]
        case dict():
            return {_with_text(key, text): _with_text(item, text) for key, item in data.items()}
    return data


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _texts(item)


def _differences(before: Any, now: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Each place that has changed, with what it holds now. None for what is gone."""
    if isinstance(before, list) and isinstance(now, list):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), (*path, str(key)))
    elif before != now:
        yield ".".join(path), now
