"""Load and examine a system of 500 queues: classic ones, and then quorum ones."""

import json
import time
from typing import Any

import labsupport
from benchmarks.calls import timed
from labsupport.broker.discovery import borrowed_broker


def system(queues: int, queue_type: str) -> dict[str, Any]:
    """A hub that feeds half of the queues. Each has a dead-letter queue, and some a flaw."""
    declared, bindings = [], []
    for number in range(queues // 2):
        work, parked = f"work.{number:03}", f"parked.{number:03}"
        arguments = {"x-dead-letter-exchange": "failed", "x-dead-letter-routing-key": work}
        limits = {"x-max-length": 1000 + number} if number % 2 else {"x-message-ttl": 60_000}
        for name, more in (work, arguments), (parked, limits):
            declared.append({"name": name, "arguments": {"x-queue-type": queue_type, **more}})
        for key in f"order.{number}.*", "everyone":
            bindings.append({"source": "hub", "destination": work, "routing_key": key})
        key = work if number % 10 else "a slip"
        bindings.append({"source": "failed", "destination": parked, "routing_key": key})
    exchanges = [{"name": "hub", "type": "topic"}, {"name": "failed", "type": "direct"}]
    return {"queues": declared, "exchanges": exchanges, "bindings": bindings}


def examine(queue_type: str) -> None:
    with labsupport.open_lab("topology") as lab:
        path = lab.folder / "definitions.json"
        path.write_text(json.dumps(system(500, queue_type)))
        start = time.perf_counter()
        timed("load", lambda: lab.load(path))
        timed("risks", lab.risks)
        timed("route to 250 queues", lambda: lab.route("hub", "everyone"))
        timed("picture of the hub", lambda: lab.topology(around="hub"))
        print(f"{time.perf_counter() - start:8.3f} s  in all, for 500 {queue_type} queues")
        timed("close", lab.close)


if __name__ == "__main__":
    with borrowed_broker():
        examine("classic")
        examine("quorum")
