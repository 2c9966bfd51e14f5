"""Records a notebook's cell, and frames its report page."""

import contextlib
import html
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from heaptide import _capture, _recording
from heaptide._files import PACKAGE, built
from heaptide._profile import Profile

NameOfCell = Callable[[str], str | None]


def file_of_cell(file: str) -> str:
    """The recorder makes a cell's file the folder of its name."""
    return file.rpartition("/In[")[0] or file


def _cells_in(capture: Path, name_of_cell: NameOfCell) -> dict[str, Any]:
    """The type Notebook of web/src/labels.js. It has only the lines that the capture has."""
    cells: dict[str, Any] = {}
    stacks = _capture.open(capture).view("allocated").stacks(frames="mine")
    for frame in {frame for stack in stacks for frame in stack.frames}:
        if frame.line and (name := name_of_cell(file_of_cell(frame.file))):
            cell = cells.setdefault(frame.file, {"name": name, "lines": {}})
            cell["lines"][frame.line] = frame.source
    return cells


def _framed(capture: Path, name_of_cell: NameOfCell) -> str:
    # The kernel's own frames would fill the first screen of the flame graph.
    own_frames = ["--frames", "mine", "--not-mine", PACKAGE]
    command = [built("bin/heaptide"), "report", str(capture), "--output", "-", *own_frames]
    page = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, encoding="utf-8").stdout
    cells = json.dumps(_cells_in(capture, name_of_cell)).replace("<", "\\u003c")
    page += f'<script type="application/json" id="notebook">{cells}</script>'
    # Without allow-same-origin, the page can reach neither the notebook nor its server.
    return (
        '<iframe title="heaptide report" sandbox="allow-scripts" style="width:100%;height:760px;border:0" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )


class CellPage:
    """Its failures must not be the cell's, so they only take the page's place."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._capture: Path | None = None
        self._failure: Exception | None = None
        self.notes: list[str] = []  # Those of the page, once there is one.
        self.resident: Profile | None = None  # Set if the page leads with that, since much of the heap was untouched.

    def start(self) -> None:
        try:
            capture = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "cell.heaptide")
            _recording.start_spare(capture, level="exact", children=False)
            self._capture = capture
        except (OSError, RuntimeError) as failure:
            self._failure = failure

    def finish(self, name_of_cell: NameOfCell) -> str:
        """HTML, which is empty if it was never started, or the cell began a recording of its own."""
        with self._cleanup:
            try:
                if self._capture and _recording.stop_spare():
                    capture = _capture.open(self._capture)
                    self.notes = capture.notes
                    if capture.lead_view == "resident":
                        self.resident = capture.view("resident", not_mine=PACKAGE)
                    return _framed(self._capture, name_of_cell)
            except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as failure:
                self._failure = failure
        return f"<p>There is no report page: {html.escape(str(self._failure))}</p>" if self._failure else ""
