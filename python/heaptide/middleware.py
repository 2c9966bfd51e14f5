"""Tags each request with its route, and each Celery task with its name."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from typing import Any

from heaptide.routes import Router, router_of
from heaptide.tagging import current, extended, tag


class _Wrapper:
    """It passes for the application, so that `app.state` and `@app.get` go on working."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self._router: Router | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "app"), name)


class asgi(_Wrapper):
    """Wrap an ASGI application of FastAPI, Starlette or Django, so that each request has the tag `route`."""

    async def __call__(
        self,
        scope: MutableMapping[str, Any],
        receive: Callable[[], Awaitable[Any]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        path = scope.get("path")
        if path is None:
            await self.app(scope, receive, send)
            return
        router = self._router
        if router is None:
            router = self._router = router_of(self.app, scope.get("app"))
        if root := scope.get("root_path"):
            path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        # As `with tag(route=...)`, in half the time.
        route = router(scope.get("method", "WEBSOCKET"), path)
        set_id, extensions, _, _ = outer = current.get()
        set_id, extensions, entries = extensions.get(("route", route)) or extended(set_id, extensions, "route", route)
        entries[0] += 1
        current.set((set_id, extensions, outer, self))
        try:
            await self.app(scope, receive, send)
        except GeneratorExit:  # The collector closes an abandoned request, in whichever context is current then.
            raise
        except BaseException:
            current.set(outer)
            raise
        current.set(outer)


class _Body:
    """A response whose parts are made as the server asks for them, each under the request's tags."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._parts, self._scope = parts, current.get()
        self._iterator: Iterator[bytes] | None = None

    def _within(self, call: Callable[..., Any], *arguments: object) -> Any:
        token = current.set(self._scope)
        try:
            return call(*arguments)
        finally:
            current.reset(token)

    def __iter__(self) -> Iterator[bytes]:
        self._iterator = self._within(iter, self._parts)
        return self

    def __next__(self) -> bytes:
        part: bytes = self._within(next, self._iterator)
        return part

    def close(self) -> None:
        if close := getattr(self._parts, "close", None):
            self._within(close)


class wsgi(_Wrapper):
    """Wrap a WSGI application of Flask or Django, so that each request has the tag `route`."""

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        router = self._router
        if router is None:
            router = self._router = router_of(self.app)
        path = environ.get("PATH_INFO", "").encode("latin-1", "replace").decode(errors="replace") or "/"
        with tag(route=router(environ.get("REQUEST_METHOD", "GET"), path)):
            parts: Iterable[bytes] = self.app(environ, start_response)
            # A server takes the length from a list, and knows its own wrapper of a file by the type.
            file_wrapper = environ.get("wsgi.file_wrapper")
            is_file = isinstance(parts, file_wrapper) if isinstance(file_wrapper, type) else hasattr(parts, "fileno")
            return parts if is_file or isinstance(parts, list | tuple) else _Body(parts)


_running: dict[str, tag] = {}


def _before_task(task_id: str, task: Any, **_: object) -> None:
    _running[task_id] = tag(task=task.name)
    _running[task_id].__enter__()


def _after_task(task_id: str, **_: object) -> None:
    _running.pop(task_id, tag()).__exit__(None, None, None)


def celery() -> None:
    """Give each Celery task that this process runs the tag `task`, with its name. Call it where the app is made."""
    from celery import signals

    signals.task_prerun.connect(_before_task)
    signals.task_postrun.connect(_after_task)
