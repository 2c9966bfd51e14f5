"""Under `ulimit -v` and `ulimit -d`, the agent takes little, and gives it back before the program goes short."""

import sys

import pytest

from support import MIB, about, limited, output_of

LIMITS_MIB = {"as": 200, "data": 64}
# What stays mapped for good, with 1 MiB for rounding.
KEPT_MIB = {"as": 9, "data": 3}
MODES = {"sample": {}, "count": {"level": "count"}, "events": {"events": True}, "cpu": {"cpu": True}}


@pytest.fixture
def exhausters(compiled):
    return compiled("exhausters.c")


@pytest.fixture(params=LIMITS_MIB)
def resource(request):
    return request.param


@pytest.fixture
def limit(resource):
    return limited(**{resource: LIMITS_MIB[resource] * MIB})


def assert_says_that_it_stopped(run):
    assert ["ran on unrecorded" in warning for warning in run.summary()["warnings"]] == [True]


@pytest.mark.parametrize(("mode", "size"), [("sample", 1000), ("count", 1000), ("events", MIB), ("cpu", MIB)])
def test_the_program_gets_nearly_all_that_it_would_alone(record, exhausters, resource, limit, mode, size):
    command = [*limit, exhausters, "blocks", size]
    run, alone_mib = record(*command, **MODES[mode]), int(output_of(*command))
    assert alone_mib - KEPT_MIB[resource] - (mode == "cpu") * 2 <= int(run.stdout) <= alone_mib
    assert_says_that_it_stopped(run)
    # Until then it was recorded.
    assert run.owned("blocks") > alone_mib * MIB / 2


@pytest.mark.parametrize(
    "way", ["malloc", "calloc", "realloc", "posix_memalign", "mmap", "mremap", "mprotect", "thread"]
)
def test_a_large_request_that_needs_the_agents_room_gets_it(record, exhausters, resource, limit, way):
    size_mib = int(output_of(*limit, exhausters, "blocks", MIB)) - 25 - KEPT_MIB[resource]
    assert_says_that_it_stopped(record(*limit, exhausters, f"by_{way}", size_mib, level="exact"))


def test_a_request_that_could_never_succeed_does_not_end_the_recording(record, exhausters, resource, limit, level):
    run = record(*limit, exhausters, "hopeless", LIMITS_MIB[resource] * 2, level=level)
    assert (run.owned("hopeless"), run.summary()["warnings"]) == (8 * MIB, [])


@pytest.mark.parametrize("options", [{"level": "exact"}, {"cpu": True}, {"no_memory": True}], ids=str)
def test_a_limit_that_the_program_sets_itself_counts_too(record, exhausters, options):
    command = [exhausters, "own_limit", 200]
    assert int(record(*command, **options).stdout) >= int(output_of(*command)) - KEPT_MIB["as"] - 2


def test_threads_and_children_go_on_once_the_memory_is_given_back(record, exhausters, level):
    command = [*limited(data=128 * MIB), exhausters, "beside_threads"]
    run = record(*command, level=level, cpu=True)
    assert int(run.stdout) >= int(output_of(*command)) - 8
    assert run.owned("fork_and_hold", view="allocated") >= 4 * MIB


@pytest.mark.parametrize("grow", ["kept.append(str(len(kept)) * 50)", "kept.append(bytes(1 << 20))", "one += more"])
def test_python_gets_nearly_all_that_it_would_alone(record, tmp_path, grow):
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))
        kept, one, more = [], bytearray(), bytes(1 << 20)
        try:
            while True:
                {grow}
        except MemoryError:
            size = len(one) + (len(kept) and len(kept) * len(kept[-1]))
            del kept, one
            print(size >> 20)
    """
    run = record(code=code, level="exact")
    # A bytearray grows by an eighth at a time.
    assert int(run.stdout) >= int(output_of(sys.executable, "app.py", cwd=tmp_path)) * 7 / 8
    assert_says_that_it_stopped(run)


def test_python_is_recorded_with_the_recorder_under_ulimit_v_too(record, level):
    code = "def make():\n    return bytes(64 << 20)\nkept = make()"
    assert record(code=code, level=level, cpu=True, under=limited(**{"as": 400 * MIB})).owned("make") == about(64 * MIB)
