"""Code that a compiler has rearranged keeps its functions, and what only starts the user's code is not the user's."""

import pytest

import browser
from support import MIB

tab, page = browser.tab, browser.page


@pytest.fixture
def instances(compiled):
    return compiled("instances.cpp", "-O2", compiler="clang++")


def test_code_without_a_line_stays_in_its_function(record, instances):
    run = record(instances, cpu=True, cpu_rate=1000)
    stacks = [stack for stack in run.stacks(view="cpu") if any("burn<" in name for name in stack.functions)]
    assert any(stack.frames[-1].line is None and stack.frames[-1].file == "instances.cpp" for stack in stacks)
    rows = run.summary(view="cpu", by="function")["top"]
    assert sum(row["bytes"] for row in rows if "burn<" in row["function"]) == sum(s.bytes for s in stacks)


def test_the_instances_of_a_template_are_told_apart_and_their_line_has_them_all(record, instances, page):
    run = record(instances)
    for size, kind in (30, "char"), (20, "long"), (10, "int"):
        assert any(f"{size}.0 MiB" in line and f":8 filled<{kind}>" in line for line in run.text().splitlines())
    page.open(browser.write_page(run), tab="table")
    assert [row["name"].split()[1].removesuffix("return") for row in page.rows()[:3]] == [
        "filled<char>",
        "filled<long>",
        "filled<int>",
    ]
    page.click("#tab-source")
    assert page.texts("[data-line='8'] .function") == ["filled"]
    assert page.texts("[data-line='8'] td.figure")[:2] == ["60.0 MiB", "60.0 MiB"]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_line_that_boots_a_worker_is_not_the_users(record, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                pool.apply(len, (bytes(30 << 20),))
    """
    rows = record(code=code).summary(view="allocated", top=1000)["top"]
    assert sum(row["bytes"] for row in rows if row["file"] == "<string>") < MIB
