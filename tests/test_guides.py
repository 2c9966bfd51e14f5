"""Follows the README and each guide as a reader would, and checks the manual's quoted messages and links.

A `console` block's commands run as written, in one shell for the page. A command must succeed unless `echo $?` follows
it. Its output must be the lines that are shown, where a line of `...` stands for any others. Words, line numbers,
holders, verdicts and statuses must be equal, and sizes and counts within TOLERANCE. Times, rates, shares and sparklines
follow the machine's load, so only their places are compared.
"""

import difflib
import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest

from support import HEAPTIDE, ROOT, execute, need

DOCS = ROOT / "docs"
GUIDES = sorted((DOCS / "guides").glob("*.md"))

# Sampling gives the shown figures an error of 5% at most, and a snapshot may lag the peak by a tenth.
TOLERANCE = 0.3

NUMBER = r"\d[\d,]*(?:\.\d+)?"
UNITS = {"": 1, "k": 1e3, "M": 1e6, " B": 1, " KiB": 1 << 10, " MiB": 1 << 20}
FIGURE = re.compile(rf"(?<![\w:.,])({NUMBER})({'|'.join(UNITS)})(?![\w.])")
UNSTEADY = {
    rf"±{NUMBER}%": "",
    rf"{NUMBER} \w+/min": "RATE",
    rf"{NUMBER} ?(ms|s|min)\b": "TIME",
    rf"<?{NUMBER}%": "SHARE",
    "[▁-█]+": "SPARKLINE",
    # Where a cell is cut depends on the width of the figures beside it.
    r"\S*…": "…",
    # What the interpreter itself takes depends on its version.
    rf"old {NUMBER} MiB memory.baseline": "old SIZE memory.baseline",
    rf"<{NUMBER} KiB": "<SIZE",
    rf"{NUMBER} objects": "COUNT objects",
    rf"and {NUMBER} MiB in \d+ more": "and SIZE in COUNT more",
    # A script's shell says this at more length than a terminal's.
    r"^bash: line \d+: +\d+ Killed .*": "Killed",
    # Python 3.10 has no qualified names.
    r"\b[A-Z]\w+\.__init__": "__init__",
}
END_OF_COMMAND = "@@ status"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def words_and_figures(line):
    for pattern, replacement in UNSTEADY.items():
        line = re.sub(pattern, replacement, line)
    figures = [float(number.replace(",", "")) * UNITS[unit] for number, unit in FIGURE.findall(line)]
    return FIGURE.sub("FIGURE", line).split(), figures


def is_same_line(shown, printed):
    # A program's answer, or a status.
    if re.fullmatch(r"\d+( \w+)*", shown) and "passed" not in shown:
        return shown == printed
    (words, figures), (printed_words, printed_figures) = words_and_figures(shown), words_and_figures(printed)
    return words == printed_words and printed_figures == pytest.approx(figures, rel=TOLERANCE)


def is_shown(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(is_shown(shown[1:], printed[skipped:]) for skipped in range(len(printed) + 1))
    return bool(printed) and is_same_line(shown[0], printed[0]) and is_shown(shown[1:], printed[1:])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("page", [ROOT / "README.md", *GUIDES], ids=lambda page: page.stem)
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)
    assert steps
    if page.stem == "native":
        need("g++")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("target"))
    script = "exec 2>&1\n" + "".join(
        f"{command}\nstatus=$?; echo {END_OF_COMMAND} $status; (exit $status)\n" for command, _ in steps
    )
    variables = {
        # These four stand for an activated environment that has the package and no other plugin.
        "PATH": f"{HEAPTIDE.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": ROOT / "python",
        "PYTEST_PLUGINS": "heaptide.pytest_plugin",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        "LC_ALL": "C.UTF-8",
        "COLUMNS": 120,
        "HEAPTIDE_SEED": 1,
        "PORT": free_port(),
        # numpy maps a buffer for each of these threads.
        "OPENBLAS_NUM_THREADS": 1,
    }
    output = execute("bash", "-c", script, cwd=tmp_path, env=variables, encoding="utf-8").stdout
    outcomes = re.findall(rf"(.*?){END_OF_COMMAND} (\d+)\n", output, re.S)
    following = [command for command, _ in steps[1:]] + [None]
    for (command, shown), (printed, status), next_command in zip(steps, outcomes, following, strict=True):
        assert status == "0" or next_command == "echo $?", f"$ {command}\n{printed}"
        assert is_shown(shown.splitlines(), printed.splitlines()), f"$ {command}\n{printed}\nThe page has:\n{shown}"


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("150 MiB 70%  job.py:11 load  held by worst[*]", True),
        ("100 MiB 80%  job.py:11 load  held by worst[*]", False),
        ("168 KiB 80%  job.py:11 load  held by worst[*]", False),
        ("168 MiB 80%  job.py:12 load  held by worst[*]", False),
        ("168 MiB 80%  job.py:11 load  held by best[*]", False),
    ],
)
def test_only_figures_may_differ_and_only_a_little(printed, is_same):
    assert is_shown(["...", "  168 MiB 80%  job.py:11 load  held by worst[*]"], ["first", printed]) == is_same


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_shows_the_whole_change_between_its_two_programs(guide):
    linked = re.findall(r"\]\(\.\./\.\./(examples/.*?)\)", guide.read_text())
    before, after, *others = ((ROOT / path).read_text() for path in linked)
    changes = difflib.unified_diff(before.splitlines(True), after.splitlines(True), n=0)
    assert blocks(guide, "diff") == ["".join(line for line in changes if not line.startswith(("---", "+++", "@@")))]
    assert [excerpt for excerpt in blocks(guide, "python") if excerpt not in "".join(others)] == []


def test_every_message_that_troubleshooting_quotes_is_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    code = re.sub(r"^\s*//.*", "", source, flags=re.M)
    literals = re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r'"\s*\n\s*"', "", code))
    messages = re.findall(r"\*\*`(.*?)`\*\*", (DOCS / "troubleshooting.md").read_text(), re.S)
    assert len(messages) > 50
    patterns = {message: ".*".join(map(re.escape, " ".join(message.split()).split("…"))) for message in messages}
    text = "\n".join(literals)
    assert [message for message, pattern in patterns.items() if not re.search(pattern, text)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
