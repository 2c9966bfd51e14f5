"""What the recorder finds resident memory to be used for."""

import os
import signal
import sys

import pytest

import capture_file
import support
from support import MIB, about, measured

SIZE = 32 * MIB
# A program's first pages, and the huge pages that the kernel may put at the edges of a block.
SLACK = 4 * MIB


@pytest.fixture
def reside(record, compiled):
    return lambda *ways, **options: record(compiled("residents.c"), *ways, **options)


def last_rss_scan(run, image=1):
    return [scan for scan in capture_file.read(run.path)["rss_scans"][1:] if scan["image"] == image][-1]


def has_rss_scan_above(running, image, size):
    rss_scans = (
        capture_file.read(running.path)["rss_scans"][1:]
        if running.path.exists() and running.path.stat().st_size
        else []
    )
    return any(each["image"] == image and sum(each[part] for part in capture_file.PARTS) > size for each in rss_scans)


def large_parts(scan, least=SLACK):
    return {part: scan[part] for part in capture_file.PARTS if scan[part] > least}


@pytest.mark.parametrize(
    ("ways", "part"),
    [
        ("touched", "heap"),
        ("small", "heap"),
        ("small thin_out", "allocator"),
        ("stacks", "stacks"),
        ("shared", "shared"),
        ("file", "files"),
    ],
)
def test_each_use_has_its_part_and_the_parts_add_up_to_the_kernels_figure(reside, ways, part):
    run = reside(*ways.split())
    scan = last_rss_scan(run)
    assert large_parts(scan, 2 * SLACK) == {part: about(SIZE, 2 * SLACK)}
    # A scan is not taken again for a change of 1%, and that change is read from a counter that lags.
    assert sum(scan[part] for part in capture_file.PARTS) == about(int(run.stdout), 0.75 * MIB)


def test_the_profilers_own_tables_are_not_put_down_to_the_program(reside):
    scan = last_rss_scan(reside("small", level="exact"))
    assert scan["heap"] == about(SIZE, 64 * 1024)
    assert scan["profiler"] > SIZE / 5
    assert scan["allocator"] + scan["rest"] < SLACK


@pytest.mark.parametrize("level", ["sample", "count", "exact"])
def test_the_resident_view_has_the_pages_that_were_written(reside, level):
    run = reside("quarter", "only_read", "touched", level=level)
    expected = {"touched": about(SIZE), "quarter": SIZE / 4, "only_read": about(0, SLACK)}
    run.assert_owns(expected, view="resident")
    assert last_rss_scan(run)["untouched"] == about(SIZE * 7 / 4, SLACK)


def test_many_small_blocks_can_be_untouched_too(reside):
    run = reside("untouched_medium", "touched", level="exact")
    scan = last_rss_scan(run)
    assert scan["heap"] + scan["untouched"] == about(2 * SIZE, MIB)
    assert run.owned("untouched_medium", view="resident") == about(scan["heap"] - SIZE, MIB)


def test_what_a_child_inherited_is_not_its_free_space(launch, compiled):
    running = launch(compiled("residents.c"), "small", "child", "touched", "touched", "await_input")
    # A brief child may end with a scan that is 32 MiB out of date.
    support.wait_until(lambda: has_rss_scan_above(running, 2, 3 * SIZE))
    parts = large_parts(last_rss_scan(running.finish(), image=2))
    assert parts == {"heap": about(2 * SIZE, SLACK), "shared": about(SIZE, SLACK)}


def test_brief_children_of_a_large_parent_wait_for_no_rss_scan(record):
    code = """
        import os
        kept = b"x" * (64 << 20)
        for _ in range(20):
            os.waitpid(os.fork() or os._exit(0), 0)
    """
    rss_scans = capture_file.read(record(code=code).path)["rss_scans"][1:]
    # On a busy machine, some children are not brief.
    assert len({scan["image"] for scan in rss_scans}) < 10


def test_an_arena_that_madvise_has_split_is_still_the_allocators(record):
    code = """
        import ctypes, mmap, threading
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        def work():
            blocks = [ctypes.c_void_p(libc.malloc(64 << 10)) for _ in range(513)]
            page = ctypes.c_void_p(blocks[1].value & -mmap.PAGESIZE)
            assert libc.madvise(page, mmap.PAGESIZE, mmap.MADV_DONTDUMP) == 0
            for block in blocks[:-1]:
                ctypes.memset(block, 1, 64 << 10)
                libc.free(block)
        threading.Thread(target=work).start()
    """
    assert last_rss_scan(record(code=code))["allocator"] == about(SIZE, SLACK)


def test_what_a_fork_shares_counts_once(launch):
    code = """
        import os, sys
        kept = b"x" * (96 << 20)
        sys.stdin.readline()
        if not os.fork():
            sys.stdin.readline()
            os._exit(0)
        os.wait()
    """
    running = launch(code=code)
    for image in 1, 2:
        support.wait_until(lambda image=image: has_rss_scan_above(running, image, 96 * MIB))
        running.tell("")
    rss_scans = capture_file.read(running.finish().path)["rss_scans"][1:]
    first = next(scan for scan in rss_scans if scan["image"] == 2)
    parents = [scan for scan in rss_scans if scan["image"] == 1 and scan["time_ns"] <= first["time_ns"]]
    assert parents[-1]["shared_bytes"] > 40 * MIB


def test_a_preloaded_allocator_has_free_space_too(reside):
    run = reside("small", "thin_out", env={"LD_PRELOAD": support.need_allocator("tcmalloc")})
    assert last_rss_scan(run)["allocator"] > SIZE * 0.9


def test_pythons_half_empty_arenas_are_seen_before_it_finalizes(record, python):
    code = """
        import os
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident()
        kept = [bytes(300) for _ in range(200_000)]
        kept = kept[::20]
        print(resident() - before)
    """
    run = record(code=code, python=python)
    scan = last_rss_scan(run)
    assert scan["arenas"] == about(int(run.stdout) - 10_000 * 336, 2 * SLACK)
    assert scan["arenas"] > 50 * MIB
    assert scan["heap"] == measured(10_000 * 336, "sample", SLACK)


def test_a_long_timeline_keeps_the_moment_when_most_was_resident(launch):
    code = """
        import sys
        def brief():
            return b"x" * (200 << 20)
        for line in sys.stdin:
            kept = brief() if line == "fill\\n" else None
    """
    running = launch(code=code, interval="1ms", max_size="24KiB")
    running.tell("fill")
    support.wait_until(lambda: running.path.exists() and running.owned("brief", view="resident") > 199 * MIB)
    running.tell("drop")
    running.wait_for(lambda summary: summary["end_bytes"] < 100 * MIB)
    for _ in range(3):  # Each thinning replaces the file.
        with running.path.open() as file:
            support.wait_until(lambda: not os.fstat(file.fileno()).st_nlink)
    assert running.finish().owned("brief", view="resident") == about(200 * MIB)


def test_the_resident_view_of_a_tree_has_what_its_fullest_rss_scan_has(record, tmp_path):
    lingerer = tmp_path / "lingerer.py"
    lingerer.write_text(
        "import os\n"
        "class Lingerer:\n"
        "    def __del__(self, write=os.write, read=os.read):\n"
        "        self.block = None\n"
        "        write(1, b'.')\n"
        "        read(0, 1)\n"
        "kept = Lingerer()\n"
        "kept.block = b'x' * (64 << 20)\n"
    )
    code = f"""
        import subprocess, sys
        first = subprocess.Popen([sys.executable, "{lingerer}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        first.stdout.read(1)
        subprocess.run([sys.executable, "-c", "kept = b'x' * (48 << 20)"])
        first.communicate()
    """
    run = record(code=code)
    explained = run.summary()["resident_at_peak"]["parts"]["live_heap"]
    assert run.owned(view="resident") == about(explained, SLACK)


def test_what_was_resident_before_a_program_recorded_itself_is_no_surprise(tmp_path):
    path = tmp_path / "own.heaptide"
    code = f"import heaptide\nkept = b'x' * (200 << 20)\nwith heaptide.record('{path}'): pass"
    support.output_of(sys.executable, "-c", code, env={"PYTHONPATH": support.ROOT / "python"})
    assert "not explained" not in support.output_of(support.HEAPTIDE, "summary", path)


def test_a_stopped_recorder_does_not_keep_the_program_from_ending(launch, compiled):
    running = launch(compiled("puppet.c"))
    running.tell("first tell_pid")
    pid = int(running.hear())
    os.kill(running.process.pid, signal.SIGSTOP)
    try:
        running.tell(f"first hold 0 {SIZE}", "first exit 0")
        support.wait_until(lambda: support.process_state(pid) == "Z")
    finally:
        os.kill(running.process.pid, signal.SIGCONT)
    assert running.finish().owned("first") == SIZE
