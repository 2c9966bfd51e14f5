"""The requests that --push makes, and what it does when they fail."""

import base64
import contextlib
import email.utils
import time

import pytest

import capture_file
import support
from back_ends import HANG, HANG_UP, PATH, Mock, Pyroscope, closed_port, fields_of
from support import MIB

SECRET = "hunter2"
OTLP = "OTEL_EXPORTER_OTLP_"
PROFILES = 4  # In each interval of a run without time, and each in a request of its own.
PLAIN = {"Content-Type": "text/plain; charset=utf-8"}


@pytest.fixture
def serve():
    """Start a mock that gives these answers in turn, and the last from then on. An answer may be a function."""
    with contextlib.ExitStack() as cleanup:

        def serve(*answers):
            def answer(number, request):
                chosen = answers[min(number, len(answers)) - 1]
                return chosen(request) if callable(chosen) else chosen

            return cleanup.enter_context(Mock(answer))

        yield serve


@pytest.fixture
def pushing(launch, compiled):
    return lambda server, **options: launch(
        compiled("puppet.c"), **{"push": server.url, "push_every": "100ms", "quiet": True} | options
    )


def first_requests(server, count):
    support.wait_until(lambda: len(server.requests) >= count)
    return server.requests[:count]


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def interval_of(request):
    (profile,) = request.profiles
    return profile[3][0], profile[4][0]


def the_warning(run):
    (line,) = run.stderr.splitlines()
    assert line.startswith("heaptide: cannot push profiles to http://127.0.0.1:")
    return line


@pytest.mark.parametrize(
    ("push", "env", "path"),
    [
        ("{}", {}, PATH),
        ("{}/", {"ENDPOINT": "{}/unused", "PROTOCOL": "grpc"}, PATH),
        ("{}/otlp/?key=1", {}, f"/otlp{PATH}?key=1"),
        ("{}" + PATH, {}, PATH),
        (True, {"ENDPOINT": "{}/otlp"}, f"/otlp{PATH}"),
        (True, {"ENDPOINT": "{}/unused", "PROFILES_ENDPOINT": "{}/as/it/is"}, "/as/it/is"),
    ],
)
def test_the_path_follows_the_conventions(replay, serve, push, env, path):
    server = serve(200)
    env = {OTLP + name: value.format(server.url) for name, value in env.items()}
    run = replay(push=push is True or push.format(server.url), env=env, quiet=True)
    assert (run.stderr, [request.path for request in server.requests]) == ("", [path] * PROFILES)


def test_push_without_a_url_may_precede_the_command(heaptide, serve, tmp_path):
    server = serve(200)
    support.output_of(heaptide, "run", "--push", "true", env={OTLP + "ENDPOINT": server.url}, cwd=tmp_path)
    assert len(server.requests) == PROFILES


@pytest.mark.parametrize("switch", ["", "0", "off"])
def test_the_variables_alone_start_no_push(record, serve, switch):
    server = serve(200)
    env = {OTLP + "ENDPOINT": server.url, OTLP + "PROFILES_ENDPOINT": server.url, "HEAPTIDE_PUSH": switch}
    run = record("sh", "-c", "cat /proc/$PPID/maps", env=env | {"HEAPTIDE_LABEL": "a=b"})
    assert "bin/heaptide" in run.stdout
    assert "libcurl" not in run.stdout
    assert server.requests == []


def test_headers_credentials_and_compression_are_as_asked(replay, serve):
    server = serve(200)
    replay(push=server.url, env={OTLP + "HEADERS": "Authorization=Basic%20YTpi==, X-Scope-OrgID = shop,Empty="})
    env = {OTLP + "HEADERS": "A=1", OTLP + "PROFILES_HEADERS": "B=2", OTLP + "COMPRESSION": "none"}
    replay(push=server.url.replace("//", "//user:p%2Fw@"), env=env)
    first, second = (request.headers for request in server.requests[::PROFILES])
    wanted = {"Authorization": "Basic YTpi==", "X-Scope-OrgID": "shop", "Empty": "", "Content-Encoding": "gzip"}
    assert first.items() >= (wanted | {"Content-Type": "application/x-protobuf"}).items()
    assert second["Authorization"] == "Basic " + base64.b64encode(b"user:p/w").decode()
    assert second.keys() & {"A", "B", "Content-Encoding"} == {"B"}


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ({"push": True}, {}, "nowhere to push to"),
        ({"push": True}, {OTLP + "ENDPOINT": "{}", OTLP + "PROTOCOL": "grpc"}, "speaks http/protobuf"),
        ({"push": True}, {OTLP + "ENDPOINT": SECRET}, "ENDPOINT: the URL must start with http://"),
        ({"push": f"u:{SECRET}@127.0.0.1:4318"}, {}, "must start with http://"),
        ({"push": "file:///dev/null"}, {}, "must start with http://"),
        ({"push": "http://"}, {}, "no host"),
        ({"push": f"http://127.0.0.1:{SECRET}"}, {}, "port"),
        ({"push": "http://127.0.0.1:65536"}, {}, "port"),
        ({"push": f"http://localhost:1/{SECRET}@127.0.0.1"}, {}, "%2F"),
        ({"push": "{}/\r\nX: " + SECRET}, {}, "control character"),
        ({}, {OTLP + "CLIENT_KEY": SECRET}, "cannot read the file that OTEL_EXPORTER_OTLP_CLIENT_KEY names"),
        ({"label": "k=v"}, {"OTEL_RESOURCE_ATTRIBUTES": ",".join(f"k{i}=v" for i in range(128))}, "the most is 128"),
        ({"label": "k=" + "v" * 3000}, {}, "too long"),
        ({"label": "plain"}, {}, "not KEY=VALUE"),
        ({"push_every": "1ms"}, {}, "too small"),
        ({"push": None, "label": "a=b"}, {}, "--label needs --push"),
    ],
)
def test_bad_settings_are_refused_before_the_program_starts(record, serve, options, env, words):
    server = serve(200)
    options = {
        name: v.format(server.url) if isinstance(v, str) else v for name, v in ({"push": "{}"} | options).items()
    }
    run = record("echo", "ran", status=125, env={name: v.format(server.url) for name, v in env.items()}, **options)
    assert words in run.stderr
    assert SECRET not in run.stderr
    assert (run.stdout, run.path.exists(), server.requests) == ("", False, [])


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        (OTLP + "HEADERS", f"A={SECRET}%0d%0aB: c", "line break"),
        (OTLP + "HEADERS", f"A={SECRET}\nB: c", "line break"),
        (OTLP + "HEADERS", f"A={SECRET}%00", "zero byte"),
        (OTLP + "HEADERS", f"Authorization: Basic {SECRET}==", "header's name"),
        (OTLP + "HEADERS", f"A=b,{SECRET}", "entry 2 is not KEY=VALUE"),
        (OTLP + "HEADERS", "content-length=0", "sets Content-Length itself"),
        (OTLP + "TIMEOUT", "10s", "not a number of milliseconds"),
        (OTLP + "COMPRESSION", "zstd", "not gzip or none"),
        (OTLP + "PROTOCOL", "http/json", "speaks http/protobuf"),
        ("OTEL_RESOURCE_ATTRIBUTES", "ignored=1,plain", "entry 2 is not KEY=VALUE"),
        ("OTEL_RESOURCE_ATTRIBUTES", ",".join(f"ignored{i}=v" for i in range(129)), "the most is 128"),
        ("OTEL_SERVICE_NAME", "ignored" * 300, "longer than 2048"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_variable_that_is_not_understood_is_warned_of_and_ignored(record, serve, name, value, words):
    server = serve(200)
    run = record("echo", "ran", push=server.url, env={name: value}, quiet=True)
    (warning,) = run.stderr.splitlines()
    assert warning.startswith(f"heaptide: {name} is ignored: ")
    assert words in warning
    assert SECRET not in warning
    assert (run.stdout, len(server.requests)) == ("ran\n", PROFILES)
    request = server.requests[0]
    assert request.headers["Content-Encoding"] == "gzip"
    assert not request.headers.keys() & {"A", "B", "Authorization"}
    assert b"ignored" not in request.body


def test_the_general_variable_stands_in_for_one_that_is_ignored(replay, serve):
    server = serve(401)
    run = replay(push=server.url, env={OTLP + "PROFILES_COMPRESSION": "zstd", OTLP + "COMPRESSION": "none"})
    assert "PROFILES_COMPRESSION is ignored" in run.stderr
    assert "HTTP 401" in run.stderr
    assert "Content-Encoding" not in server.requests[0].headers


def test_the_first_link_has_ids_of_zeros(replay, serve):
    server = serve(200)
    replay(push=server.url)
    assert fields_of(server.requests[0].tables[4][0]) == {1: [bytes(16)], 2: [bytes(8)]}


# Each thread has the same 2 ** argv[1] stacks, which are 400 frames deep.
THREADS = """
    import sys, threading

    kept = []

    def branch(depth):
        if not depth:
            return kept.append(bytes(600))
        branch(depth - 1)
        branch(depth - 1)

    def descend(depth):
        return descend(depth - 1) if depth else branch(int(sys.argv[1]))

    for number in range(int(sys.argv[2])):
        thread = threading.Thread(target=descend, args=(400,), name=f"thread {number}")
        thread.start()
        thread.join()
    print(flush=True)
    sys.stdin.read()
"""
ALLOC_SPACE = "alloc_space:bytes:space:bytes"


@pytest.fixture
def push_threads(launch, serve):
    """Run THREADS until all that it has allocated is with the `Pyroscope`, and return the run."""

    def push_threads(pyroscope, *arguments, **options):
        options |= {"push": serve(pyroscope).url, "push_every": "500ms", "exact": True, "quiet": True}
        running = launch(*arguments, code=THREADS, **options)
        running.hear()
        running.wait_for_ticks(1)
        support.wait_until(lambda: pyroscope.totals[ALLOC_SPACE] >= running.summary()["allocated_bytes"])
        run = running.finish()
        assert pyroscope.totals[ALLOC_SPACE] == run.summary()["allocated_bytes"]
        return run

    return push_threads


def test_a_profile_fits_pyroscopes_burst_once_it_is_pprof(push_threads):
    push_threads(pyroscope := Pyroscope(), 10, 8)
    assert pyroscope.refusals == 0


def test_a_smaller_burst_is_found(push_threads):
    push_threads(pyroscope := Pyroscope(burst_bytes=150_000), 9, 1)
    assert pyroscope.refusals > 0


def test_a_retry_counts_nothing_twice_and_cpu_time_has_pyroscopes_name(push_threads):
    run = push_threads(pyroscope := Pyroscope(is_busy=lambda number: number in (1, 3)), 0, 1, cpu=True)
    assert (pyroscope.refusals, run.stderr) == (2, "")
    assert pyroscope.totals["process_cpu"] == run.owned(view="cpu") > 0


def test_the_series_are_bounded(push_threads):
    push_threads(pyroscope := Pyroscope(), 0, 60)
    assert len(pyroscope.series - {()}) == 50


def test_a_known_reason_is_told_despite_secrets_and_a_tenant_is_no_secret(replay, serve):
    known = serve((400, PLAIN, f"profile with labels '{SECRET}' is outside of ingestion window".encode()))
    warning = the_warning(replay(push=known.url, quiet=True, env={OTLP + "HEADERS": f"X-Key={SECRET}"}))
    assert "outside its ingestion window" in warning
    assert SECRET not in warning
    other = serve((400, PLAIN, b"no such tenant"))
    assert "no such tenant" in replay(push=other.url, env={OTLP + "HEADERS": "X-Scope-OrgID=shop"}).stderr


@pytest.mark.parametrize("failure", [429, 502, 503, HANG_UP])
def test_a_passing_failure_is_retried_in_silence(pushing, serve, failure):
    server = serve(failure, 200)
    running = pushing(server)
    failed, again, later = first_requests(server, 3)
    assert failed.body == again.body != later.body
    assert again.time - failed.time >= 0.25
    assert running.finish().stderr == ""


def test_the_pauses_grow_and_a_lasting_failure_is_told_once(pushing, serve):
    server = serve(503)
    running = pushing(server)
    times = [request.time for request in first_requests(server, 4)]
    assert times[3] - times[2] >= 1
    assert "HTTP 503" in running.process.stderr.readline()
    assert running.finish().stderr == ""


@pytest.mark.parametrize("spell", [lambda: "1", lambda: email.utils.formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_obeyed(pushing, serve, spell):
    server = serve(lambda _: (429, {"Retry-After": spell()}, b""), 200)
    pushing(server)
    failed, again = first_requests(server, 2)
    assert again.time - failed.time >= 1  # Its own first pause is half a second at most.


def test_the_exit_neither_waits_for_a_long_retry_after_nor_defies_it(pushing, serve):
    server = serve((503, {"Retry-After": "9" * 30}, b""))
    running = pushing(server)
    first_requests(server, 1)
    assert "HTTP 503" in the_warning(running.finish())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((400, {}, field(2, b"bad \x1b[31mlabel")), "HTTP 400 (bad \\x1b[31mlabel)"),
        (401, "HTTP 401"),
        (404, "profiles pipeline"),
        ((500, {}, b"\xff" * MIB), "HTTP 500"),
        ((200, {}, field(1, b"\x08\x01" + field(2, b"too old"))), "rejected a profile (too old)"),
        ((422, PLAIN, b"no such tenant\n"), "HTTP 422 (no such tenant)"),
        ((400, PLAIN, b"profile series '{" + b"x" * 900 + b"}' has 31 label names; limit 30"), "too many labels"),
        ((429, PLAIN, b"Maximum active series limit exceeded (5000/5000), reduce"), "HTTP 429 (too many series"),
        (504, "HTTP 504"),
    ],
    ids=["400", "401", "404", "500", "partial success", "plain text", "labels", "series", "504"],
)
def test_a_refusal_is_not_retried(pushing, serve, answer, words):
    server = serve(answer)
    running = pushing(server)
    first_requests(server, 3)
    assert words in the_warning(running.finish())
    assert len({request.body for request in server.requests}) == len(server.requests)


def test_requests_shrink_to_a_limit_and_stay_there(launch, serve):
    server = serve(lambda request: 413 if len(request.body) > 8000 else 200)
    running = launch(code="print(flush=True); input()", push=server.url, push_every="500ms", exact=True, quiet=True)
    running.hear()
    support.wait_until(lambda: any(len(request.body) > 8000 for request in server.requests))
    running.tell("")
    assert running.finish().stderr == ""
    sizes = [len(request.body) for request in server.requests]
    assert sizes[-1] <= 8000
    assert all(max(sizes[i + 1 :]) <= size / 2 for i, size in enumerate(sizes) if size > 8000)


def test_a_server_that_takes_no_size_is_given_up_on(replay, serve):
    server = serve(413)
    assert "HTTP 413" in the_warning(replay("first malloc 0 1000000", push=server.url, quiet=True))
    assert len(server.requests) < 5 * PROFILES


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(replay, serve, status):
    elsewhere = serve(200)
    server = serve((status, {"Location": elsewhere.url + PATH}, b""))
    run = replay(push=server.url, quiet=True, env={OTLP + "HEADERS": f"X-Key={SECRET}"})
    assert "redirects are not followed" in the_warning(run)
    assert elsewhere.requests == []


@pytest.mark.parametrize("place", ["header", "password", "query"])
def test_secrets_reach_neither_a_capture_nor_a_log(replay, compiled, serve, tmp_path, place):
    server = serve((400, {}, field(2, f"wrong key {SECRET}".encode())))
    url = {"password": server.url.replace("//", f"//u:{SECRET}@"), "query": f"{server.url}?k={SECRET}"}
    env = {"HEAPTIDE_PUSH": url.get(place, server.url), OTLP + "HEADERS": f"X-Key={SECRET}" * (place == "header")}
    run = replay(env=env)
    assert "HTTP 400" in run.stderr
    assert SECRET not in run.stderr

    # Nobody reads this recorder's standard error.
    own = support.Capture(tmp_path / "own.heaptide")
    support.output_of(compiled("puppet.c"), env=env | {"LD_PRELOAD": support.AGENT, "HEAPTIDE_OUTPUT": own.path})
    (warning,) = support.wait_until(lambda: own.summary()["warnings"])
    assert f"cannot push profiles to {server.url}: it answered with HTTP 400;" in warning
    for path in run.path, own.path:
        assert SECRET.encode() not in b"".join(capture_file.data_chunks(path))
    assert not any(SECRET.encode() in request.body for request in server.requests)


def test_a_dead_back_end_changes_nothing_but_for_a_warning(replay):
    with closed_port() as port:
        run = replay(f"first malloc 0 {MIB}", "first exit 3", status=3, push=f"http://127.0.0.1:{port}", quiet=True)
    assert "no connection could be made" in the_warning(run)
    assert run.summary()["complete"]
    assert run.owned("first") == MIB


def test_a_hanging_back_end_holds_up_neither_the_ticks_nor_the_exit(pushing, serve):
    server = serve(HANG)
    running = pushing(server, env={OTLP + "TIMEOUT": "0"})
    first_requests(server, 1)
    running.tell(f"first malloc 0 {MIB}")
    running.wait_for(lambda summary: summary["peak_bytes"] == MIB)
    assert "did not answer in time" in the_warning(running.finish())
    assert len(server.requests) == 1


def test_a_request_that_a_slow_server_may_yet_store_is_not_repeated(pushing, serve):
    server = serve(HANG, 200)
    running = pushing(server, env={OTLP + "TIMEOUT": "500"})
    hung, *later = first_requests(server, 3)
    assert hung.body not in [request.body for request in later]
    assert "did not answer in time" in the_warning(running.finish())


def test_a_full_queue_drops_the_oldest(pushing, serve):
    def answer_when_full(_):
        warnings.append(running.process.stderr.readline())
        return 200

    warnings = []
    server = serve(answer_when_full, 200)
    running = pushing(server, env={OTLP + "TIMEOUT": "0"})
    first_requests(server, 33 * PROFILES)
    running.finish()
    assert "cannot push profiles" in warnings[0]
    (first_start, first_duration), (second_start, _) = (interval_of(server.requests[i]) for i in (0, PROFILES))
    assert second_start > first_start + first_duration
