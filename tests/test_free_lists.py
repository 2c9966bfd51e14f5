"""An object that CPython recycles belongs to the line that made it, and not to the temporary before it."""

import json

import pytest

from attaching import attached, target_of
from support import KIB, ROOT, about, need_python, output_of

COUNT = 5000
# Each pair makes a temporary, and then an object of the same type that is kept.
PAIRS = {
    "int": ("COUNT * 3 > 0", "COUNT * 7"),
    "float": ("COUNT * 1.5 > 0", "COUNT * 0.5"),
    "tuple": ("len((COUNT, COUNT, COUNT))", "(COUNT, COUNT, COUNT)"),
    "list": ("len([])", "[]"),
    "dict": ("len({'a': COUNT})", "{'b': COUNT}"),
    "method": ("bool(thing.method)", "thing.method"),
}
FUNCTIONS = """
def temporary_{name}():
    return {0}

def kept_{name}():
    return {1}

kinds["{name}"] = temporary_{name}, kept_{name}
"""
START = f"""
import gc, json, sys
COUNT = {COUNT}
class Thing:
    def method(self): pass
thing, kinds = Thing(), {{}}
{"".join(FUNCTIONS.format(*pair, name=name) for name, pair in PAIRS.items())}
def work():
    return [(temporary(), make())[1] for temporary, make in kinds.values() for _ in range(COUNT)]
"""
WORK = "kept = work()\n"
SIZES = "print(json.dumps({name: sys.getsizeof(make()) for name, (_, make) in kinds.items()}))\n"


@pytest.fixture(params=["3.13", "3.14", "3.14t", "3.15"])
def python(request):
    return need_python(request.param)


def expected_owners(python, slack=8 * KIB):
    sizes = json.loads(output_of(python, "-c", START + SIZES))
    sizes["int"] += 4  # An int of one digit is allocated as the whole struct.
    owners = {f"temporary_{name}": about(0, slack) for name in PAIRS}
    owners |= {f"kept_{name}": about(COUNT * size, slack) for name, size in sizes.items()}
    if python.parent.parent.name.endswith("t"):  # The keys stay with the temporary.
        owners |= {"temporary_dict": about(COUNT * 120, slack), "kept_dict": about(COUNT * 64, slack)}
    return owners


def test_the_exact_level_follows_recycled_objects(record, python):
    record(code=START + WORK, python=python, level="exact").assert_owns(expected_owners(python), view="end")


def test_they_are_followed_while_events_are_logged(record):
    python = need_python("3.14")
    run = record(code=START + WORK, python=python, level="exact", events=True)
    run.assert_owns(expected_owners(python), view="end")


def test_a_measure_follows_them(record, python):
    code = f"""{START}
import heaptide
with heaptide.measure() as measure:
    {WORK}
print(json.dumps({{row.function: row.bytes for row in measure.view("end").top(None, by="function")}}))
del kept
"""
    run = record(code=code, python=python, env={"PYTHONPATH": ROOT / "python"})
    expected, rows = expected_owners(python), json.loads(run.stdout)
    assert {name: rows.get(name, 0) for name in expected} == expected
    assert run.owned("work", view="end") < 512 * KIB


def test_attach_follows_them_from_the_next_arena(tmp_path):
    python = need_python("3.15")
    code = f"{START}print('ready', flush=True)\ninput()\nballast = [bytes(200) for _ in range(10_000)]\n{WORK}"
    with target_of(python, "-c", code) as target, attached(target, tmp_path, level="exact") as attachment:
        target.tell("go")
        target.finish()
        attachment.finish().assert_owns(expected_owners(python), view="end")


# The free-threaded collector goes by the process's resident size, which any recording adds to.
@pytest.mark.parametrize("python", ["3.13", "3.14", "3.15"], indirect=True)
def test_the_collector_runs_at_the_same_moments(record, python):
    code = f"{START}{WORK}print(gc.get_count(), [each['collections'] for each in gc.get_stats()])"
    assert record(python, "-c", code, level="exact").stdout == output_of(python, "-c", code)


def test_tracemalloc_keeps_its_own_tracer(record):
    python = need_python("3.15")
    code = f"""{START}
import tracemalloc
tracemalloc.start()
{WORK}print([row.size // 10_000 for row in tracemalloc.take_snapshot().statistics("lineno")[:5]])
"""
    assert record(python, "-c", code, level="exact").stdout == output_of(python, "-c", code)
