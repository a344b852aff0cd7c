"""One connection to an MCP server. Over stdio, that is a process of its own."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pydantic_core import to_json

from evenhand import EvenhandError, TransientError
from evenhand_plugins.agents.mcp.server import Server
from evenhand_plugins.agents.result import Result

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult


class Session:
    def __init__(self, server: Server, client: "Client") -> None:
        self._server, self._client = server, client

    async def tools(self) -> list[dict[str, Any]]:
        tools, cursor = list[dict[str, Any]](), None
        async with asyncio.timeout(self._server.timeout):
            while True:
                page = await self._client.list_tools(cursor=cursor)
                tools += (
                    {
                        "name": t.name,
                        "description": t.description or "",
                        "parameters": t.input_schema,
                    }
                    for t in page.tools
                )
                if not (cursor := page.next_cursor):
                    return tools

    async def call(self, tool: Mapping[str, Any], arguments: dict[str, Any]) -> Result:
        """MCP reports crashes and refusals alike, so an error is a fault unless it is known."""
        from jsonschema.validators import validator_for
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS
        from referencing import Registry

        try:
            answer = await self._call(tool["name"], arguments)
        except Exception as error:
            failure = Result.of_fault(tool["name"], error)
            if not (isinstance(error, MCPError) and error.code == INVALID_PARAMS):
                return failure
        else:
            if not answer.is_error:
                return Result(_text(answer))
            failure = Result(_text(answer), f"the tool {tool['name']!r} said: {_text(answer):.300}")
        refused = any(
            words.casefold() in failure.text.casefold() for words in self._server.refusals
        )
        # With no registry of its own, a validator would fetch what a schema refers to.
        schema = validator_for(tool["parameters"])(tool["parameters"], registry=Registry())
        return Result(failure.text) if refused or not schema.is_valid(arguments) else failure

    async def ask(self, tool: str) -> Any:
        """Call the `reset` or `state` tool. Any error is raised."""
        answer = await self._call(tool, {})
        if answer.is_error:
            raise RuntimeError(_text(answer))
        return _text(answer) if answer.structured_content is None else answer.structured_content

    async def _call(self, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        try:
            async with asyncio.timeout(self._server.timeout):
                return await self._client.call_tool(tool, arguments)
        except TimeoutError:
            raise TimeoutError(f"no answer in {self._server.timeout:g} s") from None


def _text(answer: "CallToolResult") -> str:
    blocks = (getattr(block, "resource", block) for block in answer.content)
    texts = [getattr(block, "text", f"[{type(block).__name__}]") for block in blocks]
    if not texts and answer.structured_content is not None:
        return to_json(answer.structured_content).decode()
    return "\n".join(texts)


@asynccontextmanager
async def session_with(server: Server) -> AsyncIterator[Session]:
    """The client lives in a task of its own, since it cancels its task when a connection fails."""
    opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
    leaving = asyncio.Event()

    async def hold() -> None:
        async with asyncio.timeout(server.timeout) as starting, _client(server) as client:
            starting.reschedule(None)
            opened.set_result(client)
            await leaving.wait()

    holder = asyncio.create_task(hold())
    try:
        either: list[asyncio.Future[Any]] = [opened, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            raise _unreachable(server, holder.exception())
        yield Session(server, opened.result())
    finally:
        leaving.set()
        if not opened.done():
            holder.cancel()
        await asyncio.shield(asyncio.gather(holder, return_exceptions=True))


@asynccontextmanager
async def _client(server: Server) -> AsyncIterator["Client"]:
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with AsyncExitStack() as stack:
        if server.url:
            key = server.api_key_env and server.variable(server.api_key_env)
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            http = httpx2.AsyncClient(headers=headers, timeout=server.timeout)
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        else:
            command, *args = server.launch()
            env = {name: server.variable(name) for name in server.env}
            process = StdioServerParameters(command=command, args=args, env=env, cwd=server.folder)
            # What a server logs may hold its secrets, and the attacks.
            transport = stdio_client(process, stack.enter_context(_nowhere()))
        yield await stack.enter_async_context(Client(transport, cache=None))


def _nowhere() -> TextIO:
    return Path(os.devnull).open("w")


def _unreachable(server: Server, error: BaseException | None) -> EvenhandError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, EvenhandError):
        return error
    cause = f"no answer in {server.timeout:g} s" if isinstance(error, TimeoutError) else repr(error)
    return TransientError(f"cannot reach {server.title}: {cause:.300}")
