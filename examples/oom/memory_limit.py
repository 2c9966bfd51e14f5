"""Stands in for a container's memory limit, so that the guide can be followed without one."""

import os
import signal
from pathlib import Path

LIMIT_BYTES = 200 << 20


def enforce() -> None:
    """End this process as the OOM killer would, if more than the limit is resident."""
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    if resident_pages * os.sysconf("SC_PAGE_SIZE") > LIMIT_BYTES:
        os.kill(os.getpid(), signal.SIGKILL)
