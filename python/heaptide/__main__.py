"""The `heaptide` command: replaces this process with the native one, leaving no trace of Python's start-up."""

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which takes longer than all the rest.
import os
import sys

from heaptide._files import built

_CANNOT_RUN = 126
_TOOL_ENVIRONMENT_MARKS = ("pipx_metadata.json", "uv-receipt.toml")


def _environment_as_given() -> dict[bytes, bytes]:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538). The kernel remembers what was there."""
    environment = dict(os.environb)
    try:
        with open("/proc/self/environ", "rb") as file:
            given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return environment
    if b"LC_CTYPE" in given:
        environment[b"LC_CTYPE"] = given[b"LC_CTYPE"]
    else:
        environment.pop(b"LC_CTYPE", None)
    return environment


def _is_in_project_environment() -> bool:
    """An environment that pipx or `uv tool` made for heaptide alone lacks the user's packages."""
    is_tool = any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in _TOOL_ENVIRONMENT_MARKS)
    is_conda = os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    return (sys.prefix != sys.base_prefix or is_conda) and not is_tool


def _launch(*, with_this_python: bool) -> int:
    environment = _environment_as_given()
    if with_this_python and sys.argv[1:2] == ["run"]:
        # The command takes this out of the environment again.
        environment[b"HEAPTIDE_LAUNCHER_PYTHON"] = os.fsencode(sys.executable)
    # Python ignores these, and that would be inherited.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    try:
        command = built("bin/heaptide")
        os.execve(command, [command, *sys.argv[1:]], environment)
    except OSError as error:
        print(f"heaptide: {error}", file=sys.stderr)
        return _CANNOT_RUN


def main() -> int:
    return _launch(with_this_python=_is_in_project_environment())


if __name__ == "__main__":
    sys.exit(_launch(with_this_python=True))
