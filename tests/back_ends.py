"""Back ends on loopback for --push: the real OpenTelemetry Collector, a mock that fails as it is told, and a model of
Pyroscope."""

import collections
import contextlib
import functools
import gzip
import itertools
import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import capture_file
import support

COLLECTOR = Path(os.environ.get("HEAPTIDE_COLLECTOR", Path.home() / ".cache" / "heaptide" / "collector" / "otelcol"))
PATH = "/v1development/profiles"
MOST_PROFILES = 6
HANG, HANG_UP = "hang", "hang up"


@contextlib.contextmanager
def closed_port():
    """A port that refuses connections, and that nobody else can take."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Sample(NamedTuple):
    frames: tuple[support.Frame, ...]  # Root first.
    attributes: dict
    value: int


class Profile(NamedTuple):
    unit: str
    start_ns: int
    duration_ns: int
    samples: list[Sample]
    period: tuple[int, str, str] | None = None

    def total(self, function=None):
        return sum(s.value for s in self.samples if not function or any(f.function == function for f in s.frames))


class Profiles(dict):
    """By the names of their types. The Collector drops one that has no samples."""

    def __missing__(self, _):
        return next(iter(self.values()))._replace(samples=[])


class Export:
    """The requests of one interval: `resource` and `profiles`."""

    def __init__(self, requests):
        self.resource = requests[0].resource
        self.profiles = Profiles({request.kind: request.profile for request in requests})
        assert len(self.profiles) == len(requests), "a profile came twice"


class Received:
    """One request, as the Collector wrote it."""

    def __init__(self, line):
        request = json.loads(line)
        self.tables = request["dictionary"]
        self._frame = functools.cache(self._frame)
        (resource,) = request["resourceProfiles"]
        self.resource = dict(map(self._attribute, resource["resource"]["attributes"]))
        (scope,) = resource["scopeProfiles"]
        (profile,) = scope["profiles"]
        self.kind, self.profile = self._text(profile["sampleType"], "type"), self._profile(profile)

    def _text(self, record, name):
        return record.get(name) or self.tables["stringTable"][record.get(f"{name}Strindex", 0)]

    def _attribute(self, record):
        value = record["value"]
        return self._text(record, "key"), int(value["intValue"]) if "intValue" in value else self._text(
            value, "stringValue"
        )

    def _frame(self, index):
        (line,) = self.tables["locationTable"][index]["lines"]
        function = self.tables["functionTable"][line["functionIndex"]]
        file = os.path.basename(self._text(function, "filename"))
        return support.Frame(self._text(function, "name"), file, int(line.get("line", 0)) or None)

    def _sample(self, record):
        locations = self.tables["stackTable"][record["stackIndex"]]["locationIndices"]
        attributes = (self.tables["attributeTable"][index] for index in record.get("attributeIndices", []))
        (value,) = record["values"]
        return Sample(tuple(map(self._frame, reversed(locations))), dict(map(self._attribute, attributes)), int(value))

    def _profile(self, record):
        samples = [self._sample(sample) for sample in record.get("samples", [])]
        times = int(record["timeUnixNano"]), int(record.get("durationNano", 0))
        period = int(record["period"]), *(self._text(record["periodType"], part) for part in ("type", "unit"))
        return Profile(self._text(record["sampleType"], "unit"), *times, samples, period)


class Collector:
    """`receiver` has further settings of its OTLP receiver."""

    def __init__(self, folder, port, **receiver):
        self.port, self._config, self._received = port, folder / "collector.json", folder / "received.json"
        self.url = f"{'https' if 'tls' in receiver else 'http'}://127.0.0.1:{port}"
        config = {
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{port}", **receiver}}}},
            # With rotation it has no buffer, and writes each request before it answers.
            "exporters": {"file": {"path": str(self._received), "rotation": {"max_megabytes": 1000}}},
            "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
        }
        self._config.write_text(json.dumps(config))

    @contextlib.contextmanager
    def running(self):
        program = COLLECTOR if COLLECTOR.exists() else support.lacking("the Collector (tools/install-collector)")
        command = program, "--config", self._config, "--feature-gates", "service.profilesSupport"
        with support.started(*command) as self._process:
            support.wait_until(self._listens)
            yield self

    def _listens(self):
        assert self._process.poll() is None, self._process.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def exports(self, last=0):
        """All that it has received, or the *last* few intervals."""
        lines = self._received.read_bytes().split(b"\n")[:-1] if self._received.exists() else []
        requests = map(Received, lines[-last * MOST_PROFILES :])
        intervals = itertools.groupby(requests, lambda request: request.profile.start_ns)
        return [Export(list(group)) for _, group in intervals][-last:]


def fields_of(message):
    """A list for each of a protocol buffer's fields, by its number."""
    numbers, fields = capture_file.Numbers(message), collections.defaultdict(list)
    readers = [numbers.unsigned, lambda: int.from_bytes(numbers.read(8), "little"), numbers.run]
    while numbers.has_more():
        tag = numbers.unsigned()
        fields[tag >> 3].append(readers[tag & 7]())
    return fields


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes  # Uncompressed.
    time: float

    @property
    def tables(self):
        return fields_of(fields_of(self.body)[2][0])

    @property
    def profiles(self):
        return [fields_of(profile) for profile in fields_of(fields_of(fields_of(self.body)[1][0])[2][0])[2]]


class Pyroscope:
    """Answers for a `Mock`, by the rules in the source of Pyroscope 2. It takes a request's profiles one by one, and
    keeps those that came before a refusal. `is_busy(number)` says whether other clients have used up the rate."""

    def __init__(self, burst_bytes=2 << 20, is_busy=lambda _: False):
        self.burst_bytes, self.is_busy, self.numbers = burst_bytes, is_busy, itertools.count(1)
        self.totals, self.series, self.refusals = collections.Counter(), set(), 0

    def __call__(self, request):
        tables = request.tables
        for profile in request.profiles:
            samples = [fields_of(sample) for sample in profile[2]]
            # Less than the size as pprof, where each sample has its own copy of its stack.
            size = sum(len(tables[7][sample[1][0]]) for sample in samples) + sum(map(len, tables[5]))
            if size > self.burst_bytes or self.is_busy(next(self.numbers)):
                self.refusals += 1
                return 429, {"Content-Type": "text/plain"}, b"push rate limit (4.0 MiB) exceeded while adding 1 MiB\n"
            kind = ":".join(tables[5][fields_of(profile[f][0])[part][0]].decode() for f in (1, 5) for part in (1, 2))
            kind, scale = ("process_cpu", profile[6][0]) if kind == "samples:count:cpu:nanoseconds" else (kind, 1)
            for sample in samples:
                self.totals[kind] += capture_file.Numbers(sample[4][0]).unsigned() * scale
                labels = (fields_of(tables[6][index]) for index in sample[2])
                self.series.add(tuple(label[2][0] for label in labels))
        return 200


class Mock(ThreadingHTTPServer):
    """`answer(number, request)` returns a status, a status with headers and a body, HANG or HANG_UP."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.is_closing = answer, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.is_closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        request = Request(self.path, dict(self.headers), body, time.monotonic())
        self.server.requests.append(request)
        answer = self.server.answer(len(self.server.requests), request)
        if answer == HANG:
            self.server.is_closing.wait()
        elif answer != HANG_UP:
            status, headers, body = answer if isinstance(answer, tuple) else (answer, {}, b"")
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
