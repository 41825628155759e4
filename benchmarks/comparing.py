"""The method that the comparisons share: runs of equal length, in shuffled rounds."""

from collections.abc import Callable, Iterable
from typing import Any

from labsupport import Lab
from labsupport.measuring.method import combinations, interleave, machine, summary
from labsupport.measuring.throughput import MIB

MAX_RUN_BYTES = 256 * MIB


def compare(
    lab: Lab,
    timed: Callable[..., float],
    factors: dict[str, Any],
    clients: Iterable[str],
    wanted: list[str] | None,
    seconds: float,
    repeats: int,
) -> None:
    """Print each client's rate, and the first one's against it.

    `timed` takes each factor, `client` and `count`, and returns seconds. One factor is `size`.
    """
    names = [name for name in clients if not wanted or any(part in name for part in wanted)]
    counts: dict[tuple[Any, ...], int] = {}

    def warm_up(**setting: Any) -> None:
        count, most = 4, MAX_RUN_BYTES // setting["size"]
        while (took := timed(**setting, count=count)) < seconds / 5 and count < most:
            count = min(count * 4, most)
        counts[*setting.values()] = min(max(4, round(count * seconds / took)), most)

    def run(**setting: Any) -> dict[str, float]:
        count = counts[*setting.values()]
        return {"rate": count / timed(**setting, count=count)}

    print(machine(), f"RabbitMQ {lab.broker.version}")
    results = interleave(run, combinations({**factors, "client": names}), repeats, warm_up)
    table = summary(results, *factors, "client")
    first = table["median"].groupby(level=list(factors)).transform("first")
    print(table.assign(**{f"{names[0]} / this": (first / table["median"]).round(2)}).to_string())
