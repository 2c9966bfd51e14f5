"""The count level: the totals of the exact level, with stacks for a sample."""

import pytest

from support import MIB, measured

TOTALS = ["peak_bytes", "end_bytes", "allocated_bytes", "allocation_count"]
VIEWS = ["peak", "end", "allocated"]

# Six MB of small blocks and two, of which some are freed by another thread; a large block; and a brief peak.
ORDERS = [f"first malloc {slot} 2000" for slot in range(3000)]
ORDERS += [f"second malloc {slot} 2000" for slot in range(3000, 4000)]
ORDERS += [f"third malloc 4000 {MIB}", "worker churn 5000 300", *(f"worker free {slot}" for slot in range(500))]


def test_totals_are_those_of_the_exact_level_and_have_no_error(replay):
    counted, exact = replay(*ORDERS, level="count").summary(), replay(*ORDERS, level="exact").summary()
    assert [counted[key] for key in TOTALS] == [exact[key] for key in TOTALS]
    assert [counted[f"{key}_error"] for key in TOTALS[:3]] == [0, 0, 0]
    assert (counted["level"], counted["notes"]) == ("count", [])


@pytest.mark.parametrize("view", VIEWS)
def test_stacks_add_up_to_the_total_and_keep_their_errors(replay, view):
    run = replay(*ORDERS, level="count")
    summary = run.summary(view=view)
    assert run.owned(view=view) == sum(row["bytes"] for row in summary["top"]) == summary[f"{view}_bytes"]
    assert run.stacks("[not sampled]", view=view) == []
    assert run.owned("third", view=view) == MIB
    assert run.owned("second", view=view) == measured(2_000_000, "sample")
    assert summary["top"][0]["bytes_error"] > 0


def test_a_heap_without_samples_is_shown_as_not_sampled_with_a_hint(replay):
    run = replay("first malloc 1 100", "second malloc 2 23", level="count", sample_bytes="1GiB")
    assert run.export("collapsed") == run.export("collapsed", frames="mine") == "[not sampled] 123\n"
    assert "the totals are exact" in run.stderr
    assert "±" not in run.stderr


def test_each_process_and_thread_has_its_own_exact_total(record):
    code = """
        import os, threading
        def work(count):
            global kept
            kept = [bytes(100) for _ in range(count)]
        if not os.fork():
            work(30000)
            os._exit(0)
        os.wait()
        thread = threading.Thread(target=work, args=[10000], name="helper")
        thread.start()
        thread.join()
    """
    run = record(code=code, level="count")
    by_process = {
        row["pid"]: (row["bytes"], row["bytes_error"]) for row in run.summary(view="allocated", by="process")["top"]
    }
    assert by_process == {pid: (run.summary(pid=pid)["allocated_bytes"], 0) for pid in by_process}
    assert len(by_process) == 2
    assert run.summary(thread="helper")["allocation_count"] == pytest.approx(20000, abs=500)
