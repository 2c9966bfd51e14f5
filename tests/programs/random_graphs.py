"""Builds random graphs under the globals H0 to H11, and prints how many payloads deleting each global frees.

The argument is the seed. It then saves a snapshot as own.heaptide, in which a payload has 256 KiB: more than all the
other objects of a graph.
"""

import collections
import gc
import json
import random
import sys

from heaptide import _snapshot

HOLDERS = 12


class Payload:
    alive = size = 0

    def __init__(self):
        self.data = bytes(Payload.size)
        Payload.alive += 1

    def __del__(self):
        Payload.alive -= 1


class Node:
    def __init__(self, links):
        self.links = links


class Slotted:
    __slots__ = ("links",)

    def __init__(self, links):
        self.links = links


def suspended(links):
    yield links


WRAPPERS = [
    lambda links: links,
    lambda links: (links,),
    lambda links: {"links": links},
    lambda links: {Node(links): None},
    lambda links: {Slotted(links)},
    lambda links: collections.deque([links]),
    lambda links: collections.OrderedDict(links=links),
    lambda links: lambda: links,
    lambda links: lambda default=links: default,
    lambda links: Node(links).__init__,
    Node,
    Slotted,
    suspended,
]


def build_graph(rng, holder_count):
    """A forest with a root for each holder, and further edges that make sharing and cycles."""
    nodes = []

    def add(parent):
        links = [Payload()] if rng.random() < 0.7 else []
        nodes.append((rng.choice(WRAPPERS)(links), links))
        if parent is not None:
            parent[1].append(nodes[-1][0])
            if rng.random() < 0.15:
                links.append(parent[0])

    for _ in range(holder_count):
        add(None)
    for _ in range(40):
        add(nodes[-1] if rng.random() < 0.4 else rng.choice(nodes))
    for _ in range(rng.randrange(6)):
        rng.choice(nodes)[1].append(rng.choice(nodes)[0])
    # Rows that two large collections share, a few of which have a third referrer.
    rows = [Node([Payload()] if n % 4 == 0 else []) for n in range(100)]
    rng.choice(nodes)[1].append(rows)
    rng.choice(nodes)[1].append(dict(enumerate(rows[: rng.randrange(60, 101)])))
    rng.choice(nodes)[1].extend(rng.sample(rows, 6))
    return [[wrapper] for wrapper, _ in nodes[:holder_count]]


def build():
    rng = random.Random(int(sys.argv[1]))
    return [holder for _ in range(HOLDERS // 3) for holder in build_graph(rng, 3)]


def freed_by(index):
    holders = build()
    gc.collect()
    before = Payload.alive
    del holders[index]
    gc.collect()
    return before - Payload.alive


gc.freeze()
print(json.dumps({f"H{index}": freed_by(index) for index in range(HOLDERS)}))
Payload.size = 256 << 10
H0, H1, H2, H3, H4, H5, H6, H7, H8, H9, H10, H11 = build()
gc.collect()
_snapshot.take("own.heaptide")
