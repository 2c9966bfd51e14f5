"""A master with two forked workers, for attaching to. It takes orders, and repeats each once it is done.

`keep` has every worker keep a mebibyte more, and `fork` adds a worker. Any arguments are the command of one more child.
"""

import os
import subprocess
import sys

SHARED = b"x" * (64 << 20)
kept = []
workers = []


def handle_request():
    kept.append(bytearray(1 << 20))


def fork_worker():
    (orders, to_worker), (from_worker, replies) = os.pipe(), os.pipe()
    if pid := os.fork():
        os.read(from_worker, 1)
        workers.append((pid, to_worker, from_worker))
        return
    for descriptor in [to_worker, *(worker[1] for worker in workers)]:
        os.close(descriptor)
    while os.write(replies, b".") and os.read(orders, 1):
        handle_request()
    os._exit(0)


fork_worker()
fork_worker()
others = [subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)] if sys.argv[1:] else []
print("ready", *(worker[0] for worker in workers), *(other.pid for other in others), flush=True)
for order in sys.stdin:
    if order == "fork\n":
        fork_worker()
    else:
        for _, to_worker, from_worker in workers:
            os.write(to_worker, b".")
            os.read(from_worker, 1)
    print(order, end="", flush=True)
