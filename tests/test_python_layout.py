"""One binary reads every CPython's structures, so its table of them must agree with each CPython."""

import re
import textwrap
from pathlib import Path

import pytest

import support

STACK = support.ROOT / "src" / "stack"
BUILD_FLAGS = [f"-I{STACK.parent}", "-fno-strict-aliasing", STACK / "python_layout.c"]

# The headers of a build with the GIL describe its free-threaded twin as well.
BUILDS = {version: (version, []) for version in support.PYTHON_VERSIONS} | {
    f"{version}t": (version, ["-DPy_GIL_DISABLED"]) for version in ("3.13", "3.15")
}


@pytest.fixture
def comparisons(compiled):
    """Triples of an expression over the table, its value, and what a build's headers say."""

    def comparisons(build):
        version, flags = BUILDS[build]
        code = "import sysconfig; print(sysconfig.get_path('include'))"
        include = Path(support.output_of(support.need_python(version), "-c", code).strip())
        folders = [f"-I{include / folder}" for folder in ("", "internal", "internal/mimalloc")]
        check = compiled("python_layout_check.c", "-DPy_BUILD_CORE", "-DNDEBUG", *flags, *folders, *BUILD_FLAGS)
        return [line.split("\t") for line in support.output_of(check).splitlines()]

    return comparisons


@pytest.mark.parametrize("build", BUILDS)
def test_the_table_agrees_with_the_headers(comparisons, build):
    assert [(name, ours, theirs) for name, ours, theirs in comparisons(build) if ours != theirs] == []


def test_no_row_field_or_constant_escapes_the_comparison(comparisons):
    rows = re.findall(r"\{\.minor = (\d+), (\.free_threaded)?", (STACK / "python_layout.c").read_text())
    assert {f"3.{minor}{'t' if free_threaded else ''}" for minor, free_threaded in rows} == set(BUILDS)

    header = re.sub(r"//.*", "", (STACK / "python_layout.h").read_text())
    fields = re.findall(r"(\w+)[,;]", header.partition("{")[2].partition("}")[0])
    compared = " ".join(name for build in ("3.10", "3.14t") for name, _, _ in comparisons(build))
    assert {*fields, *re.findall(r"HT_(?:PYTHON|MIMALLOC)_\w+", header)} <= set(re.findall(r"\w+", compared))


@pytest.fixture
def probed(compiled, python, tmp_path):
    """Run Python code in which `ask(function)` returns the text that a function of the probe writes."""
    sources = [STACK / "python_frames.c", STACK / "python_objects.c"]
    library = compiled("unwind_python_probe.c", "-shared", "-fPIC", *BUILD_FLAGS, *sources, name="probe.so")
    preamble = f"""
        import ctypes, os, sys, threading
        probe = ctypes.PyDLL({str(library)!r})
        probe.choose_layout(sys.version_info.minor, "t" in sys.abiflags)
        def ask(function):
            text = ctypes.create_string_buffer(1 << 16)
            function(text)
            return os.fsdecode(text.value)
    """

    def probed(code):
        (tmp_path / "app.py").write_text(textwrap.dedent(preamble) + textwrap.dedent(code), encoding="utf-8")
        return support.output_of(python, "-X", "utf8", tmp_path / "app.py").splitlines()

    return probed


def test_the_walker_sees_the_frames_that_python_does(probed):
    verdicts = probed(r"""
        def compare():
            ours, frame = ask(probe.describe_stack).splitlines()[2:], sys._getframe(1)
            theirs = []
            while frame:
                name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
                theirs.append(f"{name}:{frame.f_code.co_filename}:{frame.f_lineno}")
                frame = frame.f_back
            print(ours == theirs or ascii((ours, theirs)))

        class Größe:
            def __init__(self):
                compare()

        class Subclass(str):
            pass

        def 生成():
            yield compare()

        async def coroutine():
            try:
                compare(
                )
                raise KeyError
            except KeyError:
                compare()

        def exercise():
            for _ in range(20):  # Enough for the interpreter to specialise the call.
                Größe()
            list(生成())
            sorted([1], key=lambda _: compare())
            next(coroutine().__await__(), None)
            for name in "\U0001f40d.py", "raw-\udcff.py":
                exec(compile("if True:" + "\n" * 70000 + " compare()", name, "exec"))
            exec(compile("compare()", "", "exec").replace(co_filename=Subclass("subclass-\u20ac.py")))

        exercise()
        thread = threading.Thread(target=exercise)
        thread.start()
        thread.join()
    """)
    assert verdicts == ["True"] * 54


def test_a_thread_is_named_however_its_attributes_are_stored(probed):
    names = probed("""
        class Crowded(threading.Thread):
            def __init__(self, name):
                for number in range(50):
                    setattr(self, f"attribute_{number}", number)
                super().__init__(name=name)

        class Slotted(threading.Thread):
            __slots__ = ("slot",)

        class Spy(threading.Event):
            def wait(self):
                print(ask(probe.name_started_thread))
                super().wait()

        threading.Event = Spy
        with_dict = threading.Thread(name="with a dict")
        vars(with_dict)
        for thread in threading.Thread(name="plain \u20ac"), with_dict, Crowded("crowded"), Slotted(name="slotted"):
            thread.start()
        print(repr(ask(probe.name_started_thread)))
    """)
    assert names == ["plain \u20ac", "with a dict", "crowded", "slotted", "''"]
