"""The Rust crate's allocator beside re_memory's AccountingAllocator, each over the system's."""

import operator
import statistics
from pathlib import Path

import targets
from measure import execute, in_turn, median_of_pairs, printed_by
from profilers import BENCH, BUILD
from table import judge

TARGET = BUILD / "cargo"
STEPS = 2_000_000
# The first is churn.c's. Under 1 KiB re_memory takes no stacks, so only the second has it do so.
SIZE_LIMITS = (256, 4096)
ALLOCATORS = ("system", "heaptide", "re-memory")


def row(size_limit: int, threads: int, stacks: str, rounds: int) -> list[str]:
    arguments = [str(number) for number in (int(stacks == "on"), threads, STEPS, size_limit)]
    figures = in_turn([printed_by(f"{TARGET}/release/churn-{name}", *arguments) for name in ALLOCATORS], rounds)
    ratio = median_of_pairs(operator.truediv, *figures[1:])
    return [
        f"Up to {size_limit:,} bytes, {threads} thread{'s' * (threads > 1)}, stacks {stacks}",
        *(f"{statistics.median(times_ns):.1f}" for times_ns in figures),
        judge(ratio, targets.RUST_OVER_RE_MEMORY, 2),
    ]


def compare(_folder: Path, rounds: int) -> list[list[str]]:
    project = [f"--manifest-path={BENCH}/rust/Cargo.toml", f"--target-dir={TARGET}"]
    execute(["cargo", "build", "--release", "--locked", "--features=re_memory", *project])
    return [
        ["**Rust, ns a call**", "`System`", "heaptide", "re_memory", "heaptide over re_memory"],
        *(
            row(size_limit, threads, stacks, rounds)
            for size_limit in SIZE_LIMITS
            for threads in (1, 2)
            for stacks in ("off", "on")
        ),
    ]
