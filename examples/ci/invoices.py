"""Adds up a year's invoices. docs/guides/ci.md keeps its memory in check."""

from collections.abc import Iterator


def read(count: int) -> Iterator[str]:
    for number in range(count):
        yield f"{number},{number % 500},{'item ' * 40}"


def total_cents(count: int) -> int:
    lines = read(count)
    return sum(int(line.split(",")[1]) for line in lines)


if __name__ == "__main__":
    print(total_cents(50_000))
