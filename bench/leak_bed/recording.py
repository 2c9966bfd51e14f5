"""Records one situation of the test bed, while it gives the program its traffic."""

import contextlib
import http.client
import itertools
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from celery_service import make_app, send_order
from situations import BUILD, HERE, TRAFFIC, Situation

HEAPTIDE = BUILD / "bin" / "heaptide"
SECONDS_BETWEEN_REQUESTS = 0.025
TIMEOUT_S = 120
LONGEST_QUEUE = 30
# A service that is attached to has a full cache, which is too large to be replaced while it is recorded.
ATTACHED_CACHE_ENTRIES = 500
WARM_UP_REQUESTS = 1500

Process = subprocess.Popen[bytes]


def wait_for(condition: Callable[[], bool], process: Process) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args!r} ended, or took too long")
        time.sleep(0.05)


def sender(situation: Situation, process: Process, folder: Path, port: int) -> Callable[[int], object]:
    """Waits until the program is ready, and returns what sends it a request."""

    def get(key: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)
        # A worker that is being replaced may drop the connection.
        with contextlib.closing(connection), contextlib.suppress(ConnectionResetError):
            connection.request("GET", f"/{key}")
            response = connection.getresponse()
            response.read()
            if response.status != http.HTTPStatus.OK:
                raise RuntimeError(f"{situation.name} answered {response.status}")

    if situation.program.feed == "http":
        get(0)
        return get
    wait_for((folder / "ready").exists, process)
    if situation.program.feed == "celery":
        app = make_app(folder)

        def enqueue(key: int) -> None:
            send_order(app, folder, key)
            wait_for(lambda: len(list((folder / "queue").iterdir())) < LONGEST_QUEUE, process)

        return enqueue
    lines = process.stdin
    assert lines
    return lambda _: lines.write(b"\n")


def warm_up(situation: Situation, send: Callable[[int], object], folder: Path, process: Process) -> None:
    for key in range(WARM_UP_REQUESTS // (10 if situation.program.feed == "lines" else 1)):
        send(key)
        time.sleep(SECONDS_BETWEEN_REQUESTS / 10)
    wait_for(lambda: not any(folder.glob("queue/*.msg")), process)
    time.sleep(2)


def drive(situation: Situation, send: Callable[[int], object], pid: int) -> None:
    phases = TRAFFIC[situation.traffic]
    total = sum(count for _, count in phases)
    numbers = itertools.count(1)
    for idle_s, count in phases:
        time.sleep(idle_s)
        for number in itertools.islice(numbers, count):
            send(WARM_UP_REQUESTS + number)
            time.sleep(SECONDS_BETWEEN_REQUESTS)
            if situation.program.reloads and number in (total // 3, 2 * total // 3):
                os.kill(pid, signal.SIGHUP)


def stop(process: Process) -> None:
    if process.stdin:
        process.stdin.close()
    else:
        process.terminate()
    process.wait(TIMEOUT_S)


def kill_group(process: Process) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def record(situation: Situation, leaks: bool, capture: Path) -> None:
    environment = os.environ | {"PYTHONPATH": str(HERE), "PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["LEAK"] = situation.leak if leaks else ""
    if situation.how == "attach":
        environment["CACHE_ENTRIES"] = str(ATTACHED_CACHE_ENTRIES)
    capture.unlink(missing_ok=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        log = stack.enter_context(capture.with_suffix(".log").open("w"))

        def start(*command: str | Path, stdin: int = subprocess.DEVNULL) -> Process:
            process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=stdin,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(kill_group, process)
            return process

        command = [word.format(fd=listener.fileno()) for word in situation.program.command]
        runner = [str(HEAPTIDE), "run", "-o", str(capture), "--"] if situation.how == "run" else []
        program = start(
            *runner, *command, stdin=subprocess.PIPE if situation.program.feed == "lines" else subprocess.DEVNULL
        )
        send = sender(situation, program, folder, listener.getsockname()[1])
        if situation.how == "run":
            drive(situation, send, program.pid)
        else:
            warm_up(situation, send, folder, program)
            recorder = start(HEAPTIDE, "attach", str(program.pid), "-o", capture)
            wait_for(capture.exists, recorder)
            drive(situation, send, program.pid)
            stop(recorder)
        stop(program)
