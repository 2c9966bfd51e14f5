"""What `heaptide attach` records, how it ends, and where it reaches."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import sys

import pytest

import support
from attaching import attach_briefly, attached, record_order, repeating, target_of
from back_ends import Mock
from support import HEAPTIDE, KIB, MIB, NOBODY, PROGRAMS, about, execute, measured, need

APP = PROGRAMS / "attach_app.py"


@pytest.fixture
def program(heaptide, compiled):
    return compiled("attach_target.c")


def test_only_what_comes_after_the_attach_has_stacks_and_the_rest_is_one_figure(program, tmp_path):
    with target_of(program, "reads", 64 * MIB) as target:
        target.do("keep")
        run = record_order(target, tmp_path, "keep")
        target.do("keep")
        target.finish()
    summary = run.summary()
    assert run.owned("reads", "keep_a_mebibyte") == summary["peak_bytes"] == summary["end_bytes"] == MIB
    assert summary["earlier_bytes"] == about(65 * MIB, MIB)
    assert summary["complete"]
    assert summary["warnings"] == []
    assert "attach_target reads" in run.stderr
    assert "before attaching" in run.stderr
    assert f"saved {run.path}" in run.stderr


def test_each_attach_starts_from_nothing_with_options_of_its_own(program, tmp_path):
    with target_of(program, "reads") as target:
        for options in {"exact": True}, {"events": True}, {"level": "count"}, {"exact": True}:
            assert record_order(target, tmp_path, "small", **options).summary()["end_bytes"] == 100_000
            assert record_order(target, tmp_path, "keep").summary()["end_bytes"] == MIB
        target.finish()


def test_small_python_objects_get_their_lines_and_threads(heaptide, python, tmp_path):
    size = 50_000 * sys.getsizeof(bytes(200))
    with target_of(python, APP) as target:
        for level in "sample", "exact":
            with attached(target, tmp_path, level=level) as attachment:
                target.do("free_earlier")
                target.do("keep_small_objects")
                run = attachment.end()
            owned = run.owned("work", "keep_small_objects", view="end", thread="worker")
            assert owned == measured(size, level, slack=1500 * KIB)
            assert ("keep_small_objects", 14) in [(f.function, f.line) for f in run.heaviest(view="end").frames]
        target.finish()


@pytest.mark.parametrize("view", ["cpu", "wall"])
def test_time_is_sampled_in_threads_that_were_running_already(heaptide, tmp_path, view):
    with target_of(sys.executable, APP) as target:
        for _ in range(2):
            run = record_order(target, tmp_path, "spin", **{view: True})
            assert run.owned("work", "spin", view=view) > 0.2e9
        assert target.proc("timers").read_text() == ""
        target.finish()


def test_profiles_are_pushed(program, tmp_path):
    with Mock(lambda *_: 200) as server, target_of(program, "reads") as target:
        run = record_order(target, tmp_path, "keep", push=server.url)
    assert run.summary()["warnings"] == []
    assert b"keep_a_mebibyte" in server.requests[-1].body


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_and_not_the_target(program, tmp_path, number):
    with target_of(program, "reads") as target, attached(target, tmp_path) as attachment:
        assert attachment.end(number).summary()["complete"]
        target.do("keep")


def test_the_duration_ends_it_and_the_capture_is_named_after_the_target(program, tmp_path):
    with target_of(program, "reads") as target:
        assert execute(HEAPTIDE, "attach", target.pid, "--duration", "50ms", "-q", cwd=tmp_path) == ("", "", 0)
        assert support.Capture(tmp_path / f"attach_target-{target.pid}.heaptide").summary()["duration_s"] >= 0.05
        target.finish()


def test_the_targets_exit_ends_it(program, tmp_path):
    with target_of(program, "reads") as target, attached(target, tmp_path) as attachment:
        target.do("keep")
        target.tell("quit")
        run = attachment.finish()
    assert run.endings() == [(7, None)]
    assert run.owned("keep_a_mebibyte", view="end") == MIB


def test_the_figures_outlive_a_target_that_is_killed(program, tmp_path):
    with target_of(program, "reads") as target, attached(target, tmp_path) as attachment:
        target.do("keep")
        target.process.kill()
        run = attachment.finish()
    assert run.owned("keep_a_mebibyte", view="end") == MIB
    assert run.summary()["warnings"] == []


def test_another_program_ends_it(program, tmp_path):
    with target_of(program, "reads") as target, attached(target, tmp_path) as attachment:
        target.do("keep")
        target.tell("exec")
        run = attachment.finish()
        target.do("cat is unharmed")
    assert run.owned("keep_a_mebibyte") == MIB
    assert "started another program" in run.stderr


def test_a_fork_is_followed_and_can_be_attached_to_afterwards(program, tmp_path):
    with target_of(program, "reads") as target:
        with attached(target, tmp_path) as attachment:
            target.pid = int(target.ask("fork"))
            target.do("keep")
            assert attachment.end().owned("fork_and_obey", "keep_a_mebibyte", pid=target.pid) == MIB
        assert record_order(target, tmp_path, "small", exact=True).summary()["end_bytes"] == 100_000
        target.finish()


def test_wait_goes_on_for_a_fork_that_outlives_the_target(program, tmp_path):
    with target_of(program, "reads") as target, attached(target, tmp_path, wait=True) as attachment:
        target.ask("fork")
        target.process.kill()
        attachment.wait_for_ticks(3)
        target.do("keep")
        target.tell("quit")
        assert attachment.finish().owned("fork_and_obey", "keep_a_mebibyte") == MIB


def test_a_program_with_its_own_malloc_is_entered_where_it_waits(heaptide, compiled, tmp_path):
    with target_of(compiled("attach_target.c", "-DOWN_MALLOC"), "reads") as target:
        assert "has malloc built in" in attach_briefly(target, tmp_path).summary()["warnings"][0]
        target.finish()


def test_a_process_whose_first_thread_has_ended(program, tmp_path):
    with target_of(program, "outlives_main") as target:
        support.wait_until(lambda: support.process_state(target.pid) == "Z")
        assert record_order(target, tmp_path, "keep").owned("keep_a_mebibyte") == MIB
        target.finish()


@pytest.mark.parametrize("allocator", support.ALLOCATORS)
def test_a_process_that_is_busy_in_another_allocator(program, tmp_path, allocator):
    with target_of(program, "in_malloc", env={"LD_PRELOAD": support.need_allocator(allocator)}) as target:
        for _ in range(3):
            with attached(target, tmp_path) as attachment:
                attachment.wait_for(lambda summary: summary["allocated_bytes"] > MIB)
                assert attachment.end().owned("churn_and_check", view="allocated") > MIB
        target.finish(with_signal=True)


def test_a_program_that_uses_the_library_itself_before_and_after(heaptide, tmp_path):
    code = """if True:
        import sys, heaptide
        heaptide.start(); heaptide.stop()
        print("ready", flush=True)
        for line in sys.stdin:
            with heaptide.measure() as measured:
                kept = bytearray(1 << 20)
            print(line.strip() if measured.peak_bytes >= 1 << 20 else "missed", flush=True)
        heaptide.start()
    """
    env = {"PYTHONPATH": support.ROOT / "python"}
    with target_of(sys.executable, "-c", code, env=env) as target:
        assert record_order(target, tmp_path, "measure").summary()["peak_bytes"] >= MIB
        with attached(target, tmp_path) as attachment:
            attachment.process.kill()
            attachment.process.wait()
        target.do("measure")
        target.finish()


def test_a_variable_that_was_meant_for_heaptide_starts_no_second_recording(program, tmp_path):
    with target_of(program, "reads", env={"HEAPTIDE_OUTPUT": tmp_path / "unwanted.heaptide"}) as target:
        assert record_order(target, tmp_path, "keep").owned("keep_a_mebibyte") == MIB
    assert not (tmp_path / "unwanted.heaptide").exists()


def test_a_c_library_that_has_been_upgraded_since(program, tmp_path):
    libc = shutil.copy(support.output_of("gcc", "-print-file-name=libc.so.6").strip(), tmp_path)
    with target_of(program, "reads", env={"LD_LIBRARY_PATH": tmp_path}) as target:
        os.unlink(libc)
        assert record_order(target, tmp_path, "keep").owned("keep_a_mebibyte") == MIB
        target.finish()


def test_a_program_that_has_been_replaced_since_keeps_its_names(program, tmp_path):
    copy = shutil.copy(program, tmp_path)
    with target_of(copy, "reads") as target:
        os.replace(shutil.copy(need("true"), tmp_path), copy)
        assert record_order(target, tmp_path, "keep").owned("reads", "keep_a_mebibyte") == MIB


def test_root_finds_the_names_of_a_library_that_has_been_replaced_since(heaptide, compiled, tmp_path):
    support.need_root()
    library = shutil.copy(compiled("attach_target.c", "-shared", "-fPIC", name="libtarget.so"), tmp_path)
    support.output_of("gcc", library, "-o", tmp_path / "host")
    with target_of(tmp_path / "host", "reads") as target:
        os.replace(shutil.copy(need("true"), tmp_path), library)
        assert record_order(target, tmp_path, "keep").owned("reads", "keep_a_mebibyte") == MIB


@contextlib.contextmanager
def contained(folder, files, *command, proc="mount -t proc proc /proc"):
    """A target in namespaces of its own, where heaptide's build is hidden and only it has *files* in *folder*."""
    folder.mkdir()
    script = f"""
        set -e; inner=$1; build=$2; shift 2
        mount -t tmpfs none "$inner"; while [ "$1" != -- ]; do cp "$1" "$inner"; shift; done; shift
        mount -t tmpfs none "$build"; {proc}; cd "$inner"; exec "$@"
    """
    namespaces = support.need_namespaces("--mount", "--pid", "--net", "--fork")
    arguments = [folder, support.AGENT.parent, *files, "--", *command]
    with target_of(*namespaces, "sh", "-c", script, "sh", *arguments) as target:
        target.descend()
        yield target


@pytest.mark.parametrize("proc", ["mount -t proc proc /proc", "mount -t tmpfs none /proc"], ids=["proc", "no-proc"])
def test_a_native_program_in_a_container_has_names_and_source_lines(heaptide, compiled, tmp_path, proc):
    inner = tmp_path / "inner"
    program = compiled("attach_target.c", f"-fdebug-prefix-map={PROGRAMS}={inner}")
    files = [program, PROGRAMS / "attach_target.c", PROGRAMS / "program.h"]
    with contained(inner, files, inner / "attach_target", "reads", proc=proc) as target:
        for _ in range(2):
            run = record_order(target, tmp_path, "keep")
            assert run.owned("reads", "keep_a_mebibyte") == MIB
            assert "keep(memset(malloc(size)" in run.stderr
        assert len(list(target.proc("fd").iterdir())) == 3
        assert not list(target.proc("root/tmp").glob("libheaptide-*"))
        target.finish()


def test_python_in_a_container_has_source_lines_and_time(heaptide, tmp_path):
    with contained(tmp_path / "inner", [APP], sys.executable, APP.name) as target:
        run = record_order(target, tmp_path, "keep_small_objects")
        assert "kept.append([bytes(200)" in run.stderr
        assert [process["pid"] for process in run.summary()["processes"]] == [target.pid]
        run = record_order(target, tmp_path, "spin", wall=True)
        assert run.owned("work", "spin", view="cpu") > 0.2e9
        assert run.owned("<module>", view="wall") > 0.2e9
        target.finish()


def test_root_attaches_to_another_users_process_that_cannot_read_the_library(program, tmp_path):
    support.need_root()
    tmp_path.chmod(0o700)
    for part in "bin", "lib":
        shutil.copytree(support.BUILD / part, tmp_path / part, ignore=shutil.ignore_patterns("test_*", "*-reader.so"))
    become_nobody = [need("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    with (
        program.open() as file,
        target_of(*become_nobody, f"/proc/self/fd/{file.fileno()}", "reads", pass_fds=[file.fileno()]) as target,
    ):
        run = record_order(target, tmp_path, "keep", heaptide=tmp_path / "bin/heaptide")
        assert "memfd:libheaptide.so" in target.proc("maps").read_text()
        target.finish()
    assert run.owned("reads", "keep_a_mebibyte") == MIB


def cycle(target, folder):
    """Attach 200 times, and check that the second hundred leaves no more behind than the first."""

    def footprint():
        lines = target.proc("maps").read_text().splitlines()
        status = target.proc("status").read_text()
        return len(lines), sum(support.status_sizes(status, "Rss(?:Anon|Shmem)"))

    footprints = []
    for _ in range(2):
        for number in range(100):
            attach_briefly(target, folder, level=["sample", "exact", "count"][number % 3], cpu=number % 2 == 0)
        footprints.append(footprint())
    (mappings, size), (later_mappings, later_size) = footprints
    assert later_mappings < mappings + 50
    assert later_size < size + 8 * MIB


def test_200_cycles_fail_no_request_to_a_threaded_python_server(heaptide, tmp_path):
    expected = [{"root": n, "square": n * n} for n in range(100)]
    with target_of(sys.executable, PROGRAMS / "attach_server.py") as target:

        def request():
            port = int(target.greeting.split()[1])
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, support.PATIENCE_S)) as connection:
                connection.request("GET", "/100")
                return json.load(connection.getresponse()) == expected

        with repeating(request, threads=3):
            cycle(target, tmp_path)
        target.finish()


def test_200_cycles_fail_no_request_to_a_threaded_c_program(program, tmp_path):
    with target_of(program, "busy") as target:
        with repeating(lambda: target.ask("ping") == "ping", threads=1):
            cycle(target, tmp_path)
        assert len(list(target.proc("fd").iterdir())) == 3
        target.finish()
