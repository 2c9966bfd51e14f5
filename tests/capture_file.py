"""A second reader of captures, written from docs/capture-format.md alone. It keeps that document honest."""

import io
import struct
import zlib
from pathlib import Path

import zstandard

HEADER = b"HEAPTIDE\1\0\0\0"
DATA, COMMIT, EVENTS, DIGEST, SUMS = 1, 2, 4, 5, 6

# A field marked + is stored minus the previous record's, and one marked ^ minus the field two places before it.
USAGE = "+time_ns +heap +resident ^heap_high ^resident_high +cpu_ns"
PARTS = ["heap", "allocator", "arenas", "files", "stacks", "shared", "copied", "profiler", "rest"]
TABLES = {
    "strings": "",
    "symbols": "+function +file +line +source inlined_into is_coroutine",
    "frames": "kind +symbol module build_id address",
    "nodes": "+parent frame",
    "threads": "+name",
    "processes": "+pid +parent_pid +command ending code +start_ns +end_ns peak_resident +host folded_count",
    "images": "+process +command has_end left_early +start_ns +end_ns peak_bytes +peak_ns earlier_bytes "
    "life_count lived_ns counts_at_end",
    "rows": "+image +thread +node allocator size_class peak peak_blocks ^tree_peak ^tree_peak_blocks end end_blocks",
    "warnings": "+text",
    "runs": "+command +folder level complete +first_process sample_bytes track_above start_unix_ns duration_ns "
    "peak_bytes peak_ns peak_resident symbols_ns cgroup_limit oom_kills log event_count "
    "cpu_rate has_wall lacks_memory has_details was_attached",
    "ticks": USAGE,
    "readings": "+image " + USAGE,
    "steps": "+time_ns series +row bytes blocks",
    "rss_scans": "+image +time_ns +heap +allocator +arenas +files +stacks +shared +profiler +rest +untouched"
    " +mapped_files +shared_bytes +shared_file_bytes +copied +mapped_heap",
    "size_bins": "+image power bytes blocks",
    "life_curves": "+image +row rising_count at_1 at_2 ^at_3 ^at_4 ^at_5 ^at_6 ^at_7 ^at_8",
    "snapshots": "+image reason +time_ns pause_ns bytes count unseen_bytes has_python knows_blocks",
    "holders": "+snapshot +parent kind name function file line type repeats sharer_1 sharer_2 sharer_3 sharer_4 "
    "has_more_sharers bytes count",
    "holder_types": "+snapshot +holder name dtype shape bytes count",
    "holder_stacks": "+holder node bytes",
}


def chunk(kind, payload=b"", raw_bytes=None):
    fields = struct.pack("<3I", kind, len(payload), len(payload) if raw_bytes is None else raw_bytes)
    return fields + struct.pack("<I", zlib.crc32(fields + payload)) + payload


def chunks(path):
    """Yields (type, stored payload, raw length), up to the first chunk that is cut or damaged."""
    file = io.BytesIO(Path(path).read_bytes())
    assert file.read(len(HEADER)) == HEADER
    while len(header := file.read(16)) == 16:
        kind, stored_bytes, raw_bytes, _ = struct.unpack("<4I", header)
        payload = file.read(stored_bytes)
        if chunk(kind, payload, raw_bytes) != header + payload:
            return
        yield kind, payload, raw_bytes


def data_chunks(path, wanted=DATA):
    """The raw payloads of the data chunks, or those of another type, up to the last commit."""
    waiting = []
    for kind, payload, raw_bytes in chunks(path):
        if kind == wanted:
            waiting.append(payload if raw_bytes == len(payload) else zstandard.decompress(payload))
        elif kind == COMMIT:
            yield from waiting
            waiting = []


class Numbers(io.BytesIO):
    def has_more(self):
        return self.tell() < len(self.getbuffer())

    def unsigned(self):
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def signed(self):
        value = self.unsigned()
        return value >> 1 ^ -(value & 1)

    def run(self):
        return self.read(self.unsigned())

    def tally(self):
        size, blocks = self.signed(), self.signed()
        return size, (blocks >> 1) / 1024 if blocks & 1 else blocks >> 1


def read_section(records, name, field_count, count, numbers):
    fields = TABLES[name].split()
    values, replaced = [0] * len(fields), 0
    for _ in range(count):
        step = numbers.unsigned()
        stored = [numbers.signed() for _ in range(field_count)]
        for i, field in enumerate(fields[:field_count]):
            values[i] = stored[i] + (values[i] if field[0] == "+" else values[i - 2] if field[0] == "^" else 0)
        record = {field.lstrip("+^"): value for field, value in zip(fields, values, strict=True)}
        if name in ("strings", "ticks"):
            record["bytes"] = numbers.run()
        replaced += step
        if step:
            records[replaced] = record
        else:
            records.append(record)


def read(path):
    """The tables by name. Each is a list of dicts, after a None for record 0."""
    tables = {name: [None] for name in TABLES} | {"runs": [None, None]}
    for payload in data_chunks(path):
        numbers = Numbers(payload)
        while numbers.has_more():
            table, field_count, count, body = numbers.unsigned(), numbers.unsigned(), numbers.unsigned(), numbers.run()
            if table < len(TABLES):
                name = list(TABLES)[table]
                read_section(tables[name], name, field_count, count, Numbers(body))
    return tables


def changes(tick):
    """Yields (row, live, total), where the last two are pairs of bytes and blocks."""
    numbers, row = Numbers(tick["bytes"]), 0
    while numbers.has_more():
        row += numbers.unsigned()
        yield row, numbers.tally(), numbers.tally()


def batch(payload):
    """The events of one chunk, as dicts."""
    numbers = Numbers(payload)
    image, count = numbers.unsigned(), numbers.unsigned()
    heads, distances, addresses, times = (Numbers(numbers.run()) for _ in range(4))
    events, thread, time_us, lanes = [], 0, 0, [[0] * 34, [0] * 34]
    for _ in range(count):
        head = heads.unsigned()
        kind = head & 3
        if head & 16:
            thread = heads.unsigned()
        earlier = events[-distances.unsigned()] if head & 4 else None
        row, size = (earlier["row"], earlier["size"]) if head & 8 else (heads.unsigned(), heads.unsigned())
        if earlier:
            address = earlier["address"]
        else:
            lane = min((size + 15) // 16, 33)
            address = lanes[kind != 0][lane] = (lanes[kind != 0][lane] + addresses.signed()) % 2**64
        time_us += times.unsigned()
        events.append(
            {
                "image": image,
                "kind": kind,
                "thread": thread,
                "row": row,
                "size": size,
                "address": address,
                "time_us": time_us,
            }
        )
    return events


def events(path, count):
    return [event for payload in data_chunks(path, EVENTS) for event in batch(payload)][:count]


def raw_chunks(path):
    for kind, payload, raw_bytes in chunks(path):
        yield kind, payload if raw_bytes == len(payload) else zstandard.decompress(payload)


def stored(path):
    """All that a capture holds, whether or not a reader would show it."""
    return b"".join(payload for _, payload in raw_chunks(path)).decode("latin-1")
