"""Build and drop binary trees: one allocation per call, the worst case for a tracer."""

import sys


class Node:
    __slots__ = ("left", "right")

    def __init__(self, left: "Node | None", right: "Node | None") -> None:
        self.left = left
        self.right = right


def build(depth: int) -> Node:
    return Node(build(depth - 1), build(depth - 1)) if depth else Node(None, None)


def count(node: Node) -> int:
    # A node has both children or neither.
    return 1 + count(node.left) + count(node.right) if node.left else 1  # type: ignore[arg-type]


scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
kept = build(17)
print(count(kept) + sum(count(build(12)) for _ in range(int(400 * scale))))
