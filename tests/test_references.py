"""At the exact level, heaptide agrees with tools that count in other ways."""

import json
import random
import re
from collections import Counter

import pytest

from support import as_lines, execute, need


def random_orders():
    draw, live = random.Random(1), set()
    for _ in range(20_000):
        slot = draw.randrange(500)
        action = draw.choice(["realloc", "free"] if slot in live else ["malloc", "calloc", "memalign"])
        (live.discard if action == "free" else live.add)(slot)
        yield f"first {action} {slot} {draw.randrange(1, 2 << draw.randrange(18))}"


def assert_equals_dhat(record, *command, input):
    dhat = [need("valgrind"), "--tool=dhat", "--dhat-out-file=/dev/null", "--run-libc-freeres=no"]
    report = execute(*dhat, "--run-cxx-freeres=no", *command, input=input).stderr.replace(",", "")
    figures = re.findall(r"(?:Total|At t-gmax|At t-end): +(\d+) bytes in (\d+) blocks", report)
    (allocated, count), (peak, _), (end, _) = figures
    expected = {"allocated_bytes": allocated, "allocation_count": count, "peak_bytes": peak, "end_bytes": end}
    summary = record(*command, level="exact", popen={"input": input}).summary()
    assert {key: str(summary[key]) for key in expected} == expected


def test_counts_and_peak_of_random_allocations_equal_dhats(record, compiled):
    assert_equals_dhat(record, compiled("puppet.c"), input=as_lines(random_orders()))


def test_counts_and_peak_of_a_real_program_equal_dhats(record):
    statements = """
        create table words as
            with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
            select i, printf('%.*c', i % 90, 'x') as word from n;
        create index by_word on words(word);
        select count(distinct word), length(group_concat(word)) from words;
    """
    assert_equals_dhat(record, need("sqlite3"), "-init", "/dev/null", input=statements)


WORK = """
import sys

class Point:
    def __init__(self, n):
        self.n = n

def work():
    texts = [str(n) * 9 for n in range(20_000)]
    table = {text: [text] for text in texts}
    points = list(map(Point, texts))
    buffers = [bytearray(n) for n in range(2_000)]
    numbers = {n << 70 for n in range(20_000)}
    joined = "".join(texts)
    return texts, table, points, buffers, numbers, joined

if sys.argv[1:]:
    import json, tracemalloc
    tracemalloc.start()
kept = work()
if sys.argv[1:]:
    rows = tracemalloc.take_snapshot().statistics("lineno")
    print(json.dumps([(row.traceback[0].lineno, row.size) for row in rows if row.traceback[0].filename == __file__]))
"""


def test_bytes_per_line_agree_with_tracemalloc(record, python, tmp_path):
    lines = Counter()
    for stack in record(code=WORK, python=python, level="exact").stacks(view="end"):
        if stack.frames[-1].file.endswith("app.py"):
            lines[stack.frames[-1].line] += stack.bytes
    traced = json.loads(execute(python, "app.py", "trace", cwd=tmp_path).stdout)
    expected = {line: size for line, size in traced if size > 100_000}
    assert len(expected) >= 6
    # The interpreter recycles some objects without asking an allocator, and tracemalloc is told of those.
    assert {line: lines[line] for line in expected} == pytest.approx(expected, rel=0.01)
