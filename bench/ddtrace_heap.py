"""Run a script under ddtrace's heap sampler alone: ddtrace_heap.py OUTPUT SCRIPT [ARG...]"""

import os
import runpy
import sys

DISABLED_FEATURES = (
    "TRACE",
    "INSTRUMENTATION_TELEMETRY",
    "REMOTE_CONFIGURATION",
    "CRASHTRACKING",
    "RUNTIME_METRICS",
    "PROFILING_STACK",
    "PROFILING_LOCK",
    "PROFILING_EXCEPTION",
    "PROFILING_ENDPOINT_COLLECTION",
)


def configure(output: str) -> None:
    """Replace the user's Datadog settings with ones that send nothing anywhere."""
    for name in [name for name in os.environ if name.startswith(("DD_", "_DD_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update({f"DD_{feature}_ENABLED": "false" for feature in DISABLED_FEATURES})
    os.environ.update(
        DD_PROFILING_OUTPUT_PPROF=output,  # a file in place of the upload
        DD_TRACE_AGENT_URL=f"unix://{output}.absent",  # it looks for an agent even so, and must find none
        DD_PROFILING_ENABLE_CODE_PROVENANCE="false",
        DD_PROFILING_HEAP_SAMPLE_SIZE=str(1 << 20),  # the default varies with the machine's memory
    )


def main() -> None:
    configure(sys.argv[1])
    # ddtrace reads its settings when it is imported.
    from ddtrace.profiling import Profiler

    sys.argv = sys.argv[2:]
    sys.path[0] = os.path.dirname(sys.argv[0])
    profiler = Profiler()
    profiler.start()
    runpy.run_path(sys.argv[0], run_name="__main__")
    profiler.stop()


if __name__ == "__main__":
    main()
