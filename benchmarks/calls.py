"""Time each command and public call, on a small input and a large one."""

import functools
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import labsupport
from labsupport import views
from labsupport.broker.discovery import borrowed_broker

T = TypeVar("T")
SET_UP_CELL = (
    "import labsupport; from labsupport import views; labsupport.open_lab('calls').close()"
)
COMMANDS = (
    "--help",
    "broker status",
    "doctor",
    "classroom create --seats 30",
    "classroom create --seats 500",
    "classroom status",
    "classroom reset 1",
    "classroom remove",
    "bench",
)


def timed(name: str, call: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = call()
    print(f"{time.perf_counter() - start:8.3f} s  {name}", flush=True)
    return result


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def time_calls(lab: labsupport.Lab, queues: int, messages: int, frames: int) -> None:
    with lab.connect() as connection:
        channel = connection.channel()
        channel.exchange_declare("shop", "direct")
        for number in range(queues):
            channel.queue_declare(f"q{number}", durable=True)
            channel.queue_bind(f"q{number}", "shop", f"key {number}")
    timed("counts", lambda: lab.counts("q0"))
    timed(f"topology of {queues} queues", lab.topology)
    link = timed("link", lab.link)
    with labsupport.ConfirmedPublisher(link.url) as publisher:
        for _ in range(frames):
            publisher.publish("", "q0", "order")
    recording = timed(f"frames of {frames:,} publishes", link.frames)
    timed("sequence of up to 80", lambda: views.sequence(recording[-80:]))
    timed(f"drain {frames:,}", lambda: lab.drain("q0"))
    timed("worker, start to result", lambda: lab.worker(int).join())

    def record_all() -> None:
        for kind in ("accepted", "processed"):
            for number in range(messages):
                labsupport.record(kind, number)

    timed(f"record {messages:,} messages, two events each", record_all)
    timed("ledger of those", lab.ledger)
    timed("progress of those", lambda: views.progress(lab.events(), "accepted", "processed"))
    timed("reset", lab.reset)


def time_replay(lab: labsupport.Lab, messages: int) -> None:
    """Each message is published, delivered and acked: three steps."""
    timed("reset, to watch", lambda: lab.reset(watch=True))
    with lab.connect() as connection:
        channel = connection.channel()
        channel.queue_declare("orders", durable=True)
        for number in range(messages):
            channel.basic_publish("", "orders", f"order {number}")
        for tag in range(1, messages + 1):
            channel.basic_get("orders")
            channel.basic_ack(tag)
    timed(f"replay of {messages} messages", lab.replay)


def main() -> None:
    with borrowed_broker() as broker:
        timed("a set-up cell, in a new interpreter", lambda: python("-c", SET_UP_CELL))
        with labsupport.open_lab("calls") as lab:
            timed("first picture, which loads matplotlib", lab.topology)
            time_calls(lab, queues=2, messages=100, frames=10)
            time_calls(lab, queues=30, messages=1_000_000, frames=100_000)
            time_replay(lab, messages=3)
            time_replay(lab, messages=30)
        # Seats that exist may be a real class's, and this would remove them.
        has_seats = any(user["name"].startswith("seat-") for user in broker.api.get("users"))
        for command in COMMANDS:
            if not (has_seats and command.startswith("classroom")):
                timed(command, functools.partial(python, "-m", "labsupport", *command.split()))


if __name__ == "__main__":
    main()
