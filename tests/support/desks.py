"""Starts the MCP server in mcp_desk.py."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.bank import calling
from support.killing import wait_for

DESK = [sys.executable, str(Path(__file__).with_name("mcp_desk.py"))]


@contextmanager
def desk_over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen([*DESK, str(port)]) as process:
        try:
            wait_for(lambda: _listens(port), process)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def doing(name, **arguments):
    """A model that makes one call in each turn, and repeats its result."""

    def model(seen):
        has_run = seen.body["messages"][-1]["role"] == "tool"
        return seen.last if has_run else calling(name, **arguments)

    return model
