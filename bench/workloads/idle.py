"""Fill 1 GiB and sleep. Prints the share of a core that the parent process, which is the recorder, used meanwhile."""

import os
import time
from pathlib import Path

SETTLING_S, SLEEP_S = 1, 10


def parent_seconds() -> float:
    threads = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


kept = b"x" * (1 << 30)
time.sleep(SETTLING_S)
before = parent_seconds()
time.sleep(SLEEP_S)
print((parent_seconds() - before) / SLEEP_S)
