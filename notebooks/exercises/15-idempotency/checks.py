import contextlib
import itertools
import sqlite3
from pathlib import Path
from typing import Any

from labsupport.broker.address import Address
from labsupport.broker.handshake import brief_channel
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, declare, expect, orders, send
from labsupport.messaging import ConfirmedPublisher
from labsupport.workers.in_worker import crash


def _award(address: Address, path: Path, answer: Answer, crash_at: int) -> None:
    db, statements = sqlite3.connect(path), itertools.count(1)
    db.set_trace_callback(
        lambda _sql: crash() if next(statements) == crash_at else None
    )
    with brief_channel(address) as channel:
        while (message := channel.basic_get("points"))[0]:
            method, properties, body = message
            answer(db, properties.message_id, "ann", int(body))
            channel.basic_ack(method.delivery_tag)


def add_points(lab: Lab, answer: Answer) -> str:
    path = lab.folder / "points.db"
    declare(lab, "points")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE handled (message_id TEXT PRIMARY KEY);
            CREATE TABLE accounts (customer TEXT PRIMARY KEY, points INTEGER);
            INSERT INTO accounts VALUES ('ann', 0), ('bob', 0)""")
        for crash_at in range(1, 20):
            send(lab, "points", ["10", "10"], message_id=f"order-{crash_at}")
            worker = lab.worker(_award, lab.address, path, answer, crash_at)
            worker.join()
            lab.wait_for("points", unacked=0)
            lab.worker(_award, lab.address, path, answer, 0).join()
            expect(
                f"After {crash_at} orders of 10 points, each sent twice, and a kill "
                f"at statement {crash_at} of the last, the accounts are:",
                dict(db.execute("SELECT * FROM accounts")),
                {"ann": 10 * crash_at, "bob": 0},
            )
            if not worker.was_killed:
                break
    return "Neither a duplicate nor a crash at any statement changed the total."


def relay_batch(lab: Lab, answer: Answer) -> str:
    rows = orders(6)
    declare(lab, "orders", {"x-max-length": 4, "x-overflow": "reject-publish"})
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        with db:
            db.execute("CREATE TABLE outbox (order_id TEXT)")
            db.executemany("INSERT INTO outbox VALUES (?)", [(row,) for row in rows])
        with ConfirmedPublisher(lab.url) as publisher:
            answer(db, publisher)
            publisher.flush()
        db.rollback()  # What was not committed would not outlive the relay.
        left: list[Any] = [
            order for (order,) in db.execute("SELECT order_id FROM outbox")
        ]
    arrived = [message.properties.message_id for message in lab.take("orders")]
    expect("The message IDs in a queue with room for 4:", arrived, rows[:4])
    expect("Left in the outbox:", left, rows[4:])
    return "The two that were nacked are still in the outbox."
