"""A memory and CPU profiler for Python and native programs.

`record` saves a capture and `open` reads one. `measure` counts what one block of code allocates, with no file.
"""

# ruff: noqa: F403, F405

# The command and the pytest plugin import this package, and should not pay for ctypes or even for typing.
TYPE_CHECKING = False

__all__ = [
    "Allocation",
    "Capture",
    "Event",
    "Frame",
    "HeldLine",
    "HeldType",
    "Holder",
    "Measure",
    "Objects",
    "Process",
    "Profile",
    "Resident",
    "Row",
    "SizeBin",
    "Stack",
    "Stats",
    "Usage",
    "asgi",
    "celery",
    "drain_samples",
    "flush",
    "get_include",
    "is_recording",
    "measure",
    "objects",
    "open",
    "origin",
    "record",
    "reset",
    "set_stacks",
    "snapshot",
    "stacks_enabled",
    "start",
    "stats",
    "stop",
    "tag",
    "wsgi",
]

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from heaptide._api import *

    __version__: str
else:
    import _thread
    import os as _os

    # A child forked during another thread's import would wait for that import for ever, so the fork waits instead.
    _importing = _thread.RLock()
    _os.register_at_fork(
        before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
    )

    def __getattr__(name):
        if name not in (*__all__, "__version__", "dask"):
            raise AttributeError(f"module 'heaptide' has no attribute {name!r}")
        with _importing:
            return _imported(name)

    def _imported(name):
        if name == "__version__":
            from heaptide._reader import library

            return library().heaptide_reader_version().decode()
        if name == "dask":
            import heaptide.dask

            return heaptide.dask
        # All at once, so that no import falls inside a recording.
        from heaptide import _api

        globals().update({name: getattr(_api, name) for name in __all__})
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Add the `%heaptide` and `%%heaptide` magics. IPython calls this for `%load_ext heaptide`."""
    from heaptide.magic import HeaptideMagics

    shell.register_magics(HeaptideMagics)
