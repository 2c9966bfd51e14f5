"""Finds the objects that a test made and left behind, and who holds them."""

import gc
from collections.abc import Iterator, Mapping

import heaptide
from heaptide import _table
from heaptide._live import PRE_HEADER_SIZES

# A snapshot shows these as shared between this list and their real holders. The recorder knows its name.
_heaptide_marked: list[object] = []
_HOLDERS_SHOWN = 5


def _all_objects() -> Iterator[object]:
    """Those that the collector tracks, and all that they lead to."""
    pending = gc.get_objects()
    seen = set(map(id, pending))
    while pending:
        yield from pending
        # A dict whose keys are all strings does not tell the collector of them.
        keys = [key for found in pending if issubclass(type(found), dict) for key in dict.keys(found)]
        referents = {id(found): found for found in [*gc.get_referents(*pending), *keys] if id(found) not in seen}
        seen.update(referents)
        pending = list(referents.values())


def objects_in(blocks: Mapping[int, int]) -> list[object]:
    """The objects that lie in these blocks, which are sizes by their addresses."""
    addresses = {start + offset for start, size in blocks.items() for offset in PRE_HEADER_SIZES if offset < size}
    return [found for found in _all_objects() if id(found) in addresses] if addresses else []


def describe_holders(objects: list[object]) -> list[str]:
    """Lines for a failure. It empties *objects*, which would otherwise be a holder too."""
    if not objects:
        return []
    _heaptide_marked[:] = objects
    objects.clear()
    try:
        holders = heaptide.objects().holders
    except OSError as error:
        return [f"  the holders are not known: {error}"]
    finally:
        _heaptide_marked.clear()
    marker = f"{__name__}._heaptide_marked"
    marked = [holder for holder in holders if any(path.startswith(marker) for path in holder.sharers)]
    paths = dict.fromkeys(path for holder in marked for path in holder.sharers if not path.startswith(marker))
    # What a leaked object holds has leaked with it.
    starts = tuple(path + step for path in paths for step in (".", "[", " "))
    outermost = [path for path in paths if not path.startswith(starts)]
    return [_table.printable(f"  held by {path}") for path in outermost[:_HOLDERS_SHOWN]]
