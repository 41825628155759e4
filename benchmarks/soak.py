"""Repeat the capstone's storm over seeds, with its time and its peak memory."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Annotated

import psutil
import typer

from labsupport.course.capstone import storm
from labsupport.lab import open_lab
from labsupport.measuring.method import machine


@contextlib.contextmanager
def peak_memory() -> Iterator[dict[str, int]]:
    """MiB for this process, which keeps the events, for its workers, and for the broker."""
    peaks = {"ledger": 0, "workers": 0, "broker": 0}
    done, this = threading.Event(), psutil.Process()

    def sample() -> None:
        while not done.wait(0.1):
            now = {"ledger": this.memory_info().rss, "workers": 0, "broker": 0}
            for child in this.children():
                with contextlib.suppress(psutil.Error):
                    now["broker" if "beam" in child.name() else "workers"] += (
                        child.memory_info().rss
                    )
            peaks.update({name: max(peaks[name], size >> 20) for name, size in now.items()})

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def main(seeds: Annotated[int, typer.Option(min=1)] = 20, orders: int = 10_000) -> None:
    print(machine())
    harmed = 0
    with open_lab("soak", nodes=1) as lab:
        for seed in range(1, seeds + 1):
            start = time.perf_counter()
            with peak_memory() as peaks:
                outcome = storm(lab, orders, seed)
            print(
                f"seed {seed}: {time.perf_counter() - start:.1f} s, MiB {peaks}, {outcome}",
                flush=True,
            )
            harmed += outcome.ledger["lost"] + outcome.ledger["processed twice"]
    print(f"{harmed} orders were lost or charged twice.")
    raise typer.Exit(bool(harmed))


if __name__ == "__main__":
    typer.run(main)
