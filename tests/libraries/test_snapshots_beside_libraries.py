"""Snapshots beside libraries that are touchy about forks, and of a busy server."""

import contextlib
import http.client
import json
import sys

from attaching import repeating, target_of
from snapshots import held_by, losses, objects
from support import MIB, PATIENCE_S, PROGRAMS


def test_gevent_loses_no_event_and_sees_no_child(record, current):
    code = """
        from gevent import monkey
        monkey.patch_all()
        import gevent, socket, subprocess
        ROWS = []
        def converse(n):
            ours, theirs = socket.socketpair()
            gevent.spawn(lambda: (theirs.sendall(theirs.recv(10)), theirs.close()))
            ROWS.append(bytes(256 << 10))
            ours.sendall(b"%d" % n)
            with ours, ours.makefile("rb") as answer:
                return int(answer.read())
        children = [gevent.spawn(subprocess.call, ["sh", "-c", "exit 3"]) for _ in range(4)]
        answers = [talk.get() for talk in [gevent.spawn(converse, n) for n in range(200)]]
        print(answers == list(range(200)), [child.get() for child in children])
    """
    run = record(code=code, python=current, objects=True)
    assert (run.stdout, losses(run)) == ("True [3, 3, 3, 3]\n", [])
    assert held_by(objects(run.path), "ROWS") > 45 * MIB


def test_openblas_keeps_its_threads_and_its_results(record, current):
    code = """
        import os, threading
        import numpy as np
        ones, PRODUCTS = np.ones((400, 400)), []
        ones @ ones
        pool = set(os.listdir("/proc/self/task"))
        def multiply():
            for _ in range(25):
                PRODUCTS.append(ones @ ones)
        thread = threading.Thread(target=multiply)
        thread.start()
        multiply()
        thread.join()
        print(all((product == 400).all() for product in PRODUCTS), pool <= set(os.listdir("/proc/self/task")))
    """
    run = record(code=code, python=current, objects=True, env={"OPENBLAS_NUM_THREADS": 2})
    assert (run.stdout, losses(run)) == ("True True\n", [])
    assert held_by(objects(run.path, view="end"), "PRODUCTS") > 50 * 400 * 400 * 8


def test_an_array_that_is_half_made_loses_no_snapshot(record, current):
    """numpy sets the count of dimensions before it allocates them, and the flags before it allocates the data."""
    code = """
        import ctypes, os
        import numpy as np
        ARRAYS = [np.empty((3, 3)), np.empty(3, object)]
        ctypes.c_void_p.from_address(id(ARRAYS[0]) + 32).value = None
        ctypes.c_void_p.from_address(id(ARRAYS[1]) + 16).value = None
        KEPT = [bytes(1 << 20) for _ in range(64)]
        os._exit(0)
    """
    run = record(code=code, python=current, objects=True)
    assert losses(run) == []
    assert held_by(objects(run.path), "KEPT") > 48 * MIB


def test_200_snapshots_fail_no_request_to_a_busy_server(heaptide):
    expected = [{"root": n, "square": n * n} for n in range(100)]
    with target_of(sys.executable, PROGRAMS / "attach_server.py") as target:

        def request():
            port = int(target.greeting.split()[1])
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_S)) as connection:
                connection.request("GET", "/100")
                return json.load(connection.getresponse()) == expected

        with repeating(request, threads=2):
            for _ in range(200):
                assert objects(target.pid)["count"] > 10_000
        target.finish()
