"""Calls crunch.c's library in the ways that are named after its path. `first` starts the threads, and is innocent."""

import contextlib
import ctypes
import os
import sys
import threading

releasing, keeping = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
MS = int(os.environ.get("CRUNCH_MS", "0"))
gate, opener = os.pipe()
result, reporter = os.pipe()


def first():
    releasing.crunch(0, 0, 0, 0)


def helper(library, mib):
    library.crunch(mib, mib * MS, 0, 0)


def releases_gil():
    helper(releasing, 8)


def keeps_gil():
    helper(keeping, 16)


def in_turns():
    for _ in range(20):
        releases_gil()
        keeps_gil()


def submit():
    releasing.crunch_later(4, 4 * MS, gate, reporter)


def bystander():
    os.write(opener, b".")
    os.read(result, 1)


def in_background():
    submit()
    bystander()


def raises():
    def fail(*_):
        raise KeyError

    function = releasing["crunch_later"]
    function.errcheck = fail
    function(4, 4 * MS, gate, reporter)


def after_exception():
    with contextlib.suppress(KeyError):
        raises()
    os.write(opener, b".")
    os.read(result, 1)


def beside_idle_thread():
    has_called, may_end = threading.Event(), threading.Event()

    def idle():
        helper(releasing, 0)
        has_called.set()
        may_end.wait()

    threading.Thread(target=idle).start()
    has_called.wait()
    releases_gil()
    may_end.set()


def left():
    releasing.crunch(0, 0, gate, 0)


def right():
    releasing.crunch(8, 8 * MS, 0, 0)


def two_lines():
    thread = threading.Thread(target=left)
    thread.start()
    if hasattr(releasing, "crunch_await_busy"):
        releasing.crunch_await_busy(1)
    right()
    os.write(opener, b".")
    thread.join()


def shared(mib, before):
    releasing.crunch(mib, 0, before, 0)


def one_line():
    threads = [threading.Thread(target=shared, args=arguments) for arguments in ((0, gate), (8, 0))]
    threads[0].start()
    releasing.crunch_await_busy(1)
    threads[1].start()
    threads[1].join()
    os.write(opener, b".")
    threads[0].join()


def starter():
    releasing.crunch_on_new_thread(4, 4 * MS, gate, 0)


def joiner():
    releasing.crunch_join(opener)


def new_thread():
    starter()
    joiner()


def in_child():
    if not os.fork():
        keeps_gil()
        os._exit(0)
    assert os.wait()[1] == 0


def under_signals():
    def generate():
        yield from sorted(range(3), key=lambda number: -number)

    releasing.crunch_tick_every(50)
    while releasing.crunch_ticks() < 2000:
        sum(sum(generate()) for _ in range(20))
    releasing.crunch_tick_every(0)


def until_the_end():
    def daemon():
        while True:
            helper(releasing, 0)

    for _ in range(3):
        threading.Thread(target=daemon, daemon=True).start()
    releases_gil()


def among_greenlets():
    import greenlet

    def switch_away(*_):
        main.switch()

    def suspended():
        function = releasing["crunch_later"]
        function.errcheck = switch_away
        function(4, 4 * MS, gate, reporter)

    main = greenlet.getcurrent()
    other = greenlet.greenlet(suspended)
    other.switch()
    bystander()
    greenlet.greenlet(releases_gil).switch()
    other.switch()


def obey():
    print("ready", flush=True)
    for order in sys.stdin:
        globals()[order.strip()]()
        print(order.strip(), flush=True)


if __name__ == "__main__":
    first()
    for name in sys.argv[2:]:
        globals()[name]()
