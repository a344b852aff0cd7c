"""Model back ends."""

from evenhand import Backend, hookimpl
from evenhand.testing import Scripted
from evenhand_targets.function import Function
from evenhand_targets.local import Transformers
from evenhand_targets.providers import Anthropic, Bedrock, Gemini
from evenhand_targets.remote.http import Http
from evenhand_targets.remote.openai import OpenAI
from evenhand_targets.vllm import Vllm


@hookimpl
def evenhand_targets() -> list[type[Backend]]:
    return [OpenAI, Anthropic, Gemini, Bedrock, Transformers, Vllm, Http, Function, Scripted]
