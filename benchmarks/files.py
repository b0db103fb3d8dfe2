"""Time one edit through `FolderBackend`, beside deepagents' own disk backend.

python -m benchmarks.files
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from deepagents.backends import FilesystemBackend

from gateway_model import FolderBackend

LINES = (100, 20_000, 1_000_000)
ROUNDS = 5


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1_000


def measure(lines: int, end: bytes) -> str:
    with TemporaryDirectory() as folder, TemporaryDirectory() as kept:
        content = b"".join(b"k%07d=0 some text on this line%s" % (n, end) for n in range(lines))
        ours = FolderBackend(folder, writable=True, keep_in=kept)
        times = []
        for name, backend in ("/theirs", FilesystemBackend(folder)), ("/ours", ours):
            Path(folder + name).write_bytes(content)
            keys = (f"k{lines * n // ROUNDS:07d}=" for n in range(ROUNDS))
            edits = (milliseconds(backend.edit, name, key, key + "1") for key in keys)
            times.append(statistics.median(edits))
        times.append(milliseconds(ours.changes))
    return f"{len(content):>12,} {end!r:>8}" + "".join(f"{each:>14.1f}" for each in times)


if __name__ == "__main__":
    print(f"{'bytes':>12} {'ends':>8}{'deepagents ms':>14}{'ours ms':>14}{'changes() ms':>14}")
    for lines in LINES:
        for end in (b"\n", b"\r\n"):
            print(measure(lines, end))
