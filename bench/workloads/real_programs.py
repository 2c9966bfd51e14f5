"""Whole real programs, imports included. The argument names one, and each prints something that its work decides."""

import contextlib
import io
import os
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

TESTS = """
import json
import pytest

@pytest.fixture
def order(request):
    return {"name": request.node.name, "lines": list(range(20))}

@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("quantity", range(30))
def test_an_order_survives_json(order, quantity, indent):
    order["quantity"] = quantity
    assert json.loads(json.dumps(order, indent=indent)) == order

@pytest.mark.xfail(strict=True)
def test_a_failure_is_explained(order):
    assert order["lines"] == []
"""


def run_mypy(_folder: Path) -> object:
    from mypy import api

    return api.run(["--cache-dir", os.devnull, "--strict", "-c", Path(textwrap.__file__).read_text()])[0].count("\n")


def run_pylint(_folder: Path) -> object:
    from pylint.lint import Run

    with contextlib.redirect_stdout(io.StringIO()) as report:
        Run(["--rcfile", os.devnull, "--persistent=n", textwrap.__file__], exit=False)
    return report.getvalue().count("\n")


def run_sphinx(folder: Path) -> object:
    from sphinx.cmd.build import build_main

    (folder / "conf.py").write_text('extensions = ["sphinx.ext.autodoc"]\n')
    modules = (f".. automodule:: {name}\n   :members:\n" for name in ("argparse", "json", "textwrap"))
    (folder / "index.rst").write_text("\n".join(["Modules\n=======\n", *modules]))
    with contextlib.redirect_stderr(io.StringIO()):
        build_main(["-Q", str(folder), str(folder / "html")])
    return (folder / "html" / "index.html").read_text().count("<dt")


def run_pytest(folder: Path) -> object:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The peers bring plugins.
    import pytest

    for number in range(10):
        (folder / f"test_{number}.py").write_text(TESTS)
    with contextlib.redirect_stdout(io.StringIO()):
        return pytest.main([str(folder), "-p", "no:cacheprovider"])


def run_django(folder: Path) -> object:
    os.environ["SHOP_DATABASE"] = str(folder / "shop.sqlite3")
    import shop
    from django.test import Client

    shop.fill_database()
    client = Client(SERVER_NAME="127.0.0.1")
    return sum(len(client.get(path).content) for _ in range(100) for path in ("/?page=3", "/products/42", "/ratings"))


def run_pandas(folder: Path) -> object:
    import numpy as np
    import pandas as pd

    rows, random = 100_000, np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1000, rows), unit="D")
    shops = [f"shop {number}" for number in random.integers(0, 300, rows)]
    pd.DataFrame({"day": days, "shop": shops, "amount": random.random(rows)}).to_csv(folder / "sales.csv", index=False)
    sales = pd.read_csv(folder / "sales.csv", parse_dates=["day"])
    sales["month"] = sales["day"].dt.to_period("M")
    monthly = sales.pivot_table("amount", index="month", columns="shop", aggfunc="sum").rolling(3).mean()
    best = sales.groupby("shop")["amount"].apply(lambda amounts: amounts.nlargest(3).sum())
    return len(monthly.to_json(default_handler=str)) + len(best.to_string())


PROGRAMS: dict[str, Callable[[Path], object]] = {
    "mypy": run_mypy,
    "pylint": run_pylint,
    "sphinx": run_sphinx,
    "pytest": run_pytest,
    "django": run_django,
    "pandas": run_pandas,
}

with tempfile.TemporaryDirectory() as scratch:
    print(PROGRAMS[sys.argv[1]](Path(scratch)))
