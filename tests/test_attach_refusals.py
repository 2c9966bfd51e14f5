"""Each refusal of `heaptide attach` names the cause and the cure, and leaves the target and the folder as they were."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import support
from attaching import attach_briefly, attached, checked_calls, target_of
from support import HEAPTIDE, MIB, NOBODY, execute, need


@pytest.fixture
def program(heaptide, compiled):
    return compiled("attach_target.c")


@pytest.fixture
def refusal(heaptide, tmp_path):
    """The one line with which attaching to a process fails."""
    folder = tmp_path / "captures"
    folder.mkdir()

    def refusal(pid, *options, command=(HEAPTIDE,), **popen):
        outcome = execute(*command, "attach", pid, *options, cwd=folder, **popen)
        assert (outcome.status, outcome.stdout) == (2, ""), outcome.stderr
        assert not list(folder.glob(f"*-{pid}.heaptide"))
        match = re.fullmatch(rf"heaptide: cannot attach to {pid}: (.*)\n", outcome.stderr)
        assert match, outcome.stderr
        return match[1]

    return refusal


@contextlib.contextmanager
def untouched(target):
    """The kernel counts a stop by ptrace as a switch."""

    def switches():
        return re.findall(r"ctxt_switches.*", target.proc("status").read_text())

    support.wait_until(lambda: support.process_state(target.pid) in "ST")
    before = support.wait_until(lambda: target.proc("syscall").read_text()[0].isdigit() and switches())
    yield
    assert switches() == before


@pytest.mark.parametrize(
    "words", [[], ["2147483647", "x"], ["python"], ["0"], ["12x"], [""], ["99999999999999999999"]], ids=str
)
def test_anything_but_process_ids(heaptide, words):
    outcome = execute(heaptide, "attach", *words)
    assert outcome.status == 2
    assert re.fullmatch(r"heaptide: .*ids? of (a|one or more) process.*\n", outcome.stderr)


def test_no_such_process(refusal):
    assert re.match("there is no such process; find its id", refusal(2**31 - 1))


def test_a_zombie(refusal):
    with support.started("true") as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert "it has ended, and is a zombie" in refusal(process.pid)


def test_a_threads_id(program, refusal):
    with target_of(program, "outlives_main") as target:
        (tid,) = {int(task.name) for task in target.proc("task").iterdir()} - {target.pid}
        assert refusal(tid) == f"that is the id of a thread; attach to its process, {target.pid}"


def test_a_stopped_process(program, refusal):
    with target_of(program, "reads") as target:
        os.kill(target.pid, signal.SIGSTOP)
        support.wait_until(lambda: support.process_state(target.pid) == "T")
        assert refusal(target.pid) == f"it is stopped; let it go on first, with kill -CONT {target.pid}"
        assert support.process_state(target.pid) == "T"


def test_no_permission(program, refusal):
    support.need_root()
    with target_of(program, "reads") as target, untouched(target), HEAPTIDE.open() as file:
        command = [need("setpriv"), f"--reuid={NOBODY}", f"/proc/self/fd/{file.fileno()}"]
        assert re.match("no permission: .*sudo", refusal(target.pid, command=command, pass_fds=[file.fileno()]))


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_static_program(compiled, refusal, flag):
    with target_of(compiled("attach_target.c", flag, "-fPIE"), "reads") as target, untouched(target):
        assert re.match("it is statically linked.*; link it dynamically", refusal(target.pid))


def test_a_musl_program(refusal, tmp_path):
    source = '#include <unistd.h>\nint main(void) { write(1, "ready\\n", 6); return pause(); }'
    support.output_of(need("musl-gcc"), "-xc", "-", "-o", tmp_path / "musl", input=source)
    with target_of(tmp_path / "musl") as target, untouched(target):
        assert re.match("it uses musl.*; use a build for glibc", refusal(target.pid))


@pytest.fixture
def altered_heaptide(heaptide, tmp_path):
    """Install a copy of heaptide whose agent's bytes have been changed by a function."""

    def altered_heaptide(change):
        for part in "bin", "lib":
            (tmp_path / part).mkdir()
        (tmp_path / "lib/libheaptide.so").write_bytes(change(support.AGENT.read_bytes()))
        return shutil.copy(HEAPTIDE, tmp_path / "bin")

    return altered_heaptide


def test_a_glibc_that_is_too_old_for_the_library(program, refusal, altered_heaptide):
    newer = altered_heaptide(lambda agent: agent.replace(b"\0GLIBC_2.17\0", b"\0GLIBC_2.99\0"))
    with target_of(program, "reads") as target, untouched(target):
        assert re.match("its glibc is older than 2.99.*; build heaptide", refusal(target.pid, command=[newer]))


def test_another_build_of_the_library(program, refusal, altered_heaptide, tmp_path):
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", support.output_of("readelf", "-n", support.AGENT))[1])
    other = altered_heaptide(lambda agent: agent.replace(build_id, build_id[::-1]))
    with target_of(program, "reads") as target:
        attach_briefly(target, tmp_path)
        with untouched(target):
            assert re.match("it has loaded another build.*; attach with", refusal(target.pid, command=[other]))


def test_a_process_that_is_traced(program, refusal):
    with target_of(need("strace"), "-o/dev/null", program, "reads") as target:
        target.descend()
        assert refusal(target.pid).startswith(f"it is already traced by process {target.process.pid} (strace); end")
        target.do("keep")


def test_a_process_that_heaptide_run_records(program, refusal, tmp_path):
    with target_of(HEAPTIDE, "run", "-o", tmp_path / "run.heaptide", program, "reads") as target:
        target.descend()
        with untouched(target):
            assert re.match("it is already recorded, by heaptide run.*; read that capture", refusal(target.pid))
        target.finish()


def test_a_process_that_another_attach_records(program, refusal, tmp_path):
    with target_of(program, "reads") as target, attached(target, tmp_path) as attachment:
        target.do("keep")
        with untouched(target):
            assert refusal(target.pid) == "it is already recorded by another heaptide attach; end that one first"
        assert attachment.end().owned("keep_a_mebibyte") == MIB


def test_a_capture_that_exists(program, refusal, tmp_path):
    (tmp_path / "precious").write_text("precious")
    with target_of(program, "reads") as target, untouched(target):
        assert "-f" in refusal(target.pid, "-o", tmp_path / "precious")
    assert (tmp_path / "precious").read_text() == "precious"


def test_strict_seccomp(program, refusal):
    with target_of(program, "is_strict") as target, untouched(target):
        assert re.match("it is in strict seccomp mode.*; start it with heaptide run", refusal(target.pid))


def test_a_seccomp_filter_that_would_kill(program, refusal):
    with target_of(program, "dies_of_memfd") as target:
        assert re.match("its seccomp filter forbids memfd_create|it has a seccomp filter", refusal(target.pid))
        assert not target.has_agent()
        target.do("keep")


def test_a_seccomp_filter_that_cannot_be_read(program, refusal):
    support.need_root()
    command = [need("setpriv"), "--bounding-set=-sys_admin", HEAPTIDE]
    with target_of(program, "dies_of_reboot") as target:
        assert re.match("it has a seccomp filter.*; run heaptide as root", refusal(target.pid, command=command))
        assert not target.has_agent()


def test_every_system_call_of_the_agents_is_checked_against_filters():
    sources = [
        source for folder in ("agent", "stack", "arch") for source in (support.ROOT / "src" / folder).rglob("*.[ch]")
    ]
    made = {name for source in sources for name in re.findall(r"ht_syscall6?\(SYS_(\w+)", source.read_text())}
    assert "memfd_create" in made
    assert made <= checked_calls()


def test_a_process_without_a_free_descriptor(program, refusal):
    with target_of(program, "reads") as target:
        subprocess.run([need("prlimit"), f"--pid={target.pid}", "--nofile=3"], check=True)
        assert re.match("it could not load heaptide's library .*Too many open files", refusal(target.pid))
        target.do("keep")


def test_a_process_without_memory_to_spare(program, refusal):
    with target_of(program, "reads") as target:
        subprocess.run([need("prlimit"), f"--pid={target.pid}", "--as=1"], check=True)
        assert refusal(target.pid) == "it cannot map any more memory; raise its limit"
        target.do("ping")


def test_a_process_that_is_never_at_a_safe_point(program, compiled, refusal):
    cases = [
        (program, "holds_loader_lock", "inside the loader"),
        (program, "in_handler", "inside a signal handler"),
        (program, "blocks_libcs_signals", "inside a signal handler"),
        (program, "writes_much", "a large write"),
        (compiled("attach_target.c", "-DOWN_MALLOC"), "in_malloc", "its own malloc"),
    ]

    def check(path, scenario, place):
        with target_of(path, scenario) as target:
            if scenario == "writes_much":
                target.wait_until_asleep()
            assert re.match(f"for 5 s no thread was where it is safe .*{place}.*; try again", refusal(target.pid))
            assert not target.has_agent()
            target.finish(with_signal=scenario == "in_malloc")

    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(check, *zip(*cases, strict=True)))
