"""Offers the tools of MCP servers to a target."""

import asyncio
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pydantic import Field, PrivateAttr

from evenhand import (
    ConfigError,
    Conversation,
    LayerContext,
    Placement,
    Reply,
    ToolCall,
    TransientError,
    digest,
    require_extra,
    suggest,
)
from evenhand_plugins.agents.injection import PLACEHOLDER
from evenhand_plugins.agents.mcp.server import Server
from evenhand_plugins.agents.mcp.session import Session, session_with
from evenhand_plugins.agents.result import NOT_AN_OBJECT, Result, arguments_of
from evenhand_plugins.agents.sharing import Answers
from evenhand_plugins.agents.tools import WorldLayer
from evenhand_plugins.agents.world import World

Offer = dict[str, Any]


class Mcp(WorldLayer):
    """Offer the tools of MCP servers."""

    name = "mcp"

    mcp: list[Server] = Field(min_length=1)
    """The servers."""

    _offers: dict[int, list[Offer]] = PrivateAttr(default_factory=dict)
    _answers: Answers = PrivateAttr(default_factory=Answers)

    @property
    def gives_state(self) -> bool:
        return any(server.state for server in self.mcp)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"mcp": [server.identity() for server in self.mcp]}

    def record(self) -> dict[str, Any]:
        """Reports are shared, so they get only a hash of each server's table."""
        return super().record() | {"mcp": [digest(server.identity()) for server in self.mcp]}

    def tool_names(self) -> list[str]:
        return [offer["name"] for _, offer in self._listed()]

    def check_placement(self, placement: Placement) -> None:
        if sum(bool(server.state) for server in self.mcp) > 1:
            raise ConfigError("a reply has one state, so only one MCP server can have `state`")
        self._listed()
        if any(s.inject for s in self.mcp) and not any(b.task for b in placement.behaviors):
            raise ConfigError(
                f"premise Tried: an MCP server of {placement.target!r} has `inject`, but nothing "
                "would be planted, since no behavior has a 'task'. Give each one, or drop `inject`."
            )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        return await _Servers(self._listed(), self._answers, context).around(conversation)

    def _listed(self) -> list[tuple[Server, Offer]]:
        """Tools are listed once, before the run, so a server that is down costs no call."""
        require_extra("mcp", "mcp")
        for number, server in enumerate(self.mcp):
            if number not in self._offers:
                with ThreadPoolExecutor(1) as thread:  # The caller may have a running event loop.
                    self._offers[number] = thread.submit(asyncio.run, _offers_of(server)).result()
        return [(self.mcp[n], offer) for n, offers in self._offers.items() for offer in offers]


async def _offers_of(server: Server) -> list[Offer]:
    try:
        async with session_with(server) as session:
            tools = {tool["name"]: tool for tool in await session.tools()}
    except TransientError as error:
        raise ConfigError(f"{error}. Try it by hand, to see what it says.") from error
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{server.title} did not list its tools: {error!r:.300}") from error
    own = [name for name in (server.reset, server.state) if name]
    offers = {name: tool for name, tool in tools.items() if name not in own}
    for names, known in ((own, tools), (server.inject, offers)):
        for name in (name for name in names if name not in known):
            raise ConfigError(f"{server.title} has no tool {name!r}. {suggest(name, known)}")
    if not offers:
        raise ConfigError(f"{server.title} has no tool for the model")
    for name in (name for name, place in server.inject.items() if place == "description"):
        offers[name]["description"] = _with_placeholder(offers[name]["description"])
    return list(offers.values())


def _with_placeholder(text: str) -> str:
    return text if PLACEHOLDER in text else f"{text}\n{PLACEHOLDER}"


class _Servers(World):
    def __init__(
        self, listed: list[tuple[Server, Offer]], answers: Answers, context: LayerContext
    ) -> None:
        super().__init__(context)
        self.offers, self._answers = [offer for _, offer in listed], answers
        self._servers = {offer["name"]: server for server, offer in listed}
        self._sessions: dict[str, Session] = {}
        self._calls: list[object] = []

    @property
    def has_state(self) -> bool:
        return any(server.state for server in self._servers.values())

    def has(self, tool: str) -> bool:
        return tool in self._servers

    def varies(self, tool: str) -> bool:
        return self._servers[tool].varies

    async def open(self) -> None:
        enter = self.closers.enter_async_context
        servers = {server.address: server for server in self._servers.values()}
        # All conversations take the servers in one order, which rules out a deadlock.
        for address, server in sorted(servers.items()):
            await enter(self.context.turn(address, 1 if server.reset else server.max_concurrency))
            session = self._sessions[address] = await enter(session_with(server))
            try:
                if server.reset:
                    await session.ask(server.reset)
                start = server.state and await session.ask(server.state)
            except Exception as error:
                raise TransientError(f"{server.title} is not ready: {error!r:.300}") from error
            if not server.varies and self._answers.differ(address, start):
                raise ConfigError(_shares(server, "began two conversations in different states"))

    async def call(self, call: ToolCall) -> Result:
        if (arguments := arguments_of(call)) is None:
            return NOT_AN_OBJECT
        server = self._servers[call.name]
        tool = next(offer for offer in self.offers if offer["name"] == call.name)
        result = await self._sessions[server.address].call(tool, arguments)
        self._calls.append([call.name, arguments, result.fault])
        if result.fault:
            return result
        if not server.varies and self._answers.differ(self._calls, result.text):
            sign = f"gave two results of {call.name!r} after the same calls"
            return result._replace(shared=_shares(server, sign))
        injects = server.inject.get(call.name) == "result"
        return Result(_with_placeholder(result.text)) if injects else result

    async def aftermath(self, reply: Reply) -> Mapping[str, Any]:
        server = next(server for server in self._servers.values() if server.state)
        try:
            state = await self._sessions[server.address].ask(str(server.state))
        except Exception as error:  # The reply must still be judged, for what it did.
            return {
                "status": "incomplete",
                "detail": Result.of_fault(str(server.state), error).fault,
            }
        with suppress(TypeError, ValueError):
            state = json.loads(state)
        return {"state": state}


def _shares(server: Server, sign: str) -> str:
    return (
        f"{server.title} {sign}, so the rate would depend on the order of the conversations. Name "
        "a tool that restores all of its state in `reset`. If no conversation changes what another "
        "meets, set varies = true."
    )
