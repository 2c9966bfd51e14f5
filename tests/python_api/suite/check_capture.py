import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from case import HOLD_LINE, MIB, Case, burn, hold

import heaptide


class Reading(Case):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.path = Path(folder.name, "run.heaptide")
        with heaptide.record(cls.path, events=True):
            hold(8 * MIB)
            cls.kept = hold(2 * MIB)
        cls.capture = heaptide.open(cls.path)

    def test_the_figures_are_the_command_s(self):
        command = [sys.executable, "-m", "heaptide", "summary", "--json", self.path]
        summary = json.loads(subprocess.check_output(command))
        for name in vars(self.capture).keys() - {"path", "processes", "lead_view", "_contents"}:
            self.assertEqual(getattr(self.capture, name), summary[name], name)
        self.assertEqual(self.capture.lead_view, summary["lead"]["view"])
        further_keys = {"id", "next_peak", "callers"}
        rows = [heaptide.Row(**{key: row[key] for key in row.keys() - further_keys}) for row in summary["top"]]
        self.assertEqual(self.capture.view().top(100), rows)

    def test_views_and_their_difference(self):
        for view, size in ("peak", 8 * MIB), ("end", 2 * MIB), ("allocated", 10 * MIB):
            self.assert_held(self.capture.view(view, pid=os.getpid()).top()[0], size)
        self.assert_held(self.capture.view(at_s=self.capture.duration_s).top()[0], 2 * MIB)
        self.assert_held(self.capture.view("allocated", from_s=0, to_s=1e30).top()[0], 10 * MIB)
        self.assert_held((self.capture.view("end") - self.capture.view("peak")).top()[0], -6 * MIB)

    def test_resident_memory_sizes_and_allocators_add_up(self):
        end = self.capture.resident_at_end
        self.assertEqual(sum(end.parts.values()), end.rss_bytes)
        self.assertEqual(sum(row.bytes for row in self.capture.sizes), self.capture.allocated_bytes)
        rows = self.capture.view("allocated").top(None, by="allocator")
        # Where a bytearray's data comes from depends on the version of Python.
        self.assertIn(rows[0].label, ("python_object", "python_mem", "malloc"))
        self.assertGreaterEqual(rows[0].bytes, 10 * MIB)
        self.assertEqual(sum(row.bytes for row in rows), self.capture.allocated_bytes)
        self.assertEqual(self.capture.view("temporary").bytes, self.capture.temporary_bytes)

    def test_own_code_is_named_by_one_name_or_several(self):
        for names in "case", ["nothing", Path("case.py")]:
            self.assertEqual(self.capture.view(not_mine=names).top()[0].function.split(".")[-1], "setUpClass")

    def test_time_is_read_and_subtracted_but_not_from_memory(self):
        with heaptide.record("time", memory=False):
            burn(0.2)
        capture = heaptide.open("time")
        whole, start = capture.view(), capture.view("cpu", to_s=capture.duration_s / 2)
        self.assertEqual((whole.unit, whole.bytes / 1e9), ("ns", capture.cpu_s))
        for row in whole.top()[0], (whole - start).top()[0]:
            self.assertAlmostEqual(row.python_s + row.native_s, row.bytes / 1e9)
            self.assertRegex(repr(row), r"<Row 0.\d+ s in \d+ samples")
        self.assertIn(" s in ", repr(whole.stacks()[0]))
        self.assertTrue(capture.timeline())
        self.assertRaisesRegex(ValueError, "memory", capture.view, "peak")
        self.assertRaisesRegex(ValueError, "subtracted", whole.__sub__, self.capture.view())

    def test_rows_are_grouped_as_asked(self):
        labels = [self.capture.view().top(by=by)[0].label for by in ("line", "function", "file", "thread", "process")]
        self.assertEqual(labels[:3], [f"hold (case.py:{HOLD_LINE})", "hold (case.py)", "case.py"])
        self.assertEqual(labels[3:], [self.capture.threads[0], str(os.getpid())])
        self.assertEqual(self.capture.view().top(0), [])

    def test_stacks_are_outermost_first(self):
        stack = self.capture.view().stacks(frames="mine")[0]
        self.assertRegex(repr(stack), r"<Stack 8.00 MiB in \d blocks?: .*setUpClass \(check_capture.py:\d+\);hold \(")

    def test_a_view_outlives_its_capture_object(self):
        view = heaptide.open(self.path).view()
        self.assert_held(view.top()[0], 8 * MIB)

    def test_the_timeline_has_the_peak(self):
        timeline = self.capture.timeline()
        self.assertEqual(max(usage.heap_high_bytes for usage in timeline), self.capture.peak_bytes)
        self.assertAlmostEqual(timeline[-1].time_s, self.capture.duration_s)
        self.assertGreater(max(usage.rss_bytes for usage in timeline), MIB)

    def test_events_pair_each_free_with_its_allocation(self):
        large = [event for event in self.capture.events() if event.size >= MIB]
        self.assertEqual([(e.event, e.size >> 20) for e in large], [("allocate", 8), ("free", 8), ("allocate", 2)])
        self.assertEqual(large[0].address, large[1].address)
        self.assertEqual((large[0].stack[-1], large[0].pid), (f"hold (case.py:{HOLD_LINE})", os.getpid()))

    def test_events_may_be_abandoned_halfway(self):
        code = """
            import signal, threading
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            with heaptide.record("long", events=True):
                kept = [str(number) for number in range(20_000)]
            print(next(heaptide.open("long").events()).event)
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join()
        """
        self.assertEqual(self.output_of(code), "allocate")

    def test_a_capture_without_events_says_how_to_get_them(self):
        with heaptide.record("plain"):
            pass
        self.assertRaisesRegex(ValueError, "events", heaptide.open("plain").events)

    def test_a_bad_selection_says_what_there_is(self):
        for words, selection in [
            ("peak, end", {"view": "leaks"}),
            (str(os.getpid()), {"pid": 1}),
            (self.capture.threads[0], {"thread": "nobody"}),
            ("after the end", {"at_s": 1e6}),
            ("0 or more", {"from_s": float("nan")}),
            ("after to_s", {"from_s": 2, "to_s": 1}),
            ("one moment", {"at_s": 0, "to_s": 1}),
        ]:
            self.assertRaisesRegex(ValueError, words, self.capture.view, **selection)
        self.assertRaisesRegex(ValueError, "line, function", self.capture.view().top, by="colour")
        self.assertRaisesRegex(ValueError, "count", self.capture.view().top, -1)

    def test_a_bad_file_raises_the_usual_exception(self):
        Path("text").write_text("This is long enough to be taken for a header.")
        self.assertRaisesRegex(FileNotFoundError, "absent", heaptide.open, "absent")
        self.assertRaises(FileNotFoundError, heaptide.open, "-")
        self.assertRaises(IsADirectoryError, heaptide.open, ".")
        self.assertRaisesRegex(ValueError, "text.*not", heaptide.open, "text")

    def test_a_cut_file_opens_and_says_so(self):
        Path("cut").write_bytes(self.path.read_bytes()[:-1])
        self.assertFalse(heaptide.open("cut").complete)
        self.assertEqual(heaptide.open("cut").peak_bytes, heaptide.open(self.path).peak_bytes)
        Path("stub").write_bytes(self.path.read_bytes()[:100])
        self.assertRaisesRegex(ValueError, "holds nothing", heaptide.open, "stub")
