"""Who holds the memory: one snapshot, or the change between two."""

import ctypes
import functools
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from heaptide import _reader, _snapshot
from heaptide._binding import c_text, whole_number
from heaptide._reader import Contents
from heaptide._results import from_json

_TEXT_COLUMNS = 120


@dataclass(frozen=True, slots=True)
class HeldType:
    """The objects of one type. Arrays are told apart by their dtype and shape."""

    type: str
    bytes: int
    count: int
    dtype: str | None
    shape: str | None


@dataclass(frozen=True, slots=True)
class HeldLine:
    """A line of the user's that allocated some of what is held."""

    function: str
    file: str
    line: int | None
    source: str | None
    bytes: int


@dataclass(frozen=True, slots=True, repr=False)
class Holder:
    """What one path alone keeps alive. If several hold it together, `sharers` has their paths."""

    path: str
    bytes: int
    count: int
    types: list[HeldType]
    lines: list[HeldLine]
    sharers: list[str]

    def __repr__(self) -> str:
        return f"<Holder {self.path}: {_reader.format_size(self.bytes)} in {self.count:,} objects>"


def _types(rows: list[dict[str, Any]]) -> list[HeldType]:
    return [from_json(HeldType, row) for row in rows]


def _lines(rows: list[dict[str, Any]]) -> list[HeldLine]:
    return [from_json(HeldLine, row) for row in rows]


class Source(NamedTuple):
    contents: Contents
    selection: dict[str, object]


class Objects:
    """The figures of `heaptide objects --json`. Subtracting one from another gives the change, which may be negative.

    The rows are made when they are first asked for, so that a later snapshot does not count them.
    """

    def __init__(self, source: Source, earlier: Source | None = None) -> None:
        self._source, self._earlier = source, earlier

    def _report(self, *, columns: int = 0, **query: object) -> str:
        contents, selection = self._source
        earlier = self._earlier
        reader = _reader.library()
        text = _reader.call(
            reader.heaptide_reader_objects,
            contents.address,
            _reader.query(**{"by": b"holder"} | selection | query),
            earlier and earlier.contents.address,
            earlier and _reader.query(**earlier.selection),
            columns,
        )
        try:
            return ctypes.string_at(text).decode()
        finally:
            reader.heaptide_reader_free(text)

    def table(self, count: int | None = None, *, by: Literal["holder", "type"] = "holder") -> str:
        """The text of `heaptide objects`: *count* rows, or by default the largest ten at most."""
        return self._report(columns=_TEXT_COLUMNS, by=c_text(by), top_rows=whole_number("count", count, 32)).rstrip()

    @functools.cached_property
    def _keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = json.loads(self._report())
        return keys

    @property
    def time_s(self) -> float:
        return float(self._keys["time_s"])

    @property
    def bytes(self) -> int:
        """All that the snapshot saw: the holders, the garbage and the lost."""
        return int(self._keys["bytes"])

    @property
    def count(self) -> int:
        return int(self._keys["count"])

    @property
    def garbage_bytes(self) -> int:
        """Unreachable objects that wait for the collector."""
        return int(self._keys["garbage_bytes"])

    @property
    def lost_bytes(self) -> int:
        """Blocks that nothing points to."""
        return int(self._keys["lost_bytes"])

    @property
    def unseen_bytes(self) -> int:
        """Private memory that the snapshot could not look into."""
        return int(self._keys["unseen_bytes"])

    @property
    def holders(self) -> list[Holder]:
        """Rows that do not overlap, the largest first."""
        return [
            from_json(Holder, row | {"types": _types(row["types"]), "lines": _lines(row["lines"])})
            for row in self._keys["holders"]
        ]

    @property
    def types(self) -> list[HeldType]:
        return _types(self._keys["types"])

    @property
    def cycle_types(self) -> list[HeldType]:
        """The types in the garbage's cycles."""
        return _types(self._keys["cycle_types"])

    @property
    def lost(self) -> list[HeldLine]:
        """The lines that allocated the lost blocks."""
        return _lines(self._keys["lost"])

    def __sub__(self, earlier: "Objects") -> "Objects":
        if not isinstance(earlier, Objects):
            return NotImplemented
        if self._earlier or earlier._earlier:
            raise ValueError("only snapshots can be subtracted, and one of these is a difference")
        return Objects(self._source, earlier._source)

    def __repr__(self) -> str:
        return self.table()


def objects() -> Objects:
    """Take a snapshot of who holds this process's memory now. It needs no recording, but has lines only during one.

    Raises OSError, with the cause, if none can be taken.
    """
    with tempfile.TemporaryDirectory(prefix="heaptide-") as folder:
        path = os.path.join(folder, "objects.heaptide")
        _snapshot.take(path)
        return Objects(Source(Contents(Path(path)), {}))
