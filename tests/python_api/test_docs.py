"""Runs every example in the pages for Python's users."""

import os
import re

import pytest

import support

DOCS = support.ROOT / "docs"


@pytest.fixture
def shell(installed):
    """Run commands as in the activated environment, without pytest-memray."""
    bin_folder = installed.prefix / "bin"
    variables = {"PATH": f"{bin_folder}:{os.environ['PATH']}", "PYTEST_ADDOPTS": "-p no:memray"}

    def shell(commands):
        script = f'pytest() {{ python -m pytest "$@"; }}\n{commands}'
        outcome = installed.run("bash", "-e", "-c", script, env=variables)
        assert outcome.status == 0, f"{commands}\n{outcome.stdout}\n{outcome.stderr}"

    return shell


def test_the_examples_of_the_manual_run_in_order(installed, shell, run_cells):
    cells = []
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / "python.md").read_text(), re.M | re.S):
        assert language in ("sh", "python")
        if language == "sh":
            shell(code)
        elif code.startswith("%"):
            cells.append(code)
        elif "def test_" in code:
            # The command that follows it runs it.
            installed.write("test_example.py", code)
        else:
            installed.output_of(code)
    assert len(list((installed.folder / "captures").iterdir())) == 2
    outputs = run_cells(*cells)
    assert [output["error"] for output in outputs if "error" in output] == []
    assert "line 2" in outputs[-1]["display_data"]["data"]["text/plain"]


def test_what_replaces_another_tool_s_flag_or_call_runs(installed, shell):
    ours = re.findall(r"^\|.*\| `([^`]+)`[^|]*\|$", (DOCS / "migrating.md").read_text(), re.M)
    commands = [example for example in ours if example.startswith(("heaptide ", "pytest "))]
    statements = [example for example in ours if example not in commands]
    assert commands and statements
    installed.output_of("\n".join(["import heaptide", "def work(): return bytearray(1 << 20)", *statements]))
    installed.write("app.py", "kept = bytearray(1 << 20)")
    installed.write("test_app.py", "def test_app(): pass")
    shell("\n".join(commands))
