"""Finds the pattern of the route that a request will take, before its framework does."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

NO_ROUTE = "[no route]"

# From a method and a path.
Router = Callable[[str, str], str]


class _Route(NamedTuple):
    expression: str
    methods: set[str] | None
    pattern: str


def _flattened(routes: Iterable[Any], expression: str = "", prefix: str = "") -> Iterator[_Route]:
    """Starlette's routes in the order in which it tries them, with those of mounts and included routers in place."""
    with_prefixes = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in with_prefixes(routes):
        regex = getattr(route, "path_regex", None)
        if regex is None:
            continue
        own = re.sub(r"\(\?P<\w+>", "(?:", regex.pattern).removeprefix("^")
        is_mount = hasattr(route, "routes")
        if is_mount:
            yield from _flattened(route.routes, expression + own.rpartition("/")[0], prefix + route.path)
        is_socket = "WebSocket" in type(getattr(route, "original_route", route)).__name__
        methods = {"WEBSOCKET"} if is_socket else getattr(route, "methods", None)
        yield _Route(expression + own, methods, prefix + route.path + "/*" * is_mount)


_Matcher = Callable[[str], re.Match[str] | None]


def _matcher(routes: list[_Route], method: str | None) -> _Matcher:
    """One expression for all the routes of a method is several times quicker than asking each route."""
    choices = (
        f"(?:{route.expression})(?P<route{index}>)"
        for index, route in enumerate(routes)
        if not (method and route.methods) or method in route.methods
    )
    return re.compile("|".join(choices) or "(?!)").match


def _starlette_router(app: Any) -> Router:
    count = -1
    matchers: dict[str | None, _Matcher] = {}
    patterns: dict[str | None, str] = {}  # By the names of the groups.

    def route_of(method: str, path: str) -> str:
        nonlocal count, matchers, patterns
        if count != len(app.routes):
            routes = list(_flattened(app.routes))
            methods = {None, "GET", *(method for route in routes for method in route.methods or ())}
            matchers = {method: _matcher(routes, method) for method in methods}
            patterns = {f"route{index}": route.pattern for index, route in enumerate(routes)}
            count = len(app.routes)
        # A path with the wrong method is its route's too, which refuses it.
        match = (method in matchers and matchers[method](path)) or matchers[None](path)
        return patterns[match.lastgroup] if match else NO_ROUTE

    return route_of


def _flask_router(app: Any) -> Router:
    from werkzeug.exceptions import HTTPException

    def route_of(method: str, path: str) -> str:
        try:
            rule, _ = app.url_map.bind("").match(path, method, return_rule=True)
        except HTTPException:
            return NO_ROUTE
        return str(rule.rule)

    return route_of


def _django_router() -> Router:
    from django.urls import Resolver404, resolve

    def route_of(_: str, path: str) -> str:
        try:
            return f"/{resolve(path).route}"
        except Resolver404:
            return NO_ROUTE

    return route_of


def router_of(*apps: Any) -> Router:
    """That of the first framework that is found among the applications, or under middleware that wraps them."""
    unseen = list(apps)
    seen: set[int] = set()
    while unseen:
        app = unseen.pop(0)
        if app is None or id(app) in seen or len(seen) > 100:
            continue
        seen.add(id(app))
        packages = {kind.__module__.partition(".")[0] for kind in type(app).__mro__}
        if "starlette" in packages and hasattr(app, "routes"):
            return _starlette_router(app)
        if "flask" in packages and hasattr(app, "url_map"):
            return _flask_router(app)
        if "django" in packages and hasattr(app, "load_middleware"):
            return _django_router()
        unseen += (getattr(app, name, None) for name in ("__self__", "app", "application", "wsgi_application"))
    return lambda _method, _path: NO_ROUTE
