"""The native unwinder finds the same callers as libgcc's."""

import re

import pytest

import support

SOURCES = support.ROOT / "src"


@pytest.fixture
def compare(compiled):
    """Run a command with both unwinders at each malloc, see that they agree, and return the number of frames."""
    flags = ["-O2", "-shared", "-fPIC", "-Wl,-z,now", f"-I{SOURCES}", SOURCES / "stack" / "cfi.c"]
    library = compiled("unwind_compare.c", *flags, name="libcompare.so")

    def compare(*command, **options):
        outcome = support.execute(*command, env={"LD_PRELOAD": library}, **options)
        counts = re.fullmatch(r"\d+ stacks, (\d+) frames, 0 differences\n", outcome.stderr)
        assert outcome.status == 0, outcome.stderr
        assert counts, outcome.stderr
        return int(counts[1])

    return compare


def test_the_unwinders_agree_in_python(compare, python):
    code = """if True:
        import decimal, json, sqlite3, threading
        threading.Thread(target=lambda: json.dumps([list(range(500))] * 9)).start()
        sqlite3.connect(":memory:").execute("create table t (a)")
    """
    assert compare(python, "-S", "-c", code) > 10_000


def test_the_unwinders_agree_in_sqlite(compare):
    script = """
        create table t (a, b);
        with recursive n(i) as (select 1 union all select i + 1 from n limit 2000)
            insert into t select i, hex(randomblob(700)) from n;
        create index by_b on t (b);
        select count(*), max(length(b)) from t group by a % 7 order by 2;
    """
    assert compare(support.need("sqlite3"), ":memory:", input=script) > 10_000


def test_the_unwinders_agree_in_clang(compare):
    source = "template <int n> int sum(int x) { return x + sum<n - 1>(x); } template <> int sum<0>(int) { return 0; }"
    command = [support.need("clang"), "-xc++", "-O2", "-S", "-o-", "-"]
    assert compare(*command, input=source + " int f(int x) { return sum<9>(x); }") > 10_000


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-O0"),
        ("g++", "-O2 -fomit-frame-pointer"),
        ("g++", "-O2 -fno-omit-frame-pointer -no-pie"),
        ("clang++", "-O2 -fomit-frame-pointer"),
    ],
)
def test_the_unwinders_agree_on_signals_alloca_realignment_exceptions_and_threads(compare, compiled, compiler, flags):
    assert compare(compiled("unwind_shapes.cpp", *flags.split(), compiler=compiler)) > 1000


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fomit-frame-pointer"])
def test_a_capture_has_the_stacks_that_backtrace_sees(record, compiled, level, flags):
    def own(functions):
        return tuple(function for function in functions if function.startswith("path_"))

    run = record(compiled("unwind_paths.c", "-rdynamic", "-fno-inline", *flags.split()), level=level)
    expected, recorded = {}, {}
    for size, *functions in map(str.split, run.stdout.splitlines()):
        expected[own(functions)] = expected.get(own(functions), 0) + int(size)
    for stack in run.stacks(view="end", frames="all"):
        if stack.functions[-1] == "path_keep_block":
            recorded[own(stack.functions)] = recorded.get(own(stack.functions), 0) + stack.bytes
    assert len(expected) > 400
    assert recorded == expected
