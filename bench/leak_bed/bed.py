"""Judges `heaptide leaks` on real services, each with and without a planted leak. docs/leaks.md has the result."""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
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


def judge(situation: Situation, leaks: bool) -> tuple[str, list[str]]:
    """What became of the planted line, and the other sites that are growing."""
    report = json.loads(subprocess.check_output([HEAPTIDE, "leaks", "--json", capture_of(situation, leaks)]))
    planted = [site for site in report["sites"] if leaks and names(site, planted_line(situation.leak))]
    others = [site for site in report["sites"] if site["verdict"] == "growing" and site not in planted]
    outcome = "found" if any(site["verdict"] == "growing" for site in planted) else "MISSED"
    # Resident memory is said to grow, and the line is one of two unsure ones that are fast enough to be the cause.
    if outcome != "found" and [site["function"] for site in others] == ["[resident memory]"]:
        least = others[0]["bytes_per_second"] / 4
        causes = [site for site in report["sites"] if site["verdict"] == "unsure" and site["bytes_per_second"] >= least]
        if len(causes) <= 2 and any(site in planted for site in causes):
            return "narrowed", []
    return outcome, [f"{site['function']}:{site['line']}" for site in others]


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

    outcomes: Counter[str] = Counter()
    alarm_count = 0
    for situation in situations:
        (outcome, beside), (_, alarms) = judge(situation, True), judge(situation, False)
        outcomes[outcome] += 1
        alarm_count += bool(beside) + bool(alarms)
        words = [f"{situation.name:40} {situation.leak:9} {outcome}"]
        words += [f"FALSE ALARM beside it: {site}" for site in beside] + [f"FALSE ALARM: {site}" for site in alarms]
        print("  ".join(words))
    print(
        f"of {len(situations)} leaks, {outcomes['found']} were found, {outcomes['narrowed']} narrowed to two lines "
        f"and {outcomes['MISSED']} missed; {alarm_count} of {2 * len(situations)} runs had a false alarm"
    )
    return outcomes["MISSED"] > 0 or alarm_count > MOST_FALSE_ALARMS


if __name__ == "__main__":
    sys.exit(main())
