"""Builds the wheel once for a run, and installs it in virtual environments outside the checkout."""

import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import support

# It has what builds the wheel, and what users have beside it: pandas, ipykernel, pytest and its plugins.
TOOLS = support.ROOT / "build" / "wheel-venv"


class Environment:
    """A virtual environment that is not activated, and a folder to work in."""

    def __init__(self, prefix, folder=None):
        self.prefix, self.folder = prefix, folder
        self.python, self.heaptide = prefix / "bin" / "python", prefix / "bin" / "heaptide"

    @property
    def packages(self):
        return next(self.prefix.glob("lib/python*/site-packages"))

    def write(self, name, code):
        (self.folder / name).write_text(textwrap.dedent(code).lstrip("\n"), encoding="utf-8")

    def run(self, *command, **options):
        return support.execute(*command, cwd=self.folder, **options)

    def output_of(self, code, **options):
        """What Python code prints. It is saved as app.py."""
        self.write("app.py", code)
        return support.output_of(self.python, "app.py", cwd=self.folder, **options)


@pytest.fixture(scope="session")
def tools_python():
    return shutil.which(TOOLS / "bin" / "python") or support.lacking(f"{TOOLS} (make test)")


@pytest.fixture(scope="session")
def dist(made_once, tools_python):
    """The folder with the wheel and the sdist. HEAPTIDE_TEST_DIST may name one that has them already."""
    if folder := os.environ.get("HEAPTIDE_TEST_DIST"):
        return Path(folder).resolve()
    return made_once("dist", lambda folder: support.output_of(support.ROOT / "tools/build-wheel", folder, timeout=280))


@pytest.fixture(scope="session")
def wheel(dist):
    (path,) = dist.glob("*.whl")
    return path


@pytest.fixture(scope="session")
def new_environment(tools_python):
    """Make a virtual environment and install *requirement* in it. Without *python* it also sees all of TOOLS."""

    def new_environment(prefix, requirement, *, python=None, **options):
        environment = Environment(prefix)
        support.output_of(python or tools_python, "-m", "venv", "--without-pip", prefix)
        pip = [python or sys.executable, "-m", "pip", "--python", environment.python]
        support.output_of(*pip, "install", "--no-cache-dir", requirement, timeout=280, **options)
        if not python:
            (environment.packages / "tools.pth").write_text(f"{Environment(TOOLS).packages}\n")
        return environment

    return new_environment


@pytest.fixture
def installed(made_once, new_environment, wheel, tmp_path):
    """The wheel beside the packages in TOOLS, with the test's folder to work in."""
    return Environment(made_once("installed", lambda prefix: new_environment(prefix, wheel)), tmp_path)


@pytest.fixture
def run_cells(installed):
    """Run cells in a real kernel. For each, return the contents of its messages by their type. See kernel_driver.py."""

    def run_cells(*cells, under=()):
        driver, private = Path(__file__).with_name("kernel_driver.py"), {"HOME": installed.folder}
        options = {"input": json.dumps(cells), "cwd": installed.folder, "env": private}
        return json.loads(support.output_of(*under, installed.python, driver, **options))

    return run_cells
