"""Asks the agent about this process while it runs."""

import ctypes
import mmap
from ctypes import c_int, c_size_t, c_ssize_t, c_uint64, c_void_p, py_object

from heaptide import _agent
from heaptide._own_stacks import OwnProfile, frames_of
from heaptide._profile import Profile
from heaptide._results import Allocation, Stats

_BLOCK_SIZE = ctypes.sizeof(_agent.Block)
_LARGEST_RESERVOIR = 1 << 20

# What may lie in a block before its object: the collector's links, and the pointers to a dict and to weak references.
PRE_HEADER_SIZES = (0, 16, 32)


def stats() -> Stats:
    """The totals of the present or last recording, and what the allocator says of itself."""
    native = _agent.Stats(ctypes.sizeof(_agent.Stats))
    _agent.call(_agent.library().heaptide_stats, native)
    figures = {name: getattr(native, name) for name in Stats.__annotations__}
    figures.update(level=_agent.LEVELS[native.level], allocator_name=native.allocator_name.decode())
    return Stats(**figures)


def snapshot() -> Profile:
    """What is live now, of all that was allocated since recording began. Raises RuntimeError if it never has."""
    level = stats().level
    if level is None:
        raise RuntimeError("nothing has been recorded: call heaptide.start() first")
    return OwnProfile(_agent.library().heaptide_top_stacks, is_exact=level == "exact")


def _allocations(blocks: list[_agent.Block]) -> list[Allocation]:
    frames = frames_of(block.stack for block in blocks)
    return [Allocation(b.size, frames[b.stack], _agent.DOMAINS[b.domain], b.thread or None) for b in blocks]


def drain_samples() -> tuple[list[Allocation], int]:
    """A uniform sample of the allocations since the last call, and how many there were. Needs `start(reservoir=N)`."""
    filled, total = c_size_t(), c_uint64()
    # A shared mapping is not heap, and only the pages that are filled take memory.
    with mmap.mmap(-1, _LARGEST_RESERVOIR * _BLOCK_SIZE) as room:
        address = ctypes.addressof(ctypes.c_char.from_buffer(room))
        _agent.call(_agent.library().heaptide_drain_samples, address, _LARGEST_RESERVOIR, _BLOCK_SIZE, filled, total)
        blocks = [_agent.Block.from_buffer_copy(room, index * _BLOCK_SIZE) for index in range(filled.value)]
    return _allocations(blocks), total.value


class _Buffer(ctypes.Structure):
    """Py_buffer"""

    _fields_ = (("address", c_void_p), ("owner", c_void_p), ("length", c_ssize_t), ("rest", c_void_p * 7))


_STRIDED_READ_ONLY = 0x18
_get_buffer = ctypes.PYFUNCTYPE(c_int, py_object, ctypes.POINTER(_Buffer), c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Buffer))(("PyBuffer_Release", ctypes.pythonapi))


def _buffer_address(obj: object) -> int | None:
    buffer = _Buffer()
    try:
        _get_buffer(py_object(obj), buffer, _STRIDED_READ_ONLY)
    except (TypeError, ValueError, BufferError):
        return None
    address: int | None = buffer.address
    _release_buffer(buffer)
    return address


def _block_around(address: int, offsets: tuple[int, ...]) -> _agent.Block | None:
    block = _agent.Block(_BLOCK_SIZE)
    for offset in offsets:
        # A block that ends before the address is a neighbour's.
        if _agent.library().heaptide_lookup(address - offset, block) and block.size > offset:
            return block
    return None


def _owner_of_data(obj: object) -> object:
    """A view may start in the middle of a block, where no lookup finds it."""
    while True:
        if isinstance(obj, memoryview):
            obj = obj.obj
        elif hasattr(obj, "__array_interface__") and (base := getattr(obj, "base", None)) is not None:
            obj = base
        else:
            return obj


def origin(obj: object) -> Allocation | None:
    """The block that holds an object, or None if it was not recorded, as most small ones are not at the sample level.

    For an object with a buffer, such as a bytearray or a numpy array, it is the block that holds the data.
    """
    obj = _owner_of_data(obj)
    # The data may lie in a bytes object: always for bytes, and from CPython 3.15 for a bytearray too.
    data = _buffer_address(obj)
    block = _block_around(data, (0, bytes.__basicsize__ - 1)) if data else None
    block = block or _block_around(id(obj), PRE_HEADER_SIZES)
    return _allocations([block])[0] if block else None
