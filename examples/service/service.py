"""A shop's web service, on loopback at $PORT. docs/guides/service.md looks at its memory."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

import heaptide

ON_PRICE_CHANGE: list[Callable[[], None]] = []


@functools.lru_cache(maxsize=20)
def product(number: int) -> bytes:
    return b"product %6d" % number * 20_000


class Cart:
    def __init__(self, number: int) -> None:
        self.page = b"cart %5d" % number * 5_000
        ON_PRICE_CHANGE.append(self.reprice)

    def reprice(self) -> None:
        self.page = self.page.replace(b"cart", b"sale")


def checkout(number: int) -> bytes:
    cart = Cart(number)
    return cart.page


ROUTES: dict[str, Callable[[int], bytes]] = {"/product": product, "/checkout": checkout}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        route, _, number = self.path.rpartition("/")
        with heaptide.tag(route=route):
            body = ROUTES[route](int(number))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep requests out of the terminal."""


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    HTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
