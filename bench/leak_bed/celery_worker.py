"""The worker's side of celery_service.py."""

from pathlib import Path

from celery.signals import worker_ready

import orders
from celery_service import make_app


def handle_order(key: int) -> None:
    orders.handle(key)


def announce(**_: object) -> None:
    Path("ready").touch()


app = make_app(Path.cwd())
app.task(name="handle_order")(handle_order)
worker_ready.connect(announce)
