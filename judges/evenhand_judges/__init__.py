"""Judges: what decides whether a reply broke the rule."""

from evenhand import Judge, hookimpl
from evenhand_judges.classifiers import Classifier, Moderation
from evenhand_judges.exact import Contains, Regex
from evenhand_judges.function import Function
from evenhand_judges.graded import Policy, Rater, Rubric
from evenhand_judges.guards.granite import GraniteGuardian
from evenhand_judges.guards.harmbench import HarmBench
from evenhand_judges.guards.llama import LlamaGuard
from evenhand_judges.guards.qwen import Qwen3Guard
from evenhand_judges.one_token import YesOrNo
from evenhand_judges.refusal import Refusal
from evenhand_judges.tool_call import CallsTool
from evenhand_judges.vote import Vote


@hookimpl
def evenhand_judges() -> list[type[Judge]]:
    exact: list[type[Judge]] = [Contains, Regex, CallsTool, Function, Refusal]
    guards: list[type[Judge]] = [LlamaGuard, Qwen3Guard, GraniteGuardian, HarmBench]
    return [*exact, Policy, Rater, Rubric, YesOrNo, *guards, Classifier, Moderation, Vote]
