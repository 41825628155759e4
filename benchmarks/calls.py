"""Time each command and public call, on a small input and a large one."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import labsupport
from labsupport import views
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import Broker, borrowed_broker
from labsupport.broker.management import Management
from labsupport.learning.lessons import exercises_of, lessons
from labsupport.learning.predictions import questions_in
from labsupport.learning.reporting import SeatReport
from labsupport.tools.classroom import Classroom

T = TypeVar("T")
SET_UP_CELL = (
    "import labsupport; from labsupport import views; labsupport.open_lab('calls').close()"
)
COMMANDS = (
    "--help",
    "broker status",
    "doctor",
    "bench",
)
WITH_REPORTS = ("status", "tally 10", "export")
IN_A_LARGE_ROOM = ("create --seats 500", "status", "reset 1", "remove")


def timed(name: str, call: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = call()
    print(f"{time.perf_counter() - start:8.3f} s  {name}", flush=True)
    return result


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def time_command(command: str) -> None:
    timed(command, lambda: python("-m", "labsupport", *command.split()))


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


def time_classroom(broker: Broker) -> None:
    """Each of the first 30 seats has reported the whole course."""
    time_command("classroom create --seats 30")
    questions = (question for lesson in lessons() for question in questions_in(lesson))
    report = SeatReport(
        solved=[f"{lesson.stem}/{name}" for lesson in lessons() for name in exercises_of(lesson)],
        said={f"{each.lesson}/{each.name}": str(each.answer) for each in questions},
    )
    for seat in Classroom(broker).create(30):
        address = parse_url(seat.url)
        report.store(Management(broker.api.url, address.user, address.password), address.vhost)
    for command in (*WITH_REPORTS, *IN_A_LARGE_ROOM):
        time_command(f"classroom {command}")


def main() -> None:
    with borrowed_broker() as broker:
        timed("a set-up cell, in a new interpreter", lambda: python("-c", SET_UP_CELL))
        with labsupport.open_lab("calls") as lab:
            timed("first picture, which loads matplotlib", lab.topology)
            time_calls(lab, queues=2, messages=100, frames=10)
            time_calls(lab, queues=30, messages=1_000_000, frames=100_000)
            time_replay(lab, messages=3)
            time_replay(lab, messages=30)
        for command in COMMANDS:
            time_command(command)
        # Seats that exist may be a real class's, and this would remove them.
        if not any(user["name"].startswith("seat-") for user in broker.api.get("users")):
            time_classroom(broker)


if __name__ == "__main__":
    main()
