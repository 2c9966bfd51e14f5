"""Requests and tasks in real frameworks: whose memory it is, and which endpoint leaks."""

import http.client
import json
import signal
import socket
import textwrap
import time

import pytest

from support import HEAPTIDE, KIB, MIB, PROGRAMS, ROOT, about, output_of

PACKAGE = {"PYTHONPATH": ROOT / "python"}


def growing_sites(run):
    sites = json.loads(output_of(HEAPTIDE, "leaks", run.path, "--json"))["sites"]
    return [site for site in sites if site["verdict"] == "growing"]


@pytest.fixture
def served(launch, current):
    """The capture of orders_service.py, after both its endpoints have been asked in turn for some time."""

    def served(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            command = current, PROGRAMS / "orders_service.py", listener.fileno(), *arguments
            running = launch(*command, env=PACKAGE, popen={"pass_fds": [listener.fileno()]})
            assert running.hear() == "ready", running.process.stderr.read()
            client = http.client.HTTPConnection(*listener.getsockname())
        body, end, count = json.dumps({"note": "n" * 20_000}), time.monotonic() + 10, 0
        while time.monotonic() < end or count < 500:
            count += 1
            for route in "orders", "users":
                client.request("POST", f"/{route}/{count}", body, {"Content-Type": "application/json"})
                assert client.getresponse().read() == b"%d" % count
            time.sleep(0.005)
        client.close()
        running.process.send_signal(signal.SIGTERM)
        return running.finish(status=None)

    return served


def test_leaks_names_the_endpoint_its_line_and_what_a_request_costs(served):
    run = served("uvloop", "tags")
    sites = growing_sites(run)
    assert {tag["tag"] for site in sites for tag in site["tags"]} == {"route=/orders/{number}"}
    assert (sites[0]["function"], [caller["function"] for caller in sites[0]["callers"]]) == ("load", ["orders"])
    # 30 rows of over 1 KiB, and the body, which is parsed before the endpoint runs.
    assert 55 * KIB < sum(tag["bytes_per_entry"] for site in sites for tag in site["tags"]) < 90 * KIB
    assert "route=/orders/{number} leaks " in output_of(HEAPTIDE, "leaks", run.path)


def test_it_names_the_endpoints_line_with_nothing_installed(served):
    site = growing_sites(served("asyncio"))[0]
    assert (site["function"], [caller["function"] for caller in site["callers"]]) == ("load", ["orders"])


ORM = """
    import asyncio
    from sqlalchemy import select
    from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

    class Base(DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = "rows"
        id: Mapped[int] = mapped_column(primary_key=True)
        body: Mapped[str]

    async def leaky():
        async with Session() as session:
            kept.append((await session.scalars(select(Row))).all())

    async def fine():
        async with Session() as session:
            (await session.scalars(select(Row))).all()

    async def main():
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with Session.begin() as session:
            session.add_all(Row(id=number, body="x" * 100) for number in range(50))
        for _ in range(300):
            await leaky()
            await fine()
            await asyncio.sleep(0.01)
        await engine.dispose()

    engine, kept = create_async_engine("sqlite+aiosqlite://"), []
    Session = async_sessionmaker(engine)
    asyncio.run(main())
"""


def test_rows_that_sqlalchemy_builds_in_a_greenlet_are_the_querying_coroutines(record, current, level):
    run = record(code=ORM, python=current, level=level)
    assert run.owned("leaky", "[in a greenlet]", view="end") > 8 * MIB
    assert run.owned("leaky", "[in a worker]", view="end") > MIB  # The driver's thread makes the strings.
    assert {site["function"] for site in growing_sites(run)} == {"leaky"}
    if level == "exact":
        assert run.owned("fine", view="end") < 200 * KIB


def test_tasks_and_their_waits_are_told_apart_under_uvloop(record, current):
    code = """
        import asyncio, uvloop

        async def orders():
            kept.append(bytes(8 << 20))
            await asyncio.sleep(1)

        async def users():
            kept.append(bytes(4 << 20))
            await asyncio.sleep(0.5)

        async def main():
            await asyncio.gather(orders(), users())

        kept = []
        uvloop.run(main())
    """
    run = record(code=code, python=current, wall=True)
    memory, waits = ({row["task"]: row for row in run.summary(by="task", view=view)["top"]} for view in ("end", "wall"))
    assert [memory[name]["bytes"] for name in ("orders", "users")] == [about(8 * MIB, MIB), about(4 * MIB, MIB)]
    assert run.owners(["orders", "users"], view="wall") == pytest.approx({"orders": 1e9, "users": 0.5e9}, rel=0.25)
    assert {"orders", "users"} <= set(waits)


def test_gevents_greenlets_hang_from_the_lines_that_spawned_them(record, current, level):
    code = """
        import gevent, heaptide

        def load():
            kept.append(bytes(1 << 20))

        def work(size):
            with heaptide.tag(size=size):
                for _ in range(size):
                    gevent.sleep(0)
                    load()

        def first():
            return gevent.spawn(work, 4)

        def second():
            return gevent.spawn(work, 8)

        kept = []
        gevent.joinall([first(), second()])
    """
    run = record(code=code, python=current, level=level, env=PACKAGE)
    for spawner, size in ("first", 4), ("second", 8):
        assert run.owned(spawner, "[in a greenlet]", "load", view="end") == about(size * MIB, MIB / 4)
        assert run.owned("load", view="end", tag=f"size={size}") == about(size * MIB, MIB / 4)


ASGI_CLIENT = """
    import asyncio, httpx

    async def main():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://testserver") as client:
            print([(await client.get(path)).status_code for path in PATHS])

    asyncio.run(main())
"""
WSGI_CLIENT = """
    import httpx

    with httpx.Client(transport=httpx.WSGITransport(app), base_url="http://testserver") as client:
        print([client.get(path).status_code for path in PATHS])
"""
DJANGO = """
    from django.conf import settings
    from django.http import HttpResponse
    from django.urls import include, path

    def order(request, number):
        return HttpResponse(load(4))

    def users(request):
        return HttpResponse(load(2))

    urlpatterns = [path("orders/<int:number>", order), path("api/", include([path("users", users)]))]
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
"""
FRAMEWORKS = {
    "fastapi": (
        "/orders/{number}",
        """
        from fastapi import APIRouter, FastAPI

        app, router = FastAPI(), APIRouter()
        app.add_middleware(heaptide.asgi)
        app.get("/orders/{number}")(lambda number: load(4))
        router.get("/users")(lambda: load(2))
        app.include_router(router, prefix="/api")
        """,
        ASGI_CLIENT,
    ),
    "starlette": (
        "/orders/{number}",
        """
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Mount, Route

        api = Mount("/api", routes=[Route("/users", lambda _: Response(load(2)))])
        app = heaptide.asgi(Starlette(routes=[Route("/orders/{number}", lambda _: Response(load(4))), api]))
        """,
        ASGI_CLIENT,
    ),
    "flask": (
        "/orders/<int:number>",
        """
        from flask import Flask

        app = Flask(__name__)
        app.add_url_rule("/orders/<int:number>", "order", lambda number: load(4))
        app.add_url_rule("/api/users", "users", lambda: (load(1) for _ in range(2)))
        app.wsgi_app = heaptide.wsgi(app.wsgi_app)
        """,
        WSGI_CLIENT,
    ),
    "django-wsgi": (
        "/orders/<int:number>",
        DJANGO,
        "from django.core.wsgi import get_wsgi_application\napp = heaptide.wsgi(get_wsgi_application())",
        WSGI_CLIENT,
    ),
    "django-asgi": (
        "/orders/<int:number>",
        DJANGO,
        "from django.core.asgi import get_asgi_application\napp = heaptide.asgi(get_asgi_application())",
        ASGI_CLIENT,
    ),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_request_has_its_routes_pattern(record, current, framework):
    start = """
        import heaptide

        def load(size):
            kept.append(bytes(size << 20))
            return "done"

        kept, PATHS = [], ["/orders/1", "/orders/2", "/api/users", "/made/up"]
    """
    pattern, *parts = FRAMEWORKS[framework]
    code = "\n".join(map(textwrap.dedent, [start, *parts]))
    run = record(code=code, python=current, env=PACKAGE, level="exact")
    assert run.stdout == "[200, 200, 200, 404]\n"
    tags = {row["tag"] for row in run.summary(by="tag:route", view="allocated")["top"]}
    assert tags == {None, f"route={pattern}", "route=/api/users", "route=[no route]"}
    for route, size in (pattern, 8), ("/api/users", 2):
        assert run.owned("load", tag=f"route={route}", view="end") == about(size * MIB, 16 * KIB)


def test_a_celery_workers_tasks_have_their_names(record, current):
    code = """
        import heaptide
        from celery import Celery
        from celery.contrib.testing.worker import start_worker

        app, kept = Celery(broker="memory://", backend="cache+memory://"), []
        heaptide.celery()

        @app.task(name="resize")
        def resize():
            kept.append(bytes(4 << 20))

        @app.task(name="fail")
        def fail():
            kept.append(bytes(2 << 20))
            raise KeyError

        with start_worker(app, perform_ping_check=False):
            for result in [fail.delay(), resize.delay(), resize.delay()]:
                result.get(propagate=False, interval=0.05)
    """
    run = record(code=code, python=current, env=PACKAGE)
    for name, size in ("resize", 8), ("fail", 2):
        assert run.owned(name, tag=f"task={name}", view="end") == about(size * MIB, 320 * KIB)
