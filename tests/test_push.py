"""What a real OpenTelemetry Collector receives from --push, compared with the capture."""

import collections
import contextlib
import itertools
import socket
import subprocess
import time

import pytest

import support
from back_ends import Collector, closed_port
from support import KIB, MIB

# The Collector drops a request that has no samples.
ORDER = f"first malloc 0 {MIB}"


@pytest.fixture
def start_collector(tmp_path):
    with contextlib.ExitStack() as cleanup:
        port = cleanup.enter_context(closed_port())
        yield lambda **receiver: cleanup.enter_context(Collector(tmp_path, port, **receiver).running())


@pytest.fixture
def collector(start_collector):
    return start_collector()


def total(exports, kind, function=None):
    return sum(export.profiles[kind].total(function) for export in exports)


def by_stack(pairs):
    sums = collections.Counter()
    for frames, value in pairs:
        sums[tuple((frame.function, frame.line) for frame in frames)] += value
    return sums


def pushed_stacks(exports, kind):
    return by_stack((s.frames, s.value) for export in exports for s in export.profiles[kind].samples)


def wait_for_live(collector, size):
    support.wait_until(lambda: any(e.profiles["inuse_space"].total() >= size for e in collector.exports(last=1)))


SERVICE = """
    import sys, threading

    def cache():
        return [bytes(1000) for _ in range(3000)]

    def handle():
        for _ in range(2000):
            bytes(5000)

    kept = []
    for line in sys.stdin:
        kept.append(cache())
        thread = threading.Thread(target=handle, name="handler")
        thread.start()
        thread.join()
"""


@pytest.mark.parametrize("level", ["sample", "count", "exact"])
def test_the_intervals_add_up_to_the_capture(launch, collector, level):
    running = launch(code=SERVICE, push=collector.url, push_every="200ms", level=level, quiet=True, sample_bytes="4k")
    for rounds in 1, 2:
        running.tell("")
        wait_for_live(collector, rounds * 2_800_000)
    run = running.finish()
    exports, summary = collector.exports(), run.summary()
    assert run.stderr == ""
    assert total(exports, "alloc_space") == summary["allocated_bytes"]
    assert total(exports, "alloc_objects") == pytest.approx(summary["allocation_count"], abs=len(exports))
    assert total(exports[-1:], "inuse_space") == summary["end_bytes"]
    assert pushed_stacks(exports[-1:], "inuse_space") == by_stack(run.stacks(view="end"))
    # At the count level each interval's samples are scaled to that interval's exact total.
    if level != "count":
        assert pushed_stacks(exports, "alloc_space") == by_stack(run.stacks(view="allocated"))

    intervals = [export.profiles["alloc_space"] for export in exports]
    assert len(intervals) >= 2
    assert all(a.start_ns + a.duration_ns == b.start_ns for a, b in itertools.pairwise(intervals))
    assert sum(interval.duration_ns for interval in intervals) == round(summary["duration_s"] * 1e9)
    assert abs(intervals[0].start_ns / 1e9 - time.time()) < support.PATIENCE_S
    handling = [s for i in intervals for s in i.samples if support.Frame("handle", "app.py", 8) in s.frames]
    assert {(s.attributes["process.pid"], s.attributes["thread.name"]) for s in handling} == {
        (summary["processes"][0]["pid"], "handler")
    }


def test_each_interval_has_its_own_allocations_and_all_that_is_live(launch, compiled, collector):
    running = launch(compiled("puppet.c"), push=collector.url, push_every="100ms", exact=True)
    running.tell(f"first malloc 0 {3 * MIB}")
    wait_for_live(collector, 3 * MIB)
    running.tell(f"second malloc 1 {5 * MIB}", "second churn 100 1000")
    wait_for_live(collector, 8 * MIB)
    running.tell("first free 0")
    running.finish()
    exports = collector.exports()
    assert [size for e in exports if (size := total([e], "alloc_space", "first"))] == [3 * MIB]
    assert total(exports, "alloc_objects", "second") == 101
    assert [total(exports[-1:], "inuse_space", name) for name in ("first", "second")] == [0, 5 * MIB]
    units = {kind: profile.unit for export in exports for kind, profile in export.profiles.items()}
    assert units == {"alloc_objects": "count", "alloc_space": "bytes", "inuse_objects": "count", "inuse_space": "bytes"}


SPINNER = """
    import time

    def spin():
        while time.process_time() < 0.4:
            pass

    spin()
    time.sleep(0.2)
"""


@pytest.mark.parametrize(("option", "kinds"), [("no_memory", ["samples"]), ("wall", ["samples", "wall"])])
def test_time_is_pushed_as_it_was_recorded(record, collector, option, kinds):
    run = record(code=SPINNER, push=collector.url, push_every="100ms", **{option: True})
    exports = collector.exports()
    periods = {kind: profile.period for export in exports for kind, profile in export.profiles.items()}
    assert sorted(kind for kind, period in periods.items() if period[2] == "nanoseconds") == kinds
    assert periods["samples"] == (1, "cpu", "nanoseconds")
    assert ("inuse_space" in periods) == (option != "no_memory")
    assert total(exports, "samples", "spin") > 0.1e9
    for kind, view in zip(kinds, ["cpu", "wall"], strict=False):
        assert total(exports, kind) == run.owned(view=view)
        assert total(exports, kind, "spin") == run.owned("spin", view=view)


def test_labels_override_the_variables(replay, collector):
    env = {"OTEL_RESOURCE_ATTRIBUTES": "region = eu%2Cwest,tier=gold,service.name=old,", "OTEL_SERVICE_NAME": "shop"}
    replay(ORDER, push=collector.url, label="tier=a=b, ü\udcff", env=env)
    replay(ORDER, push=collector.url, env={"HEAPTIDE_LABEL": "a=1,b=2"})
    labelled, plain = (export.resource for export in collector.exports())
    assert labelled.pop("service.instance.id").startswith(f"{socket.gethostname()}:")
    assert labelled == {
        "region": "eu,west",
        "tier": "a=b, ü\\xff",
        "service.name": "shop",
        "host.name": socket.gethostname(),
    }
    assert (plain["service.name"], plain["a"], plain["b"]) == ("unknown_service:puppet", "1", "2")


def test_a_program_that_records_itself_pushes(compiled, collector, tmp_path):
    env = {"LD_PRELOAD": support.AGENT, "HEAPTIDE_OUTPUT": "/dev/null", "HEAPTIDE_PUSH": "1"}
    env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
    support.output_of(compiled("puppet.c"), input=ORDER, env=env, cwd=tmp_path)
    assert total(support.wait_until(collector.exports), "inuse_space", "first") == MIB


def test_an_attached_process_is_pushed(heaptide, compiled, collector, tmp_path):
    support.need_root()
    with support.started(compiled("puppet.c"), stdin=subprocess.PIPE) as target:
        puppet = support.Running(None, target)
        puppet.tell("first tell_pid")
        options = "--push", collector.url, "--push-every", "100ms"
        with support.started(heaptide, "attach", puppet.hear(), *options, cwd=tmp_path) as attach:
            support.wait_until(lambda: puppet.tell(f"first churn 1 {MIB}") or attach.poll() or collector.exports())
            assert attach.poll() is None, attach.stderr.read()
            puppet.tell(f"second malloc 0 {MIB}")
            support.wait_until(lambda: total(collector.exports(), "inuse_space", "second"))
            attach.terminate()
            attach.wait(support.PATIENCE_S)
    assert total(collector.exports(), "alloc_space", "second") == MIB


def test_what_waited_for_a_collector_reaches_it(launch, compiled, tmp_path):
    with closed_port() as port:
        collector = Collector(tmp_path, port)
        running = launch(compiled("puppet.c"), push=collector.url, push_every="1s")
        running.tell(ORDER)
        running.wait_for(lambda summary: summary["duration_s"] > 1.2)
        with collector.running():
            running.finish()
            exports = collector.exports()
    assert len(exports) >= 2
    assert total(exports, "alloc_space", "first") == MIB


MANY_STACKS = """
    import sys

    kept = []

    def branch(depth):
        if not depth:
            return kept.append(bytes(600))
        branch(depth - 1)
        branch(depth - 1)

    def heavy(depth):
        return heavy(depth - 1) if depth else bytes(3 << 20)

    sys.setrecursionlimit(2000)
    branch(int(sys.argv[1]))
    kept.append(heavy(1200))
"""


def assert_folded(run, exports):
    summary = run.summary()
    assert total(exports, "alloc_space") == summary["allocated_bytes"]
    assert total(exports[-1:], "inuse_space") == summary["end_bytes"]
    assert total(exports[-1:], "inuse_space", "[other stacks]") > 0
    assert total(exports[-1:], "inuse_space", "heavy") == run.owned("heavy", view="end") > 3 * MIB


def test_a_profile_keeps_to_the_limits_on_samples_and_depth(record, collector):
    run = record("14", code=MANY_STACKS, push=collector.url, push_every="1h", exact=True, depth=2000, quiet=True)
    # A busy machine's Collector may take longer over this than the end of a run waits.
    exports = support.wait_until(lambda: [e for e in collector.exports() if "alloc_space" in e.profiles])
    assert_folded(run, exports)
    samples = exports[0].profiles["alloc_space"].samples
    assert 15_000 < len(samples) <= 16_000
    deepest = max((sample.frames for sample in samples), key=len)
    assert (len(deepest), deepest[0].function, deepest[-1].function) == (1000, "[truncated]", "heavy")


def test_a_request_is_folded_until_the_collector_takes_it(record, start_collector):
    collector = start_collector(max_request_body_size=20 * KIB)
    run = record("10", code=MANY_STACKS, push=collector.url, exact=True, quiet=True)
    assert run.stderr == ""
    assert_folded(run, collector.exports())


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for two authorities, and for a server and a client of the first."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
        subject = "-subj", f"/CN={name}", "-out", f"{name}.pem"
        support.output_of(support.need("openssl"), "req", "-x509", *key, *subject, *options, cwd=folder)

    make("ours")
    make("theirs")
    signed = "-CA", "ours.pem", "-CAkey", "ours.key", "-addext", "basicConstraints=CA:false"
    make("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make("client", *signed)
    return folder


def test_tls_is_verified(replay, start_collector, keys):
    collector = start_collector(tls={"cert_file": str(keys / "server.pem"), "key_file": str(keys / "server.key")})

    def push(url, authority):
        return replay(ORDER, push=url, quiet=True, env={"OTEL_EXPORTER_OTLP_CERTIFICATE": authority}).stderr

    by_other_name = collector.url.replace("127.0.0.1", "localhost")
    for url, authority in (collector.url, ""), (collector.url, keys / "theirs.pem"), (by_other_name, keys / "ours.pem"):
        assert "its certificate is not trusted, or is for another name" in push(url, authority)
    assert push(collector.url, keys / "ours.pem") == ""
    assert len(collector.exports()) == 1


def test_a_client_certificate_is_presented(replay, start_collector, keys):
    files = {"cert_file": "server.pem", "key_file": "server.key", "client_ca_file": "ours.pem"}
    collector = start_collector(tls={setting: str(keys / name) for setting, name in files.items()})
    env = {"OTEL_EXPORTER_OTLP_CERTIFICATE": keys / "ours.pem"}
    assert "cannot push profiles" in replay(ORDER, push=collector.url, env=env).stderr
    env["OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"] = keys / "client.pem"
    env["OTEL_EXPORTER_OTLP_CLIENT_KEY"] = keys / "client.key"
    assert replay(ORDER, push=collector.url, env=env, quiet=True).stderr == ""
    assert len(collector.exports()) == 1
