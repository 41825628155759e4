"""Lesson 09's main experiment, without a notebook."""

from typing import Any

from labsupport.broker.discovery import borrowed_broker
from labsupport.lab import open_lab
from labsupport.measuring.method import summary
from labsupport.measuring.strategies import Trial
from labsupport.measuring.throughput import QUEUE_TYPES, measure, require_sensible


def run_bench(count: int | None, settings: dict[str, Any], *, thorough: bool, as_json: bool) -> str:
    """As JSON, a list with one object for each run."""
    # Before a broker is installed or started for nothing.
    require_sensible(Trial("single", "classic", persistent=True, **settings), count)
    with borrowed_broker(), open_lab("bench") as lab:
        results = measure(lab, queue=QUEUE_TYPES, count=count, thorough=thorough, **settings)
    if as_json:
        return results.to_json(orient="records", indent=1)
    heading = (
        "Messages a second: {size} bytes, persistent, {rtt_ms:g} ms added, {repeat} runs each.\n"
        "{cpu}, {cores} cores, {system}, Python {python}, pika {pika}, "
        "RabbitMQ {rabbitmq} ({broker})"
    ).format(**results.iloc[-1])
    table = summary(results.sort_values("queue", kind="stable"), "queue", "strategy")
    return f"{heading}\n\n{table.to_string(na_rep='-')}"
