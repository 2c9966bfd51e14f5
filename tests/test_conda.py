"""A heaptide in a conda environment runs scripts with that environment's Python, though it is not activated."""

import shutil
import sys
from pathlib import Path

import pytest

from support import AGENT, HEAPTIDE, ROOT, need_python, output_of


@pytest.fixture
def prefix(tmp_path):
    """A whole Python, as conda's environments are, with the package's script and the native command in its bin."""
    python, prefix = Path(need_python("3.12")).resolve(), tmp_path / "env"
    for folder in "bin", "lib":
        (prefix / folder).mkdir(parents=True)
    for library in [*(python.parent.parent / "lib").iterdir(), AGENT]:
        (prefix / "lib" / library.name).symlink_to(library)
    shutil.copy(python, prefix / "bin/python")
    shutil.copy(HEAPTIDE, prefix / "bin/native")
    (prefix / "bin/script").write_text(f"#!{prefix}/bin/python\nfrom heaptide.__main__ import main\nexit(main())\n")
    (prefix / "bin/script").chmod(0o700)
    return prefix


@pytest.mark.parametrize("command", ["script", "native"])
@pytest.mark.parametrize("target", [["app.py"], ["-m", "app"]], ids=["file", "module"])
def test_a_script_runs_with_the_python_of_a_conda_environment(prefix, tmp_path, command, target):
    def prefix_of_run():
        env = {"PYTHONPATH": ROOT / "python", "PATH": Path(sys.executable).parent}
        return output_of(prefix / "bin" / command, "run", *target, cwd=tmp_path, env=env).strip()

    (tmp_path / "app.py").write_text("import sys; print(sys.prefix)")
    assert prefix_of_run() == sys.prefix
    (prefix / "conda-meta").mkdir()
    assert prefix_of_run() == str(prefix)
