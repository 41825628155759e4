import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pika

from labsupport import faults, record
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    eventually,
    expect,
    open_channel,
    send,
    watch,
)
from labsupport.waiting import poll
from labsupport.workers.in_worker import fail

LONG_JOB = 3.5
"""In seconds. With a heartbeat timeout of 1, the broker bears a silence of 2 to 3."""


def _subscribe(
    lab: Lab, answer: Answer, connection: Any, channel: Any
) -> Callable[[], bool]:
    def on_book(channel: Any, method: Any, _properties: Any, body: bytes) -> None:
        record("delivered", body)
        channel.basic_ack(method.delivery_tag)

    is_healthy = answer(connection, channel, on_book)
    if not callable(is_healthy):
        raise WrongError("Return the function is_healthy itself, without calling it.")
    expect("Consumers of 'books':", lab.counts("books").consumers, 1)
    expect("Subscribed to an empty queue, is_healthy() gave:", bool(is_healthy()), True)

    def says() -> bool:
        try:
            return bool(is_healthy())
        except pika.exceptions.AMQPError as error:
            raise WrongError(
                f"is_healthy() raised {type(error).__name__}, and gave no answer."
            ) from None

    return says


def start_worker(lab: Lab, answer: Answer) -> str:
    declare(lab, "books")
    with lab.connect() as connection, open_channel(lab) as colleague:
        says = _subscribe(lab, answer, connection, connection.channel())
        send(lab, "books", "book 1")
        eventually(lab, "Calls of on_book:", lambda: len(lab.events("delivered")), 1)
        expect("After a book, is_healthy() gave:", says(), True)

        colleague.queue_delete("books")
        colleague.queue_declare("books", durable=True)
        colleague.basic_consume("books", lambda *_: None)
        story = "The queue was deleted and declared again, and another worker has it."
        eventually(lab, f"{story} is_healthy() gave:", says, False)

    with lab.connect() as connection, faults.ignoring(faults.closed_with(406)):
        channel = connection.channel()
        says = _subscribe(lab, answer, connection, channel)
        channel.basic_ack(99)  # A 406, as from the consumer timeout, with no wait.
        lab.wait_until(lambda: not channel.is_open)
        story = "The broker closed the channel with a 406."
        eventually(lab, f"{story} is_healthy() gave:", says, False)

    lab.wait_for("books", consumers=0)
    link = lab.link()
    with lab.expect_disconnect(), lab.connect(via=link) as connection:
        says = _subscribe(lab, answer, connection, connection.channel())
        link.cut()
        lab.wait_until(lambda: not connection.is_open)
        eventually(lab, "The connection was lost. is_healthy() gave:", says, False)
    return (
        "It said yes while subscribed, and no after a cancel, a closed channel "
        "and a lost connection."
    )


def _keep_to_this_thread(target: Any, name: str) -> None:
    """Two threads in one BlockingConnection corrupt it only now and then."""
    owner, method = threading.current_thread(), getattr(target, name)
    complaint = (
        f"You called {name} on another thread than the connection's. "
        "Sooner or later both will write to its socket at once."
    )

    def guarded(*args: Any, **kw: Any) -> Any:
        if threading.current_thread() is not owner:
            fail(WrongError(complaint))
        return method(*args, **kw)

    setattr(target, name, guarded)


def _blocking_worker(url: str, answer: Answer, may_finish: Path) -> None:
    def render(body: bytes) -> None:
        record("delivered", body)
        if body == b"long":
            poll(may_finish.exists, 60, str)
        record("processed", body)

    def on_log(line: logging.LogRecord) -> bool:
        if "Sending" in line.msg:
            record("heartbeat")
        return False

    watch(answer)
    logging.getLogger("pika.heartbeat").setLevel(logging.DEBUG)
    logging.getLogger("pika.heartbeat").addFilter(on_log)
    connection = pika.BlockingConnection(pika.URLParameters(f"{url}?heartbeat=1"))
    on_book = answer(connection, render)
    if not callable(on_book):
        raise WrongError("Return the function on_book itself, without calling it.")
    channel = connection.channel()
    _keep_to_this_thread(channel, "basic_ack")
    _keep_to_this_thread(connection, "process_data_events")
    channel.basic_qos(prefetch_count=2)
    channel.basic_consume("books", on_book)
    channel.start_consuming()


def make_callback(lab: Lab, answer: Answer) -> str:
    def books(kind: str) -> list[str]:
        return sorted(event.id for event in lab.events(kind))

    def has_outlasted() -> bool:
        """A slow broker cannot pass an answer: it takes a late heartbeat to do so."""
        counts = lab.counts("books")
        if not counts.consumers:
            raise WrongError(
                "Your heartbeats stopped during the long job, so the broker hung up "
                "and requeued the book."
            )
        if counts.total + len(books("processed")) < 2:
            raise WrongError(
                "A book was acked before it had been rendered. "
                "A crash now would lose it."
            )
        return any(e.time > begun + LONG_JOB for e in lab.events("heartbeat"))

    declare(lab, "books")
    send(lab, "books", ["long", "short"])
    may_finish = lab.folder / "may-finish"
    lab.worker(_blocking_worker, lab.url, answer, may_finish)
    lab.wait_until(lambda: lab.counts("books").ready < 2, 30)
    eventually(lab, "Has render been called?", lambda: bool(books("delivered")), True)
    begun = time.time()
    lab.wait_until(has_outlasted, 30)

    may_finish.touch()
    eventually(lab, "Books rendered:", lambda: books("processed"), ["long", "short"])
    story = "Both books were rendered. Those that the broker still holds:"
    eventually(lab, story, lambda: lab.counts("books").total, 0)
    send(lab, "books", "next")
    eventually(
        lab,
        "Another book came. Books rendered:",
        lambda: books("processed"),
        ["long", "next", "short"],
    )
    return "Heartbeats went on through the long job, and its ack came after it."
