"""Tags: what they mark, their bounds, and every place that shows them."""

import json
import re
import sys
import textwrap

import pytest

import browser
import exporting
import support
import terminal as terminals
from back_ends import Collector, closed_port
from support import HEAPTIDE, KIB, MIB, ROOT, about, execute, output_of

tab, page = browser.tab, browser.page

PACKAGE = {"PYTHONPATH": ROOT / "python"}
SLACK = 320 * KIB

SHOP = """
    import heaptide

    def load(size):
        kept.append(bytearray(size << 20))

    kept = []
    with heaptide.tag(route="/orders"):
        load(30)
        with heaptide.tag(plan="free"):
            load(10)
    with heaptide.tag(route="/users", plan="free"):
        load(20)
    load(1)
"""


@pytest.fixture
def tagged(record):
    def tagged(code, **options):
        return record(code="import heaptide\nkept = []\n" + textwrap.dedent(code), env=PACKAGE, **options)

    return tagged


@pytest.fixture(scope="module")
def shop(heaptide, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.py").write_text(textwrap.dedent(SHOP).lstrip("\n"))
    output_of(heaptide, "run", "-o", "shop.heaptide", "--seed=1", sys.executable, "shop.py", cwd=folder, env=PACKAGE)
    return support.Capture(folder / "shop.heaptide")


def by_tag(run, key="route", **select):
    """The values of one key, and what each has. What has none is left out."""
    rows = run.summary(by=f"tag:{key}", top=5000, **select)["top"]
    return {row["tag"].partition("=")[2]: row["bytes"] for row in rows if row["tag"]}


def sizes(**mebibytes):
    return {name: about(size * MIB, SLACK) for name, size in mebibytes.items()}


def test_tags_nest_and_end_on_every_python(record, python, level):
    run = record(code=SHOP, python=python, level=level, env=PACKAGE)
    assert by_tag(run) == {"/orders": about(40 * MIB, SLACK), "/users": about(20 * MIB, SLACK)}
    assert by_tag(run, "plan") == sizes(free=30)


@pytest.mark.parametrize("options", [{"level": "count"}, {"level": "exact", "native": True}, {"events": True}], ids=str)
def test_one_line_under_two_tags_in_turn_is_divided_between_them(tagged, options):
    code = """
        for number in range(40_000):
            with heaptide.tag(route="few" if number % 4 == 0 else "many"):
                kept.append(bytes(1000))
    """
    found = by_tag(tagged(code, **options), view="end")
    level = options.get("level", "exact")
    assert found == {"few": support.measured(10_330_000, level, MIB), "many": support.measured(30_990_000, level, MIB)}


def test_tags_follow_the_context_into_tasks_and_threads(tagged, python):
    code = """
        import asyncio, concurrent.futures, threading

        def load(size):
            kept.append(bytes(size << 20))

        async def later(size):
            await asyncio.sleep(0.01)
            load(size)

        async def request(route, size):
            with heaptide.tag(route=route):
                await later(size)
                await asyncio.create_task(later(size))
                await asyncio.to_thread(load, size)
            await later(1)

        @heaptide.tag(route="decorated")
        async def decorated():
            await later(7)

        async def main():
            await asyncio.gather(request("a", 2), request("b", 4), decorated())

        asyncio.run(main())
    """
    assert by_tag(tagged(code, python=python, level="exact"), view="end") == sizes(a=6, b=12, decorated=7)


def test_a_pools_worker_has_the_tags_of_whoever_submitted_the_work(tagged):
    code = """
        import concurrent.futures
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for route, size in ("a", 2), ("b", 4):
                with heaptide.tag(route=route):
                    kept.append(pool.submit(bytes, size << 20).result())
            kept.append(pool.submit(bytes, 8 << 20).result())
    """
    assert by_tag(tagged(code), view="end") == sizes(a=2, b=4)


def test_a_native_call_that_has_released_the_gil_keeps_its_tags(tagged, python):
    code = """
        import ctypes
        with heaptide.tag(route="a"):
            ctypes.CDLL(None).calloc(1, 6 << 20)
    """
    assert by_tag(tagged(code, python=python), view="end") == sizes(a=6)


def test_a_forked_child_keeps_the_tags_and_makes_its_own(tagged):
    code = """
        import os
        with heaptide.tag(route="a"):
            if not os.fork():
                kept.append(bytes(3 << 20))
                with heaptide.tag(route="b"):
                    kept.append(bytes(5 << 20))
                os._exit(0)
        os.wait()
    """
    assert by_tag(tagged(code), view="allocated") == sizes(a=3, b=5)


def test_tags_from_before_a_recording_hold_in_it(tmp_path):
    code = """if True:
        import heaptide
        with heaptide.tag(route="a"):
            for name in "one", "two":
                with heaptide.record(name):
                    kept = bytes(3 << 20)
    """
    output_of(sys.executable, "-c", code, cwd=tmp_path, env=PACKAGE)
    for name in "one", "two":
        assert by_tag(support.Capture(tmp_path / name), view="allocated") == sizes(a=3)


def test_cpu_time_and_waits_have_tags(tagged):
    code = """
        import asyncio, time

        async def waits():
            with heaptide.tag(route="awaits"):
                await asyncio.sleep(0.6)

        with heaptide.tag(route="computes"):
            until = time.thread_time() + 0.5
            while time.thread_time() < until:
                sum(range(10_000))
        with heaptide.tag(route="sleeps"):
            time.sleep(0.4)
        asyncio.run(waits())
    """
    run = tagged(code, wall=True)
    assert run.owned(view="cpu", tag="route=computes") == pytest.approx(0.5e9, rel=0.15)
    assert run.owned(view="cpu", tag="route=sleeps") < 0.05e9
    assert run.owned(view="wall", tag="route=sleeps") == pytest.approx(0.4e9, rel=0.3)
    assert run.owned(view="wall", tag="route=awaits") == pytest.approx(0.6e9, rel=0.3)


def test_values_beyond_the_limit_share_one_name(tagged):
    code = """
        for user in range(20_000):
            with heaptide.tag(user=user):
                kept.append(bytes(1000))
    """
    found = by_tag(tagged(code, level="exact"), "user", view="end")
    assert set(found) == {*map(str, range(500)), "[other]"}
    assert found["[other]"] == pytest.approx(19_500 * 1033, rel=0.05)


@pytest.mark.parametrize("key", ["", "a b", "a=b", "k" * 33, "é"])
def test_a_bad_key_is_refused_and_changes_nothing(tagged, key):
    code = f"""
        try:
            with heaptide.tag(route="a", **{{{key!r}: 1}}):
                pass
        except ValueError as error:
            print(error)
        kept.append(bytes(4 << 20))
    """
    run = tagged(code)
    assert "cannot be a tag's key" in run.stdout
    assert not run.stacks("[route=a]")


def test_a_generator_that_leaves_its_block_late_takes_no_others_tag(tagged):
    code = """
        import contextvars

        def rows():
            with heaptide.tag(route="rows"):
                yield

        unfinished = rows()
        contextvars.copy_context().run(next, unfinished)
        with heaptide.tag(route="a"):
            unfinished.close()
            kept.append(bytes(4 << 20))
    """
    assert by_tag(tagged(code), view="end")["a"] == about(4 * MIB, SLACK)


def test_the_summary_selects_by_tags(shop):
    assert shop.summary(tag="route=/orders")["bytes"] == about(40 * MIB, SLACK)
    both = output_of(HEAPTIDE, "summary", shop.path, "--json", "--tag", "route=/orders", "--tag", "plan=free")
    assert json.loads(both)["bytes"] == about(10 * MIB, SLACK)
    assert re.search(
        r"40.\d MiB .* route=/orders +shop.py:4 load\n +20.\d MiB .* route=/users", shop.text(by="tag:route")
    )
    assert shop.summary()["top"][0]["function"] == "load"


@pytest.mark.parametrize(
    ("option", "message"),
    [("--tag=route", "key=value"), ("--tag=route=/nope", "/orders"), ("--by=tag:nope", "route")],
)
def test_a_tag_that_the_capture_lacks_is_an_error_that_names_those_it_has(shop, option, message):
    outcome = execute(HEAPTIDE, "summary", shop.path, option)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_pprof_has_tags_as_labels(shop):
    text = exporting.pprof(shop, "-tags", "-sample_index=inuse_space")
    assert re.search(r"route: .*\n +40[.\d]*MB .*: /orders\n +20[.\d]*MB .*: /users", text), text


def test_otlp_has_tags_as_attributes(tagged, tmp_path):
    with closed_port() as port, Collector(tmp_path, port).running() as collector:
        tagged(SHOP, push=collector.url)
        samples = [sample for export in collector.exports() for sample in export.profiles["alloc_space"].samples]
    orders = sum(sample.value for sample in samples if sample.attributes.get("route") == "/orders")
    assert orders == about(40 * MIB, SLACK)


def test_a_baseline_remembers_its_tag(tagged, shop, tmp_path):
    baseline = tmp_path / "orders.txt"
    output_of(HEAPTIDE, "diff", shop.path, "--save-baseline", baseline, "--tag", "route=/orders")
    for change, status in ("load(20)", 0), ("load(30)", 1):
        run = tagged(SHOP.replace(change, "load(90)"))
        assert execute(HEAPTIDE, "diff", baseline, run.path, "--fail-above", "10%").status == status


def test_top_groups_by_tag_and_opens_one(shop, tmp_path):
    with terminals.opened(tmp_path) as terminal:
        terminal.run("heaptide", "top", shop.path, "--by", "tag:route")
        terminal.wait_for(r"^> +40.\d MiB .* route=/orders\n +20.\d MiB .* route=/users")
        terminal.press("Enter")
        terminal.wait_for("route=/orders", r"^> +40.\d MiB .* load", without="/users")


def test_the_page_groups_by_tag_and_can_be_of_one(page, shop):
    page.open(browser.write_page(shop, by="tag:route"), tab="table")
    assert [row["title"] for row in page.rows()[:2]] == ["route=/orders", "route=/users"]
    page.open(browser.write_page(shop, "-f", tag="route=/users"))
    assert page.input_value("#tag-route") == "route=/users"
    assert page.text("#top-lines .owner >> nth=0").startswith("20.0 MiB")


def test_a_tags_text_stays_text(tagged, page):
    value = '=1+1,"<img src=x onerror=alert(1)>;]\x1b[2J\n\u202e\ud800'
    run = tagged(f"with heaptide.tag(route={value!r}): kept.append(bytes(9 << 20))")
    assert by_tag(run) == {value.replace("\ud800", "\\ud800"): about(9 * MIB, SLACK)}
    assert not re.search("[\x1b\u202e]", run.text(by="tag") + run.export("collapsed"))
    assert run.heaviest().bytes == about(9 * MIB)
    assert not re.search(r'(^|,)"?=', run.export("csv"), re.MULTILINE)
    page.open(browser.write_page(run), tab="table", by="tag:route")
    assert "<img src=x" in page.rows()[0]["title"]
    assert page.locator("img").count() == 0


def test_a_secret_in_a_tag_is_masked(tagged):
    run = tagged(
        """
        with heaptide.tag(token="hunter" + "2", db="postgres://me:" + "hunter" + "2@host/db"):
            kept.append(bytes(9 << 20))
        """
    )
    assert "postgres://me:" in run.export("collapsed")
    assert "hunter2" not in run.export("collapsed") + run.export("json")


def test_leaks_gives_the_tag_and_what_each_entry_costs(tagged):
    code = """
        import time

        def render():
            return bytes(40 << 10)

        def handle(route):
            with heaptide.tag(route=route):
                page = render()
                if route == "/orders":
                    kept.append(page)

        for _ in range(600):
            handle("/orders"), handle("/users"), handle("/users")
            time.sleep(0.005)
    """
    run = tagged(code, level="exact")
    site = json.loads(output_of(HEAPTIDE, "leaks", run.path, "--json"))["sites"][0]
    assert [(tag["tag"], tag["bytes_per_entry"]) for tag in site["tags"]] == [
        ("route=/orders", about(40 * KIB, 2 * KIB))
    ]
    assert re.search(r"route=/orders leaks [34]\d.\d KiB a request", output_of(HEAPTIDE, "leaks", run.path))
    assert "no leak shows" in output_of(HEAPTIDE, "leaks", run.path, "--tag", "route=/users")


def test_c_tags_are_each_threads_own(record, compiled, level):
    program = compiled("api_tags.c", f"-I{ROOT}/include")
    run = record(program, "tagged_threads", level=level, env={"LD_LIBRARY_PATH": support.AGENT.parent})
    assert by_tag(run, "job", view="end") == sizes(main=3, handed=2, own=8)
