"""Each HTTP response is in a cycle with its stream, so its body stays until the collector runs. No network is used."""

import time
import weakref

import httpx


class Body(httpx.SyncByteStream):
    def __iter__(self):
        for _ in range(32):
            yield b"x" * 65_536


client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, stream=Body())))
alive = weakref.WeakSet()
most = 0


def poll():
    response = client.get("http://mock.invalid/")
    alive.add(response)
    return len(response.content)


for _ in range(500):
    poll()
    most = max(most, len(alive))
    time.sleep(0.004)
print(f"at most {most} dead responses waited: {2 * most} MiB")
