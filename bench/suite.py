"""The programs that are measured."""

import sys
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "workloads"
PYTHON_SCRIPTS = ("json_roundtrip", "ast_unparse", "trees", "calls", "async_queue", "dataframe")
REAL_PROGRAMS = ("mypy", "pylint", "sphinx", "pytest", "django", "pandas")
PYTHON_WORKLOADS = (*REAL_PROGRAMS, *PYTHON_SCRIPTS)


class Kind(Enum):
    PYTHON = auto()
    NATIVE = auto()
    CHURN = auto()  # native too, but does nothing except allocate, and so has targets of its own
    SERVER = auto()  # Python, in forked workers


@dataclass(frozen=True)
class Workload:
    name: str
    kind: Kind
    command: list[str]
    build_command: list[str] | None = None
    prints_its_time: bool = False  # after a colon

    def result_in(self, output: str) -> str:
        """The part of what it has printed that is the same in every run."""
        return output.partition(":")[0] if self.prints_its_time else output


def compile_command(source: str, program: str) -> list[str]:
    return ["cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", str(SOURCES / source), "-o", program]


def all_workloads(build_folder: Path, scale: float) -> list[Workload]:
    churn = str(build_folder / "churn")
    build_churn = compile_command("churn.c", churn)
    clang = ["clang++", "-std=c++17", "-O1", "-c", str(SOURCES / "compile_me.cpp"), "-o", str(build_folder / "out.o")]
    return [
        *(
            Workload(name, Kind.PYTHON, [sys.executable, str(SOURCES / "real_programs.py"), name])
            for name in REAL_PROGRAMS
        ),
        *(
            Workload(name, Kind.PYTHON, [sys.executable, str(SOURCES / f"{name}.py"), str(scale)])
            for name in PYTHON_SCRIPTS
        ),
        Workload("sqlite", Kind.NATIVE, ["sqlite3", ":memory:", f".read '{SOURCES / 'index.sql'}'"]),
        Workload("clang", Kind.NATIVE, clang),
        Workload("churn-1", Kind.CHURN, [churn, "1", str(scale)], build_churn),
        Workload("churn-2", Kind.CHURN, [churn, "2", str(scale)], build_churn),
    ]
