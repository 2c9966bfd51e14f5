"""Grows its heap, and prints whatever it notices of other processes, signals and descriptors meanwhile."""

import contextlib
import ctypes
import os
import select
import signal
import sys
from pathlib import Path

WAIT_FOR_ALL, SET_CHILD_SUBREAPER = 0x40000000, 36
adopts = sys.argv[1] != "plain"
if sys.argv[1] == "subreaper":
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)

noticed = set()
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, lambda number, _: noticed.add(f"signal {number}"))
os.register_at_fork(before=lambda: noticed.add("fork"))


class Nosy:
    def __sizeof__(self):
        os.mkdir("its code ran")

    __repr__ = __len__ = __iter__ = __hash__ = __del__ = __sizeof__


ROWS = [Nosy()]
descriptors = os.listdir("/proc/self/fd")
for _ in range(256):
    reading, writing = os.pipe()
    ROWS.append(bytes(256 << 10))
    ROWS.append(bytes(1000))
    os.close(writing)
    if not select.select([reading], [], [], 0)[0]:
        noticed.add("a pipe stayed open")
    os.close(reading)
    if os.listdir("/proc/self/fd") != descriptors:
        noticed.add("descriptor")
    with contextlib.suppress(ChildProcessError):
        noticed.add(f"wait {os.waitpid(-1, os.WNOHANG | (0 if adopts else WAIT_FOR_ALL))}")
    if not adopts and Path(f"/proc/self/task/{os.getpid()}/children").read_text():
        noticed.add("child")
print(sorted(noticed), flush=True)
os._exit(0)
