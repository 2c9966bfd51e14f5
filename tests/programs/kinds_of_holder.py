"""Keeps 1 MiB in each way that Python has, and saves a snapshot as own.heaptide. Each name is its holder's alone."""

import array
import asyncio
import collections
import contextvars
import dataclasses
import functools
import gc
import io
import sys
import threading
import types
import weakref

from heaptide import _snapshot

MIB = 1 << 20


def big():
    return bytes(MIB)


class Plain:
    def __init__(self):
        self.number = 1
        self.payload = big()


class Registry:
    shared_table = big()


@dataclasses.dataclass(slots=True)
class Slotted:
    slot: bytes


class Mapping(dict):
    pass


class Lazy:
    @functools.cached_property
    def computed(self):
        return big()


class Quoter:
    def __init__(self):
        self.table = big()

    @functools.cache  # noqa: B019
    def quote(self):
        return 1


@functools.lru_cache(4)
def bounded(_):
    return big()


def enclose():
    enclosed = big()
    return lambda: enclosed


def remember(value, memo=[]):  # noqa: B006
    memo.append(value)


def remember_by_keyword(value, *, kept=[]):  # noqa: B006
    kept.append(value)


def generate():
    yielded = big()
    yield
    return yielded


def generate_with_a_cell():
    in_cell = big()
    yield
    return lambda: in_cell


def fail():
    body = big()
    raise ValueError(len(body))


def caught():
    try:
        fail()
    except ValueError as error:
        return error


async def watch():
    reply = big()
    await asyncio.Event().wait()
    return reply


async def supervise():
    await watch()


def work():
    mine = big()
    PER_THREAD.theirs = big()
    ready.set()
    done.wait()
    return mine


def drop_cycle():
    node = Plain()
    node.me = node
    return weakref.ref(node)


VALUES = {"key": big()}
KEYS = {big(): None}
MEMBERS = {big()}
UNTRACKED = ((big(),),)
INSTANCE = Plain()
WITH_DICT = Plain()
vars(WITH_DICT)
SLOTTED = Slotted(big())
WEAK = weakref.ref(INSTANCE), weakref.proxy(INSTANCE), weakref.WeakValueDictionary(it=INSTANCE)
SUBCLASS = Mapping(key=big())
LAZY = Lazy()
len(LAZY.computed)
ORDERED = collections.OrderedDict(key=big())
GROUPED = collections.defaultdict(list, key=[big()])
PARTIAL = functools.partial(len, big())
METHOD = Plain().__init__
CODE = big.__code__.replace(co_consts=(None, big()))
ITERATOR = iter([big()])
VIEW = memoryview(big())[:1]
STREAM = io.BytesIO(big())
SPACE = types.SimpleNamespace(payload=big())
CLOSURE = enclose()
GENERATOR, CELLS = generate(), generate_with_a_cell()
next(GENERATOR), next(CELLS)
ERROR = caught()
Quoter().quote()
bounded(1)
remember(big())
remember_by_keyword(big())
sys.modules["shop"] = types.ModuleType("shop")
exec("PAGES = bytes(1 << 20)", vars(sys.modules["shop"]))

# These have 1 MiB in buffers of their own.
LIST = [None] * (MIB // 8)
DEQUE = collections.deque([None] * (MIB // 528 * 64))
NUMBERS = array.array("d", [0]) * (MIB // 8)
MUTABLE = bytearray(MIB)
TEXT = "\u20ac" * (MIB // 2)
INTEGER = 1 << (MIB // 4 * 30)

loop = asyncio.new_event_loop()
loop.set_exception_handler(lambda *_: None)
TASKS = {loop.create_task(supervise())}
loop.run_until_complete(asyncio.sleep(0))
PER_THREAD = threading.local()
ready, done = threading.Event(), threading.Event()
threading.Thread(target=work).start()
ready.wait()
contextvars.ContextVar("request").set(big())

gc.collect()
gc.disable()
DEAD = drop_cycle()


def main():
    running = big()
    return [big(), _snapshot.take("own.heaptide"), running]


try:
    main()
finally:
    done.set()
