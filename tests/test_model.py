"""Random sequences of allocations give the figures that a simple model does."""

from collections import Counter

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from support import KIB, MIB, PAGE, about

SITES = ["first", "second", "third"]


class Model:
    """Follows the orders of programs/puppet.c."""

    def __init__(self):
        self.orders = []
        self.blocks = {}  # Slot: (site, size).
        self.pages = {}  # Number: site, or None while it is inaccessible.
        self.allocated, self.peak = Counter(), Counter()

    def live(self):
        live = Counter()
        for site, size in [*self.blocks.values(), *((site, PAGE) for site in self.pages.values() if site)]:
            live[site] += size
        return live

    def obey(self, site, action, where, size):
        """Orders that a correct program could not give are dropped."""
        act = self.act_on_pages if action in PAGE_ACTIONS else self.act_on_block
        if act(site, action, where, size):
            self.orders.append(f"{site} {action} {where} {size}")
            self.peak = max(self.peak, self.live(), key=Counter.total)

    def act_on_block(self, site, action, slot, size):
        if action == "free":
            return self.blocks.pop(slot, None)
        if slot in self.blocks and action != "realloc":
            return False
        self.blocks[slot] = (site, size)
        self.allocated[site] += size
        return True

    def act_on_pages(self, site, action, first, count):
        pages = range(first, first + count)
        if action in ("open", "close") and not all(page in self.pages for page in pages):
            return False
        for page in pages:
            if action == "unmap":
                self.pages.pop(page, None)
            elif action in ("reserve", "close"):
                self.pages[page] = None
            elif action == "map" or not self.pages[page]:
                self.pages[page] = site
                self.allocated[site] += PAGE
        return True


BLOCK_ACTIONS = ["malloc", "calloc", "memalign", "realloc", "free", "free"]
PAGE_ACTIONS = ["map", "reserve", "open", "close", "unmap"]
ANY_SIZE = st.integers(1, 64) | st.integers(1, 70 * KIB) | st.integers(1, 20 * MIB)
# From this size on, the sample has every block.
LARGE_SIZE = st.integers(256 * KIB, 20 * MIB)


def sequences(sizes, sites=SITES):
    site = st.sampled_from(sites)
    on_block = st.tuples(site, st.sampled_from(BLOCK_ACTIONS), st.integers(0, 7), sizes)
    on_pages = st.tuples(site, st.sampled_from(PAGE_ACTIONS), st.integers(0, 24), st.integers(1, 12))
    return st.lists(on_block | on_pages, min_size=10, max_size=80)


def property_of(strategy):
    # Every example has a capture of its own, so they can share the fixtures.
    profile = settings(max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    return lambda test: seed(1)(profile(given(sequence=strategy)(test)))


def model_of(sequence):
    model = Model()
    for order in sequence:
        model.obey(*order)
    return model


def assert_agrees(run, sites, **views):
    for view, expected in views.items():
        run.assert_owns({site: expected[site] for site in sites}, view=view)


@property_of(sequences(ANY_SIZE))
def test_the_exact_level_agrees_to_the_byte(replay, sequence):
    model = model_of(sequence)
    run = replay(*model.orders, level="exact")
    assert_agrees(run, SITES, peak=model.peak, end=model.live(), allocated=model.allocated)


@property_of(sequences(LARGE_SIZE))
def test_the_sample_agrees_to_the_byte_on_large_blocks_and_mappings(replay, sequence):
    model = model_of(sequence)
    run = replay(*model.orders, level="sample")
    assert_agrees(run, SITES, peak=model.peak, end=model.live(), allocated=model.allocated)


@property_of(sequences(ANY_SIZE, ["first", "worker"]))
def test_two_threads_that_free_each_others_blocks_agree_after_sigkill(replay, sequence):
    model = model_of(sequence)
    run = replay(*model.orders, "first raise 9", level="exact", status=-9)
    assert_agrees(run, ["first", "worker"], end=model.live(), allocated=model.allocated)
    assert run.summary()["peak_bytes"] == about(model.peak.total(), 2 * 64 * KIB)
