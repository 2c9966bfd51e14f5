"""The user's code under Cython, PyInstaller and compilers that run with the program."""

import shutil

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
    files = {frame.file for stack in run.stacks(frames="mine", view="allocated") for frame in stack.frames}
    assert files == {"orders.py", ""}
