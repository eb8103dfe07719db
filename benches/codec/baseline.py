"""Times python-blosc for the codec bench.

Each line of input is a JSON request. Each line of output has the seconds and the bytes stored.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path
from typing import TypedDict

import blosc  # type: ignore[import-untyped]


class Request(TypedDict):
    """Compress the first `length` bytes of a file of f64, `piece` bytes at a time."""

    path: str
    length: int
    piece: int
    compressor: str
    shuffle: int
    level: int
    threads: int


@cache
def load(path: str) -> memoryview:
    """The file's bytes, read once."""
    return memoryview(Path(path).read_bytes())


def run(request: Request) -> tuple[float, int]:
    """The seconds that the request takes, and the bytes that it gives."""
    data = load(request["path"])[: request["length"]]
    piece = request["piece"]
    settings = (8, request["level"], request["shuffle"], request["compressor"])
    blosc.set_nthreads(request["threads"])
    stored = 0
    start = time.perf_counter()
    for offset in range(0, len(data), piece):
        stored += len(blosc.compress(data[offset : offset + piece], *settings))
    return time.perf_counter() - start, stored


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
