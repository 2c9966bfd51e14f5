"""Starts a library's threads in `first`, and has them work for `heavy`: at once, or for each line of input."""

import sys

ROWS = 1 << 20


def polars():
    import polars as pl

    return lambda size: pl.select(n=pl.int_range(size * ROWS).hash()).lazy().sort("n").collect()


def arrow():
    import numpy as np
    import pyarrow as pa

    def group(size):
        table = pa.table({"k": np.arange(size * ROWS + 1)})
        return table.group_by("k").aggregate([("k", "count")])

    return group


def duckdb():
    import duckdb

    database = duckdb.connect(config={"threads": 4})
    database.execute("create table t as select hash(range) h from range(2000000)")
    return lambda size: database.execute(f"select sum(length(md5((h + {size})::text))) from t limit {size}").fetchall()


def numpy():
    import numpy as np

    def multiply(size):
        square = np.ones((1000, 1000))
        return [square @ square for _ in range(4 * size)]

    return multiply


def scipy():
    """Its wrappers of BLAS keep the GIL."""
    import numpy as np
    from scipy.linalg.blas import dgemm

    def multiply(size):
        square = np.ones((1000, 1000), order="F")
        return [dgemm(1, square, square) for _ in range(4 * size)]

    return multiply


def sklearn():
    import numpy as np
    from sklearn.cluster import KMeans

    points = np.random.default_rng(1).random((50_000, 16))
    return lambda size: KMeans(64, init="random", n_init=1, max_iter=1 + 20 * size, tol=0).fit(points)


def numba():
    import numba

    @numba.njit(parallel=True)
    def add_roots(count):
        total = 0.0
        for number in numba.prange(count):
            total += number**0.3
        return total

    return lambda size: add_roots(8 * size * ROWS)


def first():
    work(0)


def heavy():
    return work(3)


work = globals()[sys.argv[1]]()
first()
if sys.argv[2:]:
    print("ready", flush=True)
    for order in sys.stdin:
        kept = heavy()
        print(order.strip(), flush=True)
else:
    kept = heavy()
