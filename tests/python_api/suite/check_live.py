import array
import threading

from case import HOLD_LINE, KIB, MIB, Case, hold

import heaptide


class Plain:
    pass


class Figures(Case):
    def test_stats_follow_the_heap_and_reset(self):
        heaptide.start()
        hold(8 * MIB)
        kept = hold(2 * MIB)
        stats = heaptide.stats()
        self.assertEqual((stats.level, stats.allocator_name), ("count", "glibc"))
        self.assert_about(stats.live_bytes, len(kept))
        self.assert_about(stats.peak_bytes, 8 * MIB)
        self.assertEqual(stats.untracked_bytes + stats.sampled_bytes + stats.tracked_bytes, stats.live_bytes)
        self.assertLessEqual(stats.allocator_used_bytes, stats.allocator_capacity_bytes)
        heaptide.reset()
        self.assert_about(heaptide.stats().peak_bytes, len(kept), slack=16 * KIB)
        self.assertLess(heaptide.stats().allocated_bytes, 64 * KIB)
        self.assertRegex(repr(stats), r"<Stats live 2.00 MiB in \d+ blocks, peak 8.00 MiB, level count>")

    def test_before_any_recording_there_are_stats_but_no_snapshot(self):
        code = """
            print(heaptide.stats().level)
            try:
                heaptide.snapshot()
            except RuntimeError as error:
                print(error)
        """
        self.assertRegex(self.output_of(code), r"None\n.*call heaptide.start")

    def test_blocks_are_still_counted_while_stacks_are_off(self):
        heaptide.start(level="exact")
        heaptide.set_stacks(False)
        self.assertFalse(heaptide.stacks_enabled())
        kept = hold(MIB)
        heaptide.set_stacks(True)
        row = heaptide.snapshot().top()[0]
        self.assertEqual((row.function, row.bytes >> 20), ("[stacks off]", len(kept) >> 20))

    def test_samples_are_drawn_afresh_after_each_drain(self):
        heaptide.start(level="exact", reservoir=50, seed=1)
        for _ in range(5000):
            hold(777)
        samples, total = heaptide.drain_samples()
        self.assertEqual(len(samples), 50)
        self.assertGreaterEqual(total, 10_000)
        self.assertGreater(sum(sample.frames[-1].function == "hold" for sample in samples), 20)
        self.assertEqual({sample.thread_id for sample in samples}, {threading.get_native_id()})
        self.assertLess(heaptide.drain_samples()[1], total)


class Snapshots(Case):
    def test_a_difference_has_growth_and_shrinkage_and_nothing_of_heaptide(self):
        heaptide.start(level="exact")
        freed = bytes(3 * MIB)
        earlier = heaptide.snapshot()
        self.assertEqual(earlier.top()[0].source, "freed = bytes(3 * MIB)")
        del freed
        kept = hold(5 * MIB)
        change = heaptide.snapshot() - earlier
        grown, shrunk, *rest = change.top(None)
        self.assert_held(grown, len(kept))
        self.assert_about(shrunk.bytes, -3 * MIB)
        self.assertEqual(repr(shrunk)[:26], "<Row -3.00 MiB in -1 block")
        self.assertLess(sum(abs(row.bytes) for row in rest), 4 * KIB)
        self.assert_about(change.bytes, 2 * MIB)
        self.assertEqual(sum(stack.bytes for stack in change.stacks()), change.bytes)
        self.assertEqual((earlier - earlier).top(), [])

    def test_a_snapshot_outlives_its_recording(self):
        with heaptide.record(seed=1):
            kept = hold(MIB)
            snapshot = heaptide.snapshot()
        with heaptide.record(level="exact"):
            self.assertLess(heaptide.snapshot().bytes, MIB)
        self.assert_held(snapshot.top()[0], len(kept))
        self.assertIsNone(snapshot.top()[0].bytes_error)

    def test_there_may_be_thousands_of_stacks(self):
        code = compile("kept.append(bytes(2000))\n" * 3000, "generated.py", "exec")
        heaptide.start(level="exact")
        exec(code, names := {"kept": []})
        rows = [row for row in heaptide.snapshot().top(None) if row.file == "generated.py"]
        self.assertEqual(len(rows), len(names["kept"]))

    def test_native_frames_have_names_and_cost_the_program_nothing(self):
        heaptide.start(seed=1)
        kept = hold(MIB)
        frames = heaptide.snapshot().stacks(frames="all")[0].frames
        self.assertIn(("Py_RunMain", "native"), [(frame.function, frame.kind) for frame in frames])
        self.assert_about(heaptide.stats().live_bytes, len(kept), slack=256 * KIB)


class Origins(Case):
    def test_objects_of_every_layout_are_found(self):
        makers = [
            lambda: "x" * len(makers),
            lambda: 1 << 30 * len(makers),
            lambda: tuple(range(50)),
            lambda: {len(makers)},
            lambda: Plain(),
        ]
        heaptide.start(level="exact")
        for make in makers:
            with self.subTest(make()):
                self.assertEqual(heaptide.origin(make()).frames[-1].line, make.__code__.co_firstlineno)

    def test_a_buffer_is_found_by_its_data(self):
        heaptide.start(level="sample", seed=1)
        data = hold(MIB)
        for obj in data, memoryview(data)[100:], bytes(MIB), array.array("b", [0]) * MIB:
            with self.subTest(type(obj)):
                self.assert_about(heaptide.origin(obj).size, MIB)
        self.assertEqual(repr(heaptide.origin(data)), f"<Allocation of 1.00 MiB in hold (case.py:{HOLD_LINE})>")
        data.clear()  # This would fail if the buffer were still held.

    def test_what_was_not_recorded_has_none(self):
        old = hold(MIB), Plain()
        heaptide.start(level="exact")
        self.assertEqual([heaptide.origin(obj) for obj in (*old, None, 1, int, b"")], [None] * 6)
