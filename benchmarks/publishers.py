"""ConfirmedPublisher beside other clients and the broker's ceiling, in one interleaved run."""

from typing import Annotated

import typer

from benchmarks.comparing import compare
from benchmarks.publishing_clients import CLIENTS
from labsupport.broker.discovery import borrowed_broker
from labsupport.lab import open_lab
from labsupport.measuring.throughput import MIB, QUEUE_TYPES, counted_queue

WINDOW, WINDOW_BYTES = 4000, 16 * MIB  # ConfirmedPublisher's defaults, given to every client.


def main(
    size: Annotated[list[int] | None, typer.Option(min=1, max=16 * MIB)] = None,
    client: Annotated[list[str] | None, typer.Option(help="Part of a client's name.")] = None,
    seconds: Annotated[float, typer.Option(min=0.05)] = 0.6,
    repeats: Annotated[int, typer.Option(min=1)] = 9,
) -> None:
    def timed(size: int, queue: str, client: str, count: int) -> float:
        with counted_queue(lab.address, queue, count):
            window = max(1, min(WINDOW, WINDOW_BYTES // size))
            return CLIENTS[client](lab.address, b"x" * size, count, window)

    with borrowed_broker(), open_lab("benchmark") as lab:
        factors = {"size": size or [100, 65_536], "queue": QUEUE_TYPES}
        compare(lab, timed, factors, CLIENTS, client, seconds, repeats)


if __name__ == "__main__":
    typer.run(main)
