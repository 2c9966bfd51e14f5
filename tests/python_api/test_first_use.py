"""The package imports its modules when it is first used, on whichever thread that is."""

import pytest


@pytest.mark.parametrize("name", ["measure", "__version__"])
def test_a_child_can_use_it_if_forked_during_another_thread_s_first_use(installed, name):
    code = f"""
        import os, signal, sys, threading, time, warnings
        import heaptide

        warnings.simplefilter("ignore", DeprecationWarning)
        is_importing = threading.Event()

        def linger(event, arguments):
            if event == "import" and arguments[0] == "heaptide._binding":
                is_importing.set()
                time.sleep(0.3)

        sys.addaudithook(linger)
        threading.Thread(target=lambda: heaptide.{name}).start()
        is_importing.wait()
        if not os.fork():
            signal.alarm(30)
            with heaptide.measure() as measure:
                bytearray(1 << 20)
            os._exit(measure.peak_bytes >> 20)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert installed.output_of(code) == "1\n"
