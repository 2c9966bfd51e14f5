"""Signals and terminals pass through `run` as if it were not there."""

import contextlib
import fcntl
import os
import select
import shlex
import signal
import struct
import termios
import time
from pathlib import Path

import pytest

import support
from support import MIB, need, need_namespaces, process_state, wait_until

# Pending signals arrive in the order of their numbers, so nothing that was sent before this one comes after it.
FENCE = signal.SIGRTMAX


@pytest.fixture
def signal_log(compiled):
    return compiled("signal_log.c")


@pytest.fixture
def logging(launch, signal_log):
    running = launch(signal_log)
    assert running.hear() == "ready"
    return running


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "WINCH", "RTMIN"])
def test_a_signal_sent_to_heaptide_reaches_the_program_once(logging, name):
    for number in (signal.Signals[f"SIG{name}"], FENCE):
        logging.process.send_signal(number)
        assert int(logging.hear()) == number
    assert logging.finish().stdout == ""


def test_a_signal_sent_to_the_process_group_reaches_the_program_once(logging):
    # Two of a real-time signal never merge into one.
    os.killpg(logging.process.pid, signal.SIGRTMIN)
    assert int(logging.hear()) == signal.SIGRTMIN
    logging.process.send_signal(FENCE)
    assert int(logging.hear()) == FENCE


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("prefix", [[], ["setsid"]], ids=["in the group", "in a session of its own"])
def test_a_signal_sent_to_each_process_in_turn_reaches_the_program_once(launch, signal_log, prefix, number):
    running = launch(*prefix, signal_log)
    assert running.hear() == "ready"
    pid = running.process.pid
    program, witness = children_of(pid)
    wait_until(lambda: (os.getpgid(witness) == pid) == (os.getpgid(program) == pid))

    def hear_through_fence():
        running.process.send_signal(FENCE)
        return [*iter(lambda: int(running.hear()), FENCE), FENCE]

    def signal_heaptide_and_then_the_witness():
        """As systemd does. Returns what the program heard, or None if this process was too slow a sender."""
        started_s = time.monotonic()
        os.kill(pid, number)
        time.sleep(0.01)
        os.kill(witness, number)
        was_prompt = time.monotonic() - started_s < 0.09
        heard = hear_through_fence()
        if heard == [FENCE] or was_prompt:
            return heard
        os.kill(pid, number)  # This uses up the witness's copy.
        hear_through_fence()

    assert wait_until(signal_heaptide_and_then_the_witness) == [FENCE]
    os.killpg(pid, number)
    assert int(running.hear()) == number
    os.kill(program, number)
    assert int(running.hear()) == number
    assert running.finish().stdout == ""


@pytest.mark.parametrize("order", [1, -1], ids=["heaptide first", "program first"])
@pytest.mark.parametrize("prefix", [[], ["env"]], ids=["directly", "after an exec"])
def test_sigterm_to_just_heaptide_and_the_program_reaches_it_once(launch, signal_log, prefix, order):
    running = launch(*prefix, signal_log)
    assert running.hear() == "ready"
    running.wait_for_ticks(1)
    program, _ = children_of(running.process.pid)

    def terminate(*pids):
        for pid in pids:
            os.kill(pid, signal.SIGTERM)
        running.process.send_signal(FENCE)
        return [*iter(lambda: int(running.hear()), FENCE)]

    # On a busy machine the two may come too far apart, and then they are two signals.
    wait_until(lambda: terminate(*[running.process.pid, program][::order]) == [signal.SIGTERM])
    assert terminate(running.process.pid) == [signal.SIGTERM]


def test_the_program_is_told_of_its_own_handler_of_sigterm(record, compiled):
    assert record(compiled("own_handler.c")).stdout == "2 handled\n"


def test_a_handler_of_sigterm_may_chain_to_one_that_takes_only_the_number(record, compiled):
    assert record(compiled("chained_handler.c")).stdout == "1\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_that_ends_the_program_ends_heaptide_after_it_has_saved(launch, compiled, number):
    running = launch(compiled("puppet.c"))
    running.tell(f"first malloc 0 {MIB}", "first tell_pid")
    running.hear()
    running.process.send_signal(number)
    assert running.process.wait() == -number
    assert running.endings() == [(None, number)]
    assert running.owned("first") == MIB


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.unread = ""
        modes = termios.tcgetattr(self.slave)
        modes[3] = modes[3] & ~termios.ECHO | termios.NOFLSH
        termios.tcsetattr(self.slave, termios.TCSANOW, modes)
        self.popen = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        self.popen["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read_line(self):
        while "\n" not in self.unread:
            assert select.select([self.master], [], [], support.PATIENCE_S / 4)[0], "the terminal stayed silent"
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        line, self.unread = self.unread.split("\n", 1)
        return line.strip()

    def skip_to(self, start):
        while not (line := self.read_line()).startswith(start):
            pass
        return line

    def hang_up(self):
        os.close(self.master)
        self.master = None

    def close(self):
        os.close(self.slave)
        if self.master is not None:
            self.hang_up()


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as terminal:
        yield terminal


@pytest.mark.parametrize(("key", "number"), [("\x03", signal.SIGINT), ("\x1c", signal.SIGQUIT)], ids=["^C", "^\\"])
def test_a_key_signals_the_program_exactly_once(launch, signal_log, terminal, key, number):
    running = launch(signal_log, popen=terminal.popen)
    assert terminal.read_line() == "ready"
    for _ in range(30):
        terminal.type(key)
        assert int(terminal.read_line()) == number
        running.process.send_signal(FENCE)
        assert int(terminal.read_line()) == FENCE
    terminal.type("\x04")
    running.finish()


def test_a_hangup_reaches_the_program(launch, terminal):
    running = launch("sh", "-c", "echo ready; exec sleep 1000", popen=terminal.popen)
    assert terminal.read_line() == "ready"
    terminal.hang_up()
    assert running.finish(-signal.SIGHUP).endings() == [(None, signal.SIGHUP)]


def test_the_program_has_the_terminal_and_its_size(launch, terminal):
    code = """
        import os, signal

        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print(all(map(os.isatty, range(3))), os.tcgetpgrp(0) == os.getpgrp())
        signal.sigwait([signal.SIGWINCH])
        print(*os.get_terminal_size())
    """
    running = launch(code=code, popen=terminal.popen)
    assert terminal.read_line() == "True True"
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 40, 132, 0, 0))
    assert terminal.read_line() == "132 40"
    running.finish()


@pytest.mark.parametrize("cause", ["^Z", "its own SIGSTOP"])
def test_a_shell_sees_the_job_stop_and_can_resume_it(run_command, compiled, terminal, cause):
    path, words = run_command(compiled("puppet.c"))
    script = f"set -m; {shlex.join(map(str, words))}; echo stopped $?; read; fg; echo ended $?"
    with support.started(need("bash"), "-c", script, **terminal.popen):
        terminal.type("first tell_pid\n")
        pid = int(terminal.read_line())
        number = signal.SIGTSTP if cause == "^Z" else signal.SIGSTOP
        terminal.type("\x1a" if cause == "^Z" else f"first raise {number:d}\n")
        assert terminal.skip_to("stopped") == f"stopped {128 + number}"
        wait_until(lambda: process_state(pid) == "T")
        terminal.type("\n")
        wait_until(lambda: process_state(pid) != "T")
        terminal.type(f"first malloc 0 {MIB}\nfirst exit 4\n")
        assert terminal.skip_to("ended") == "ended 4"
    assert support.Capture(path).owned("first") == MIB


class TestAsPid1:
    @pytest.fixture
    def container(self):
        return need_namespaces("--pid", "--fork", "--mount-proc", "--kill-child")

    def test_the_tree_and_the_status_are_right(self, record, compiled, container):
        run = record("sh", "-c", f"{compiled('children.c')} by_fork; exit $((PPID + 40))", under=container, status=41)
        assert run.endings() == [(41, None), (0, None), (3, None)]

    def test_sigterm_ends_the_program_and_gives_the_status_that_a_shell_would(self, launch, container):
        running = launch("sh", "-c", "echo ready; read line", under=container)
        assert running.hear() == "ready"
        pid = running.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
        assert running.process.wait() == 128 + signal.SIGTERM
        assert running.endings() == [(None, signal.SIGTERM)]

    def test_orphans_are_reaped(self, record, container):
        script = "orphan=$(sh -c 'exit 9' & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done"
        assert (9, None) in record("sh", "-c", script, under=container).endings()
