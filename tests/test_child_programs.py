"""Which programs get the agent, what they see of that, and what is said of those that do not."""

import fcntl
import os
import re
import shutil
import sys
import termios
from pathlib import Path

import pytest

import support
from support import AGENT, MIB, NOBODY, ROOT, Capture, about, execute, lacking, need, need_namespaces, output_of

EXECS = ["execve", "execveat", "fexecve", "execle", "execv", "execl", "execvpe", "execvp", "execlp"]
SPAWNS = ["posix_spawn", "posix_spawnp", "posix_spawn_after_chdir", "posix_spawn_after_fchdir"]
SHELLS = ["system", "popen"]
CHILD_STATUS = 3
PACKAGE = {"PYTHONPATH": ROOT / "python"}


@pytest.fixture
def starter(compiled):
    return compiled("starter.c")


@pytest.fixture
def child(compiled):
    return compiled("shows_environment.c")


@pytest.fixture
def musl_child(compiled):
    return compiled("shows_environment.c", compiler="musl-gcc")


@pytest.fixture
def child_of_32_bits(compiled):
    if not Path("/lib/ld-linux.so.2").exists():
        lacking("libc6-i386")
    return compiled("exits_32_bit.c", "-m32", "-nostdlib", "-pie", "-Wl,--as-needed,--unresolved-symbols=ignore-all")


def searched_for(program):
    return f"PATH=/nowhere:{program.parent}:/usr/bin:/bin"


@pytest.mark.parametrize("function", EXECS + SPAWNS + SHELLS)
def test_a_child_is_recorded_and_sees_only_the_environment_that_it_was_given(record, starter, child, function):
    command = [starter, function, child, "ONE=it's $HOME", searched_for(child)]
    run = record(*command, status=CHILD_STATUS)
    assert run.stdout == execute(*command, cwd=run.path.parent).stdout
    assert "ONE=it's $HOME\n" in run.stdout
    assert run.endings() == 2 * [(CHILD_STATUS, None)]
    assert run.owned("child_hold") == 8 * MIB


@pytest.mark.parametrize("function", ["execve", "system"])
@pytest.mark.parametrize("preload", ["", "libm.so.6", f"libm.so.6 {AGENT}"], ids=["empty", "another", "the agent too"])
def test_a_child_keeps_the_preloads_that_it_was_given(record, starter, child, function, preload):
    run = record(starter, function, child, f"LD_PRELOAD={preload}", status=CHILD_STATUS)
    assert [line for line in run.stdout.splitlines() if not line.startswith("PWD=")] == [f"LD_PRELOAD={preload}"]
    assert run.owned("child_hold") == 8 * MIB


def test_a_given_preload_is_loaded_beside_the_agent(record):
    assert "/libm.so.6" in record("env", "-i", "LD_PRELOAD=libm.so.6", "cat", "/proc/self/maps").stdout


def test_the_kernels_copy_of_the_environment_has_only_what_was_given(record):
    assert record("env", "-i", "A=1", "cat", "/proc/self/environ").stdout == "A=1\0"
    assert record("env", "-i", "cat", "/proc/self/environ").stdout == ""


def test_descendants_of_a_cleared_environment_are_recorded_through_scripts(record, child, tmp_path):
    script = tmp_path / "job"
    script.write_text(f"#!/usr/bin/env bash\nenv -i {child}\nenv -u LD_PRELOAD -u PWD -u SHLVL -u _ {child}\n")
    script.chmod(0o700)
    run = record("env", "-i", script, status=CHILD_STATUS)
    assert run.stdout == ""
    assert run.owned("child_hold", view="allocated") == 16 * MIB


def test_subprocess_with_an_empty_environment(record, child, python):
    code = "import subprocess, sys; print(subprocess.run(sys.argv[1], env={}).returncode)"
    run = record(child, code=code, python=python)
    assert run.stdout == f"{CHILD_STATUS}\n"
    assert run.owned("child_hold") == 8 * MIB


def test_a_huge_environment_is_passed_on_from_a_small_stack_and_leaves_nothing_mapped(record, child):
    code = """
        import subprocess, sys, threading

        def start_children():
            sizes = []
            for _ in range(6):
                output = subprocess.run(sys.argv[1], env=given, capture_output=True).stdout
                assert output.count(b"\\n") == len(given)
                sizes.append(open("/proc/self/maps").read().count("\\n"))
            print(sizes[-1] - sizes[-3] < 2)

        given = {f"V{number}": "" for number in range(20000)}
        threading.stack_size(128 << 10)
        threading.Thread(target=start_children).start()
    """
    run = record(child, code=code)
    assert run.stdout == "True\n"
    assert run.owned("child_hold", view="allocated") == 6 * 8 * MIB


def test_an_environment_that_has_no_room_for_more_still_starts_its_program(record):
    code = """
        import os, resource

        def starts(size):
            try:
                return os.waitpid(os.posix_spawn("/bin/true", ["true"], {"A": "a" * 99999, "B": "b" * size}), 0)[1] == 0
            except OSError:
                return False

        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))
        low, high = 0, 99999
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if starts(middle) else (low, middle)
        print(low)
    """
    run = record(code=code)
    assert run.stdout == output_of(sys.executable, run.path.with_name("app.py"))


def test_a_failed_start_keeps_its_error(record, tmp_path):
    (tmp_path / "text").write_text("exit 0\n")
    (tmp_path / "text").chmod(0o700)
    os.mkfifo(tmp_path / "pipe", 0o700)
    code = """
        import errno, os
        for path in "missing", "pipe", "text", ".":
            for start in os.execve, os.posix_spawn:
                try:
                    start(path, [path], {})
                except OSError as error:
                    print(errno.errorcode[error.errno])
    """
    assert record(code=code).stdout.split() == 2 * ["ENOENT"] + 2 * ["EACCES"] + 2 * ["ENOEXEC"] + 2 * ["EACCES"]


def test_a_static_child_sees_only_the_environment_that_it_was_given(record, compiled):
    assert record("env", "-i", "A=1", compiled("shows_environment.c", "-static"), status=CHILD_STATUS).stdout == "A=1\n"


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_a_static_wrapper_passes_the_recording_on(record, compiled, child, linking):
    run = record("env", compiled("starter.c", linking), "execve", child, status=CHILD_STATUS)
    assert run.owned("child_hold") == 8 * MIB


def test_no_children_follows_an_exec_that_clears_the_environment_and_no_child(record, starter, child):
    run = record("env", "-i", child, no_children=True, status=CHILD_STATUS)
    assert (run.stdout, run.owned("child_hold")) == ("", 8 * MIB)
    run = record(starter, "execve", child, "A=1", no_children=True, status=CHILD_STATUS)
    assert (run.stdout, run.endings()) == ("A=1\n", [(CHILD_STATUS, None)])


def test_a_recording_from_python_is_passed_on_until_it_stops(child, musl_child, tmp_path):
    code = """if True:
        import heaptide, subprocess, sys
        with heaptide.record("out.heaptide"):
            assert subprocess.run(sys.argv[1], env={}).returncode == 3
            assert subprocess.run(sys.argv[2], stdout=subprocess.DEVNULL).returncode == 3
        assert b"libheaptide" not in subprocess.check_output(["/bin/cat", "/proc/self/maps"], env={})
    """
    assert execute(sys.executable, "-c", code, child, musl_child, cwd=tmp_path, env=PACKAGE) == ("", "", 0)
    assert Capture(tmp_path / "out.heaptide").owned("child_hold") == 8 * MIB


def test_a_child_of_vfork_that_may_only_exec_is_not_killed_for_our_sake(record, starter, compiled):
    program = compiled("shows_environment.c", "-static")
    record(starter, "exec_without_opening_files", program, status=CHILD_STATUS)


@pytest.mark.parametrize("function", EXECS + SPAWNS + SHELLS)
def test_a_musl_child_runs_without_the_agent(record, starter, musl_child, function):
    env = {"PATH": searched_for(musl_child).partition("=")[2]}
    run = record(starter, function, musl_child, env=env, quiet=True, status=CHILD_STATUS)
    assert not re.search("libheaptide|HEAPTIDE_RECORDER|LD_PRELOAD", run.stdout + run.stderr)


@pytest.mark.parametrize("way", ["first", "child", "no children", "by its loader", "as an interpreter"])
def test_a_program_that_cannot_load_the_agent_is_unharmed(record, musl_child, child_of_32_bits, tmp_path, way):
    for program, loader in (musl_child, "/lib/ld-musl-x86_64.so.1"), (child_of_32_bits, "/lib/ld-linux.so.2"):
        script = tmp_path / "script"
        script.write_text(f"#! {program} -x\n")
        script.chmod(0o700)
        command = {"first": [program], "by its loader": ["env", loader, program], "as an interpreter": [script]}
        command = command.get(way, ["sh", "-c", f"{program}; exit"])
        run = record(*command, no_children=way == "no children", status=CHILD_STATUS)
        assert "libheaptide" not in run.stdout + run.stderr


def test_a_musl_child_keeps_the_users_own_preloads(record, musl_child):
    script = f'LD_PRELOAD="libm.so $LD_PRELOAD:libc.so" {musl_child}'
    assert "LD_PRELOAD=libm.so libc.so\n" in record("sh", "-c", script, status=CHILD_STATUS).stdout


@pytest.mark.parametrize(
    "lister", [["ldd"], ["env", "LD_TRACE_LOADED_OBJECTS=1"], ["/lib64/ld-linux-x86-64.so.2", "--list"]]
)
@pytest.mark.parametrize("wrapper", [[], ["env", "-i"]], ids=["inherited", "cleared"])
def test_the_agent_is_not_listed_among_a_programs_libraries(record, child, lister, wrapper):
    def libraries(text):
        return [line.split()[0] for line in text.splitlines()]

    assert libraries(record(*wrapper, *lister, child).stdout) == libraries(output_of(*lister, child))


class TestNotRecorded:
    @pytest.fixture
    def warning_of(self, launch):
        def warning_of(*command):
            """For a command that ends in one program which is not recorded, and which reads its input to the end."""
            running = launch("sh", "-c", '"$@"; true', "sh", *command)
            running.tell("")
            support.wait_until(lambda: not any(fcntl.ioctl(running.process.stdin, termios.FIONREAD, bytes(4))))
            running.wait_for_ticks(5)
            run = running.finish()
            assert "ld.so" not in run.stderr
            (warning,) = run.summary()["warnings"]
            return warning

        return warning_of

    def test_musl(self, warning_of, musl_child):
        assert warning_of(musl_child).endswith("is musl or another that is not glibc; use a build for glibc")

    def test_32_bits(self, warning_of, child_of_32_bits):
        assert "it is a 32-bit program" in warning_of(child_of_32_bits)

    def test_static(self, warning_of, record, compiled):
        program, cause = compiled("shows_environment.c", "-static"), "statically linked; link it dynamically"
        assert cause in warning_of(program)
        assert cause in record(program, status=CHILD_STATUS).summary()["warnings"][0]

    def test_set_id(self, warning_of, tmp_path):
        support.need_root()
        program = shutil.copy(need("cat"), tmp_path)
        os.chown(program, -1, NOBODY)
        os.chmod(program, 0o2750)
        assert "it is set-id" in warning_of(program)

    def test_another_network_namespace(self, warning_of, child):
        assert "another network namespace" in warning_of(*need_namespaces("--net"), child)

    def test_a_view_of_the_files_that_lacks_the_agent(self, warning_of, child):
        hide = 'mount -t tmpfs none "$(dirname "$LD_PRELOAD")" && exec "$0"'
        assert "cannot read libheaptide.so" in warning_of(*need_namespaces("--mount"), "sh", "-c", hide, child)

    def test_a_raw_system_call(self, warning_of, starter, child):
        assert "raw system call without" in warning_of(starter, "exec_by_system_call", child, "A=1")

    def test_too_low_a_limit(self, warning_of, child):
        assert "raise its limits" in warning_of(*support.limited(fsize=MIB), child)

    def test_a_child_that_the_user_keeps_out(self, warning_of, child):
        assert "another HEAPTIDE_RECORDER" in warning_of("env", "-i", "HEAPTIDE_RECORDER=", child)

    def test_a_fork_in_a_sandbox(self, warning_of):
        code = "import ctypes, os; ctypes.CDLL(None).prctl(38, 1, 0, 0, 0); os.wait() if os.fork() else open(0).read()"
        assert "forked in a seccomp sandbox" in warning_of(sys.executable, "-c", code)

    def test_a_recording_from_python_gives_the_cause_too(self, tmp_path):
        code = """if True:
            import heaptide, subprocess, sys
            with heaptide.record("out.heaptide"):
                with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                    child.stdin.write(b"ready\\n")
                    child.stdin.flush()
                    child.stdout.readline()
                    for _ in range(4):
                        heaptide.flush()
        """
        output_of(sys.executable, "-c", code, *need_namespaces("--net"), "cat", cwd=tmp_path, env=PACKAGE)
        (warning,) = Capture(tmp_path / "out.heaptide").summary()["warnings"]
        assert "another network namespace" in warning

    def test_nothing_is_said_of_a_sanitizers_helper_task(self, record, compiled):
        run = record(compiled("leak_checked.c", "-fsanitize=address"), interval="1ms")
        assert run.owned("main") == about(16 * MIB, 2 * MIB)
        assert run.summary()["warnings"] == []
