"""The capstone's services: a shop, its outbox relay and a payments consumer. Each is a worker."""

import contextlib
import inspect
import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError

from labsupport import faults
from labsupport.errors import LabError
from labsupport.learning.checking import watch
from labsupport.learning.watchdog import STUCK_SECONDS, StuckError
from labsupport.messaging import (
    ConfirmedPublisher,
    Delivery,
    PermanentError,
    RetryingConsumer,
    RetryQueues,
    UnconfirmedError,
)
from labsupport.messaging.publisher import CLOSED
from labsupport.messaging.subscription import Subscription
from labsupport.workers.in_worker import crash
from labsupport.workers.journal import record

QUEUES = RetryQueues("orders", delays=(0.1, 0.4))
ORDERS_A_SECOND = 3000
SCHEMAS = {
    "shop": """
        CREATE TABLE orders (id INTEGER PRIMARY KEY, at REAL);
        CREATE TABLE allowed (up_to INTEGER);
        CREATE TABLE outbox (id INTEGER PRIMARY KEY, body TEXT)""",
    "bank": """
        CREATE TABLE handled (message_id TEXT PRIMARY KEY);
        CREATE TABLE charges (order_id INTEGER, at REAL);
        CREATE INDEX by_order ON charges (order_id)""",
}
LOSSES = (AMQPError, AMQPConnectorException, faults.ClosedError, OSError)
OUTAGE = "outage"  # A file in the lab's folder. Its time is when the broker came back.
Handler = Callable[[sqlite3.Connection, Delivery], object]


@dataclass(frozen=True)
class Safeguards:
    outbox: bool = True
    confirms: bool = True
    persistence: bool = True
    quorum: bool = True
    manual_ack: bool = True
    dlx: bool = True
    idempotency: bool = True

    def properties(self, order: int) -> pika.BasicProperties:
        mode = 2 if self.persistence else 1
        return pika.BasicProperties(message_id=f"order-{order}", delivery_mode=mode)

    def declare(self, channel: Any) -> None:
        for name, arguments in QUEUES.arguments().items():
            drop: tuple[str, ...] = () if self.dlx else ("x-dead-letter",)
            if not self.quorum:
                drop += ("x-queue-type", "x-delivery-limit", "x-dead-letter-strategy")
            kept = {key: value for key, value in arguments.items() if not key.startswith(drop)}
            channel.queue_declare(name, durable=True, arguments=kept)


def open_database(folder: Path, name: str) -> sqlite3.Connection:
    path = folder / f"{name}.db"
    is_new = not path.exists()
    db = sqlite3.connect(path, timeout=30, check_same_thread=False)
    if is_new:
        db.executescript(f"PRAGMA journal_mode = WAL; {SCHEMAS[name]}")
    # A commit then survives SIGKILL, which is all that happens here. Power loss needs FULL.
    db.execute("PRAGMA synchronous = NORMAL")
    return db


def customers(db: sqlite3.Connection) -> Iterator[int]:
    """The numbers after the last order's, at a steady pace, as far as they are allowed."""
    while True:
        (last,) = db.execute("SELECT ifnull(max(id), 0) FROM orders").fetchone()
        (up_to,) = db.execute("SELECT ifnull(max(up_to), 0) FROM allowed").fetchone()
        start = time.monotonic()
        for order in range(last + 1, up_to + 1):
            yield order
            if (early := start + (order - last) / ORDERS_A_SECOND - time.monotonic()) > 0:
                time.sleep(early + 0.002)  # Fewer and longer naps cost less.
        time.sleep(0.01)


def take_orders(folder: Path, url: str, safeguards: Safeguards, crash_at: int) -> None:
    db = open_database(folder, "shop")
    with contextlib.nullcontext() if safeguards.outbox else ConfirmedPublisher(url) as publisher:
        for order in customers(db):
            body = json.dumps({"order": order})
            with db:
                db.execute("INSERT INTO orders VALUES (?, ?)", (order, time.time()))
                if safeguards.outbox:
                    db.execute("INSERT INTO outbox VALUES (?, ?)", (order, body))
            if order == crash_at:
                crash()
            if publisher:
                publisher.publish("", QUEUES.name, body, safeguards.properties(order))
                record("confirmed" if publisher.flush().confirmed else "unknown", order)


def relay(folder: Path, url: str, safeguards: Safeguards) -> None:
    """Publish the outbox. A row goes only once its message is confirmed."""
    db = open_database(folder, "shop")

    def unsent() -> list[tuple[int, str]]:
        while not (rows := db.execute("SELECT id, body FROM outbox LIMIT 500").fetchall()):
            time.sleep(0.01)
        return rows

    def forget(orders: list[int]) -> None:
        with db:
            db.executemany("DELETE FROM outbox WHERE id = ?", [(order,) for order in orders])

    if not safeguards.confirms:
        with pika.Connection(pika.URLParameters(url)) as connection:
            channel = connection.channel()
            while True:
                for order, body in unsent():
                    channel.basic_publish("", QUEUES.name, body, safeguards.properties(order))
                    forget([order])
    with ConfirmedPublisher(url) as publisher:
        while True:
            sent = {
                publisher.publish("", QUEUES.name, body, safeguards.properties(order)): order
                for order, body in unsent()
            }
            for failure in publisher.flush(timeout=5).failures:
                record(failure.outcome, sent.pop(failure.message_id))
            for order in sent.values():
                record("confirmed", order)
            forget(list(sent.values()))


def charge(db: sqlite3.Connection, delivery: Delivery) -> None:
    """Write a charge, without committing. The bank times out on some, and declines a few."""
    order = delivery.data["order"]
    if order % 1000 == 777:
        raise PermanentError("card declined")
    if order % 100 == 42 and delivery.attempt == 1:
        raise TimeoutError("no answer from the bank")
    db.execute("INSERT INTO charges VALUES (?, ?)", (order, time.time()))


def charge_once(db: sqlite3.Connection, delivery: Delivery) -> None:
    with db:
        if db.execute("INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,)).rowcount:
            charge(db, delivery)


def charge_every_time(db: sqlite3.Connection, delivery: Delivery) -> None:
    with db:
        charge(db, delivery)


class AutoAckSubscription(Subscription):
    def _consume(self, channel: Any, callback: Callable[[Any], None] | None = None) -> None:
        channel.basic_consume(QUEUES.name, self._delivered, auto_ack=True, callback=callback)

    def _acknowledge(self, channel: Any, tags: list[int]) -> None:
        pass


class AutoAckConsumer(RetryingConsumer):
    """The same consumer, less one safeguard."""

    _subscription_type = AutoAckSubscription


def payments(
    folder: Path,
    url: str,
    safeguards: Safeguards,
    handler: Handler | None,
    consumer: Callable[..., object] | None,
    crash_at: int,
) -> None:
    """A learner's own `handler` or `consumer` takes the place of the usual one."""
    db = open_database(folder, "bank")
    handler = handler or (charge_once if safeguards.idempotency else charge_every_time)

    def handle(delivery: Delivery) -> None:
        record("delivered", delivery.data["order"])
        if delivery.data["order"] == crash_at and not delivery.redelivered:
            crash()
        handler(db, delivery)

    if consumer:
        consumer(url, handle)
    else:
        kind = RetryingConsumer if safeguards.manual_ack else AutoAckConsumer
        kind(url, QUEUES, handle, required=["order"], prefetch=50).run()


def supervised(service: Callable[..., None], *args: object) -> None:
    """Run a service again whenever it ends or loses the broker, as a supervisor would."""
    while True:
        with contextlib.suppress(*LOSSES):
            service(*args)
        time.sleep(0.1)


def watched(code: Callable[..., object], endless: bool, folder: Path, *job: Any) -> None:
    """`supervised(*job)`, which ends with the line at which a learner's code raises or is stuck."""

    def is_due_to_a_fault(failure: LabError) -> bool:
        """An error of the network's, or a callback that waits out an outage or outlives a cut."""
        if isinstance(failure, StuckError):
            outage = folder / OUTAGE
            return outage.exists() and time.time() < outage.stat().st_mtime + STUCK_SECONDS
        cause = failure.__cause__
        return isinstance(cause, (*LOSSES, UnconfirmedError, NoneType)) or str(cause) == CLOSED

    watch(code, endless=endless and inspect.isfunction(code), forgives=is_due_to_a_fault)
    supervised(*job)
