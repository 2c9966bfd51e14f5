"""`tiny` starts the threads, and `scratch` grows the pool and frees all. Prints the bytes of the other two frames."""

import polars as pl

COUNT = 8 << 20


def tiny():
    return pl.DataFrame({"key": [1, 2, 1]}).group_by("key").len().height


def scratch():
    return pl.select(n=pl.int_range(4 * COUNT)).height


def load():
    return pl.select(n=pl.int_range(COUNT))


def derive(numbers):
    return numbers.lazy().select(double=pl.col("n") * 2, triple=pl.col("n") * 3).collect()


tiny()
scratch()
loaded = load()
derived = derive(loaded)
print(loaded.estimated_size(), derived.estimated_size())
