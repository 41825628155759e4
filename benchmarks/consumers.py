"""RetryingConsumer beside other clients, emptying a full quorum queue, in one interleaved run."""

from typing import Annotated

import typer

from benchmarks.backlog import QUEUES, fill
from benchmarks.comparing import compare
from benchmarks.consuming_clients import CLIENTS, Job
from labsupport import open_lab
from labsupport.broker.discovery import borrowed_broker
from labsupport.measuring.throughput import MIB


def main(
    size: Annotated[list[int] | None, typer.Option(min=60, max=MIB)] = None,
    client: Annotated[list[str] | None, typer.Option(help="Part of a client's name.")] = None,
    sleep_ms: Annotated[float, typer.Option(min=0, help="The handler's wait.")] = 0,
    prefetch: Annotated[int, typer.Option(min=1, max=2000)] = 200,
    seconds: Annotated[float, typer.Option(min=0.05)] = 0.8,
    repeats: Annotated[int, typer.Option(min=1)] = 9,
) -> None:
    def timed(size: int, client: str, count: int) -> float:
        fill(lab, size, count)
        job = Job(lab.url, count, prefetch, sleep_ms / 1000)
        CLIENTS[client](job)
        assert len(job.handled) == count, f"{client} handled {len(job.handled)} of {count}."
        lab.wait_for(QUEUES.name, ready=0, unacked=0)
        return job.seconds

    with borrowed_broker(), open_lab("benchmark") as lab:
        compare(lab, timed, {"size": size or [100, 65_536]}, CLIENTS, client, seconds, repeats)


if __name__ == "__main__":
    typer.run(main)
