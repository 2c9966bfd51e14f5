"""Runs the heaptide command as a user would, and parses what it prints."""

import contextlib
import functools
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
BUILD = Path(os.environ.get("HEAPTIDE_TEST_BUILD", ROOT / "build")).resolve()
HEAPTIDE = BUILD / "bin" / "heaptide"
AGENT = BUILD / "lib" / "libheaptide.so"
PYTHONS = Path(os.environ.get("HEAPTIDE_PYTHONS", Path.home() / ".cache" / "heaptide" / "pythons"))
PYTHON_VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
UNIT_TESTS = sorted(source.stem for source in (ROOT / "tests" / "unit").glob("test_*.c"))

LEVELS = ["sample", "count", "exact"]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = os.sysconf("SC_PAGE_SIZE")
SAMPLE_BYTES = 64 * KIB
NOBODY = 65534
UTF8 = {"LC_ALL": "C.UTF-8", "COLUMNS": ""}
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}

# Only a hang comes near this.
PATIENCE_S = 120


def lacking(what):
    """Skip the test for want of *what*; in CI, where nothing may be lacking, fail it."""
    __tracebackhide__ = True
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def need(tool):
    """The path of a program, given by name or by path."""
    __tracebackhide__ = True
    return shutil.which(tool) or lacking(tool)


@functools.cache
def version_of(python):
    """As in PYTHON_VERSIONS."""
    return output_of(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)").strip()


def need_python(version):
    """The path of that CPython: the one from tools/install-pythons, or else the one that runs the tests."""
    __tracebackhide__ = True
    for python in (PYTHONS / version / "bin" / "python", Path(sys.executable)):
        if shutil.which(python) and version_of(python) == version:
            return python
    return lacking(f"CPython {version} (tools/install-pythons)")


def need_allocator(name):
    """The library of one of ALLOCATORS."""
    __tracebackhide__ = True
    library = ALLOCATORS[name]
    return lacking(library) if execute("true", env={"LD_PRELOAD": library}).stderr else library


def need_root():
    __tracebackhide__ = True
    if os.geteuid() != 0:
        lacking("root")


def need_namespaces(*kinds):
    """A command that runs its arguments in new namespaces, given as options of unshare(1)."""
    __tracebackhide__ = True
    command = [need("unshare"), "--user", "--map-current-user", "--keep-caps", *kinds]
    return command if execute(*command, "true").status == 0 else lacking("leave to make namespaces")


def limited(**limits):
    """A command that runs its arguments under limits, as prlimit(1) names them."""
    return [need("prlimit"), *(f"--{name}={value}" for name, value in limits.items())]


def environment(extra=None):
    """This process's environment, without whatever would steer heaptide or a Python, and with *extra*."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HEAPTIDE_", "PYTHON", "OTEL_"))}
    return kept | {"PYTHONHASHSEED": "0"} | {name: str(value) for name, value in (extra or {}).items()}


@contextlib.contextmanager
def started(*command, env=None, **options):
    """Start a command in a session of its own, with pipes. What is left of its process group is killed afterwards."""
    defaults = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "errors": "backslashreplace",
        "start_new_session": True,
    }
    with subprocess.Popen([str(word) for word in command], env=environment(env), **defaults | options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


class Outcome(NamedTuple):
    stdout: str
    stderr: str
    status: int  # Minus the signal's number if one killed it.


def execute(*command, input=None, timeout=PATIENCE_S, **options):
    """Run a command to its end. Takes `env` (variables to add) and the options of Popen."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with started(*command, **options) as process:
        return Outcome(*process.communicate(input, timeout), process.returncode)


def output_of(*command, **options):
    """The standard output of a command that must succeed."""
    outcome = execute(*command, **options)
    assert outcome.status == 0, f"{command} ended with {outcome.status}:\n{outcome.stderr}"
    return outcome.stdout


def wait_until(condition):
    """Poll until *condition* returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE_S / 2
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def as_options(named):
    """`view="end", no_native=True, pid=None` as `--view end --no-native`."""
    words = []
    for name, value in named.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return words


def as_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def status_sizes(text, field):
    """The values in bytes of a field such as VmHWM, from one or more copies of /proc/PID/status."""
    return [int(size) * KIB for size in re.findall(rf"^{field}:\s*(\d+) kB", text, re.MULTILINE)]


def process_state(pid):
    """The letter that ps(1) would show, or None if there is no such process."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def recorder_of(pid):
    """The pid of the recorder that a process has started for itself, or None."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().split(b"\0")[1:3] == [b"serve", b"--for=%d" % pid]:
                return int(path.parent.name)


class Frame(NamedTuple):
    function: str  # A marker keeps its brackets.
    file: str  # A library, if there is no line. Empty for a marker.
    line: int | None

    @classmethod
    @functools.cache
    def parse(cls, text):
        match = re.fullmatch(r"(.*) \(([^()]*?)(?::(\d+))?\)", text)
        return cls(match[1], match[2], match[3] and int(match[3])) if match else cls(text, "", None)


class Stack(NamedTuple):
    frames: tuple[Frame, ...]  # Root first.
    bytes: int

    @classmethod
    def parse(cls, line):
        frames, value = line.rsplit(" ", 1)
        return cls(tuple(map(Frame.parse, frames.split(";"))), int(value))

    @property
    def functions(self):
        return [frame.function for frame in self.frames]

    def has(self, *functions):
        """Whether it passes through these functions in this order, perhaps with others between."""
        remaining = iter(self.functions)
        return all(function in remaining for function in functions)


class Capture:
    """A capture file. Keyword arguments are the commands' select options: `view="end"`, `pid=7`, `frames="all"`."""

    def __init__(self, path):
        self.path = Path(path)

    def summary(self, **select):
        return json.loads(output_of(HEAPTIDE, "summary", self.path, "--json", *as_options(select)))

    def wait_for(self, condition, **select):
        """Wait until a growing capture's summary meets the condition, and return that summary."""

        def summary_if_met():
            outcome = execute(HEAPTIDE, "summary", self.path, "--json", *as_options(select))
            return outcome.status == 0 and condition(summary := json.loads(outcome.stdout)) and summary

        return wait_until(summary_if_met)

    def text(self, env=None, **select):
        """The summary as it is written for people."""
        env = UTF8 | (env or {})
        return output_of(HEAPTIDE, "summary", self.path, *as_options(select), env=env, encoding="utf-8")

    def export(self, format, **select):
        return output_of(HEAPTIDE, "export", self.path, "--format", format, *as_options(select))

    def timeline(self, **select):
        return json.loads(self.export("json", **select))["timeline"]

    def stacks(self, *functions, **select):
        """The stacks that pass through all these functions, in this order."""
        lines = self.export("collapsed", **select).splitlines()
        candidates = (Stack.parse(line) for line in lines if all(function in line for function in functions))
        return [stack for stack in candidates if stack.has(*functions)]

    def owned(self, *functions, **select):
        """The bytes of those stacks."""
        return sum(stack.bytes for stack in self.stacks(*functions, **select))

    def owners(self, functions, **select):
        """What each of these functions owns, by name."""
        stacks = self.stacks(**select)
        return {function: sum(stack.bytes for stack in stacks if stack.has(function)) for function in functions}

    def heaviest(self, *functions, **select):
        """The stack with the most bytes among those that pass through these functions."""
        stacks = self.stacks(*functions, **select)
        assert stacks, f"no stack passes through {functions}"
        return max(stacks, key=lambda stack: stack.bytes)

    def assert_owns(self, expected, **select):
        """Check what each function in *expected* owns."""
        __tracebackhide__ = True
        assert self.owners(expected, **select) == expected

    def endings(self):
        """(exit status, signal) for each process, in the order of their starts."""
        return [(process["exit_status"], process["signal"]) for process in self.summary()["processes"]]


@dataclass
class Running(Capture):
    """A `heaptide run` that has been started, and its growing capture."""

    path: Path
    process: subprocess.Popen

    def tell(self, *lines):
        self.process.stdin.write(as_lines(lines))
        self.process.stdin.flush()

    def hear(self):
        return self.process.stdout.readline().rstrip("\n")

    def wait_for_ticks(self, count):
        """Wait until the recorder has looked at least this many more times."""
        seen = set()
        self.wait_for(lambda summary: seen.add(summary["duration_s"]) or len(seen) > count)

    def finish(self, status=0):
        """End the program's input, wait until its output ends, and return the `Run`."""
        stdout, stderr = self.process.communicate(timeout=PATIENCE_S)
        assert status in (None, self.process.returncode), f"ended with {self.process.returncode}:\n{stdout}\n{stderr}"
        return Run(self.path, stdout, stderr, self.process.returncode)


@dataclass
class Run(Capture):
    """A finished `heaptide run`, and its capture."""

    path: Path
    stdout: str
    stderr: str
    status: int  # Minus the signal's number if one killed it.


def about(size, slack=4 * KIB):
    """Equal to *size*, give or take an object's header and the like."""
    return pytest.approx(size, abs=slack)


def measured(size, level, slack=0):
    """Equal to *size* in small blocks as a level can know it: a sample may be off by five standard errors."""
    return about(size, slack + (5 * math.sqrt(SAMPLE_BYTES * size) if level != "exact" else 0))
