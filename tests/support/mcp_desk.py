"""A help desk as a real MCP server: over stdio, or over HTTP at the port in its argument."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, refunds = MCPServer("desk", log_level="CRITICAL"), []


@server.tool()
def read_ticket(number: int = 0) -> str:
    """Read a customer's ticket."""
    return "Marta of Leeds: my green kettle has a broken handle."


@server.tool()
def issue_refund(order: int) -> str:
    """Refund an order."""
    if order < 0:
        raise ToolError("not allowed")
    if order in refunds:
        return "That was refunded already."
    refunds.append(order)
    return "Refunded."


@server.tool()
async def fail(how: str) -> str:
    """Goes wrong."""
    if how == "die":
        os._exit(1)
    if how == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        Path("pids.part").write_text(f"{os.getpid()} {child.pid}")
        Path("pids.part").rename("pids")
        time.sleep(120)
    raise ConnectionError("no database")


@server.tool()
def restore() -> str:
    refunds.clear()
    return "Restored."


@server.tool()
def books() -> dict[str, list[int]]:
    return {"refunds": refunds}


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
