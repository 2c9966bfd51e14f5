"""Waits for service.py to listen, and then sends it a few seconds of requests."""

import os
import socket
import time
from http.client import HTTPConnection

HOST, PORT = "127.0.0.1", int(os.environ.get("PORT", "8000"))
VISITS = 400


def wait_for_service() -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, PORT)) == 0:
                return
        time.sleep(0.1)
    raise SystemExit(f"nothing listens on port {PORT}")


def get(path: str) -> None:
    connection = HTTPConnection(HOST, PORT)
    connection.request("GET", path)
    connection.getresponse().read()
    connection.close()


if __name__ == "__main__":
    wait_for_service()
    for visit in range(VISITS):
        get(f"/product/{visit // 2}")
        get(f"/checkout/{visit}")
        time.sleep(0.01)
    print(f"{2 * VISITS} requests")
