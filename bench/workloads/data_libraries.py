"""Format, group, join and sort a table on two threads, with the library that the argument names.

Prints the CPU seconds that the import took, and those of the work after it.
"""

import importlib
import os
import sys
import time
from typing import Any

ROWS, SHOPS = 1_000_000, 5000


def with_polars(pl: Any) -> int:
    sales = pl.select(n=pl.int_range(ROWS)).with_columns(amount=pl.col("n").hash() % 1000)
    sales = sales.with_columns(label="shop-" + (pl.col("n") % SHOPS).cast(pl.String))
    means = sales.group_by("label").agg(mean=pl.col("amount").mean())
    parts = sales.head(100_000).partition_by("label")
    return len(sales.join(means, on="label").sort("amount")) + sum(len(part.sort("amount")) for part in parts[:1000])


def with_arrow(pa: Any) -> int:
    compute = importlib.import_module("pyarrow.compute")
    pa.set_cpu_count(2)
    amounts = compute.random(ROWS, initializer=1)
    shops = compute.floor(compute.multiply(compute.random(ROWS, initializer=2), SHOPS)).cast("int64").cast("string")
    sales = pa.table({"label": compute.binary_join_element_wise("shop", shops, "-"), "amount": amounts})
    means = sales.group_by("label").aggregate([("amount", "mean")])
    batches = sales.slice(0, 200_000).to_batches(100)
    return len(sales.join(means, "label").sort_by("amount")) + sum(len(batch.sort_by("amount")) for batch in batches)


def with_duckdb(duckdb: Any) -> int:
    database = duckdb.connect(config={"threads": 2})
    database.execute(f"""
        create table sales as select range n, 'shop-' || range % {SHOPS} shop, hash(range) % 1000 amount
        from range({ROWS});
        create table joined as select * from sales
        join (select shop, avg(amount) from sales group by shop) using (shop) order by amount""")
    return sum(len(database.execute("select * from sales where n = ?", [n]).fetchall()) for n in range(200))


os.environ["POLARS_MAX_THREADS"] = "2"
job = {"polars": with_polars, "pyarrow": with_arrow, "duckdb": with_duckdb}[sys.argv[1]]
start = time.process_time()
library = importlib.import_module(sys.argv[1])
imported = time.process_time()
for _ in range(3):
    job(library)
print(imported - start, time.process_time() - imported)
