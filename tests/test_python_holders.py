"""What a snapshot finds among Python's objects: each holder by its name, with what it alone keeps alive."""

import json
import re
import sys

import pytest

import support
from capture_file import stored
from snapshots import held_by, losses, objects
from support import KIB, MIB, PROGRAMS, ROOT, about

PACKAGE = {"PYTHONPATH": ROOT / "python"}

# How the path of each MiB of kinds_of_holder.py starts.
KINDS = [
    "VALUES[*]",
    "KEYS.keys()[*]",
    "MEMBERS[*]",
    "UNTRACKED[*][*]",
    "INSTANCE.payload",
    "WITH_DICT.payload",
    "SLOTTED.slot",
    "SUBCLASS[*]",
    "LAZY.computed",
    "ORDERED[*]",
    "GROUPED[*][*]",
    "PARTIAL.args[*]",
    "METHOD.__self__.payload",
    "CODE.co_consts[*]",
    "ITERATOR",
    "VIEW",
    "STREAM",
    "SPACE.payload",
    "Registry.shared_table",
    "shop.PAGES",
    "CLOSURE → closure `enclosed`",
    "remember → default `memo",
    "remember_by_keyword → default `kept",
    "GENERATOR → local `yielded` of generate, kinds_of_holder.py:{yield}",
    "CELLS → local `in_cell` of generate_with_a_cell",
    "ERROR.__traceback__ → local `body` of fail, kinds_of_holder.py:{raise ValueError(len(body))}",
    "TASKS[*] → local `reply` of watch, kinds_of_holder.py:{await asyncio.Event().wait()}",
    "Quoter.quote → lru_cache.keys()",
    "bounded → lru_cache",
    "PER_THREAD[each thread].theirs",
    "a thread's state → context variable `request`",
    "local `mine` of work, kinds_of_holder.py:{done.wait()}",
    "local `running` of main",
    "a temporary of main",
    *["LIST", "DEQUE", "NUMBERS", "MUTABLE", "TEXT", "INTEGER"],
]


def check_kinds(snapshot):
    lines = [line.strip() for line in (PROGRAMS / "kinds_of_holder.py").read_text().splitlines()]
    starts = [re.sub(r"\{(.*)}", lambda text: str(lines.index(text[1]) + 1), kind) for kind in KINDS]
    alone = [row for row in snapshot["holders"] if len(row["sharers"]) < 2]
    held = {start: sum(row["bytes"] for row in alone if row["path"].startswith(start)) for start in starts}
    assert held == dict.fromkeys(starts, about(MIB, 8 * KIB))
    assert snapshot["garbage_bytes"] == about(MIB)
    assert {row["type"] for row in snapshot["cycle_types"]} - {"dict"} == {"__main__.Plain"}  # 3.10 gives it a dict.


def test_each_kind_of_holder_in_a_process_that_was_not_recorded(heaptide, python, tmp_path):
    support.output_of(python, PROGRAMS / "kinds_of_holder.py", env=PACKAGE, cwd=tmp_path)
    check_kinds(objects(tmp_path / "own.heaptide"))


@pytest.mark.parametrize("version", ["3.11", "3.14t"])
def test_each_kind_of_holder_with_its_allocating_line(record, version, tmp_path):
    record(support.need_python(version), PROGRAMS / "kinds_of_holder.py", env=PACKAGE, level="count")
    snapshot = objects(tmp_path / "own.heaptide")
    check_kinds(snapshot)
    assert held_by({"holders": [row for row in snapshot["holders"] if made_by(row) == "big"]}) > 32 * MIB
    assert snapshot["lost_bytes"] < 64 * KIB


def made_by(row):
    return row["lines"][0]["function"] if row["lines"] else None


def test_each_kind_of_holder_over_the_debug_allocator_without_the_gil(heaptide, tmp_path):
    env = PACKAGE | {"PYTHONMALLOC": "debug"}
    support.output_of(support.need_python("3.14t"), PROGRAMS / "kinds_of_holder.py", env=env, cwd=tmp_path)
    check_kinds(objects(tmp_path / "own.heaptide"))


def test_a_suspended_greenlet_holds_its_locals(heaptide, tmp_path):
    code = """if True:
        import greenlet
        from heaptide import _snapshot
        class Waiter:
            def __init__(self, depth):
                Waiter(depth - 1) if depth else main.switch()
        def handle():
            body = bytes(1 << 20)
            list(map(Waiter, [200]))
        def serve():
            table = bytes(2 << 20)
            greenlet.greenlet(_snapshot.take).switch("own.heaptide")
        main, JOBS = greenlet.getcurrent(), [greenlet.greenlet(handle) for _ in range(3)]
        for job in JOBS:
            job.switch()
        serve()
    """
    support.output_of(sys.executable, "-c", code, env=PACKAGE, cwd=tmp_path)
    snapshot = objects(tmp_path / "own.heaptide")
    assert held_by(snapshot, "JOBS[*]", "local `body` of handle") == about(3 * MIB, 128 * KIB)
    assert held_by(snapshot, "local `table` of serve") == about(2 * MIB, 16 * KIB)


def test_a_callee_does_not_share_what_its_caller_holds_but_a_generator_does(heaptide, python, tmp_path):
    code = """if True:
        from heaptide import _snapshot
        def stream(pages):
            yield _snapshot.take("own.heaptide")
        def render(rows, chapters):
            return next(stream(chapters))
        def main():
            sales, book = bytes(3 << 20), bytes(1 << 20)
            render(sales, book)
        main()
    """
    support.output_of(python, "-c", code, env=PACKAGE, cwd=tmp_path)
    rows = objects(tmp_path / "own.heaptide")["holders"]
    named = [sorted(re.findall(r"`(\w+)`", row["path"])) for row in rows if "of main" in row["path"]]
    assert named == [["sales"], ["book", "pages"]]


def check_five_holders(snapshot):
    holders = [["CACHE"], ["Prices.quote"], ["ERRORS", "`body`"], ["TASKS", "`reply`"]]
    assert [held_by(snapshot, *words) / MIB for words in holders] == pytest.approx([40, 32, 24, 16], abs=0.7)
    assert snapshot["garbage_bytes"] == about(8 * MIB, 128 * KIB)


def test_five_things_hold_what_one_helper_made(record):
    snapshot = objects(record(sys.executable, PROGRAMS / "five_holders.py", objects=True).path, view="end")
    check_five_holders(snapshot)
    assert {made_by(row) for row in snapshot["holders"][:4]} == {"render"}


def test_the_five_holders_are_seen_from_outside(heaptide):
    with support.started(sys.executable, PROGRAMS / "five_holders.py", "600") as program:
        assert program.stdout.readline() == "ready\n"
        check_five_holders(objects(program.pid))


def test_an_exception_that_is_raised_again_holds_every_frame(record):
    row = objects(record(sys.executable, PROGRAMS / "reused_exception.py", objects=True).path, view="end")["holders"][0]
    assert row["path"].startswith("REFUSED.__traceback__ → local `body` of handle")
    assert (row["bytes"], made_by(row)) == (about(63.5 * MIB, MIB), "read_body")


def test_deleting_a_holder_frees_what_it_was_said_to_hold(heaptide, python, request, tmp_path):
    seed = support.PYTHON_VERSIONS.index(request.node.callspec.params["python"])
    freed = json.loads(support.output_of(python, PROGRAMS / "random_graphs.py", str(seed), env=PACKAGE, cwd=tmp_path))
    held = dict.fromkeys(freed, 0)
    for row in objects(tmp_path / "own.heaptide")["holders"]:
        names = {re.match(r"\w*", path)[0] for path in row["sharers"] or [row["path"]]}
        if len(names) == 1 and names <= set(held):
            held[names.pop()] += row["bytes"]
    assert {name: size // (256 * KIB) for name, size in held.items()} == freed
    assert sum(freed.values()) > 20


def test_the_garbage_is_what_the_collector_then_frees(heaptide, python, tmp_path):
    code = """if True:
        import collections, gc, json
        from heaptide import _snapshot
        class Plain:
            pass
        class WithDict:
            pass
        class OwnDict(dict):
            def __init__(self):
                self.__dict__ = self
        def drop_cycles():
            plain, with_dict, ordered = Plain(), WithDict(), collections.OrderedDict()
            plain.me, vars(with_dict)["me"], ordered[1] = plain, with_dict, ordered
            OwnDict()
        gc.collect()
        gc.disable()
        for _ in range(500):
            drop_cycles()
        _snapshot.take("own.heaptide")
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        print(json.dumps(collections.Counter(type(each).__name__ for each in gc.garbage)))
    """
    theirs = json.loads(support.output_of(python, "-c", code, env=PACKAGE, cwd=tmp_path))
    types = objects(tmp_path / "own.heaptide")["garbage_types"]
    ours = {row["type"].rpartition(".")[2]: row["count"] for row in types}
    for name in ("Plain", "WithDict", "OwnDict", "OrderedDict"):
        assert ours[name] == theirs[name] == 500
    assert ours["dict"] == about(theirs["dict"], 10)  # Taking the snapshot leaves a few.


def test_long_chains_and_rows_that_two_collections_share(record):
    code = """
        class Link:
            def __init__(self, before):
                self.before, self.after = before, None
        def nest():
            inner = bytes(8 << 20)
            for _ in range(20_000):
                inner = [{"inner": inner}]
            return inner
        def link():
            first = last = Link(None)
            for _ in range(20_000):
                last.after = last = Link(last)
            last.payload = bytes(16 << 20)
            return first
        NESTED, LINKED = nest(), link()
        ROWS = [bytes(1000) for _ in range(20_000)]
        INDEX = dict(enumerate(ROWS))
    """
    snapshot = objects(record(code=code, objects=True).path, view="end")
    assert 8 * MIB < held_by(snapshot, "NESTED") < 32 * MIB
    assert 16 * MIB < held_by(snapshot, "LINKED") < 32 * MIB
    assert held_by(snapshot, "ROWS", "INDEX") == about(20_000 * sys.getsizeof(bytes(1000)))
    assert {row["type"]: row["count"] for row in snapshot["types"]}["__main__.Link"] == 20_001


def test_sizes_are_those_that_tracemalloc_measures(heaptide, python, tmp_path):
    code = """if True:
        import collections, json, tracemalloc
        from heaptide import _snapshot
        class Row:
            def __init__(self, n):
                self.name, self.weight = f"row {n}", n / 3
        def rows(n):
            yield n
        def measured(name, make):
            tracemalloc.start()
            kept = [make(n) for n in range(1000, 5000)]
            sizes[name] = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            return kept
        sizes = {}
        ROWS = measured("ROWS", Row)
        DICTS = measured("DICTS", lambda n: {"text": chr(n) * 9, n + 1: {str(n): (n, [])}})
        SETS = measured("SETS", lambda n: set(range(20)))
        GENERATORS = measured("GENERATORS", rows)
        _snapshot.take("own.heaptide")
        print(json.dumps(sizes))
    """
    sizes = json.loads(support.output_of(python, "-c", code, env=PACKAGE, cwd=tmp_path))
    snapshot = objects(tmp_path / "own.heaptide")
    assert {name: held_by(snapshot, name) for name in sizes} == pytest.approx(sizes, rel=0.04)


def test_no_data_reaches_the_capture(record, python):
    code = """
        import contextvars, sys, threading, types
        def secret(n):
            return "".join(reversed("yranac")) + str(n)
        def big():
            return bytes(1 << 20)
        class Bag:
            pass
        KEYS = {secret(1): big(), (secret(2),): big()}
        VALUES = [secret(3) * 200_000, secret(4).encode() * 200_000, ValueError(secret(5), big())]
        SPACE = types.SimpleNamespace(**{secret(6): big()})
        SET, UPDATED, REPLACED, LOCAL = Bag(), Bag(), Bag(), threading.local()
        setattr(SET, secret(7), big())
        vars(UPDATED)[secret(8)] = big()
        REPLACED.__dict__ = {secret(9): big()}
        setattr(LOCAL, secret(10), big())
        SLOTS = type("Slots", (), {"__slots__": [secret(11)]})()
        setattr(SLOTS, secret(11), big())
        CLASS = type("Class", (), {secret(12): big()})
        globals()[secret(13)] = big()
        setattr(Bag, secret(14), big())
        setattr(sys.modules["__main__"], secret(15), big())
        globals()["canary16"] = big()
        APP = Bag()
        APP.orders = big()
    """
    run = record(code=code, python=python, objects=True, no_source=True)
    snapshot = objects(run.path, view="end")
    for name in ("SPACE", "SET", "UPDATED", "REPLACED", "LOCAL", "SLOTS", "CLASS", "Bag"):
        assert held_by(snapshot, name, ".*") == about(MIB), name
    assert held_by(snapshot, "APP.orders") == about(MIB)  # Only code that has been freed had this name.
    assert "canary" not in json.dumps(snapshot)
    assert "canary" not in stored(run.path)


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_an_object_that_lives_only_by_a_leaked_reference_is_lost(record, version):
    code = """
        import ctypes, weakref
        class Reply:
            def __init__(self):
                self.body = bytes(64 << 10)
        def leak(value):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
            return value
        def leak_all():
            for _ in range(64):
                WATCHED.add(leak(Reply()))
                leak(bytes(32 << 10))
        WATCHED = weakref.WeakSet()
        leak_all()
    """
    snapshot = objects(record(code=code, python=support.need_python(version), objects=True).path, view="end")
    assert snapshot["lost_bytes"] == about(6 * MIB, 256 * KIB)
    assert {row["type"]: row["count"] for row in snapshot["lost_types"]}["__main__.Reply"] >= 62
    assert snapshot["garbage_bytes"] < MIB


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_native_data_that_looks_like_an_object_is_not_read_as_one(record, compiled, version):
    library = compiled("object_lookalikes.c", "-shared", "-fPIC", name="lookalikes.so")
    code = f"""
        import ctypes
        library = ctypes.CDLL({str(library)!r})
        for kind in (dict, list, str, ValueError):
            library.imitate(ctypes.c_void_p(id(kind)), object.__basicsize__)
        KEPT = bytes(2 << 20)
    """
    run = record(code=code, python=support.need_python(version), objects=True)
    assert losses(run) == []
    assert held_by(objects(run.path, view="end"), "KEPT") == about(2 * MIB)


def test_numbers_that_look_like_pointers_hold_nothing(record):
    """Debian's Python is not position-independent, so its heap is among the numbers that programs use."""
    code = """
        import ctypes, itertools
        class Flag(int):
            pass
        BUFFERS = [ctypes.create_string_buffer(100_000) for _ in range(64)]
        FLAGS = [Flag(ctypes.addressof(buffer)) for buffer in BUFFERS]
        COUNTERS = [itertools.count(ctypes.addressof(buffer) + 4096) for buffer in BUFFERS]
    """
    end = objects(record(code=code, python=support.need("/usr/bin/python3"), objects=True).path, view="end")
    assert end["holders"][0]["path"] == "BUFFERS[*]"
    assert end["holders"][0]["bytes"] == pytest.approx(64 * 100_000, rel=0.01)
    assert held_by(end, "FLAGS") + held_by(end, "COUNTERS") < 50_000
