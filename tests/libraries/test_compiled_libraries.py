"""The user's code under Cython, PyInstaller and compilers that run with the program."""

import shutil
from pathlib import Path

import pytest

import support
from support import MIB, about

KERNELS = """\
def tables():
    return big_table(), Shelf().fill_up(), list(rows_of(4))

cdef big_table():
    return [bytearray(1 << 20) for _ in range(48)]

cdef class Shelf:
    def fill_up(self):
        return bytearray(16 << 20)

def rows_of(count):
    for _ in range(count):
        yield bytearray(2 << 20)

at_import = bytearray(3 << 20)
"""


@pytest.fixture(scope="session")
def cythonized(made_once, current):
    def build(folder):
        (folder / "shop").mkdir()
        (folder / "shop" / "__init__.py").touch()
        (folder / "shop" / "kernels.pyx").write_text(KERNELS)
        command = current, "-m", "Cython.Build.Cythonize", "-q", "-i", "shop/kernels.pyx"
        support.output_of(*command, cwd=folder, env={"CFLAGS": "-g -O2"})

    return made_once("cythonized", build)


def record_kernels(record, python, folder):
    return record(code="from shop import kernels\nkept = kernels.tables()", python=python, env={"PYTHONPATH": folder})


def test_cython_code_has_its_own_lines_and_functions(record, current, cythonized):
    run = record_kernels(record, current, cythonized)
    rows = [row for row in run.summary()["top"] if row["file"] == str(cythonized / "shop" / "kernels.pyx")]
    assert [(row["function"], row["line"], round(row["bytes"] / MIB)) for row in rows[:4]] == [
        ("big_table", 5, 48),
        ("Shelf.fill_up", 9, 16),
        ("rows_of", 13, 8),
        ("<module>", 15, 3),
    ]
    assert rows[1]["source"] == "return bytearray(16 << 20)"
    assert run.heaviest("big_table").functions == ["<module>", "tables", "big_table"]


def test_a_c_file_that_is_newer_than_its_module_gives_no_lines(record, current, cythonized, tmp_path):
    shutil.copytree(cythonized / "shop", tmp_path / "old" / "shop")
    support.output_of("touch", "-d", "yesterday", *(tmp_path / "old" / "shop").glob("*.so"))
    frame = record_kernels(record, current, tmp_path / "old").heaviest("Shelf.fill_up").frames[-1]
    assert frame.file == "kernels.c"


def test_cython_code_without_debug_information_has_its_functions(record, current, cythonized, tmp_path):
    shutil.copytree(cythonized / "shop", tmp_path / "bare" / "shop")
    support.output_of(support.need("strip"), "-g", *(tmp_path / "bare" / "shop").glob("*.so"))
    run = record_kernels(record, current, tmp_path / "bare")
    assert run.owned("tables", "Shelf.fill_up") == about(16 * MIB, MIB // 4)


def test_in_a_frozen_program_only_the_script_is_the_users(record, current, tmp_path):
    (tmp_path / "orders.py").write_text(
        "import json\n"
        "def load():\n"
        "    return [json.loads('\"%s\"' % ('x' * (1 << 20))) for _ in range(24)]\n"
        "kept = load()\n"
    )
    command = current, "-m", "PyInstaller", "--log-level", "ERROR", "--onefile", "orders.py"
    support.output_of(*command, cwd=tmp_path, env={"PYINSTALLER_CONFIG_DIR": tmp_path})
    run = record(tmp_path / "dist" / "orders")
    top = run.summary()["top"][0]
    assert (top["file"], top["line"], top["bytes"]) == ("orders.py", 3, about(25 * MIB, 2 * MIB))
    assert run.owned("load", view="end") == about(24 * MIB, MIB)
    files = {frame.file for stack in run.stacks(frames="mine", view="allocated") for frame in stack.frames}
    assert files == {"orders.py", ""}


NUMBA = """
    import numba, numpy as np

    @numba.njit
    def wide():
        out = np.ones(4 << 20)
        for n in range(30_000_000):
            out[0] = np.sqrt(out[0] + n)
        return out

    def make_driver():
        @numba.njit
        def simulate():
            return wide(), wide()
        return simulate

    @numba.vectorize(["f8(f8)"])
    def settle(x):
        for n in range(10_000):
            x = np.sqrt(x + n)
        return x

    kept = make_driver()()
    settle(np.ones(2000))
"""


def test_numba_functions_have_their_names_and_callers_with_no_switch(record, current):
    run = record(code=NUMBA, python=current, cpu=True)
    assert run.owned("<module>", "make_driver.<locals>.simulate", "wide") == about(64 * MIB, MIB // 4)
    rows = [row for row in run.summary()["top"] if row["function"] == "wide"]
    assert [(row["file"], round(row["bytes"] / MIB)) for row in rows] == [("__main__", 64)]
    assert run.owned("<module>", "make_driver.<locals>.simulate", "wide", view="cpu") > 100e6
    assert run.owned("<module>", "settle", view="cpu") > 20e6
    assert not run.stacks("[unknown code]", view="cpu")


SCRIPT = """\
function loadBuffers() {
  const kept = [];
  for (let i = 0; i < 48; i++) kept.push(Buffer.alloc(1 << 20, 1));
  return kept;
}
function burn(n) { let sum = 0; for (let i = 1; i < n; i++) sum += Math.sqrt(i) / (sum + 1); return sum; }
const kept = loadBuffers();
console.log(burn(4e7), kept.length);
"""

PROGRAM = """\
public class Burn {
    static double burn(int n) {
        double sum = 0;
        for (int i = 1; i < n; i++) sum += Math.sqrt(i) / (sum + 1);
        return sum;
    }
    public static void main(String[] words) {
        double sum = 0;
        for (int i = 0; i < 1000; i++) sum += burn(100000 + i);
        System.out.println(sum);
    }
}
"""


def follow_advice(record, runtime, *arguments):
    """Record without a perf map, and then with the switches that the summary names."""
    text = record(support.need(runtime), *arguments, cpu=True).text(env={"COLUMNS": 400}, view="cpu")
    switches = text.partition(f"run {runtime} with ")[2].partition("\n")[0].split()
    assert switches, text
    run = record(runtime, *switches, *arguments, cpu=True)
    Path(f"/tmp/perf-{run.summary()['processes'][0]['pid']}.map").unlink()
    assert "no names" not in run.text(env={"COLUMNS": 400}, view="cpu")
    return run


def test_the_switches_for_node_give_the_scripts_functions(record, tmp_path):
    (tmp_path / "my app.js").write_text(SCRIPT)
    run = follow_advice(record, "node", "my app.js")
    top = run.summary()["top"][0]
    assert (top["function"], top["file"], top["line"]) == ("loadBuffers", str(tmp_path / "my app.js"), None)
    assert top["bytes"] == about(48 * MIB, MIB)
    assert run.summary(view="cpu")["top"][0]["function"] == "burn"


def test_the_switches_for_the_jvm_give_the_programs_methods(record, tmp_path):
    (tmp_path / "Burn.java").write_text(PROGRAM)
    support.output_of(support.need("javac"), "Burn.java", cwd=tmp_path)
    run = follow_advice(record, "java", "Burn")
    assert run.summary(view="cpu")["top"][0]["function"] == "Burn.burn"
