"""The orders behind Flask, for gunicorn."""

from typing import Any

from flask import Flask

import orders

app = Flask(__name__)


def show_order(key: int) -> dict[str, Any]:
    return orders.handle(key)


app.add_url_rule("/<int:key>", view_func=show_order)
