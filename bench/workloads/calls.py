"""Call-heavy code that allocates almost nothing: a memory profiler should cost nothing."""

import sys


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
print(sum(fib(12) for _ in range(int(30000 * scale))))
