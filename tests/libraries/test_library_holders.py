"""What a snapshot finds among the objects of real libraries."""

import json
import re
import textwrap

import pytest

import support
from snapshots import objects
from support import MIB, PROGRAMS, ROOT, about

PACKAGE = {"PYTHONPATH": ROOT / "python"}


SNAPSHOT = """
from heaptide import _snapshot
_snapshot.take("own.heaptide")
"""


def shapes_after(python, code, folder):
    """The type, dtype and shape of what each global mostly holds."""
    support.output_of(python, "-c", textwrap.dedent(code) + SNAPSHOT, env=PACKAGE, cwd=folder)
    return {
        re.match(r"\w*", row["path"])[0]: (mostly["type"].rpartition(".")[2], mostly.get("dtype"), mostly.get("shape"))
        for row in reversed(objects(folder / "own.heaptide")["holders"])
        for mostly in row["types"][:1]
    }


def test_a_view_holds_its_base(record, current):
    row = objects(record(current, PROGRAMS / "view_keeps_base.py", objects=True).path, view="peak")["holders"][0]
    assert row["path"].startswith("local `heads[*]` of sample")
    assert row["bytes"] == about(320 * MIB, MIB)
    assert {key: row["types"][0][key] for key in ("type", "count", "dtype", "shape")} == {
        "type": "numpy.ndarray",
        "count": 10,
        "dtype": "float64",
        "shape": "(524288, 8)",
    }
    assert row["lines"][0]["function"] == "read"


def test_responses_in_cycles_are_garbage(record, current):
    snapshot = objects(record(current, PROGRAMS / "responses_in_cycles.py", objects=True).path, view="peak")
    bodies = next(row["bytes"] for row in snapshot["types"] if row["type"] == "bytes")
    assert bodies > 16 * MIB
    assert snapshot["garbage_bytes"] == about(bodies, 6 * MIB)
    assert "httpx.Response" in [row["type"] for row in snapshot["cycle_types"]]


def test_a_recorded_arrow_array_has_one_holder(record, current):
    code = """
        import pyarrow, pyarrow.compute
        N = 200_000
        ARRAY = pyarrow.repeat(1, N)
        STRINGS = pyarrow.array(["a"] * N, pyarrow.large_string())
        CHUNKS = pyarrow.chunked_array([[1.0] * N, [2.0] * 4])
    """
    rows = objects(record(code=code, python=current, objects=True).path, view="end")["holders"]
    shapes = {row["path"]: row["types"][0]["shape"] for row in rows if row["bytes"] > MIB}
    expected = {"ARRAY": "(200000,)", "STRINGS": "(200000,)", "CHUNKS": "(200004,)"}
    assert {name: shapes.get(name) for name in expected} == expected


def test_the_shapes_of_numpy_arrow_and_polars(heaptide, current_or_old, tmp_path):
    code = """
        import numpy, polars, pyarrow
        N = 200_000
        MATRIX = numpy.ones((N, 7), "f4")
        OBJECTS = numpy.empty(N, object)
        # Without a recording their native memory is not known, so many of them make a row.
        def views(whole):
            return [whole.slice(0) for _ in range(2000)]
        def clones(whole):
            return [whole.clone() for _ in range(2000)]
        ARRAY = views(pyarrow.repeat(1, N))
        STRINGS = views(pyarrow.array(["a"] * N, pyarrow.large_string()))
        CHUNKS = views(pyarrow.chunked_array([[1.0] * N, [2.0] * 4]))
        TABLE = views(pyarrow.table({"a": [1] * N, "b": [1] * N}))
        BATCH = views(pyarrow.record_batch({"a": [1] * N}))
        FRAME = clones(polars.DataFrame({"a": [1] * N, "b": [1] * N, "c": [1] * N})._df)
        SERIES = clones(polars.Series([1] * N)._s)
    """
    expected = {
        "MATRIX": ("ndarray", "float32", "(200000, 7)"),
        "OBJECTS": ("ndarray", "object", "(200000,)"),
        "ARRAY": ("Int64Array", "int64", "(200000,)"),
        "STRINGS": ("LargeStringArray", "large_string", "(200000,)"),
        "CHUNKS": ("ChunkedArray", "double", "(200004,)"),
        "TABLE": ("Table", None, "(200000, 2)"),
        "BATCH": ("RecordBatch", None, "(200000, 1)"),
        "FRAME": ("PyDataFrame", None, "(200000, 3)"),
        "SERIES": ("PySeries", None, "(200000,)"),
    }
    shapes = shapes_after(current_or_old, code, tmp_path)
    assert {name: shapes.get(name) for name in expected} == expected


def test_the_shapes_of_pandas(heaptide, current, tmp_path):
    code = """
        import numpy, pandas
        N = 200_000
        PLAIN = pandas.DataFrame(numpy.ones((N, 3)))
        MIXED = pandas.DataFrame({"a": range(N), "b": 0.5})
        INDEXED = pandas.DataFrame({"a": 1, "b": 2, "c": numpy.ones(N)}).set_index(["a", "b"])
        SERIES = pandas.Series(numpy.ones(N, "c16"), index=pandas.date_range("2020", periods=N, freq="s"))
    """
    expected = {
        "PLAIN": ("DataFrame", "float64", "(200000, 3)"),
        "MIXED": ("DataFrame", None, "(200000, 2)"),
        "INDEXED": ("DataFrame", "float64", "(200000, 1)"),
        "SERIES": ("Series", "complex128", "(200000,)"),
    }
    shapes = shapes_after(current, code, tmp_path)
    assert {name: shapes.get(name) for name in expected} == expected


def test_counts_by_type_agree_with_guppy(heaptide, current, tmp_path):
    code = """if True:
        import ast, collections, gc, json, typing, xml.dom.minidom
        import guppy
        from heaptide import _snapshot
        TREE = ast.parse(open(typing.__file__).read())
        PAGE = xml.dom.minidom.parseString("<a>" + "<b c='d'>e</b>" * 5000 + "</a>")
        ROWS = json.loads(json.dumps([{"id": n, "name": str(n), "at": [n / 7]} for n in range(100_000)]))
        PAIRS = [(bytes(n % 50 + 2), {n}) for n in range(50_000)]
        census = guppy.hpy()
        census.heap()
        gc.collect()
        _snapshot.take("own.heaptide")
        parts = census.heap().bytype.partition
        kinds = [(parts.get_row(n).kind.arg, parts.get_row(n).count) for n in range(parts.numrows)]
        names = {f"{kind.__module__}.{kind.__qualname__}": count for kind, count in kinds}
        print(json.dumps({name.removeprefix("builtins."): count for name, count in names.items()}))
    """
    theirs = json.loads(support.output_of(current, "-c", code, env=PACKAGE, cwd=tmp_path))
    ours = {row["type"]: row["count"] for row in objects(tmp_path / "own.heaptide")["types"]}
    # guppy3 leaves out its own objects, and the interpreter's. They are of the built-in types.
    common = ["dict", "list", "str", "int", "float", "bytes", "tuple", "set"]
    assert [ours[name] for name in common] == pytest.approx([theirs[name] for name in common], rel=0.03)
    others = {name: count for name, count in theirs.items() if name.startswith(("ast.", "xml.")) and count > 100}
    assert len(others) > 10
    assert {name: ours[name] for name in others} == others
