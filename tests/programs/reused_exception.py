"""One exception is raised for every refused request. Its traceback grows, and holds each request's frame and body."""

REFUSED = PermissionError("refused")


def read_body():
    return bytes(32_768)


def check(n):
    if n % 2:
        raise REFUSED


def handle(n):
    body = read_body()
    try:
        check(n)
    except PermissionError:
        return 0
    return len(body)


for n in range(4_000):
    handle(n)
