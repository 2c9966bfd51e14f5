"""Drives the report page in headless Chromium, with the network off. A module takes `tab` and `page` as its own."""

import itertools
import shutil
import sys
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import sync_playwright

import support

ROW_HEIGHT = 22
VISITS = itertools.count()

# A canvas keeps no text, so this notes what was written since it was last cleared.
WATCH_CANVAS = """
    const { fillText, scale } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.scale = function (...all) { window.written = []; scale.apply(this, all); };
    CanvasRenderingContext2D.prototype.fillText = function (...all) { written.push(all); fillText.apply(this, all); };
"""


def write_page(capture, *words, **options):
    path = capture.path.with_suffix(".html")
    support.output_of(support.HEAPTIDE, "report", capture.path, *words, *support.as_options(options))
    return path


def record_job(tmp_path_factory, *options):
    path = tmp_path_factory.mktemp("job") / "job.heaptide"
    program = support.PROGRAMS / "staged_job.py"
    support.output_of(support.HEAPTIDE, "run", "--wall", "--seed=1", *options, "-o", path, sys.executable, program)
    return support.Capture(path)


def prepared(tab):
    tab.set_default_timeout(1000 * support.PATIENCE_S / 2)
    tab.add_init_script(WATCH_CANVAS)
    return tab


@pytest.fixture(scope="module")
def tab():
    """Playwright runs an event loop in this thread, so it must not outlast a module's tests."""
    path = shutil.which("chromium-browser") or support.need("chromium")
    with sync_playwright() as playwright:
        yield prepared(playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_page(offline=True))


@pytest.fixture
def page(tab):
    """Fails afterwards if a page wrote to the console, threw, or asked for anything but its own file."""
    complaints = []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.stack),
        "request": lambda request: request.is_navigation_request() or complaints.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1300, "height": 1600})
    tab.mouse.move(0, 0)
    yield Page(tab)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not complaints, complaints


class Page:
    """What is not defined here is Playwright's."""

    def __init__(self, tab):
        self.tab = tab

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def open(self, path, **state):
        # An address that differed only in its fragment would not be loaded again.
        self.tab.goto(f"{path.as_uri()}?{next(VISITS)}#{urlencode(state)}")
        return self.drawn()

    def drawn(self):
        state = self.tab.wait_for_selector("html[data-state]", state="attached").get_attribute("data-state")
        assert state == "drawn", self.text("#waiting")
        return self

    def go(self, **state):
        """As if the user edited the address."""
        script = """fragment => new Promise((done) => {
            if (location.hash.slice(1) === fragment) return done();
            addEventListener("hashchange", () => done(), { once: true });
            location.hash = fragment;
        })"""
        self.tab.evaluate(script, urlencode(state))

    @property
    def state(self):
        return dict(parse_qsl(urlsplit(self.tab.evaluate("location.href")).fragment, keep_blank_values=True))

    def text(self, selector):
        return " ".join(self.tab.inner_text(selector).split())

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.tab.locator(selector).all_inner_texts()]

    def rows(self, table="#table"):
        """For each row its `title` and `name`, and the exact figures of its columns."""
        script = """rows => rows.map((row) => ({
            title: row.querySelector("b, code")?.textContent,
            name: row.cells[0].innerText,
            ...Object.fromEntries(
                [...row.querySelectorAll("[data-value]")].map(({ dataset }) => [dataset.column, +dataset.value]),
            ),
        }))"""
        return self.tab.eval_on_selector_all(f"{table} tbody tr", script)

    def boxes(self):
        """For each row of the flame graph, the texts in it."""
        rows = {}
        for text, _, y in self.tab.evaluate("written"):
            rows.setdefault(y // ROW_HEIGHT, []).append(text)
        return [rows[row] for row in sorted(rows)]

    def place_of(self, text):
        """In the canvas: a point just before the first such text."""
        x, y = next((x, y) for written, x, y in self.tab.evaluate("written") if written == text)
        return {"x": x - 2, "y": y - 4}

    def colour_of(self, text):
        return self.colour_at(self.place_of(text))

    def colour_at(self, place):
        # Reading the page's own canvas would make the browser warn that it is slow.
        script = """(canvas, { x, y }) => {
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(canvas, -Math.round(x), -y);
            return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        }"""
        return tuple(self.tab.eval_on_selector("#flame", script, place))

    def on_timeline(self, fraction):
        """A point of the window, so far along the time axis."""
        axis = self.tab.locator("#timeline .grid").first.bounding_box()
        return axis["x"] + fraction * axis["width"], axis["y"] - 10

    def drag(self, start, end):
        self.tab.mouse.move(*self.on_timeline(start))
        self.tab.mouse.down()
        self.tab.mouse.move(*self.on_timeline(end), steps=3)
        self.tab.mouse.up()
