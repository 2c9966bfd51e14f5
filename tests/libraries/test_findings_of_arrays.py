"""The findings on jobs with numpy and pandas."""

from support import MIB, about

VIEW_KEEPS_BASE = """
    import sys
    import numpy as np

    def hold():
        print(flush=True)
        sys.stdin.readline()

    def read():
        return np.ones((1 << 17, 8))

    def sample():
        heads = [read()[:5] for _ in range(10)]
        hold()

    def final():
        flags = np.ones(64 << 20, "u1")
        hold()

    sample()
    final()
"""


def test_removing_the_largest_row_saves_only_what_the_next_stage_does_not_need(launch, current):
    running = launch(code=VIEW_KEEPS_BASE, python=current)
    running.hear()
    running.wait_for(lambda summary: summary["top"] and summary["top"][0]["bytes"] > 79 * MIB, view="resident")
    running.tell("")
    running.hear()
    running.wait_for_ticks(3)
    running.tell("")
    running.finish()
    lead = running.summary()["lead"]
    assert (lead["function"], lead["blocks"]) == ("read", "10 \N{MULTIPLICATION SIGN} 8 MiB")
    assert lead["saves_bytes"] == about(16 * MIB, 3 * MIB)
    assert lead["next_peak"]["owner"]["function"] == "final"


def test_an_import_does_not_lead_with_pages_that_it_never_touched(record, current):
    code = """
        import pandas as pd
        import numpy as np
        zeros = np.zeros(1 << 20)
        frame = pd.DataFrame({"key": np.arange(10_000_000)})
    """
    summary = record(code=code, python=current).summary()
    assert summary["lead"]["source"].startswith("frame = ")
    called = {row["source"].split()[0]: row["allocated_in"] for row in summary["top"][:3] if row["source"]}
    assert called["import"].startswith("<module> (__init__.py")
    assert called["zeros"].startswith("array_zeros")
