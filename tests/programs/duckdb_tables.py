"""`connect` starts DuckDB's threads, which fill two tables. Prints what DuckDB counts for each."""

import duckdb


def connect():
    return duckdb.connect(config={"threads": 4})


def small():
    database.execute("create table s as select random() a from range(4000000)")


def big():
    database.execute("create table b as select a, a * 2 b, a * 3 c, a * 4 d from s")


def used():
    return database.execute("select sum(memory_usage_bytes) from duckdb_memory()").fetchone()[0]


database = connect()
small()
after_small = used()
big()
print(after_small, used() - after_small)
