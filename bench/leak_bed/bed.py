"""Judges `heaptide leaks` on real services, each with and without a planted leak. docs/leaks.md has the result."""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from recording import HEAPTIDE, record
from situations import C_SERVER, HERE, SITUATIONS, Situation

CAPTURES = C_SERVER.parent
MOST_FALSE_ALARMS = 1


def capture_of(situation: Situation, leaks: bool) -> Path:
    return CAPTURES / f"{situation.name}-{'leaky' if leaks else 'healthy'}.heaptide"


def planted_line(leak: str) -> tuple[str, int]:
    (found,) = (
        (str(path), number)
        for path in [*HERE.glob("*.py"), *HERE.glob("*.c")]
        for number, text in enumerate(path.read_text().splitlines(), 1)
        if text.endswith(f"Planted: {leak}")
    )
    return found


def names(site: dict[str, Any], line: tuple[str, int]) -> bool:
    """Whether the site is that line, or a helper that grows through that line alone."""
    callers = site["callers"] or [site["caller"] or (site["stack"][-2:] or [site])[0]]
    return any((place["file"], place["line"]) == line for place in [site, *(callers if len(callers) == 1 else [])])


def judge(situation: Situation, leaks: bool) -> tuple[bool, list[str]]:
    """Whether the planted line is growing, and the other sites that are."""
    report = json.loads(subprocess.check_output([HEAPTIDE, "leaks", "--json", capture_of(situation, leaks)]))
    growing = [site for site in report["sites"] if site["verdict"] == "growing"]
    others = [site for site in growing if not (leaks and names(site, planted_line(situation.leak)))]
    return len(others) < len(growing), [f"{site['function']}:{site['line']}" for site in others]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the situations whose names match")
    parser.add_argument("--jobs", type=int, default=6, help="recordings at a time")
    parser.add_argument("--reuse", action="store_true", help=f"judge the captures that {CAPTURES} has already")
    arguments = parser.parse_args()
    situations = [situation for situation in SITUATIONS if re.search(arguments.pattern, situation.name)]
    if not situations:
        parser.error(f"no situation matches '{arguments.pattern}'")

    CAPTURES.mkdir(exist_ok=True)
    subprocess.run(["cc", "-g", "-O0", "-pthread", HERE / "server.c", "-o", C_SERVER], check=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        recordings = [
            pool.submit(record, situation, leaks, capture_of(situation, leaks))
            for situation in situations
            for leaks in (True, False)
            if not (arguments.reuse and capture_of(situation, leaks).exists())
        ]
    for recording in recordings:
        recording.result()

    found_count = alarm_count = 0
    for situation in situations:
        (is_found, beside), (_, alarms) = judge(situation, True), judge(situation, False)
        found_count += is_found
        alarm_count += bool(beside) + bool(alarms)
        words = [f"{situation.name:40} {situation.leak:9} {'found' if is_found else 'MISSED'}"]
        words += [f"FALSE ALARM beside it: {site}" for site in beside] + [f"FALSE ALARM: {site}" for site in alarms]
        print("  ".join(words))
    count = len(situations)
    print(f"found {found_count} of {count} leaks, with false alarms in {alarm_count} of {2 * count} runs")
    return found_count < len(situations) or alarm_count > MOST_FALSE_ALARMS


if __name__ == "__main__":
    sys.exit(main())
