"""The test bed's situations: a program, its traffic, how it is recorded, and the leak that is planted in it."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
C_SERVER = BUILD / "leak-bed" / "server"

# Each phase is its seconds of idleness, and then its number of requests.
TRAFFIC = {
    "steady": [(0, 480)],
    "bursty": [(0, 110), (3, 70), (1, 130), (4, 110)],
    "ending": [(0, 320), (10, 0)],
    "brief": [(9, 240), (6, 0)],
}


@dataclass(frozen=True)
class Program:
    name: str
    command: tuple[str, ...]  # {fd} is a listening socket.
    feed: Literal["http", "celery", "lines"] = "http"
    reloads: bool = False  # It gets SIGHUP after each third of the requests.


def gunicorn(name: str, *options: str, reloads: bool = False) -> Program:
    command = (sys.executable, "-m", "gunicorn", "--bind=fd://{fd}", "--no-control-socket", *options)
    return Program(name, (*command, "flask_service:app"), reloads=reloads)


def celery(name: str, *options: str) -> Program:
    quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat")
    return Program(name, (sys.executable, "-m", "celery", "-A", "celery_worker", "worker", *quiet, *options), "celery")


def training(name: str, epoch_steps: int) -> Program:
    # Debian's torch is built for the CPU alone, and for Debian's Python.
    return Program(name, ("/usr/bin/python3", str(HERE / "training.py"), str(epoch_steps)), "lines")


SYNC = gunicorn("gunicorn-sync", "--workers=2")
SYNC_RECYCLED = gunicorn("gunicorn-sync-recycled", "--workers=1", "--preload", "--max-requests=110")
SYNC_RELOADED = gunicorn("gunicorn-sync-reloaded", "--workers=1", reloads=True)
GEVENT = gunicorn("gunicorn-gevent", "--workers=2", "--worker-class=gevent")
GEVENT_RECYCLED = gunicorn("gunicorn-gevent-recycled", "--workers=1", "--worker-class=gevent", "--max-requests=150")
GEVENT_RELOADED = gunicorn("gunicorn-gevent-reloaded", "--workers=1", "--worker-class=gevent", reloads=True)
UVICORN = Program("uvicorn", (sys.executable, "-m", "uvicorn", "--fd={fd}", "fastapi_service:app"))
CELERY = celery("celery", "--concurrency=2")
CELERY_RECYCLED = celery("celery-recycled", "--concurrency=1", "--max-tasks-per-child=130")
PANDAS = Program("pandas", (sys.executable, str(HERE / "pandas_loop.py")), "lines")
LOADER = training("dataloader", 400)
LOADER_EPOCHS = training("dataloader-epochs", 70)
C = Program("c-server", (str(C_SERVER), "{fd}"))


@dataclass(frozen=True)
class Situation:
    program: Program
    traffic: str
    how: Literal["run", "attach"]
    leak: str  # A line of the programs has the comment "Planted:" and this.

    @property
    def name(self) -> str:
        return f"{self.program.name}-{self.traffic}-{self.how}"


SITUATIONS = [
    Situation(SYNC, "steady", "run", "objects"),
    Situation(SYNC, "ending", "run", "helper"),
    Situation(SYNC, "bursty", "attach", "buffers"),
    Situation(SYNC_RECYCLED, "steady", "run", "buffers"),
    Situation(SYNC_RECYCLED, "bursty", "run", "objects"),
    Situation(SYNC_RELOADED, "steady", "run", "rare"),
    Situation(GEVENT, "bursty", "run", "shared"),
    Situation(GEVENT, "steady", "attach", "objects"),
    Situation(GEVENT_RECYCLED, "ending", "run", "buffers"),
    Situation(GEVENT_RELOADED, "steady", "run", "helper"),
    Situation(UVICORN, "steady", "run", "rare"),
    Situation(UVICORN, "brief", "run", "objects"),
    Situation(UVICORN, "bursty", "run", "helper"),
    Situation(UVICORN, "ending", "attach", "helper"),
    Situation(CELERY, "bursty", "run", "objects"),
    Situation(CELERY, "ending", "attach", "buffers"),
    Situation(CELERY_RECYCLED, "steady", "run", "buffers"),
    Situation(PANDAS, "steady", "run", "frames"),
    Situation(PANDAS, "ending", "run", "frames"),
    Situation(PANDAS, "bursty", "attach", "frames"),
    Situation(LOADER, "ending", "run", "tensors"),
    Situation(LOADER_EPOCHS, "steady", "run", "samples"),
    Situation(C, "brief", "run", "headers"),
    Situation(C, "bursty", "run", "segments"),
    Situation(C, "steady", "run", "threads"),
    Situation(C, "steady", "attach", "headers"),
]
