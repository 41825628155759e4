"""ConfirmedPublisher beside other clients and the broker's ceiling, in one interleaved run."""

from typing import Annotated, Any

import typer

from benchmarks.clients import CLIENTS
from labsupport.broker.discovery import borrowed_broker
from labsupport.experiments.measuring import combinations, interleave, machine, summary
from labsupport.experiments.throughput import MIB, QUEUE_TYPES, counted_queue
from labsupport.lab import open_lab

WINDOW, WINDOW_BYTES = 4000, 16 * MIB  # ConfirmedPublisher's defaults, given to every client.
MAX_RUN_BYTES = 256 * MIB


def main(
    size: Annotated[list[int] | None, typer.Option(min=1, max=16 * MIB)] = None,
    client: Annotated[list[str] | None, typer.Option(help="Part of a client's name.")] = None,
    seconds: Annotated[float, typer.Option(min=0.05)] = 0.6,
    repeats: Annotated[int, typer.Option(min=1)] = 9,
) -> None:
    names = [name for name in CLIENTS if not client or any(part in name for part in client)]
    factors = {"size": size or [100, 4096, MIB], "queue": QUEUE_TYPES, "client": names}
    counts: dict[tuple[Any, ...], int] = {}

    def timed(size: int, queue: str, client: str, count: int) -> float:
        with counted_queue(lab.address, queue, count):
            window = max(1, min(WINDOW, WINDOW_BYTES // size))
            return CLIENTS[client](lab.address, b"x" * size, count, window)

    def warm_up(size: int, queue: str, client: str) -> None:
        count, most = 4, MAX_RUN_BYTES // size
        while (took := timed(size, queue, client, count)) < seconds / 5 and count < most:
            count = min(count * 4, most)
        counts[size, queue, client] = min(max(4, round(count * seconds / took)), most)

    def run(size: int, queue: str, client: str) -> dict[str, float]:
        count = counts[size, queue, client]
        return {"rate": count / timed(size, queue, client, count)}

    with borrowed_broker(), open_lab("benchmark") as lab:
        print(machine(), f"RabbitMQ {lab.broker.version}")
        results = interleave(run, combinations(factors), repeats, warm_up)
    table = summary(results, "size", "queue", "client")
    first = table["median"].groupby(level=["size", "queue"]).transform("first")
    print(table.assign(**{f"{names[0]} / this": (first / table["median"]).round(2)}).to_string())


if __name__ == "__main__":
    typer.run(main)
