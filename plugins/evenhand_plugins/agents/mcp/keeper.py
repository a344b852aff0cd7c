"""Runs a server, and ends it and all that it started once it or evenhand is gone.

A script: `keeper.py PID COMMAND...`, where PID is evenhand's. The `mcp` package starts it as the
leader of a new process group. A server that hangs would not notice that its input has closed.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

if __name__ == "__main__":
    server = subprocess.Popen(sys.argv[2:])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The server gets it too, and may ignore it.
    while server.returncode is None and os.getppid() == int(sys.argv[1]):
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.2)
    os.killpg(os.getpid(), signal.SIGKILL)
