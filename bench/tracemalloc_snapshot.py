"""Run a script under tracemalloc, and save what is live at its end: tracemalloc_snapshot.py OUTPUT SCRIPT [ARG...]"""

import os
import runpy
import sys
import tracemalloc


def main() -> None:
    output = sys.argv[1]
    sys.argv = sys.argv[2:]
    sys.path[0] = os.path.dirname(sys.argv[0])
    tracemalloc.start()  # one frame for each block: its default, and its cheapest
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        # A server's forked workers leave through here too.
        tracemalloc.take_snapshot().dump(f"{output}.{os.getpid()}")


if __name__ == "__main__":
    main()
