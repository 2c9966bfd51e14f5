"""Figures of resident memory never pass the kernel's, and miss no high that lasts."""

import capture_file
from support import KIB, MIB, about


def scan_sizes(run):
    return [sum(scan[part] for part in capture_file.PARTS) for scan in capture_file.read(run.path)["rss_scans"][1:]]


def test_a_mapping_that_grows_while_it_is_read_counts_once(record):
    code = """
        import threading, time
        kept = []
        def grow():
            while len(kept) < 6000:
                kept.append(len(kept).to_bytes(8000, "little"))
                time.sleep(0.0001)
        thread = threading.Thread(target=grow)
        thread.start()
        thread.join()
        print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
    """
    run = record(code=code, interval="1ms")
    summary = run.summary()
    assert max(scan_sizes(run)) <= summary["peak_rss_bytes"] == about(int(run.stdout) * KIB, MIB)
    assert summary["resident_at_peak"]["rss_bytes"] == about(summary["peak_rss_bytes"], 2 * MIB)


POOL = """
    import mmap, os, sys, time
    def use(size):
        return b"x" * size
    def worker(orders, replies):
        while order := os.read(orders, 1):
            if order == b"+":
                held = use(64 << 20)
            elif order == b"-":
                held = None
            else:
                shared[::4096]
            os.write(replies, b".")
    shared = mmap.mmap(-1, 64 << 20)
    if sys.argv[1:]:
        shared[::4096] = bytes(16 << 10)
    replies, pipes = os.pipe(), [os.pipe() for _ in range(3)]
    for orders, _ in pipes:
        if not os.fork():
            for pipe in pipes:
                os.close(pipe[1])
            worker(orders, replies[1])
            os._exit(0)
    for line in sys.stdin:
        for number, order in line.split():
            os.write(pipes[int(number)][1], order.encode())
            os.read(replies[0], 1)
        print(line, end="", flush=True)
    for pipe in pipes:
        os.close(pipe[1])
    for _ in pipes:
        os.wait()
"""


def do(running, orders):
    running.tell(orders)
    assert running.hear() == orders


def fullest_bytes(summary):
    return (summary["resident_at_peak"] or {"rss_bytes": 0})["rss_bytes"]


def test_workers_that_are_large_in_turn_are_not_added_up(launch):
    running = launch(code=POOL)
    for worker in "012":
        do(running, f"{worker}+")
        running.wait_for_ticks(3)
        do(running, f"{worker}-")
        running.wait_for_ticks(2)
    run = running.finish()
    summary = run.summary()
    assert 64 * MIB < fullest_bytes(summary) <= summary["peak_rss_bytes"] < 128 * MIB
    assert run.owned("use", view="resident") == about(64 * MIB, 4 * MIB)


def test_shared_memory_that_workers_come_to_read_counts_once(launch):
    running = launch("filled", code=POOL)
    do(running, "0- 1- 2-")
    running.wait_for_ticks(3)
    do(running, "0r 1r 2r")
    running.wait_for_ticks(3)
    summary = running.finish().summary()
    assert 64 * MIB < fullest_bytes(summary) <= summary["peak_rss_bytes"] < 112 * MIB


def test_a_high_of_the_whole_tree_is_scanned_however_far_apart_the_ticks_are(launch):
    running = launch(code=POOL, interval="10min")
    do(running, "0- 1- 2-")
    do(running, "0+ 1+ 2+")
    running.wait_for(lambda summary: fullest_bytes(summary) > 192 * MIB)
    do(running, "0- 1- 2-")
    assert running.finish().owned("use", view="resident") == about(192 * MIB, 8 * MIB)


def test_workers_that_hold_no_heap_are_listed_by_their_resident_memory(launch):
    running = launch("filled", code=POOL)
    do(running, "0r 1r 2r")
    run = running.finish()
    text = run.text()
    assert "more processes" not in text
    assert all(f" {process['pid']} " in text for process in run.summary()["processes"])
