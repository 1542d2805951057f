"""`rnfl serve` under one client and under many, on loopback."""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import requests

from benchmarks import stock_recipe
from benchmarks.memory import memory_gb
from benchmarks.runs import OPTIONS, simulated_scans
from benchmarks.targets import report
from tests.scans import command

CLIENTS = 32


@contextmanager
def served() -> Iterator[psutil.Popen]:
    """The process of `rnfl serve`, with the `url` that scores."""
    with tempfile.TemporaryDirectory() as home:
        options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"RNFL_HOME": home}}
        with psutil.Popen(command("serve", "--port", 0), **options) as server:
            try:
                server.url = server.stdout.readline().split()[-1] + "/v1/score"
                yield server
            finally:
                server.terminate()


def client(
    url: str, files: list[bytes], seconds: float
) -> list[tuple[int, float, float | None, int]]:
    """For each request: status, ms, thickness and which file. It waits as Retry-After asks."""
    answers, end = [], time.monotonic() + seconds
    with requests.Session() as session:
        while time.monotonic() < end:
            number, started = len(answers) % len(files), time.perf_counter()
            answer = session.post(url, OPTIONS, files={"file": files[number]})
            ms = 1000 * (time.perf_counter() - started)
            value = answer.json()["results"][0]["rnfl_global_um"] if answer.ok else None
            answers.append((answer.status_code, ms, value, number))
            time.sleep(float(answer.headers.get("Retry-After", 0)))
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as temporary:
        scans = simulated_scans(Path(temporary), 20)
        stock_ms = 1000 / stock_recipe.scans_per_second(scans)
        good = [scan.read_bytes() for scan in scans]
        bad = [b"", good[0][:5000], b"not an image"]
        with served() as server:
            alone, memory = client(server.url, good, 8), []
            with ThreadPoolExecutor(CLIENTS) as threads:
                crowd = [
                    threads.submit(client, server.url, bad if n < CLIENTS // 10 else good, seconds)
                    for n in range(CLIENTS)
                ]
                for _ in range(4):
                    time.sleep(seconds / 4)
                    memory.append(memory_gb(server))

    answers = [answer for finished in crowd for answer in finished.result()]
    codes, times = Counter(a[0] for a in answers), [a[1] for a in answers if a[0] == 200]
    median, expected = np.median([a[1] for a in alone]), {a[3]: a[2] for a in alone}
    print(
        f"Stock recipe {stock_ms:.0f} ms. Under load: {dict(codes)}, {len(times) / seconds:.1f}/s"
    )
    print(f"Median {np.median(times):.0f} ms, 99th percentile {np.percentile(times, 99):.0f} ms")
    print("GB at each quarter:", np.round(memory, 2))
    unexpected = sum(n for code, n in codes.items() if code not in (200, 503) and code // 100 != 4)
    drift = max(abs(a[2] - expected[a[3]]) for a in answers if a[0] == 200)
    report(
        [
            ("one client, median ms", median, "at most", 60),
            ("that over the stock recipe's time", median / stock_ms, "at most", 0.2),
            ("answers other than 200, 4xx and 503", unexpected, "at most", 0),
            ("largest change of a result under load, µm", drift, "at most", 0.05),
            ("memory at the end over that halfway", memory[3] / memory[1], "at most", 1.1),
        ]
    )


if __name__ == "__main__":
    main()
