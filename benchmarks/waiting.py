"""publish_and_wait from several threads at once, as a web server's requests would call it."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from labsupport import ConfirmedPublisher, open_lab, repeat, summary
from labsupport.broker.discovery import borrowed_broker
from labsupport.measuring.method import machine
from labsupport.measuring.strategies import QUEUE
from labsupport.measuring.throughput import counted_queue

CALLS = {100: 12_800, 65_536: 1_920}


def main(repeats: Annotated[int, typer.Option(min=1)] = 5) -> None:
    def run(size: int, threads: int) -> dict[str, float]:
        body, count = b"x" * size, min(CALLS[size], 1000 * threads)

        def call_again_and_again(_thread: int) -> list[float]:
            waits = []
            for _ in range(count // threads):
                start = time.perf_counter()
                publisher.publish_and_wait("", QUEUE, body)
                waits.append((time.perf_counter() - start) * 1000)
            return waits

        with (
            counted_queue(lab.address, "quorum", count),
            ConfirmedPublisher(lab.url) as publisher,
            ThreadPoolExecutor(threads) as pool,
        ):
            start = time.perf_counter()
            waits = [ms for each in pool.map(call_again_and_again, range(threads)) for ms in each]
            seconds = time.perf_counter() - start
        percentiles = statistics.quantiles(waits, n=100)
        return {"rate": count / seconds, "p50_ms": percentiles[49], "p99_ms": percentiles[98]}

    with borrowed_broker(), open_lab("benchmark") as lab:
        print(machine(), f"RabbitMQ {lab.broker.version}")
        results = repeat(run, repeats=repeats, size=list(CALLS), threads=[1, 8, 64])
    print(summary(results, "size", "threads").to_string())


if __name__ == "__main__":
    typer.run(main)
