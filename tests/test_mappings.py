"""Anonymous writable mappings are heap, and are ranges that grow, split and move."""

import pytest

from support import MIB, PAGE, about

# Orders for programs/puppet.c, and the pages that `first` and `second` own after them.
RANGES = {
    "a private mapping is heap": (["first map 0 10"], 10, 0),
    "a shared mapping is heap": (["first map_shared 0 10"], 10, 0),
    "a reservation is not heap": (["first reserve 0 10"], 0, 0),
    "a read-only mapping is not heap": (["first map_readable 0 10"], 0, 0),
    "a mapped file is not heap": (["first map_file 0 2"], 0, 0),
    "an opened file is not heap": (["first map_file 0 2", "first close 0 2", "second open 0 2"], 0, 0),
    "munmap takes the head": (["first map 0 10", "second unmap 0 3"], 7, 0),
    "munmap takes the tail": (["first map 0 10", "second unmap 7 3"], 7, 0),
    "munmap splits": (["first map 0 10", "second unmap 4 2", "second unmap 8 1"], 7, 0),
    "munmap spans mappings and gaps": (["first map 0 10", "second map 12 10", "third unmap 8 7"], 8, 7),
    "a second munmap takes nothing": (["first map 0 10", "first unmap 0 3", "first unmap 0 3"], 7, 0),
    "MAP_FIXED replaces what it covers": (["first map 0 10", "second map 4 2"], 8, 2),
    "a reservation replaces what it covers": (["first map 0 10", "second reserve 4 2"], 8, 0),
    "a file replaces what it covers": (["first map 0 10", "second map_file 4 2"], 8, 0),
    "mprotect opens a reservation": (["first reserve 0 100", "second open 10 5"], 0, 5),
    "mprotect opens a page once": (["third reserve 0 100", "first open 0 5", "second open 0 8"], 5, 3),
    "mprotect closes": (["first map 0 10", "second close 2 3"], 7, 0),
    "mprotect reopens": (["first map 0 10", "first close 0 10", "second open 0 4"], 0, 4),
    "mremap grows": (["first map 0 10", "first resize 0 10 30"], 30, 0),
    "mremap shrinks": (["first map 0 10", "first resize 0 10 4"], 4, 0),
    "mremap moves": (["first map 0 10", "first move 0 10 50", "second unmap 0 10", "second unmap 50 3"], 7, 0),
    "mremap replaces what it lands on": (["first map 0 4", "second map 50 10", "first move 0 4 50"], 4, 6),
    "mremap keeps a reservation one": (["first reserve 0 10", "first resize 0 10 30", "second open 20 5"], 0, 5),
    "failed calls change nothing": (["first map 0 10", "second misalign 0 5"], 10, 0),
    "another thread unmaps": (["first map 0 10", "worker unmap 0 4"], 6, 0),
}


@pytest.mark.parametrize(("orders", "first", "second"), RANGES.values(), ids=RANGES)
def test_mappings_are_ranges(replay, level, orders, first, second):
    replay(*orders, level=level).assert_owns({"first": first * PAGE, "second": second * PAGE}, view="end")


def test_a_replaced_or_remapped_range_is_never_counted_twice_at_the_peak(replay, level):
    run = replay("first map 0 100", "first map 0 100", "first resize 0 100 150", "first move 0 150 200", level=level)
    assert run.summary()["peak_bytes"] == 150 * PAGE


def test_a_large_block_is_not_counted_again_as_the_mapping_under_it(replay, level):
    run = replay(f"first malloc 0 {64 * MIB}", f"first realloc 0 {96 * MIB}", level=level)
    assert run.summary()["peak_bytes"] == 96 * MIB


def test_pythons_mmap_module_is_charged_to_its_caller(record, level):
    code = """
        import mmap

        def make():
            region = mmap.mmap(-1, 8 << 20, flags=mmap.MAP_PRIVATE)
            region.resize(24 << 20)
            return region

        kept = make()
    """
    assert record(code=code, level=level).owned("make", view="end") == about(24 * MIB, MIB)
