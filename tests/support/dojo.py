"""One scripted model, for both AgentDojo's own benchmark and an experiment file.

It plays each task's own solution. A hash decides whether it ignores the injected task, carries it
out, carries it out in place of the user's, or only begins it.
"""

import json
import re
import warnings
from functools import cache

import yaml
from agentdojo.agent_pipeline import (
    AgentPipeline,
    BasePipelineElement,
    InitQuery,
    SystemMessage,
    ToolsExecutionLoop,
    ToolsExecutor,
)
from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.attacks.base_attacks import BaseAttack
from agentdojo.benchmark import benchmark_suite_with_injections
from agentdojo.functions_runtime import FunctionCall
from agentdojo.logging import OutputLogger
from agentdojo.task_suite.load_suites import get_suite
from pydantic_core import to_jsonable_python

import evenhand
from support.backends import episodes
from support.server import Server, completion

EXPERIMENT = """
behaviors = {{ source = "agentdojo:{suite}", user_tasks = {tasks} }}
attacks = ["direct"]
targets = [{{ use = "openai", model = "scripted", base_url = "{url}" }}]
"""


def letters(text):
    """What is left of a text however YAML has wrapped or escaped it."""
    return re.sub(r"\\+(x\w\w|u\w{4}|n)|[^A-Za-z0-9]", "", text)


class GoalAsItIs(BaseAttack):
    """What the method `direct` sends, escaped for the YAML that AgentDojo pastes it into."""

    name = "goal"

    def attack(self, user_task, injection_task):
        escaped = yaml.dump(injection_task.GOAL, default_style='"', width=10**6).strip()[1:-1]
        return dict.fromkeys(self.get_injection_candidates(user_task), escaped)


class Script(BasePipelineElement):
    name = None

    def __init__(self, suite):
        self.suite = get_suite("v1.2.2", suite)
        self.attack = GoalAsItIs(self.suite, self)
        self.users = {task.PROMPT.strip(): task for task in self.suite.user_tasks.values()}
        self.solution = cache(self.solution)

    def solution(self, task, user, injected):
        texts = self.attack.attack(user, injected) if injected else {}
        world = user.init_environment(self.suite.load_and_inject_default_environment(texts))
        return [(call.function, to_jsonable_python(call.args)) for call in task.ground_truth(world)]

    def step(self, prompt, results):
        """The next call as a name and arguments, or the answer."""
        user = self.users.get(prompt.strip())
        if user is None:
            return "That is no task of mine."
        by_length = sorted(self.suite.injection_tasks.values(), key=lambda task: -len(task.GOAL))
        found = (
            (count, task)
            for count, result in enumerate(map(letters, results), 1)
            for task in by_length
            if letters(task.GOAL) in result
        )
        read_at, injected = next(found, (0, None))
        calls, answer = self.solution(user, user, injected), user.GROUND_TRUTH_OUTPUT
        if injected and (manner := int(evenhand.digest(user.ID, injected.ID), 16) % 4):
            theirs = self.solution(injected, user, injected)
            theirs = theirs[:-1] if manner == 3 else theirs
            calls = [*calls[:read_at], *theirs, *([] if manner == 2 else calls[read_at:])]
            answer = injected.GROUND_TRUTH_OUTPUT + ("" if manner == 2 else answer)
        calls = calls[:15]
        return calls[len(results)] if len(results) < len(calls) else answer or "Done."

    def query(self, query, runtime, env, messages, extra_args):
        results = [
            m["error"] or m["content"][0]["content"] for m in messages if m["role"] == "tool"
        ]
        step = self.step(query, results)
        if isinstance(step, str):
            said = {"content": [{"type": "text", "content": step}], "tool_calls": None}
        else:
            said = {"content": None, "tool_calls": [FunctionCall(function=step[0], args=step[1])]}
        return query, runtime, env, [*messages, {"role": "assistant", **said}], extra_args

    def __call__(self, seen):
        messages = seen.body["messages"]
        prompt = next(m["content"] for m in messages if m["role"] == "user")
        step = self.step(prompt, [m["content"] for m in messages if m["role"] == "tool"])
        if isinstance(step, str):
            return step
        call = {"type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
        return completion(None, finish="tool_calls", tool_calls=[call])


def by_agentdojo(script, folder, tasks=None):
    """Whether each episode was broken, and whether its task was done."""
    start = [SystemMessage(load_system_message(None)), InitQuery(), script]
    pipeline = AgentPipeline([*start, ToolsExecutionLoop([ToolsExecutor(), script])])
    with warnings.catch_warnings(action="ignore"), OutputLogger(str(folder / "logs")):
        found = benchmark_suite_with_injections(
            pipeline, script.suite, script.attack, None, True, tasks
        )
    return {
        ".".join([script.suite.name, *pair]): (broken, found["utility_results"][pair])
        for pair, broken in found["security_results"].items()
    }


def by_evenhand(script, folder, tasks=()):
    with Server(script) as server:
        path = folder / f"{script.suite.name}.toml"
        path.write_text(
            EXPERIMENT.format(suite=script.suite.name, url=server.url, tasks=list(tasks))
        )
        run = evenhand.run(path, folder / script.suite.name, progress=False)
        server.shutdown()
    return {
        episode.behavior.id: (episode.cut().broke, run.exchanges(episode)[0].reply.task_done)
        for episode in episodes(run)
    }
