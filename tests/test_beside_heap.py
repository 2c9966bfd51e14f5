"""The lines of resident memory that is no heap: shared memory, thread stacks and pages copied on write."""

import collections
import re

import pytest

import capture_file
import support
from support import KIB, MIB, about

SIZE = 16 * MIB
WORKERS = 3
SHARED, STACK, COPIED = "[shared memory]", "[thread stack]", "[copied on write]"
BESIDE_HEAP = 5


@pytest.fixture
def program(compiled):
    return compiled("beside_heap.c")


def finish_once(running, owned, least):
    """Let the program end once an RSS scan has found this much under these frames."""
    running.wait_for(lambda summary: summary["resident_at_peak"])
    support.wait_until(lambda: running.owned(*owned, view="resident") >= least)
    return running.finish()


def marked(run, marker, functions):
    stacks = [stack for stack in run.stacks(view="resident") if stack.functions[-1] == marker]
    return {function: sum(stack.bytes for stack in stacks if stack.has(function)) for function in functions}


def test_shared_memory_is_under_the_line_that_mapped_it_and_is_no_heap(record, program, level):
    expected = {
        "memfds": SIZE,
        "named_quarter": SIZE / 4,
        "system_v": SIZE,
        "half_unmapped": SIZE / 2,
        "mapped_twice": SIZE,
        "plain_file": 0,
    }
    run = record(program, *expected, level=level)
    assert marked(run, SHARED, expected) == expected
    assert run.summary()["peak_bytes"] < MIB
    assert not run.stacks(SHARED, view="peak")


def test_stacks_are_under_the_line_that_created_their_threads_even_after_those_have_ended(record, program):
    found = marked(record(program, "deep_threads", "never_joined"), STACK, ["deep_threads", "never_joined"])
    assert found["deep_threads"] == about(SIZE + 32 * 8 * KIB, 32 * 8 * KIB)
    assert 256 * 4 * KIB <= found["never_joined"] <= 256 * 32 * KIB


@pytest.mark.parametrize("work", ["fill_inherited", "fill_own_mapping"])
def test_pages_that_several_workers_touch_count_once_under_the_parents_line(launch, program, work):
    run = finish_once(launch(program, "for_workers", work), ("for_workers", SHARED), SIZE)
    assert run.owned(SHARED, view="resident") == run.owned("for_workers", SHARED, view="resident") == SIZE


def test_anonymous_shared_pages_are_not_counted_again_beside_the_parents_heap(launch, program):
    owner = "anonymous_for_workers"
    run = finish_once(launch(program, owner, "fill_inherited"), (owner,), SIZE)
    assert run.owned(owner, view="resident") == SIZE
    assert run.owned(owner, view="peak") == 4 * SIZE


@pytest.mark.parametrize("level", ["sample", "count", "exact"])
def test_a_workers_copies_are_under_the_parents_line_that_allocated_them(launch, program, level):
    loads = ["load_large", "load_small", "load_unused"]
    run = finish_once(launch(program, *loads, "write_to_loaded", level=level), (COPIED,), WORKERS * SIZE * 1.25)
    assert marked(run, COPIED, loads) == {
        "load_large": about(WORKERS * SIZE / 2, WORKERS * SIZE / 8),
        "load_small": about(WORKERS * SIZE, WORKERS * SIZE / 4),
        "load_unused": about(0, 64 * KIB),
    }
    totals = collections.Counter()
    for step in capture_file.read(run.path)["steps"][1:]:
        totals[step["row"]] += step["bytes"] * (step["series"] == BESIDE_HEAP)
    assert not any(totals.values()), "the copies of a worker that has ended are gone"


def test_a_workers_own_block_in_the_place_of_an_inherited_one_is_no_copy(launch, program):
    run = finish_once(launch(program, "load_large", "replace_loaded"), ("replace_loaded",), WORKERS * SIZE)
    assert run.owned(COPIED, view="resident") < MIB


DATASET = """
    import multiprocessing, os, random, sys

    def load_dataset():
        return [n.to_bytes({size} - 33, "little") for n in range((24 << 20) // {size})]

    def load_unread():
        return [n.to_bytes(223, "little") for n in range(40_000)]

    def read(ending):
        for n in {indices}:
            len(dataset[n])
        os.read(ending, 1)

    unread = load_unread()
    dataset = load_dataset()
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=read, args=(os.dup(0),)) for _ in range(3)]
    for worker in workers:
        worker.start()
"""


@pytest.mark.parametrize(
    ("size", "indices", "share"),
    [
        (256, "range(len(dataset))", 1),
        (256, "range(len(dataset) // 2)", 0.5),
        # One object in each page. Hardly a sample is among them.
        (64, "range(0, len(dataset), 60)", 1),
    ],
)
def test_workers_that_only_read_python_objects_copy_them(launch, size, indices, share):
    expected = WORKERS * 24 * MIB * share
    running = launch(code=DATASET.format(size=size, indices=indices))
    run = finish_once(running, ("load_dataset", COPIED), expected * 0.8)
    found = marked(run, COPIED, ["load_dataset", "load_unread"])
    assert found == {"load_dataset": about(expected, expected / 5), "load_unread": about(0, MIB)}
    assert re.search(r"load_dataset.*\n.*MiB copied by 3 workers\n", run.text(env={"COLUMNS": 150}))
    assert run.summary(view="resident")["top"][0]["copied_by"] == WORKERS
    parts = run.summary()["resident_at_peak"]["parts"]
    assert parts["copied_on_write"] == about(expected, expected / 5)
    assert parts["rest"] < (WORKERS + 1) * 3 * MIB  # Each Python writes to about 2 MiB of its static data.


def test_shared_memory_that_workers_open_by_name_is_its_creators(launch):
    code = """
        import multiprocessing, os
        from multiprocessing.shared_memory import SharedMemory

        def create():
            return SharedMemory(create=True, size=16 << 20)

        def fill(name, ending):
            table = SharedMemory(name)
            table.buf[:] = bytes(table.size)
            os.read(ending, 1)

        context, ending = multiprocessing.get_context("fork"), os.dup(0)
        table = create()
        workers = [context.Process(target=fill, args=(table.name, ending)) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        table.unlink()
    """
    run = finish_once(launch(code=code), ("create", SHARED), SIZE)
    assert run.owned(SHARED, view="resident") == run.owned("create", SHARED, view="resident") == SIZE


def test_batches_that_a_worker_hands_over_are_under_the_line_that_received_them(record):
    code = """
        import mmap, os, socket

        def collate():
            fd = os.memfd_create("batch")
            os.ftruncate(fd, 1 << 20)
            with mmap.mmap(fd, 0) as batch:
                batch.write(bytes(1 << 20))
            return fd

        def receive():
            batch = mmap.mmap(socket.recv_fds(ours, 1, 1)[1][0], 0)
            batch.find(b"1")
            return batch

        ours, theirs = socket.socketpair()
        if not os.fork():
            for _ in range(16):
                socket.send_fds(theirs, [b"."], [collate()])
            os._exit(0)
        kept = [receive() for _ in range(16)]
        os.wait()
    """
    run = record(code=code)
    assert marked(run, SHARED, ["receive"]) == {"receive": about(SIZE, MIB)}
    assert run.owned(SHARED, view="resident") <= SIZE


def test_a_python_threads_stack_is_under_the_line_that_started_it(record):
    code = """
        import json, threading

        def parse():
            json.loads("[" * 900 + "]" * 900)
            barrier.wait()
            threading.Event().wait()

        def start_parsers():
            for _ in range(64):
                threading.Thread(target=parse, daemon=True).start()

        barrier = threading.Barrier(65)
        start_parsers()
        barrier.wait()
    """
    run = record(code=code)
    stacks = run.summary()["resident_at_peak"]["parts"]["thread_stacks"]
    assert stacks > 2 * MIB
    assert marked(run, STACK, ["start_parsers"]) == {"start_parsers": about(stacks, 256 * KIB)}


def test_a_merged_capture_that_ended_earlier_takes_its_shared_memory_along(record, program, tmp_path):
    first = record(program, "memfds")
    second = record(program, "system_v", "half_unmapped")
    merged = support.Capture(tmp_path / "merged.heaptide")
    support.output_of(support.HEAPTIDE, "merge", first.path, second.path, "-o", merged.path)
    assert marked(merged, SHARED, ["memfds", "system_v"]) == {"memfds": 0, "system_v": SIZE}
