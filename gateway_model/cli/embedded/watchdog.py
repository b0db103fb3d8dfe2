"""End a server whose owner has gone. Run as a script: `watchdog.py PID LOG`.

The owner holds this process's stdin, and the system closes that however the owner ends. So no
signal handler is needed, and even SIGKILL leaves no model in memory. Standard library only.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path


def kill_tree(pid: int) -> None:
    """Kill a process that leads its own group, and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True, check=False)
    else:
        # macOS answers PermissionError for a group that holds only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_tree(int(sys.argv[1]))
    Path(sys.argv[2]).unlink(missing_ok=True)
