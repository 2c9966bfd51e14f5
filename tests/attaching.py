"""Starts processes for `heaptide attach`, and attaches to them."""

import contextlib
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import support
from support import HEAPTIDE, PATIENCE_S


class Target:
    """A process that has said that it is ready. `pid` is that of the one to attach to, which may be a descendant."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.greeting = self.hear()
        assert self.greeting.startswith("ready"), process.stderr.read()

    def hear(self):
        return self.process.stdout.readline().rstrip("\n")

    def tell(self, line):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def ask(self, line):
        self.tell(line)
        return self.hear()

    def do(self, order):
        assert self.ask(order) == order

    def proc(self, name):
        return Path(f"/proc/{self.pid}/{name}")

    def descend(self):
        """Take the last of a line of only children as the process to attach to."""
        while children := self.proc(f"task/{self.pid}/children").read_text().split():
            self.pid = int(children[0])

    def wait_until_asleep(self):
        support.wait_until(lambda: support.process_state(self.pid) == "S")

    def has_agent(self):
        return "libheaptide" in self.proc("maps").read_text()

    def finish(self, with_signal=False):
        """End its input, check that it ends well, and return the rest of its output."""
        if with_signal:
            os.kill(self.pid, signal.SIGUSR1)
        self.process.stdin.close()
        stdout = self.process.stdout.read()
        assert self.process.wait(PATIENCE_S) == 0, self.process.stderr.read()
        return stdout


@contextlib.contextmanager
def target_of(*command, **options):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.geteuid() == 0 else 0):
        support.lacking("leave to use ptrace")
    with support.started(*command, stdin=subprocess.PIPE, **options) as process:
        yield Target(process)


def checked_calls():
    """The system calls that `attach` looks for in a seccomp filter."""
    sources = [
        support.ROOT / "src" / name
        for name in ("recorder/attach/seccomp.c", f"arch/{os.uname().machine}/remote_call.h")
    ]
    return {name for source in sources for name in re.findall(r"CALL\((\w+), [A-Z]", source.read_text())}


class Attachment(support.Running):
    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.finish()


@contextlib.contextmanager
def attached(target, folder, under=(), heaptide=HEAPTIDE, **options):
    """An `Attachment` that has begun to record. Other keywords are options of the command."""
    path = folder / "attached.heaptide"
    with support.started(*under, heaptide, "attach", target.pid, "-fo", path, *support.as_options(options)) as process:
        first_line = process.stderr.readline()
        assert first_line.startswith(f"heaptide: attached to {target.pid} in "), first_line
        yield Attachment(path, process)


def attach_briefly(target, folder, **options):
    """Attach and leave again, which must succeed."""
    with attached(target, folder, **options) as attachment:
        run = attachment.end()
    assert "hooks stay" not in run.stderr
    assert "ran on unrecorded" not in run.stderr
    return run


def record_order(target, folder, order, **options):
    """The capture of what the target does for one order."""
    with attached(target, folder, **options) as attachment:
        target.do(order)
        return attachment.end()


@contextlib.contextmanager
def repeating(request, threads):
    """Call *request* over and over meanwhile. Every call must succeed."""
    stop, outcomes = threading.Event(), []

    def repeat():
        while not stop.wait(0.002):
            try:
                outcomes.append(request())
            except Exception as error:
                outcomes.append(error)

    clients = [threading.Thread(target=repeat, daemon=True) for _ in range(threads)]
    for client in clients:
        client.start()
    try:
        yield
    finally:
        stop.set()
    for client in clients:
        client.join()
    assert len(outcomes) > 200
    assert set(outcomes) == {True}
