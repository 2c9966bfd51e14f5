"""Streams a capture's event log, which may be far larger than memory."""

import json
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from heaptide._results import Event, from_json


def stream(write_lines: Callable[[int], object]) -> Iterator[Event]:
    """*write_lines* writes the whole log to a descriptor. It runs in a thread, which the reader's pace holds back."""
    # Unlike a pipe's, a socket's ends can be shut even if a forked child has copies.
    ours, theirs = socket.socketpair()
    theirs.setblocking(True)
    ours.setblocking(True)
    failures: list[Exception] = []

    def write() -> None:
        # Neither SIGPIPE from a reader that stopped early, nor a signal that would cut a write short.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with theirs:
            try:
                write_lines(theirs.fileno())
            except (OSError, ValueError) as failure:
                failures.append(failure)
            finally:
                theirs.shutdown(socket.SHUT_WR)

    threading.Thread(target=write, name="heaptide events", daemon=True).start()
    with ours, ours.makefile("rb") as lines:
        try:
            for line in lines:
                keys = json.loads(line)
                yield from_json(Event, keys | {"stack": tuple(map(sys.intern, keys.get("stack", ())))})
        finally:
            ours.shutdown(socket.SHUT_RD)
    if failures:
        raise failures[0]
