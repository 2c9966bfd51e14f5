import asyncio
import threading

from case import KIB, MIB, Case, hold

import heaptide


def figures(measure):
    return measure.peak_bytes, measure.end_bytes, measure.allocated_bytes, measure.allocation_count


def small_objects():
    return [({"key": number + 0.5}, [number], str(number)) for number in range(300)]


class Measuring(Case):
    def test_peak_end_and_total_are_told_apart(self):
        with heaptide.measure() as measure:
            hold(8 * MIB)
            kept = hold(2 * MIB)
        self.assert_about(measure.peak_bytes, 8 * MIB)
        self.assert_about(measure.end_bytes, len(kept))
        self.assert_about(measure.allocated_bytes, 10 * MIB)
        self.assert_held(measure.top(1)[0], 8 * MIB)
        self.assert_held(measure.view("end").top(1)[0], 2 * MIB)
        self.assert_held(measure.view("allocated").top(1)[0], 10 * MIB)
        self.assertEqual(measure.view().bytes, measure.peak_bytes)
        self.assertEqual(measure.top()[0].source, "return bytearray(size)")
        self.assertEqual(repr(measure), "<Measure peak 8.00 MiB, end 2.00 MiB, allocated 10.0 MiB>")

    def test_the_first_empty_block_of_a_process_measures_nothing(self):
        code = """
            def main():
                with heaptide.measure() as measure:
                    pass
                print(measure.peak_bytes, measure.allocation_count, measure.top())
            main()
        """
        self.assertEqual(self.output_of(code), "0 0 []")

    def test_no_empty_block_measures_anything(self):
        measure = heaptide.measure(collect=False)
        # Enough for the interpreter to specialise the measure's own code.
        for _ in range(1500):
            self.assertEqual(self.empty(measure), (0, 0, 0, 0))

    @staticmethod
    def empty(measure):
        with measure:
            pass
        return figures(measure)

    def test_the_same_work_gives_the_same_figures_whatever_ran_before(self):
        def measured():
            with heaptide.measure() as measure:
                small_objects()
            return figures(measure)

        small_objects()
        first = measured()
        for before in (small_objects, lambda: [(n, [n], {n: n / 3}) for n in range(20_000)], lambda: hold(MIB)):
            before()
            self.assertEqual(measured(), first)
        self.assertGreater(first[0], 50 * KIB)

    def test_older_blocks_do_not_count_even_when_freed(self):
        old = hold(4 * MIB)
        with heaptide.measure() as measure:
            del old
            kept = hold(MIB)
        self.assert_about(measure.peak_bytes, len(kept))

    def test_measures_nest(self):
        with heaptide.measure() as outer:
            kept = hold(4 * MIB)
            with heaptide.measure() as inner:
                hold(MIB)
        self.assert_about(inner.peak_bytes, MIB)
        self.assert_about(outer.peak_bytes, len(kept) + MIB)

    def test_figures_are_live_inside_and_frozen_after(self):
        with heaptide.measure() as measure:
            kept = hold(MIB)
            self.assert_about(measure.end_bytes, MIB)
        del kept
        self.assert_about(measure.end_bytes, MIB)

    def test_other_threads_count_unless_left_out(self):
        with heaptide.measure() as everyone, heaptide.measure(current_thread_only=True) as mine:
            thread = threading.Thread(target=hold, args=(16 * MIB,))
            thread.start()
            thread.join()
        self.assert_held(everyone.top()[0], 16 * MIB)
        self.assertLess(mine.peak_bytes, MIB)

    def test_an_exception_passes_and_leaves_the_figures(self):
        with self.assertRaises(KeyError), heaptide.measure() as measure:
            raise KeyError(len(hold(MIB)))
        self.assert_about(measure.peak_bytes, MIB)

    def test_it_works_under_heaptide_run_and_leaves_the_capture_alone(self):
        code = """
            with heaptide.measure() as measure:
                kept = [bytes(1000 - 33) for _ in range(1000)]
            big = bytearray(32 << 20)
            print(heaptide.is_recording(), round(measure.peak_bytes, -5), measure.top()[0].line)
        """
        self.assertEqual(self.output_of(code, under=["run", "-qo", "run.heaptide"]), "True 1000000 3")
        self.assertEqual(heaptide.open("run.heaptide").view().top()[0].line, 4)

    def test_a_forked_child_has_its_own_measures(self):
        code = """
            import os
            with heaptide.measure() as inherited:
                pid = os.fork()
            if pid == 0:
                with heaptide.measure() as own:
                    bytearray(1 << 20)
                print(inherited, own.top()[0].line)
            else:
                assert os.wait()[1] == 0
        """
        self.assertEqual(self.output_of(code), "<Measure without figures> 7")

    def test_misuse_is_explained(self):
        measure = heaptide.measure()
        self.assertRaisesRegex(RuntimeError, "nothing has been measured", measure.top)
        with measure:
            self.assertRaisesRegex(RuntimeError, "is running", measure.__enter__)
        self.assertRaisesRegex(ValueError, "peak, end or allocated", measure.view, "live")
        self.assertRaisesRegex(ValueError, "only a capture", measure.top, by="thread")


class Decorating(Case):
    def test_it_has_the_figures_of_the_last_call(self):
        measure = heaptide.measure()
        measured = measure(hold)
        self.assertEqual((measured.__name__, len(measured(4 * MIB))), ("hold", 4 * MIB))
        measured(size=MIB)
        self.assert_held(measure.top()[0], MIB)

    def test_calls_may_recurse(self):
        measure = heaptide.measure(collect=False)

        @measure
        def stack_up(depth):
            return depth and len([hold(MIB), stack_up(depth - 1)])

        stack_up(3)
        self.assert_about(measure.peak_bytes, 3 * MIB, slack=32 * KIB)

    def test_a_builtin_is_measured_though_it_has_no_frame(self):
        measure = heaptide.measure()
        measure(bytearray)(MIB)
        self.assert_about(measure.peak_bytes, MIB)

    def test_a_coroutine_is_measured_until_it_returns(self):
        measure = heaptide.measure()

        @measure
        async def later():
            await asyncio.sleep(0)
            return len(hold(MIB))

        self.assertEqual(asyncio.run(later()), MIB)
        self.assert_held(measure.top()[0], MIB)

    def test_a_generator_is_refused(self):
        self.assertRaisesRegex(TypeError, "generator", heaptide.measure(), lambda: (yield))

    def test_it_works_over_tracemalloc_beside_a_thread_that_allocates_without_the_gil(self):
        code = """
            import threading, time, tracemalloc, zlib
            tracemalloc.start()
            def work():
                while working:
                    zlib.compress(bytes(100_000))
            working = True
            threading.Thread(target=work).start()
            try:
                for _ in range(30):
                    with heaptide.measure(current_thread_only=True) as measure:
                        kept = bytearray(1 << 20)
                        time.sleep(0.001)
            finally:
                working = False
            print(measure.peak_bytes)
        """
        self.assert_about(int(self.output_of(code)), MIB)

    def test_it_hooks_again_after_tracemalloc_has_thrown_its_hooks_away(self):
        code = """
            import tracemalloc
            tracemalloc.start()
            with heaptide.measure():
                tracemalloc.stop()
                tracemalloc.start()
            with heaptide.measure() as measure:
                kept = [bytes(100) for _ in range(10_000)]
            print(measure.end_count)
        """
        self.assertGreaterEqual(int(self.output_of(code)), 10_000)
