"""A Django site under gunicorn, loaded by wrk on loopback, plain and under each profiler that follows its workers.

The load is a fixed number of connections, each of which asks again as soon as it is answered. The server is therefore
never idle, and a latency includes the wait for a worker. Its start-up and its stop are not measured.
"""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import measure
import targets
from measure import Pair, Result, Rounds, Run, RunFailed, cost_ratio, execute
from profilers import BENCH, DEFAULT, Profiler
from suite import SOURCES, Kind, Workload
from table import judge

WORKERS = 2
CONNECTIONS = 4
PATHS = ("/?page=3", "/products/42", "/ratings")
WARM_UP_S = 3
PATIENCE_S = 60
LISTENING = re.compile(r"Listening at: (http://127\.0\.0\.1:\d+) \((\d+)\)")


def site(folder: Path) -> Workload:
    database = f"SHOP_DATABASE={folder / 'shop.sqlite3'}"
    gunicorn = [sys.executable, str(Path(sys.executable).with_name("gunicorn"))]
    options = [f"--workers={WORKERS}", "--preload", "--bind=127.0.0.1:0", "--no-control-socket", f"--env={database}"]
    fill = ["env", database, f"PYTHONPATH={SOURCES}", sys.executable, "-c", "import shop; shop.fill_database()"]
    return Workload("server", Kind.SERVER, [*gunicorn, *options, f"--pythonpath={SOURCES}", "shop:application"], fill)


@contextmanager
def serving(command: list[str], log: Path) -> Iterator[str]:
    """Give the server's address, and then stop it as an operator would, so that the profiler writes its capture."""

    def failure(what: str) -> RunFailed:
        return RunFailed(f"the server {what}: {log.read_text().strip()[-2000:]}")

    with log.open("w") as file:
        launcher = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=measure.ENVIRONMENT, start_new_session=True
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (listening := LISTENING.search(log.read_text())):
            if launcher.poll() is not None or time.monotonic() > deadline:
                raise failure("did not start")
            time.sleep(0.02)
        yield listening[1]
        os.kill(int(listening[2]), signal.SIGTERM)  # gunicorn's master, since not every launcher passes signals on
        if launcher.wait(PATIENCE_S):
            raise failure(f"ended with status {launcher.returncode}")
        if log.read_text().count("Booting worker") != WORKERS:
            raise failure("lost a worker")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise failure(f"failed ({error})") from error
    finally:
        if launcher.poll() is None:
            os.killpg(launcher.pid, signal.SIGKILL)
            launcher.wait()


def fetch_pages(address: str) -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return "".join(without_proxy.open(address + path, timeout=PATIENCE_S).read().decode() for path in PATHS)


def under_load(seconds: int, command: list[str], _workload: Workload, folder: Path) -> Run:
    wrk = ["wrk", "--threads=1", f"--connections={CONNECTIONS}", f"--script={BENCH}/load.lua"]
    with serving(command, folder / "log") as address:
        pages = fetch_pages(address)
        execute([*wrk, f"--duration={WARM_UP_S}s", address, "--", *PATHS])
        load = json.loads(execute([*wrk, f"--duration={seconds}s", address, "--", *PATHS]).output.splitlines()[-1])
    if load["errors"] or not load["requests"]:
        raise RunFailed(f"wrk had {load['requests']} answers and {load['errors']} errors")
    return Run(load["duration_us"] / 1e6 / load["requests"], pages, p99_latency_s=load["p99_us"] / 1e6)


def compare(folder: Path, seconds: int, profilers: list[Profiler], rounds: Rounds) -> list[Result]:
    return measure.compare(partial(under_load, seconds), site(folder), profilers, rounds)


def p99_ratio(pair: Pair) -> float:
    return pair.profiled.p99_latency_s / pair.plain.p99_latency_s


def figures(runs: list[Run]) -> list[str]:
    return [
        f"{statistics.median(1 / run.cost for run in runs):,.0f}",
        f"{statistics.median(run.p99_latency_s for run in runs) * 1000:.1f}",
    ]


def row(result: Result) -> list[str]:
    if result.failed:
        return [result.profiler.label, "failed", "", "", ""]
    is_judged = result.profiler is DEFAULT
    throughput = judge(
        1 / result.median(cost_ratio), targets.SERVER_THROUGHPUT if is_judged else None, 2, is_floor=True
    )
    p99 = judge(result.median(p99_ratio), targets.SERVER_P99 if is_judged else None, 2)
    runs = [pair.profiled for pair in result.pairs]
    return [result.profiler.label, *figures(runs), throughput, p99]


def rows(results: list[Result]) -> list[list[str]]:
    shared = (result.pairs for result in results if not result.profiler.plain_launcher)
    plain = [pair.plain for pair in max(shared, key=len, default=[])]
    return [
        ["**Django under gunicorn**", "Requests a second", "p99, ms", "Requests over plain", "p99 over plain"],
        *([["Plain", *figures(plain), "", ""]] if plain else []),
        *map(row, results),
    ]
