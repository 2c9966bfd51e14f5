"""The `%%heaptide` magic, and the cells in a capture, in a real kernel."""

import re

import pytest

import browser
import support

tab, page = browser.tab, browser.page


def shown(output, kind="text/plain"):
    return output["display_data"]["data"][kind]


def test_a_cell_runs_as_usual_and_shows_its_peak_and_lines(run_cells):
    _, _, measured, later, failed, limited = run_cells(
        "%load_ext heaptide",
        "def load():\n    return bytearray(4 << 20)",
        "%%heaptide\nkept = load()\n\nlen(bytearray(16 << 20)) + len('<b>')",
        "len(kept)",
        "%%heaptide\n\n%cd -q .\nbig = bytearray(8 << 20)\nraise KeyError('lost')",
        "%%heaptide --top 1\na = bytearray(2 << 20)\nb = bytearray(1 << 20)",
    )
    heading, largest, second, *_ = shown(measured).splitlines()
    assert re.fullmatch(r"peak 20.0 MiB, 4.0\d MiB still held, 20.\d MiB allocated in all", heading)
    assert re.fullmatch(r" +16.0 MiB +80% +line 4 +len\(bytearray\(16 << 20\)\) \+ len\('<b>'\)", largest)
    assert re.fullmatch(r" +4.00 MiB +20% +In\[2\] line 2 in load +return bytearray\(4 << 20\)", second)
    assert "16 &lt;&lt; 20)) + len(&#x27;&lt;b&gt;&#x27;)</td>" in shown(measured, "text/html")
    assert measured["execute_result"]["data"]["text/plain"] == str((16 << 20) + 3)
    assert later["execute_result"]["data"]["text/plain"] == str(4 << 20)

    assert failed["error"]["ename"] == "KeyError"
    assert re.search(r"8.00 MiB .* line 4 +big = bytearray", shown(failed))
    assert re.findall(r"line \d", shown(limited)) == ["line 2"]
    assert "execute_result" not in limited


def test_a_cell_leads_with_what_was_resident_and_names_callers(run_cells):
    *_, untouched, shared = run_cells(
        "%load_ext heaptide\nimport time",
        "def load(count):\n    return [b'x' * (4 << 20) for _ in range(count)]",
        "%%heaptide\nzeros = bytes(256 << 20)\nused = b'x' * (48 << 20)\ntime.sleep(1.5)",
        "%%heaptide --no-page\na = load(3)\nb = load(1)",
    )
    heading, largest, *_ = shown(untouched).splitlines()
    assert heading.startswith("peak 304 MiB") and heading.endswith("that was resident")
    assert re.match(r" +48.\d MiB +\d+% +line 3 +used =", largest)
    assert re.search(r"from line 2 \(75%\), line 3 \(25%\)", shown(shared))


def test_the_page_gives_way_to_a_recording_that_the_cell_starts(run_cells):
    _, _, unseen, stopped, called, after = run_cells(
        "%load_ext heaptide\nfrom heaptide import is_recording, open as read, record, stop",
        "def job():\n    with record('job.heaptide'):\n        return bytearray(8 << 20)",
        "%%heaptide\nis_recording()",
        "%%heaptide\nstop()",
        "%%heaptide\nkept = job()",
        "read('job.heaptide').peak_bytes >> 20, is_recording()",
    )
    assert unseen["execute_result"]["data"]["text/plain"] == "False"
    assert stopped["error"]["ename"] == "RuntimeError" and "iframe" in shown(stopped, "text/html")
    assert "error" not in called and "iframe" not in shown(called, "text/html")
    assert shown(called).startswith("peak 8.")
    assert after["execute_result"]["data"]["text/plain"] == "(8, False)"


def test_the_page_is_shown_inline_and_cannot_reach_the_notebook(run_cells, tab, page, tmp_path):
    _, _, measured, plain, own, _, busy = run_cells(
        "%load_ext heaptide\nimport heaptide",
        "def load():\n    return bytearray(4 << 20)\nsecret = 'unused'",
        '%%heaptide\nkept = load()\nbig = bytearray(16 << 20)  # "></iframe></script><img src=x>',
        "%%heaptide --no-page\npass",
        "%%heaptide\nwith heaptide.record('own.heaptide'): pass",
        "heaptide.start()",
        "%%heaptide\nbig = bytearray(8 << 20)",
    )
    assert "iframe" not in shown(plain, "text/html")
    assert "error" not in own
    assert "There is no report page" in shown(busy, "text/html")
    assert shown(busy).startswith("peak 8.0")

    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8">{shown(measured, "text/html")}')
    assert "unused" not in notebook.read_text()
    page.goto(notebook.as_uri())
    page = browser.Page(tab.wait_for_selector("iframe").content_frame())
    page.drawn()
    assert page.text("#figure-peak b") == "20.0 MiB"
    assert page.texts("#top-lines .place")[:2] == [
        'this cell:3 big = bytearray(16 << 20) # "></iframe></script><img src=x>',
        "In[2]:2 load return bytearray(4 << 20)",
    ]
    page.click("#tab-table")
    assert page.rows()[0]["title"] == "this cell:3"
    assert tab.get_attribute("iframe", "sandbox") == "allow-scripts"
    assert page.evaluate("origin") == "null"
    assert page.locator("img").count() == tab.locator("img").count() == 0


LOAD = "def load():\n    return bytearray(16 << 20)"
CELLS = [
    "import os\nkept = load()",
    "unused = 'never shown'\npassword = 'hunter2' * (1 << 20)",
    "again = bytearray(2 << 20)",
    "again = bytearray(2 << 20)",
]
LINES = [
    ("In[1]", 2, "return bytearray(16 << 20)"),
    ("In[3]", 2, "password = '***' * (1 << 20)"),
    ("In[5]", 1, "again = bytearray(2 << 20)"),
]


def cell_lines(path, **select):
    rows = support.Capture(path).summary(**select)["top"]
    return [
        (name, row["line"], row.get("source")) for row in rows if (name := row["file"].rpartition("/")[2])[:3] == "In["
    ]


def test_a_recorded_kernel_s_cells_have_their_numbers_and_source(run_cells, installed, tmp_path):
    measured = "%load_ext heaptide", "%%heaptide --no-page\nlast = bytearray(20 << 20)"
    run_cells(LOAD, *CELLS, *measured, under=[installed.heaptide, "run", "-o", "kernel.heaptide", "--"])
    capture = tmp_path / "kernel.heaptide"
    assert cell_lines(capture)[:4] == [("In[7]", 2, "last = bytearray(20 << 20)"), *LINES]
    assert re.search(r"In\[1\]:2 +load +return bytearray\(16 << 20\)", support.Capture(capture).text())
    assert "never shown" not in support.Capture(capture).export("json")


def test_attach_finds_the_cells_that_ran_before_it(run_cells, installed, tmp_path):
    run_cells(LOAD, [str(installed.heaptide), "attach", "{pid}", "-o", "kernel.heaptide"], *CELLS)
    assert cell_lines(tmp_path / "kernel.heaptide")[:3] == LINES


@pytest.fixture
def run_ipython(installed, tmp_path):
    def run_ipython(lines, *options):
        command = installed.heaptide, "run", "-o", "shell.heaptide", *options, "--", installed.python, "-m", "IPython"
        installed.run(*command, "--simple-prompt", input=support.as_lines(lines), env={"HOME": tmp_path})
        return tmp_path / "shell.heaptide"

    return run_ipython


def test_a_cell_that_is_killed_has_its_name_and_no_source_is_obeyed(run_ipython):
    capture = run_ipython(["import os", "bytearray(16 << 20) + os.kill(os.getpid(), 9)"], "--no-source")
    assert cell_lines(capture)[0] == ("In[2]", 1, None)


def test_a_cell_has_its_name_when_only_time_is_recorded(run_ipython):
    spin = "while time.thread_time() < start + 0.2: pass"
    capture = run_ipython(["import time; start = time.thread_time()", spin, ""], "--cpu", "--no-memory")
    assert ("In[2]", 1, spin) in cell_lines(capture, view="cpu")


def test_the_line_magic_shows_what_the_kernel_holds(run_cells):
    *_, holders, types = run_cells(
        "%load_ext heaptide",
        "frames = [bytes(4 << 20) for _ in range(8)]",
        "class Big:\n    def __init__(self):\n        self.data = bytes(48 << 20)\nBig()",
        "setattr(__import__('__main__'), 'yranac'[::-1], bytes(3 << 20))",
        "%heaptide",
        "%heaptide --by type --top 1",
    )
    text = holders["stream"]["text"]
    assert "canary" not in text
    assert re.search(r"48.0 MiB .*Out\[\*\]", text), text
    assert re.search(r"32.0 MiB +\d+% +frames\[\*\]", text), text
    assert re.search(r"8\d.\d MiB .* bytes\n +and ", types["stream"]["text"])
